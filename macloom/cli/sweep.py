"""`macloom sweep`: time networks on many designs."""

import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from macloom.cli import destinations, options, output
from macloom.cli.destinations import Output
from macloom_simulator.support import suffixes
from macloom_simulator.support.errors import CheckFailed, Error

if TYPE_CHECKING:
    from macloom.models.compiling import Goal
    from macloom.sweeping.points import SweptModel
    from macloom.sweeping.ranking import Criteria
    from macloom.sweeping.sweep import Sweep
    from macloom_simulator.config import Config


@click.command()
@click.argument(
    "models",
    nargs=-1,
    required=True,
    metavar="MODEL...",
    type=options.PATH,
    help="Source or compiled networks.",
)
@click.option(
    "--vary",
    metavar="KEY=V1,V2",
    multiple=True,
    help="Values of a description's key, or of config, optimise or sram.",
)
@click.option(
    "-o",
    "--output",
    "--csv",
    "target",
    metavar="FILE.csv",
    type=options.PATH,
    default="sweep.csv",
    help="The results, to resume from. By default sweep.csv.",
)
@click.option("--html", metavar="FILE.html", type=options.PATH, help="The plot. By default beside the CSV.")
@click.option("--objectives", metavar="A,B", help="The figures of the front, such as time,area.")
@click.option("--rank-by", metavar="FIGURE", help="Rank the designs by this, not by time.")
@click.option(
    "--max",
    "most",
    metavar="FIGURE=VALUE",
    multiple=True,
    help="Exclude designs over a limit, such as time=10ms.",
)
@click.option(
    "--weight", "weights", metavar="MODEL=W", multiple=True, help="How much a network counts in the ranking."
)
@click.option("--retune", is_flag=True, help="Compile again for points that differ only in timing, too.")
@options.jobs
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
@click.option("--optimise", "--optimize", type=options.GOAL, help="The goal. By default balanced.")
@options.sram
@options.input_shape
@options.description()
@options.as_json
def command(
    models: Sequence[Path],
    vary: Sequence[str],
    target: Path,
    html: Path | None,
    objectives: str | None,
    rank_by: str | None,
    most: Sequence[str],
    weights: Sequence[str],
    retune: bool,
    jobs: int | None,
    scheduler: str | None,
    optimise: "Goal | None",
    sram: str | None,
    input_shape: Sequence[str],
    description: options.ConfigOptions,
    as_json: bool,
) -> None:
    """Compile and time networks on every combination of the varied values, and rank the designs."""
    from macloom.cli import sweep_text
    from macloom.sweeping import page
    from macloom.sweeping.axes import read_axes, split_values
    from macloom.sweeping.points import Grid
    from macloom.sweeping.sweep import Sweep, read_model
    from macloom_simulator.support.files import read_bytes, write_atomically

    pairs = [options.pair(text, "--vary", "axi1.bandwidth=50MB/s,100MB/s") for text in vary]
    axes = read_axes((key, split_values(text)) for key, text in pairs)
    if description.config and "config" in axes:
        raise Error("-c and --vary config= both choose the description; give one of them")
    if target == Path("-"):
        raise Error("a sweep saves its rows in a file as they come; give its name, or print them with --json")
    inputs = [*models, description.config, *axes.get("config", ())]
    destinations.check([Output(target, suffixes.CSV)], inputs)  # before its name is used for the plot's
    html = html or target.with_suffix(".html")
    destinations.check([Output(target, suffixes.CSV), Output(html, suffixes.HTML)], inputs)

    def describe(model: "SweptModel", name: str | None) -> "Config":
        chosen = replace(description, config=name or description.config)
        return chosen.beside(axes.get("config", ())).resolve(model)

    names = [str(path) for path in dict.fromkeys(models)]
    criteria, shapes = _criteria(rank_by, most, weights, names), options.input_shapes(input_shape)
    networks = [read_model(name, read_bytes(name), shapes, output.notes) for name in names]
    grid = Grid(axes, describe, optimise, sram, retune)
    sweep = Sweep(grid, networks, target, split_values(objectives or ""), criteria)
    with output.progress("sweeping") as advance:
        try:
            sweep.run(jobs, scheduler, output.warn, advance)
        except KeyboardInterrupt:
            output.warn(f"interrupted: what was finished is in {target}; run the same command to resume")
            raise
    write_atomically(html, page.to_html(sweep))

    output.notes(sweep.notes)
    statuses = Counter(row["status"] for row in sweep.rows)
    keeps_limits = not sweep.criteria.limits or sweep.best is not None
    is_good = statuses["ok"] > 0 and not statuses["failed"] and keeps_limits
    if as_json:
        output.document({"ok": is_good, "csv": target, "html": html, **_document(sweep)})
    else:
        sweep_text.show(sweep, [target, html])
    if not keeps_limits:
        output.warn("missed: no design keeps the limits on every network")
    if not is_good:
        sys.exit(CheckFailed.exit_status)


def _criteria(
    rank_by: str | None, most: Sequence[str], weights: Sequence[str], models: Sequence[str]
) -> "Criteria | None":
    """What the options say makes a design better, or None if they say nothing."""
    from macloom.sweeping.figures import figure_name, read_limits
    from macloom.sweeping.ranking import Criteria, read_weights

    if not (rank_by or most or weights):
        return None
    limits = dict(options.pair(text, "--max", "time=10ms") for text in most)
    shares = dict(options.pair(text, "--weight", "kws=3") for text in weights)
    return Criteria(
        figure_name(rank_by or "seconds", "--rank-by"),
        read_limits(limits, "--max"),
        read_weights(shares, models, "--weight"),
    )


def _document(sweep: "Sweep") -> dict[str, object]:
    from macloom.sweeping.saved import VERSION

    return {
        "version": VERSION,
        "targets": sweep.targets,
        "resumed": sweep.resumed,
        "compilations": sweep.compilations,
        "objectives": sweep.objectives,
        "rows": sweep.rows,
        "ranking": sweep.ranking,
        "notes": sweep.notes,
    }
