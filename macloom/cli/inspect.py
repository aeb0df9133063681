"""`macloom inspect`: show what a file holds."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from macloom.cli import costs, operations_text, options, output
from macloom_simulator.support.errors import Error

if TYPE_CHECKING:
    from macloom.models.loading import Loaded


@click.command()
@click.argument("file", type=options.PATH, help="A source or compiled network.")
@click.option("--commands", is_flag=True, help="Disassemble the command streams.")
@click.option("--graph", is_flag=True, help="Print the graph, with inferred shapes.")
@click.option("--operations", is_flag=True, help="List the kernels and DMAs, with their layers and cycles.")
@click.option("--layer", metavar="LAYER", help="List only those of this number or name.")
@options.input_shape
@options.description()
@options.as_json
def command(
    file: Path,
    commands: bool,
    graph: bool,
    operations: bool,
    layer: str | None,
    input_shape: Sequence[str],
    description: options.ConfigOptions,
    as_json: bool,
) -> None:
    """Show what a file holds and what firmware needs to run it."""
    from macloom.models import inspection, loading
    from macloom_simulator.support.files import read_bytes

    operations = operations or layer is not None
    if description.is_given and not operations:
        raise Error("a description only changes the cycles of --operations; add that option, or leave it out")
    content = read_bytes(file)
    if commands and not (as_json or graph or operations or input_shape):
        with loading.about(file):
            if lines := inspection.payload_lines(content):
                output.say(inspection.listing(lines).rstrip("\n"))
                return
    loaded, stored = inspection.parse_with_bytes(str(file), content, file)
    if input_shape or (graph and not loaded.is_compiled):
        loaded = loading.load_source(loaded, options.input_shapes(input_shape))
    summary = inspection.summary(loaded, stored) if as_json or not (commands or graph or operations) else {}
    output.notes(summary.get("notes", loaded.notes))
    costs.show_warnings(summary.get("warnings", ()))
    listings = inspection.command_lines(loaded) if commands else []
    text = inspection.graph_text(loaded.module) if graph else ""
    records = _operations(loaded, description, layer) if operations else []
    if as_json:
        extras = ({"commands": listings} if commands else {}) | ({"graph": text} if graph else {})
        output.document(summary | extras | ({"npu_operations": records} if operations else {}))
        return
    if graph:
        output.say(text.rstrip())
    if listings:
        output.say(inspection.listing(listings).rstrip("\n"))
    if operations:
        operations_text.show(records)
    if summary:
        _show(summary)


def _operations(
    loaded: "Loaded", description: options.ConfigOptions, layer: str | None
) -> list[dict[str, Any]]:
    from macloom.models import inspection, loading
    from macloom.models.compiling import open_executable
    from macloom.stepping.catalogue import Catalogue

    inspection.require_compiled(loaded)
    executable = open_executable(loaded, description.resolve(loaded))
    with loading.about(loaded.name):
        catalogue = Catalogue(executable)
        return [
            entry.to_record() for entry in (catalogue.entries if layer is None else catalogue.of_layer(layer))
        ]


def _show(summary: dict[str, Any]) -> None:
    rows: list[tuple[str, object]] = [("file", f"{summary['file']} ({summary['format']})")]
    if summary["compiled"]:
        rows += _compiled_rows(summary)
    else:
        rows += [("constants", output.size(summary["constant_bytes"]))]
    for signature in summary["signatures"]:
        rows += [("signature", signature.name)] if summary["signatures"][1:] else []
        rows += [(role, tensor) for role in ("input", "output") for tensor in getattr(signature, f"{role}s")]
    rows += [("state", state) for state in summary["state"]]
    rows += [("operators", output.counts(summary["operators"]) or "none")]
    output.facts([*rows, *costs.arena_rows(summary["tensor_arena_bytes"])])
    costs.show_host_operators(summary.get("host_operators", ()))
    if summary["resolver"]:
        output.say("\nTFLite Micro needs:")
        output.say("\n".join(f"  {line}" for line in summary["resolver"]))


def _compiled_rows(summary: dict[str, Any]) -> list[tuple[str, object]]:
    npu, sections = summary["npu"], summary["sections"]
    target = "not recorded" if sections else "none"
    if npu:
        target = f"{npu['name']}, with {npu['macs']} MACs a cycle"
        target += f" and {npu['shram_bytes'] // 1024} KiB of SHRAM" if npu["shram_bytes"] else ""
    rows: list[tuple[str, object]] = [("NPU", target)]
    rows += [("config", summary["config"])] if summary["config"] else []
    rows += [("made by", summary["producer"] or "not recorded")]
    if summary["regions"]:
        rows += [(f"region {region}", output.size(size)) for region, size in summary["regions"].items()]
    else:
        rows += [(name, output.size(summary[f"{name}_bytes"])) for name in ("arena", "cache", "flash")]
    if sections:
        names = dict.fromkeys(name for section in sections for name in section["commands"])
        totals = {name: sum(section["commands"].get(name, 0) for section in sections) for name in names}
        size = sum(section["command_bytes"] for section in sections)
        kinds = "/".join(dict.fromkeys(section["payload"] for section in sections))
        rows += [("streams", f"{len(sections)} ({kinds}), {size:,} bytes: {output.counts(totals)}")]
    return rows
