"""numba's inference of types, without the work that it would repeat. Importing this module imports numba.

For each `+` in the source, numba tries every overload of `+`, and does so again in each round of inference
and several times in lowering. Here it does so once for each combination of the operands' types.
"""

import operator
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from numba import types
from numba.core import typing
from numba.core.errors import TypingError
from numba.core.typing.templates import AbstractTemplate
from numba.extending import lower_builtin, models, register_model


class _Inference(typing.Context):  # type: ignore[misc]
    """macloom's own table of types, which leaves numba as it is for others in the process."""

    def resolve_value_type(self, value: Any) -> Any:
        return self._type_of_callable(value) if callable(value) else super().resolve_value_type(value)

    def resolve_function_type(self, function: Any, arguments: Sequence[Any], keywords: Any) -> Any:
        if not isinstance(function, types.Type) and callable(function):  # an operator
            function = self._type_of_callable(function)
        return super().resolve_function_type(function, arguments, keywords)

    @cache  # noqa: B019 (there is one instance)
    def _type_of_callable(self, value: Any) -> Any:
        found = _STAND_INS.get(value) or super().resolve_value_type(value)
        return _Function(found.templates) if type(found) is types.Function else found


class _Function(types.Function):  # type: ignore[misc]
    """The type of a function or an operator, which remembers its signatures.

    A constant counts as any value of its type, so one signature serves `x + 1`, `x + 2` and `x + y`.
    """

    def get_call_type(self, context: Any, arguments: Sequence[Any], keywords: Any) -> Any:
        assert not keywords, "routines call functions with positional arguments"
        return self._signature(context, tuple(map(types.unliteral, arguments)))

    @cache  # noqa: B019 (types last as long as the process)
    def _signature(self, context: Any, arguments: tuple[Any, ...]) -> Any:
        return super().get_call_type(context, arguments, {})


register_model(_Function)(models.OpaqueModel)


def function_type(implementation: Callable[..., Any], signature_for: Callable[..., Any]) -> Any:
    """The type of a function whose code numba knows by the key `implementation`.

    `signature_for` takes the types of a call's arguments.
    """

    class Template(AbstractTemplate):  # type: ignore[misc]
        key = staticmethod(implementation)

        def generic(self, arguments: Sequence[Any], keywords: Any) -> Any:
            return signature_for(*arguments)

        def get_impl_key(self, signature: Any) -> Callable[..., Any]:
            return implementation

    return _Function(Template)


def _choice(beats: Callable[[Any, Any], Any]) -> Any:
    """The type of a function of two numbers, which gives the first unless the second `beats` it."""

    def generate(target: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        first, second = values
        compare = target.get_function(beats, types.boolean(*signature.args))
        return builder.select(compare(builder, (second, first)), second, first)

    def signature_for(*given: Any) -> Any:
        common = INFERENCE.unify_types(*given)
        if len(given) != 2 or not isinstance(common, types.Number):
            raise TypingError(f"a routine's max and min take two numbers, not {given}")
        if isinstance(common, types.Float) and not any(isinstance(each, types.Float) for each in given):
            raise TypingError(f"no integer type holds both of {given}; convert one for max or min")
        return common(common, common)

    lower_builtin(generate, types.Number, types.Number)(generate)
    return function_type(generate, signature_for)


# numba writes these in Python, and would make machine code of them for each combination of types.
_STAND_INS = {max: _choice(operator.gt), min: _choice(operator.lt), int: types.NumberClass(types.int64)}
INFERENCE = _Inference()
