"""Where other tools are known to differ from the definition, which is TFLite Micro's reference kernels."""

from collections.abc import Callable
from typing import NamedTuple

from codegen.graph import Node


class Deviation(NamedTuple):
    tool: str
    name: str
    applies: Callable[[Node], bool]
    largest: int | None = None  # the most by which a value may differ, if that is bounded


def _is(ops: str, dtypes: str = "int8 uint8 int16") -> Callable[[Node], bool]:
    return lambda node: node.op in ops.split() and node.output.dtype in dtypes.split()


def _has_narrow_bias(node: Node) -> bool:
    return _is("TRANSPOSE_CONV", "int16")(node) and node.operands[-1].dtype == "int32"


def _is_activated_int32_add(node: Node) -> bool:
    return _is("ADD", "int32")(node) and node.attrs["fused_activation_function"] != "NONE"


def _pads_batches(node: Node) -> bool:
    return node.op == "SPACE_TO_BATCH_ND" and bool(node.input(2).value.any())


DEVIATIONS = (
    Deviation("tflm", "TFLite Micro: int32 ADD ignores its activation", _is_activated_int32_add),
    Deviation("tflm", "TFLite Micro: SPACE_TO_BATCH_ND pads with uninitialised memory", _pads_batches),
    Deviation("tflm", "TFLite Micro: int16 TRANSPOSE_CONV with an int32 bias", _has_narrow_bias),
    Deviation("vela", "Vela: int16 MUL and LEAKY_RELU", _is("MUL LEAKY_RELU", "int16"), 1),
    Deviation("vela", "Vela: SUM", _is("SUM"), 1),
    Deviation("vela", "Vela: uint8 FULLY_CONNECTED", _is("FULLY_CONNECTED", "uint8"), 1),
    Deviation("vela", "Vela: int16 PRELU", _is("PRELU", "int16")),
    Deviation("vela", "Vela: uint8 TRANSPOSE", _is("TRANSPOSE", "uint8")),
)


def of(tool: str, node: Node) -> Deviation | None:
    return next((known for known in DEVIATIONS if known.tool == tool and known.applies(node)), None)
