"""Routines that are loaded from the cache when they are first needed, and compiled only if it lacks them."""

from collections.abc import Callable, Hashable, Sequence
from functools import cache, partial, update_wrapper
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

from macloom_simulator.jit import ahead
from macloom_simulator.jit.back_end import Ir, compile_ir
from macloom_simulator.jit.cache import is_writable, kept
from macloom_simulator.jit.host import host_cpu
from macloom_simulator.jit.machine_code import LoadedRoutine, MachineCode, kind_of, words_of
from macloom_simulator.jit.sources import fingerprint

if TYPE_CHECKING:
    from macloom_simulator.jit.front_end import FrontEnd

F = TypeVar("F", bound=Callable[..., Any])


def load_routine(name: str, source: Path, make: Callable[[], MachineCode], *examples: Any) -> LoadedRoutine:
    """The routine that `make` compiles, for arguments of the kinds of `examples`.

    `name` and the file `source`, with all that it imports, must decide its code.
    """
    content = kept(name, (_key(source, examples), host_cpu()), lambda: make().to_bytes())
    return LoadedRoutine(MachineCode.from_bytes(content), examples)


def _key(source: Path, examples: Sequence[Any]) -> object:
    return fingerprint(source), [str(kind_of(example)) for example in examples]


def compiled(function: F) -> F:
    """A decorator that makes a function run as a routine. Such functions may call each other."""
    return cast(F, update_wrapper(_CompiledFunction(function), function))


class _CompiledFunction:
    """A function with a routine for each combination of kinds of arguments that it has been given."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._source = function, Path(function.__code__.co_filename)
        self._routines: dict[Hashable, LoadedRoutine] = {}
        fingerprint(self._source)  # at import, as the files may change while the process runs

    def __call__(self, *arguments: Any) -> Any:
        kinds = tuple(map(kind_of, arguments))
        if kinds not in self._routines:
            name, make = self._function.__qualname__, partial(self._machine_code, arguments)
            self._routines.setdefault(kinds, load_routine(name, self._source, make, *arguments))
        return self._routines[kinds](*words_of(arguments))

    def _machine_code(self, arguments: Sequence[Any]) -> MachineCode:
        """The IR is kept too. It takes most of the time, and serves a cache that moves to another CPU."""

        def lower() -> bytes:
            if is_writable():
                ahead.start_expected()
            return _checked_front_end().lower(self._function, arguments).to_bytes()

        stored = kept(f"{self._function.__qualname__} IR", _key(self._source, arguments), lower)
        return compile_ir(Ir.from_bytes(stored), unroll=False)


@cache
def _checked_front_end() -> "FrontEnd":
    """numba, once its toolchain has passed the check, in this process or in an earlier one."""
    from macloom_simulator.jit.front_end import FrontEnd  # imports numba

    front_end = FrontEnd(wrapper=_CompiledFunction)

    def check() -> bytes:
        front_end.check()
        return b"passed"

    kept("check", fingerprint(Path(__file__)), check)
    return front_end
