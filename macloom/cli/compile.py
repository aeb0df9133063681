"""`macloom compile`: turn a source network into a file of NPU commands."""

from collections.abc import Callable, Sequence
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import click

from macloom.cli import costs, destinations, options, output
from macloom.cli.destinations import Output
from macloom_simulator.support import suffixes

if TYPE_CHECKING:
    from macloom.models.compiling import Goal
    from macloom.models.executable import Executable
    from macloom.running.hazards import Finding


@click.command()
@click.argument("model", type=options.PATH, help="A .tflite, .circle, .tosa or .mlir network.")
@click.option(
    "-o",
    "--output",
    "target",
    metavar="FILE",
    type=options.PATH,
    help="By default MODEL_npu.tflite. A .cc or .c is a C array, and a .npz is Vela's raw format.",
)
@click.option("--symbol", metavar="NAME", help="The C array's name. By default FILE_tflite.")
@click.option("--section", metavar="NAME", help="The linker section for the C array.")
@options.optimise
@options.sram
@click.option("--conservative", is_flag=True, help="Use only kinds of operation that Vela's files have too.")
@click.option(
    "--pareto",
    "show_pareto",
    is_flag=True,
    help="Also print and plot the whole trade between SRAM and cycles.",
)
@click.option("--html", metavar="FILE", type=options.PATH, help="Write that trade as an offline page.")
@options.input_shape
@options.check
@click.option(
    "--dump-passes",
    metavar="DIR",
    type=options.PATH,
    help="Write the graph after each pass, and the schedule.",
)
@options.description()
@options.as_json
def command(
    model: Path,
    target: Path | None,
    symbol: str | None,
    section: str | None,
    optimise: "Goal",
    sram: str | None,
    conservative: bool,
    show_pareto: bool,
    html: Path | None,
    input_shape: Sequence[str],
    check: bool,
    dump_passes: Path | None,
    description: options.ConfigOptions,
    as_json: bool,
) -> None:
    """Compile a quantised network to NPU commands, in a file that TFLite Micro loads."""
    from macloom.deploying import c_model
    from macloom.models import loading
    from macloom.models.compiling import compile_source
    from macloom.models.executable import SUFFIXES
    from macloom_codegen.conventions import Conventions
    from macloom_simulator.config.naming import design_name

    target = target or Path(f"{model.stem}_npu.tflite")
    header = c_model.header_beside(target) if c_model.is_source(target) else None
    compiled = [Output(target, SUFFIXES, is_model=True), Output(header, None, is_model=True)]
    destinations.check([*compiled, Output(html, suffixes.HTML)], [model, description.config])
    c_model.check(target, symbol, section)
    resolved = description.resolve()
    source = loading.load_source(model, options.input_shapes(input_shape))
    conventions = Conventions(conservative=conservative)
    with output.status("compiling") as progress:
        dumps = _dumpers(dump_passes) if dump_passes else {}
        if show_pareto or html:
            from macloom.cli import pareto
            from macloom.models.front import compile_with_front

            executable, front = compile_with_front(
                source, resolved, optimise, sram, conventions, progress=progress, **dumps
            )
        else:
            front = []
            executable = compile_source(
                source, resolved, optimise, sram, conventions=conventions, progress=progress, **dumps
            )
    findings = _findings(executable) if check else []
    figures = costs.of(executable)
    executable.save(target, symbol, section)
    if html:
        pareto.save(html, front, f"{model} on {design_name(resolved)}", len(executable.host_operators))
    notes, warnings = [*executable.notes, *executable.arena_notes], executable.warnings
    output.notes(notes)
    costs.show_warnings(warnings)
    if as_json:
        document = {"ok": True, "output": target, "header": header, **figures, "findings": findings}
        document |= {"notes": notes, "warnings": warnings}
        output.document(document | ({"pareto": front} if front else {}))
        return
    checked = [costs.check_row(findings)] if check else []
    wrote = [("wrote", path) for path in (target, header) if path]
    output.facts([("model", model), *costs.rows(executable, figures), *checked, *wrote])
    costs.show_findings(findings)
    costs.show_host_operators(executable.host_operators)
    if front:
        pareto.show(front)


def _findings(executable: "Executable") -> list["Finding"]:
    """The warnings about a program's commands. An error among them is raised."""
    from macloom.running import hazards

    found = hazards.findings(executable)
    hazards.require_none(found)
    return found


def _dumpers(folder: Path) -> dict[str, Callable[..., None]]:
    """Compiler hooks that write the graph after each pass, and then the schedule, in numbered files."""
    from macloom_codegen.graph.printer import render
    from macloom_simulator.support.files import make_folder, read_bytes, remove, write_atomically

    numbered = make_folder(folder).glob("[0-9][0-9]_*.txt")
    remove([p for p in numbered if p.stem[3:] == "schedule" or read_bytes(p).startswith(b"func")])  # stale
    numbers = count()

    def write(name: str, text: str) -> None:
        write_atomically(folder / f"{next(numbers):02}_{name}.txt", text)

    return {
        "dump": lambda name, module: write(name, render(module)),
        "dump_schedule": lambda listing: write("schedule", listing),
    }
