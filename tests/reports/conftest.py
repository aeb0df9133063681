import json
from functools import cache
from typing import NamedTuple

import pytest

import macloom
from macloom.cli import execute
from tests.reports import networks


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@cache
def files():
    source, hostile = networks.small(), networks.small(networks.HOSTILE, host=True)
    return {
        "small.tflite": source.to_bytes(),
        "small_npu.tflite": macloom.compile(source).to_bytes(),
        "hostile_npu.tflite": macloom.compile(hostile).to_bytes(),
    }


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs a command line in a folder that holds `files`. Words are split, and further arguments are not."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MACLOOM_TRACEBACK", "")
    for name, content in files().items():
        (tmp_path / name).write_bytes(content)

    def run(words, *more, status=0):
        ran = Ran(execute([*words.split(), *map(str, more)]), *capsys.readouterr())
        assert ran.status == status and "internal error" not in ran.err, ran.err
        return ran

    return run
