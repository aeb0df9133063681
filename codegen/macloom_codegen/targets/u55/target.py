"""The Target for the Ethos-U55 and U65."""

from collections.abc import Hashable, Iterable

from macloom_codegen.emit.scheduled import Blocking, EncodedSlice, Form, ScheduledOp, Step, Stream
from macloom_codegen.graph import Array, Node
from macloom_codegen.graph.primitives import Primitive
from macloom_codegen.lowering.registry import Lowering
from macloom_codegen.targets.blocks import forms, has_plain_form
from macloom_codegen.targets.target import Candidates, Links
from macloom_codegen.targets.u55 import blocks, kernels, precedent
from macloom_codegen.targets.u55.capacity import fits_shram
from macloom_codegen.targets.u55.rules import RULES
from macloom_codegen.targets.u55.slices import SliceEncoder
from macloom_codegen.targets.u55.speed_up_sums import speed_up_sums
from macloom_simulator.config.description import Npu
from macloom_simulator.isa.families import instruction_set
from macloom_simulator.isa.ops import Kernel
from macloom_simulator.isa.u55.native import with_native


class U55Target:
    """One Ethos-U55 or U65. `Target` says what each member is."""

    passes = (speed_up_sums,)
    reorders = False

    def __init__(self, npu: Npu, conservative: bool = False) -> None:
        self.isa, self.conservative = instruction_set(npu), conservative
        self.dmas_in_flight = 1 if conservative else npu.dmas_in_flight  # Vela waits for all DMAs or none
        self._npu, self._slices = npu, SliceEncoder(npu)
        self._fitting: dict[Hashable, Array] = {}
        self.limits, self.features = self.isa.limits, npu.features
        self.lowerings: dict[str, list[Lowering]] = {}  # the shared ones use all that this family has

    def objection(self, primitive: Node) -> str | None:
        return RULES.problem(primitive) or (precedent.RULES.problem(primitive) if self.conservative else None)

    def expanded(self, primitive: Node) -> list[Node]:
        return [primitive]

    def capacity_objection(self, primitive: Node) -> str | None:
        if fits_shram(primitive, self._npu, self.kernels):
            return None
        return "This NPU's SHRAM is too small for even one micro-block of it."

    @property
    def lanes(self) -> int:
        return blocks.lanes(self._npu)

    def prepared(self, steps: list[Step]) -> list[Step]:
        return steps

    def reads_bricks(self, step: Step) -> bool:
        """A sum over channels is known to work only from NHWC on two cores, and on 32-bit data."""
        is_unproven = self._npu.cores > 1 or step.inputs[0].dtype.itemsize == 4
        return not (step.op == Primitive.REDUCE_SUM and is_unproven)

    def forms(self, op: ScheduledOp) -> Iterable[Form]:
        return forms(op, self._npu.micro_block, self.limits)

    def outline(self, op: ScheduledOp) -> Links:
        return self._if_allowed(kernels.outline(op, self._npu))

    def variants(self, step: Step, outline: Links) -> Iterable[Hashable]:
        return blocks.traversals(outline[0])

    def candidates(self, outline: Links, variant: Hashable, depth: int | None) -> Candidates:
        kernel = with_native(outline[0], part_kernel=variant is blocks.Traversal.PART_KERNEL)
        if (key := (blocks.fitting_key(kernel), depth)) not in self._fitting:
            self._fitting[key] = blocks.fitting_blocks(kernel, depth, self._npu)
        return Candidates((kernel,), self._fitting[key])

    def kernels(self, op: ScheduledOp) -> Links:
        return self._if_allowed(kernels.kernel(op, self._npu))

    def encode_weights(self, step: Step, channels: range, blocking: Blocking) -> EncodedSlice:
        return self._slices.encode(step, channels, blocking)

    def estimate_weights(self, step: Step, depth: int) -> Stream:
        return self._slices.estimate(step, depth)

    def _if_allowed(self, kernel: Kernel | None) -> Links:
        return (kernel,) if kernel and (not self.conservative or has_plain_form(kernel)) else ()
