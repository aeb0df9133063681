"""A compiled program together with the design that it runs on, and the memory that it takes there."""

from dataclasses import dataclass, field, replace
from functools import cached_property

from macloom.deploying import c_model, c_text, support
from macloom.deploying.arena import TensorArena, tensor_arena
from macloom.models.signatures import choose_signature, distinct_signatures
from macloom_codegen.formats.compiled import vela
from macloom_codegen.graph import Function, Module
from macloom_codegen.program import Program
from macloom_simulator.config import Config
from macloom_simulator.config.memories import MemoryNeeds
from macloom_simulator.support import suffixes
from macloom_simulator.support.files import StrPath, as_path, write_atomically

SUFFIXES = (*suffixes.TFLITE, ".npz", *c_text.SOURCE_SUFFIXES)  # of the files that one can be saved as


@dataclass(frozen=True)
class HostOperator:
    """A layer that the NPU does not run, as users see it: the compiler's record of that name, made flat."""

    position: int
    op: str
    name: str
    target: str  # "host" or "cmsis-nn"
    reason: str  # why it is not on the NPU; empty if the file does not say
    kernel: str  # the CMSIS-NN function


@dataclass(frozen=True)
class Executable:
    """A program that is ready to be run or timed. Its `config` need not be the one it was compiled for."""

    program: Program  # the compiler's record; the public `macloom.Program` covers a whole Executable
    config: Config
    notes: list[str]  # for the user
    stored: bytes | None = field(default=None, repr=False)  # the .tflite file that it was read from, if known

    @property
    def main(self) -> Function:
        """The function that is run or timed."""
        return self.program.entry

    def for_signature(self, key: str | None) -> "Executable":
        """The same file, to be run or timed by one of its signatures. None takes the first, with a note."""
        _, notes = choose_signature(self.program.module, key)
        first, *others = distinct_signatures(self.program.module)
        program = replace(self.program, signature=(first if key is None else key) if others else None)
        return replace(self, program=program, notes=[*self.notes, *notes])

    @property
    def needs(self) -> MemoryNeeds:
        return memory_needs(self.program)

    @property
    def sram_bytes(self) -> int:
        return self.needs.sram(self.config.placement)

    @property
    def flash_bytes(self) -> int:
        return self.needs.constants

    @property
    def host_operators(self) -> list[HostOperator]:
        """Those of the signature that has been chosen, or else of the whole file."""
        found = host_operators_of(self.program)
        if self.program.signature is None:
            return found
        positions = {layer.position for node in self.program.reached_nodes for layer in node.layers}
        return [host for host in found if host.position in positions]

    @cached_property
    def tensor_arena(self) -> TensorArena | None:
        """What TFLite Micro needs for this program's .tflite file, or None if we know of no such file."""
        is_ours = self.program.config and not vela.obstacle(self.program)
        content = self.stored or (vela.write(self.program) if is_ours else None)
        return tensor_arena(content) if content else None

    @property
    def tensor_arena_bytes(self) -> int | None:
        return self.tensor_arena.size if self.tensor_arena else None

    @property
    def arena_notes(self) -> list[str]:
        return self.tensor_arena.notes if self.tensor_arena else []

    @property
    def warnings(self) -> list[str]:
        """The reasons why the file would not run in TFLite Micro on this design, though it runs here."""
        if self.tensor_arena_bytes is None:
            return []
        found, port = support.warnings(self.program.module), self.config.placement.arena
        size = self.config.port(port).size
        if size is not None and self.program.arena_bytes <= size < self.tensor_arena_bytes:
            found += [
                f"TFLite Micro needs a tensor arena of {self.tensor_arena_bytes:,} bytes behind {port}, "
                f"where {self.config.name} has only {size:,}; try a smaller SRAM budget"
            ]
        return found

    def save(self, path: StrPath, symbol: str | None = None, section: str | None = None) -> None:
        """Write a .tflite file or, by the name's suffix, Vela's raw format or a C array with its header."""
        is_raw = suffixes.choose(path, SUFFIXES) == ".npz"
        c_model.check(path := as_path(path), symbol, section)
        content = _as_raw(self.program) if is_raw else vela.write(self.program)
        if c_model.is_source(path):
            c_model.save(path, content, self.program, tensor_arena(content), symbol, section)
        else:
            write_atomically(path, content)


def _as_raw(program: Program) -> bytes:
    from macloom_codegen.formats.compiled import raw  # slow to import
    from macloom_codegen.linking import linked

    return raw.write(linked(program))


def host_operators_of(program: Program) -> list[HostOperator]:
    """The layers that the NPU does not run, in the flat records that users see."""
    return [
        HostOperator(*host.layer, host.target, host.reason, host.kernel) for host in program.host_operators
    ]


def memory_needs(program: Program) -> MemoryNeeds:
    """The bytes that a program needs in each region. What several sections share is counted once."""
    blobs = {blob for section in program.sections for blob in (section.payload, section.constants)}
    constants = sum(map(len, blobs)) + constant_bytes(program.module)
    return MemoryNeeds(
        constants=constants, arena=program.arena_bytes + program.state_bytes, cache=program.cache_bytes
    )


def constant_bytes(module: Module) -> int:
    """The size of a graph's constant tensors. In a compiled program, these are the host operators'."""
    tensors = {tensor for function in module.functions for tensor in function.tensors()}
    return sum(tensor.value.nbytes for tensor in tensors if tensor.is_constant)
