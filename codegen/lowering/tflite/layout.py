"""Operators that move values. They become views and assemblies, which mostly cost nothing."""

from codegen.graph import Node, Tensor
from codegen.lowering.builder import Builder
from codegen.lowering.limits import integers, one_type
from codegen.lowering.registry import lowering


@lowering("RESHAPE", "SQUEEZE", "EXPAND_DIMS", limits=[integers, one_type])
def reshape(b: Builder, node: Node) -> Tensor:
    """The same bytes."""
    return node.input(0)
