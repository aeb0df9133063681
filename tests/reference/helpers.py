import numpy as np

from codegen.formats import tflite
from codegen.reference import Interpreter
from macloom.tensors import random_inputs


def assert_equals_oracle(model, oracle, samples=None, runs=3):
    """Consecutive inferences, so that state counts. `model` is bytes, `oracle` the class Tflm or LiteRt."""
    module = tflite.read(model)
    ours, theirs, random = Interpreter(module), oracle(model), np.random.default_rng(0)
    for sample in samples or [random_inputs(module.main, random) for _ in range(runs)]:
        for actual, expected in zip(ours.run(sample), theirs.run(*sample), strict=True):
            assert actual.dtype == expected.dtype
            if actual.dtype.kind == "f":
                np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6, strict=True)
            else:
                np.testing.assert_array_equal(actual, expected, strict=True)


def all_codes(dtype):
    return np.arange(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, dtype=dtype)
