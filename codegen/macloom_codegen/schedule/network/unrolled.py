"""In an unrolled recurrent layer, one kernel makes the products of all gates, and of several time steps.

Each time step multiplies the state and one row of the input by the same weights, once for each gate. The
gates' matrices stack into one. The input's products do not depend on the state, so they can be made early.
There are then fewer commands, and the weights are read less often, but the results wait in SRAM.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from itertools import accumulate, pairwise

import numpy as np

from macloom_codegen.emit.scheduled import Access, Buffer, Step
from macloom_codegen.graph import Tensor
from macloom_codegen.graph.primitives import Primitive, Window
from macloom_simulator.config.description import Shape

_AT_ONCE = 4  # time steps, which saves three quarters of the reading


def with_joined_products(steps: list[Step], longest: int) -> list[Step] | None:
    """The steps with their products joined, or None if none repeats over time.

    No kernel may have more than `longest` channels.
    """
    gates = (each for each in _alike(steps, _same_input) if sum(_depth(step) for step in each) <= longest)
    stacked = _replaced(steps, [(each, _stacked(each)) for each in gates])
    runs = [(run, _in_rows(run)) for each in _alike(stacked, _same_weights) for run in _runs(each)]
    return _replaced(stacked, runs) if runs else None


def _alike(steps: list[Step], key: Callable[[Step], Hashable]) -> list[list[Step]]:
    """The sets of products that have one key, and whose source nothing writes from the first to the last."""
    # A part of a joined result may start at any address, which only elementwise kernels are sure to take.
    barred = {access.buffer for step in steps if not step.is_elementwise for access in step.inputs}
    writes: Counter[Buffer] = Counter()
    sets: dict[Hashable, list[Step]] = defaultdict(list)
    for step in steps:
        if _is_product(step) and step.output.buffer not in barred:
            source = step.inputs[0]
            content = source.buffer, writes[source.buffer]
            sets[content, source.dtype, step.output.dtype, key(step)].append(step)
        writes[step.output.buffer] += 1
    return [each for each in sets.values() if len(each) > 1]


def _is_product(step: Step) -> bool:
    """Whether a step multiplies one vector by a matrix, into a buffer that holds nothing else."""
    if step.op != Primitive.CONV or step.arithmetic.window != Window() or step.table is not None:
        return False
    output, buffer = step.output, step.output.buffer
    is_own = not buffer.shared and output.stride_c is None and buffer.size == output.row_bytes
    return is_own and output.shape[:2] == (1, 1)


def _same_input(step: Step) -> Hashable:
    return step.inputs[0].offset, step.inputs[0].shape, replace(step.arithmetic, scales=())


def _same_weights(step: Step) -> Hashable:
    assert step.weights is not None and step.bias is not None
    return step.arithmetic, step.weights.tobytes(), step.bias.tobytes()


def _depth(step: Step) -> int:
    return step.output.shape.depth


def _runs(products: list[Step]) -> Iterator[list[Step]]:
    """A few products at a time, where their inputs are evenly spaced rows."""
    for first in range(0, len(products), _AT_ONCE):
        run = products[first : first + _AT_ONCE]
        spacings = {b.inputs[0].offset - a.inputs[0].offset for a, b in pairwise(run)}
        if len(spacings) == 1 and spacings.pop() >= run[0].inputs[0].row_bytes:
            yield run


def _stacked(gates: list[Step]) -> Step:
    """The step that has the channels of all these products, which read one vector."""
    return replace(
        _joined(gates, Shape(1, 1, sum(map(_depth, gates)))),
        arithmetic=replace(gates[0].arithmetic, scales=sum((step.arithmetic.scales for step in gates), ())),
        weights=np.concatenate([np.asarray(step.weights) for step in gates]),
        bias=np.concatenate([np.asarray(step.bias) for step in gates]),
    )


def _in_rows(run: list[Step]) -> Step:
    """The step that has a row for each of these products, which have the same weights."""
    source, rows = run[0].inputs[0], len(run)
    spacing = run[1].inputs[0].offset - source.offset
    source = source._replace(shape=source.shape._replace(height=rows), stride_y=spacing)
    return replace(_joined(run, Shape(rows, 1, _depth(run[0]))), inputs=(source,))


def _joined(parts: list[Step], shape: Shape) -> Step:
    """The first of some steps, with the layers of them all, and a new buffer for all their results."""
    first = parts[0].output
    tensor = Tensor(f"{first.buffer.tensor.name}/joined", first.dtype.name, tuple(shape))
    row = shape.depth * first.dtype.itemsize
    output = Access(Buffer(tensor, tensor.nbytes), shape, 0, row, row, first.dtype)
    layers = tuple(sorted({layer for step in parts for layer in step.layers}))
    # The layer map gives a kernel one source tensor, and this one makes several.
    return replace(parts[0], output=output, layers=layers, written=None)


def _replaced(steps: list[Step], joins: list[tuple[list[Step], Step]]) -> list[Step]:
    """The steps, with each joined one in place of the first of its parts, whose results it has in turn."""
    successors: dict[Step, Step | None] = {}
    moved: dict[Buffer, tuple[Buffer, int]] = {}
    for parts, joined in joins:
        successors |= dict.fromkeys(parts) | {parts[0]: joined}
        offsets = accumulate((step.output.row_bytes for step in parts), initial=0)
        moved |= {
            step.output.buffer: (joined.output.buffer, at) for step, at in zip(parts, offsets, strict=False)
        }

    def redirected(access: Access) -> Access:
        buffer, offset = moved.get(access.buffer, (access.buffer, 0))
        return access._replace(buffer=buffer, offset=access.offset + offset)

    def reading_them(step: Step) -> Step:
        inputs = tuple(map(redirected, step.inputs))
        return step if inputs == step.inputs else replace(step, inputs=inputs)

    return [reading_them(new) for step in steps if (new := successors.get(step, step))]
