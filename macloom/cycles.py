"""How long the NPU takes over one inference of a program."""

from collections import Counter
from dataclasses import dataclass

from codegen.program import Program
from simulator import timing
from simulator.config import Config
from simulator.isa import payload
from simulator.isa.decoder import decode


@dataclass(frozen=True)
class Profile:
    """One inference on the NPU. Host operators are not timed."""

    cycles: int  # in which the NPU is active
    seconds: float
    counters: dict[str, int]  # by the names of the PMU's events


def section_timings(program: Program, config: Config) -> list[timing.Timing]:
    if config.npu is None:
        return []
    streams = (decode(payload.parse(section.payload).words, config.npu) for section in program.sections)
    return [timing.run(ops, config) for ops in streams]


def profile(program: Program, config: Config) -> Profile:
    timings = section_timings(program, config)
    counters: Counter[str] = Counter()
    for section in timings:
        counters.update(section.counters)
    cycles = sum(section.cycles for section in timings)
    return Profile(cycles, cycles / config.npu.clock if config.npu else 0.0, dict(counters))
