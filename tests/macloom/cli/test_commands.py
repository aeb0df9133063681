"""compile, run, inspect and config, as a user meets them."""

import errno
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml

import macloom
from evidence import oracles
from macloom import examples
from tests.macloom import networks


def expected():
    return oracles.Tflm("net.tflite").run(np.load("x.npy"))[0]


def test_compile_writes_beside_the_user_and_reports_costs(cli):
    Path("net_npu.tflite").unlink()
    report = cli("compile net.tflite -c ethos-u55-64 --check --json").json
    program = macloom.compile("net.tflite", "u55-64")
    assert Path(report["output"]).read_bytes() == program.to_bytes()
    assert (report["sram_bytes"], report["flash_bytes"]) == (program.sram_bytes, program.flash_bytes)
    assert report["cycles"] == macloom.Simulator("net_npu.tflite").profile().cycles > 0
    assert report["findings"] == report["host_operators"] == []
    text = cli("compile net.tflite -c u55-64").out
    assert f"{report['cycles']:,}" in text and f"arena of {report['tensor_arena_bytes']:,} bytes" in text


def test_a_missed_budget_has_status_1_and_keeps_the_old_file(cli):
    old = Path("net_npu.tflite").read_bytes()
    assert "smallest budget that works" in cli("compile net.tflite --sram 100", status=1).err
    assert Path("net_npu.tflite").read_bytes() == old


def test_compile_gives_the_reason_for_each_host_operator(cli):
    Path("mixed.tflite").write_bytes(networks.with_host_operator())
    hosts = cli("compile mixed.tflite --json").json["host_operators"]
    assert [(host["position"], host["op"]) for host in hosts] == [(1, "DEQUANTIZE"), (2, "SIN")]
    assert all(host["reason"] and host["reason"] in cli("compile mixed.tflite").out for host in hosts)
    assert cli("inspect mixed_npu.tflite --json").json["host_operators"] == hosts


def test_dump_passes_writes_the_graph_after_each_and_then_the_schedule(cli):
    cli("compile net.tflite --dump-passes out/passes")
    *graphs, schedule = sorted(Path("out/passes").iterdir())
    assert schedule.name == f"{len(graphs):02}_schedule.txt" and "\nsection 0\n" in schedule.read_text()
    texts = [path.read_text() for path in graphs]
    assert "CONV_2D(" in texts[0] and "npu.conv(" in texts[-1] and "CONV_2D(" not in texts[-1]


def test_a_float_network_is_refused_by_compile_alone(cli):
    graph = macloom.GraphBuilder()
    graph.output(graph.add(graph.input((1, 4), "float32"), 1.0))
    graph.save("float.tflite")
    assert "no quantised operator" in cli("compile float.tflite", status=2).err
    assert cli("inspect float.tflite --json").json["operators"] == {"ADD": 1}
    assert macloom.Reference("float.tflite").run(np.ones((1, 4), np.float32))[0].tolist() == [[2, 2, 2, 2]]


def test_indices_and_pixels_do_not_make_a_float_network_quantised(cli):
    graph = macloom.GraphBuilder()
    graph.output(graph.operator("ARG_MAX", [graph.input((1, 4), "float32"), 1]))
    graph.save("float.tflite")
    for model in ("float.tflite", oracles.shared("corpus/other/while_loop.circle")):
        assert "no quantised operator" in cli("compile", model, status=2).err


def test_a_file_that_is_too_large_for_the_memories_gets_a_note(cli):
    arena = cli("inspect net_npu.tflite --json").json["arena_bytes"]
    for command in ("run", "profile", "verify net.tflite"):
        assert f"needs {arena:,} bytes behind axi0" in cli(f"{command} net_npu.tflite --set axi0.size=64").err
    assert "needs" not in cli(f"run net_npu.tflite --set axi0.size={arena}").err


