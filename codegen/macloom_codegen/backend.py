"""The back end: a partitioned and lowered module is scheduled, and becomes a Program."""

from collections.abc import Callable, Iterator

from macloom_codegen.conventions import USUAL, Conventions
from macloom_codegen.emit.scheduled import Load, ScheduledOp
from macloom_codegen.graph import Function, Module, Node, Tensor
from macloom_codegen.graph.calls import in_use
from macloom_codegen.graph.primitives import Primitive
from macloom_codegen.passes.npu.inline_indices import places_of
from macloom_codegen.program import NPU_OPERATOR, Location, NpuSection, Origin, Program, Written
from macloom_codegen.schedule import (
    Network,
    ParetoPoint,
    Progress,
    Schedule,
    Scheduler,
    SectionCode,
    Segment,
    Sources,
    constrain_interface,
    listing,
    network_of,
)
from macloom_codegen.targets.families import target_for
from macloom_codegen.targets.target import Target
from macloom_simulator.config.description import Config
from macloom_simulator.isa import payload
from macloom_simulator.isa.ops import ARENA_REGION

_WORTH_A_NOTE = 32 * 1024  # bytes of buffered weights


def generate(
    module: Module,
    config: Config,
    optimise: str = "speed",
    sram: int | None = None,
    progress: Progress | None = None,
    sources: Sources | None = None,
    dump_schedule: Callable[[str], None] | None = None,
    conventions: Conventions = USUAL,
    take_front: Callable[[list[ParetoPoint]], None] | None = None,
) -> Program:
    """The Program of a module, which is used up. Raises CheckFailed if no schedule fits the memories.

    `dump_schedule` is given the listing of the schedule that is chosen, and `take_front` the Pareto front.
    """
    target = target_for(config.npu, conventions.conservative) if config.npu else None
    network = _network(module, config, target, sources or {}, conventions)
    constrain_interface(network, conventions)
    scheduler = Scheduler(network, config, target, progress)
    best = scheduler.best(optimise, sram)
    if take_front:
        take_front(scheduler.front())
    if dump_schedule:
        dump_schedule(listing(best))
    program = _program(module, config, best, conventions)
    has_limit = sram is not None or config.port(config.placement.cache).size is not None
    program.notes += _notes(best, is_unlimited=optimise == "speed" and not has_limit)
    return program


def _network(
    module: Module, config: Config, target: Target | None, sources: Sources, conventions: Conventions
) -> Network:
    """Flatten the module's functions, and return the scheduler's view of them."""
    for function in module.functions:
        function.nodes = [inner for node in function.nodes for inner in _flattened(node)]
    module.functions = in_use(module)
    sections = [node.attrs["callee"] for node in module.nodes() if node.op == "call" and target]
    places = {section: places_of(section) for section in sections}
    return network_of(module, places, sources, config, target, conventions.state_regions)


def _flattened(node: Node) -> list[Node]:
    """The nodes that take the place of one: itself, or the body of a function that it calls on the CPU."""
    if node.op != "call" or node.attrs["callee"].target == "npu":
        return [node]
    callee: Function = node.attrs["callee"]
    outside = dict(zip(callee.inputs + callee.outputs, node.operands + node.outputs, strict=True))
    callee.substitute(outside)
    for inner in callee.nodes:
        inner.outputs = [outside.get(tensor, tensor) for tensor in inner.outputs]
    return callee.nodes


def _program(module: Module, config: Config, best: Schedule, conventions: Conventions) -> Program:
    """The module with an NPU operator for each section, and with the schedule's offsets in the arena."""
    plan, cache = best.plan, best.needs.cache
    arena = best.needs.arena - plan.timeline.network.state_bytes
    offsets = {
        buffer.tensor: storage.address
        for buffer, storage in plan.storages.items()
        if buffer.shared and not buffer.home
    }

    def node_of(segment: Segment) -> Node:
        if segment.steps is None or config.npu is None:
            return segment.node
        code, node = best.sections[segment], segment.node
        commands = payload.build(code.commands.words, config.npu)
        if conventions.cop2:
            commands = payload.as_cop2(commands, cache, conventions.separate_io)
        places = {b.tensor: b.home or Location(ARENA_REGION, offsets[b.tensor]) for b in segment.buffers}
        holders = [tensor for tensor in node.operands if tensor.is_variable]
        regions = conventions.state_regions
        places |= {holder: Location(region, 0) for holder, region in zip(holders, regions, strict=False)}
        section = NpuSection(
            commands, code.constants.content, arena, cache,
            _locations(node.operands, places), _locations(node.outputs, places), tuple(_origins(code)),
        )  # fmt: skip
        return Node(NPU_OPERATOR, node.inputs, node.outputs, {"section": section}, node.layers)

    segments = plan.timeline.network.segments
    for function in {segment.function for segment in segments if segment.function}:
        function.nodes = []
    for segment in segments:
        if segment.function and segment.steps != []:
            segment.function.nodes.append(node_of(segment))
    module.functions = in_use(module)
    return Program(module, offsets, arena, cache, config)


def _notes(best: Schedule, is_unlimited: bool) -> Iterator[str]:
    """What the user should know about SRAM that a schedule takes beyond its live feature maps."""
    feature_maps, peak = best.plan.sram, best.plan.peak
    if feature_maps > peak:
        yield (
            f"the feature maps take {feature_maps:,} bytes, "
            f"{feature_maps - peak:,} more than the most that are alive at once"
        )
    if is_unlimited and best.sram - feature_maps > max(feature_maps // 2, _WORTH_A_NOTE):
        yield (
            f"{best.sram - feature_maps:,} bytes of the SRAM hold weights that are loaded early. "
            "--sram sets a budget, and --pareto shows what each one costs"
        )


def _locations(tensors: list[Tensor], places: dict[Tensor, Location]) -> tuple[Location, ...]:
    return tuple(places[tensor] for tensor in tensors)


def _origins(code: SectionCode) -> Iterator[Origin]:
    for item in code.items:
        if isinstance(item, Load) or item.step.op == Primitive.GATHER:
            yield Origin(item.step.layers)
        else:
            yield from (Origin(link.step.layers, _written(link)) for link in item.links)


def _written(op: ScheduledOp) -> Written | None:
    """The elements of a source tensor that a kernel writes, in its own form, if strides can describe them."""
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
    elif form.joined_columns > 1:
        depth = len(op.channels)
        if depth > 1 and stride_x != depth * stride_c:
            return None
        stride_x, stride_c = stride_x * form.joined_columns, stride_x // depth
    elif form.joined_rows > 1:
        if width > 1 and stride_y != width * stride_x:
            return None
        stride_y, stride_x = stride_y * form.joined_rows, stride_y // width
    return written._replace(offset=offset, strides=(stride_y, stride_x, stride_c))
