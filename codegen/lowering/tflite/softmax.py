"""SOFTMAX."""

from codegen.graph import Node, Tensor
from codegen.lowering.builder import Builder
from codegen.lowering.limits import narrow, quantised
from codegen.lowering.registry import lowering
from codegen.lowering.softmax import softmax_8, softmax_16
from codegen.lowering.tflite.scaling import scales
from codegen.reference.tflite.softmax import exponentials, int16_multiplier, int16_tables


@lowering("SOFTMAX", limits=[narrow, quantised])
def softmax(b: Builder, node: Node) -> Tensor:
    """TFLite's algorithm: 26 operations for 8 bits, 9 for 16, and a table for two 8-bit classes."""
    x = node.input(0)
    if x.dtype == "int16":
        return softmax_16(b, x, scales(int16_multiplier(node))[0], *int16_tables())
    return softmax_8(b, x, exponentials(x.scale, node.attrs["beta"]), node.output.dtype)
