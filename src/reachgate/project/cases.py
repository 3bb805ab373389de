"""Cases: calls and the decisions that they should get, run through the real decision."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from reachgate.adapters import find_adapter
from reachgate.base.errors import Refused
from reachgate.base.text import did_you_mean, quote
from reachgate.base.units import parse_timestamp
from reachgate.base.values import same
from reachgate.policy.decide import decide
from reachgate.policy.decision import Decision
from reachgate.policy.explain import consider
from reachgate.policy.facts import Facts
from reachgate.policy.guard.observation import observe
from reachgate.policy.guard.origins import RunIndex
from reachgate.policy.inputs import new_run_facts
from reachgate.policy.memory import InMemoryCounters, InMemoryHistory
from reachgate.policy.personal.replace import Replacer
from reachgate.policy.rules.rule import Rule
from reachgate.project.documents import Case, EarlierCall
from reachgate.project.project import Project


class CaseResult(NamedTuple):
    case: Case
    where: str
    failures: list[str]
    reached: set[Rule]
    """The rules that held or fired, or that sent the call to an approver."""

    def __str__(self) -> str:
        return f"{self.where}: {self.case.name}: {'; '.join(self.failures)}"


def run_cases(project: Project) -> Iterator[CaseResult]:
    for case, where in project.cases:
        try:
            facts = _facts(project, case)
        except Refused as fault:
            yield CaseResult(case, where, [f"an earlier call cannot be made: {fault}"], set())
            continue
        call = project.prepare(case.agent, case.operation, case.arguments, facts.resolve)
        decision = decide(project.policy, call, facts)
        considered = consider(project.policy, call, facts) if decision.rules else ()
        reached = {c.rule for c in considered if c.applies or c.rule.id in decision.rules}
        failures = list(_failures(case, decision))
        if case.normalized is not None and not any(
            same(case.normalized, arguments) for arguments in (call.arguments, call.checked)
        ):
            failures.append(f"the arguments became {quote(call.checked)}")
        if case.reason is None and (
            call.operation is None or case.agent not in project.policy.agents
        ):
            # A misspelt name is denied too, and such a case would pass for ever.
            failures = failures or [
                f"{decision.message} If so meant, add reason: {decision.reason}."
            ]
        yield CaseResult(case, where, failures, reached)


def _facts(project: Project, case: Case) -> Facts:
    policy = project.policy
    now = parse_timestamp(case.at, policy.zone) if case.at else datetime.now(UTC)
    counters, marks, index = InMemoryCounters(), set[str](), RunIndex()
    facts = new_run_facts(
        now,
        case.request,
        case.context,
        case.user,
        history=InMemoryHistory(counters, marks, now, [index]),
    )
    for earlier in case.earlier:
        _apply_earlier_call(project, case, earlier, facts, counters, marks, index)
    return facts


def _apply_earlier_call(
    project: Project,
    case: Case,
    earlier: EarlierCall,
    facts: Facts,
    counters: InMemoryCounters,
    marks: set[str],
    index: RunIndex,
) -> None:
    """Add an earlier call to the history. It counts as a success, whatever the rules say."""
    policy = project.policy
    call = project.prepare(case.agent, earlier.operation, earlier.arguments, facts.resolve)
    if call.operation is None:
        hint = did_you_mean(call.name, policy.registry.operations)
        raise Refused(f"there is no operation {quote(call.name)}.{hint}")
    if call.fault is not None:
        raise call.fault
    agent = policy.agents.get(case.agent)
    limits = policy.reach(agent, call.operation).limits if agent else []
    charges = (
        limit.charge(call.operation, call.checked, facts)
        for limit in limits
        if limit.applies(facts)
    )
    counters.charge({charge.counter.key: charge for charge in charges}.values(), facts.now)
    facts.labels = facts.labels | call.operation.labels(call.resources)
    adapter = find_adapter(call.operation.tool.adapter)
    data = adapter.data(earlier.result)
    (replacer := Replacer(call.redaction))(data)
    facts.labels = facts.labels | call.redaction.labels_for(replacer.found)
    marks |= policy.marks(call.operation, call.checked, data)
    if policy.observes(call):
        index.add("", call.name, observe(call, adapter.all_data(earlier.result), facts.request))


def _failures(case: Case, decision: Decision) -> Iterator[str]:
    got = f"got {decision.verdict} ({decision.reason})"
    detail = f": {decision.message}" if decision.message else f" by {decision.rule}"
    if decision.verdict is not case.expect:
        yield f"expected {case.expect}, {got}{detail}"
    elif case.reason not in (None, decision.reason):
        yield f"expected {case.reason}, {got}{detail}"
    else:
        for text in case.message_contains:
            if text not in decision.message:
                yield f"the message lacks {quote(text)}: {decision.message}"
