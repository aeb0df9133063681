"""The closed form: what one operation asks of each unit and port, and the cycles that follow."""

import numpy as np
from numpy.typing import NDArray

from simulator.isa.ops import BRICK_DEPTH
from simulator.jit import kernel
from simulator.timing import bursts, costs
from simulator.timing.helper import helper
from simulator.timing.tables import DMA, ELEMENTWISE, READ, WRITE, Record, Table, record

# Cycles that each resource would take if it were the only one, and the traffic by port, then direction.
LOAD = record(
    real="mac decoder output cycles steps",
    bandwidth=(np.float64, 2),
    latency=(np.float64, 2),
    bursts=(np.float64, 4),
    beats=(np.float64, 4),
)
_ANY_DEPTH = 1 << 20


@kernel
def block_cycles(
    machines: Table, ops: Table, blocks: NDArray[np.int64], loads: Table, cycles: NDArray[np.float64]
) -> None:
    """The cycles of the one operation in `ops` with each of the blocks."""
    steps = costs.block_steps(ops[0])
    for index in range(len(blocks)):
        load: Record = loads[0]
        _kernel_load(machines[0], ops[0], steps, blocks[index, 0], blocks[index, 1], blocks[index, 2], load)
        cycles[index] = load.cycles


@kernel
def op_loads(machines: Table, ops: Table, loads: Table) -> None:
    for index in range(len(ops)):
        op: Record = ops[index]
        if op.kind < DMA:
            block = op.block_height, op.block_width, op.block_depth
            _kernel_load(machines[0], op, costs.block_steps(op), *block, loads[index])
        elif op.kind == DMA:
            _dma_load(machines[0], op, loads[index])


@helper
def _dma_load(machine: Record, op: Record, load: Record) -> None:
    reading = _add_stream(machine, load, op.source, READ, op.source.repeats, machine.buffers[5])
    _add_stream(machine, load, op.target, WRITE, op.target.repeats, machine.buffers[5])
    ports = _port_loads(machine, load)
    load.latency[op.source.port] = max(load.latency[op.source.port], reading)
    load.cycles = max(ports, reading) + machine.ports[op.source.port].read_latency + machine.bus_delay
    if op.target.repeats:
        load.cycles += machine.ports[op.target.port].write_latency + machine.bus_delay


@helper
def _kernel_load(
    machine: Record, op: Record, steps: float, height: int, width: int, depth: int, load: Record
) -> None:
    ofm = op.ofm
    height, width, depth = min(height, ofm.height), min(width, ofm.width), min(depth, ofm.depth)
    down, across, deep = (
        costs.parts(ofm.height, height),
        costs.parts(ofm.width, width),
        costs.parts(ofm.depth, depth),
    )
    places, blocks = down * across, down * across * deep
    jobs = float(blocks) * costs.slice_count(op) * costs.sub_kernel_count(op)
    last_depth = ofm.depth - (deep - 1) * depth
    layers = (deep - 1) * costs.layers(machine, depth) + costs.layers(machine, last_depth)

    load.mac = load.decoder = computing = 0.0
    for rows, count_down in ((height, down - 1), (ofm.height - (down - 1) * height, 1)):
        for columns, count_across in ((width, across - 1), (ofm.width - (across - 1) * width, 1)):
            mac, decoder = costs.step_cycles(machine, op, rows, columns)
            count = count_down * count_across * steps * layers
            load.mac += count * mac
            load.decoder += count * decoder
            computing += count * max(mac, decoder)
    computing += jobs * machine.job_delay
    load.output = op.output_cycles * ofm.height * ofm.width * layers * machine.micro_depth
    load.output += blocks * machine.block_delay

    for lane in range(4):
        load.bursts[lane] = load.beats[lane] = 0.0
    fetches, fetching = _add_input(machine, load, op, height, width, depth, down, across, deep)
    piece = bursts.write_piece(machine)
    writing = _add_map(
        machine, load, ofm, WRITE, ofm.height * across, ofm.width / across, width, ofm.depth, depth, piece
    )
    weights = _add_stream(machine, load, op.weights, READ, places, machine.buffers[2])
    scales = _add_stream(machine, load, op.scales, READ, places, machine.buffers[3])
    ports = _port_loads(machine, load)
    load.steps += jobs

    # With two buffers, a fetch and the work on it take turns with the next.
    latency = machine.ports[op.ifm.port].read_latency + machine.bus_delay
    user = load.output if op.kind == ELEMENTWISE else computing
    turns = (fetches * latency + fetching + user * fetches / jobs) / 2 + user * (1 - fetches / jobs)
    load.latency[op.ifm.port] = max(load.latency[op.ifm.port], turns if turns > user else 0.0)
    load.latency[op.weights.port] = max(load.latency[op.weights.port], weights, scales)
    steady = _blend(_blend(max(computing, weights), max(load.output, scales)), _blend(ports, turns))
    filling = latency + fetching / fetches + machine.kernel_delay
    draining = (
        (load.output + writing) / blocks / 2 + machine.ports[ofm.port].write_latency + machine.pipeline_delay
    )
    load.cycles = steady + (filling + draining) / 2


