"""The streams of a slice of a step's output channels: encoded, or estimated from a sample."""

import math
from collections.abc import Hashable

import numpy as np

from macloom_codegen.emit.scheduled import Blocking, EncodedSlice, Step, Stream
from macloom_codegen.graph import Array
from macloom_codegen.graph.primitives import Primitive
from macloom_codegen.targets.u55.blocks import Traversal
from macloom_codegen.targets.u55.weights import WeightEncoder, encode_scales
from macloom_simulator.config.description import IFM_MICRO_DEPTH, Npu
from macloom_simulator.isa.mlw.format import STREAM_ALIGNMENT
from macloom_simulator.isa.ops import BRICK_DEPTH, CONSTANTS_REGION
from macloom_simulator.isa.u55.weight_order import core_share
from macloom_simulator.isa.u55.weights import SCALE_RECORD
from macloom_simulator.support.integers import round_up

_SAMPLED_WEIGHTS = 1 << 15
_SAMPLED_BLOCK_DEPTH = 64


class SliceEncoder:
    """Encodes each slice once, and samples each step once, for all the schedules of a search."""

    def __init__(self, npu: Npu) -> None:
        self._encoder, self._cores = WeightEncoder(npu), npu.cores
        self._encoded: dict[Hashable, EncodedSlice] = {}
        self._channel_bytes: dict[Step, float] = {}

    def encode(self, step: Step, channels: range, blocking: Blocking) -> EncodedSlice:
        key = step, channels, blocking.weight_order
        if key not in self._encoded:
            self._encoded[key] = self._encode(step, channels, blocking)
        return self._encoded[key]

    def estimate(self, step: Step, depth: int) -> Stream:
        if step not in self._channel_bytes:
            assert step.weights is not None
            self._channel_bytes[step] = self._bytes_per_channel(step.weights, step.op == Primitive.DEPTHWISE)
        shares = [core_share(depth, core, self._cores) for core in range(self._cores)]
        scales, weights = (
            tuple(round_up(math.ceil(share * size), STREAM_ALIGNMENT) for share in shares)
            for size in (SCALE_RECORD.itemsize, self._channel_bytes[step])
        )
        return Stream(CONSTANTS_REGION, 0, scales, weights)

    def _encode(self, step: Step, channels: range, blocking: Blocking) -> EncodedSlice:
        assert step.weights is not None and step.bias is not None
        weights, dilation = step.weights, step.arithmetic.window.dilation
        if blocking.form.transposed:
            weights, dilation = weights.transpose(0, 2, 1, 3), (dilation[1], dilation[0])
        coded = self._encoder.encode(
            weights,
            channels,
            depthwise=step.op == Primitive.DEPTHWISE,
            block_depth=blocking.block.depth,
            part_kernel=blocking.variant is Traversal.PART_KERNEL,
            dilation=dilation,
            ifm_bits=8 * step.inputs[0].dtype.itemsize,
        )
        scales = encode_scales(step.bias, step.arithmetic.scales, channels, self._cores)
        lengths = Stream(CONSTANTS_REGION, 0, tuple(map(len, scales)), tuple(map(len, coded)))
        return EncodedSlice(b"".join(scales + coded), lengths)

    def _bytes_per_channel(self, weights: Array, depthwise: bool) -> float:
        """The encoded size of a channel, from evenly spaced channels in a typical blocking."""
        spacing = max(min(weights.size // _SAMPLED_WEIGHTS, len(weights) // BRICK_DEPTH), 1)
        sample = np.ascontiguousarray(weights[::spacing])
        streams = self._encoder.encode(
            sample,
            range(len(sample)),
            depthwise=depthwise,
            block_depth=_SAMPLED_BLOCK_DEPTH,
            part_kernel=weights.shape[3] <= IFM_MICRO_DEPTH,
            dilation=(1, 1),
            ifm_bits=8,
        )
        return sum(map(len, streams)) / len(sample)
