"""`macloom verify`: compare a compiled network with its source."""

import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from macloom.cli import costs, options, output

if TYPE_CHECKING:
    from macloom.verification.results import Verdict

_SHOWN_LAYERS = 12
_SHOWN_SAMPLES = 3


@click.command()
@click.argument(
    "source", type=options.PATH, help="The network as it was trained, or a .bpte with its own cases."
)
@click.argument(
    "compiled",
    required=False,
    type=options.PATH,
    help="Ours or Vela's, or a folder of another runtime's tensors. By default, ours is made.",
)
@options.inputs
@click.option(
    "--runs", metavar="N", type=options.AtLeast(1), help="By default 3 random inputs, or all that -i gives."
)
@options.seed
@click.option("--layers", is_flag=True, help="List every layer, compared in isolation.")
@click.option(
    "--tolerance",
    metavar="STEPS",
    type=options.AtLeast(0),
    help="In quantisation steps: 0, or 1 for a .bpte.",
)
@options.check
@options.signature
@options.input_shape
@options.image_range
@options.description()
@options.as_json
def command(
    source: Path,
    compiled: Path | None,
    inputs: Sequence[str],
    runs: int | None,
    seed: int,
    layers: bool,
    tolerance: int | None,
    check: bool,
    signature: str | None,
    input_shape: Sequence[str],
    image_range: str | None,
    description: options.ConfigOptions,
    as_json: bool,
) -> None:
    """Compare a compiled network with its source, bit for bit, and name the first wrong layer."""
    from macloom.models import loading
    from macloom.verification.request import Request
    from macloom.verification.subjects import as_folder, subject_of

    first = loading.load(source)
    second = as_folder(compiled) or (compiled and loading.load(compiled))
    built = second if isinstance(second, loading.Loaded) else first
    resolved = description.resolve(built)
    shapes, pixels = options.input_shapes(input_shape), options.pixel_range(image_range)
    with output.status("loading" if second or first.is_compiled else "compiling"):
        executable, compare = subject_of(first, second, resolved, shapes, signature)
    with output.progress("verifying") as progress:
        result = compare(
            Request(inputs or None, runs, seed, layers, check, pixels, signature, tolerance, progress)
        )
    figures = costs.of(executable) if executable else {}
    output.notes(result.notes)
    if as_json:
        parts: tuple[str, ...] = (
            "ok",
            "oracle",
            "runs",
            "outputs",
            "logits",
            "wrong_layers",
            "layers",
            "findings",
            "notes",
        )
        parts += ("wrong_samples", "layer_runs", "signatures")
        output.document({part: getattr(result, part) for part in parts} | figures)
    else:
        is_random = executable and not inputs and not executable.program.methods
        given = output.count(result.runs, "sample") + (f", random with seed {seed}" if is_random else "")
        output.facts(
            [("source", source), *([("compiled" if executable else "tensors", compiled)] if compiled else [])]
        )
        output.facts(costs.rows(executable, figures) if executable else [])
        output.facts([("oracle", result.oracle), ("inputs", given)])
        output.facts([("signature", ", ".join(result.signatures))] if result.signatures else [])
        output.facts([costs.check_row(result.findings)] if check else [])
        _show(result, layers)
    sys.exit(0 if result.ok else 1)


def _show(result: "Verdict", every_layer: bool) -> None:
    from macloom.verification.results import of_signature

    for label, tensors in (("output", result.outputs), ("logits", result.logits)):
        output.facts(
            (label, f"{output.tail(tensor.name)}{of_signature(tensor.signature)}: {tensor.difference}")
            for tensor in tensors
        )
    if wrong := result.wrong_samples:
        listed = ", ".join(map(str, wrong[:_SHOWN_SAMPLES])) + (", ..." if wrong[_SHOWN_SAMPLES:] else "")
        output.facts([("differ", f"{len(wrong):,} of {result.runs:,}: {listed}")])
    costs.show_findings(result.findings)
    differs = bool(result.wrong_samples)
    if every_layer or (differs and len(result.wrong_layers) > 1):
        _show_layers(result, every_layer)
    output.say()
    if result.ok:
        output.verdict("OK", _agreement(result), good=True)
    elif not differs:
        output.verdict("FAILED", "the outputs are equal in order, but hardware may give others", good=False)
    elif result.wrong_layers:
        output.verdict("FAILED", f"the first to differ is {result.wrong_layers[0]}", good=False)
    elif not result.layer_runs:
        output.verdict("FAILED", f"the outputs differ from {result.oracle}", good=False)
    else:
        output.verdict(
            "FAILED", "the outputs differ, but no layer that could be found does on its own", good=False
        )


def _agreement(result: "Verdict") -> str:
    compared = result.outputs or result.layers
    is_equal = not any(each.difference.largest for each in compared)
    what = "the outputs" if result.outputs else "the layers"
    return f"{what} {'equal' if is_equal else 'are within the tolerance of'} the reference"


def _show_layers(result: "Verdict", every_layer: bool) -> None:
    kinds = output.counts(Counter(layer.op for layer in result.wrong_layers))
    listed = result.layers if every_layer else result.wrong_layers[:_SHOWN_LAYERS]
    output.say(
        f"\nLayers that differ from the reference on the same input: "
        f"{kinds or 'none'}, of the {len(result.layers)} found"
    )
    rows = [
        (
            *(layer.position, layer.op, output.tail(layer.name)),
            *(layer.difference.differing, layer.difference.compared, layer.difference.largest),
            layer.where + ("" if layer.certain else " (uncertain)"),
        )
        for layer in listed
    ]
    output.table(("layer", "operator", "name", "differ", "of", "by up to", "made by"), rows)
    if len(listed) < len(result.wrong_layers):
        output.say(f"and {len(result.wrong_layers) - len(listed)} more; --layers lists them all")
