"""`macloom firmware`: run a whole program, in place of Arm's FVP."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

import macloom
from macloom.cli import destinations, options, output
from macloom.cli.destinations import Output
from macloom_simulator.support import suffixes
from macloom_simulator.support.errors import CheckFailed, Error

if TYPE_CHECKING:
    from macloom.firmware.results import Result
    from macloom.firmware.session import Session

_JOBS_SHOWN = 20
_DUMP_SUFFIXES = (*suffixes.RAW, ".txt")
_UART_SUFFIXES = (".txt", ".csv", ".tsv", ".json", ".jsonl", ".xml", *suffixes.RAW)  # as the firmware prints
_TIMED = {
    "description": "the memories of {config}",
    "adapters": "the memories that the firmware set in the timing adapters",
    "ideal": "memories with no latency or limit, as the firmware set no timing adapter; -c describes a board",
}


@click.command()
@click.argument("program", required=False, metavar="[PROGRAM.elf]", help="Firmware for Corstone-300 or 310.")
@click.option(
    "-a", "--application", metavar="PROGRAM.elf", multiple=True, help="The same, as the FVP spells it."
)
@click.option("--data", metavar="FILE@ADDRESS", multiple=True, help="Load a file before the start.")
@click.option(
    "--dump", metavar="cpu0=FILE@Memory:ADDRESS,BYTES", multiple=True, help="Save memory at the end."
)
@click.option("-C", "--parameter", metavar="NAME=VALUE", multiple=True, help="Set an FVP parameter.")
@click.option("--timelimit", metavar="SECONDS", type=float, help="Fail after this much real time.")
@options.check
@click.option(
    "--trace", metavar="FILE.json", type=options.PATH, help="Write the streams' trace for Perfetto."
)
@click.option(
    "--html", metavar="FILE.html", type=options.PATH, help="Write the streams' profile as a report."
)
@click.option("--semihosting", is_flag=True, help="Let the firmware use this machine's files and commands.")
@click.option("--fvp", "system", metavar="NAME", help="The FVP to stand in for, by its program's name.")
@click.option("--qemu", metavar="PATH", type=options.PATH, help="The qemu-system-arm to use.")
@click.option(
    "--write-launchers",
    "launchers",
    metavar="FOLDER",
    type=options.PATH,
    help="Write scripts with the FVP's names, and stop.",
)
@click.option("--stat", is_flag=True, help="Taken for the FVP's sake: a summary always follows.")
@click.version_option(macloom.__version__, message="macloom firmware %(version)s", help="Print the version.")
@options.description("The NPU and its memories. By default the network's NPU, and the firmware's memories.")
@options.as_json
def command(
    program: str | None,
    application: Sequence[str],
    data: Sequence[str],
    dump: Sequence[str],
    parameter: Sequence[str],
    timelimit: float | None,
    check: bool,
    trace: Path | None,
    html: Path | None,
    semihosting: bool,
    system: str | None,
    qemu: Path | None,
    launchers: Path | None,
    stat: bool,
    description: options.ConfigOptions,
    as_json: bool,
) -> None:
    """Run firmware on QEMU with macloom as its NPU, in place of Arm's FVP."""
    from macloom.firmware import fvp
    from macloom.firmware.public import piece_of
    from macloom.firmware.session import Request, Session, describes_memories
    from macloom_simulator.config.naming import design_name
    from macloom_simulator.support.files import write_atomically

    programs = [*([Path(program)] if program else []), *map(fvp.program, application)]
    if launchers and not programs:
        _write_launchers(launchers, qemu, as_json)
        return
    if launchers or len(programs) != 1:
        raise Error("give one program, as in `macloom firmware app.elf`, or else --write-launchers alone")
    parameters = fvp.Parameters.read(
        dict(options.pair(text, "-C", "ethosu.num_macs=128") for text in parameter)
    )
    loads, dumps = [*map(fvp.data, data)], [*map(fvp.dump, dump)]
    reports = [Output(trace, suffixes.JSON), Output(html, suffixes.HTML)]
    raw = [
        Output(parameters.out_file, _UART_SUFFIXES),
        *(Output(each.file, _DUMP_SUFFIXES) for each in dumps),
    ]
    destinations.check([*reports, *raw], [*programs, description.config, *(file for _, file in loads)])
    session = Session(programs[0], [piece_of(*load) for load in loads], parameters, system)
    npu = description.npu or (session.preset().name if options.is_ini(description.config) else None)
    design = replace(description, config=description.config or session.preset().name, npu=npu).resolve()

    sizes = {each.address: each.size for each in sorted(dumps, key=lambda each: each.size)}  # the largest
    with _echoing(parameters.out_file, as_json) as echo:
        request = Request(sizes, _keyboard(), echo, timelimit, check, semihosting, qemu)
        result = session.run(design, describes_memories(description.config, description.overrides), request)
    for file, address, size in dumps if result.dumps else ():
        write_atomically(file, result.dumps[address][:size])
    if trace or html:
        _write_profile(session, trace, html, result.notes)
    output.notes(result.notes)
    if as_json:
        output.document({key: value for key, value in asdict(result).items() if key != "dumps"})
    else:
        _summarise(result, design_name(design))
    for problem in result.problems:
        output.warn(f"failed: {problem}")
    if not result.ok:
        sys.exit(CheckFailed.exit_status)


