"""A schedule as text, for people to read. Ranges are half-open, as Python's slices are."""

from collections.abc import Iterator

from macloom_codegen.emit.scheduled import Blocking, Buffer, Load, ScheduledOp
from macloom_codegen.schedule.cascades.groups import Group
from macloom_codegen.schedule.memory.plan import MemoryPlan
from macloom_codegen.schedule.search.schedules import Schedule
from macloom_simulator.isa.ops import ARENA_REGION, CACHE_REGION, CONSTANTS_REGION

_REGIONS = {CONSTANTS_REGION: "constants", ARENA_REGION: "arena", CACHE_REGION: "cache"}


def listing(schedule: Schedule) -> str:
    """The buffers, the groups, and each section's kernels and loads. `@3` is position 3 of the timeline."""
    plan, needs = schedule.plan, schedule.needs
    names = {buffer: f"b{index}" for index, buffer in enumerate(plan.storages)}
    positions = {step: position for position, step in enumerate(plan.timeline.steps) if step}
    lines = [f"arena {needs.arena}, cache {needs.cache}, constants and commands {needs.constants} bytes"]
    lines += ["", "buffers", *(f"  {name}  {_buffer(buffer, plan)}" for buffer, name in names.items())]
    lines += ["", "groups", *(line for group in plan.groups for line in _group(group, plan, names))]
    for number, code in enumerate(schedule.sections.values()):
        lines += ["", f"section {number}"]
        for item in code.items:
            lines.append(
                f"  @{positions[item.step]}  {_load(item) if isinstance(item, Load) else _kernel(item)}"
            )
    return "\n".join(lines) + "\n"


def _buffer(buffer: Buffer, plan: MemoryPlan) -> str:
    storage = plan.storages[buffer]
    parts = [
        _bytes(storage.region, storage.address, storage.size(buffer)),
        f"alive @{_range(plan.lives[buffer])}",
        storage.arrangement.value,
    ]
    if storage.ring:
        parts.append(f"ring of {storage.ring} of its {buffer.rows} rows")
    if buffer in plan.extents:
        parts.append("used piece by piece")
    return f"{', '.join(parts)}  ({buffer.tensor.name})"


def _group(group: Group, plan: MemoryPlan, names: dict[Buffer, str]) -> Iterator[str]:
    timeline, cascade = plan.timeline, group.cascade
    kind = "whole" if timeline.steps[group.start] else "on the host"
    if cascade:
        kind = "cascade upwards" if cascade.upward else "cascade downwards"
    heading = f"  {kind}, {plan.in_use(group)} bytes of SRAM"
    if group.overlap:
        heading += f", {names[group.overlap.result]} may overwrite {names[group.overlap.source]}"
    yield heading
    for position in group.positions:
        if step := timeline.steps[position]:
            inputs = ", ".join(_name(access.buffer, names) for access in step.inputs)
            text = (
                f"{_name(step.output.buffer, names)} = {' | '.join(link.op for link in step.links)}({inputs})"
            )
        else:
            text = timeline.segments[position].node.op
        if cascade:
            rate, head_start, _, period = cascade.paces[position]
            text += f", rate {rate}, head start {head_start}" + f", period {period}" * (cascade.period > 1)
        layers = ", ".join(map(str, timeline.layers(position)))
        yield f"    @{position}  {text}" + (f"  ({layers})" if layers else "")


def _name(buffer: Buffer, names: dict[Buffer, str]) -> str:
    return names.get(buffer, "state" if buffer.home else "constant")


def _kernel(op: ScheduledOp) -> str:
    parts = [f"rows {_range(op.rows)}", f"channels {_range(op.channels)}", *_blocking(op.blocking)]
    if op.stream:
        parts.append(f"weights in {_bytes(op.stream.region, op.stream.address, op.stream.size)}")
    if op.step.table is not None:
        parts.append(f"table in slot {op.table_slot}")
    return ", ".join(parts)


def _blocking(blocking: Blocking) -> Iterator[str]:
    block, form = blocking.block, blocking.form
    yield f"block {block.height}x{block.width}x{block.depth}"
    if form.transposed:
        yield "transposed"
    if form.joined_rows > 1:
        yield f"{form.joined_rows} rows joined"
    if form.joined_columns > 1:
        yield f"{form.joined_columns} columns joined"


def _load(load: Load) -> str:
    target = f"slot {load.target}" if load.region is None else _bytes(load.region, load.target, load.length)
    return f"load {_bytes(CONSTANTS_REGION, load.source, load.length)} to {target}"


def _bytes(region: int, address: int, length: int) -> str:
    return f"{_REGIONS.get(region, f'region {region}')} {address}:{address + length}"


def _range(values: range) -> str:
    return f"{values.start}:{values.stop}"
