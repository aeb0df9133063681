"""What macloom assumes of numba, and what happens when that does not hold."""

import os
import subprocess
import sys

import numpy as np
import pytest

from macloom_simulator import jit

SCRIPT = """
from macloom_simulator import jit
from macloom_simulator.support.errors import Error

@jit.compiled
def doubled(x):
    return 2 * x

try:
    print(doubled(21))
except Error as error:
    print(error)
"""
# A numba whose arrays hold their strides before their shape. Nothing raises, but every access goes astray.
OTHER_ARRAYS = """
from numba import types
from numba.core.datamodel import models, register_default

@register_default(types.Array)
class Reordered(models.ArrayModel):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._fields = (*self._fields[:-2], "strides", "shape")
"""
OTHER_USER = """
import numba

function = numba.njit(lambda x: max(x, 1, 7) + len([x for _ in range(x)]) + int(1 / x))
print(function(3))
try:
    function(0)
except ZeroDivisionError as error:
    print(error)
"""
FEATURES = """
from numba.core.registry import cpu_target
from macloom_simulator import jit

_, _, features = cpu_target.target_context.codegen().magic_tuple()
print(jit.cpu_features() - {"+dotprod"} == set(features.split(",")) - {"+dotprod"})
"""


def printed_by(script, folder, **variables):
    (folder / "script.py").write_text(script)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder)} | variables
    return subprocess.check_output([sys.executable, folder / "script.py"], env=environment, text=True).strip()


@jit.compiled
def doubled(x):
    return 2 * x


@jit.compiled
def larger(a, b):
    return max(a, b)


@jit.compiled
def smaller(a, b):
    return min(a, b)


RESULTS = {
    "call": (lambda x: doubled(x) + 1, 7),
    "float": (lambda x: x / 4, 0.75),
    "narrow": (lambda x: np.int8(-x), -3),
    "truncated": (lambda x: int(-x / 2), -1),
    "bool": (lambda x: x > 2, True),
    "literal": (lambda x: 5, 5),
    "nothing": (lambda x: None, None),
}


@pytest.mark.parametrize("name", RESULTS)
def test_a_routine_returns_what_its_function_does(name):
    function, expected = RESULTS[name]
    function.__qualname__ = name
    result = jit.compiled(function)(3)
    assert (result, type(result)) == (expected, type(expected))


def test_a_function_that_needs_python_is_refused():
    with pytest.raises(TypeError, match="which a process without numba lacks"):
        jit.compiled(lambda x: print(x))(1)


def test_a_toolchain_is_checked_until_it_passes_and_then_no_more(tmp_path):
    for _ in range(2):
        assert "a test function gave 0 instead of -152" in printed_by(OTHER_ARRAYS + SCRIPT, tmp_path)
    assert not list(tmp_path.glob("macloom/*.routine"))
    assert printed_by(SCRIPT, tmp_path) == "42"
    assert printed_by(OTHER_ARRAYS + SCRIPT, tmp_path) == "42"


def test_a_numba_that_compiles_nothing_is_an_error(tmp_path):
    message = printed_by("import numba.core.ssa\ndel numba.core.ssa.reconstruct_ssa\n" + SCRIPT, tmp_path)
    assert "cannot make machine code for macloom" in message and "AttributeError" in message


def test_routines_are_compiled_even_where_numba_is_told_to_interpret(tmp_path):
    assert printed_by(SCRIPT, tmp_path, NUMBA_DISABLE_JIT="1") == "42"


@pytest.mark.parametrize("pair", [(3, 5), (5, -3), (2, 2.5), (-0.5, -1), (1.5, np.nan), (np.nan, 1.5)])
def test_max_and_min_choose_as_python_does(pair):
    np.testing.assert_equal([larger(*pair), smaller(*pair)], [max(pair), min(pair)])


@pytest.mark.parametrize("pair", [(np.uint8(200), np.int8(-1)), (np.uint64(2**63 + 1), np.uint64(1))])
def test_max_and_min_keep_the_sign_of_each_integer(pair):
    assert (larger(*pair), smaller(*pair)) == tuple(map(int, pair))


def test_max_refuses_integers_that_it_would_round():
    with pytest.raises(Exception, match="no integer type holds both"):
        larger(np.uint64(2**60 + 1), -1)


@pytest.mark.parametrize(
    "function", [lambda x: max(x, 1, 7), lambda x: min((x, 7)), lambda x: max(x > 1, x > 5)]
)
def test_max_and_min_say_what_they_take(function):
    with pytest.raises(Exception, match="max and min take two numbers"):
        jit.compiled(function)(3)


def test_other_users_of_numba_keep_all_of_it(tmp_path):
    assert printed_by(SCRIPT + OTHER_USER, tmp_path).splitlines() == ["42", "10", "division by zero"]


@pytest.mark.parametrize(
    "variables",
    [{}, {"NUMBA_CPU_NAME": "generic"}, {"NUMBA_ENABLE_AVX": "0"}],
    ids=["host", "generic", "no AVX"],
)
def test_the_cpu_features_are_those_that_numba_compiles_for(tmp_path, variables):
    assert printed_by(FEATURES, tmp_path, **variables) == "True"
