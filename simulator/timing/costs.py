"""How an operation divides into blocks and jobs, and what each costs the units. Both doors use these."""

from simulator.config.description import IFM_MICRO_DEPTH
from simulator.isa.ops import BRICK_DEPTH
from simulator.timing.helper import helper
from simulator.timing.tables import CONV, DEPTHWISE, ELEMENTWISE, POOL, REDUCE, Record

STEP_CYCLES = 4  # the MAC array stays on a micro-block for four taps, or four groups of input channels


@helper
def parts(total: int, size: int) -> int:
    return (total + size - 1) // size


@helper
def reads_all_channels(op: Record) -> bool:
    return bool(op.kind == CONV or op.kind == REDUCE)


@helper
def slice_count(op: Record) -> int:
    return parts(op.ifm.depth, op.slice_depth) if reads_all_channels(op) else 1


@helper
def sub_kernel_count(op: Record) -> int:
    return parts(op.kernel_height, op.sub_height) * parts(op.kernel_width, op.sub_width)


@helper
def keeps_input(op: Record) -> bool:
    """An input that fits the two input buffers stays there for the blocks that differ only in depth."""
    return reads_all_channels(op) and slice_count(op) <= 2 and sub_kernel_count(op) == 1


@helper
def sub_kernel(op: Record, index: int) -> tuple[int, int, int, int]:
    """Its top, left, height and width within the dilated kernel."""
    row, column = divmod(index, parts(op.kernel_width, op.sub_width))
    top, left = row * op.sub_height, column * op.sub_width
    return top, left, min(op.sub_height, op.kernel_height - top), min(op.sub_width, op.kernel_width - left)


@helper
def steps(op: Record, height: int, width: int, channels: int) -> float:
    """The steps that each micro-block takes for one sub-kernel on one slice of the input."""
    taps = parts(height, op.dilation_y) * parts(width, op.dilation_x)
    if op.kind == ELEMENTWISE:
        return 0.0
    if op.kind == POOL:
        return float(max(taps, STEP_CYCLES) * op.ifm.element / STEP_CYCLES)
    if op.kind == DEPTHWISE:
        return float(parts(taps, STEP_CYCLES))
    if op.part_kernel:
        return float(parts(taps * op.ifm.element, STEP_CYCLES) * parts(channels, IFM_MICRO_DEPTH))
    return float(taps)


@helper
def block_steps(op: Record) -> float:
    """The steps of a micro-block over all the jobs of a block."""
    whole_slices = slice_count(op) - 1
    rest = op.ifm.depth - whole_slices * op.slice_depth
    total = 0.0
    for index in range(sub_kernel_count(op)):
        _, _, height, width = sub_kernel(op, index)
        total += whole_slices * steps(op, height, width, op.slice_depth) + steps(op, height, width, rest)
    return total


@helper
def step_cycles(machine: Record, op: Record, height: int, width: int) -> tuple[float, float]:
    """Cycles of the MAC array and of the weight decoder for one step across a block, a micro-block deep."""
    across = parts(height, machine.micro_height) * parts(width, machine.micro_width)
    if op.lies_flat:
        across = parts(width, machine.micro_height * machine.micro_width)
    if op.kind == DEPTHWISE:
        across *= op.ifm.element
    # The decoder fills a whole set of weight registers for each step, however few of them the step uses.
    weights = STEP_CYCLES * machine.micro_depth * IFM_MICRO_DEPTH if op.kind <= DEPTHWISE else 0
    return float(STEP_CYCLES * across), weights / machine.weights_per_cycle


@helper
def load_cycles_per_byte(machine: Record, op: Record, channels: int) -> float:
    """Each core writes its input to SHRAM a word at a time, and a word holds channels of one pixel only."""
    size = BRICK_DEPTH if op.ifm.bricks else channels * op.ifm.element
    sharers = 1 if reads_all_channels(op) else machine.cores
    return float(parts(size, IFM_MICRO_DEPTH) / (size * sharers * machine.input_words_per_cycle))


@helper
def layers(machine: Record, depth: int) -> int:
    """Micro-blocks through the depth of a block. The cores take alternate channels."""
    return parts(depth, machine.micro_depth * machine.cores)


@helper
def output_cycles(machine: Record, op: Record, pixels: int, depth: int) -> float:
    return float(op.output_cycles * pixels * layers(machine, depth) * machine.micro_depth)


@helper
def stream_bytes(stream: Record) -> int:
    """In one pass."""
    return int(stream.lengths[0] + stream.lengths[1])
