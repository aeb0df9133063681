"""`macloom config`: list the presets, or print a description."""

from dataclasses import replace

import click

from macloom.cli import options, output


@click.command()
@click.argument("name", required=False, metavar="[CONFIG]", help="A preset, a YAML file or a Vela .ini.")
@options.description()
@options.as_json
def command(name: str | None, description: options.ConfigOptions, as_json: bool) -> None:
    """List the presets, or print one description with every key resolved."""
    from macloom_simulator.config import presets, to_dict, to_yaml
    from macloom_simulator.config.rates import rate_notes

    if name and description.config:
        raise click.UsageError("give the description once, with or without -c")
    if name or description.is_given:
        resolved = replace(description, config=name or description.config).resolve()
        output.notes(rate_notes(resolved))
        if as_json:
            output.document(to_dict(resolved))
        else:
            output.say(to_yaml(resolved).rstrip())
    elif as_json:
        output.document({"presets": {name: to_dict(preset) for name, preset in presets().items()}})
    else:
        rows = [
            (name, preset.npu.macs if preset.npu else 0, preset.description)
            for name, preset in presets().items()
        ]
        output.table(("preset", "MACs", "what it is"), rows)
