"""Checks the reference against TFLite Micro, and against LiteRT's reference kernels for what that lacks."""

from collections.abc import Iterator, Sequence

from codegen.graph import Array, Module, Node
from codegen.reference import Interpreter, is_pure
from macloom.fuzzing import deviations, outside
from macloom.fuzzing.case import Sample
from macloom.fuzzing.layers import isolated
from macloom.fuzzing.outcome import Failure, Outcome, first_difference


def check_reference(module: Module, samples: Sequence[Sample], outcome: Outcome) -> None:
    """Layer by layer, since each may need another oracle. State is checked on the whole graph."""
    interpreter, steps = Interpreter(module), list[tuple[Node, list[Array | None], list[Array]]]()
    expected = [interpreter.run(sample, lambda *step: steps.append(step)) for sample in samples]
    calls: dict[Node, list[tuple[list[Array | None], list[Array]]]] = {}
    for node, inputs, outputs in steps:
        calls.setdefault(node, []).append((inputs, outputs))
    judges = {_check_layer(node, calls[node], outcome) for node in calls if is_pure(node)}
    if all(map(is_pure, calls)):
        return
    try:
        actual = outside.interpret("tflm", module, samples) if judges <= {"tflm"} else None
    except outside.Refused:
        actual = None
    if actual is None:
        outcome.unchecked.append("state, in a graph that TFLite Micro cannot run")
    elif gap := first_difference(module, actual, expected):
        raise Failure("reference", f"the reference differs from TFLite Micro in {gap}")


def _check_layer(
    node: Node, calls: Sequence[tuple[list[Array | None], list[Array]]], outcome: Outcome
) -> str | None:
    """Gives the oracle that ran it."""
    module, samples = isolated(node, calls[0][0])[0], [isolated(node, inputs)[1] for inputs, _ in calls]
    for name, results in _opinions(module, samples):
        gap = first_difference(module, results, [outputs for _, outputs in calls])
        if gap is None:
            return name
        if not (known := deviations.of(name, node)):
            raise Failure("reference", f"the reference differs from {outside.TITLES[name]} in {node}, {gap}")
        outcome.deviations.append(known.name)
    outcome.unchecked.append(f"{node.op} of {node.output.dtype}, which no oracle ran")
    return None


def _opinions(module: Module, samples: Sequence[Sequence[Array]]) -> Iterator[tuple[str, list[list[Array]]]]:
    for name in ("tflm", "litert"):
        try:
            yield name, outside.interpret(name, module, samples)
        except outside.Refused:
            continue
