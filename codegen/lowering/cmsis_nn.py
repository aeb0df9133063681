"""Which CMSIS-NN kernel runs an operator on a Cortex-M, by the constraints that the library documents."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from codegen.graph import Node
from codegen.lowering.limits import computed, first
from codegen.lowering.registry import Limit


class Kernels(NamedTuple):
    names: Mapping[str, str]  # by the type of the feature maps
    limits: tuple[Limit, ...]


KERNELS: dict[str, Kernels] = {}


def _kernels(op: str, int8: str, int16: str | None, *limits: Callable[[Node], object]) -> None:
    KERNELS[op] = Kernels({"int8": int8} | ({"int16": int16} if int16 else {}), limits)


def symmetric_weights(node: Node) -> object:
    """The weights must be int8 or int4, with zero point 0."""
    weights = node.input(1)
    if weights.dtype not in ("int8", "int4") or weights.quantisation is None:
        return weights.dtype
    return first(point for point in weights.quantisation.zero_points if point)


def one_shape(node: Node) -> object:
    """The operands must have one shape, or one of them be a scalar constant, which is then expanded."""
    shapes = [x.shape for x in node.operands if not (x.is_constant and x.size == 1)]
    return first(list(shape) for shape in shapes if shape != node.output.shape)


def four_axes(node: Node) -> object:
    """The tensors may have at most four axes."""
    return first(len(x.shape) for x in computed(node) if len(x.shape) > 4)


_kernels("CONV_2D", "arm_convolve_wrapper_s8", "arm_convolve_wrapper_s16", symmetric_weights)
_kernels(
    "DEPTHWISE_CONV_2D", "arm_depthwise_conv_wrapper_s8", "arm_depthwise_conv_wrapper_s16", symmetric_weights
)
_kernels("TRANSPOSE_CONV", "arm_transpose_conv_wrapper_s8", None, symmetric_weights)
_kernels("FULLY_CONNECTED", "arm_fully_connected_wrapper_s8", "arm_fully_connected_s16")
_kernels("BATCH_MATMUL", "arm_batch_matmul_s8", "arm_batch_matmul_s16")
_kernels("ADD", "arm_elementwise_add_s8", "arm_elementwise_add_s16", one_shape)
_kernels("MUL", "arm_elementwise_mul_s8", "arm_elementwise_mul_s16", one_shape)
_kernels("MINIMUM", "arm_minimum_s8", None, four_axes)
_kernels("MAXIMUM", "arm_maximum_s8", None, four_axes)
_kernels("AVERAGE_POOL_2D", "arm_avgpool_s8", "arm_avgpool_s16")
_kernels("MAX_POOL_2D", "arm_max_pool_s8", "arm_max_pool_s16")
_kernels("SOFTMAX", "arm_softmax_s8", "arm_softmax_s16")
_kernels("SVDF", "arm_svdf_s8", None)
_kernels("UNIDIRECTIONAL_SEQUENCE_LSTM", "arm_lstm_unidirectional_s8", "arm_lstm_unidirectional_s16")
_kernels("PAD", "arm_pad_s8", None, four_axes)
_kernels("TRANSPOSE", "arm_transpose_s8", None, four_axes)


def cmsis_nn_kernel(node: Node) -> str | None:
    kernels, maps = KERNELS.get(node.op), computed(node)
    if kernels is None or not all(x.is_static and x.quantisation for x in maps):
        return None
    if any(limit(node) is not None for limit in kernels.limits):
        return None
    return kernels.names.get(maps[0].dtype)
