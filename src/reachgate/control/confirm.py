"""Confirming example calls, with the preparation and the decision that real calls get."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime

from reachgate.base.enums import Verdict
from reachgate.policy.analysis.access import agents_operation
from reachgate.policy.analysis.examples import Example, Goal, Step, propose
from reachgate.policy.call import Call
from reachgate.policy.decide import decide
from reachgate.policy.decision import Decision
from reachgate.policy.facts import Grant
from reachgate.policy.inputs import new_run_facts
from reachgate.policy.memory import InMemoryCounters, InMemoryHistory
from reachgate.policy.operations import Operation
from reachgate.policy.rules.rule import Rule
from reachgate.project.project import Project

MAX_REPEATS = 200
"""The most times that an example repeats a call to reach a limit."""
_MAX_GOALS = 6
_MILDNESS = [Verdict.DENY, Verdict.ASK, Verdict.ALLOW]


def is_milder(verdict: Verdict, than: Verdict) -> bool:
    return _MILDNESS.index(verdict) > _MILDNESS.index(than)


class _ExampleRun(InMemoryHistory):
    """A new run in memory. Each call that is allowed in it counts as a success."""

    def __init__(self, search: "ExampleSearch", example: Example) -> None:
        super().__init__(InMemoryCounters(), set(), example.at or search.now)
        self._search, self._example = search, example
        self._labels = frozenset[str]()
        self._operation = ""

    def grants(self, agent_id: str) -> Sequence[Grant]:
        wanted = agent_id, self._operation
        return [g for g in self._search.grants if (g.agent_id, g.operation) == wanted]

    def call(self, step: Step, chain: Sequence[str]) -> Decision:
        project, example = self._search.project, self._example
        call = project.prepare(chain[-1], step.operation, step.arguments)
        call.askers, self._operation = tuple(chain[:-1]), call.name
        request = [example.request] if example.request else []
        facts = new_run_facts(
            self._now, request, example.context, labels=self._labels, history=self
        )
        decision = decide(project.policy, call, facts)
        if decision.verdict is Verdict.ALLOW and call.operation:
            self._counters.charge(decision.charges, self._now)
            self._labels |= decision.labels
            self._marks |= project.policy.marks(call.operation, call.checked, None)
        return decision


class ExampleSearch:
    """Proposes and decides example calls under one project. It calls no tool."""

    def __init__(self, project: Project, now: datetime, grants: Sequence[Grant] = ()) -> None:
        self.project, self.now, self.grants = project, now, grants
        self._policy = project.policy

    def verdict(self, example: Example) -> Verdict | None:
        """The strictest verdict on the call and on asking for it. None if an earlier call fails."""
        run, chain = _ExampleRun(self, example), example.chain
        ask = agents_operation(self._policy, "ask")
        verdicts = [
            run.call(Step(ask.name if ask else "", {"agent": id, "task": "x"}), chain[:n]).verdict
            for n, id in enumerate(chain[1:], 1)
        ]
        for step in (*example.earlier, *[example] * example.repeats):
            if run.call(step, chain).verdict is not Verdict.ALLOW:
                return None
        return min([*verdicts, run.call(example, chain).verdict], key=_MILDNESS.index)

    def decision(self, example: Example, step: Step) -> Decision:
        """The decision on another call, made in the example's place."""
        run = _ExampleRun(self, example)
        for earlier in example.earlier:
            run.call(earlier, example.chain)
        return run.call(step, example.chain)

    def prepared(self, example: Example) -> Call:
        return self.project.prepare(example.agent_id, example.operation, example.arguments)

    def repeats_allowed(self, example: Example) -> int:
        """How many times in a row the call is allowed, up to `MAX_REPEATS`."""
        run = _ExampleRun(self, example)
        steps = [*example.earlier, *[example] * MAX_REPEATS]
        allowed = itertools.takewhile(
            lambda s: run.call(s, example.chain).verdict is Verdict.ALLOW, steps
        )
        return max(0, len(list(allowed)) - len(example.earlier))

    def proposals(
        self, chain: Sequence[str], operation: Operation, goal: Goal, *, history: bool = True
    ) -> Iterator[Example]:
        """Calls that aim at the goal, and also at a rule that lets each agent make them."""
        policy, ways = self._policy, []
        for agent in (policy.agents[id] for id in chain):
            reach = policy.reach(agent, operation)
            given = (
                g for g in self.grants if (g.agent_id, g.operation) == (agent.id, operation.name)
            )
            grants = (policy.compile_rule(grant.id, grant.rule) for grant in given)
            opening = [*reach.allows, *grants, *(rule for rule in reach.asks if not rule.by_owner)]
            guards = [rule for rule in (*reach.denies, *reach.asks) if rule not in goal.meet]
            goal = goal._replace(avoid=[*goal.avoid, *guards], limits=[*goal.limits, *reach.limits])
            if opening and not any(rule in goal.meet for rule in opening):
                ways.append([[rule] for rule in opening if goal.may_meet(rule)] + [[]])
        for mix in itertools.islice(itertools.product(*ways), _MAX_GOALS):
            meet = [*goal.meet, *itertools.chain(*mix)]
            aim = goal._replace(meet=meet, avoid=[rule for rule in goal.avoid if rule not in meet])
            needed = list(self._history(chain, meet)) if history else []
            for example in propose(policy, chain, operation, aim, self.now):
                earlier = [
                    Step(
                        s.operation, {**s.arguments, **{n: example.arguments.get(n) for n in same}}
                    )
                    for s, same in needed
                ]
                yield replace(example, earlier=earlier)

    def _history(
        self, chain: Sequence[str], rules: Sequence[Rule]
    ) -> Iterator[tuple[Step, Sequence[str]]]:
        """The calls that `after` and `seen` need, each with the arguments that must be the same."""
        registry, agent = self._policy.registry, self._policy.agents[chain[-1]]
        for when in filter(None, (rule.spec.when for rule in rules)):
            for after in when.after or ():
                names = sorted(registry.matching([after.operation]))
                steps = (self._allowed(chain, registry.operations[name], ()) for name in names)
                yield from ((step, after.same) for step in itertools.islice(filter(None, steps), 1))
            if seen := when.seen:
                names = sorted({name for rule in agent.rules for name in rule.operations})
                steps = (self._allowed(chain, registry.operations[name], seen) for name in names)
                yield from ((step, ()) for step in itertools.islice(filter(None, steps), 1))

    def _allowed(
        self, chain: Sequence[str], operation: Operation, labels: Sequence[str]
    ) -> Step | None:
        """An allowed call of the operation. With `labels`, one that gives the run one of them."""
        on = [p for p, given in operation.labelled if not {*given}.isdisjoint(labels)]
        if labels and not on and {*labels}.isdisjoint(operation.spec.labels):
            return None
        for example in self.proposals(chain, operation, Goal(on=on[:1]), history=False):
            decision = self.decision(example, example)
            if decision.verdict is Verdict.ALLOW and (not labels or decision.labels & {*labels}):
                return Step(example.operation, example.arguments)
        return None
