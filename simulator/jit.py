"""The one place that decides how numba functions are compiled and cached.

numba's own cache watches one source file, so it runs stale code after an edit to an imported one, and it
raises when its folder is read-only or a file is damaged. This one keeps a checksummed file for each
function, named after everything that decides its machine code, and treats any failure as a miss.
"""

import hashlib
import pickle
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import llvmlite
import numba
from numba.core import serialize
from numba.core.ccallback import CFunc
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.misc.appdirs import user_cache_dir

from simulator.errors import Error
from simulator.files import write_atomically

F = TypeVar("F", bound=Callable[..., Any])

_ROOT = Path(__file__).parents[1]
_IMPORT = re.compile(r"^(?:from ([\w.]+) )?import (\([^)]*\)|.*)", re.MULTILINE)
_OUR_PACKAGES = ("simulator.", "codegen.", "macloom.")
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def kernel(function: F) -> F:
    """Compile `function` on its first call, and keep the machine code for later processes."""
    dispatcher = numba.njit(nogil=True, error_model="numpy")(function)
    if not numba.config.DISABLE_JIT:
        dispatcher._cache = _Cache(function.__qualname__, Path(function.__code__.co_filename))
    return cast(F, dispatcher)


def callback(function: Callable[..., None], name: str, source: Path) -> Any:
    """Compile a C function of integers, at `.address`. `name` and `source` must decide its code."""
    function.__qualname__ = name
    signature = (numba.types.intp,) * function.__code__.co_argcount, numba.types.void
    compiled = CFunc(function, signature, {}, {"error_model": "numpy", "_nrt": False})
    compiled._cache = _Cache(name, source)
    compiled.compile()
    return compiled


def cache_folder() -> Path:
    return (
        Path(numba.config.CACHE_DIR, "macloom") if numba.config.CACHE_DIR else Path(user_cache_dir("macloom"))
    )


class _Cache:
    """What a numba dispatcher asks of its cache."""

    def __init__(self, name: str, source: Path) -> None:
        self.name = name
        self.sources = _fingerprint(source)  # now, as the files may change while the process runs

    @property
    def cache_path(self) -> str:
        return str(cache_folder())

    def load_overload(self, signature: object, context: Any) -> Any:
        # Only the runtime is set up: loading numba's whole registry would double a warm start.
        rtsys.initialize(context)
        with suppress(Exception):  # unpickling can raise anything
            content = self._file(signature, context).read_bytes()
            checksum, pickled = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
            if checksum == hashlib.sha256(pickled).digest():
                return CompileResult._rebuild(context, *pickle.loads(pickled))
        _say(f"compiling kernels for this CPU; they are kept in {cache_folder()} for later runs")
        context.refresh()
        return None

    def save_overload(self, signature: object, result: Any) -> None:
        if result.library.has_dynamic_globals:  # it holds addresses of this process
            return
        pickled = serialize.dumps(result._reduce())
        try:
            cache_folder().mkdir(parents=True, exist_ok=True)
            file = self._file(signature, result.target_context)
            write_atomically(file, hashlib.sha256(pickled).digest() + pickled)
        except (OSError, Error):
            _say(f"cannot keep kernels in {cache_folder()}; set NUMBA_CACHE_DIR to a writable folder")

    def flush(self) -> None:
        """Nothing is stale: a change of sources is a change of file name."""

    def _file(self, signature: object, context: Any) -> Path:
        versions = sys.version, numba.__version__, llvmlite.__version__
        switches = numba.config.OPT, numba.config.BOUNDSCHECK
        key = self.name, self.sources, str(signature), context.codegen().magic_tuple(), versions, switches
        label = re.sub(r"\W+", "_", self.name)[:40]
        return cache_folder() / f"{label}-{hashlib.sha256(repr(key).encode()).hexdigest()[:32]}.kernel"


@cache
def _say(message: str) -> None:
    """Tell the user, once."""
    print(f"macloom: {message}", file=sys.stderr, flush=True)


@cache
def _fingerprint(source: Path) -> str:
    """A hash of a file and of all the files of ours that it imports, wherever they are installed."""
    found, waiting = {source}, [source]
    while waiting:
        new = set(_imported_by(waiting.pop())) - found
        found |= new
        waiting += new
    return hashlib.sha256("".join(sorted(map(_text, found))).encode()).hexdigest()


@cache
def _text(source: Path) -> str:
    return source.read_text(encoding="utf-8")


def _imported_by(source: Path) -> Iterator[Path]:
    for package, names in _IMPORT.findall(_text(source)):
        members = re.findall(r"[\w.]+", names)
        for module in [package, *(f"{package}.{name}" for name in members)] if package else members:
            if module.startswith(_OUR_PACKAGES):
                path = _ROOT.joinpath(*module.split("."))
                yield from filter(Path.is_file, (path.with_suffix(".py"), path / "__init__.py"))
