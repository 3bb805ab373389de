"""The least policy that admits what an agent really did.

A rule that let calls through is narrowed to them, and keeps the conditions that it had. Denies,
asks and limits stay as they are, since one that stopped no call may still be needed.
"""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from typing import Any

from reachgate.audit.revisions import past_projects
from reachgate.base.enums import Action, Verdict
from reachgate.base.errors import Refused
from reachgate.base.text import count
from reachgate.base.values import Selector, canonical
from reachgate.control.suggest.profiles import ArgumentProfile, ResourceProfile
from reachgate.policy.analysis.patterns import pattern_within
from reachgate.policy.declarations.agents import AgentSpec
from reachgate.policy.facts import GrantsOnlyHistory
from reachgate.policy.inputs import run_facts
from reachgate.policy.operations import Operation
from reachgate.policy.policy import Policy
from reachgate.policy.resources import PATH, Resource, ResourcePattern
from reachgate.policy.rules.rule import Rule
from reachgate.project.cases import run_cases
from reachgate.project.documents import Case
from reachgate.project.project import Project
from reachgate.store import calls
from reachgate.store.calls import RecordedCall
from reachgate.store.engine.transaction import Transaction
from reachgate.store.records.redactions import redacted_input
from reachgate.store.tables import runs
from reachgate.store.tables.runs import StoredRun

_LONGEST_CASE = 600


@dataclass
class Suggestion:
    agent: dict[str, Any]
    """The agent's declaration, as it would be written in a file."""
    notes: list[str]
    """One note for each of the agent's rules."""
    cases: list[dict[str, Any]]
    calls: int
    """The number of calls that the suggestion was learned from."""
    left_out: int
    """Calls that ran, but fit no operation of today's registry."""
    unused: list[dict[str, Any]]
    """Today's rules that decided no call."""
    granted: list[dict[str, Any]]
    """Rules for the calls that only a grant allowed. They are not part of `agent`."""


def suggest(
    tx: Transaction,
    project: Project,
    agent_id: str,
    *,
    since: datetime | None = None,
    progress: Callable[[int], None] | None = None,
) -> Suggestion:
    learner = _Learner(project, agent_id)
    past, run_of = past_projects(tx, project.folder), lru_cache(256)(lambda id: runs.get(tx, id))
    for call in calls.matching(tx, calls.Selection(agent_id, since=since)):
        if progress:
            progress(call.position)
        learner.add(call, past(call.decided.revision).policy, run_of)
    return learner.suggestion()


@lru_cache(4096)
def _identity(rule: Rule) -> str:
    """A text that is equal for the same rule in two revisions."""
    return canonical(_dump(rule))


def _dump(rule: Rule) -> dict[str, Any]:
    dumped = rule.spec.model_dump(mode="json", exclude_unset=True, exclude={"where"})
    return {key: dumped.pop(key) for key in ("effect", "operation")} | dumped


@dataclass
class _CallGroup:
    """The calls of one operation, with one action, that one rule (or none) let through."""

    operation: Operation
    action: Action
    base: Rule | None
    by_grant: bool
    calls: int = 0
    how: Counter[str] = field(default_factory=Counter)
    arguments: dict[str, ArgumentProfile] = field(default_factory=dict)
    resources: dict[str, ResourceProfile] = field(default_factory=dict)
    example: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        operation = self.operation
        named = (selector for template in operation.templates for selector in template.selectors)
        skipped = {s.steps[0] for s in (*named, *map(Selector, operation.spec.secret))}
        skipped |= operation.spec.bind.keys()
        for name, shape in operation.parameters.shape.properties.items():
            if name not in skipped and name and not {*".[]$"} & {*name}:
                self.arguments[name] = ArgumentProfile(name, shape)

    def rule(self) -> dict[str, Any]:
        rule = {"effect": "allow", "operation": self.operation.name}
        kept = _dump(self.base) if self.base else {}
        learned: dict[str, Any] = {}
        if self.operation.spec.derived:
            learned["action"] = self.action.value
        patterns = [p for type_, h in self.resources.items() for p in self._within(type_, h)]
        if "resource" in kept or any(":" in pattern for pattern in patterns):
            learned["resource"] = patterns
        constraints = kept.get("constraints", {})
        for name, profile in self.arguments.items():
            if condition := _tightened(constraints.get(name), profile.condition()):
                constraints[name] = condition
        learned |= {"constraints": constraints} if constraints else {}
        others = ("expr", "when", "otherwise", "approvers", "hint")
        return rule | learned | {key: kept[key] for key in others if key in kept}

    def _within(self, type_: str, profile: ResourceProfile) -> list[str]:
        """The learned resource patterns, or the base rule's own if they would reach past it."""
        learned, existing = profile.patterns(), self.base.patterns if self.base else []
        if existing and not all(
            any(pattern_within(ResourcePattern(p), q) for q in existing) for p in learned
        ):
            return [pattern.text for pattern in existing if pattern.type == type_]
        return learned