def test_a_second_core_brings_the_instruction_set_that_addresses_it(cli):
    for base in ("u55-128", macloom.load_config("u55-128")):
        assert macloom.load_config(base, {"npu.cores": 2}).npu.instruction_set == "ethos-u65"
    cli("verify net.tflite --check --set npu.cores=2 npu.micro_block=2x4x8 npu.shram=60KiB")


@pytest.mark.parametrize("shape", ["1 12 10 3", "1x12x10x3", "image=1,12,10,3"])
def test_json_and_shapes_may_come_first(cli, shape):
    assert cli(f"--json inspect --input-shape {shape} net.tflite").json["inputs"][0]["shape"] == [
        1,
        12,
        10,
        3,
    ]


def test_input_shapes_are_a_list_of_shapes(cli):
    with pytest.raises(macloom.Error, match="a shape for each input"):
        macloom.compile("net.tflite", input_shapes=networks.SHAPE)


def test_a_failure_of_the_system_is_a_json_document_too(cli, monkeypatch):
    def fail(*_):
        raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr("macloom.models.loading.parse", fail)
    assert cli("inspect net.tflite --json", status=2).json == {"ok": False, "error": "Input/output error"}


def test_kinds_of_input_mix_in_a_row_and_in_a_list(cli):
    Path("more").mkdir()
    np.savez("x.npz", x := np.load("x.npy")), np.save("more/x.npy", x)
    assert cli("run net_npu.tflite -i x.npy x.npz more --json").json["samples"] == 3
    assert cli("verify -i x.npy more net.tflite net_npu.tflite --json").json["runs"] == 2
    assert len(macloom.Simulator("net_npu.tflite").run_batch(["x.npy", Path("x.npz")])[0]) == 2
    pair, simulator = (
        [np.zeros((3, n, n, 8), np.int8) for n in (4, 1)],
        macloom.Simulator(networks.two_ends()),
    )
    np.testing.assert_equal(simulator.run_batch(pair), simulator.run_batch(*pair))


@pytest.mark.parametrize("model", ["net.tflite", "net_npu.tflite"])
@pytest.mark.parametrize("name", ["x.npy", "x.npz", "x.bin"])
def test_run_takes_each_kind_of_input(cli, model, name):
    np.savez("x.npz", np.load("x.npy"))
    np.load("x.npy").tofile("x.bin")
    (output,) = cli(f"run {model} -i {name} -o y.npz --check --json").json["outputs"]
    assert output["values"] == expected().tolist()
    np.testing.assert_array_equal(np.load("y.npz")["scores"], expected(), strict=True)


def test_run_writes_one_output_as_npy_or_raw(cli):
    cli("run net_npu.tflite -i x.npy -o y.npy")
    assert " ".join(map(str, expected()[0])) in cli("run net_npu.tflite -i x.npy -o y.bin").out
    np.testing.assert_array_equal(np.load("y.npy"), expected(), strict=True)
    assert Path("y.bin").read_bytes() == expected().tobytes()


@pytest.mark.parametrize("given", ["-i a.npy b.npy", "-i a.npy -i b.bin", "-i a.npy b.bin", "-i both.npz"])
def test_several_inputs(cli, given):
    Path("two.tflite").write_bytes(networks.two_ends())
    a, b = (np.random.default_rng(n).integers(-128, 128, (1, n, n, 8), np.int8) for n in (4, 1))
    np.save("a.npy", a), np.save("b.npy", b), b.tofile("b.bin"), np.savez("both.npz", b=b, a=a)
    for line in (f"run two.tflite {given} -o y.npz", f"run {given} two.tflite -o y.npz"):
        cli(line)
        saved = np.load("y.npz")
        assert list(saved) == ["difference", "pooled"]
        np.testing.assert_equal(list(saved.values()), oracles.Tflm("two.tflite").run(a, b))
    assert "write a .npz" in cli(f"run two.tflite {given} -o y.npy", status=2).err


