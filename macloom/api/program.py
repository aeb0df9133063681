"""Inspecting and compiling a network, and the Program that comes of it."""

import os
from dataclasses import asdict
from typing import Any, TypeAlias

from macloom.models import inspection, loading
from macloom.models.compiling import Goal, compile_source
from macloom.models.executable import Executable, HostOperator
from macloom.models.front import compile_with_front
from macloom.models.loading import InputShapes, Loaded
from macloom.reports.plain import plain
from macloom.samples.tensors import TensorInfo
from macloom_codegen.conventions import Conventions
from macloom_codegen.formats.compiled import vela
from macloom_simulator.config import ConfigLike, load_config
from macloom_simulator.config.naming import design_name
from macloom_simulator.support.files import StrPath

Model: TypeAlias = "loading.Loadable | Program"


class Program:
    """A compiled network, as `macloom.compile` returns it."""

    def __init__(self, executable: Executable) -> None:
        self._executable = executable
        self.config = executable.config
        self.notes = executable.notes

    @property
    def sram_bytes(self) -> int:
        """The size of the cache or, with none, of arena and state. `tensor_arena_bytes` adds the rest."""
        return self._executable.sram_bytes

    @property
    def tensor_arena_bytes(self) -> int | None:
        """The arena to declare for TFLite Micro on a 32-bit core. None if this cannot be a .tflite file."""
        return self._executable.tensor_arena_bytes

    @property
    def warnings(self) -> list[str]:
        """The reasons why the file would not run in TFLite Micro, though it can be simulated."""
        return self._executable.warnings

    @property
    def flash_bytes(self) -> int:
        """The size of the command streams, their constants and those of host operators."""
        return self._executable.flash_bytes

    @property
    def host_operators(self) -> list[HostOperator]:
        return self._executable.host_operators

    @property
    def inputs(self) -> list[TensorInfo]:
        return [TensorInfo.of(tensor) for tensor in self._executable.main.inputs]

    @property
    def outputs(self) -> list[TensorInfo]:
        return [TensorInfo.of(tensor) for tensor in self._executable.main.outputs]

    def to_bytes(self) -> bytes:
        """The content of the .tflite file."""
        return vela.write(self._executable.program)

    def save(self, path: StrPath, *, symbol: str | None = None, section: str | None = None) -> None:
        """Write a .tflite file or, by the name's suffix, Vela's raw .npz or a .cc or .c with its header."""
        self._executable.save(path, symbol, section)

    def __repr__(self) -> str:
        return (
            f"<macloom.Program for {design_name(self.config)}: {self.sram_bytes:,} bytes of SRAM, "
            f"{self.flash_bytes:,} of flash, {len(self.host_operators)} host operators>"
        )


def compile(
    model: Model,
    config: ConfigLike | None = None,
    optimise: Goal = "balanced",
    sram: int | str | None = None,
    *,
    input_shapes: InputShapes | None = None,
    conservative: bool = False,
) -> Program:
    """Compile for the fewest cycles in modest SRAM, for the fewest in any, or for the smallest SRAM.

    With `sram`, the result fits in that many bytes. A `conservative` one has only kinds of operation that
    Vela's files have too.
    """
    source = loading.load_source(load_model(model), input_shapes)
    return Program(
        compile_source(
            source, load_config(config), optimise, sram, conventions=Conventions(conservative=conservative)
        )
    )


def pareto(
    model: Model,
    config: ConfigLike | None = None,
    *,
    input_shapes: InputShapes | None = None,
    conservative: bool = False,
) -> list[dict[str, Any]]:
    """A record for each schedule that no other beats in both SRAM and cycles, the smallest first.

    Its `optimise` and `sram` are the arguments with which `compile` gives it.
    """
    source = loading.load_source(load_model(model), input_shapes)
    _, rows = compile_with_front(
        source, load_config(config), "size", None, Conventions(conservative=conservative)
    )
    return [asdict(row) for row in rows]


def inspect(model: Model) -> dict[str, Any]:
    """What a source or compiled network holds, as the plain data that `macloom inspect --json` prints."""
    if isinstance(model, Program):
        loaded, stored = inspection.parse_with_bytes("the program", model.to_bytes())
    elif isinstance(model, str | os.PathLike):
        loaded, stored = inspection.load_with_bytes(model)
    elif isinstance(model, bytes | bytearray | memoryview):
        loaded, stored = inspection.parse_with_bytes("the model", bytes(model))
    else:
        loaded, stored = loading.load(model), None
    return dict(plain(inspection.summary(loaded, stored)))


def load_model(model: Model) -> Loaded:
    """Anything that a user may give as a model, in the form that the layers below take."""
    if isinstance(model, Program):
        return Loaded("the program", executable_of(model).program, model.notes)
    return loading.load(model)


def executable_of(program: Program) -> Executable:
    """The Executable that a public Program covers. Its `program` has the graph and the sections."""
    return program._executable
