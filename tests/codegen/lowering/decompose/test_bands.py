"""A global average that is taken in bands equals TFLite's, and is used only where SRAM is short."""

import numpy as np
import pytest

import macloom
from evidence.precedent import kinds_in
from tests.codegen.lowering.harness import network, normal

HEIGHT, WIDTH, DEPTH = 25, 7, 48
WHOLE_MAP = HEIGHT * WIDTH * DEPTH
POOLS = {
    "average": lambda graph, x: graph.average_pool_2d(x, x.shape[1:3], padding="VALID"),
    "clamped": lambda graph, x: graph.average_pool_2d(x, x.shape[1:3], padding="VALID", activation="RELU"),
    "mean": lambda graph, x: graph.mean(x, (1, 2)),
}


def classifier(pool, dtype="int8", height=HEIGHT, width=WIDTH):
    def build(graph, x):
        return POOLS[pool](graph, graph.conv_2d(x, normal(DEPTH, 3, 3, 1), normal(DEPTH)))

    return network(build, (1, height, width, 1), dtype=dtype)


@pytest.mark.parametrize("config", ["u55-32", "u55-128", "u85-256"])
@pytest.mark.parametrize(("pool", "dtype"), [("average", "int8"), ("clamped", "uint8"), ("mean", "int8")])
def test_the_map_before_a_global_average_is_never_whole(pool, dtype, config):
    graph = classifier(pool, dtype)
    program = macloom.compile(graph, macloom.load_config(config, {"placement.arena": "axi0"}), "size")
    assert program.sram_bytes < WHOLE_MAP // 2
    assert macloom.verify(graph, program, layers=True, check=True).ok


@pytest.mark.parametrize("code", [-128, 127])
@pytest.mark.parametrize("width", [42, 43])
def test_the_largest_sums_do_not_overflow(code, width):
    graph = macloom.GraphBuilder()
    x = graph.input((1, 24, width, 1), scale=0.1, zero_point=-1 - code)
    same = {"scale": x.scale, "zero_point": x.zero_point}
    graph.output(graph.mean(graph.conv_2d(x, np.ones((16, 1, 1, 1)), **same), (1, 2), **same))
    program = macloom.compile(graph, optimise="size")
    assert width == 43 or program.sram_bytes < 24 * width * 16 // 2  # so bands are taken, where they may be
    assert macloom.verify(graph, program, inputs=[np.full(x.shape, code, np.int8)]).ok


def test_bands_have_precedent():
    program = macloom.compile(classifier("mean"), optimise="size", conservative=True)
    assert program.sram_bytes < WHOLE_MAP // 2 and kinds_in(program) == set()


def test_a_budget_too_small_for_the_whole_map_takes_bands_and_a_roomy_one_does_not():
    graph = classifier("average")
    tight, roomy = (macloom.compile(graph, sram=budget) for budget in (WHOLE_MAP * 3 // 4, WHOLE_MAP * 2))
    assert macloom.Simulator(tight).profile().macs > macloom.Simulator(roomy).profile().macs
    assert macloom.verify(graph, tight).ok
