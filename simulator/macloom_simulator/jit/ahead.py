"""Compiling routines on other CPU cores before they are needed.

numba holds Python's lock while it works, so that takes other processes. They meet this one only in the
cache, where each routine is made by whoever asks for it first.
"""

import atexit
import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress

from macloom_simulator.support.cores import cores

Job = Callable[[], object]  # a function at the top of a module, which runs some routines once

_SCRIPT = "import gc, pkgutil, sys\ngc.disable()\nfor name in sys.argv[1:]: pkgutil.resolve_name(name)()"
_expected: dict[Job, bool] = {}  # whether each has been started


def expect(*jobs: Job) -> None:
    """Say which routines will soon be needed, in the order to compile them. Nothing starts until a miss."""
    for job in jobs:
        _expected.setdefault(job, False)


def start_expected() -> None:
    """Share the jobs that have not been started among a process for each spare core."""
    names = [f"{job.__module__}:{job.__name__}" for job, is_started in _expected.items() if not is_started]
    _expected.update(dict.fromkeys(_expected, True))
    count = min(cores() - 1, len(names))
    for first in range(count):
        with suppress(OSError):  # this process then compiles them itself
            _start(names[first::count])


def _start(names: Sequence[str]) -> None:
    searched = os.pathsep.join(entry for entry in sys.path if isinstance(entry, str))  # imports skip the rest
    environment = os.environ | {"PYTHONPATH": searched, "OPENBLAS_NUM_THREADS": "1"}
    silent = subprocess.DEVNULL
    command = [sys.executable, "-P", "-c", _SCRIPT, *names]
    child = subprocess.Popen(command, stdin=silent, stdout=silent, stderr=silent, env=environment)
    atexit.register(child.wait)
    atexit.register(child.kill)  # the later one runs first
