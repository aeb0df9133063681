"""Operators become NPU primitives with explicit integer arithmetic, or say why they cannot."""

from codegen.lowering import tflite, tosa  # noqa: F401
from codegen.lowering.cmsis_nn import cmsis_nn_kernel
from codegen.lowering.selection import Choice, choose

__all__ = ["Choice", "choose", "cmsis_nn_kernel"]
