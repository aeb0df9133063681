"""`macloom cache`: show, fill or clear the folder of compiled routines."""

import click

from macloom.cli import options, output


@click.command()
@click.option("--fill", is_flag=True, help="Compile the routines that most runs need.")
@click.option("--clear", is_flag=True, help="Remove every routine first.")
@options.as_json
def command(fill: bool, clear: bool, as_json: bool) -> None:
    """Show where compiled routines are kept, or fill that folder for a container image or CI."""
    from macloom_simulator.jit import cache
    from macloom_simulator.support.files import remove

    if clear:
        remove(cache.files())
    if fill:
        from macloom.fuzzing.warming import exercise

        cache.require_writable()
        with output.progress("filling") as advance:
            exercise(advance)
    files = cache.files()
    size = sum(file.stat().st_size for file in files)
    if as_json:
        output.document({"folder": cache.folder(), "files": len(files), "bytes": size})
    else:
        held = f"{output.count(len(files), 'file')}, {output.size(size)}"
        output.facts([("folder", cache.folder()), ("holds", held)])
