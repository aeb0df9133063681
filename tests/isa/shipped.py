"""NPU sections out of Vela's files, read with LiteRT's schema so that none of our own readers is trusted."""

from typing import NamedTuple

import numpy as np

from simulator.config.description import Granules, Npu, Shape
from simulator.isa import payload
from simulator.isa.decoder import decode
from simulator.isa.ops import Span
from tests import oracles

NPUS = {
    f"{product}-{macs}": Npu(
        f"ethos-{product}", cores, Shape(*block), banks * 1024, Granules(*granules), 10**9, 2, dmas
    )
    for product, macs, cores, block, banks, granules, dmas in (
        ("u55", 32, 1, (1, 1, 4), 16, (2, 4, 4, 4), 1),
        ("u55", 64, 1, (1, 1, 8), 16, (2, 4, 4, 8), 1),
        ("u55", 128, 1, (1, 2, 8), 24, (4, 8, 8, 12), 1),
        ("u55", 256, 1, (2, 2, 8), 48, (8, 16, 16, 20), 1),
        ("u65", 256, 1, (2, 2, 8), 48, (8, 16, 16, 20), 2),
        ("u65", 512, 2, (2, 2, 8), 48, (8, 16, 16, 20), 2),
    )
}
ELEMENT_BYTES = {0: 4, 2: 4, 3: 1, 4: 8, 6: 1, 7: 2, 9: 1}  # by TFLite's type number


class Section(NamedTuple):
    content: bytes
    constants: np.ndarray
    sizes: dict[int, int]
    inputs: list[Span]

    @property
    def words(self):
        return payload.parse(self.content).words

    @property
    def npu(self):
        return NPUS[payload.parse(self.content).header.name.removeprefix("ethos-")]

    @property
    def ops(self):
        return decode(self.words, self.npu)


def shipped_files():
    folder = oracles.SHARED / "corpus/vela"
    names = sorted(path.name for path in folder.glob("*.tflite") if "_u85_" not in path.name)
    return [f"corpus/vela/{name}" for name in names] + [
        "corpus/golden/kws_cnn_small_u55_128/model_vela.tflite"
    ]


def sections(path):
    model = oracles.need("ai_edge_litert.schema_py_generated").Model.GetRootAs(path.read_bytes())
    graph = model.Subgraphs(0)
    metadata = {model.Metadata(n).Name(): model.Metadata(n).Buffer() for n in range(model.MetadataLength())}
    offsets = model.Buffers(metadata[b"OfflineMemoryAllocation"]).DataAsNumpy().view("<i4")[3:].tolist()

    def size(index):
        tensor = graph.Tensors(index)
        return (
            int(np.prod(tensor.ShapeAsNumpy() if tensor.ShapeLength() else 1)) * ELEMENT_BYTES[tensor.Type()]
        )

    def data(index):
        buffer = model.Buffers(graph.Tensors(index).Buffer())
        return buffer.DataAsNumpy() if buffer.DataLength() else np.zeros(0, np.uint8)

    found = []
    for operator in map(graph.Operators, range(graph.OperatorsLength())):
        if model.OperatorCodes(operator.OpcodeIndex()).CustomCode() == b"ethos-u":
            stream, constants, arena, cache, *inputs = operator.InputsAsNumpy().tolist()
            # An old Vela declares scratch tensors of size 0.
            sizes = {0: size(constants), 1: size(arena) or 1 << 24, 2: size(cache) or 1 << 24}
            spans = [Span(1, offsets[index], size(index)) for index in inputs if offsets[index] >= 0]
            found.append(Section(data(stream).tobytes(), data(constants), sizes, spans))
    return found
