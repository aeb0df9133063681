"""The joined products of a recurrent layer give the same results, and are used where there is room."""

import numpy as np
import pytest

import macloom
from evidence import oracles
from tests.codegen.lowering.harness import assert_exact, normal
from tests.codegen.schedule.test_listing import listed

DEPTH, UNITS = 40, 20


def gated(length, order=None):
    """A recurrence of two gates, spelt out in dense layers, that takes its input's rows in some order."""
    graph = macloom.GraphBuilder()
    x, state = graph.input((length, DEPTH)), graph.input((1, UNITS), scale=1 / 128)
    rows = graph.operator("SPLIT", [np.array(0, np.int32), x], num_splits=length)

    def gate(row, seed):
        new = graph.fully_connected(row, normal(UNITS, DEPTH, seed=seed), normal(UNITS), scale=0.1)
        return graph.add(new, graph.fully_connected(state, normal(UNITS, UNITS, seed=seed), scale=0.1))

    for index in order or range(length):
        state = graph.mul(gate(rows[index], 1), gate(rows[index], 2), scale=1 / 128)
    graph.output(state)
    return graph


def flash_beats(program):
    return macloom.Simulator(program).profile().counters["AXI1_RD_DATA_BEAT_RECEIVED"]


@pytest.mark.parametrize("config", ["u55-128", "u65-256", "u85-256"])
@pytest.mark.parametrize("length", [2, 5, 11])
def test_any_number_of_time_steps_is_exact(length, config):
    assert_exact(gated(length), config=config)


@pytest.mark.parametrize(
    "order", [[5, 4, 3, 2, 1, 0], [0, 1, 3, 2, 4, 5], [0, 2, 4, 1, 3, 5], [0, 0, 0, 0, 1, 2]]
)
def test_rows_may_be_taken_in_any_order(order):
    graph = gated(6, order)
    assert macloom.verify(graph, macloom.compile(graph, optimise="speed"), layers=True, check=True).ok


def test_one_kernel_serves_both_gates_and_four_rows_of_the_input():
    text, _ = listed(gated(8))
    assert text.count("npu.conv(") == 8 + 8 // 4  # of the state, and of the input


def test_a_row_is_not_multiplied_before_it_is_made():
    """The states are rows of one buffer, as an input's are, but each is made from the one before."""
    graph, same = macloom.GraphBuilder(), {"scale": 1 / 16, "zero_point": 0}
    x, states = graph.input((1, UNITS), **same), []
    for _ in range(6):
        product = graph.fully_connected(states[-1] if states else x, normal(UNITS, UNITS) / 8, **same)
        states.append(graph.add(product, x, **same))
    graph.output(graph.concatenation(states, 0, **same))
    assert macloom.verify(graph, macloom.compile(graph, optimise="speed"), check=True).ok


def test_weights_are_read_less_often_unless_the_least_sram_is_asked_for():
    model = oracles.corpus_model("mnist_lstm")
    joined, least = macloom.compile(model), macloom.compile(model, optimise="size")
    assert flash_beats(joined) < 0.65 * flash_beats(least)
    assert least.sram_bytes < 28 * 28 + 28 * 20  # the output grows into the input
    assert macloom.verify(model, joined, check=True).ok and macloom.verify(model, least, check=True).ok