@helper
def _blend(first: float, second: float) -> float:
    """Resources that are about equally loaded get in each other's way: a maximum with a rounded corner."""
    longer, shorter = max(first, second), min(first, second)
    ratio = shorter / max(longer, 1.0)
    return longer + shorter * ratio**5 / 8


@helper
def _add_input(
    machine: Record,
    load: Record,
    op: Record,
    height: int,
    width: int,
    depth: int,
    down: int,
    across: int,
    deep: int,
) -> tuple[float, float]:
    """The number of fetches, and the cycles that they keep their port busy."""
    ifm, ofm = op.ifm, op.ofm
    if op.kind == ELEMENTWISE:
        busy = 0.0
        for fm in (ifm, op.ifm2):
            if fm.depth:
                rows = (down if fm.height == 1 else ofm.height) * across * (deep if fm.depth == 1 else 1)
                columns = 1.0 if fm.width == 1 else ofm.width / across
                busy += _add_map(machine, load, fm, READ, rows, columns, width, fm.depth, depth, _ANY_DEPTH)
        return float(down * across * deep), busy
    tall, wide = costs.parts(op.kernel_height, op.sub_height), costs.parts(op.kernel_width, op.sub_width)
    all_rows = _covered(ifm.height, ofm.height, down, op.stride_y, op.kernel_height, tall, op.upscale)
    all_columns = _covered(ifm.width, ofm.width, across, op.stride_x, op.kernel_width, wide, op.upscale)
    passes, fetches = 1, float(down * across * tall * wide)
    if costs.reads_all_channels(op):
        passes, depth = 1 if costs.keeps_input(op) else deep, op.slice_depth
    fetches *= passes * costs.parts(ifm.depth, depth)
    runs, step = all_rows * across * wide * passes, width * op.stride_x if op.pad_left == 0 else 1
    columns = max(1.0, all_columns / (across * wide))
    return fetches, _add_map(machine, load, ifm, READ, runs, columns, step, ifm.depth, depth, _ANY_DEPTH)


@helper
def _covered(size: int, outputs: int, blocks: int, stride: int, kernel: int, pieces: int, up: int) -> float:
    """Input rows or columns read by all the blocks along an axis, with their halos but not the padding."""
    padding = max(0, (outputs - 1) * stride + kernel - size * up)
    return max(1.0, (pieces * (outputs - blocks) * stride + blocks * kernel - padding) / up)


