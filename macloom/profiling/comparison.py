"""Two profiles, layer beside layer."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable
from typing import NamedTuple

from macloom.profiling.profile import LayerProfile, Profile

# A stream does not tell these from a convolution.
_CONVOLUTIONS = dict.fromkeys(("FULLY_CONNECTED", "TRANSPOSE_CONV", "BATCH_MATMUL"), "CONV_2D")


class Pair(NamedTuple):
    """One side is None where a layer has no counterpart."""

    layer: LayerProfile | None
    other: LayerProfile | None

    @property
    def difference(self) -> float | None:
        return difference(self.layer.cycles, self.other.cycles) if self.layer and self.other else None


def difference(amount: float, baseline: float) -> float | None:
    return amount / baseline - 1 if baseline else None


def pair_layers(profile: Profile, other: Profile) -> list[Pair]:
    """Each layer of both, once. They are matched by the surest sign first, and in order among equals."""
    partners: dict[LayerProfile, LayerProfile] = {}
    unpaired = dict.fromkeys(other.layers)
    for sign in _SIGNS:
        waiting: dict[Hashable, deque[LayerProfile]] = defaultdict(deque)
        for layer in unpaired:
            waiting[sign(layer)].append(layer)
        for layer in profile.layers:
            if layer not in partners and sign(layer) and waiting[sign(layer)]:
                partners[layer] = waiting[sign(layer)].popleft()
                del unpaired[partners[layer]]
    return [Pair(layer, partners.get(layer)) for layer in profile.layers] + [Pair(None, o) for o in unpaired]


def _operator(layer: LayerProfile) -> str:
    first = next((op for op in layer.op.split("+") if op != "PAD"), "PAD")
    return _CONVOLUTIONS.get(first, first)


_SIGNS: tuple[Callable[[LayerProfile], Hashable], ...] = (
    lambda layer: layer.positions and (layer.positions, layer.op, layer.name),
    lambda layer: layer.macs and (_operator(layer), layer.macs),
    _operator,
)
