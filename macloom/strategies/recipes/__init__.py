"""For each operator, how to draw a valid use of it on a given tensor."""

from macloom.strategies.recipes import layout, patterns, pointwise, products, reductions, windows  # noqa: F401
