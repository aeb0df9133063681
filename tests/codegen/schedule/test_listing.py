import re

import macloom
from macloom.models.loading import load_source
from macloom_codegen import backend
from macloom_codegen.compiler import prepare
from tests.codegen.schedule.checks import assert_exact
from tests.codegen.schedule.networks import Layers


def listed(graph, preset="u55-128", **options):
    config, texts = macloom.load_config(preset), []
    module = prepare(load_source(graph).module, config).module
    program = backend.generate(module, config, dump_schedule=texts.append, **options)
    (text,) = texts
    return text, program


def two_convolutions():
    """The example of docs/internals/scheduler.md."""
    graph = Layers()
    graph.output(
        graph.conv(graph.conv(graph.input((1, 8, 16, 16), name="image"), 64, name="A"), 16, name="B")
    )
    return graph


def test_a_cascade_is_listed_with_its_buffers_paces_and_stripes():
    text, _ = listed(two_convolutions(), sram=6144)
    assert text.startswith("arena 6144, cache 0, ")
    assert "b0  arena 0:2048, alive @0:2, NHWC  (image)" in text
    assert "b1  arena 2048:6144, alive @0:2, rows of bricks, ring of 4 of its 8 rows" in text
    assert "cascade downwards, 6144 bytes of SRAM, b2 may overwrite b0" in text
    assert "@0  b1 = npu.conv(b0), rate 2, head start 1  (#0 CONV_2D A)" in text
    stripes = " ".join(f"{'AB'[int(step)]}{rows}" for step, rows in re.findall(r"@(\d)  rows (\S+),", text))
    assert stripes == "A0:1 A1:3 B0:2 A3:5 B2:4 A5:7 B4:6 A7:8 B6:8"


def test_a_fine_cascade_is_listed_with_its_periods():
    graph = Layers()
    wide = graph.depthwise(graph.conv(graph.input((1, 24, 16, 1)), 64))
    graph.output(graph.conv(wide, 1, stride=2))
    text, _ = listed(graph, optimise="size")
    assert re.findall(r"rate (\d+), head start \S+, period (\d+)", text) == [("1", "12")] * 2 + [("1", "24")]
    assert_exact(graph, macloom.compile(graph, optimise="size"))


def test_buffered_weights_are_listed_where_an_earlier_load_put_them():
    text, program = listed(two_convolutions())
    places = re.findall(r"weights in (arena \S+)", text)
    assert places
    assert all(text.index(f"to {place}") < text.index(f"weights in {place}") for place in places)
    assert text.count("\n  @") == len(program.sections[0].origins)


def test_buffers_that_are_used_piece_by_piece_count_only_their_pieces():
    graph = Layers()
    graph.output(graph.conv(graph.input((8, 2, 5, 16)), 16))
    text, program = listed(graph, optimise="size")
    assert text.count("used piece by piece") == 2
    # Each kernel holds the samples that are still to be read, and those that are made: nine of 160 bytes.
    assert set(re.findall(r"whole, (\d+) bytes", text)) == {"1440"}
    assert text.startswith("arena 1440, ") and not program.notes


def test_tables_and_the_cache_are_listed():
    graph = Layers()
    graph.output(graph.conv(graph.operator("TANH", [graph.conv(graph.input((1, 8, 8, 16)), 16)]), 16))
    text, _ = listed(graph, "u65-256")
    assert re.search(r"load constants \S+ to slot (\d).*table in slot \1", text, re.DOTALL)
    assert re.search(r"b1  cache \d+:\d+, alive @0:2", text)


def test_a_network_on_the_host_has_buffers_and_no_sections():
    text, _ = listed(two_convolutions(), "cortex-m55")
    assert text.count("on the host, 10240 bytes of SRAM") == 2
    assert "section" not in text
