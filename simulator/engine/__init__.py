"""Executing a command stream. Importing this imports numba.

memory, views   resolve and check every address
provenance      finds the constants behind each weight stream
plan            turns each operation into steps
kernels         the routines that steps call, and the numba loop that walks them
"""

from simulator.engine.engine import Engine
from simulator.engine.memory import new_region

__all__ = ["Engine", "new_region"]
