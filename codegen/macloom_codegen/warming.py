"""Tiny jobs that each make one group of the compiler's routines ready, for `jit.expect`."""

import numpy as np

from macloom_simulator import timing
from macloom_simulator.config import load_config
from macloom_simulator.isa.mlw.decoder import decompress
from macloom_simulator.isa.mlw.format import CODES
from macloom_simulator.isa.ops import ARENA_REGION, CONSTANTS_REGION, Dma, Span


def time_a_stream() -> None:
    timing.run([Dma(Span(CONSTANTS_REGION, 0, 16), Span(ARENA_REGION, 0, 16))], load_config())


def decode_weights() -> None:
    """The decoder is for the simulation that usually follows a compilation."""
    decompress(np.full(16, 0xFF, np.uint8), 0)  # an end mark alone


def choose_codebooks() -> None:
    """The first of the encoder's three steps."""
    from macloom_codegen.weights.codebook import codebooks

    codebooks(np.ones(CODES, np.int64), np.empty((7, CODES + 1), np.int64))


def encode_weights() -> None:
    from macloom_codegen.weights.mlw_encoder import compress

    compress(np.arange(64, dtype=np.int16))
