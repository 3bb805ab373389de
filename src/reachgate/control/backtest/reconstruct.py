"""Reconstructing a recorded call as a candidate policy would have prepared it."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from reachgate.adapters.login.declarations import has_login
from reachgate.base.enums import NO_TOKEN, Reason
from reachgate.base.errors import Refused
from reachgate.base.text import quote
from reachgate.base.values import canonical, same
from reachgate.policy.call import Call
from reachgate.policy.declarations.rules import OwnerRuleSpec
from reachgate.policy.facts import Grant
from reachgate.policy.inputs import build_call
from reachgate.policy.operations import Operation
from reachgate.policy.personal.reveal import tokens_in
from reachgate.policy.policy import Policy
from reachgate.policy.references import Resolver
from reachgate.policy.resources import PATH
from reachgate.project.project import Project
from reachgate.store.records.kinds import CallRecord
from reachgate.store.records.redactions import redacted_input

_NOT_USED_TO_PREPARE = {
    *("description", "examples", "status", "owner", "timeout", "idempotent", "rate_limit"),
    *("cost", "labels", "secret", "trim", "aliases", "policies", "free_form", "redact"),
}


class ReconstructedCall(NamedTuple):
    variants: list[Call]
    """The possible calls. There are several if the record fits several inputs."""
    uncertainty: str | None = None
    """Why no variant can be relied on."""
    is_unprepared: bool = False
    """Whether the arguments or resources are still those of the past policy."""


class CallReconstructor:
    """Rebuilds recorded calls for one candidate."""

    def __init__(self, candidate: Project) -> None:
        self._candidate = candidate
        self._same_preparation: dict[tuple[str, str], bool] = {}

    def reconstruct(
        self, record: CallRecord, past: Project, grants: Iterable[Grant], resolve: Resolver
    ) -> ReconstructedCall:
        """Rebuild a call that the project `past` decided. No live system is asked."""
        policy = self._candidate.policy
        past_operation = past.policy.registry.operations.get(record.operation)
        problem = record.problem
        call = build_call(
            policy,
            record.agent_id,
            record.operation,
            record.arguments,
            record.checked,
            record.resources,
            askers=record.askers,
            claimed_action=record.claimed_action,
            fault=Refused(problem.message, problem.reason) if problem else None,
        )
        operation = call.operation
        if operation is None or (
            past_operation and self._prepares_the_same(record.revision, past_operation, operation)
        ):
            reconstructed = ReconstructedCall([call])
        else:
            reconstructed = self._prepare_again(
                call, past_operation, operation, bool(record.redactions), resolve
            )
        for variant in reconstructed.variants:
            variant.references = self._candidate.references(operation) if operation else ()
        if record.reason in NO_TOKEN and operation and has_login(operation.tool):
            for variant in reconstructed.variants:
                message = record.message or "The tool was not connected."
                variant.not_connected = Refused(message, Reason(record.reason))
        if operation and not reconstructed.uncertainty:
            uncertainties = _uncertainties(
                policy, past.policy, reconstructed.variants[0], past_operation, record, grants
            )
            return reconstructed._replace(uncertainty=next(uncertainties, None))
        return reconstructed

    def _prepares_the_same(
        self, revision: str, past_operation: Operation, operation: Operation
    ) -> bool:
        key = revision, past_operation.name
        if key not in self._same_preparation:
            self._same_preparation[key] = _preparation(past_operation) == _preparation(operation)
        return self._same_preparation[key]

    def _prepare_again(
        self,
        call: Call,
        past_operation: Operation | None,
        operation: Operation,
        masked: bool,
        resolve: Resolver,
    ) -> ReconstructedCall:
        if masked:
            return ReconstructedCall(
                [call], "its arguments were masked, and its definition has changed", True
            )
        if tokens_in(operation, call.arguments):
            return ReconstructedCall([call], "it had a token, which would now be revealed", True)
        if not self._candidate.can_prepare(call.name):
            return ReconstructedCall([call], "its files are not read until it is reviewed", True)
        given = [dict(call.checked)]
        if (
            past_operation and not call.fault
        ):  # A value that equals the old default may have been left out.
            defaults = past_operation.parameters.shape.defaults
            given.append(
                {k: v for k, v in given[0].items() if k not in defaults or not same(v, defaults[k])}
            )
        on_paths = any(template.type == PATH for template in operation.templates)
        variants = []
        for arguments in given:
            if on_paths:
                again = _with_recorded_paths(
                    self._candidate.policy, call, past_operation, operation, arguments, resolve
                )
            else:
                again = self._candidate.prepare(call.agent_id, call.name, arguments, resolve)
            if again is None:
                return ReconstructedCall(
                    [call], "its paths would have to be resolved as they were then", True
                )
            again.claimed_action, again.askers = call.claimed_action, call.askers
            variants.append(again)
        if call.fault and not call.arguments:  # What was sent may not have been readable at all.
            variants.append(call)
        return ReconstructedCall(variants)


def _with_recorded_paths(
    policy: Policy,
    call: Call,
    past_operation: Operation | None,
    operation: Operation,
    arguments: dict[str, Any],
    resolve: Resolver,
) -> Call | None:
    again = build_call(policy, call.agent_id, call.name, arguments)
    try:
        again.arguments = again.checked = operation.parameters.normalise(arguments, resolve)
    except Refused as fault:
        again.fault = fault
        return again
    if past_operation is None or call.fault or operation.spec.derived:
        return None
    selectors = [selector for template in operation.templates for selector in template.selectors]
    places = [
        (op.tool.root, op.tool.root_target, op.action, op.spec.resources)
        for op in (past_operation, operation)
    ]
    named = [[s.select(each.checked) for s in selectors] for each in (call, again)]
    again.resources = call.resources
    return again if places[0] == places[1] and named[0] == named[1] else None


def _preparation(operation: Operation) -> str:
    tool, spec = operation.tool, operation.spec
    declared = spec.model_dump(mode="json", exclude=_NOT_USED_TO_PREPARE)
    root = tool.root, tool.root_target
    return canonical([tool.name, *root, spec.derived and [tool.adapter, tool.config], declared])


def _uncertainties(
    policy: Policy,
    past: Policy,
    call: Call,
    past_operation: Operation | None,
    record: CallRecord,
    grants: Iterable[Grant],
) -> Iterator[str]:
    operation = call.operation
    lacks_folder_contents = record.parts_left_out or (
        past_operation
        and any(r.subtree for r in call.resources)
        and not past.depends_on_folder_contents(past_operation)
    )
    if operation is None or call.fault or not (lacks_folder_contents or record.redactions):
        return
    rules: list[OwnerRuleSpec] = [
        grant.rule for grant in grants if grant.operation == operation.name
    ]
    agents = filter(None, map(policy.agents.get, (call.agent_id, *call.askers)))
    for reach in (policy.reach(agent, operation) for agent in agents):
        guards = [*reach.denies, *reach.asks]
        if lacks_folder_contents and any(
            p.type == PATH and not p.everything for r in guards for p in r.patterns
        ):
            yield "what was in the folder is not in the record"
        rules += (rule.spec for rule in (*guards, *reach.allows))
        for limit in reach.limits:
            for counted in filter(None, (limit.summed, limit.per_argument)):
                if record.is_redacted(counted.text):
                    yield f"the argument {quote(counted.text)} was masked"
    for rule in rules:
        if field := redacted_input(record, rule):
            yield f"{field} was masked"
