"""The fastest way to run one box of a step: its form, its block and the order of its weights."""

import math
from collections.abc import Hashable
from typing import NamedTuple

from macloom_codegen.emit import dmas
from macloom_codegen.emit.scheduled import Blocking, Form, ScheduledOp, Step, Storage, Stream
from macloom_codegen.graph.primitives import Primitive
from macloom_codegen.schedule.costs.weight_sizes import WeightSizes
from macloom_codegen.targets.target import Links, Target
from macloom_simulator import timing
from macloom_simulator.config.description import Config, Shape
from macloom_simulator.isa.ops import FeatureMap, Kernel

_LENGTHS_IN_AN_OCTAVE = 8
_ALIGNMENT_THAT_MATTERS = 256  # bytes; no burst of an Ethos-U is longer
_NO_BLOCKING = Blocking(Shape(1, 1, 1))  # stands in until one is chosen


class TimedBlocking(NamedTuple):
    """A way to run a box, and the cycles that it is estimated to take."""

    cycles: float  # infinite if there is no way
    blocking: Blocking


class BlockSearch:
    """A search over the blockings that the target offers for a box, by the timing model's estimates.

    Kernels that are alike share one search. No answer depends on what was asked before.
    """

    def __init__(self, config: Config, target: Target, sizes: WeightSizes) -> None:
        self._config, self._target, self._sizes = config, target, sizes
        self._typical: dict[Hashable, TimedBlocking] = {}
        self._exact: dict[tuple[ScheduledOp, Blocking | None], TimedBlocking] = {}
        self._has_forms: dict[tuple[Step, int], bool] = {}
        self._blocks: dict[Hashable, tuple[float, Shape] | None] = {}

    def typical(
        self, step: Step, storages: tuple[Storage, ...], weight_region: int, rows: int = 0, depth: int = 0
    ) -> TimedBlocking:
        """The best blocking for a box from the middle of a step, wherever its buffers come to lie.

        The box has so many rows and channels, with 0 for all.
        """
        height, _, channels = step.output.shape
        rows, depth = min(rows or height, height), min(depth or channels, channels)
        layouts = tuple([storage[:2] for storage in storages])
        key = step, layouts, step.weights is not None and weight_region, rows, depth
        if (best := self._typical.get(key)) is None:
            first = (height - rows) // 2
            whole = tuple(Storage(region, arrangement) for region, arrangement in layouts)
            stream = self._stream(step, depth, weight_region)
            op = ScheduledOp(step, range(first, first + rows), range(depth), whole, _NO_BLOCKING, stream)
            best = self._typical[key] = self._ranked(op)[0]
        return best

    def step_cycles(
        self, step: Step, storages: tuple[Storage, ...], weight_region: int, rows: int = 0, depth: int = 0
    ) -> float:
        """The cycles of a whole step that is cut into typical boxes of so many rows and channels."""
        height, _, channels = step.output.shape
        one = self.typical(step, storages, weight_region, rows, depth).cycles
        boxes = max(height / (rows or height), 1) * max(channels / (depth or channels), 1)
        return one * (boxes + math.ceil(boxes)) / 2  # the last box is smaller, but not in proportion

    def has_forms(self, step: Step, rows: int = 0) -> bool:
        """Whether a box of so many rows might run faster in another form than the plain one."""
        if (step, rows) not in self._has_forms:
            height, _, channels = step.output.shape
            op = ScheduledOp(step, range(min(rows or height, height)), range(channels), (), _NO_BLOCKING)
            self._has_forms[step, rows] = any(form != Form() for form in self._target.forms(op))
        return self._has_forms[step, rows]

    def exact(self, op: ScheduledOp, weight_region: int) -> TimedBlocking:
        """The best blocking for this very box, if possible one that keeps its weight stream."""
        op = op._replace(stream=self._stream(op.step, len(op.channels), weight_region))
        best = self._best_like(op, op.blocking if op.stream else None)
        return best if math.isfinite(best.cycles) else self._best_like(op, None)

    def unformed(self, op: ScheduledOp, weight_region: int) -> list[Blocking]:
        """The good blockings of a box that leave its shape as it is, the fastest first."""
        op = op._replace(stream=self._stream(op.step, len(op.channels), weight_region))
        ranked = (each for each in self._ranked(op) if math.isfinite(each.cycles))
        return [each.blocking for each in ranked if each.blocking.form == Form()]

    def _stream(self, step: Step, depth: int, region: int) -> Stream | None:
        """A stand-in for a slice's streams. Their lengths are rounded, so that more kernels are alike."""
        stream = self._sizes.stream(step, depth, region)
        return stream and stream._replace(weight_lengths=tuple(map(_rounded, stream.weight_lengths)))

    def _best_like(self, op: ScheduledOp, like: Blocking | None) -> TimedBlocking:
        if (op, like) not in self._exact:
            self._exact[op, like] = self._ranked(op, like)[0]
        return self._exact[op, like]

    def _ranked(self, op: ScheduledOp, like: Blocking | None = None) -> list[TimedBlocking]:
        """The good blockings of a box, the fastest first. With `like`, only those of its weight order."""
        if op.step.op == Primitive.GATHER:
            return [TimedBlocking(timing.estimate(dmas.gathering(op), self._config), _NO_BLOCKING)]
        found = []
        for form in self._target.forms(op):
            if like and form.transposed != like.form.transposed:
                continue
            links = self._target.outline(op._replace(blocking=Blocking(_NO_BLOCKING.block, form=form)))
            if not links:
                continue
            for variant in [like.variant] if like else self._target.variants(op.step, links):
                if best := self._best_block(links, variant, like and like.block.depth):
                    found.append(TimedBlocking(best[0], Blocking(best[1], variant, form)))
        return sorted(found, key=lambda each: each.cycles) or [TimedBlocking(math.inf, _NO_BLOCKING)]

    def _best_block(self, links: Links, variant: Hashable, depth: int | None) -> tuple[float, Shape] | None:
        """The cycles of the best block and its shape, if any block fits."""
        key = tuple(map(_timing_key, links)), variant, depth
        if key not in self._blocks:
            links, blocks, handicap = self._target.candidates(links, variant, depth)
            self._blocks[key] = None
            if len(blocks):
                cycles = timing.estimate_blocks(links, blocks, self._config)
                best = cycles.argmin()
                self._blocks[key] = float(cycles[best]) * handicap, Shape(*blocks[best].tolist())
        return self._blocks[key]


def _rounded(length: int) -> int:
    """The nearest of some lengths that are about 9% apart."""
    return length and round(2 ** (round(math.log2(length) * _LENGTHS_IN_AN_OCTAVE) / _LENGTHS_IN_AN_OCTAVE))


def _timing_key(kernel: Kernel) -> Hashable:
    """All that a kernel's estimate, and the blocks that fit, depend on."""
    maps = tuple(
        (
            fm.shape, fm.region, fm.layout, fm.bits, fm.stride_y, fm.stride_x, fm.stride_c, fm.axes,
            fm.mirrored, math.gcd(fm.bases[0], _ALIGNMENT_THAT_MATTERS),
        )
        if isinstance(fm, FeatureMap)
        else fm is None
        for fm in (kernel.ifm, kernel.ifm2, kernel.ofm)
    )  # fmt: skip
    rescaled = tuple(not scale.is_gain for scale in kernel.operand_scales)
    geometry = kernel.window, kernel.ratios, kernel.accumulator_bits
    return kernel.mode, maps, geometry, kernel.activation.function, rescaled, kernel.weights, kernel.scales
