"""Estimates of the bytes that a step's encoded weights and scales take, and which steps can share them."""

import hashlib
from collections.abc import Hashable

from macloom_codegen.emit.scheduled import Step, Stream
from macloom_codegen.targets.target import Target
from macloom_simulator.isa.ops import CONSTANTS_REGION


class WeightSizes:
    """The sizes of slices, estimated without encoding each: that is too slow for all that a search tries."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._bytes: dict[tuple[Step, int], int] = {}
        self._originals: dict[Step, Step] = {}
        self._by_content: dict[Hashable, Step] = {}

    def original(self, step: Step) -> Step:
        """One step that stands for all with the same weights and scales, whose streams can be stored once.

        Their inputs must be equally wide, since that decides the order of the weights and the legal blocks.
        """
        if step.weights is None or step.bias is None:
            return step
        if step not in self._originals:
            digest = hashlib.sha256(step.weights.tobytes() + step.bias.tobytes()).digest()
            width = step.inputs[0].dtype.itemsize
            content = step.op, width, step.weights.shape, digest, step.arithmetic.scales
            self._originals[step] = self._by_content.setdefault(content, step)
        return self._originals[step]

    def stream(self, step: Step, depth: int, region: int) -> Stream | None:
        """A stand-in for the streams of `depth` channels in a region, or None if the step has no weights."""
        if step.weights is None:
            return None
        return self._target.estimate_weights(self.original(step), depth)._replace(region=region)

    def of(self, step: Step, depth: int = 0) -> int:
        """The bytes for `depth` output channels, or by default for all."""
        if (step, depth) not in self._bytes:
            stream = self.stream(step, depth or step.output.shape.depth, CONSTANTS_REGION)
            self._bytes[step, depth] = stream.size if stream else 0
        return self._bytes[step, depth]