def _keyboard() -> bytes | int:
    """The descriptor of stdin, or no input if there is none."""
    try:
        return sys.stdin.fileno()
    except (AttributeError, OSError, ValueError):
        return b""


@contextmanager
def _echoing(file: Path | None, as_json: bool) -> Iterator[Callable[[bytes], None]]:
    """A function that passes the UART's bytes on as they come. A log is read live, so it is not atomic."""
    console = sys.stderr if as_json else sys.stdout
    with file.open("wb") if file else nullcontext(getattr(console, "buffer", None)) as binary:

        def echo(content: bytes) -> None:
            if binary:
                binary.write(content)
                binary.flush()
            else:  # a notebook's output takes only text
                console.write(content.decode(errors="replace"))

        yield echo


def _write_launchers(folder: Path, qemu: Path | None, as_json: bool) -> None:
    from macloom.firmware.launchers import write_launchers

    paths = write_launchers(folder, qemu=qemu)
    if as_json:
        output.document({"ok": True, "launchers": paths})
    else:
        output.facts(("wrote", path) for path in paths)
        output.say("Put that folder first on PATH, and builds that run the FVP will run macloom.")


def _write_profile(session: "Session", trace: Path | None, html: Path | None, notes: list[str]) -> None:
    from macloom.firmware.profile import profile_of
    from macloom.profiling import page, timeline
    from macloom_simulator.support.files import write_atomically

    if (profile := profile_of(session.jobs, session.image.pieces, notes)) is None:
        notes.append("no profile was written, since the NPU finished no job")
        return
    notes += profile.notes
    if trace:
        write_atomically(trace, timeline.to_trace(profile))
    if html:
        write_atomically(html, page.to_html(Path(session.image.name).name, profile, None))


def _summarise(result: "Result", design: str) -> None:
    """Print the summary on stderr. No line begins with E or F, which ExecuTorch's scripts take for errors."""
    code = "" if result.exit_code is None else f", with the exit code {result.exit_code}"
    rows = [("system", f"{result.board} with {design}"), ("ended by", f"{result.ended_by}{code}")]
    if result.jobs:
        rows.append(("timed", _TIMED[result.timed].format(config=result.config)))
    for number, job in enumerate(result.jobs[:_JOBS_SHOWN]):
        outcome = "a fault" if job.fault else f"{job.cycles:,} NPU cycles"
        since = "" if number else " since reset"
        rows.append(
            (f"job {number}", f"{outcome}, after {job.instructions_before:,} CPU instructions{since}")
        )
    if len(result.jobs) > _JOBS_SHOWN:
        rows.append(("", f"and {len(result.jobs) - _JOBS_SHOWN:,} more, which --json lists"))
    total = f"{output.count(len(result.jobs), 'job')}, {result.cycles:,} NPU cycles"
    if between := sum(job.instructions_before for job in result.jobs[1:]):
        total += f", {between:,} CPU instructions between jobs"
    for label, text in (*rows, ("total", total)):
        output.warn(f"{label:10}{text}")
    for finding in result.findings:
        output.warn(f"{finding.severity} [{finding.kind}] in job {finding.section}: {finding.message}")
