"""`macloom vela`: compile with Vela's own command line."""

from argparse import ArgumentError, ArgumentParser, Namespace
from typing import TYPE_CHECKING

import click

from macloom.cli import costs, options, output
from macloom.vela import arguments
from macloom_simulator.support.errors import Error

if TYPE_CHECKING:
    from macloom.vela.build import Built


class _Unparsed(click.Command):
    """A command that gets every argument, even `--help` and `--`. Only argparse reads them as Vela does."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.args = args
        return args


@click.command(cls=_Unparsed)
@click.pass_context
def command(context: click.Context) -> None:
    """Compile with the options, defaults and file names of Arm's `vela`."""
    own, rest = _own_options(context.args)
    parsed = arguments.parse(rest)
    if parsed.list_config_files or parsed.list_configs:
        _list(parsed, own.json)
        return
    from macloom.vela.build import build_parsed

    overrides = dict(options.pair(text, "--set", "axi0.bytes_per_cycle=4") for text in own.set)
    with output.status("compiling") as progress:
        built = build_parsed(parsed, overrides, options.input_shapes(own.input_shape), progress)
    _report(built, own.json)


def _own_options(argv: list[str]) -> tuple[Namespace, list[str]]:
    """The options that Vela lacks, and the other arguments. Ours take no abbreviation away from Vela's."""
    parser = ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument("--input-shape", action="append")
    try:
        return parser.parse_known_args(argv)
    except ArgumentError as error:
        raise Error(str(error)) from None


def _list(parsed: Namespace, as_json: bool) -> None:
    from macloom.vela import arm_systems, system

    if parsed.list_config_files:
        key, names = "files", [str(arm_systems.PATH)]
    else:
        key, names = "sections", system.read_ini([parsed.list_configs]).titles
    if as_json:
        output.document({"ok": True, key: names})
    else:
        output.say("\n".join(names))


def _report(built: "Built", as_json: bool) -> None:
    executable = built.executable
    figures = costs.of(executable, built.profile)
    notes, warnings = [*built.notes, *executable.arena_notes], executable.warnings
    output.notes(notes)
    costs.show_warnings(warnings)
    if as_json:
        files = {"output": built.output, "summary": built.summary}
        output.document({"ok": True, **files, **figures, "notes": notes, "warnings": warnings})
        return
    written = [("wrote", built.output), ("summary", built.summary)]
    output.facts([("model", built.source.name), *costs.rows(executable, figures), *written])
    costs.show_host_operators(executable.host_operators)
