"""`macloom run`: run a network on the simulator."""

import re
import sys
import time
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from macloom.cli import costs, destinations, options, output
from macloom.cli.destinations import Output
from macloom_simulator.support import suffixes
from macloom_simulator.support.errors import Error

if TYPE_CHECKING:
    from macloom.running.simulation import Simulation
    from macloom.samples.accuracy import Accuracy
    from macloom.samples.datasets import Dataset
    from macloom.samples.recording import TensorFile
    from macloom.samples.results_table import ResultsTable
    from macloom.samples.tensors import TensorInfo
    from macloom.verification.board import DumpResult
    from macloom_codegen.graph import Array

_SHOWN_VALUES = 16


@click.command()
@options.model_path
@options.inputs
@click.option(
    "-o",
    "--output",
    "target",
    metavar="FILE",
    type=options.PATH,
    help="Save the outputs: .npz, .npy, .csv, raw .bin, .c or .h.",
)
@click.option("--dequantise", "--dequantize", is_flag=True, help="Give real values for quantised outputs.")
@click.option(
    "--save-inputs",
    metavar="FILE",
    type=options.PATH,
    help="Save the exact inputs: .npz, .npy, .bin, .c or .h.",
)
@click.option(
    "--expect",
    metavar="FILE",
    type=options.PATH,
    multiple=True,
    help="A board's outputs, raw or as text. Exit with 1 if they differ.",
)
@options.check
@click.option(
    "--labels", metavar="FILE", type=options.PATH, help="Each sample's class, for top-1 and top-5 accuracy."
)
@click.option("--dump", metavar="DIR", type=options.PATH, help="Save each operation's output as .npy.")
@click.option("--region", metavar="N[@OFFSET]=FILE", multiple=True, help="Memory for a bare command stream.")
@options.jobs
@options.seed
@options.signature
@click.option("--logical-order", is_flag=True, help="Give channels-last tensors their axes as in PyTorch.")
@options.input_shape
@options.image_range
@options.description()
@options.as_json
def command(
    model: Path,
    inputs: Sequence[str],
    target: Path | None,
    dequantise: bool,
    save_inputs: Path | None,
    expect: Sequence[Path],
    check: bool,
    labels: Path | None,
    dump: Path | None,
    region: Sequence[str],
    jobs: int | None,
    seed: int,
    signature: str | None,
    logical_order: bool,
    input_shape: Sequence[str],
    image_range: str | None,
    description: options.ConfigOptions,
    as_json: bool,
) -> None:
    """Run a network on the simulator, on one input or a data set. A source network is compiled first."""
    from macloom.models import loading
    from macloom.running.dumping import dump_operations, earlier_dump
    from macloom.running.regions import as_bytes
    from macloom.running.simulation import Simulation
    from macloom.samples import accuracy, recording, tensors
    from macloom.samples.datasets import DatasetReader, random_dataset
    from macloom.verification.board import BoardDump
    from macloom_simulator.config.naming import design_name, npu_name

    regions = _regions(region)
    sources = [model, description.config, labels, *inputs, *expect, *regions.values()]
    wanted = [Output(target, (*recording.SUFFIXES, *suffixes.CSV)), Output(save_inputs, recording.SUFFIXES)]
    destinations.check(wanted, sources)
    for stale in earlier_dump(dump) if dump else ():
        destinations.check([Output(stale, None)], sources)
    loaded = loading.load_stream(model, as_bytes(regions)) if region else loading.load(model)
    if loaded.is_bare_stream and (inputs or not region):
        raise Error(
            f"{model} is a bare command stream, whose memory comes from files, as in --region 0=weights.bin "
            "--region 1@0x400=input.bin. `macloom inspect` lists the regions that it uses"
        )
    resolved = description.resolve(loaded)
    with nullcontext() if loaded.is_compiled else output.status("compiling"):
        shapes = options.input_shapes(input_shape)
        simulation = Simulation(
            loaded, resolved, seed=seed, input_shapes=shapes, signature=signature, logical_order=logical_order
        )
    main = simulation.executable.main
    outputs = tensors.describe_outputs(main, dequantise)
    reader = DatasetReader(simulation.executable.program.module, main, options.pixel_range(image_range))
    dataset = reader.open(inputs) if inputs else random_dataset(main, 1, seed)
    scores = accuracy.for_labels(labels, dataset, main) if labels else None
    saved = _file_for(target, outputs, dataset, scores) if target else None
    fed = save_inputs and recording.TensorFile(
        save_inputs, "input", [*map(tensors.TensorInfo.of, main.inputs)]
    )
    files = [file for file in (saved, fed) if file]
    written = [path for file in files for path in file.paths]
    # Only now are all their names known.
    destinations.check([Output(path, None) for path in written], sources)
    board = BoardDump(expect, outputs) if expect else None
    report: dict[str, Any] = {
        "ok": True,
        "config": resolved.name,
        "accelerator": npu_name(resolved),
        "samples": dataset.count,
    }
    if check:
        report |= _check(simulation, as_json)
    if dump:
        with output.status("dumping"):
            report["dumped"] = dump_operations(simulation, dataset, dump)
    started = time.perf_counter()
    with output.progress("running") as progress:
        sinks = [sink for sink in (scores, saved, board) if sink]
        last = simulation.run_dataset(
            dataset.watched(fed.add) if fed else dataset, sinks, jobs, progress, dequantise
        )
    seconds = time.perf_counter() - started
    for file in files:
        file.write(dataset.stacked)
    if board and dequantise:
        output.notes(
            ["with --dequantise, --expect takes real values; leave it out to compare a board's codes"]
        )
    compared = board.compare() if board else None
    notes = [
        *simulation.notes,
        *reader.notes,
        *(note for each in (scores, board) if each for note in each.notes),
    ]
    output.notes(notes)
    values = [stack[0] if dataset.count == 1 else None for stack in last]
    results = list(zip(outputs, values, strict=True))
    report["ok"] = not (compared and compared.differing)
    if as_json:
        report["outputs"] = [vars(info) | {"values": value} for info, value in results]
        report |= {"accuracy": scores and scores.shares, "output": target, "written": written}
        output.document(report | {"expect": compared, "notes": notes})
    else:
        output.facts([("model", model), ("target", design_name(resolved))])
        output.facts(_input_rows(dataset, inputs or region, seed, seconds))
        output.facts(row for info, value in results for row in _output_rows(info, value))
        output.facts(_accuracy_rows(scores) if scores else [])
        output.facts([costs.check_row(report["findings"])] if check else [])
        output.facts([("dumped", f"{output.count(len(report['dumped']), 'file')} in {dump}")] if dump else [])
        output.facts(("wrote", path) for path in written)
        costs.show_findings(report.get("findings", ()))
        if compared:
            _show_comparison(compared)
    sys.exit(0 if report["ok"] else 1)


