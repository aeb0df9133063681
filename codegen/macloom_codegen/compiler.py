"""The compiler: the passes, and then the back end, turn a source module into a Program."""

from collections.abc import Callable
from typing import NamedTuple

from macloom_codegen import backend, warming
from macloom_codegen.conventions import USUAL, Conventions
from macloom_codegen.graph import Module
from macloom_codegen.graph.calls import entries
from macloom_codegen.graph.primitives import is_primitive
from macloom_codegen.graph.verifier import verify
from macloom_codegen.passes.context import Context
from macloom_codegen.passes.pipeline import pipeline
from macloom_codegen.passes.source.fold_and_infer import fold_and_infer
from macloom_codegen.program import HostOperator, Program
from macloom_codegen.schedule import ParetoPoint, Progress, Sources
from macloom_codegen.targets.families import target_for
from macloom_codegen.targets.target import Target
from macloom_simulator import jit
from macloom_simulator.config.description import Config
from macloom_simulator.support.errors import Error

Dump = Callable[[str, Module], None]  # a pass's name, and the module after it


class Prepared(NamedTuple):
    """What the back end takes, and what the passes have to tell the user."""

    module: Module
    sources: Sources
    host_operators: tuple[HostOperator, ...]
    notes: list[str]


def prepare(
    source: Module, config: Config, dump: Dump | None = None, conventions: Conventions = USUAL
) -> Prepared:
    """A copy of `source` after all the passes.

    It is verified once its shapes are known and at the end, and with `dump` after every pass.
    """
    verify(source)
    target = target_for(config.npu, conventions.conservative) if config.npu else None
    module, context = source.copy(), Context(target, ignored_operators=conventions.ignored_operators)
    sources = {
        tensor: (node.layers[-1].position, index)
        for function in entries(module).values()
        for node in function.nodes
        for index, tensor in enumerate(node.outputs)
        if node.layers
    }
    passes = pipeline(target.passes if target else ())
    for rewrite in passes:
        rewrite(module, context)
        if dump:
            dump(rewrite.__name__, module)
        if dump or rewrite in (fold_and_infer, passes[-1]):
            verify(module)
            if target:
                _hold_to_rules(module, target)
    return Prepared(module, sources, tuple(context.host_operators), context.notes)


def _hold_to_rules(module: Module, target: Target) -> None:
    """Raise an Error if a pass has left a primitive that the NPU cannot run."""
    for node in module.nodes():
        if is_primitive(node.op) and (sentence := target.objection(node)):
            raise Error(f"{node} is malformed: it breaks a rule. {sentence}")


def compile_module(
    source: Module,
    config: Config,
    optimise: str = "speed",
    sram: int | None = None,
    dump: Dump | None = None,
    progress: Progress | None = None,
    dump_schedule: Callable[[str], None] | None = None,
    conventions: Conventions = USUAL,
    take_front: Callable[[list[ParetoPoint]], None] | None = None,
) -> Program:
    """The Program of a source module, which is left as it is. Raises CheckFailed if no schedule fits."""
    jit.expect(warming.time_a_stream, warming.decode_weights, warming.encode_weights)
    module, sources, host_operators, notes = prepare(source, config, dump, conventions)
    program = backend.generate(
        module, config, optimise, sram, progress, sources, dump_schedule, conventions, take_front
    )
    program.host_operators, program.notes = host_operators, notes + program.notes
    return program
