"""In a recurrent layer that is unrolled, one kernel multiplies the inputs of several time steps.

Each time step multiplies one row of the input by the same weights. Those products do not depend on the
state, so they can be made early. The weights are then read less often, and the results wait in SRAM.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import replace
from itertools import pairwise

from macloom_codegen.emit.scheduled import Access, Buffer, Step
from macloom_codegen.graph import Tensor
from macloom_codegen.graph.primitives import Primitive, Window

_AT_ONCE = 4  # time steps, which saves three quarters of the reading


def with_early_products(steps: list[Step]) -> list[Step] | None:
    """The steps with the products of successive rows joined, or None if there are no such products."""
    joined: dict[Step, Step | None] = {}  # the first of a run becomes the whole run, and the others go
    moved: dict[Buffer, tuple[Buffer, int]] = {}  # where each of their results now lies
    for run in _runs(steps):
        step = _joined(run)
        joined |= dict.fromkeys(run) | {run[0]: step}
        moved |= {
            each.output.buffer: (step.output.buffer, row * step.output.stride_y)
            for row, each in enumerate(run)
        }

    def redirected(access: Access) -> Access:
        buffer, offset = moved.get(access.buffer, (access.buffer, 0))
        return access._replace(buffer=buffer, offset=access.offset + offset)

    def reading_them(step: Step) -> Step:
        inputs = tuple(map(redirected, step.inputs))
        return step if inputs == step.inputs else replace(step, inputs=inputs)

    return [reading_them(new) for step in steps if (new := joined.get(step, step))] if joined else None


def _runs(steps: list[Step]) -> Iterator[list[Step]]:
    """Products with equal weights, whose inputs are evenly spaced in a buffer that is complete by then."""
    last_write = {step.output.buffer: index for index, step in enumerate(steps)}
    # A row of the joined results may lie at any address, which elementwise kernels are sure to take.
    barred = {access.buffer for step in steps if not step.is_elementwise for access in step.inputs}
    alike: dict[Hashable, list[Step]] = defaultdict(list)
    for index, step in enumerate(steps):
        if _is_product(step) and step.output.buffer not in barred:
            source = step.inputs[0]
            if last_write.get(source.buffer, -1) < index and source.buffer.size > source.row_bytes:
                assert step.weights is not None and step.bias is not None
                operands = source.buffer, source.shape, source.dtype, step.output.dtype
                alike[operands, step.arithmetic, step.weights.tobytes(), step.bias.tobytes()].append(step)
    for products in alike.values():
        for first in range(0, len(products), _AT_ONCE):
            run = products[first : first + _AT_ONCE]
            spacings = {b.inputs[0].offset - a.inputs[0].offset for a, b in pairwise(run)}
            if len(spacings) == 1 and spacings.pop() >= run[0].inputs[0].row_bytes:
                yield run


def _is_product(step: Step) -> bool:
    """Whether a step multiplies one vector by a matrix, into a buffer that holds nothing else."""
    if step.op != Primitive.CONV or step.arithmetic.window != Window() or step.table is not None:
        return False
    output, buffer = step.output, step.output.buffer
    is_own = not buffer.shared and output.stride_c is None and buffer.size == output.row_bytes
    return is_own and output.shape[:2] == (1, 1)


def _joined(run: list[Step]) -> Step:
    """The step that makes all the products of a run, as the rows of a new buffer."""
    first, rows = run[0], len(run)
    source, result = first.inputs[0], first.output
    tensor = Tensor(f"{result.buffer.tensor.name}/early", result.dtype.name, (rows, result.shape.depth))
    source = source._replace(
        shape=source.shape._replace(height=rows), stride_y=run[1].inputs[0].offset - source.offset
    )
    result = result._replace(
        buffer=Buffer(tensor, tensor.nbytes),
        shape=result.shape._replace(height=rows),
        stride_y=result.row_bytes,
    )
    layers = tuple(sorted({layer for step in run for layer in step.layers}))
    return replace(first, inputs=(source,), output=result, layers=layers, written=None)
