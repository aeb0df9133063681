"""A partitioned and lowered module becomes a Program."""

from collections.abc import Iterator
from typing import NamedTuple

from codegen.graph import Function, Module, Node, Tensor
from codegen.program import NPU_OPERATOR, Location, NpuSection, Origin, Program, Written
from codegen.schedule.finalist import Code, Finalist
from codegen.schedule.groups import Groups, Homes
from codegen.schedule.order import timelines
from codegen.schedule.plan import Plan, allocate
from codegen.schedule.search import Progress, Search
from codegen.schedule.steps import Network, Sources, Stage, network_of
from codegen.scheduled import Load, ScheduledOp
from simulator import timing
from simulator.config.description import Config
from simulator.errors import CheckFailed
from simulator.isa import payload
from simulator.isa.decoder import decode
from simulator.isa.encoder import encode
from simulator.isa.ops import ARENA_REGION, CACHE_REGION

_PARETO_POINTS = 12


class Trade(NamedTuple):
    """A schedule, and the arguments for which `generate` gives it."""

    sram: int
    cycles: int
    optimise: str = "speed"
    budget: int | None = None


def generate(
    module: Module,
    config: Config,
    optimise: str = "speed",
    sram: int | None = None,
    progress: Progress | None = None,
    sources: Sources | None = None,
) -> Program:
    """`module` is used up. Raises CheckFailed if no schedule fits the memories."""
    network = _network(module, config, sources or {})
    placement = config.placement
    limits = [limit for limit in (sram, config.port(placement.cache).size) if limit is not None]
    budget = min(limits, default=None)
    if config.npu is None or not network.steps:
        plan = _host_plan(network)
        _require(plan, config.port(placement.arena).size if placement.has_cache else budget)
        return _program(module, config, plan, None)

    search = Search(network, config, config.npu, progress or _quietly)
    best = _best(search, optimise, budget)
    if placement.has_cache and not _fits(
        best.plan.top(ARENA_REGION), arena := config.port(placement.arena).size
    ):
        best = search.smallest()
        _require(best.plan, arena)
    return _program(module, config, best.plan, best)


