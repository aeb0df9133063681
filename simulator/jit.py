"""The one place that decides how numba functions are compiled and cached."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile `function` on its first call, and keep the machine code for later processes."""
    return cast(F, numba.njit(cache=True, nogil=True, error_model="numpy")(function))
