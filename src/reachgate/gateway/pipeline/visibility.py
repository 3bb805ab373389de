"""`invocation.may`: the rules step, applied to each further resource that a call would show."""

import threading
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reachgate.adapters.base import FileLimits, Standing
from reachgate.adapters.errors import Denied
from reachgate.base.enums import Action, Reason, Verdict
from reachgate.policy.call import Call
from reachgate.policy.decide import apply_rules
from reachgate.policy.decision import Decision
from reachgate.policy.facts import Facts, Grant, GrantsOnlyHistory
from reachgate.policy.guard.origins import Origins
from reachgate.policy.inputs import build_call, run_facts
from reachgate.policy.operations import Operation
from reachgate.policy.resources import PATH, Resource
from reachgate.policy.rules.evaluation import RuleEvaluator, evaluators_for
from reachgate.policy.rules.rule import Rule
from reachgate.project.file_limits import file_limits
from reachgate.project.paths import Root
from reachgate.store.engine.store import Store
from reachgate.store.engine.transaction import Transaction
from reachgate.store.tables import runs
from reachgate.store.tables.runs import StoredRun

if TYPE_CHECKING:
    from reachgate.gateway.pipeline.admit import AdmittedCall

Marks = Callable[[str], bool | None]
_EXACT_CONDITIONS = {"in_", "equals", "context", "user", "from_", "if_absent"}


class LazyMarks:
    """A run's marks. They are read from the store once, when a rule first asks about one."""

    def __init__(
        self, store: Store, run: StoredRun, load: Callable[[Transaction, StoredRun], Marks]
    ) -> None:
        self._store, self._run, self._load = store, run, load
        self._marks: Marks | None = None

    def remembers(self, mark: str) -> bool | None:
        if self._marks is None:
            with self._store.read() as tx:
                self._marks = self._load(tx, self._run)
        return self._marks(mark)


class LoadedHistory(GrantsOnlyHistory):
    """The history that rules can ask about outside a transaction: grants and marks."""

    def __init__(
        self,
        grants: Sequence[Grant],
        operation: str,
        marks: LazyMarks | None,
        read_origins: Callable[[], Origins] = Origins,
    ) -> None:
        super().__init__(grants, operation)
        self._marks, self._read_origins = marks, read_origins

    def origins(self) -> Origins:
        return self._read_origins()

    def remembers(self, mark: str) -> bool | None:
        return self._marks.remembers(mark) if self._marks else False


