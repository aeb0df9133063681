"""Where other tools are known to go wrong. docs/testing.md has a small case of each."""

import math
from collections.abc import Callable
from typing import NamedTuple

from codegen.graph import Node
from macloom.fuzzing.outside import TITLES

Test = Callable[[Node], object]


class Deviation(NamedTuple):
    tool: str
    name: str
    applies: Test
    largest: float = math.inf  # the most by which a value may differ
    beside: Test | None = None  # if it takes a second layer, which shares a tensor with the first

    @property
    def title(self) -> str:
        return f"{TITLES[self.tool]}: {self.name}"


def _is(ops: str, dtypes: str = "int8 uint8 int16 int32 float32", also: Test = lambda node: True) -> Test:
    return lambda node: node.op in ops.split() and node.output.dtype in dtypes.split() and also(node)


def _has_narrow_bias(node: Node) -> bool:
    return node.operands[-1].dtype == "int32"


def _is_activated(node: Node) -> bool:
    return bool(node.attrs["fused_activation_function"] != "NONE")


def _axes(node: Node) -> set[int]:
    return {axis % len(node.input(0).shape) for axis in node.input(1).value.ravel().tolist()}


def _is_awkward_sum(node: Node) -> bool:
    rank = len(node.input(0).shape)
    return len(_axes(node)) > 1 or (rank < 4 and rank - 1 in _axes(node))


def _is_not_over_pixels(node: Node) -> bool:
    shape = node.input(0).shape
    return len(shape) != 4 or shape[0] > 1 or _axes(node) != {1, 2}


def _pads_beyond_pixels(node: Node) -> bool:
    amounts = node.input(1).value
    return len(amounts) != 4 or amounts[[0, 3]].any()


def _is_in_groups(node: Node) -> bool:
    channels = node.input(1).shape[3]
    return channels != node.input(0).shape[3]


def _has_huge_dilated_kernel(node: Node) -> bool:
    dilations = node.attrs["dilation_h_factor"], node.attrs["dilation_w_factor"]
    height, width = ((n - 1) * step + 1 for n, step in zip(node.input(1).shape[1:3], dilations, strict=True))
    return bool(height > 64 or height * width > 4096)


_CONVOLUTIONS = "CONV_2D DEPTHWISE_CONV_2D"
DEVIATIONS = (
    Deviation(
        "tflm", "int16 TRANSPOSE_CONV with an int32 bias", _is("TRANSPOSE_CONV", "int16", _has_narrow_bias)
    ),
    Deviation("tflm", "int32 ADD with an activation", _is("ADD", "int32", _is_activated)),
    Deviation(
        "tflm",
        "padding of SPACE_TO_BATCH_ND",
        _is("SPACE_TO_BATCH_ND", also=lambda n: n.input(2).value.any()),
    ),
    Deviation("vela", "int16 multipliers", _is("MUL LEAKY_RELU ABS", "int16"), 1),
    Deviation("vela", "rounding of SUM", _is("SUM"), 1),
    Deviation("vela", "uint8 FULLY_CONNECTED", _is("FULLY_CONNECTED", "uint8"), 1),
    Deviation("vela", "int16 PRELU", _is("PRELU", "int16")),
    Deviation("vela", "uint8 TRANSPOSE", _is("TRANSPOSE", "uint8")),
    Deviation("vela", "8-bit tables", _is("LOGISTIC TANH ELU", "int8 uint8"), 1),
    Deviation("vela", "int16 tables", _is("SOFTMAX LOG EXP RSQRT", "int16"), 1),
    Deviation("vela", "axes of SUM", _is("SUM", also=_is_awkward_sum)),
    Deviation(
        "vela", "axes of REDUCE_MAX and REDUCE_MIN", _is("REDUCE_MAX REDUCE_MIN", also=_is_not_over_pixels)
    ),
    Deviation("vela", "MEAN of rank 5", _is("MEAN", also=lambda node: len(node.input(0).shape) > 4)),
    Deviation("vela", "axes of MIRROR_PAD", _is("MIRROR_PAD", also=_pads_beyond_pixels)),
    Deviation(
        "vela",
        "activation of a split convolution",
        _is(_CONVOLUTIONS, also=lambda n: _is_in_groups(n) and _is_activated(n)),
    ),
    Deviation("vela", "dilated kernel over the limit", _is(_CONVOLUTIONS, also=_has_huge_dilated_kernel)),
)


def of(tool: str, node: Node) -> list[Deviation]:
    return [known for known in DEVIATIONS if known.tool == tool and known.applies(node)]
