"""The meaning of every operator, in plain numpy. It also folds constants and runs host operators."""

from codegen.reference import executorch, primitives, tflite, tosa  # noqa: F401
from codegen.reference.interpreter import Interpreter, Observer, initial_value
from codegen.reference.registry import is_pure, operator, supports

__all__ = ["Interpreter", "Observer", "initial_value", "is_pure", "operator", "supports"]
