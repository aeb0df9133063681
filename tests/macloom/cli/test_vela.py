"""`macloom vela`, on the command lines that builds give Vela."""

import csv
from pathlib import Path

import numpy as np
import pytest

import macloom
from evidence import firmware, oracles
from macloom.models import loading
from macloom.vela.build import build
from macloom_codegen.formats.sources import tflite
from macloom_codegen.graph import Quantisation
from macloom_simulator.isa import payload
from tests import command_line
from tests.macloom import networks

SUMMARY = "output/net_summary_Ethos_U55_High_End_Embedded.csv"
VENDORS = {
    "alif_e8_demo": "u55-256 Ethos_U55_High_End_Embedded Shared_Sram",
    "alif_ensemble_ml": "u55-128 Ethos_U55_High_End_Embedded Shared_Sram",
    "himax": "u55-64 My_Sys_Cfg My_Mem_Mode_Parent",
    "himax_tts": "u55-64 HiMax sram_200kb",
    "nuvoton_m55m1": "u55-256 Ethos_U55_High_End_Embedded Shared_Sram",
    "openmv_alif": "u55-256 RTSS_HP_DTCM_SRAM Dtcm_Cache",
    "renesas_rzg3e": "u55-256 RZG3E_DIRECT_DRIVE Dedicated_Sram",
}
# The columns that tell of the request or the source, and so cannot differ between compilers.
SAME = (
    *("experiment", "network", "accelerator_configuration", "system_config", "memory_mode", "core_clock"),
    *("arena_cache_size", "weights_storage_area", "feature_map_storage_area", "batch_size"),
    "total_original_weights",
)


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    return command_line.in_folder(tmp_path, networks.files(), monkeypatch, capsys)


def row_of(path):
    (row,) = csv.DictReader(Path(path).read_text().splitlines())
    return row


def compare_with_vela(cli, capsys, *argv):
    """Both commands write the same names and columns, and our file is right for the NPU that is named."""
    assert oracles.need("ethosu.vela.vela").main([*map(str, argv), "--output-dir=theirs"]) == 0
    capsys.readouterr()
    document = cli("vela --json --output-dir=ours", *argv).json
    assert {path.name for path in Path("ours").iterdir()} == {path.name for path in Path("theirs").iterdir()}
    ours, theirs = (row_of(Path(folder, Path(document["summary"]).name)) for folder in ("ours", "theirs"))
    assert list(ours) == list(theirs)
    assert {key: ours[key] for key in SAME} == {key: theirs[key] for key in SAME}
    assert float(ours["sram_bandwidth"]) == pytest.approx(float(theirs["sram_bandwidth"]))
    for key in (key for key in ours if key.endswith("memory_used")):
        assert bool(float(ours[key])) == bool(float(theirs[key])), key
    files = [loading.load(Path(folder, Path(document["output"]).name)) for folder in ("ours", "theirs")]
    assert len({loading.header_of(file.content) for file in files}) == 1
    cli("verify --check --runs 1", argv[0], document["output"])


@pytest.mark.parametrize(
    "options", ["", "--acc ethos-u65-512", "--acc ethos-u85-256", "--memory-mode Sram_Only --optimise Size"]
)
def test_the_defaults(cli, capsys, options):
    compare_with_vela(cli, capsys, "net.tflite", *options.split())


@pytest.mark.parametrize("vendor", VENDORS)
def test_a_vendors_line(cli, capsys, vendor):
    npu, system, mode = VENDORS[vendor].split()
    line = f"--accelerator-config ethos-{npu} --system-config {system} --memory-mode {mode}"
    ini = oracles.shared(f"corpus/ini/{vendor}.ini")
    compare_with_vela(cli, capsys, "net.tflite", "--config", ini, *line.split())


def test_the_lines_of_the_measured_builds(cli):
    rows = csv.DictReader(oracles.shared("timing/measured.csv").read_text().splitlines())
    lines = {row["vela_options"] for row in rows if row["vela_options"].startswith("--")}
    assert {line.split()[1][:9] for line in lines} == {"ethos-u55", "ethos-u65", "ethos-u85"}
    for line in sorted(lines):
        cli(f"vela net.tflite {line} --config", oracles.shared("timing/vela.ini"))
        assert loading.header_of(loading.load("output/net_vela.tflite").content).name == line.split()[1]
        cli("verify net.tflite output/net_vela.tflite --check --runs 1")


@pytest.mark.parametrize(
    "line",
    [
        "--arena-cache-size=2097152 --accelerator-config=ethos-u55-128 --verbose-all "
        "--system-config=Ethos_U55_High_End_Embedded --memory-mode=Shared_Sram",
        "--accelerator-config=ethos-u65-256 --system-config=Ethos_U65_High_End "
        "--memory-mode=Dedicated_Sram_384KB",
        "--accelerator-config=ethos-u85-128 --system-config=Ethos_U85_SYS_DRAM_Mid --memory-mode=Sram_Only",
    ],
)
def test_the_call_that_executorch_makes(tmp_path, capsys, line):
    source = tmp_path / "out.tosa"
    source.write_bytes(oracles.shared("corpus/tosa/kws_logits.tosa").read_bytes())
    fixed = ["--config=Arm/vela.ini", "--output-format=raw", f"--output-dir={tmp_path}/output", str(source)]
    built = build([*line.split(), *fixed])
    assert built.output == tmp_path / "output/out_vela.npz" and capsys.readouterr() == ("", "")
    with np.load(built.output, allow_pickle=False) as file:
        assert file["cmd_data"].tobytes()[:4] == b"COP1" and file["scratch_shape"].dtype == np.int64
        assert file["input_shape"].shape == file["output_shape"].shape == (1, 6)
    assert macloom.verify(source, built.output, runs=1, check=True).ok


