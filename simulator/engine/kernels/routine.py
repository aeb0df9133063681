"""Routines, the steps that call them, and the table of steps that one numba call walks.

A routine's positional parameters specialise it: each combination is compiled when first needed. Its
keyword parameters are the fields of a step, which it reads from the step's row of the table.
"""

import inspect
from collections.abc import Callable, Iterable
from functools import cache, partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from simulator import jit
from simulator.engine.kernels.vector import Value, Word, builder, call, constant, load, move_bytes


class Step(NamedTuple):
    words: list[int]  # the routine's address, then its fields
    arrays: list[NDArray[Any]]  # what those fields point to, which must stay alive


class Sums(NamedTuple):
    """Accumulators on their way to the output unit: one brick of channels, for a run of pixels."""

    address: Word
    brick: Word
    first: Word
    pixels: Word


class Routine:
    """As a decorator: `routine(*specialisation)(**fields)` then makes a Step.

    A field is a number, an array (for its address), a NamedTuple of fields or, last of all, another Step,
    which the routine may call with Sums. That one declares a parameter of the type Sums.
    """

    def __init__(self, generate: Callable[..., None]) -> None:
        self._generate = generate
        parameters = inspect.signature(generate).parameters.values()
        self._kinds = {each.name: each.annotation for each in parameters if each.kind is each.KEYWORD_ONLY}
        self._fields = [name for name, kind in self._kinds.items() if kind is not Sums]
        self.compiled = cache(self._compile)

    def __call__(self, *specialisation: object) -> Callable[..., Step]:
        return partial(self._step, self.compiled(*specialisation).address)

    def _step(self, address: int, /, **fields: Any) -> Step:
        step = Step([address], [])
        _flatten(map(fields.__getitem__, self._fields), step)
        return step

    def _compile(self, *specialisation: object) -> Any:
        def emit(context: Any, ir_builder: Any, signature: Any, arguments: Any) -> None:
            builder.set(ir_builder)
            self._generate(*specialisation, **self._read_fields(*map(Value, arguments)))

        @intrinsic  # type: ignore[untyped-decorator]
        def body(typing: Any, row: Any, address: Any, brick: Any, first: Any, pixels: Any) -> Any:
            return types.void(*[types.intp] * 5), emit

        def entry(row: int, address: int, brick: int, first: int, pixels: int) -> None:
            body(row, address, brick, first, pixels)

        name = "_".join([self._generate.__name__, *map(str, specialisation)])
        return jit.callback(entry, name, Path(self._generate.__code__.co_filename))

    def _read_fields(self, row: Value, *sums: Value) -> dict[str, Any]:
        offsets = count(8, 8)

        def read(kind: Any) -> Any:
            if kind is Sums:
                return Sums(*sums)
            if kind is Step:
                return partial(_call_row, row + next(offsets))
            if hasattr(kind, "_fields"):
                return kind(*map(read, kind.__annotations__.values()))
            return load(row + next(offsets))

        return {name: read(kind) for name, kind in self._kinds.items()}


def _flatten(fields: Iterable[Any], step: Step) -> None:
    for field in fields:
        if isinstance(field, int):
            step.words.append(field)
        elif isinstance(field, np.ndarray):
            step.words.append(address_of(field))
            step.arrays.append(field)
        elif isinstance(field, Step):
            step.words.extend(field.words)
            step.arrays.extend(field.arrays)
        else:
            _flatten(field, step)


def address_of(array: NDArray[Any]) -> int:
    return array.ctypes.data


def _call_row(row: Value, sums: Sums) -> None:
    call(load(row), row, *sums)


class Table:
    """Steps, ready to run. Each row follows its length in bytes, and a length of 0 ends the table."""

    def __init__(self, steps: Iterable[Step]) -> None:
        words: list[int] = []
        self._arrays: list[NDArray[Any]] = []
        for step in steps:
            words += 8 * (1 + len(step.words)), *step.words
            self._arrays += step.arrays
        self._words = np.array([*words, 0], np.int64)
        self.address = address_of(self._words)
        self.run: Callable[[], None] = partial(walk, self.address)


@intrinsic  # type: ignore[untyped-decorator]
def _run_row(typing: Any, at: Any) -> Any:
    """Run the row whose length is at `at`, and give the next one's place, or 0 after the last."""

    def emit(context: Any, ir_builder: Any, signature: Any, arguments: Any) -> Any:
        builder.set(ir_builder)
        length = load(Value(arguments[0]))
        with ir_builder.if_then(length.differs(0).raw):
            _call_row(Value(arguments[0]) + 8, Sums(*[constant(0)] * 4))
        return length.differs(0).where(length + Value(arguments[0]), 0).raw

    return types.intp(types.intp), emit


@intrinsic  # type: ignore[untyped-decorator]
def _copy(typing: Any, target: Any, source: Any, size: Any) -> Any:
    def emit(context: Any, ir_builder: Any, signature: Any, arguments: Any) -> None:
        builder.set(ir_builder)
        move_bytes(*map(Value, arguments))

    return types.void(*[types.intp] * 3), emit


@jit.kernel
def walk(at: int) -> None:
    while at:
        at = _run_row(at)


@jit.kernel
def walk_samples(table: int, samples: int, loads: NDArray[np.int64], stores: NDArray[np.int64]) -> None:
    """Run a table once for each sample. A load or store is (address in a region, first sample, bytes)."""
    for sample in range(samples):
        for i in range(len(loads)):
            _copy(loads[i, 0], loads[i, 1] + sample * loads[i, 2], loads[i, 2])
        walk(table)
        for i in range(len(stores)):
            _copy(stores[i, 1] + sample * stores[i, 2], stores[i, 0], stores[i, 2])
