"""The Target for the Ethos-U85."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from macloom_codegen.emit.scheduled import Blocking, EncodedSlice, Form, ScheduledOp, Step, Storage, Stream
from macloom_codegen.graph import Node
from macloom_codegen.graph.primitives import COMPUTING, Primitive, arithmetic
from macloom_codegen.passes.pipeline import NpuPass
from macloom_codegen.targets.blocks import forms, has_plain_form
from macloom_codegen.targets.steps import lone_step
from macloom_codegen.targets.target import Candidates, Links
from macloom_codegen.targets.u85 import blocks, kernels
from macloom_codegen.targets.u85.chains import chained
from macloom_codegen.targets.u85.expansions import expanded
from macloom_codegen.targets.u85.functions import with_table
from macloom_codegen.targets.u85.kernels import Variant
from macloom_codegen.targets.u85.lowerings import LOWERINGS
from macloom_codegen.targets.u85.rules import RULES
from macloom_codegen.targets.u85.slices import SliceEncoder, fast_bytes
from macloom_simulator.config.derived import u85_micro_blocks
from macloom_simulator.config.description import Npu
from macloom_simulator.isa.families import instruction_set
from macloom_simulator.isa.ops import ARENA_REGION

_FAST_ALLOWANCE = 1.2  # the fast format is tried if it is at most so many times as long as the standard one


class U85Target:
    """One Ethos-U85. `Target` says what each member is."""

    passes: tuple[NpuPass, ...] = ()
    reorders = True
    lowerings = LOWERINGS

    def __init__(self, npu: Npu, conservative: bool = False) -> None:
        self.isa, self.conservative, self.dmas_in_flight = (
            instruction_set(npu),
            conservative,
            npu.dmas_in_flight,
        )
        self.limits, self.features = self.isa.limits, replace(npu.features, upscaling=False)
        self._npu, self._slices, self._micro_blocks = npu, SliceEncoder(npu), u85_micro_blocks(npu.macs)
        self._encoded: dict[Hashable, EncodedSlice] = {}
        self._accumulator_bits = cache(kernels.accumulator_bits)

    def objection(self, primitive: Node) -> str | None:
        if primitive.op in COMPUTING and arithmetic(primitive).function and not self.features.tables:
            return "This NPU is described without tables."
        return RULES.problem(primitive)

    def expanded(self, primitive: Node) -> list[Node]:
        return expanded(primitive)

    def capacity_objection(self, primitive: Node) -> str | None:
        if primitive.op not in COMPUTING or primitive.op == Primitive.GATHER:
            return None
        step = lone_step(primitive)
        outlines = (
            self._plain_outline(step, range(step.output.shape.depth), Form(each)) for each in (False, True)
        )
        kinds = (
            each.of(links)[0] for links in outlines if links for each in blocks.variants(links[0], self._npu)
        )
        if any(blocks.fits(replace(op, block=blocks.smallest(op)), self._npu) for op in kinds):
            return None
        return "This NPU's RAMs are too small for even one micro-block of it."

    @property
    def lanes(self) -> int:
        return self._micro_blocks[0].depth

    def prepared(self, steps: list[Step]) -> list[Step]:
        return chained(list(map(with_table, steps)))

    def reads_bricks(self, step: Step) -> bool:
        return True

    def forms(self, op: ScheduledOp) -> Iterable[Form]:
        if op.step.op == Primitive.ARG_MAX:  # which searches along the width
            return [Form()]
        return dict.fromkeys(form for micro in self._micro_blocks for form in forms(op, micro, self.limits))

    def outline(self, op: ScheduledOp) -> Links:
        links = kernels.outline(op, self._micro_blocks[0], self._accumulator_bits(op.step))
        return () if self.conservative and not all(map(has_plain_form, links)) else links

    def variants(self, step: Step, outline: Links) -> Iterator[Hashable]:
        traits = None if step.weights is None else self._slices.traits(step)
        for variant in blocks.variants(outline[0], self._npu, bool(traits and traits.is_sparse)):
            yield variant
            if traits and traits.fast_bits:
                yield variant._replace(fast_bits=8 if variant.sparse else traits.fast_bits)

    def candidates(self, outline: Links, variant: Hashable, depth: int | None) -> Candidates:
        """The fast format is usually longer, so it must save as large a share of cycles as it adds bytes."""
        assert isinstance(variant, Variant)
        (first, *rest), growth = variant.of(outline), 1.0
        first = replace(first, block=variant.micro_block)  # which pads the weights as every legal block does
        if variant.fast_bits:
            length = fast_bytes(first, variant.fast_bits, self._npu)
            growth = max(length / sum(span.length for span in first.weights), 1)
            first = replace(first, weights=(first.weights[0]._replace(length=length),))
        if growth > _FAST_ALLOWANCE and depth is None:
            return Candidates((first, *rest), np.empty((0, 3), np.int64))
        return Candidates((first, *rest), blocks.candidates(first, depth, self._npu), growth)

    def kernels(self, op: ScheduledOp) -> Links:
        assert isinstance(op.blocking.variant, Variant)
        links = op.blocking.variant.of(self.outline(op))
        return links if links and blocks.fits(links[0], self._npu) else ()

    def encode_weights(self, step: Step, channels: range, blocking: Blocking) -> EncodedSlice:
        assert isinstance(blocking.variant, Variant)
        transposed = blocking.form.transposed
        key = step, channels, blocking.weight_order
        if key not in self._encoded:
            first, *_ = blocking.variant.of(self._plain_outline(step, channels, Form(transposed)))
            self._encoded[key] = self._slices.encode(
                step, channels, replace(first, block=blocking.block), transposed
            )
        return self._encoded[key]

    def estimate_weights(self, step: Step, depth: int) -> Stream:
        return self._slices.estimate(step, depth)

    def _plain_outline(self, step: Step, channels: range, form: Form) -> Links:
        """The kernels of all the rows of a step, as if each of its buffers were dense."""
        storages, micro = (Storage(ARENA_REGION),) * len(step.accesses), self._micro_blocks[0]
        op = ScheduledOp(
            step, range(step.output.shape.height), channels, storages, Blocking(micro, form=form)
        )
        return kernels.outline(op, micro, self._accumulator_bits(step))