def _file_for(
    path: Path, outputs: list["TensorInfo"], dataset: "Dataset", scores: "Accuracy | None"
) -> "TensorFile | ResultsTable":
    from macloom.samples.recording import TensorFile
    from macloom.samples.results_table import ResultsTable

    if path.suffix.lower() in suffixes.CSV:
        return ResultsTable(path, outputs, dataset.files, scores.labels if scores else None)
    return TensorFile(path, "output", outputs)


def _show_comparison(result: "DumpResult") -> None:
    output.say()
    if result.first:
        counts = f"{result.differing:,} of {result.compared:,} values differ"
        output.verdict("FAILED", f"{counts}. The first is in {result.first}", good=False)
    else:
        output.verdict("OK", f"all {result.compared:,} values of the dump equal the simulator's", good=True)


def _regions(texts: Sequence[str]) -> dict[int | tuple[int, int], str]:
    regions: dict[int | tuple[int, int], str] = {}
    for text in texts:
        parts = re.fullmatch(r"([0-7])(?:@(0[xX][0-9a-fA-F]{1,10}|[1-9][0-9]{0,11}|0))?=(.+)", text)
        if not parts:
            raise Error(
                f"--region takes a region from 0 to 7 and a file, like 1=a.bin or 1@0x400=a.bin, not {text!r}"
            )
        regions[int(parts[1]), int(parts[2] or "0", 0)] = parts[3]
    return regions


def _check(simulation: "Simulation", as_json: bool) -> dict[str, Any]:
    """The findings for the report. A hazard ends the command, since hardware would give other outputs."""
    from macloom.running.hazards import errors_in

    with output.status("checking"):
        findings = simulation.findings
    if not errors_in(findings):
        return {"findings": findings}
    if as_json:
        output.document({"ok": False, "findings": findings})
    else:
        costs.show_findings(findings)
        output.verdict(
            "FAILED", f"{costs.check_row(findings)[1]}; run without --check to see the outputs", good=False
        )
    sys.exit(1)


def _input_rows(
    dataset: "Dataset", inputs: Sequence[str], seed: int, seconds: float
) -> list[tuple[str, str]]:
    if dataset.count > 1:
        rate = dataset.count / seconds
        return [("inputs", f"{dataset.count:,} samples in {seconds:.2f} s, {rate:,.0f} a second")]
    return [("inputs", ", ".join(inputs) if inputs else f"random with seed {seed}")]


def _output_rows(info: "TensorInfo", value: "Array | None") -> list[tuple[str, object]]:
    if value is None or not value.size:
        return [("output", info)]
    flat = value.ravel()
    shown = [
        f"{number:.6g}" if isinstance(number, float) else str(number)
        for number in flat[:_SHOWN_VALUES].tolist()
    ]
    more = " ..." if flat.size > _SHOWN_VALUES else ""
    largest = f"  (largest at {flat.argmax()})" if 1 < flat.size == value.shape[-1] else ""
    return [("output", info), ("", f"{' '.join(shown)}{more}{largest}")]


def _accuracy_rows(scores: "Accuracy") -> list[tuple[str, str]]:
    hits = ("top-1", scores.top1), ("top-5", scores.top5)
    return [(label, f"{right / scores.seen:.2%} ({right:,} of {scores.seen:,})") for label, right in hits]
