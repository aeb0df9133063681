"""Where slices begin, and how each is coded: a shortest path through the weights.

Several tracks run side by side, each offering one codebook at a time: fitted to the whole stream or to a window
of it, with zero runs or without. A state is a track and a coding. Staying in a state costs the lengths of the
codes, and moving to another costs a slice header, and the palette too if the codebook differs.
"""

import numpy as np

from codegen.weights.codebook import (
    CODINGS,
    FIXED,
    HAS_RUNS,
    IMPOSSIBLE,
    RICE_LENGTHS,
    Integers,
    choose,
    fixed_codes,
    fixed_width,
    header_bits,
    list_codes,
    same_book,
)
from simulator.isa.mlw import CODES
from simulator.jit import kernel

WHOLE = 1 << 30
# Each track's window, and the divisor of its zero runs (-1: none). Track 0 keeps the plain codebook.
TRACKS = np.array([(WHOLE, -1), (WHOLE, -1), (WHOLE, 0), (WHOLE, 2)])
TRACK_COUNT = len(TRACKS)
LANES = 16  # codings of a track, rounded up for the vector unit
STATES = TRACK_COUNT * LANES
STEP = 8  # weights between the places where a slice may begin
SEGMENT = 1 << 18

_EIGHTHS = 8  # costs are in eighths of a bit, since a zero in a run takes a fraction of one
_SLICE_BITS = 23 + 6  # the header, and on average half a chunk of filling
_RUN_FILLING_BITS = 6
# A path is one integer: its cost, the step at which its last slice began, and that slice's coding.
_START_SHIFT, _COST_SHIFT = 4, 24
_UNREACHED = 1 << 60


@kernel
def plan(
    values: Integers, books: Integers, costs: Integers, trail: Integers, slices: Integers, work: Integers
) -> int:
    """Fill the end of `slices` with rows (stop, codebook, coding). Returns the first such row.

    `books[0]` is given. `trail[step, track]` is the best path that ends there, then the index of its codebook.
    """
    paths, held, palette_costs, ends, spent = work[8], work[9], work[10], work[11], work[12]
    steps = (len(values) + STEP - 1) // STEP
    book_count = 1
    for track in range(TRACK_COUNT):
        held[track], ends[track] = -1, _UNREACHED
    best = 0
    for step in range(steps):
        start = step * STEP
        if start % 64 == 0:
            for track in range(TRACK_COUNT):
                window, run_bits = TRACKS[track, 0], TRACKS[track, 1]
                if start & (window - 1) == 0:
                    counts = work[7]
                    for value in range(CODES):
                        counts[value] = 0
                    for position in range(start, min(start + window, len(values))):
                        counts[values[position]] += 1
                    index = book_count if track else 0
                    if track:
                        choose(counts, int(run_bits >= 0), books[index], work)
                    if held[track] < 0 or not same_book(books[index], books[held[track]]):
                        book_count += track > 0
                        held[track], ends[track] = index, _UNREACHED
                        palette_costs[track] = header_bits(books[index]) * _EIGHTHS << _COST_SHIFT
                        for lane in range(LANES):
                            paths[track * LANES + lane] = _UNREACHED
                    _price(books[held[track]], run_bits, counts, costs, track, work[0])

        for state in range(STATES):
            spent[state] = 0
        for position in range(start, min(start + STEP, len(values))):
            value = np.uint64(values[position])
            for state in range(STATES):
                spent[state] += costs[value, state]
        following = _UNREACHED
        for track in range(TRACK_COUNT):
            entry = min(ends[track], best + palette_costs[track]) >> _COST_SHIFT
            entry += (_SLICE_BITS + _RUN_FILLING_BITS * (TRACKS[track, 1] >= 0)) * _EIGHTHS
            entry = entry << _COST_SHIFT | step << _START_SHIFT
            least = _UNREACHED
            for lane in range(LANES):
                state = np.uint64(track * LANES + lane)
                path = min(paths[state], entry + lane) + (spent[state] << _COST_SHIFT)
                paths[state] = path
                least = min(least, path)
            ends[track] = trail[step, track] = least
            trail[step, TRACK_COUNT + track] = held[track]
            following = min(following, least)
        best = following

    row, step, book = len(slices), steps, -1
    while step:
        row -= 1
        least = _UNREACHED
        for track in range(TRACK_COUNT):
            path, index = trail[step - 1, track], trail[step - 1, TRACK_COUNT + track]
            if book >= 0 and index != book:
                path += header_bits(books[book]) * _EIGHTHS << _COST_SHIFT
            if path < least:
                least, slices[row, 1] = path, index
        slices[row, 0], slices[row, 2] = min(step * STEP, len(values)), least & (LANES - 1)
        step, book = (least & ((1 << _COST_SHIFT) - 1)) >> _START_SHIFT, slices[row, 1]
    return row


@kernel
def _price(
    book: Integers, run_bits: int, counts: Integers, costs: Integers, track: int, codes: Integers
) -> None:
    """What each value that occurs costs in the states of a track."""
    list_codes(book, codes)
    width, narrow = fixed_width(book), fixed_codes(book)
    per_zero = _EIGHTHS >> max(run_bits, 0)
    # A run's quotient is rounded down, which on average gives back half of what its remainder was charged.
    per_run = (1 + run_bits) * _EIGHTHS - (_EIGHTHS - per_zero) // 2 if book[HAS_RUNS] else 0
    for value in range(CODES):
        if counts[value]:
            code, own = codes[value], costs[value, track * LANES :]
            for coding in range(FIXED):
                own[coding] = RICE_LENGTHS[code, coding] * _EIGHTHS + per_run
            own[FIXED] = (width if code < narrow else IMPOSSIBLE) * _EIGHTHS + per_run
            for coding in range(CODINGS, LANES):
                own[coding] = IMPOSSIBLE * _EIGHTHS
    if book[HAS_RUNS]:
        for coding in range(CODINGS):
            costs[0, track * LANES + coding] = per_zero
