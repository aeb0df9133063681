"""Whatever surface.txt lists is public, and must keep working.

`python -m tests.macloom.test_surface` adds what is new to that file. It never removes a line.
"""

import contextlib
import dataclasses
import inspect
import io
import json
import tempfile
from pathlib import Path

import macloom
from macloom import cli, executorch, firmware, strategies, streams
from macloom.api.profile import Profile
from macloom.api.verification import Verification
from macloom.models.executable import HostOperator
from macloom.running.hazards import Finding
from macloom.samples.tensors import TensorInfo
from macloom.verification.differences import Difference
from macloom.verification.layers import LayerResult
from macloom.verification.results import TensorResult, WrongSample
from macloom_simulator.config import to_dict
from tests import ROOT
from tests.macloom import networks

PINNED = Path(__file__).with_name("surface.txt")
RESULTS = (
    Difference,
    Finding,
    HostOperator,
    LayerResult,
    Profile,
    TensorInfo,
    TensorResult,
    Verification,
    WrongSample,
)
DOCUMENTS = (
    "compile mixed.tflite --pareto",
    "run net_npu.tflite -i x.npy --labels labels.txt --check --dump layers",
    "run racy.tflite --check",
    "run net_npu.tflite --expect board.txt",
    "run missing.tflite",
    "verify net.tflite bad.tflite",
    "profile net_npu.tflite",
    "inspect net.tflite --graph",
    "inspect mixed_npu.tflite --commands",
    "inspect net_npu.tflite --operations",
    "assemble stop.txt",
    "vectors --examples 1",
    "sweep net.tflite --vary axi1.read_latency=10 -j 1",
    "fuzz --examples 1 --seed 0",
    "config",
)
# Their keys are names that come and go with the network.
COUNTS = (
    "operators",
    "commands",
    "presets",
    "types",
    "fields",
    "deviations",
    "settings",
    "on_npu",
    "never",
    "unchecked",
    "regions",
)


def parameters(name, function):
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        place = f" at {position}" if parameter.kind is parameter.POSITIONAL_OR_KEYWORD else ""
        if parameter.name != "self":
            yield f"python {name}({parameter.name}){place}"


def members(name, thing):
    yield f"python {name}"
    if inspect.isfunction(thing):
        yield from parameters(name, thing)
    elif dataclasses.is_dataclass(thing):
        yield from (f"python {name}.{field.name}" for field in dataclasses.fields(thing))
    elif thing in (macloom.Simulator, macloom.Reference):
        yield from parameters(name, thing.__init__)
    own_classes = [base for base in getattr(thing, "__mro__", ()) if base.__module__.startswith("macloom")]
    for attribute, member in (item for base in own_classes for item in vars(base).items()):
        if not attribute.startswith("_") and not isinstance(member, classmethod):
            yield f"python {name}.{attribute}"
            yield from parameters(f"{name}.{attribute}", member) if inspect.isfunction(member) else ()


def keys(prefix, value):
    for item in value if isinstance(value, list) else ():
        yield from keys(prefix, item)
    for key, item in value.items() if isinstance(value, dict) else ():
        yield f"{prefix}{key}"
        yield from keys(f"{prefix}{key}.", item) if key not in COUNTS else ()


def documents():
    contents = networks.files() | {
        "mixed.tflite": networks.with_host_operator(),
        "bad.tflite": networks.compiled(networks.classifier(spoil="logits")),
        "racy.tflite": networks.without_waits(networks.files()["net_npu.tflite"]),
        "stop.txt": b"STOP",
        "labels.txt": b"0",
        "board.txt": b"1 2 3 4 5 6 7",
    }
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name, content in contents.items():
            Path(name).write_bytes(content)
        for line in DOCUMENTS:
            with contextlib.redirect_stdout(io.StringIO()) as out:
                cli.execute([*line.split(), "--json"])
            yield from keys(f"json {line.split()[0]} ", json.loads(out.getvalue()))


def surface():
    for name, command in cli.application_for([]).commands.items():
        yield from (f"command {name} {spelling}" for option in command.params for spelling in option.opts)
    for module in (macloom, executorch, firmware, strategies, streams):
        for name in module.__all__:
            yield from members(f"{module.__name__}.{name}", getattr(module, name))
    for result in RESULTS:
        yield from members(result.__name__, result)
    simulator = macloom.Simulator(networks.files()["net_npu.tflite"])
    stepper = simulator.stepper(*networks.images(1))
    step = stepper.step()
    yield from (line for each in (stepper, step) for line in members(type(each).__name__, type(each)))
    for made in (
        stepper,
        step,
        simulator,
        simulator.program,
        simulator.profile(),
        macloom.Reference(networks.classifier()),
    ):
        yield from (f"python {type(made).__name__}.{name}" for name in vars(made) if not name.startswith("_"))
    yield from keys("yaml ", to_dict(macloom.load_config()))
    yield from documents()


def test_nothing_public_has_gone():
    assert sorted(set(PINNED.read_text().splitlines()) - set(surface())) == []


def test_the_package_exports_just_these():
    names = ["Error", "GraphBuilder", "Program", "Reference", "Simulator", "compile", "load_config", "verify"]
    assert macloom.__all__ == sorted([*names, "fuzz", "inspect", "pareto", "rank", "save_config", "sweep"])


def test_the_manual_names_every_option():
    manual = (ROOT / "docs/reference/cli.md").read_text()
    commands = cli.application_for([]).commands.values()
    options = {option.opts[0] for command in commands for option in command.params}
    assert [option for option in sorted(options) if option[0] == "-" and f"`{option}" not in manual] == []


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in sorted({*PINNED.read_text().splitlines(), *surface()})))
