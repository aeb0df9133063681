"""A partitioned and lowered module becomes a network: steps and host operators over buffers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

from macloom_codegen.emit.scheduled import Access, Buffer, Step
from macloom_codegen.graph import Function, Module, Node, Tensor
from macloom_codegen.graph.calls import compiled_functions, entries
from macloom_codegen.graph.connections import Graph
from macloom_codegen.graph.ir import layers_of
from macloom_codegen.graph.primitives import (
    COMPUTING,
    Index,
    Primitive,
    piece_indices,
    view_index,
)
from macloom_codegen.graph.strided import Place, dense, is_dense, select
from macloom_codegen.lowering.decompose.bands import banded, is_global_average
from macloom_codegen.lowering.decompose.thin import gathered, is_thin
from macloom_codegen.program import Location, Written
from macloom_codegen.schedule.network.copies import Side, copy_steps
from macloom_codegen.schedule.network.geometry import settle_geometry
from macloom_codegen.schedule.network.plain_strides import with_plain_strides
from macloom_codegen.schedule.network.subgraphs import visits
from macloom_codegen.schedule.network.unrolled import with_joined_products
from macloom_codegen.state import STATE_REGIONS, Holding, held_bytes, holdings
from macloom_codegen.targets.steps import computing_step, upright
from macloom_codegen.targets.target import Target
from macloom_simulator.config.description import Config, Shape
from macloom_simulator.support.errors import Error

Sources = Mapping[Tensor, tuple[int, int]]  # the source layer and output that a tensor is
Places = Mapping[Function, Mapping[Tensor, Place]]  # where each section's tensors lie, views included
_Rewrite = Callable[[Node, Target, Graph], list[Node]]  # what may stand for a node, if anything


@dataclass(eq=False)
class Segment:
    """A node of the final graph: a host operator, or an NPU section with its steps."""

    node: Node
    buffers: list[Buffer]  # of its operands and results
    steps: list[Step] | None = None  # None for a host operator; empty for a section of views alone
    # Other steps for the same results, if there are any.
    faster: list[Step] | None = None  # which take more SRAM: gathered convolutions and joined products
    leaner: list[Step] | None = None  # which take more cycles: averages in bands
    function: Function | None = None  # that it is a node of; None for a hand-over, which is in none


@dataclass
class Network:
    """The scheduler's view of a module: its segments in order, and the buffers of its inputs and outputs."""

    segments: list[Segment]
    inputs: list[Buffer]
    outputs: list[Buffer]
    state_bytes: int = 0  # of the variables that the NPU keeps, which lie beside the arena

    @property
    def steps(self) -> list[Step]:
        return [step for segment in self.segments for step in segment.steps or ()]

    @property
    def host_constants(self) -> int:
        """The bytes of the constants that the host operators read."""
        operands = {x for segment in self.segments if segment.steps is None for x in segment.node.operands}
        return sum(tensor.value.nbytes for tensor in operands if tensor.is_constant)


class _Buffers(dict[Tensor, Buffer]):
    """The buffer of each tensor, made when it is first asked for."""

    def __missing__(self, tensor: Tensor) -> Buffer:
        self[tensor] = Buffer(tensor, tensor.nbytes)
        return self[tensor]

    def shared(self, tensors: list[Tensor]) -> list[Buffer]:
        """Mark the buffers of some tensors as seen by the host, and return them.

        Tensors that are not planned in the arena are left out. Variables are among those.
        """
        buffers = [
            self[tensor]
            for tensor in tensors
            if tensor.is_static and tensor.dtype != "resource" and not tensor.is_constant
            if not tensor.is_variable
        ]
        for buffer in buffers:
            buffer.shared = True
        return buffers


def network_of(
    module: Module,
    places: Places,
    sources: Sources,
    config: Config,
    target: Target | None,
    state_regions: Sequence[int] = STATE_REGIONS,
) -> Network:
    """The network of a module's compiled functions, in which every `call` is of an NPU section."""
    buffers, compiled = _Buffers(), compiled_functions(module)
    roots = [function for function in dict.fromkeys(entries(module).values()) if function in compiled]
    state: dict[Tensor, Holding] = {}
    for each in compiled:
        nodes = (x for n in each.nodes for x in (n.attrs["callee"].nodes if n.op == "call" else [n]))
        state |= holdings(nodes, (*each.inputs, *each.outputs))
    segments = []
    for node, function in visits(roots, compiled):
        if node.op == "call" and target is not None:
            segments.append(_section(node, places, sources, buffers, state, state_regions, config, target))
        else:
            segments.append(Segment(node, buffers.shared(node.operands + node.outputs)))
        segments[-1].function = function
    inputs, outputs = buffers.shared(roots[0].inputs), buffers.shared(roots[-1].outputs)
    network = Network(segments, inputs, outputs, held_bytes(holding.holder for holding in state.values()))
    others = (step for segment in segments for step in chain(segment.faster or (), segment.leaner or ()))
    settle_geometry(list(dict.fromkeys([*network.steps, *others])), target)
    return network


