"""`macloom vectors`: export random command streams with the memory that they should leave."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from macloom.cli import options, output
from macloom_simulator.support.errors import Error

if TYPE_CHECKING:
    from macloom.strategies import CommandStream


@click.command()
@click.option(
    "-o",
    "--output",
    "folder",
    metavar="DIR",
    type=options.PATH,
    default="vectors",
    show_default=True,
    help="A new or empty folder.",
)
@click.option(
    "--examples",
    metavar="N",
    type=options.AtLeast(1),
    default=100,
    show_default=True,
    help="How many streams.",
)
@click.option(
    "--seed", metavar="N", type=options.AtLeast(0), default=0, show_default=True, help="Chooses the streams."
)
@options.description()
@options.as_json
def command(
    folder: Path, examples: int, seed: int, description: options.ConfigOptions, as_json: bool
) -> None:
    """Write random command streams and their memory images, as test vectors for RTL or an emulator."""
    from macloom.fuzzing import drawing, vectors
    from macloom.strategies import command_streams
    from macloom_simulator.config.naming import design_name

    chosen = description.resolve()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise Error(f"{folder} exists and is not an empty folder; delete it, or choose another with -o")

    def streams() -> Iterator["CommandStream"]:
        for done, stream in enumerate(drawing.examples(command_streams(chosen), seed, examples)):
            advance(done, examples)
            yield stream

    with output.progress("drawing") as advance:
        entries = vectors.save(streams(), folder, seed)
    if as_json:
        output.document({"ok": True, "output": folder, "seed": seed, "vectors": entries})
    else:
        made = f"{output.count(len(entries), 'vector')} of seed {seed} in {folder}"
        output.facts([("target", design_name(chosen)), ("wrote", made)])
