"""What `verify` compares, by what it is given: a compiled file, a delegate, a bundle's cases or a folder."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from macloom.models import loading
from macloom.models.compiling import compile_source, open_executable
from macloom.models.executable import Executable
from macloom.models.loading import InputShapes, Loaded
from macloom.verification.bundles import compare_with_cases, has_cases
from macloom.verification.comparison import compare
from macloom.verification.delegates import delegate_of
from macloom.verification.request import Request
from macloom.verification.results import Verdict
from macloom.verification.tensor_folder import compare_with_folder
from macloom_codegen import warming
from macloom_codegen.graph import Module
from macloom_codegen.program import HostOperator, Program
from macloom_simulator import jit
from macloom_simulator.config import ConfigLike, load_config
from macloom_simulator.support.errors import Error


class Subject(NamedTuple):
    """What is to be verified, and the function that does it. A folder of tensors has no executable."""

    executable: Executable | None
    compare: Callable[[Request], Verdict]


def as_folder(given: object) -> Path | None:
    """The path of a folder, or None for anything else. Path.is_dir would raise for a very long name."""
    return Path(given) if isinstance(given, str | os.PathLike) and os.path.isdir(given) else None  # noqa: PTH112


def subject_of(
    first: Loaded,
    second: Loaded | Path | None,
    config: ConfigLike | None,
    shapes: InputShapes | None,
    signature: str | None,
) -> Subject:
    """The subject of a verification. A lone file is compiled, unless it has cases of its own."""
    if second is None and has_cases(first.content):
        executable = open_executable(first, config)
        return Subject(executable, partial(compare_with_cases, executable))
    if isinstance(first.content, Program) and first.content.methods:
        raise Error(
            f"{first.name} is a compiled ExecuTorch program with no expected outputs. "
            "Give a TOSA partition of its export before it, or bundle test cases with it"
        )
    source = loading.load_source(first, shapes)
    if isinstance(second, Path):
        return Subject(None, partial(compare_with_folder, source, second))
    if second is None:
        # A spare core makes these before the compiler's own choice, the timing model, which is needed last.
        jit.expect(warming.choose_codebooks, warming.decode_weights)
    executable = compile_source(source, load_config(config)) if second is None else _opened(second, config)
    if second is None or not executable.program.methods:
        return Subject(executable, partial(compare, source, executable))
    with loading.about(second.name):
        delegate = delegate_of(source.module, executable, signature)
    return Subject(delegate, lambda request: compare(source, delegate, replace(request, signature=None)))


def _opened(compiled: Loaded, config: ConfigLike | None) -> Executable:
    """A compiled file. One with nothing on the NPU is an ordinary model, which runs as it is."""
    if isinstance(compiled.content, Module):
        module = loading.load_source(compiled).module
        host = tuple(HostOperator(node.layers[0], "host") for node in module.nodes() if node.layers)
        note = f"{compiled.name} has no NPU section, so the reference runs all of it"
        compiled = Loaded(compiled.name, Program(module, {}, 0, host_operators=host), [note])
    return open_executable(compiled, config)