def test_random_inputs_follow_the_seed(cli):
    first, again, other = (cli(f"run net_npu.tflite --json --seed {seed}").json for seed in (1, 1, 2))
    assert first == again != other


def test_dump_saves_each_operation(cli):
    cli("run net_npu.tflite -i x.npy --dump layers")
    paths = sorted(Path("layers").iterdir())
    (logits,) = [np.load(path) for path in paths if path.stem.endswith("_layer3")]
    np.testing.assert_array_equal(logits.ravel(), networks.logits(np.load("x.npy")).ravel())
    np.testing.assert_array_equal(np.load(paths[-1]), expected())


def test_check_reports_a_race_that_a_plain_run_hides(cli):
    Path("racy.tflite").write_bytes(networks.without_waits(Path("net_npu.tflite").read_bytes()))
    assert cli("run racy.tflite -i x.npy --json").json["outputs"][0]["values"] == expected().tolist()
    assert "DMA_WAIT" in cli("run racy.tflite --check -o y.npz", status=1).out
    assert not Path("y.npz").exists()
    for command in ("run", "verify net.tflite"):
        report = cli(f"{command} racy.tflite --check --json", status=1).json
        assert not report["ok"] and {finding["kind"] for finding in report["findings"]} == {
            "missing-dma-wait"
        }


def test_a_disagreeing_config_is_shown_beside_the_files(cli):
    rows = [line.split() for line in cli("run net_npu.tflite -c u65-256", status=2).err.splitlines()]
    assert ["product", "ethos-u55", "ethos-u65"] in rows and ["MACs", "128", "256"] in rows
    assert ["SHRAM", "24", "KiB", "48", "KiB"] in rows


def test_set_and_ini_change_the_timing_of_a_compiled_file(cli):
    cycles = cli("verify net.tflite net_npu.tflite --json").json["cycles"]
    slow = cli("verify net.tflite net_npu.tflite --set axi1.bytes_per_cycle=0.05 --json").json["cycles"]
    assert slow > 2 * cycles
    board = ("-c", oracles.shared("corpus/ini/himax.ini"))
    sections = "--system-config My_Sys_Cfg --memory-mode My_Mem_Mode_Parent"
    cli(f"compile net.tflite -o board.tflite --npu u55-64 {sections}", *board)
    assert cli("inspect board.tflite --json").json["npu"]["macs"] == 64
    assert cli(f"verify net.tflite board.tflite --json {sections}", *board).json["ok"]


def test_input_shape_fixes_a_dynamic_batch(cli):
    model = oracles.corpus_model("mlperf_ad")
    assert "--input-shape" in cli("run", model).err
    report = cli("verify --input-shape 3x640 --runs 1 --json", model).json
    assert report["ok"] and report["outputs"][0]["difference"]["compared"] == 3 * 640


def test_inspect_tells_what_firmware_needs(cli):
    text = cli("inspect", oracles.shared("corpus/vela/yolov8n_192_u55_64_vela.tflite")).out
    lines = [
        "tflite::MicroMutableOpResolver<2> resolver;",
        "resolver.AddEthosU();",
        "resolver.AddTranspose();",
    ]
    assert [line.strip() for line in text.splitlines()[-3:]] == lines
    assert "ethos-u55-64" in text and "int8 1x192x192x3, scale 0.00392157, zero point -128" in text
    report = cli("inspect --json", oracles.shared("corpus/vela/kws_ds_cnn_s_u65_256_vela.tflite")).json
    assert (report["producer"], report["npu"]["name"]) == ("Vela 3.9.0", "ethos-u65-256")
    assert report["arena_bytes"] and report["cache_bytes"] and report["flash_bytes"]


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("mnist_lstm", ["AddUnidirectionalSequenceLSTM", "AddFullyConnected"]),
        ("ssd_mobilenet_v3_small", ["AddDetectionPostprocess", "AddDepthwiseConv2D", "AddHardSwish"]),
        ("tts_encoder_transformer", ["AddBatchMatMul"]),
        ("audio_preprocessor", ["AddPCAN", "AddFftAutoScale"]),
    ],
)
def test_resolver_methods_have_tflite_micros_spelling(cli, name, lines):
    resolver = cli("inspect --json", oracles.corpus_model(name)).json["resolver"]
    assert {f"resolver.{line}();" for line in lines} <= set(resolver)
    assert f"<{len(resolver) - 1}>" in resolver[0]


