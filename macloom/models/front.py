"""The schedules of one network that no other beats in both SRAM and cycles."""

from dataclasses import dataclass
from typing import Any

from macloom.models.compiling import Goal, compile_source
from macloom.models.executable import Executable
from macloom.models.loading import Loaded
from macloom_codegen.conventions import Conventions
from macloom_codegen.schedule import ParetoPoint
from macloom_simulator.config import Config


@dataclass(frozen=True)
class ParetoRow:
    """A point of the front, with the goal and the budget that compile it."""

    sram_bytes: int
    cycles: int
    options: str  # of `macloom compile`
    optimise: str  # these two are the arguments of `macloom.compile`
    sram: int | None


def compile_with_front(
    source: Loaded, config: Config, optimise: Goal, sram: str | None, conventions: Conventions, **options: Any
) -> tuple[Executable, list[ParetoRow]]:
    """What `compile_source` gives, and from the same search the front, the least SRAM first."""
    points: list[ParetoPoint] = []
    executable = compile_source(
        source, config, optimise, sram, conventions=conventions, take_front=points.extend, **options
    )
    kept = " --conservative" if conventions.conservative else ""
    return executable, [
        ParetoRow(
            each.sram,
            each.cycles,
            (f"--optimise {each.optimise}" if each.budget is None else f"--sram {each.budget}") + kept,
            each.optimise,
            each.budget,
        )
        for each in points
    ]
