"""Steps that move values from one view to another."""

from collections.abc import Iterator

from simulator.engine.kernels import pointwise
from simulator.engine.kernels.cpus import BRICK, Cpu
from simulator.engine.kernels.pointwise import Reading
from simulator.engine.kernels.routine import Step
from simulator.engine.kernels.vector import Word
from simulator.engine.views import Nest, View, nests

_SHORTEST_VECTOR_RUN = 4
_SHORTEST_LIBRARY_COPY = 512  # bytes


def reading(view: View, origin: int) -> Reading:
    """How a routine gets `value - origin` from an element's bits."""
    sign = 1 << view.bits - 1 if view.signed and view.bits < 32 else 0
    return Reading(sign, -sign - origin)


def suits_vectors(nest: Nest) -> bool:
    """Whether to run along the channels, rather than across them one element at a time."""
    return _SHORTEST_VECTOR_RUN * nest.axes[-1].length >= min(nest.longest.length, BRICK)


def copy(cpu: Cpu, source: View, target: View, origin: int = 0) -> Iterator[Step]:
    """Store `value - origin`, in elements at least as wide. The views must not overlap, unless they are equal."""
    size, how = source.bits // 8, reading(source, origin)
    for nest in nests(target, source):
        run = nest.axes[-1] if suits_vectors(nest) else nest.longest
        counts, (to, start) = nest.running_along(run)
        if run is not nest.axes[-1]:
            routine = pointwise.convert_strided(source.bits, target.bits)
        elif source.bits == target.bits and not origin and run.length * size >= _SHORTEST_LIBRARY_COPY:
            routine, counts = pointwise.move(), (*counts[:3], run.length * size)
        else:
            register = 32 * cpu.lanes // target.bits
            lanes = register if register > BRICK and run.length >= 2 * register else BRICK
            routine = pointwise.convert(cpu, source.bits, target.bits, lanes)
        yield routine(counts=counts, source=start, target=to, reading=how)


def translate(cpu: Cpu, source: View, target: View, table: Word) -> Iterator[Step]:
    """Replace bytes through a table that starts at the lowest value."""
    for nest in nests(target, source):
        counts, (to, start) = nest.running_along(nest.axes[-1])
        yield pointwise.translate(cpu)(
            counts=counts, source=start, target=to, table=table, flip=128 * source.signed
        )
