"""`macloom profile`: show where the cycles go."""

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from macloom.cli import costs, destinations, options, output
from macloom.cli.destinations import Output
from macloom_simulator.support import suffixes
from macloom_simulator.support.errors import CheckFailed, Error

if TYPE_CHECKING:
    from macloom.models.compiling import Goal
    from macloom.models.loading import InputShapes, Loaded
    from macloom.profiling.exports import Baseline
    from macloom.profiling.profile import NetworkProfile
    from macloom_simulator.config import Config

_STDOUT = Path("-")
_DESCRIPTIONS = (".yaml", ".yml", ".ini")


@click.command()
@options.model_path
@click.option("--against", metavar="OTHER", help="Compare with another file or description.")
@click.option("--csv", metavar="[FILE]", type=options.PATH, help="Write the layers as CSV, or print them.")
@click.option("--trace", metavar="FILE.json", type=options.PATH, help="Write a trace for Perfetto.")
@click.option("--html", metavar="FILE.html", type=options.PATH, help="Write a report that works offline.")
@click.option("--max-cycles", metavar="N", help="Exit with 1 if the NPU takes more.")
@click.option("--max-sram", metavar="BYTES", help="Exit with 1 if it needs more SRAM.")
@click.option("--max-flash", metavar="BYTES", help="Exit with 1 if it needs more flash.")
@click.option(
    "--max-host-operators", metavar="N", type=options.AtLeast(0), help="Exit with 1 if the CPU gets more."
)
@click.option(
    "--pmu-log",
    "board_log",
    metavar="FILE",
    type=options.PATH,
    help="Compare with the counters in a board's log.",
)
@options.optimise
@options.sram
@options.signature
@options.input_shape
@options.description()
@options.as_json
def command(
    model: Path,
    against: str | None,
    csv: Path | None,
    trace: Path | None,
    html: Path | None,
    max_cycles: str | None,
    max_sram: str | None,
    max_flash: str | None,
    max_host_operators: int | None,
    board_log: Path | None,
    optimise: "Goal",
    sram: str | None,
    signature: str | None,
    input_shape: Sequence[str],
    description: options.ConfigOptions,
    as_json: bool,
) -> None:
    """Show where the cycles go, layer by layer, and what would help most."""
    from macloom.cli import profile_text
    from macloom.models.inspection import load_with_bytes
    from macloom.profiling import budgets, exports, page, pmu_log, timeline
    from macloom_simulator.support.files import write_atomically

    prints_csv = csv == _STDOUT
    if prints_csv and as_json:
        raise Error("--csv and --json would both print; give --csv a file's name")
    table = Output(None if prints_csv else csv, suffixes.CSV)
    reports = [table, Output(trace, suffixes.JSON), Output(html, suffixes.HTML)]
    destinations.check(reports, [model, description.config, against, board_log])
    if prints_csv and board_log:
        raise Error("--csv and --pmu-log would both print; give --csv a file's name")
    limits = budgets.read({"--max-cycles": max_cycles, "--max-sram": max_sram, "--max-flash": max_flash})
    if max_host_operators is not None:
        limits.append(budgets.Budget("--max-host-operators", max_host_operators))
    log = pmu_log.read(board_log) if board_log else None
    profiler = _Profiler(optimise, sram, options.input_shapes(input_shape), signature)
    loaded, stored = load_with_bytes(model)
    first = partial(profiler, loaded, stored)
    profile = first(description.beside([against]).resolve(loaded))
    baseline = (
        None if against is None else _baseline(against, loaded, first, profile.config, description, profiler)
    )
    if as_json or html or not prints_csv:
        with output.status("looking for what would help most"):
            profile.advice  # noqa: B018 (it is kept)

    missed = [complaint for limit in limits if (complaint := limit.complaint(profile))]
    with output.status("writing the reports"):
        if csv and not prints_csv:
            write_atomically(csv, exports.to_csv(profile, baseline))
        if trace:
            write_atomically(trace, timeline.to_trace(profile))
        if html:
            write_atomically(html, page.to_html(model.name, profile, baseline))
    output.notes([*profile.notes, *(baseline.profile.notes if baseline else ())])
    output.notes(log.notes_beside(profile) if log else ())
    costs.show_warnings(profile.executable.warnings)
    if as_json:
        document = {"ok": not missed, **exports.to_dict(str(model), profile, baseline), "missed": missed}
        output.document(document | ({"pmu_log": log.to_dict(profile)} if log else {}))
    elif prints_csv:
        output.say(exports.to_csv(profile, baseline).replace("\r\n", "\n").removesuffix("\n"))
    else:
        profile_text.show(str(model), profile, baseline, log, [path for path in (csv, trace, html) if path])
    if max_cycles and profile.cycles and profile.host_operators:
        output.notes(["--max-cycles counts the NPU alone, and this network has host operators too"])
    for complaint in missed:
        output.warn(f"missed: {complaint}")
    if missed:
        sys.exit(CheckFailed.exit_status)


@dataclass(frozen=True)
class _Profiler:
    """Profiles a model on a description. A source network is first compiled, with these options."""

    optimise: "Goal"
    sram: str | None
    input_shapes: "InputShapes | None"
    signature: str | None

    def __call__(self, loaded: "Loaded", stored: bytes | None, config: "Config") -> "NetworkProfile":
        from macloom.models import loading
        from macloom.models.compiling import compile_source, open_executable
        from macloom.profiling.profile import NetworkProfile

        if loaded.own_config():
            executable = replace(open_executable(loaded, config), stored=stored)
            if self.sram or self.optimise != "balanced":
                output.notes(
                    [f"{loaded.name} is already compiled, so --optimise and --sram do not apply to it"]
                )
        else:
            source = loading.load_source(loaded, self.input_shapes)
            with output.status("compiling") as progress:
                executable = compile_source(source, config, self.optimise, self.sram, progress=progress)
        with loading.about(loaded.name):
            executable = executable.for_signature(self.signature)
        output.notes(executable.notes)
        with loading.about(loaded.name), output.status("profiling") as progress:
            progress("timing the commands")
            profile = NetworkProfile(executable)
            progress("following the memory")
            profile.layers  # noqa: B018 (a refusal should name the file)
        return profile


def _baseline(
    other: str,
    loaded: "Loaded",
    first: Callable[["Config"], "NetworkProfile"],
    config: "Config",
    chosen: options.ConfigOptions,
    profiler: _Profiler,
) -> "Baseline":
    """The profile that `--against` asks for: the same model on another description, or another model."""
    from macloom.models import loading
    from macloom.models.inspection import load_with_bytes
    from macloom.profiling.exports import Baseline
    from macloom_simulator.config import presets

    suffix = Path(other).suffix.lower()
    if other in presets() or suffix in _DESCRIPTIONS or not (suffix or os.path.exists(other)):  # noqa: PTH110
        described = replace(chosen, config=other, overrides=()).beside([chosen.config])
        return Baseline(other, first(described.resolve(loaded)))
    second, stored = load_with_bytes(other)
    if own := second.own_config():
        records_its_own = getattr(second.content, "config", None) is not None
        try:
            config = own if records_its_own and not (chosen.config or chosen.overrides) else config
            loading.config_to_run(second, config)
        except Error:
            output.notes([f"{other} is compiled for another NPU, so it is timed on {own.name}"])
            config = own
    return Baseline(other, profiler(second, stored, config))
