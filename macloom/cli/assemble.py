"""`macloom assemble`: make a driver payload from a listing of commands."""

from pathlib import Path

import click

from macloom.cli import costs, destinations, options, output
from macloom.cli.destinations import Output
from macloom_simulator.support import suffixes


@click.command()
@click.argument("text", type=options.PATH, help="Commands, as `inspect --commands` lists them.")
@click.option(
    "-o",
    "--output",
    "target",
    metavar="FILE.bin",
    type=options.PATH,
    help="The payload. By default beside the text.",
)
@click.option(
    "--into", metavar="FILE.tflite", type=options.PATH, help="Write a copy of this file, with these commands."
)
@click.option("--section", metavar="N", type=int, help="Which stream, if there are several.")
@options.description()
@options.as_json
def command(
    text: Path,
    target: Path | None,
    into: Path | None,
    section: int | None,
    description: options.ConfigOptions,
    as_json: bool,
) -> None:
    """Turn commands that are written as text into a driver payload."""
    from macloom.models import assembling, loading
    from macloom_simulator.config.naming import design_name, npu_name
    from macloom_simulator.support.files import read_bytes, write_atomically

    listing, host = read_bytes(text), loading.load(into) if into else None
    offered = suffixes.TFLITE if into else (".bin",)
    target = target or text.with_suffix(offered[0])
    destinations.check([Output(target, offered, is_model=True)], [text, description.config, into])
    chosen = description.resolve(host)
    chosen = assembling.config_for(host, chosen) if host else chosen
    with loading.about(text):
        made = assembling.assemble_file(listing, chosen, section, host)
    write_atomically(target, made.content)
    output.notes(made.notes)
    costs.show_warnings(made.warnings)
    if as_json:
        facts = {name: getattr(made, name) for name in ("words", "operations", "warnings", "notes")}
        output.document(
            {"ok": True, "output": target, "config": chosen.name, "accelerator": npu_name(chosen)} | facts
        )
        return
    operations = "" if made.operations is None else f", {output.count(made.operations, 'operation')}"
    output.facts(
        [
            ("target", design_name(chosen)),
            ("stream", output.count(made.words, "word") + operations),
            ("wrote", target),
        ]
    )
