"""SOFTMAX."""

from codegen.graph import Node, Tensor
from codegen.lowering.builder import Builder
from codegen.lowering.limits import narrow, quantised
from codegen.lowering.registry import lowering
from codegen.lowering.softmax import softmax_8
from codegen.reference.tflite.softmax import exponentials


@lowering("SOFTMAX", limits=[narrow, quantised])
def softmax(b: Builder, node: Node) -> Tensor | None:
    """TFLite's fixed-point algorithm in 26 operations, or a table where there are two classes."""
    x = node.input(0)
    if x.dtype == "int16":
        return None
    return softmax_8(b, x, exponentials(x.scale, node.attrs["beta"]), node.output.dtype)