@helper
def _add_map(
    machine: Record,
    load: Record,
    fm: Record,
    direction: int,
    rows: float,
    columns: float,
    step: int,
    channels: int,
    depth: int,
    piece: int,
) -> float:
    """Rows of `columns` pixels, which start `step` apart, moved `depth` channels at a time."""
    if columns >= fm.width:
        step = 0
    alignment = fm.bases[0] | (fm.stride_y if fm.height > 1 else 0)
    if fm.bricks:
        pixel = BRICK_DEPTH * fm.element
        runs, length = rows * costs.parts(channels, BRICK_DEPTH), columns * pixel
        alignment |= step * pixel | (fm.stride_c if channels > BRICK_DEPTH else 0)
    else:
        depth = min(depth, piece)
        pieces = costs.parts(channels, depth)
        if pieces == 1 and channels * fm.element == fm.stride_x:
            runs, length = rows, columns * fm.stride_x
            alignment |= step * fm.stride_x
        else:
            runs, length = rows * columns * pieces, channels * fm.element / pieces
            alignment |= (fm.stride_x if fm.width > 1 else 0) | (depth * fm.element if pieces > 1 else 0)
    return _add_runs(machine.ports[fm.port], load, 2 * fm.port + direction, runs, length, alignment)


@helper
def _add_stream(
    machine: Record, load: Record, stream: Record, direction: int, passes: int, buffer: int
) -> float:
    """The cycles that the stream takes if only the room in its buffer holds it back."""
    port, size = machine.ports[stream.port], costs.stream_bytes(stream)
    if size == 0:
        return 0.0
    lane = 2 * stream.port + direction
    before = load.bursts[lane]
    _add_runs(port, load, lane, float(passes), float(size), stream.addresses[0] | stream.pitch)
    trip = port.read_latency + machine.bus_delay + port.burst / port.beat
    return float(
        (load.bursts[lane] - before) * trip / max(1, buffer // port.burst) * port.window / port.opening
    )


@helper
def _add_runs(port: Record, load: Record, lane: int, runs: float, length: float, address_bits: int) -> float:
    """Runs of bytes whose addresses have only `address_bits` set. Gives the cycles they take by themselves."""
    alignment = (address_bits | port.burst) & -(address_bits | port.burst)
    count = runs * (max(0.0, length - alignment) / port.burst + 1)
    beats = runs * (max(0.0, length - min(alignment, port.beat)) / port.beat + 1)
    load.bursts[lane] += count
    load.beats[lane] += beats
    return max(beats, _pending_cycles(port, lane % 2, count, beats), _capped_cycles(port, count, beats))


@helper
def _pending_cycles(port: Record, direction: int, count: float, beats: float) -> float:
    """What the limit on pending transactions makes of these bursts."""
    latency = port.read_latency if direction == READ else port.write_latency
    limit = port.max_reads if direction == READ else port.max_writes
    return float((count * latency + beats) / limit * port.window / port.opening)


@helper
def _capped_cycles(port: Record, count: float, beats: float) -> float:
    """What the cap on bandwidth makes of them. On average, half a burst overshoots a budget."""
    overshoot = beats / max(count, 1.0) / 2 if port.budget * port.beat >= port.burst else 0.0
    return float(beats * port.window / (port.budget + overshoot))


@helper
def _port_loads(machine: Record, load: Record) -> float:
    """Fill in the ports' loads from their traffic, and give the heaviest."""
    heaviest = load.steps = 0.0
    for index in range(2):
        port, read, write = machine.ports[index], 2 * index + READ, 2 * index + WRITE
        count, beats = load.bursts[read] + load.bursts[write], load.beats[read] + load.beats[write]
        load.bandwidth[index] = max(load.beats[read], load.beats[write], _capped_cycles(port, count, beats))
        load.latency[index] = max(
            _pending_cycles(port, READ, load.bursts[read], load.beats[read]),
            _pending_cycles(port, WRITE, load.bursts[write], load.beats[write]),
        )
        load.steps += count
        heaviest = max(heaviest, load.bandwidth[index], load.latency[index])
    return heaviest
