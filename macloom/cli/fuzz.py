"""`macloom fuzz`: try a compiler on random networks."""

import sys
import textwrap
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import click

from macloom.cli import options, output

if TYPE_CHECKING:
    from macloom.fuzzing.session import Session

_SECONDS_BETWEEN_LINES = 30


@click.command()
@click.option(
    "--examples",
    metavar="N",
    type=options.AtLeast(1),
    help="How many graphs. By default 100, or with --minutes any.",
)
@click.option("--minutes", metavar="M", type=float, help="Stop after this time.")
@click.option(
    "--seed", metavar="N", type=options.AtLeast(0), help="By default a fresh one, which is printed."
)
@click.option(
    "--compiler",
    type=click.Choice(["macloom", "vela"]),
    default="macloom",
    show_default=True,
    help="The compiler to test.",
)
@click.option(
    "--oracle",
    type=click.Choice(["reference", "tflm"]),
    default="reference",
    show_default=True,
    help="With tflm, the reference is checked as well.",
)
@click.option(
    "--family", type=click.Choice(["u55", "u85"]), help="Only NPUs of this family. The U65 is of the u55's."
)
@click.option("--compile-with", metavar="COMMAND", help="Your compiler, with {model} {config} {output}.")
@click.option("--run-with", metavar="COMMAND", help="Your runtime, with {model} {inputs} {outputs}.")
@click.option("--timelimit", metavar="SECONDS", type=float, help="For each such command. By default 60.")
@click.option("--operators", metavar="A,B", multiple=True, help="Draw only these TFLite operators.")
@click.option("--dtypes", metavar="A,B", multiple=True, help="Draw only these types, such as int8.")
@click.option(
    "-c", "--config", "configs", metavar="CONFIG", multiple=True, help="Draw only this NPU; one for each."
)
@options.overrides
@click.option(
    "-o",
    "--output",
    "folder",
    metavar="DIR",
    type=options.PATH,
    default="fuzz-failures",
    show_default=True,
    help="Where a failure gets its folder.",
)
@click.option("--replay", metavar="DIR", type=options.PATH, help="Try a saved failure again.")
@options.as_json
def command(
    examples: int | None,
    minutes: float | None,
    seed: int | None,
    compiler: Literal["macloom", "vela"],
    oracle: Literal["reference", "tflm"],
    family: Literal["u55", "u85"] | None,
    compile_with: str | None,
    run_with: str | None,
    timelimit: float | None,
    operators: Sequence[str],
    dtypes: Sequence[str],
    configs: Sequence[str],
    overrides: Sequence[str],
    folder: Path,
    replay: Path | None,
    as_json: bool,
) -> None:
    """Compile, check and run random networks on random NPUs, and shrink the first that goes wrong."""
    from macloom.fuzzing.session import Options, Session

    names: Sequence[str | None] = configs or [None] * bool(overrides)
    session = Session(
        Options(
            examples=examples,
            minutes=minutes,
            seed=seed,
            compiler=compiler,
            oracle=oracle,
            compile_with=compile_with,
            run_with=run_with,
            timelimit=timelimit,
            operators=",".join(operators).upper().replace(",", " ").split() if operators else None,
            dtypes=",".join(dtypes).lower().replace(",", " ").split() if dtypes else None,
            configs=[options.ConfigOptions(name, overrides).resolve() for name in names],
            family=family,
            folder=folder,
            replay=replay,
        )
    )
    if not replay:
        output.warn(f"fuzzing with --seed {session.seed}")
    report = _run(session)
    if as_json:
        output.document(report)
    else:
        _show(report, in_full=not replay)
    sys.exit(0 if report["ok"] else 1)


def _run(session: "Session") -> dict[str, Any]:
    """Run a session, with a progress bar on a terminal and a line now and then for a log."""
    started = last_line = time.monotonic()

    def progress() -> None:
        nonlocal last_line
        now, tried = time.monotonic(), session.campaign.tried
        if (now - started) / session.seconds > tried / session.examples:  # the bar follows the nearer limit
            advance(int(now - started), int(session.seconds))
        else:
            advance(tried, int(min(session.examples, 1e18)))
        if now - last_line > _SECONDS_BETWEEN_LINES:
            output.warn(f"{output.count(tried, 'graph')} tried in {now - started:.0f} s")
            last_line = now

    with output.progress("fuzzing") as advance:
        return session.run(progress, output.warn)


def _show(report: dict[str, Any], in_full: bool) -> None:
    coverage, failure = report["coverage"], report["failure"]
    if in_full:
        _show_coverage(coverage)
        for crash in report["crashes"]:
            count = output.count(crash["count"], "graph")
            output.facts([("crash", f"{crash['message']} ({count})"), ("replay", crash["replay"])])
    for label, key in (("known", "deviations"), ("unchecked", "unchecked")):
        output.facts((label, f"{name} ({output.count(n, 'graph')})") for name, n in coverage[key].items())
    output.say()
    if failure:
        output.say(failure["graph"])
        output.facts([("saved", failure["folder"]), ("replay", failure["replay"])])
        output.verdict("FAILED", failure["message"], good=False)
        return
    others = {"were declined": report["declined"], "made Vela crash": report["crashed"]}
    summary = f"{output.count(report['passed'], 'graph')} in {report['seconds']:g} s"
    summary += "".join(f"; {count:,} more {fate}" for fate, count in others.items() if count)
    output.verdict("OK" if report["ok"] else "NOTHING TESTED", summary, good=report["ok"])


def _show_coverage(coverage: dict[str, Any]) -> None:
    def listed(label: str, text: str) -> None:
        lines = textwrap.wrap(text, 100, break_long_words=False) or ["none"]
        output.facts(zip([label] + [""] * len(lines), lines, strict=False))

    for key in ("operators", "types"):
        listed(key, " ".join(f"{name}:{count}" for name, count in coverage[key].items()))
    for label, key, noun in (
        ("on NPU", "on_npu", "operators"),
        ("commands", "commands", "commands"),
        ("fields", "fields", "register fields and their named values"),
    ):
        never = coverage["never"][key]
        reached = f"{len(coverage[key])} of {len(coverage[key]) + len(never)} {noun}"
        listed(label, reached + (f"; never reached: {' '.join(never)}" if never else ""))
