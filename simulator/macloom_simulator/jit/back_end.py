"""LLVM IR to machine code, by llvmlite alone."""

import json
import re
import zlib
from collections import Counter
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from macloom_simulator.jit.host import target_machine
from macloom_simulator.jit.machine_code import MachineCode

_RUNTIME_PREFIXES = ("numba", "NRT_", "Py", "_Py", "_ZN")
_CALL = re.compile(r'call i32 @"(\w+)"')


class Ir(NamedTuple):
    """A routine as LLVM IR."""

    modules: list[str]  # that together define the entry and all that it calls
    entry: str
    result_format: str = ""  # as in MachineCode

    def to_bytes(self) -> bytes:
        return zlib.compress(json.dumps(self).encode(), 1)

    @classmethod
    def from_bytes(cls, content: bytes) -> "Ir":
        return cls(*json.loads(zlib.decompress(content)))


def compile_ir(routine: Ir, unroll: bool = True) -> MachineCode:
    """The machine code of a routine for the host's CPU. Raises if it needs numba's or Python's runtime.

    `unroll` lets LLVM unroll loops. That takes long, and makes numba's routines no faster.
    """
    modules, entry, result_format = routine
    machine, linked = target_machine(), llvm.parse_assembly(modules[0])
    linked.triple, linked.data_layout = machine.triple, str(machine.target_data)
    for text in modules[1:]:
        linked.link_in(llvm.parse_assembly(text))
    for symbol in (*linked.functions, *linked.global_variables):
        if not symbol.is_declaration and symbol.name != entry:
            symbol.linkage = llvm.Linkage.internal  # so that it goes once it has been inlined
    _inline_single_calls(linked, modules)
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.slp_vectorization, tuning.loop_unrolling = False, unroll
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(linked, passes)
    for used in linked.functions:
        if used.is_declaration and used.name.startswith(_RUNTIME_PREFIXES):
            raise TypeError(f"{entry} needs {used.name}, which a process without numba lacks")
    return MachineCode(entry.encode(), result_format.encode(), machine.emit_object(linked))


def _inline_single_calls(linked: Any, modules: list[str]) -> None:
    """Mark each function that is called from one place only, so that LLVM inlines it before optimising.

    Otherwise LLVM optimises it alone, and again in each caller up the chain.
    """
    calls = Counter(_CALL.findall("".join(modules)))
    for function in linked.functions:
        if calls[function.name] == 1 and not function.is_declaration:
            function.add_function_attribute("alwaysinline")
