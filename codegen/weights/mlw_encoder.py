"""Compressing weights into an MLW stream."""

import numpy as np

from codegen.weights import mlw_planner, mlw_writer
from codegen.weights.codebook import BOOK_SIZE
from simulator.isa.mlw import CODES, STREAM_ALIGNMENT
from simulator.isa.weight_order import Weights

# Has runs, entries, offset, width, palette. The first skips the value -0, which shortens every code after it.
_PLAIN_BOOK = (0, 2, 3, 2, 0, 2)
_ZEROS_BOOK = (1, 0, 0, 2)
_END_MARKER_BITS = 3


def compress(weights: Weights) -> bytes:
    """The stream of weights in -255..255, which are already in the NPU's order."""
    if not len(weights):
        return b""
    values = (np.abs(weights) << 1 | (weights < 0)).astype(np.int64)
    steps = -(-len(values) // mlw_planner.STEP)
    books = np.zeros((int((len(values) // mlw_planner.TRACKS[:, 0] + 1).sum()) + 2, BOOK_SIZE), np.int64)
    books[0, : len(_PLAIN_BOOK)], books[-1, : len(_ZEROS_BOOK)] = _PLAIN_BOOK, _ZEROS_BOOK
    slices = np.empty((steps, 3), np.int64)
    first = mlw_planner.plan(
        values,
        books,
        np.empty((CODES, mlw_planner.STATES), np.int16),
        np.empty((steps, 2 * mlw_planner.TRACK_COUNT), np.int64),
        slices,
        np.empty((13, CODES + 1), np.int64),
    )
    out = np.zeros(len(values) + 64, np.int64)
    bits = mlw_writer.write(
        values, slices[first:], books, out, np.empty((3, mlw_writer.SLICE_ROOM), np.int64)
    )
    size = -(-(bits + _END_MARKER_BITS) // (8 * STREAM_ALIGNMENT)) * STREAM_ALIGNMENT
    words = out[: size // 4].astype("<u4")
    words[1:] |= (out[: size // 4 - 1] >> 32).astype("<u4")
    stream = words.view(np.uint8)
    stream[bits // 8] |= 0xFF << bits % 8 & 0xFF  # ones are both the end marker and the filling
    stream[bits // 8 + 1 :] = 0xFF
    return stream.tobytes()
