"""A transposition as a convolution, whose weights of 0 and 1 make channels of neighbouring rows.

An NPU that cannot reorder its output transposes by copying a map of one channel, which takes as long as eight
channels would. The convolution writes three or more elements in the same time.
"""

import numpy as np

from macloom_codegen.emit.scheduled import Access, Step
from macloom_codegen.graph import Node, Tensor
from macloom_codegen.graph.primitives import Arithmetic, Primitive, Scale, Window, computing_attrs
from macloom_codegen.lowering.capabilities import Capabilities, refusal
from macloom_codegen.targets.steps import computing_step
from macloom_simulator.config.description import Shape

_FEWEST_ELEMENTS = 512  # in a smaller copy, reading the weights would take as long as they save
_LONGEST_STRIDE = 3
_TALLEST_WINDOW = 8  # so few rows are one window, which needs no stride


def interleaved(copy: Step, capabilities: Capabilities) -> list[Step]:
    """The steps for a copy: itself, unless it has one channel and its columns come to lie adjacent.

    The map is turned, so that the NPU reads along the source's rows, and each pixel that it writes is a run.
    """
    source, target = copy.inputs[0].turned(), copy.output.turned()
    height, width, depth = target.shape
    element = target.dtype.itemsize
    if depth > 1 or height == 1 or target.stride_y != element or height * width < _FEWEST_ELEMENTS:
        return [copy]
    taps = height if height <= _TALLEST_WINDOW else _LONGEST_STRIDE
    even, steps = height - height % taps, []
    for first, rows in [(0, even), (even, height - even)] if even < height else [(0, height)]:
        size, read, written = min(taps, rows), source.rows(first, rows), target.rows(first, rows)
        written = written._replace(shape=Shape(rows // size, width, size), stride_y=size * element)
        node = _convolution(copy, read, written)
        if refusal(capabilities, node):
            return [copy]
        steps.append(computing_step(node, {node.input(0): read, node.output: written}.__getitem__))
    return steps


def _convolution(copy: Step, read: Access, written: Access) -> Node:
    """The primitive that copies as many rows into each pixel as `written` has channels."""
    outputs, _, taps = written.shape
    x, y = (Tensor(each.buffer.tensor.name, each.dtype.name, tuple(each.shape)) for each in (read, written))
    ones = Tensor.constant("ones", np.eye(taps, dtype=np.int16).reshape(taps, taps, 1, 1))
    bias = Tensor.constant("zeros", np.zeros(taps, np.int64))
    arithmetic = Arithmetic(
        window=Window((taps, 1), (taps if outputs > 1 else 1, 1)), scales=(Scale(),) * taps
    )
    return Node(Primitive.CONV, [x, ones, bias], [y], computing_attrs(arithmetic), copy.layers)
