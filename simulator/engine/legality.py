"""What the engine refuses to run, and where it follows a likely reading of something unpublished."""

from collections.abc import Iterator, Sequence

from simulator import limits
from simulator.config.description import Npu
from simulator.engine.kernels.arithmetic import Event
from simulator.engine.memory import describe
from simulator.errors import Error
from simulator.isa.ops import Dma, Kernel, Mode

_EVENTS = {
    Event.RESULT_OVERFLOW: "a result exceeded 32 bits; it wraps in SHL and an unshifted MUL, and saturates elsewhere",
    Event.SUM_OVERFLOW: "a sum exceeded its accumulator, and was taken to wrap",
    Event.SHIFT_RANGE: "a shift lay outside 0 to 31, and was taken modulo 32",
}


def admit(ops: Sequence[Kernel | Dma], npu: Npu) -> list[str]:
    """Refuse what cannot run. Returns a note for each kind of unpublished behaviour that is relied on."""
    limits.WORK.check(sum(map(_work, ops)), "the command stream")
    for op in ops:
        if isinstance(op, Kernel):
            for problem in _faults(op):
                raise Error(f"{describe(op)} {problem}. `macloom run --check` lists all such faults")
    return []


def event_notes(events: int) -> list[str]:
    return [
        f"{text}: what the NPU does is not published" for event, text in _EVENTS.items() if events & event
    ]


def _work(op: Kernel | Dma) -> int:
    if isinstance(op, Dma):
        return op.source.length * op.rows * op.planes
    inputs = op.ifm.shape.depth if op.mode.reads_all_channels else 1
    return op.ofm.shape.size * op.window.height * op.window.width * inputs


def _faults(op: Kernel) -> Iterator[str]:
    if op.ifm2 and op.ifm2.bits != op.ifm.bits:
        yield f"has a {op.ifm.bits}-bit IFM and a {op.ifm2.bits}-bit IFM2"
    if op.ifm.bits == 32 and op.mode.has_weights:
        yield "has a 32-bit IFM"
    if op.mode is Mode.REDUCE_SUM and op.ofm.shape.depth != 1:
        yield f"writes {op.ofm.shape.depth} channels"
