"""Tries Vela on a case, and tells its known deviations from new ones.

A failure is known only if each suspect layer goes wrong in the known way when compiled alone, or with the one
neighbour that its fault needs, and the rest of the graph is right without those layers.
"""

from typing import NamedTuple

from codegen.formats import tflite
from codegen.graph import Node
from macloom.fuzzing import deviations, outside
from macloom.fuzzing.case import Case
from macloom.fuzzing.deviations import Deviation
from macloom.fuzzing.layers import Trace
from macloom.fuzzing.outcome import Failure, Outcome, first_difference
from macloom.hazards import errors_in
from macloom.simulation import Simulator
from macloom.verification.differences import difference
from simulator.errors import Error


class _Fault(NamedTuple):
    failure: Failure
    largest: float = float("inf")  # difference


def try_vela(case: Case, outcome: Outcome) -> None:
    trace = Trace.of(case.module, case.samples)
    fault = _fault(trace, case, outcome)
    if fault is None:
        return
    known = {node: found for node in case.module.main.nodes if (found := _deviation(node, trace, case))}
    outcome.deviations += [deviation.title for deviation in known.values()]
    if known:
        fault = _fault(trace.only(set(case.module.main.nodes) - set(known)), case, Outcome())
    if fault:
        raise fault.failure


def _deviation(node: Node, trace: Trace, case: Case) -> Deviation | None:
    tensors = {*node.operands, *node.outputs}
    others = (other for other in trace.module.main.nodes if other is not node)
    neighbours = [other for other in others if not tensors.isdisjoint((*other.operands, *other.outputs))]
    for known in deviations.of("vela", node):
        for part in (
            [[node, other] for other in neighbours if known.beside(other)] if known.beside else [[node]]
        ):
            fault = _fault(trace.only(part), case, Outcome())
            if fault and fault.largest <= known.largest and known.symptom in str(fault.failure):
                return known
    return None


def _fault(trace: Trace, case: Case, outcome: Outcome) -> _Fault | None:
    if not trace.module.main.outputs:
        return None
    try:
        compiled = outside.vela(tflite.write(trace.module), case.config, case.optimise, case.sram)
    except outside.Refused:
        outcome.unchecked.append("Vela stopped with an error")
        return None
    if b"ethos-u" not in compiled:
        outcome.unchecked.append("Vela put nothing on the NPU")
        return None
    try:
        simulator = Simulator(compiled)
        outcome.program = simulator.program._program
        for finding in errors_in(simulator.findings):
            return _Fault(Failure(finding.kind, f"Vela's commands have a finding: {finding}"))
        actual = [simulator.run(*sample) for sample in trace.samples]
    except Error as refusal:
        return _Fault(Failure("refusal", f"Vela's file cannot be run: {refusal}"))
    if not (gap := first_difference(trace.module, trace.results, actual)):
        return None
    failure = Failure("difference", f"Vela's network differs from the reference in {gap}")
    pairs = [pair for run in zip(trace.results, actual, strict=True) for pair in zip(*run, strict=True)]
    if any(wanted.size != given.size for wanted, given in pairs):
        return _Fault(failure)
    return _Fault(failure, max(difference(*pair).largest for pair in pairs))
