"""The `may` that an adapter filters a listing with: the rules step, on one more resource."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from reachgate.adapters.base import Standing
from reachgate.base.enums import Action, Reason, Verdict
from reachgate.gateway.pipeline.admit import Admission
from reachgate.policy.call import Call
from reachgate.policy.decide import apply_rules
from reachgate.policy.facts import Facts, Granted
from reachgate.policy.resources import PATH, Resource
from reachgate.policy.rules.evaluation import evaluators_for
from reachgate.project.paths import Root


class Visibility:
    def __init__(self, admission: Admission) -> None:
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
            self._admission.labels |= self._operation.labels([resource])
        return allowed

    def standing(
        self,
        resource: Resource,
        operation: str | None = None,
        arguments: Mapping[str, Any] | None = None,
    ) -> Standing:
        admission, policy, run = self._admission, self._project.policy, self._admission.run
        tool = self._operation.tool.name
        through = policy.registry.find(f"{tool}.{operation}") if operation else self._operation
        if through is None or (resource.type == PATH and self._root.protects(resource)):
            return Standing.BARRED
        checked = self._running.checked if arguments is None else arguments
        call = Call(run.agent_id, through.name, through, checked, checked, (resource,))
        call.askers = self._running.askers
        history = Granted(admission.grants, through.name)
        facts = Facts(admission.at, run.request, run.context, run.labels, history=history)
        books = evaluators_for(policy, call, through, facts)
        decision, _ = apply_rules(policy, call, books)
        # What a person approved for this call covers what the same rules would hold again.
        approved = admission.approval_id and set(decision.rules) <= set(admission.decision.rules)
        if decision.verdict is Verdict.ALLOW or (decision.verdict is Verdict.ASK and approved):
            return Standing.ALLOWED
        asked = any(r.touched(resource) and not b.unmet(r) for b in books for r in b.reach.asks)
        if asked or decision.reason is not Reason.NO_MATCHING_ALLOW:
            return Standing.BARRED
        return Standing.UNCOVERED if any(book.open for book in books) else Standing.UNMENTIONED

    def protects(self, path: Path, *, subtree: bool = False) -> bool:
        return self._project.protection.covers(path, subtree=subtree)

    @cached_property
    def _root(self) -> Root:
        return self._project.root(self._operation.tool.name)
