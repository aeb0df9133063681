import numpy as np
import pytest

import macloom
from tests.codegen.schedule import networks
from tests.codegen.schedule.checks import assert_exact


@pytest.mark.parametrize("build", [build for build in networks.STRIPED if build is not networks.softmax])
def test_no_inner_tensor_is_stored_whole(build):
    graph = build()
    program = macloom.compile(graph, optimise="size")
    assert program.host_operators == []
    assert program.sram_bytes < 45 * 32 * 32 // 2
    assert_exact(graph, program)


@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_the_32_bit_temporaries_of_softmax_are_striped(dtype):
    graph = macloom.GraphBuilder()
    graph.output(graph.softmax(x := graph.input((1, 1440, 21), dtype)))
    program = macloom.compile(graph, optimise="size")
    assert program.sram_bytes < 1.3 * x.nbytes
    assert_exact(graph, program)


@pytest.mark.parametrize("layers", [1, 2, 3])
def test_an_output_reuses_the_rows_that_its_input_is_finished_with(layers):
    graph = networks.Layers()
    x = graph.input((1, 64, 16, 16))
    for _ in range(layers):
        x = graph.conv(x, 16)
    graph.output(x)
    program = macloom.compile(graph, optimise="size")
    assert program.sram_bytes <= (64 + 2 * layers) * 16 * 16
    assert_exact(graph, program)


def test_elementwise_operations_work_in_place():
    graph = macloom.GraphBuilder()
    a, b = graph.input((1, 1, 1, 4096)), graph.input((1, 1, 1, 4096))
    graph.output(graph.mul(graph.sub(a, b), b))
    program = macloom.compile(graph, optimise="size")
    assert program.sram_bytes == 2 * 4096
    assert_exact(graph, program)


def test_branches_are_ordered_so_that_their_wide_tensors_do_not_meet():
    graph = networks.Layers()
    x = graph.input((1, 1, 1, 16))
    wide = [graph.conv(x, 2048, size=1) for _ in range(3)]
    graph.output(*(graph.conv(tensor, 16, size=1) for tensor in wide))
    assert macloom.compile(graph, optimise="size").sram_bytes <= 2048 + 4 * 16


@pytest.mark.parametrize("dtype", ["int8", "int16"])
@pytest.mark.parametrize(("conservative", "gain"), [(True, 3), (False, 2)])
def test_a_large_transposition_goes_through_the_cache(dtype, conservative, gain):
    """A pool scatters single elements. A convolution writes runs of three, so it has less to gain."""
    graph = macloom.GraphBuilder()
    graph.output(graph.transpose(graph.input((1, 3, 61, 700), dtype), (0, 1, 3, 2)))
    program = macloom.compile(graph, "u65-256", conservative=conservative)
    no_cache = macloom.load_config("u65-256", {"axi0.size": 0})
    uncached = macloom.compile(graph, no_cache, conservative=conservative)
    assert macloom.Simulator(program).profile().cycles < macloom.Simulator(uncached).profile().cycles / gain
    assert_exact(graph, program)


@pytest.mark.parametrize("other", [(1, 20, 32, 3), (1, 1, 32, 3), (1, 1, 1, 3), (1, 20, 1, 1), (1, 1, 1, 1)])
def test_thin_elementwise_operations_are_exact_however_they_broadcast(other):
    graph = macloom.GraphBuilder()
    graph.output(graph.sub(graph.input(other), graph.input((1, 20, 32, 3), scale=0.11)))
    program = macloom.compile(graph)
    assert macloom.verify(graph, program, layers=True, check=True).ok


def test_a_long_chain_of_views_is_free():
    graph = macloom.GraphBuilder()
    x = graph.add(graph.input((2, 6)), graph.input((2, 6)))
    for index in range(1200):
        x = graph.reshape(x, ((3, 4), (12,))[index % 2])
    graph.output(x)
    program = macloom.compile(graph)
    assert program.sram_bytes <= 3 * 16
    assert_exact(graph, program)


@pytest.mark.parametrize("config", ["u55-128", "u65-256", "u85-256"])
def test_a_batch_of_results_grows_into_the_samples_that_are_finished(config):
    graph = networks.Layers()
    graph.output(graph.conv(x := graph.input((8, 2, 5, 16)), 16))
    program = macloom.compile(graph, macloom.load_config(config, {"placement.arena": "axi0"}), "size")
    assert program.sram_bytes <= x.nbytes * 9 // 8
    assert macloom.verify(graph, program, layers=True, check=True).ok


def test_a_refusal_names_the_layer_with_the_most_bytes_in_use():
    """The first layer has the larger tensors, but holds little more than one of them at a time."""
    graph = networks.Layers()
    samples = graph.conv(graph.input((8, 2, 5, 16)), 16)
    graph.output(graph.fully_connected(graph.reshape(samples, (1, 1280)), np.ones((640, 1280)), name="dense"))
    with pytest.raises(macloom.Error, match=r"at its peak, layer #2 FULLY_CONNECTED dense"):
        macloom.compile(graph, sram=1000)


def test_the_pieces_of_a_tensor_stay_intact_for_the_host():
    graph = networks.Layers()
    x = graph.input((8, 2, 5, 16))
    y = graph.conv(x, 16)
    graph.output(graph.conv(y, 16), *(graph.operator("DEQUANTIZE", [each]) for each in (x, y)))
    assert_exact(graph, macloom.compile(graph, optimise="size"))
