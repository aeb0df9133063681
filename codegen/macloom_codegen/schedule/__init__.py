"""The scheduler: what the NPU computes when, and where each byte lies meanwhile.

`Scheduler` is the way in. It takes what `network_of` makes of a lowered module, and gives a
`Schedule`, which `listing` prints. docs/internals/scheduler.md works through an example.

The vocabulary:

    step        one computing primitive or one chain, with its operands as strided places in buffers
    buffer      the storage of a tensor, and of all its views
    segment     a node of the final graph: a host operator, or an NPU section with its steps
    hand-over   a segment that stands for the runtime's copying into or out of a subgraph
    timeline    one order of all steps and host operators; a position is an index into it
    box         the rows and channels of a step's output that one kernel computes
    stripe      a box of some rows; a slice is a box of some channels
    blocking    how the hardware runs a box: the shape of its blocks, its form and the order of its weights
    cascade     consecutive steps that take turns, a stripe each, in rounds
    ring        a rolling buffer: the few rows of a buffer that a cascade needs at one time
    group       a cascade, or one step or host operator that runs whole
    overlap     a group's result written over a source that the group is the last to read
    lineage     buffers that take over each other's memory in turn, by overlaps
    extent      the part of a buffer that is in use at one position
    plan        a timeline cut into groups, with a layout and an address for every buffer
    budget      the SRAM for feature maps and weights together; a limit is the part for feature maps
    buffering   copying weights from the constants to SRAM, by a load, before a kernel reads them
    tactic      how one group gets its weights
    schedule    a plan and its tactics, worked out to the last kernel and load
    rung        one of the fixed budgets that are searched

The stages, in order:

    1  network/steps.py         primitives become steps over buffers (subgraphs.py, copies.py, geometry.py)
    2  network/order.py         a few timelines that keep little memory alive
    3  cascades/groups.py       every possible group, and the SRAM that it needs (with cascade.py)
    4  cascades/grouping.py     the groups with the lowest peak, or the fewest cycles within a limit
    5  memory/layouts.py        NHWC or bricks, for each buffer
    6  memory/plan.py           addresses (with addresses.py, packing.py, lineages.py and extents.py)
    7  operations/tactics.py    a tactic for each group
    8  operations/section.py    boxes (tiling.py), loads (prefetch.py), and the command stream

For one budget, search/planner.py repeats stages 3 to 6 to find a few promising plans, and search/search.py
takes those through the rest and keeps the best. search/ladder.py chooses among budgets, and search/budgets.py
holds the result to the memories. Stages 4 to 8 go by the quick estimates of costs/.

Each folder imports only those before it: network, costs, cascades, memory, operations, search. All that the
scheduler knows of a family of NPUs comes through `targets.target.Target`.
"""

from macloom_codegen.schedule.listing import listing
from macloom_codegen.schedule.network.interface import constrain_interface
from macloom_codegen.schedule.network.steps import Network, Segment, Sources, network_of
from macloom_codegen.schedule.operations.section import SectionCode
from macloom_codegen.schedule.search.budgets import ParetoPoint, Scheduler
from macloom_codegen.schedule.search.schedules import Schedule
from macloom_codegen.schedule.search.search import Progress

__all__ = [
    "Network",
    "ParetoPoint",
    "Progress",
    "Schedule",
    "Scheduler",
    "SectionCode",
    "Segment",
    "Sources",
    "constrain_interface",
    "listing",
    "network_of",
]