def test_the_summary_has_the_profiles_figures(cli):
    cli("vela net.tflite")
    row, profile = row_of(SUMMARY), cli("profile output/net_vela.tflite --json").json
    assert (int(row["cycles_total"]), int(row["nn_macs"])) == (profile["cycles"], profile["macs"])
    assert float(row["sram_memory_used"]) * 1024 == profile["sram_bytes"]
    assert float(row["off_chip_flash_memory_used"]) * 1024 == profile["flash_bytes"]
    assert int(row["off_chip_flash_total_bytes"]) == 8 * profile["counters"]["AXI1_RD_DATA_BEAT_RECEIVED"]
    assert min(int(cell) for key, cell in row.items() if key.endswith("_bytes")) == 0


def test_the_options_reach_the_file(cli):
    cli("vela net.tflite --cpu-tensor-alignment 512 --ignore-ops softmax,argmax, --cop-format COP2")
    program = loading.load("output/net_vela.tflite").content
    assert [host.layer.op for host in program.host_operators] == ["SOFTMAX"]
    assert {offset % 512 for offset in program.offsets.values()} == {0}
    assert payload.parse(program.sections[0].payload).format == "COP2"
    cli("vela net.tflite --cop-format COP2 --se --output-format raw --set npu.clock=1MHz")
    with np.load("output/net_vela.npz") as file:
        assert (file["input_region"].tolist(), file["output_region"].tolist()) == ([3], [4])
    assert row_of(SUMMARY)["core_clock"] == "1000000.0"
    cli("verify net.tflite output/net_vela.npz --check --runs 1")


@pytest.mark.parametrize("mode", ["Shared_Sram", "Sram_Only"])
def test_the_size_of_a_shared_sram_is_a_target_for_the_arena(cli, mode):
    def compiled(options):
        document = cli(f"vela net.tflite --json --memory-mode {mode} {options}").json
        return document["arena_bytes"], any("more than the arena cache size" in n for n in document["notes"])

    least, _ = compiled("--optimise Size")
    assert compiled("--arena-cache-size 4194304") == compiled("")
    assert compiled(f"--arena-cache-size {least}") == (least, False)
    assert compiled(f"--arena-cache-size {least - 1}") == (least, True)
    cli(f"vela net.tflite --memory-mode {mode} --set axi0.size={least - 1}", status=1)


@pytest.mark.parametrize("size", [0, 1024])
def test_the_size_of_a_dedicated_sram_is_a_limit(cli, size):
    document = cli(f"vela net.tflite --json --acc ethos-u65-256 --arena-cache-size {size}").json
    assert document["cache_bytes"] <= size


@pytest.mark.parametrize(
    "options",
    [
        "",
        "--cpu-tensor-alignment 128 --ignore-ops SOFTMAX",
        "--acc ethos-u65-256 --memory-mode Dedicated_Sram_256KB",
    ],
)
def test_the_file_runs_in_arms_firmware(cli, options):
    cli(f"vela net.tflite {options}")
    sample = np.load("x.npy").reshape(-1, *macloom.Reference("net.tflite").inputs[0].shape)[0]
    run = firmware.infer("output/net_vela.tflite", sample)
    assert run.result.ok
    np.testing.assert_array_equal(run.outputs[0], macloom.Reference("net.tflite").run(sample)[0])


def test_velas_internals_get_one_note(cli):
    ran = cli(
        "vela --timing net.tflite --verbose-sch --tensor-allocator=Greedy --force-symmetric-int-weights"
    )
    (note,) = (line for line in ran.err.splitlines() if "no effect" in line)
    assert note.endswith(": --timing, --verbose-schedule, --tensor-allocator")


def test_weights_are_not_forced_to_be_symmetric(cli):
    source = loading.load_source("net.tflite").module
    weights = next(node for node in source.main.nodes if node.op == "CONV_2D").operands[1]
    weights.quantisation = Quantisation(weights.quantisation.scales[:1], (3,))
    Path("skew.tflite").write_bytes(tflite.write(source))
    assert "drop the zero point" in cli("vela skew.tflite --force-symmetric-int-weights", status=2).err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "give the NETWORK"),
        ("missing.tflite", "cannot read missing.tflite"),
        ("net_npu.tflite", "already compiled"),
        ("net.tflite --ignore-ops CONV2D", "Did you mean CONV_2D"),
        ("net.tflite --ignore-ops SOFTMAX --output-format raw", "no host operator"),
        ("net.tflite --set", "--set"),
    ],
)
def test_a_refusal_writes_nothing(cli, line, message):
    assert message in cli(f"vela --json {line}", status=2).json["error"]
    assert not Path("output").exists()


def test_what_only_prints(cli):
    assert "--separate-io-regions" in cli("vela --help").out
    assert macloom.__version__ in cli("vela --version").out
    assert cli("vela --list-config-files").out == "Arm/vela.ini\n"
    assert "Memory_Mode.Sram_Only" in cli("vela --list-configs Arm/vela.ini --json").json["sections"]


def test_a_name_after_two_dashes_is_no_option(cli):
    assert "cannot read -net.tflite" in cli("vela --json -- -net.tflite", status=2).json["error"]
