"""How the parts of the model are compiled: into the kernel that calls them."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba.extending import register_jitable

F = TypeVar("F", bound=Callable[..., Any])


def helper(function: F) -> F:
    """Nothing in the model allocates, so it can do without the reference counts that would halve its speed."""
    return cast(F, register_jitable(_nrt=False, error_model="numpy")(function))
