"""`invocation.may`: the rules step, applied to each further resource that a call would show."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from reachgate.adapters.base import Standing
from reachgate.adapters.errors import Denied
from reachgate.base.enums import Action, Reason, Verdict
from reachgate.gateway.pipeline.admit import Admission
from reachgate.policy.call import Call
from reachgate.policy.decide import apply_rules
from reachgate.policy.decision import Decision
from reachgate.policy.facts import Grant, Granted
from reachgate.policy.operations import Operation
from reachgate.policy.resources import PATH, Resource
from reachgate.policy.rules.evaluation import evaluators_for
from reachgate.project.paths import Root
from reachgate.store.engine.store import Store
from reachgate.store.tables import runs


class _RunHistory(Granted):
    """The history that rules can ask about: the admission's grants, and the run's marks."""

    def __init__(
        self, grants: Sequence[Grant], operation: str, remembers: Callable[[str], bool | None]
    ) -> None:
        super().__init__(grants, operation)
        self._remembers = remembers

    def remembers(self, mark: str) -> bool | None:
        return self._remembers(mark)


class Visibility:
    def __init__(self, admission: Admission, store: Store) -> None:
        self._store = store
        self._admission = admission
        self._project = admission.attempt.project
        self._running = admission.attempt.call
        assert self._running.operation is not None
        self._operation = self._running.operation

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

    def _decide(
        self, resource: Resource, name: str | None, arguments: Mapping[str, Any] | None
    ) -> tuple[Standing, Decision | None]:
        admission, policy, run = self._admission, self._project.policy, self._admission.run
        operation, resource = self._find(name), self._with_link_names(resource)
        if operation is None or (resource.type == PATH and self._root.protects(resource)):
            return Standing.BARRED, None
        checked = (
            self._running.checked if arguments is None else _defaults(operation) | dict(arguments)
        )
        call = Call(run.agent_id, operation.name, operation, checked, checked, (resource,))
        call.askers = self._running.askers
        history = _RunHistory(admission.grants, operation.name, self._remembers)
        facts = run.facts(admission.at, history)
        facts.labels = run.labels - admission.new_labels  # As they were when the call was decided.
        evaluators = evaluators_for(policy, call, operation, facts)
        decision, _ = apply_rules(policy, call, evaluators)
        # What a person approved for this call covers what the same rules would hold again.
        approved = admission.approval_id and set(decision.rules) <= set(admission.decision.rules)
        if decision.verdict is Verdict.ALLOW or (decision.verdict is Verdict.ASK and approved):
            return Standing.ALLOWED, decision
        asks = ((each, rule) for each in evaluators for rule in each.reach.asks)
        held = any(rule.touched(resource) and not each.unmet(rule) for each, rule in asks)
        if held or decision.reason is not Reason.NO_MATCHING_ALLOW:
            return Standing.BARRED, decision
        has_rules = any(each.open for each in evaluators)
        return Standing.UNCOVERED if has_rules else Standing.UNMENTIONED, decision

    def _find(self, name: str | None) -> Operation | None:
        """The tool's operation of this short name, or else the running one."""
        if not name:
            return self._operation
        return self._project.policy.registry.find(f"{self._operation.tool.name}.{name}")

    def _label(self, resource: Resource, name: str | None) -> None:
        for operation in {self._operation, self._find(name) or self._operation}:
            self._admission.labels |= operation.labels([self._with_link_names(resource)])

    def _with_link_names(self, resource: Resource) -> Resource:
        return self._root.with_link_names(resource) if resource.type == PATH else resource

    def protects(self, path: Path, *, subtree: bool = False) -> bool:
        return self._project.protection.covers(path, subtree=subtree)

    def _remembers(self, mark: str) -> bool | None:
        return self._marks(mark) if self._admission.run.marks else False

    @cached_property
    def _marks(self) -> Callable[[str], bool | None]:
        """The run's marks, read from the store once, when a rule first asks about one."""
        with self._store.read() as tx:
            return runs.load_marks(tx, self._admission.run)

    @cached_property
    def _root(self) -> Root:
        return self._project.root(self._operation.tool.name)


def _defaults(operation: Operation) -> dict[str, Any]:
    """The arguments that a real call gets when it leaves them out."""
    properties = operation.schema.get("properties", {}).items()
    return {
        name: each["default"]
        for name, each in properties
        if isinstance(each, dict) and "default" in each
    }
