"""Tries Vela on a case, and tells its known deviations from new ones."""

from collections.abc import Sequence

from codegen.formats import tflite
from codegen.graph import Array, Node
from codegen.reference import Interpreter, is_pure
from macloom.fuzzing import deviations, outside
from macloom.fuzzing.case import Case
from macloom.fuzzing.layers import isolated
from macloom.fuzzing.outcome import Failure, Outcome, first_difference
from macloom.hazards import errors_in
from macloom.simulation import Simulator
from macloom.verification.differences import difference


def try_vela(case: Case, outcome: Outcome) -> None:
    try:
        compiled = outside.vela(case.model, case.config, case.optimise, case.sram)
    except outside.Refused as refusal:
        outcome.unchecked.append(f"Vela wrote no file: {refusal}")
        return
    if b"ethos-u" not in compiled:
        outcome.unchecked.append("Vela put nothing on the NPU")
        return
    simulator = Simulator(compiled)
    outcome.program = simulator.program._program
    for finding in errors_in(simulator.findings):
        raise Failure(finding.kind, f"Vela's commands have a finding: {finding}")
    actual = [simulator.run(*sample) for sample in case.samples]
    reference = Interpreter(case.module)
    if first_difference(case.module, [reference.run(sample) for sample in case.samples], actual):
        reference = _Deviating(case, outcome)
        if gap := first_difference(case.module, [reference.run(sample) for sample in case.samples], actual):
            raise Failure("difference", f"Vela's network differs from the reference in {gap}")


class _Deviating(Interpreter):
    def __init__(self, case: Case, outcome: Outcome) -> None:
        super().__init__(case.module)
        self.case, self.outcome = case, outcome
        self.alone: dict[Node, Simulator] = {}

    def evaluate(self, node: Node, inputs: Sequence[Array | None]) -> list[Array]:
        expected, known = super().evaluate(node, inputs), deviations.of("vela", node)
        if known is None or not is_pure(node):
            return expected
        module, sample = isolated(node, inputs)
        if node not in self.alone:
            self.alone[node] = Simulator(outside.vela(tflite.write(module), self.case.config))
        actual = self.alone[node].run(*sample)
        largest = max(difference(*pair).largest for pair in zip(expected, actual, strict=True))
        if largest == 0 or largest > (known.largest or largest):
            return expected
        self.outcome.deviations.append(known.name)
        return actual
