"""Realistic faults to plant in the compiler, which show whether fuzzing would find their like.

Each of FAULTS is a context manager. It patches the compiler's internals by name, so it has to follow them.
"""

from dataclasses import replace
from unittest.mock import patch

from macloom.fuzzing.campaign import Campaign
from macloom.fuzzing.case import cases
from macloom.fuzzing.trial import attempt
from macloom.strategies import descriptions
from macloom_codegen.emit import kernels
from macloom_codegen.emit.stream import Emitter
from macloom_codegen.graph.connections import Graph
from macloom_codegen.schedule.memory import addresses
from macloom_simulator.isa.ops import UNCLAMPED, DmaWait, FeatureMap, Kernel, KernelWait, Mode, Rounding
from macloom_simulator.isa.registers.writing import Writer
from macloom_simulator.isa.u55.native import native
from macloom_simulator.isa.u85 import encoder as u85_encoder
from macloom_simulator.isa.u85.weight_order import WeightOrder


def around(owner, name, faulty):
    """A fault that replaces a function with `faulty`, which gets the sound one and then its arguments."""
    sound = getattr(owner, name)
    return patch.object(owner, name, lambda *arguments, **keywords: faulty(sound, *arguments, **keywords))


def in_kernels(change):
    """A fault in the emitted kernels. `change` gives the fields that go wrong in one, or something false."""

    def operations(sound, *arguments):
        return [replace(op, **change(op) or {}) if isinstance(op, Kernel) else op for op in sound(*arguments)]

    return around(Emitter, "operations", operations)


def without(kind):
    """A fault that leaves one kind of operation out of every stream."""
    return around(
        Emitter, "operations", lambda sound, *given: [op for op in sound(*given) if type(op) is not kind]
    )


def written_once(register):
    """A fault that keeps a register at the first value that a stream gives it."""

    def put(sound, stream, name, *number, **fields):
        if name != register or name not in stream.held:
            sound(stream, name, *number, **fields)

    return around(Writer, "put", put)


def short_halo(sound, window, axis, outputs, total):
    """A stripe takes the row that it shares with the next for padding."""
    before, inputs, after = sound(window, axis, outputs, total)
    if outputs.stop < total and window.extent[axis] > window.stride[axis] and not after:
        return before, inputs[:-1], 1
    return before, inputs, after


def packed_too_tightly(sound, problem, goal):
    """Buffers are packed as if their sizes were rounded down to the alignment instead of up."""
    narrower = [
        [(other, low + 16, high - 16) for other, low, high in entries] for entries in problem.forbidden
    ]
    return sound(problem._replace(forbidden=narrower), goal)


def unwrapped(op):
    """The rows past the end of a rolling buffer are read where they would lie without one."""
    first, second, _, _ = op.ifm.bases
    beyond = first + op.ifm.height0 * op.ifm.stride_y
    return op.ifm.height0 < op.ifm.shape.height and {"ifm": replace(op.ifm, bases=(first, second, beyond, 0))}


def shared_zero_point(op):
    is_alike = isinstance(op.ifm2, FeatureMap) and op.ifm2.signed == op.ifm.signed
    return is_alike and {"ifm2": replace(op.ifm2, zero_point=op.ifm.zero_point)}


def exchanged_scaling(op):
    is_rescaled = not all(scale.is_gain for scale in op.operand_scales)
    return op.reverse and is_rescaled and {"operand_scales": op.operand_scales[::-1]}


def lower_accumulators(op):
    banks = native(op).banks
    lower = banks._replace(accumulator_start=banks.accumulator_start - 1)
    return op.mode.has_weights and {"native": native(op)._replace(banks=lower)}


def link_without_zero_point(op):
    return op.ifm.is_chained and {"ifm": replace(op.ifm, zero_point=0)}


def unclamped_link(op):
    is_plain = op.ofm.is_chained and not op.activation.function.has_table
    return is_plain and {"activation": UNCLAMPED}


def slices_in_one_order(sound, order, weights):
    """The encoder takes the slices of every block forwards. The simulator's decoder is left alone."""
    with around(WeightOrder, "_block", lambda block, own, depth, is_odd: block(own, depth, 0)):
        return sound(order, weights)


def rounded_as_on_a_u55(op):
    return {"operand_scales": tuple(scale._replace(left_shift=0) for scale in op.operand_scales)}


U55_FAULTS = {
    "reverse bit dropped": in_kernels(lambda op: op.mode is Mode.SUB and {"reverse": False}),
    "operand scales exchanged with the operands": in_kernels(exchanged_scaling),
    "IFM2 with the zero point of IFM": in_kernels(shared_zero_point),
    "natural rounding in 8-bit convolutions": in_kernels(
        lambda op: op.mode is Mode.CONV and op.ofm.bits == 8 and {"rounding": Rounding.NATURAL}
    ),
    "DMA_WAIT missing": without(DmaWait),
    "KERNEL_WAIT missing": without(KernelWait),
    "BLOCKDEP one too large": in_kernels(lambda op: {"blockdep": min(op.blockdep + 1, 3)}),
    "halo one row short": around(kernels, "_reach", short_halo),
    "rolling buffer does not wrap": in_kernels(unwrapped),
    "tensors overlap by 16 bytes": around(addresses, "pack", packed_too_tightly),
    "stale IFM_UPSCALE": written_once("IFM_UPSCALE"),
    "stale ACTIVATION_MAX": written_once("ACTIVATION_MAX"),
    "weights of the two cores exchanged": in_kernels(lambda op: {"weights": op.weights[::-1]}),
    "weight order not announced": in_kernels(lambda op: {"native": native(op)._replace(part_kernel=False)}),
    "accumulators one bank too low": in_kernels(lower_accumulators),
    "fusion ignores a second reader": around(Graph, "is_private", lambda sound, graph, tensor: True),
}
U85_FAULTS = {
    "link of a chain without its zero point": in_kernels(link_without_zero_point),
    "link of a chain without its clamp": in_kernels(unclamped_link),
    "input registers kept across a link": around(u85_encoder, "_forget_inputs", lambda *_: None),
    "slices in one order for all blocks": around(WeightOrder, "flatten", slices_in_one_order),
    "double rounding in the wrong position": in_kernels(rounded_as_on_a_u55),
}
FAULTS = U55_FAULTS | U85_FAULTS


def hunt(name, seed, examples, graphs=None):
    """The number of the graph that found the fault and the kind of its failure, or None."""
    designs = descriptions(family="u85" if name in U85_FAULTS else "u55")
    campaign = Campaign(cases(graphs=graphs, designs=designs), seed)
    with FAULTS[name]:
        campaign.run(examples)
    if campaign.failed is None:
        return None
    case, failure = campaign.failed
    attempt(case)  # it must pass without the fault
    if isinstance(failure.__cause__, AttributeError | KeyError | TypeError):
        raise RuntimeError(f"'{name}' no longer fits the code that it is planted in") from failure
    return campaign.passed + 1, failure.kind
