"""The constants of one NPU section: weight streams, tables and constant feature maps, each stored once."""

from codegen.scheduled import ALIGNMENT, Arrangement, Blocking, Buffer, Step, Storage, Stream
from codegen.weights import WeightEncoder, encode_scales
from simulator.isa.ops import CONSTANTS_REGION


class Constants:
    def __init__(self, encoder: WeightEncoder, cores: int) -> None:
        self._encoder, self._cores = encoder, cores
        self._addresses: dict[bytes, int] = {}
        self._streams: dict[tuple[object, ...], Stream] = {}
        self._maps: dict[Buffer, Storage] = {}
        self.content = bytearray()

    def add(self, data: bytes) -> int:
        if data not in self._addresses:
            self._addresses[data] = len(self.content)
            self.content += data + bytes(-len(data) % ALIGNMENT)
        return self._addresses[data]

    def feature_map(self, buffer: Buffer) -> Storage:
        if buffer not in self._maps:
            address = self.add(buffer.tensor.value.tobytes())
            self._maps[buffer] = Storage(CONSTANTS_REGION, Arrangement.DENSE, address=address)
        return self._maps[buffer]

    def stream(self, step: Step, channels: range, blocking: Blocking) -> Stream:
        key = step, channels, blocking.block.depth, blocking.part_kernel, blocking.form.transposed
        if key not in self._streams:
            assert step.weights is not None and step.bias is not None
            weights, dilation = step.weights, step.arithmetic.window.dilation
            if blocking.form.transposed:
                weights, dilation = weights.transpose(0, 2, 1, 3), (dilation[1], dilation[0])
            bits = 8 * step.inputs[0].dtype.itemsize
            coded = self._encoder.encode(
                weights, channels, depthwise=step.op == "npu.depthwise", block_depth=blocking.block.depth,
                part_kernel=blocking.part_kernel, dilation=dilation, ifm_bits=bits,
            )  # fmt: skip
            scales = encode_scales(step.bias, step.arithmetic.scales, channels, self._cores)
            address = self.add(b"".join(scales + coded))
            self._streams[key] = Stream(
                CONSTANTS_REGION, address, tuple(map(len, scales)), tuple(map(len, coded))
            )
        return self._streams[key]
