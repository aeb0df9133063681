"""Commands say what they did, leave nothing stale, and end quietly."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import macloom
from macloom.cli import output


def test_verify_names_the_sample_that_differs(cli):
    """The two networks differ only below zero, where just one sample goes."""
    for name, activation in (("plain.tflite", "NONE"), ("relu.tflite", "RELU")):
        graph = macloom.GraphBuilder()
        graph.output(graph.max_pool_2d(graph.input((1, 2, 2, 1), zero_point=0), 1, activation=activation))
        graph.save(name)
    Path("set").mkdir()
    for number in range(7):
        np.save(f"set/s{number}.npy", np.full((2, 2), -9 if number == 5 else 9, np.int8))
    cli("compile relu.tflite")
    line = "verify plain.tflite relu_npu.tflite -i set"
    ran, report = cli(line, status=1), cli(f"{line} --json", status=1).json
    assert "1 of 7: sample 5 (set/s5.npy)" in ran.out and "all 7 samples, but layers on only 1" in ran.err
    assert report["wrong_samples"] == [{"number": 5, "file": "set/s5.npy", "signature": None}]
    assert report["layer_runs"] == 1
    assert report["outputs"][0]["difference"]["sample"] == 5
    assert "layers and logits on only 4" in cli("verify net.tflite net_npu.tflite --runs 5").err


def test_a_second_dump_leaves_no_files_of_the_first(cli):
    cli("run hostile_npu.tflite --dump layers")
    Path("layers/00001_CAT_1.npy").touch()
    dumped = cli("run net_npu.tflite --dump layers --json").json["dumped"]
    assert {*map(str, Path("layers").iterdir())} == {*dumped, "layers/00001_CAT_1.npy"}
    assert "replace an input" in cli("run net_npu.tflite --dump layers -i", dumped[0], status=2).err


def test_a_second_dump_of_passes_leaves_no_files_of_the_first(cli):
    cli("compile net.tflite --dump-passes twice")
    Path("twice/01_notes.txt").write_text("mine")
    for folder in ("once", "twice"):
        cli(f"compile net.tflite -c cortex-m55 --dump-passes {folder}")
    assert {*os.listdir("twice")} == {*os.listdir("once"), "01_notes.txt"}  # noqa: PTH208


@pytest.mark.parametrize(
    "values", ["axi1.read_latency=10,2O", "npu.shram=24K,lots", "axi1.bytes_per_cycle=-1", "npu.shram=99K"]
)
def test_a_bad_value_to_vary_is_unusable_input(cli, values):
    assert f"--vary: {values.split('=')[0]} is" in cli(f"sweep small.tflite --vary {values}", status=2).err
    assert not Path("sweep.csv").exists()


def test_csv_holds_no_escape_codes(cli):
    cli("profile hostile_npu.tflite --csv layers.csv")
    assert "\\x1b[2J" in Path("layers.csv").read_text() and "\x1b" not in Path("layers.csv").read_text()


@pytest.mark.parametrize(("terminal", "start"), [("xterm", "\x1b[1;32mOK\x1b[0m: "), ("dumb", "OK: ")])
def test_colour_follows_the_terminal(monkeypatch, capsys, terminal, start):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("TERM", terminal), monkeypatch.delenv("NO_COLOR", raising=False)
    output.verdict("OK", "[red]", good=True)
    assert capsys.readouterr().out == f"{start}[red]\n"


@pytest.mark.parametrize("words", ["--help", "--version", "config", "config u55-128 --json"])
def test_a_closed_pipe_is_quiet(words):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "macloom", *words.split()]
    ended = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (ended.returncode, ended.stderr) == (0, b"")


@pytest.mark.parametrize("module", ["click", "numpy"])
def test_ctrl_c_during_an_import_is_quiet(cli, module):
    script = (
        "import signal, sys; signal.signal(signal.SIGINT, signal.default_int_handler); "
        f"sys.addaudithook(lambda event, details: event == 'import' and details[0] == '{module}' "
        "and signal.raise_signal(signal.SIGINT)); from macloom.__main__ import main; main()"
    )
    ended = subprocess.run(
        [sys.executable, "-c", script, "run", "net.tflite"], capture_output=True, check=False
    )
    assert ended.returncode in (130, -signal.SIGINT) and not ended.stderr


@pytest.mark.parametrize(
    ("words", "shown"),
    [
        ("compile small.tflite", "compiling"),
        ("verify small.tflite", "verifying"),
        ("profile small.tflite", "profiling"),
    ],
)
def test_long_work_shows_progress_on_a_terminal(cli, monkeypatch, words, shown):
    assert shown not in cli(words).err
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    assert shown in cli(words).err


@pytest.mark.parametrize(
    ("words", "helper"),
    [
        ("compile net.tflite -o", "macloom compile"),
        ("run net.tflite --check=1", "macloom run"),
        ("run net.tflite --seed -1", "macloom run"),
        ("compil net.tflite", "macloom"),
    ],
)
def test_a_slip_points_to_the_help_of_its_command(cli, words, helper):
    assert cli(words, status=2).err.endswith(f" `{helper} --help` tells what it takes\n")
