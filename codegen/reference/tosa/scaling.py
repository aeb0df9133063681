"""TOSA operators that change a tensor's type or scale."""

import numpy as np
from numpy.typing import ArrayLike

from codegen.graph import Array, Node
from codegen.reference.registry import operator
from codegen.reference.tosa.numbers import saturated, scaled, wide


@operator("tosa.rescale")
def rescale(node: Node, x: Array, multiplier: Array, shift: Array, x_zero: Array, y_zero: Array) -> ArrayLike:
    x_unsigned, y_unsigned = node.attrs["input_unsigned"], node.attrs["output_unsigned"]
    centred = wide(x, x_unsigned) - wide(x_zero, x_unsigned)
    y = scaled(centred, wide(multiplier), wide(shift), node.attrs["rounding_mode"] == "DOUBLE_ROUND")
    return saturated(y + wide(y_zero, y_unsigned), node.output, y_unsigned).reshape(x.shape)


@operator("tosa.cast")
def cast(node: Node, x: Array) -> ArrayLike:
    if x.dtype.kind == "f" and node.output.numpy_type.kind in "iu":
        return saturated(np.rint(wide(x)), node.output)
    return wide(x, node.attrs["input_unsigned"])


@operator("tosa.table")
def table(node: Node, x: Array, entries: Array) -> ArrayLike:
    """An int16 input is interpolated between 513 entries, and the result keeps 7 fraction bits."""
    if x.itemsize == 1:
        return entries[wide(x) + 128]
    index, fraction = np.divmod(wide(x) + 32768, 128)
    base, following = wide(entries)[index], wide(entries)[index + 1]
    return (base << 7) + (following - base) * fraction


@operator("tosa.clamp")
def clamp(node: Node, x: Array) -> ArrayLike:
    at_least, at_most = (np.fmax, np.fmin) if node.attrs["nan_mode"] == "IGNORE" else (np.maximum, np.minimum)
    return at_most(at_least(x, node.attrs["min_val"]), node.attrs["max_val"])


@operator("tosa.negate")
def negate(node: Node, x: Array, x_zero: Array, y_zero: Array) -> ArrayLike:
    return saturated(y_zero.item() - (wide(x) - x_zero.item()), node.output)
