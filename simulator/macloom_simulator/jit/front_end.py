"""Python functions to LLVM IR, by numba. Importing this module imports numba.

Left to itself, numba runs some twenty passes on each function, optimises it and makes machine code of it, and
then does the last two again inside every caller. That took most of a first run. So only the steps that make
IR are used, and `back_end` does the rest once.

A routine may have loops, calls, numbers, arrays and records. Its `int` gives an int64, and its `max` and
`min` take two numbers. These need the steps that are left out, and so fail to compile:

- inner functions, comprehensions, `raise` and `assert`;
- `record["field"]`, for which there is `record.field`;
- a slice of a tuple, and an index into a tuple of mixed types, which can be unpacked instead;
- keyword arguments and default values.

These are all the undocumented things that macloom relies on, and the reason why pyproject.toml caps numba:

1. The steps in `_lowered`, with a library that only collects IR.
2. The classes that `inference` extends, and lowering a call with `insert_user_function`.
3. The calling convention, `status = routine(&result, &exception, *words)`, in `machine_code.LoadedRoutine`
   and in the engine's calls from one routine to another.
4. The fields of an array, in `machine_code.words_of`.

A change to the first two raises an exception, but a change to the others would corrupt memory. So
`FrontEnd.check` tries all four before a toolchain compiles anything else.
"""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import llvmlite
import numba
import numpy as np
from numba.core import callconv, compiler, funcdesc, ir_utils, lowering, ssa, targetconfig, typed_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.extending import typeof_impl
from numpy.typing import NDArray

from macloom_simulator.jit.back_end import Ir, compile_ir
from macloom_simulator.jit.inference import INFERENCE, function_type
from macloom_simulator.jit.machine_code import LoadedRoutine, kind_of, words_of
from macloom_simulator.support.errors import Error

Function = Callable[..., Any]


class _Collector(JITCodeLibrary):  # type: ignore[misc]
    """A library that keeps the IR of a function as text, with the libraries of what it calls."""

    def __init__(self, name: str) -> None:
        super().__init__(_target().codegen(), name)
        self.texts: list[str] = []
        self.callees: list[Any] = []

    def add_ir_module(self, module: Any) -> None:
        self.texts.append(str(module))

    def add_linking_library(self, library: Any) -> None:
        self.callees.append(library)


class FrontEnd:
    """numba, set up to make code that needs neither numba nor Python.

    Where compiled code calls an instance of the class `wrapper`, it calls that one's `__wrapped__` function.
    """

    def __init__(self, wrapper: type) -> None:
        typeof_impl.register(wrapper)(lambda callee, _: _type_of(callee.__wrapped__))

    def lower(self, function: Function, examples: Sequence[Any]) -> Ir:
        """The IR of `function`, for arguments of the kinds of `examples`."""
        types = tuple(
            numba.typeof(each) if isinstance(each, np.ndarray) else numba.from_dtype(kind_of(each))
            for each in examples
        )
        with global_compiler_lock, _without_collecting():
            lowered = _lowered(function, types)
            result = numba.types.unliteral(lowered.signature.return_type)
            result_format = "" if result == numba.types.none else np.dtype(str(result)).char
            modules = list(_modules_of(lowered.library, set()))
        return Ir(modules, lowered.symbol, result_format)

    def check(self) -> None:
        """Raise an Error unless a small routine, compiled and loaded like any other, agrees with Python."""
        arguments = np.arange(24, dtype=np.int16).reshape(4, 6)[1::2, ::2], -7
        try:
            answer = LoadedRoutine(compile_ir(self.lower(_probe, arguments)), arguments)(*words_of(arguments))
        except Exception as error:
            raise _unusable(f"failed with {type(error).__name__}: {error}") from error
        if answer != (expected := _probe(*arguments)):
            raise _unusable(f"gave {answer} instead of {expected}")


class _Lowered(NamedTuple):
    """A function as IR, for one combination of types of arguments."""

    signature: Any
    symbol: str
    library: _Collector


@cache
def _lowered(function: Function, types: tuple[Any, ...]) -> _Lowered:
    target, library = _target(), _Collector(function.__qualname__)
    with targetconfig.ConfigStack().enter(compiler.Flags()), target.push_code_library(library):
        # With static single assignment (SSA), each assignment to a variable has a type of its own.
        code = ssa.reconstruct_ssa(compiler.run_frontend(function))
        code._definitions = ir_utils.build_definitions(code.blocks)
        variables, result, calls, _ = typed_passes.type_inference_stage(INFERENCE, target, code, types, None)
        code = typed_passes.PreLowerStripPhis()._strip_phi_nodes(code)
        described = funcdesc.PythonFunctionDescriptor.from_specialized_function(
            code, variables, result, calls, target.mangler, inline=False, noalias=False, abi_tags=()
        )
        lowering.Lower(target, library, described, code).lower()
    target.insert_user_function(function, described, [library])
    return _Lowered(numba.core.typing.signature(result, *types), described.llvm_func_name, library)


@cache
def _target() -> Any:
    """numba's maker of IR, for code in which dividing by zero does not raise and nothing is allocated."""
    shared = cpu_target.target_context
    errors = callconv.create_error_model("numpy", shared)
    target = shared.subtarget(typing_context=INFERENCE, error_model=errors, enable_nrt=False)
    target.refresh()
    return target


@cache
def _type_of(function: Function) -> Any:
    """numba's type for a function that others call. It is lowered once for each combination of types."""
    return function_type(function, lambda *types: _lowered(function, types).signature)


def _modules_of(library: Any, seen: set[Any]) -> Iterator[str]:
    """The IR of a function and of all that it calls. numba has finished its own, such as its runtime."""
    if library in seen:
        return
    seen.add(library)
    if not isinstance(library, _Collector):
        yield library.get_llvm_str()
        return
    yield from library.texts
    for callee in library.callees:
        yield from _modules_of(callee, seen)


@contextmanager
def _without_collecting() -> Iterator[None]:
    """A block with no garbage collection. numba makes millions of objects, of which few are garbage."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        # Thawed objects join the oldest generation, so the next collection does not visit them all.
        if not gc.get_freeze_count():  # what the program itself has frozen must stay so
            gc.freeze()
            gc.unfreeze()
        if was_enabled:
            gc.enable()


def _probe(values: NDArray[np.int16], factor: int) -> int:
    """A result that depends on every field of an array, on a scalar and on the order of the two."""
    if values.shape != (2, 3) or values.strides != (24, 4) or values.size != 6:
        return 0  # the fields have moved, so the address of the elements is not to be trusted
    return int(values[1, 2]) * factor + values.itemsize


def _unusable(symptom: str) -> Error:
    return Error(
        f"numba {numba.__version__} with llvmlite {llvmlite.__version__} cannot make machine code for "
        f"macloom: a test function {symptom}. Unset any NUMBA_ variable that changes how it compiles, or "
        "install macloom again, which brings the versions that it is tested with"
    )