class Visibility:
    """The `May` of one admitted call: it answers the adapter's questions from the rules."""

    def __init__(self, admitted: "AdmittedCall", store: Store | None) -> None:
        """The `store` is needed only for a run that has marks."""
        self._admitted = admitted
        self._project = admitted.project
        self._running = admitted.call
        self._operation = admitted.operation
        run = admitted.run
        self._labels = run.labels.difference(admitted.record.new_labels)
        """The run's labels as they were when the call was decided."""
        self._marks = LazyMarks(store, run, runs.load_marks) if store and run.marks else None
        self._labelling = threading.Lock()

    def __call__(
        self,
        resource: str | Resource,
        action: Action = Action.READ,
        *,
        operation: str | None = None,
        arguments: Mapping[str, Any] | None = None,
    ) -> bool:
        if isinstance(resource, str):
            type_, _, name = resource.partition(":")
            resource = Resource(type_, name or None, action)
        allowed = self.standing(resource, operation, arguments) is Standing.ALLOWED
        if allowed:
            self._label(resource, operation)
        return allowed

    def require(self, resource: Resource, operation: str | None = None) -> None:
        standing, decision = self._decide(resource, operation, None)
        if standing is Standing.ALLOWED:
            self._label(resource, operation)
        elif decision is None:
            raise Denied(f"{resource} is not open to any agent.")
        elif decision.verdict is Verdict.ASK:
            raise Denied(f"{decision.resource} needs approval, which this call does not have.")
        else:
            raise Denied(decision.message, decision.reason)

    def standing(
        self,
        resource: Resource,
        operation: str | None = None,
        arguments: Mapping[str, Any] | None = None,
    ) -> Standing:
        return self._decide(resource, operation, arguments)[0]

    def allows_whole_folder(
        self, resource: Resource, operation: str, arguments: Mapping[str, Any]
    ) -> bool:
        found = self._find(operation)
        if not found or self.standing(resource, operation, arguments) is not Standing.ALLOWED:
            return False
        _, evaluators = self._evaluators(resource, found, arguments)
        deciding = (rule for each in evaluators for rule in each.verdict_on(resource).rules)
        return not any(map(_has_path_pattern, deciding))

    def restricting_rules(
        self, resource: Resource, operation: str, arguments: Mapping[str, Any]
    ) -> set[str]:
        found, resource, rules = self._find(operation), self._with_link_names(resource), []
        for each in self._evaluators(resource, found, arguments)[1] if found else ():
            rules += [r for r in each.reach.asks if r.touched(resource) and not each.unmet(r)]
            if (result := each.verdict_on(resource)).verdict is not Verdict.ALLOW:
                rules += result.rules
        return {rule.id for rule in rules}

    def _evaluators(
        self, resource: Resource, operation: Operation, arguments: Mapping[str, Any] | None
    ) -> tuple[Call, list[RuleEvaluator]]:
        policy, run = self._project.policy, self._admitted.run
        checked = (
            self._running.checked if arguments is None else _defaults(operation) | dict(arguments)
        )
        call = build_call(
            policy, run.agent_id, operation.name, checked, None, (resource,), askers=run.askers
        )
        return call, evaluators_for(policy, call, operation, self._facts(operation))

    def _decide(
        self, resource: Resource, name: str | None, arguments: Mapping[str, Any] | None
    ) -> tuple[Standing, Decision | None]:
        admitted, policy = self._admitted, self._project.policy
        operation, resource = self._find(name), self._with_link_names(resource)
        if operation is None or (resource.type == PATH and self._root.protects(resource)):
            return Standing.BARRED, None
        call, evaluators = self._evaluators(resource, operation, arguments)
        decision, _ = apply_rules(policy, call, evaluators)
        # What a person approved for this call covers what the same rules would hold again.
        approved = admitted.record.approval_id and set(decision.rules) <= set(admitted.record.rules)
        if decision.verdict is Verdict.ALLOW or (decision.verdict is Verdict.ASK and approved):
            return Standing.ALLOWED, decision
        asks = ((each, rule) for each in evaluators for rule in each.reach.asks)
        held = any(rule.touched(resource) and not each.unmet(rule) for each, rule in asks)
        if held or decision.reason is not Reason.NO_MATCHING_ALLOW:
            return Standing.BARRED, decision
        has_rules = any(each.open for each in evaluators)
        return Standing.UNCOVERED if has_rules else Standing.UNMENTIONED, decision

    def _facts(self, operation: Operation) -> Facts:
        admitted = self._admitted
        history = LoadedHistory(admitted.grants, operation.name, self._marks)
        return run_facts(admitted.run, admitted.at, history, labels=self._labels)

    def _find(self, name: str | None) -> Operation | None:
        """The tool's operation of this short name, or else the running one."""
        if not name:
            return self._operation
        return self._project.policy.registry.find(f"{self._operation.tool.name}.{name}")

    def _label(self, resource: Resource, name: str | None) -> None:
        for operation in {self._operation, self._find(name) or self._operation}:
            labels = operation.labels([self._with_link_names(resource)])
            with self._labelling:
                self._admitted.found_labels |= labels

    def _with_link_names(self, resource: Resource) -> Resource:
        return self._root.with_link_names(resource) if resource.type == PATH else resource

    def protects(self, path: Path, *, subtree: bool = False) -> bool:
        return self._project.protection.covers(path, subtree=subtree)

    def file_limits(self) -> FileLimits:
        record, facts = self._admitted.record, self._facts(self._operation)
        evaluators = evaluators_for(self._project.policy, self._running, self._operation, facts)
        return file_limits(self._project, evaluators, record.rules if record.approval_id else ())

    @cached_property
    def _root(self) -> Root:
        return self._project.root(self._operation.tool.name)


def _has_path_pattern(rule: Rule) -> bool:
    """Whether a rule tests the argument `path` in another way than against exact values."""
    condition = rule.spec.constraints.get("path")
    is_exact = not condition or condition.model_fields_set <= _EXACT_CONDITIONS
    return not is_exact or "path" in (rule.spec.expr or "")


def _defaults(operation: Operation) -> dict[str, Any]:
    """The arguments that a real call gets when it leaves them out."""
    properties = operation.schema.get("properties", {}).items()
    return {
        name: each["default"]
        for name, each in properties
        if isinstance(each, dict) and "default" in each
    }
