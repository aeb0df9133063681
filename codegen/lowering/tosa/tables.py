"""TABLE. That of 8 bits is a pointwise expression like any other."""

import numpy as np

from codegen.graph import Array, Node, Tensor
from codegen.graph.primitives import Arithmetic
from codegen.lowering.builder import Builder
from codegen.lowering.limits import constant
from codegen.lowering.maps import convert, elementwise, int16_pairs
from codegen.lowering.pointwise import pointwise
from codegen.lowering.tosa.bounds import fits
from codegen.lowering.tosa.operands import widen
from codegen.lowering.tosa.stage import Stage, staged

pointwise("tosa.table")

_FRACTION_BITS = 7


def gentle_steps(node: Node) -> object:
    """Neighbouring entries must differ by less than 32768."""
    steps = np.diff(node.input(1).value.astype(np.int32))
    return None if fits((steps.min(), steps.max()), "int16") else np.abs(steps).max()


@staged("tosa.table", limits=[constant("table", 1), gentle_steps])
def interpolate(b: Builder, node: Node, stage: Stage) -> Tensor | None:
    """With int16, free before a RESCALE that rounds off the 7 fraction bits, and else six operations."""
    x, samples = node.input(0), node.input(1).value.astype(np.int32)
    if x.dtype != "int16" or stage.shift is None:
        return None

    def look_up(pairs: Array) -> Tensor:
        return convert(b, x, "int16", Arithmetic(table=pairs.astype(np.int16)))

    pairs = int16_pairs(samples)
    if stage.shift == _FRACTION_BITS:
        rounded = look_up(pairs)
        unchanged = stage.dtype == "int16" and not stage.how.output_zero_point
        return rounded if unchanged else convert(b, rounded, stage.dtype, stage.shifting(0))
    bases, slopes = (look_up(column[:, None] * [1, 0]) for column in pairs.T)
    fractions = look_up(np.tile([0, 1 << _FRACTION_BITS], (len(pairs), 1)))
    terms = [widen(b, bases, shift=_FRACTION_BITS), elementwise(b, "npu.mul", [slopes, fractions])]
    return elementwise(b, "npu.add", terms, stage.dtype, stage.shifting(stage.shift))