def test_inspect_lists_commands_and_graphs(cli):
    listing = cli("inspect net_npu.tflite --commands").out
    assert "layer #1 DEPTHWISE_CONV_2D" in listing and "STOP" in listing.splitlines()[-1]
    assert "%second: int8[1x6x5x16]" in cli("inspect net.tflite --graph").out
    assert "ethos-u(%image)" in cli("inspect net_npu.tflite --graph --commands --json").json["graph"]
    assert "macloom compile" in cli("inspect net.tflite --commands", status=2).err


def test_names_from_a_file_cannot_drive_the_terminal(cli):
    Path("odd.tflite").write_bytes(networks.with_host_operator("\x1b[2J[bold]../x"))
    for line in ("compile odd.tflite", "inspect odd_npu.tflite", "run odd_npu.tflite -o y.npz --dump d"):
        text = cli(line).out
        assert "\x1b" not in text and "[bold]" in text
    assert list(np.load("y.npz")) == ["output0"]
    assert all(path.is_file() for path in Path("d").iterdir())


def test_config_lists_presets_and_prints_one(cli):
    assert set(oracles.PRESETS) <= set(cli("config --json").json["presets"])
    assert "u65-512" in cli("config").out
    Path("mine.yaml").write_text(cli("config u55-64 --set axi0.read_latency=7 axi1.max_reads=3").out)
    assert yaml.safe_load(Path("mine.yaml").read_text())["axi0"]["read_latency"] == 7
    assert cli("config mine.yaml --json").json["axi1"]["max_reads"] == 3


def test_the_example_network_equals_tflite_micro(cli):
    assert examples.main(["example.tflite"]) == 0
    x = np.random.default_rng(0).integers(-128, 128, (1, 96, 96, 3), np.int8)
    (scores,) = macloom.Simulator("example.tflite", check=True).run(x)
    np.testing.assert_array_equal(scores, oracles.Tflm("example.tflite").run(x)[0])
    assert len(np.unique(scores)) > 5


def test_help_config_and_inspect_import_no_numba(cli):
    lines = [
        "--help",
        "run --help",
        "config",
        "inspect net_npu.tflite --commands",
        "inspect net.tflite --graph",
    ]
    script = (
        f"import sys; from macloom.cli import execute; statuses = [execute(s.split()) for s in {lines}];"
        "sys.exit(any(statuses) or any(name in sys.modules for name in ('numba', 'llvmlite', 'hypothesis')))"
    )
    subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)


def test_a_plain_compilation_imports_nothing_that_it_does_not_use(cli):
    assert cli("compile net.tflite -o first.tflite").status == 0  # its routines are then kept
    script = (
        "import sys; from macloom.cli import execute; "
        "assert not execute(['compile', 'net.tflite', '-o', 'again.tflite']); print(*sys.modules)"
    )
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()[-1].split()
    unused = (
        *("numba", "rich", "hypothesis", "PIL", "importlib.metadata"),
        *("macloom.api", "macloom.cli.run", "macloom.running", "macloom.sweeping", "macloom.reports.page"),
        *("macloom_codegen.formats.sources.mlir", "macloom_codegen.formats.compiled.pte"),
        *("macloom_codegen.formats.compiled.raw", "macloom_simulator.engine", "macloom_simulator.checks"),
    )
    assert "macloom_codegen.compiler" in imported and not set(unused) & set(imported)
