"""`macloom cache`, and the jobs that compile ahead."""

import os
import subprocess
import sys

from macloom.fuzzing import warming
from macloom_codegen.warming import choose_codebooks
from macloom_simulator.jit import cache

WATCHED = """
import macloom
from macloom_codegen import warming
from macloom_simulator.jit import on_demand

def loaded():
    return sum(len(each._routines) for each in gc.get_objects() if type(each) is on_demand._CompiledFunction)

import gc
program = macloom.compile("small.tflite")
macloom.verify("small.tflite", program)
macloom.Simulator(program).profile()  # as the commands do, for the cycles that they print
before = loaded()
for job in (warming.time_a_stream, warming.decode_weights, warming.choose_codebooks, warming.encode_weights):
    job()
print(before > 0 and loaded() == before)
"""


def test_the_jobs_ask_for_the_very_routines_that_real_work_does(cli):
    assert subprocess.check_output([sys.executable, "-c", WATCHED], text=True) == "True\n"


def test_it_shows_and_clears_the_folder(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    cache.kept("name", 1, lambda: b"content")
    assert cli("cache --json").json == {"folder": str(tmp_path / "macloom"), "files": 1, "bytes": 39}
    assert "0 files" in cli("cache --clear").out


def test_filling_runs_networks_and_needs_a_folder_that_can_be_written(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(warming, "_GRAPHS", 3)
    assert cli("cache --fill --json").json["files"] > 10
    monkeypatch.setenv("NUMBA_CACHE_DIR", os.devnull)
    assert "set NUMBA_CACHE_DIR" in cli("cache --fill", status=2).err


def test_only_a_verification_that_compiles_asks_for_the_encoder(cli, monkeypatch):
    expected = []
    monkeypatch.setattr("macloom_simulator.jit.expect", lambda *jobs: expected.extend(jobs))
    cli("verify net.tflite net_npu.tflite --runs 1")
    assert choose_codebooks not in expected
    cli("verify small.tflite --runs 1")
    assert expected[0] is choose_codebooks
