"""One layer of a graph as a graph of its own."""

from collections.abc import Sequence
from dataclasses import replace

from codegen.graph import Array, Function, Module, Node


def isolated(node: Node, values: Sequence[Array | None]) -> tuple[Module, list[Array]]:
    """The graph, and which of the node's `values` are its inputs."""
    given = {
        t: v for t, v in zip(node.inputs, values, strict=True) if t and v is not None and not t.is_constant
    }
    return Module([Function("main", list(given), list(node.outputs), [replace(node)])]), list(given.values())