def pareto(module: Module, config: Config, progress: Progress | None = None) -> list[Trade]:
    """The schedules that no other beats in both SRAM and cycles, the smallest first."""
    network = _network(module, config, {})
    if config.npu is None or not network.steps:
        return [Trade(0 if config.placement.has_cache else _host_plan(network).sram, 0)]
    search = Search(network, config, config.npu, progress or _quietly)
    fastest = _best(search, "speed", config.port(config.placement.cache).size)
    least = 0 if search.has_cache else search.leanest.sram
    points = [Trade(fastest.sram, _as_encoded(fastest)), Trade(least, _as_encoded(search.smallest()), "size")]
    start = max(least, fastest.sram // 64, 1)
    for index in range(1, _PARETO_POINTS - 1):
        budget = int(start * (fastest.sram / start) ** (index / (_PARETO_POINTS - 1)))
        if found := search.within(budget):
            points.append(Trade(found.sram, _as_encoded(found), budget=budget))
    front: list[Trade] = []
    for point in sorted(points, key=lambda point: (point.sram, point.cycles)):
        if not front or point.cycles < front[-1].cycles:
            front.append(point)
    return front


def _as_encoded(finalist: Finalist) -> int:
    """The cycles of the file. Fetching commands takes time, and the search only guesses their lengths."""
    npu, config = finalist.costs.npu, finalist.costs.config
    streams = (decode(encode(code.ops, npu), npu) for code in finalist.code.values())
    return sum(timing.run(ops, config).cycles for ops in streams)


def _quietly(message: str) -> None:
    pass


def _network(module: Module, config: Config, sources: Sources) -> Network:
    module.main.nodes = [inner for node in module.main.nodes for inner in _flattened(node)]
    return network_of(module, config.npu, sources)


def _flattened(node: Node) -> list[Node]:
    """The nodes of a function that the CPU runs take the place of its call."""
    if node.op != "call" or node.attrs["callee"].target == "npu":
        return [node]
    callee: Function = node.attrs["callee"]
    outside = dict(zip(callee.inputs + callee.outputs, node.operands + node.outputs, strict=True))
    callee.substitute(outside)
    for inner in callee.nodes:
        inner.outputs = [outside.get(tensor, tensor) for tensor in inner.outputs]
    return callee.nodes


def _best(search: Search, optimise: str, budget: int | None) -> Finalist:
    if optimise == "speed":
        found = search.fastest() if budget is None else search.within(budget)
        if found:
            return found
    _require(search.leanest, None if search.has_cache else budget)
    return search.smallest()


def _host_plan(network: Network) -> Plan:
    groups = Groups(timelines(network)[0], Homes(), {})
    return allocate(
        groups, groups.singles, {buffer: groups.homes.whole(buffer) for buffer in groups.timeline.first}
    )


def _fits(size: int, budget: int | None) -> bool:
    return budget is None or size <= budget


def _require(plan: Plan, budget: int | None) -> None:
    if budget is None or plan.sram <= budget:
        return
    peak = max(plan.groups, key=lambda group: group.memory, default=None)
    layers = sorted({layer for p in (peak.positions if peak else ()) for layer in plan.timeline.layers(p)})
    where = "its inputs" if not layers else f"layer {layers[0]}"
    if len(layers) > 1:
        where += f" (striped together with those up to {layers[-1]})"
    raise CheckFailed(
        f"the network does not fit in {budget} bytes: {plan.sram - budget} bytes are missing at its peak, "
        f"{where}. The smallest budget that works is {plan.sram} bytes"
    )


def _program(module: Module, config: Config, plan: Plan, best: Finalist | None) -> Program:
    cached = plan.homes.sram_region == CACHE_REGION
    arena = best.sram if best and not cached else plan.top(ARENA_REGION)
    cache = best.sram if best and cached else 0
    offsets = {buffer.tensor: storage.address for buffer, storage in plan.storages.items() if buffer.shared}

    def node_of(stage: Stage) -> Node:
        if stage.steps is None or best is None:
            return stage.node
        code, node = best.code[stage], stage.node
        section = NpuSection(
            payload.build(encode(code.ops, best.costs.npu), best.costs.npu), code.constants, arena, cache,
            _locations(node.operands, offsets), _locations(node.outputs, offsets), tuple(_origins(code)),
        )  # fmt: skip
        return Node(NPU_OPERATOR, node.inputs, node.outputs, {"section": section}, node.layers)

    module.main.nodes = [node_of(stage) for stage in plan.timeline.network.stages if stage.steps != []]
    module.functions = list(dict.fromkeys(_reachable(module.main)))
    program = Program(module, offsets, arena, cache, config)
    if plan.sram > plan.bound:
        program.notes.append(
            f"the feature maps take {plan.sram:,} bytes, "
            f"{plan.sram - plan.bound:,} more than the most that are alive at once"
        )
    return program


def _reachable(function: Function) -> Iterator[Function]:
    found, waiting = {function}, [function]
    while waiting:
        yield (function := waiting.pop(0))
        waiting += [
            f for f in dict.fromkeys(f for node in function.nodes for f in node.functions) if f not in found
        ]
        found.update(waiting)


def _locations(tensors: list[Tensor], offsets: dict[Tensor, int]) -> tuple[Location, ...]:
    return tuple(Location(ARENA_REGION, offsets[tensor]) for tensor in tensors)


def _origins(code: Code) -> Iterator[Origin]:
    for item in code.section.items:
        yield Origin(item.step.layers, None if isinstance(item, Load) else _written(item))


def _written(op: ScheduledOp) -> Written | None:
    written, form = op.step.written, op.blocking.form
    if written is None:
        return None
    stride_y, stride_x, stride_c = written.strides
    offset, width = (
        written.offset + op.rows.start * stride_y + op.channels.start * stride_c,
        op.step.output.shape.width,
    )
    if form.transposed:
        stride_y, stride_x = stride_x, stride_y
    elif form.joined_rows > 1:
        if width > 1 and stride_y != width * stride_x:
            return None
        stride_y, stride_x = stride_y * form.joined_rows, stride_y // width
    return written._replace(offset=offset, strides=(stride_y, stride_x, stride_c))
