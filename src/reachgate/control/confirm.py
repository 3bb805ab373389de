"""Confirming example calls, with the preparation and the decision that real calls get."""

import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any

from reachgate.adapters import find_adapter
from reachgate.base.enums import Action, Reason, Verdict
from reachgate.control.targets import filtering_read
from reachgate.policy.analysis.access import agents_operation
from reachgate.policy.analysis.examples import Example, ExampleCall, Goal, propose, with_reference
from reachgate.policy.call import Call
from reachgate.policy.decide import decide
from reachgate.policy.decision import Decision
from reachgate.policy.facts import Grant, GrantsOnlyHistory
from reachgate.policy.inputs import new_run_facts
from reachgate.policy.memory import InMemoryCounters, InMemoryHistory
from reachgate.policy.operations import Operation
from reachgate.policy.resources import PATH
from reachgate.policy.rules.evaluation import RuleEvaluator
from reachgate.policy.rules.rule import Rule
from reachgate.project.project import Project

MAX_REPEATS = 200
"""The most times that an example repeats a call to reach a limit."""
_MAX_TOTAL_REPEATS = 5000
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
        given = (g for g in self._search.grants if (g.agent_id, g.operation) == wanted)
        return [grant for grant in given if grant.is_for(self._example.user, ())]

    def call(self, example_call: ExampleCall, chain: Sequence[str]) -> Decision:
        project, example = self._search.project, self._example
        call = project.prepare(
            chain[-1], example_call.operation, example_call.arguments, example.resolve
        )
        call.askers, self._operation = tuple(chain[:-1]), call.name
        request = [example.request] if example.request else []
        facts = new_run_facts(
            self._now, request, example.context, example.user, labels=self._labels, history=self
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
        self._repeats_left = _MAX_TOTAL_REPEATS
        self._earlier = cache(self._find_earlier)

    def verdict(self, example: Example) -> Verdict | None:
        """The strictest verdict on the call and on asking for it. None if an earlier call fails."""
        run, chain = _ExampleRun(self, example), example.chain
        ask = agents_operation(self._policy, "ask")
        verdicts = [
            run.call(
                ExampleCall(ask.name if ask else "", {"agent": id, "task": "x"}), chain[:n]
            ).verdict
            for n, id in enumerate(chain[1:], 1)
        ]
        for example_call in (*example.earlier, *[example] * example.repeats):
            if run.call(example_call, chain).verdict is not Verdict.ALLOW:
                return None
        verdicts.append(run.call(example, chain).verdict)
        if verdicts[-1] is Verdict.ALLOW and self._reads_too_much(example):
            verdicts.append(Verdict.DENY)
        return min(verdicts, key=_MILDNESS.index)

    def shows(self, example: Example, read: Operation, item: Mapping[str, Any]) -> bool:
        """Whether the example may show an item, which the direct read takes as these arguments.

        The read's rules decide, or the call's own if no agent has access to the read.
        """
        own = self.decision(example, ExampleCall(example.operation, {**example.arguments, **item}))
        direct = self.decision(example, ExampleCall(read.name, item))
        if not {own.reason, direct.reason} <= {Reason.ALLOWED, Reason.NO_MATCHING_ALLOW}:
            return False
        policy, facts = (
            self._policy,
            new_run_facts(self.now, history=GrantsOnlyHistory(self.grants, read.name)),
        )
        evaluators = (
            RuleEvaluator(policy, policy.agents[id], read, {}, facts) for id in example.chain
        )
        return (direct if any(each.open for each in evaluators) else own).verdict is Verdict.ALLOW

    def _reads_too_much(self, example: Example) -> bool:
        """Whether a `sql` tool refuses the call later: `execute` reads only what `query` may."""
        operation = self._policy.registry.find(example.operation)
        read = operation and operation.spec.derived and filtering_read(self._policy, operation)
        if not read or not self.prepared(example).only_reads:
            return False
        return not self.shows(example, read, example.arguments)

    def decision(self, example: Example, example_call: ExampleCall) -> Decision:
        """The decision on another call, made in the example's place."""
        run = _ExampleRun(self, example)
        for earlier in example.earlier:
            run.call(earlier, example.chain)
        return run.call(example_call, example.chain)

    def prepared(self, example: Example) -> Call:
        return self.project.prepare(
            example.agent_id, example.operation, example.arguments, example.resolve
        )

    def repeats_allowed(self, example: Example) -> int:
        """How many times in a row the call is allowed. 0 if that takes too long to count."""
        run = _ExampleRun(self, example)
        for example_call in example.earlier:
            run.call(example_call, example.chain)
        for repeats in range(min(MAX_REPEATS, self._repeats_left)):
            self._repeats_left -= 1
            if run.call(example, example.chain).verdict is not Verdict.ALLOW:
                return repeats
        return 0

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
            needed = list(self._history(tuple(chain), meet)) if history else []
            if not all(example_call for example_call, _ in needed):
                continue
            for example in filter(self._can_run, propose(policy, chain, operation, aim, self.now)):
                earlier = [
                    ExampleCall(
                        s.operation, {**s.arguments, **{n: example.arguments.get(n) for n in same}}
                    )
                    for s, same in needed
                    if s
                ]
                yield self._with_references(replace(example, earlier=earlier))

    def _with_references(self, example: Example) -> Example:
        """The example in a run that has all that its calls need of the context and the user."""
        operations = self._policy.registry.operations
        for call in (example, *example.earlier):
            operation = operations[call.operation]
            for name, reference in operation.spec.bind.items():
                example = with_reference(example, reference, call.arguments.get(name))
            for reference in self.project.references(operation):
                example = with_reference(example, reference)
        return example

    def paths(self, example: Example) -> list[Path]:
        """The paths that the example's arguments name."""
        operation = self._policy.registry.operations[example.operation]
        given = (
            value
            for template in operation.templates
            if template.type == PATH and template.whole
            for value in template.whole.select(example.arguments)
        )
        root = find_adapter(operation.tool.adapter).root
        return [root(self.project.sites[operation.tool.name]) / v for v in given if type(v) is str]

    def _can_run(self, example: Example) -> bool:
        """Whether the paths make sense: none is given twice, and none lies beneath a file."""
        if not self.project.can_prepare(example.operation):
            return True
        paths = self.paths(example)
        folders = (folder for path in paths for folder in path.parents)
        return len({*paths}) == len(paths) and not any(map(os.path.isfile, folders))

    def _history(
        self, chain: tuple[str, ...], rules: Sequence[Rule]
    ) -> Iterator[tuple[ExampleCall | None, Sequence[str]]]:
        """The calls that `after` and `seen` need, each with the arguments that must be the same."""
        for when in filter(None, (rule.spec.when for rule in rules)):
            for after in when.after or ():
                yield self._earlier(chain, after.operation, ()), after.same
            if when.seen:
                yield self._earlier(chain, "*", tuple(when.seen)), ()

    def _find_earlier(
        self, chain: tuple[str, ...], pattern: str, labels: tuple[str, ...]
    ) -> ExampleCall | None:
        """An allowed call of a matching operation. With `labels`, it gives the run one of them."""
        registry, wanted = self._policy.registry, {*labels}
        named = {name for rule in self._policy.agents[chain[-1]].rules for name in rule.operations}
        operations = (
            registry.operations[name] for name in sorted(named & registry.matching([pattern]))
        )
        giving = (
            op
            for op in operations
            if not labels or wanted & {*op.spec.labels, *itertools.chain(*op.tool.labels.values())}
        )
        # A read is the most natural way to come by a label.
        for operation in sorted(giving, key=lambda op: op.action is not Action.READ)[:_MAX_GOALS]:
            on = [each for each, given in operation.labelled if wanted & {*given}]
            for example in self.proposals(chain, operation, Goal(on=on[:1]), history=False):
                decision = self.decision(example, example)
                if decision.verdict is Verdict.ALLOW and (not labels or decision.labels & wanted):
                    return ExampleCall(example.operation, example.arguments)
        return None
