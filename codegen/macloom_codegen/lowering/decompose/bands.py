"""An average over a whole feature map, as sums of its bands of rows and then a sum of those.

One window over the whole map needs all of it in memory. Bands can be summed as their rows are made, so the
map can be a rolling buffer. The total is the same, and is scaled only once.
"""

import numpy as np

from macloom_codegen.graph import Node, Tensor
from macloom_codegen.graph.connections import Graph
from macloom_codegen.graph.primitives import BYTES, Arithmetic, Primitive, Scale, Window, arithmetic
from macloom_codegen.lowering.builder import Builder
from macloom_codegen.lowering.capabilities import Capabilities
from macloom_codegen.lowering.decompose.windows import Filter, FilterAxis, slide
from macloom_simulator.support.integers import ceil_div

_BAND = 3  # rows; no stride may be longer
_WIDEST = (1 << 15) // (255 * _BAND)  # columns, for which a band's sum is sure to fit int16


def is_global_average(node: Node) -> bool:
    """Whether a node is a pool that scales the sum of a whole map, whose bands would take much less room."""
    if node.op != Primitive.AVERAGE_POOL or node.input(0).dtype not in BYTES:
        return False
    (height, width, _), pool = node.input(0).shape, arithmetic(node)
    is_global = pool.window == Window((height, width)) and pool.scales != (Scale(),)
    is_plain = node.output.dtype in BYTES and pool.table is None and pool.function is None
    return is_global and is_plain and height > 2 * _BAND and 1 < width <= _WIDEST


def banded(node: Node, capabilities: Capabilities, graph: Graph) -> list[Node]:
    """Three kernels that equal a global average, or nothing if the NPU refuses them.

    The last only narrows the result, since no pool of Vela's does that with a window of more than one pixel.
    """
    x, pool, b = node.input(0), arithmetic(node), Builder(node, capabilities, graph)
    height, width, depth = x.shape
    bands, ones = ceil_div(height, _BAND), np.ones((depth, _BAND, width, 1))
    summing = Filter(Primitive.DEPTHWISE, "int16", Arithmetic(pool.input_zero_points), ones)
    scaling = Filter(Primitive.AVERAGE_POOL, "int16", Arithmetic(scales=pool.scales, rounding=pool.rounding))
    narrowing = Arithmetic(output_zero_point=pool.output_zero_point, clamp=pool.clamp)

    def all_three() -> Tensor | None:
        sums = slide(b, x, FilterAxis(bands, _BAND, _BAND), FilterAxis(1, width), summing)
        average = slide(b, sums, FilterAxis(1, bands), FilterAxis(1), scaling)
        y = b.compute(Primitive.AVERAGE_POOL, [average], average.shape, node.output.dtype, narrowing)
        return y if len(b.nodes) == 3 else None

    if (y := b.attempt(all_three)) is not None:
        b.define(node.output, y)
    return b.nodes
