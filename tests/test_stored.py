"""What users stored with a release must open in every later one. Never regenerate the files in `stored/`."""

import csv
import shutil
from pathlib import Path

import pytest

import macloom
from macloom.cli import execute

STORED = Path(__file__).with_name("stored") / "1"


@pytest.mark.parametrize("name", ["npu.yaml", "resolved.yaml"])
def test_descriptions(name):
    config = macloom.load_config(STORED / name)
    assert (config.npu.macs, config.npu.clock, config.axi0.size) == (64, 400_000_000, 256 * 1024)


@pytest.mark.parametrize("name", ["compiled.tflite", "compiled.npz"])
def test_compiled_files_keep_their_description_and_their_layers(name):
    result = macloom.verify(STORED / "source.tflite", STORED / name, check=True)
    assert result.ok
    assert result.program.config.npu.clock == 400_000_000
    assert [layer.name for layer in macloom.Simulator(STORED / name).profile().layers] == ["stem"]


def test_no_row_of_a_sweep_is_lost(tmp_path, monkeypatch):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    assert execute(["sweep", "source.tflite", "--vary", "axi1.bytes_per_cycle=1,2,4", "-j", "1"]) == 0

    def keys(*paths):
        return {row["key"] for path in paths for row in csv.DictReader(path.read_text().splitlines())}

    assert keys(STORED / "sweep.csv") <= keys(*tmp_path.glob("sweep*.csv"))
