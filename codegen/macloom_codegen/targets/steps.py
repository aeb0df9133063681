"""The step of a computing primitive, which is the form in which a target is asked about one."""

from collections.abc import Callable
from dataclasses import replace

from macloom_codegen.emit.scheduled import Access, Buffer, Step
from macloom_codegen.graph import Node, Tensor
from macloom_codegen.graph.primitives import RESIZES, WEIGHTED, Primitive, Window, arithmetic, feature_maps
from macloom_codegen.graph.strided import dense
from macloom_codegen.program import Written
from macloom_simulator.config.description import Shape

_ALONG_A_ROW = RESIZES | {Primitive.MATMUL, Primitive.ARG_MAX, Primitive.GATHER}


def computing_step(node: Node, access: Callable[[Tensor], Access], written: Written | None = None) -> Step:
    """The step of a computing primitive, whose feature maps lie where `access` says."""
    inputs, output = tuple(map(access, feature_maps(node))), access(node.output)
    step = Step(node.op, inputs, output, arithmetic(node), node.layers, written=written)
    if node.op in WEIGHTED:
        step.weights, step.bias = node.input(1).value, node.input(2).value
    return step


def upright(step: Step) -> Step:
    """The step with a signal that is one row long turned into one column, since stripes are made of rows."""
    window = step.arithmetic.window
    flat = all(access.shape.height == 1 for access in step.accesses)
    if (
        step.op in _ALONG_A_ROW
        or not flat
        or window.size[0] > 1
        or window.upscale
        or max(a.shape.width for a in step.accesses) == 1
    ):
        return step

    top, left, bottom, right = window.padding
    if top or bottom:
        return step
    window = Window((window.size[1], 1), (window.stride[1], 1), (window.dilation[1], 1), (left, 0, right, 0))
    written = step.written
    return replace(
        step,
        inputs=tuple(map(Access.turned, step.inputs)),
        output=step.output.turned(),
        arithmetic=replace(step.arithmetic, window=window),
        weights=None if step.weights is None else step.weights.transpose(0, 2, 1, 3),
        written=written
        and written._replace(strides=(written.strides[1], written.strides[0], written.strides[2])),
    )


def lone_step(node: Node) -> Step:
    """The step of a computing primitive whose feature maps are dense, each in a buffer of its own."""
    return upright(computing_step(node, _alone))


def _alone(tensor: Tensor) -> Access:
    stride_y, stride_x, _ = dense(tensor).strides
    buffer = Buffer(tensor, tensor.nbytes)
    return Access(buffer, Shape(*tensor.shape), 0, stride_y, stride_x, tensor.numpy_type)