def _section(
    call: Node,
    places: Places,
    sources: Sources,
    buffers: _Buffers,
    state: Mapping[Tensor, Holding],
    regions: Sequence[int],
    config: Config,
    target: Target,
) -> Segment:
    """The segment of an NPU section. The holders of its variables become its first operands."""
    function: Function = call.attrs["callee"]
    outside = dict(zip(function.inputs + function.outputs, call.operands + call.outputs, strict=True))
    variables = {tensor: state[tensor] for tensor in function.tensors() if tensor in state}
    holders = list(dict.fromkeys(holding.holder for holding in variables.values()))
    if len(holders) > len(regions):
        raise Error(f"the NPU's variables need {len(holders)} regions, and the runtime has {len(regions)}")
    for variable, (holder, offset) in variables.items():  # each section has regions of its own
        home = Location(regions[holders.index(holder)], offset)
        buffers[variable] = Buffer(variable, variable.nbytes, shared=True, home=home)
    operands = [tensor for tensor in dict.fromkeys(holders + call.operands) if not tensor.is_constant]
    finder = _SourceFinder(
        function, {tensor: sources[outer] for tensor, outer in outside.items() if outer in sources}, sources
    )

    def side(tensor: Tensor) -> Side:
        place = places[function].get(tensor) or dense(tensor)  # a rewrite's tensors are in no function
        return Side(buffers[outside.get(place.root, place.root)], place.offset, place.strides)

    def access(tensor: Tensor) -> Access:
        buffer, offset, (stride_y, stride_x, _) = side(tensor)
        return Access(buffer, Shape(*tensor.shape), offset, stride_y, stride_x, tensor.numpy_type)

    def steps(node: Node) -> Iterator[Step]:
        if node.op in COMPUTING:
            yield computing_step(node, access, finder.written(node.output))
        elif node.op == Primitive.COPY:
            origin, destination = side(node.input(0)), side(node.output)
            yield from copy_steps(node.output, origin, destination, node.layers, config, target)
        elif node.op == Primitive.STORE:
            variable, value = node.operands
            yield from copy_steps(value, side(value), side(variable), node.layers, config, target)

    def finished(node: Node) -> list[Step]:
        plain = chain(*map(with_plain_strides, steps(node))) if target.conservative else steps(node)
        return list(map(upright, plain))

    section = Node("call", list(operands), call.outputs, layers=layers_of(*function.nodes))
    shared = buffers.shared(operands + call.outputs)
    found = {node: finished(node) for node in function.nodes}
    graph = Graph(function)

    def rewritten(applies: Callable[[Node], bool], rewrite: _Rewrite) -> list[Step] | None:
        """The section's steps with a rewrite made wherever it can be, or None if that is nowhere."""
        offers = {node: rewrite(node, target, graph) for node in filter(applies, function.nodes)}
        changed = {node: [*chain(*map(finished, nodes))] for node, nodes in offers.items() if nodes}
        return [*chain(*(found | changed).values())] if changed else None

    own, faster = [*chain(*found.values())], rewritten(is_thin, gathered)
    faster = with_joined_products(faster or own, target.limits.dimension) or faster
    leaner = rewritten(is_global_average, banded)
    prepared = target.prepared
    return Segment(section, shared, prepared(own), faster and prepared(faster), leaner and prepared(leaner))


class _SourceFinder:
    """Finds which elements of which source tensor a primitive's result is, so that layers can be verified."""

    def __init__(self, function: Function, *sources: Sources) -> None:
        self.sources = {tensor: source for known in sources for tensor, source in known.items()}
        self.consumers: Mapping[Tensor, list[Node]] = function.consumers()

    def written(self, tensor: Tensor) -> Written | None:
        """The place of a tensor in the first source tensor that holds it, if any does."""
        containers = [(tensor, Index.reshaping(tensor.shape))]
        while containers:
            whole, index = containers.pop()
            if whole in self.sources and whole.dtype == tensor.dtype:
                stride_y, stride_x, stride_c = index.strides
                return Written(*self.sources[whole], index.offset, (stride_y, stride_x, stride_c))
            containers += reversed(list(self._containers(whole, index, tensor.shape)))
        return None

    def _containers(
        self, part: Tensor, index: Index, shape: tuple[int, ...]
    ) -> Iterator[tuple[Tensor, Index]]:
        """The reshapes and assemblies of `part`, with the index in each of what lies at `index` in `part`."""
        for node in self.consumers[part]:
            if node.op == Primitive.VIEW and _reshapes(node):
                yield node.output, index
            elif node.op == Primitive.ASSEMBLE:
                piece = Place(node.output, *piece_indices(node)[node.inputs.index(part)])
                if place := select(part.shape, piece, index, shape):
                    yield node.output, Index(place.offset, place.strides)


def _reshapes(view: Node) -> bool:
    """Whether a view has all the elements of its input, in the same order."""
    element = view.output.numpy_type.itemsize
    strides = tuple(stride * element for stride in view_index(view).strides)
    return view.output.size == view.input(0).size and is_dense(
        view.output, dense(view.output)._replace(strides=strides)
    )
