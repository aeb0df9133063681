"""Hypothesis strategies for accelerators, networks and command streams.

They construct valid cases instead of filtering, favour the edges, and shrink to something small.
"""

from macloom.strategies.accelerators import descriptions
from macloom.strategies.networks import budgets, graphs, operators
from macloom.strategies.streams import CommandStream, command_streams
from macloom.strategies.values import inputs, quantisations, tensors

__all__ = [
    "CommandStream",
    "budgets",
    "command_streams",
    "descriptions",
    "graphs",
    "inputs",
    "operators",
    "quantisations",
    "tensors",
]
