"""For each group, whether its weights are buffered, and in which slices."""

from collections import Counter
from typing import NamedTuple

from macloom_codegen.schedule.cascades.groups import Group
from macloom_codegen.schedule.costs.blocks import BlockSearch
from macloom_codegen.schedule.costs.buffering import Buffering, Outlook
from macloom_codegen.schedule.costs.room import Room
from macloom_codegen.schedule.costs.weight_sizes import WeightSizes
from macloom_codegen.schedule.memory.plan import MemoryPlan

_LOOKAHEAD = 12  # groups whose weights count as upcoming


class Tactic(NamedTuple):
    """How one group gets its weights.

    `Tactic(buffered=True, depth=64)` cuts 160 channels into slices of 64, 64 and 32, and loads the weights of
    each into SRAM before its kernel.
    """

    buffered: bool = False  # in a cascade, for as many steps as there is room for
    depth: int = 0  # of each slice; 0 for all channels at once


def choose_tactics(
    plan: MemoryPlan, budget: int, blocks: BlockSearch, sizes: WeightSizes, buffering: Buffering
) -> dict[Group, Tactic]:
    """The tactic of each group that the NPU runs, in order.

    A step's best slicing depends on how far the loads have got ahead of the kernels. Each group uses up its
    own weights, and lets the port load for as long as it runs, into the room that it does not need itself.
    """
    timeline, region = plan.timeline, plan.placement.sram_region
    members = [[step for step in timeline.steps[g.start : g.stop] if step] for g in plan.groups]
    weight_bytes = [sum(map(sizes.of, steps)) for steps in members]
    computing = [sum(blocks.step_cycles(s, plan.storages_of(s), region) for s in steps) for steps in members]
    # How far ahead the loads must be at each group, for the port to keep up with all the later ones.
    wanted = [0.0] * (len(members) + 1)
    for index in reversed(range(len(members))):
        behind = wanted[index + 1] + weight_bytes[index] - computing[index] / buffering.per_byte
        wanted[index] = max(behind, 0) if members[index] else 0

    tactics, users = {}, Counter(sizes.original(step) for steps in members for step in steps)
    ahead = 0.0  # bytes of weights that could have been loaded by now
    for index, group in enumerate(plan.groups):
        step, room, size = timeline.steps[group.start], budget - group.memory, weight_bytes[index]
        if step is None:  # a host operator, across which nothing is loaded
            ahead = 0.0
            continue
        ahead, cycles, held = min(ahead, room), computing[index], size
        tactics[group] = Tactic(buffered=size > 0)
        if size and not group.cascade:
            first, lead = index, 0.0  # the groups during which its weights would be loaded early
            while first and lead <= min(ahead, size) * buffering.per_byte:
                first -= 1
                lead += computing[first]
            outlook = Outlook(
                room=Room.around(plan.taken[index], budget),
                early_room=Room.around(set().union(*plan.taken[first : index + 1]), budget),
                ahead=ahead,
                upcoming=sum(weight_bytes[index + 1 : index + 1 + _LOOKAHEAD]),
                falls_behind=wanted[index + 1] > ahead - size,
                is_shared=users[sizes.original(step)] > 1,
            )
            depth, buffered, cycles, size = buffering.slicing(step, plan.storages_of(step), outlook)
            tactics[group], held = Tactic(buffered, depth), sizes.of(step, depth) * buffered
        ahead = max(min(ahead - size + cycles / buffering.per_byte, room - held), 0)
    return tactics
