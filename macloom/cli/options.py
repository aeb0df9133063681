"""Options that several commands share, and what they mean."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from macloom_simulator.support.errors import Error

if TYPE_CHECKING:
    from macloom.models.loading import InputShapes, Loaded
    from macloom.sweeping.points import SweptModel
    from macloom_simulator.config import Config


class AtLeast(click.IntRange):
    """The type of an option that takes an integer with a lower limit."""

    name = "integer"  # Click's own would say that a word "is not a valid integer range"


PATH = click.Path(readable=False, path_type=Path)  # the command itself reports an unreadable file
GOAL = click.Choice(["balanced", "speed", "size"], case_sensitive=False)

model_path = click.argument("model", type=PATH, help="A source or compiled network.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
check = click.option("--check", is_flag=True, help="Look for races and illegal state in the commands.")
optimise = click.option(
    "--optimise",
    "--optimize",
    type=GOAL,
    default="balanced",
    show_default=True,
    help="Fewest cycles in modest SRAM, fewest in any, or least SRAM.",
)
sram = click.option("--sram", metavar="BYTES", help="The most SRAM to use, such as 256K.")
jobs = click.option(
    "-j", "--jobs", metavar="N", type=AtLeast(1), help="How many cores to use. By default all."
)
seed = click.option(
    "--seed",
    metavar="N",
    type=AtLeast(0),
    default=0,
    show_default=True,
    help="Seed of the random inputs.",
)
overrides = click.option(
    "--set", "overrides", metavar="KEY=VALUE", multiple=True, help="Change one key of the description."
)
signature = click.option("--signature", metavar="NAME", help="One of the signatures that `inspect` lists.")
input_shape = click.option(
    "--input-shape",
    metavar="[NAME=]SHAPE",
    multiple=True,
    help="Fix a dynamic input, such as 1x96x96x3; one for each.",
)
inputs = click.option(
    "-i",
    "--input",
    "inputs",
    metavar="FILE",
    multiple=True,
    help="A .npy, .npz, raw .bin, image or folder, for each input. Without it, inputs are random.",
)
image_range = click.option("--image-range", metavar="LOW,HIGH", help="The real values of pixels 0 and 255.")

Command = Callable[..., None]


def description(
    help: str = "A preset, a YAML file or a Vela .ini. By default a compiled file's own, else u55-128.",
) -> Callable[[Command], Command]:
    """A decorator for `-c` and the options that go with it. The command gets them as one `ConfigOptions`."""

    def decorate(command: Command) -> Command:
        @click.option("-c", "--config", metavar="CONFIG", help=help)
        @overrides
        @click.option("--system-config", metavar="NAME", help="The System_Config of a Vela .ini.")
        @click.option("--memory-mode", metavar="NAME", help="The Memory_Mode of a Vela .ini.")
        @click.option("--npu", metavar="PRESET", help="The NPU for a Vela .ini, which names none.")
        @wraps(command)
        def gathering(**given: Any) -> None:
            chosen = {field.name: given.pop(field.name) for field in fields(ConfigOptions)}
            command(description=ConfigOptions(**chosen), **given)

        return gathering

    return decorate


@dataclass(frozen=True)
class ConfigOptions:
    """The options that choose a description: `-c` and those that go with it."""

    config: str | None = None
    overrides: Sequence[str] = ()
    system_config: str | None = None
    memory_mode: str | None = None
    npu: str | None = None

    @property
    def is_given(self) -> bool:
        return any(vars(self).values())

    def beside(self, others: Iterable[str | None]) -> "ConfigOptions":
        """These options, less those for a Vela .ini if they are meant for one of the `others`."""
        if any(map(is_ini, others)) and not is_ini(self.config):
            return replace(self, system_config=None, memory_mode=None, npu=None)
        return self

    def resolve(self, model: "Loaded | SweptModel | None" = None) -> "Config":
        """The description that the options give. What they leave out comes from a compiled model's own."""
        from macloom_simulator.config import load_config

        needs_own = self.config is None or (is_ini(self.config) and not self.npu)
        own = model.own_config() if model and needs_own else None
        return load_config(
            own if self.config is None else self.config,
            dict(pair(text, "--set", "axi0.bytes_per_cycle=4") for text in self.overrides),
            system_config=self.system_config,
            memory_mode=self.memory_mode,
            npu=self.npu or (own if is_ini(self.config) else None),
        )


def is_ini(config: str | None) -> bool:
    return config is not None and config.lower().endswith(".ini")


def pair(text: str, option: str, example: str) -> tuple[str, str]:
    """The key and the value in an option's KEY=VALUE."""
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise Error(f"{option} takes KEY=VALUE, such as {example}, not {text!r}")
    return key.strip(), value.strip()


def input_shapes(texts: Sequence[str]) -> "InputShapes | None":
    """The shapes that `--input-shape` gives, by name or in order."""
    if not texts:
        return None
    names, shapes = [], []
    for text in texts:
        name, _, shape = text.rpartition("=")
        sizes = re.split(r"\s*[,xX×]\s*|\s+", shape.strip(" []()").rstrip(","))  # noqa: RUF001
        if not all(re.fullmatch(r"0*[1-9][0-9]{0,9}", size) for size in sizes):
            raise Error(
                f"--input-shape takes sizes above 0, such as 1x96x96x3 or image=1,96,96,3, not {text!r}"
            )
        names.append(name)
        shapes.append(tuple(map(int, sizes)))
    if any(names) and not all(names):
        raise Error("--input-shape names some inputs and not others; name all or none")
    return dict(zip(names, shapes, strict=True)) if all(names) else shapes


def pixel_range(text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    try:
        low, high = map(float, re.split(r",|\.\.|:", text))
    except ValueError:
        low = high = math.nan
    if not math.isfinite(high - low) or low == high:
        raise Error(f"--image-range takes the real values of pixels 0 and 255, such as -1,1, not {text!r}")
    return low, high
