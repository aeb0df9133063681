"""The ladder: a fixed set of budgets, so that more SRAM can never give a slower schedule.

A search within one budget is a heuristic, and may by chance do worse than within a smaller one. So only the
rungs of a ladder are ever searched, each with a result that depends on nothing but the rung. The answer for a
budget is the fastest of the rungs at or below it. A larger budget chooses among more of the same schedules.
The balanced goal has two fixed budgets of its own, which are searched more quickly and are not rungs.
"""

from collections.abc import Iterator

from macloom_codegen.emit.scheduled import ALIGNMENT
from macloom_codegen.schedule.search.schedules import Schedule
from macloom_codegen.schedule.search.search import Search
from macloom_simulator.support.integers import round_up

_NEGLIGIBLE = 1.003  # fewer cycles by less than this factor do not justify more SRAM
_LITTLE_FLASH = 1.01  # unless saving the SRAM takes more flash than this factor
_WORTH_SAVING = 4096  # bytes of SRAM, for which the balanced goal tries a second budget
_LEAST_LUCK = 0.015  # of its cycles, by which a rung of even a large network may be unlucky
_MANY_STEPS = 200  # a network with more has half as many rungs, and one with twice that a quarter


def fastest(search: Search, budget: int | None) -> Schedule | None:
    """The fastest schedule within a budget, or None if none fits.

    It goes down the ladder until a rung is slower than the best by more than bad luck explains, since lower
    ones will be slower still. An unlucky choice loses at most about the time of a layer or two.
    The balanced goal's schedule competes too, wherever whole feature maps fit.
    """
    luck = max(1.5 / max(search.layers, 1), _LEAST_LUCK)
    found: dict[Schedule, int] = {}
    for schedule in _downwards(search, budget):
        found[schedule] = search.cycles(schedule)
        if found[schedule] > min(found.values()) * (1 + luck):
            break
    if budget is None or budget >= search.whole_sram():
        schedule = balanced(search)
        if budget is None or schedule.sram <= budget:
            found[schedule] = search.cycles(schedule)
    return _thriftiest(found) if found else None


def balanced(search: Search) -> Schedule:
    """The schedule with modest room for weights, or with less still if that is as fast."""
    roomy, tight = search.modest_budgets()
    first = search.modest(roomy)
    second = search.modest(tight) if first.sram - tight >= _WORTH_SAVING else None
    return _thriftiest({each: search.cycles(each) for each in (first, second)}) if second else first


def _thriftiest(found: dict[Schedule, int]) -> Schedule:
    """The schedule with the least SRAM, among those whose cycles are the fewest or negligibly more."""
    best = min(found, key=found.__getitem__)
    good = [
        each
        for each, cycles in found.items()
        if cycles <= found[best] * _NEGLIGIBLE
        and each.needs.constants <= best.needs.constants * _LITTLE_FLASH
    ]
    return min(good, key=lambda each: (each.sram, found[each]))


def rung_below(search: Search, budget: int) -> int:
    """The highest of the evenly spaced rungs at or below a budget. It may be too low for any schedule.

    Rungs are round numbers, eight to each doubling, or fewer where a large network takes long to search.
    They are closer where a little room counts for much: just above the least SRAM, and just above what whole
    feature maps need.
    """
    while budget % _spacing(search, budget):
        budget -= (budget - 1) % _finest(budget) + 1
    return budget


def _rung_above(search: Search, budget: int) -> int:
    while budget % _spacing(search, budget):
        budget = round_up(budget + 1, _finest(budget))
    return budget


def _finest(budget: int) -> int:
    """The least spacing that rungs near this budget can have."""
    return max(_power_below(budget) // 32, ALIGNMENT)


def _spacing(search: Search, budget: int) -> int:
    """The power of two that a rung near this budget is a multiple of."""
    spacing, whole = _power_below(budget) // 8 << min(search.steps // _MANY_STEPS, 2), search.whole_sram()
    if budget >= whole * 3 // 2:
        return max(spacing, ALIGNMENT)
    least = search.least_sram()
    if budget < least * 9 // 8 or whole <= budget < whole * 9 // 8:
        spacing //= 4
    elif budget < least * 3 // 2:
        spacing //= 2
    return max(spacing, ALIGNMENT if least else _power_below(whole) // 64, ALIGNMENT)  # a cache may be empty


def _power_below(number: int) -> int:
    return 1 << max(number.bit_length() - 1, 0)


def _downwards(search: Search, budget: int | None) -> Iterator[Schedule]:
    """The schedule of each rung within a budget that has one, the highest first.

    The top rung is the SRAM that a search takes when it has no limit, and the lowest is the least that works.
    """
    top = search.unlimited()
    if budget is None or budget >= top.sram:
        yield top
        budget = top.sram - 1
    elif budget < (above := _rung_above(search, budget)) < top.sram:
        schedule = search.within(above)
        if schedule and schedule.sram <= budget:  # it may need less than its rung allows
            yield schedule
    while budget > 0 and (budget > search.whole_sram() or budget > search.least_sram()):
        rung = rung_below(search, budget)
        if rung <= search.whole_sram() and rung <= search.least_sram():
            break
        if schedule := search.within(rung):
            yield schedule
        budget = rung - 1
    if budget >= search.least_sram():
        yield search.smallest()