def _tightened(existing: dict[str, Any] | None, learned: dict[str, Any]) -> dict[str, Any] | None:
    if existing is None or "absent" in learned:
        return learned or existing
    # A length is rounded up, so it could loosen one that the rule had.
    return existing | {key: value for key, value in learned.items() if key != "max_length"}


class _Learner:
    def __init__(self, project: Project, agent_id: str) -> None:
        self._project, self._agent = project, project.policy.agent(agent_id)
        self._groups: dict[tuple[str, Action, str, bool], _CallGroup] = {}
        self._used: set[str] = set()
        self._called: set[str] = set()
        self._calls = self._left_out = 0

    def add(self, call: RecordedCall, past: Policy, run_of: Callable[[str], StoredRun]) -> None:
        was, ids = past.agents.get(call.agent_id), call.decided.rules
        deciding = [rule for rule in (was.rules if was else ()) if rule.id in ids]
        self._used.update(map(_identity, deciding))
        if call.disposition is not Verdict.ALLOW or was is None:
            return
        operation = self._project.policy.registry.operations.get(call.operation)
        fits = operation and (call.decided.redactions or _fits_schema(operation, call))
        if operation is None or not fits or call.decided.erased:
            self._left_out += 1
            return
        self._calls += 1
        run, approved = run_of(call.run_id), bool(call.decided.approval_id)
        # An owner's ask hides from the record which allow held.
        allows = (
            past.reach(was, past.registry.operations[call.operation]).allows if approved else []
        )
        facts = run_facts(run, call.at, GrantsOnlyHistory([], ""))
        satisfied = [
            rule
            for rule in allows
            if redacted_input(call.decided, rule.spec)
            or all(check.test(call.checked, facts) is not False for check in rule.checks)
        ]
        self._used.update(map(_identity, satisfied))
        seen: set[int] = set()
        for resource in call.resources:
            asked = any(
                r.effect is Verdict.ASK and r.touched(resource) is resource for r in deciding
            )
            if not asked:
                rules = (r for r in (*deciding, *satisfied) if r.effect is Verdict.ALLOW)
                base = _covering(rules, call, resource)
                by_grant = base is None and bool(call.decided.grants or not call.observed)
                group = self._group(operation, call, resource, base, by_grant=by_grant)
                if id(group) not in seen:
                    seen.add(id(group))
                    exception = approved and base is not None and base not in satisfied
                    self._learn(group, call, run, exception=exception)
        self._called.add(operation.name)
        if operation.tool.adapter == "sql" and operation.short_name == "execute":
            self._add_reads_of_execute(call, past, run, f"{operation.tool.name}.query")

    def _add_reads_of_execute(
        self, call: RecordedCall, past: Policy, run: StoredRun, query: str
    ) -> None:
        """Learn the tables that SQL's `execute` read, since the rules on `query` decide those."""
        now, was = (p.registry.operations.get(query) for p in (self._project.policy, past))
        if now is None or was is None:
            return
        allows = past.reach(past.agents[call.agent_id], was).allows
        for resource in (each for each in call.resources if each.action is Action.READ):
            base = _covering(allows, call, resource)
            if base or call.observed:
                group = self._group(now, call, resource, base, by_grant=False)
                self._learn(group, call, run, exception=False)

    def _group(
        self,
        operation: Operation,
        call: RecordedCall,
        resource: Resource,
        base: Rule | None,
        *,
        by_grant: bool,
    ) -> _CallGroup:
        key = operation.name, resource.action, _identity(base) if base else "", by_grant
        if key not in self._groups:
            self._groups[key] = _CallGroup(operation, resource.action, base, by_grant)
        group = self._groups[key]
        if resource.type not in group.resources:
            own = (template for template in operation.templates if template.type == resource.type)
            named_by = (selector.steps[-1] for template in own for selector in template.selectors)
            group.resources[resource.type] = ResourceProfile(resource.type, named_by)
        # A listing shows only what its rule covers, so a folder stands for all that is in it.
        root = self._project.sites[operation.tool.name].root
        if resource.type == PATH and root and os.path.isdir(root / (resource.name or "")):  # noqa: PTH112
            resource = resource._replace(subtree=True)
        group.resources[resource.type].add(resource, redacted="resources" in call.decided.redacted)
        return group

    def _learn(
        self, group: _CallGroup, call: RecordedCall, run: StoredRun, *, exception: bool
    ) -> None:
        """Add a call to a group. An approved exception teaches nothing, so it stays held."""
        group.calls += 1
        if exception:
            group.how["with approval"] += 1
            return
        if group.base is None:
            group.how["under observation"] += 1
        arguments, (_, original) = call.checked, run.original
        context = {
            k: original[k] for k in run.context if k in original and k not in run.lost_entries
        }
        for name, profile in group.arguments.items():
            profile.add(arguments.get(name), context, redacted=call.decided.is_redacted(name))
        is_complete = not (call.decided.redactions or run.unmasked or run.lost_entries)
        if group.example is None and is_complete:
            example = {"arguments": arguments, "context": run.context, "request": run.request}
            example |= {"user": run.user.fields()} if run.user else {}
            if len(canonical(example)) <= _LONGEST_CASE:
                group.example = example | {"at": call.at.isoformat(timespec="seconds")}

    def suggestion(self) -> Suggestion:
        spec, every = self._agent.spec, [self._groups[key] for key in sorted(self._groups)]
        every = [group for group in every if group.operation.name in self._called]
        groups = [group for group in every if not group.by_grant]
        granted = [group.rule() for group in every if group.by_grant]
        kept = [rule for rule in self._agent.rules if rule.effect is not Verdict.ALLOW]
        rules = [group.rule() for group in groups]
        written = spec.model_dump(mode="json", exclude_unset=True, exclude={"observe_until"})
        agent = {"id": spec.id} | written | {"policies": [*rules, *map(_dump, kept)]}
        if spec.capabilities is not None:
            asked = (
                name for rule in kept if rule.effect is Verdict.ASK for name in rule.operations
            )
            agent["capabilities"] = sorted({*(group.operation.name for group in groups), *asked})
        cases = (case for pair in zip(groups, rules, strict=True) for case in _cases(spec, *pair))
        unused = [
            {"rule": rule.id, "title": rule.title, "where": rule.spec.where, "kept": rule in kept}
            for rule in self._agent.rules
            if _identity(rule) not in self._used
        ]
        notes = [*map(_note, groups), *["Kept as it is."] * len(kept)]
        passing = self._passing(agent, list(cases))
        return Suggestion(agent, notes, passing, self._calls, self._left_out, unused, granted)

    def _passing(self, agent: dict[str, Any], cases: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """The cases that pass. A case has no earlier calls, so one that needs them fails."""
        declared = self._project.policy.declarations
        agents = {**declared.agents, agent["id"]: AgentSpec.model_validate(agent)}
        policy = Policy(declared.model_copy(update={"agents": agents}))
        checked = [(Case.model_validate(case), "") for case in cases]
        results = run_cases(Project(self._project.folder, policy, cases=checked))
        return [case for case, result in zip(cases, results, strict=True) if not result.failures]


def _covering(allows: Iterable[Rule], call: RecordedCall, resource: Resource) -> Rule | None:
    """The first allow rule that covers a resource, or may cover it if its name is redacted."""
    is_redacted = "resources" in call.decided.redacted
    for rule in allows:
        if rule.covers(resource) or (
            is_redacted and any(pattern.type == resource.type for pattern in rule.patterns)
        ):
            return rule
    return None


def _fits_schema(operation: Operation, call: RecordedCall) -> bool:
    try:
        bound = {reference: call.checked.get(n) for n, reference in operation.spec.bind.items()}
        operation.parameters.normalise(call.checked, bound.get)
    except Refused:
        return False
    return True


def _note(group: _CallGroup) -> str:
    ways = "".join(f", {number:,} {how}" for how, number in group.how.items())
    narrows = f" Narrows {group.base.id}." if group.base else ""
    return f"From {count(group.calls, 'call')}{ways}.{narrows}"


def _cases(
    agent: AgentSpec, group: _CallGroup, rule: Mapping[str, Any]
) -> Iterator[dict[str, Any]]:
    """Two cases: a recorded call, and the same with one argument just out of bounds."""
    if group.example is None:
        return
    name, example, written = group.operation.name, group.example, canonical(rule)
    written += canonical([group.operation.spec.bind, group.operation.tool.config])
    needs = {name: name in written for name in ("context", "user")} | {
        "request": '"request"' in canonical(rule)
    }
    needs |= {"arguments": True, "at": "when" in rule or "expr" in rule}
    case = {"agent": agent.id, "operation": name} | {k: example[k] for k in example if needs[k]}
    yield {"name": f"{name}, as it was used", **case, "expect": "allow"}
    for argument, condition in rule.get("constraints", {}).items():
        if argument in group.arguments and (beyond := _beyond(condition)) is not None:
            yield {
                "name": f"{name}, with {argument} out of bounds",
                **case,
                "arguments": {**example["arguments"], argument: beyond},
                "expect": "ask" if "otherwise" in rule else "deny",
            }
            return


def _beyond(condition: Mapping[str, Any]) -> Any:
    if "max" in condition:
        return condition["max"] + 1
    if "email_domain" in condition:
        return "someone@elsewhere.example"
    if "url_host" in condition:
        return "https://elsewhere.example/"
    if options := condition.get("in"):
        return not options[0] if isinstance(options[0], bool) else "another"
    return "another" if "context" in condition else None
