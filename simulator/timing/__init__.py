"""Cycles and bus beats from operations and a description alone."""

from simulator.timing.estimates import estimate, estimate_blocks
from simulator.timing.results import Activity, Beats, Bound, OpTiming, Timing, Unit
from simulator.timing.stream import run

__all__ = ["Activity", "Beats", "Bound", "OpTiming", "Timing", "Unit", "estimate", "estimate_blocks", "run"]
