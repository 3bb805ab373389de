"""Preparation: from what a caller sent to a call that can be decided. It reads no store."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from reachgate.base.enums import Reason, Verdict
from reachgate.base.large_values import is_small
from reachgate.base.secrets import Secrets
from reachgate.base.text import clip
from reachgate.gateway.pipeline.placeholders import OverwriteCheck, could_overwrite, has_placeholder
from reachgate.gateway.pipeline.redact import Redactor, redacted_fields
from reachgate.gateway.pipeline.shadow import Shadow, ShadowCall
from reachgate.gateway.pipeline.tokens import typed_by_agent
from reachgate.gateway.transport import CallRequest
from reachgate.policy.call import Call
from reachgate.policy.operations import Operation
from reachgate.policy.resources import PATH, Resource
from reachgate.policy.retries import retry_keys
from reachgate.project.project import Project
from reachgate.store.engine.locks import operation_lock, shared
from reachgate.store.engine.transaction import new_id
from reachgate.store.records.kinds import CallRecord
from reachgate.store.tables import search_texts

MAX_RECORDED_PARTS = 1000
_FEW_CHARACTERS = 256
"""The longest arguments that are searched for personal data on the event loop."""
FEW_RESOURCES = 32
"""The most resources and parts on which rules are tried inside the admission's transaction."""


@dataclass(slots=True)
class PreparedCall:
    """A call that is ready for admission."""

    project: Project
    request: CallRequest
    call: Call
    redactor: Redactor
    record: CallRecord
    """The call's record, with the fields that do not depend on the decision."""
    timeout: float
    is_large: bool
    """Whether its arguments or resources are too large for work on the loop or in the lock."""
    search_text: str
    shadow: ShadowCall | None = None
    """The same call under the policy in shadow."""
    overwrite_check: OverwriteCheck | None = None
    definition_changed: bool = False
    seconds_used: float = 0
    """The part of the timeout that went into asking the upstream for its definition."""
    original_arguments: list[Any] | None = None
    """The unmasked arguments, if a ticket or an `agents.ask` needs them later. No `secret` one."""

    def locks(self, *, in_redis: bool) -> Sequence[str]:
        """The store's locks that the admission needs. The shadow's windows are never in Redis."""
        locks = self.request.caller.locks
        for call in (self.call, self.shadow.call) if self.shadow else (self.call,):
            if call.operation and call.operation.spec.rate_limit:
                lock = operation_lock(call.name)
                locks = [*locks, shared(lock) if in_redis and not self.shadow else lock]
        return locks


def filled_from_run(
    project: Project, shadow: Shadow | None, request: CallRequest
) -> list[Operation]:
    """The call's operation under each policy in which it binds or reveals an argument."""
    found = []
    for each in (project, shadow.project) if shadow else (project,):
        operation = each.policy.registry.find(request.operation)
        if operation and (operation.spec.bind or operation.spec.reveal):
            found.append(operation)
    return found


def is_quick(project: Project, shadow: Shadow | None, request: CallRequest) -> bool:
    """Whether a call can be prepared on the event loop."""
    name = request.operation
    if project.needs_thread_to_prepare(name) or (
        shadow and shadow.project.needs_thread_to_prepare(name)
    ):
        return False
    if project.policy.redacts and not is_small(request.arguments, _FEW_CHARACTERS):
        return False
    # Arguments with a placeholder make `OverwriteCheck` read the files that they would replace.
    return is_small((name, request.arguments)) and not has_placeholder(repr(request.arguments))


def prepare(
    project: Project, shadow: Shadow | None, secrets: Secrets, request: CallRequest, external: bool
) -> PreparedCall:
    """Prepare a call. It is `external` if the caller will run the tool itself."""
    call = request.prepare(project)
    redactor = Redactor(secrets, call, typed_by_agent(project.policy, request))
    record = _draft_record(project, request, call, redactor)
    timeout = call.operation and call.operation.spec.timeout
    timeout = timeout or project.policy.settings.function_timeout
    is_large, text = _is_large(call), search_texts.of_record(record)
    prepared = PreparedCall(project, request, call, redactor, record, timeout, is_large, text)
    if shadow and (in_shadow := shadow.prepare(request)):
        prepared.shadow = in_shadow
        prepared.is_large = prepared.is_large or _is_large(in_shadow.call)
    if could_overwrite(call):
        prepared.overwrite_check = OverwriteCheck(project, secrets, call)
    record.external = external
    if external or (call.operation and call.operation.tool.adapter == "agents"):
        original = list(map(redactor.without_secret_arguments, (call.arguments, call.checked)))
        prepared.original_arguments = original if original[0] != record.arguments else None
    if prepared.is_large:  # Approvals and keys identify a call by this text, inside the lock.
        for each in (call, prepared.shadow.call) if prepared.shadow else (call,):
            _ = each.canonical_arguments, each.operation and not each.fault and retry_keys(each)
    return prepared


def _is_large(call: Call) -> bool:
    count = len(call.resources)
    for resource in call.resources:
        count += len(resource.parts)
    return count > FEW_RESOURCES or not is_small(call.arguments)


def _draft_record(
    project: Project, request: CallRequest, call: Call, redactor: Redactor
) -> CallRecord:
    """The call's record, as a denial until the admission fills in the decision."""
    arguments = redactor.arguments(call.arguments)
    checked = arguments if call.checked is call.arguments else redactor.arguments(call.checked)
    resources: Sequence[Resource] = call.resources
    if too_many := sum([len(r.parts) for r in resources if r.type == PATH]) > MAX_RECORDED_PARTS:
        resources = tuple(r._replace(parts=()) if r.type == PATH else r for r in resources)
    record = CallRecord(
        request_id=new_id("req"),
        operation=call.name if call.operation else clip(redactor.text(call.name), 200),
        verdict=Verdict.DENY,
        reason=Reason.STORE_UNAVAILABLE,
        revision=project.revision,
        askers=call.askers,
        parts_left_out=too_many,
        arguments=arguments,
        resources=tuple(map(redactor.resource, resources)),
        claimed_action=call.claimed_action and clip(redactor.text(call.claimed_action), 40),
        prompted_by=request.prompted_by and clip(request.prompted_by, 40),
    )
    if request.resumes:
        record.replaced = [redactor.text(name) for name in request.resumes.replaced]
    if request.claimed_agent is not None:
        record.claimed_agent = clip(redactor.text(request.claimed_agent), 200) or " "
    if call.operation:
        record.action, record.owner = call.operation.action, call.operation.owner
    if checked is not arguments:
        record.resolved_arguments = {k: v for k, v in checked.items() if v != arguments.get(k)}
    if arguments != call.arguments or checked != call.checked or record.resources != resources:
        record.redactions = _redactions(redactor, call, resources)
    return record


def _redactions(
    redactor: Redactor, call: Call, resources: Sequence[Resource]
) -> dict[str, list[str]]:
    """The redacted fields by kind: a `secret` argument, a `credential`, or `personal` data."""
    secret, credential, personal = set[str](), set[str](), set[str]()
    for original in (call.arguments, call.checked):
        without_secrets = redactor.without_secret_arguments(original)
        secret.update(redacted_fields(original, without_secrets, "arguments"))
        masked = redactor.arguments_for_approvers(original)
        credential.update(redacted_fields(without_secrets, masked, "arguments"))
        personal.update(redacted_fields(masked, redactor.personal(masked), "arguments"))
    for resource in resources:
        if (shown := redactor.resource_for_approvers(resource)) != resource:
            name = redactor.credentials.text(resource.name or "")
            (credential if shown == resource._replace(name=name) else secret).add("resources")
        if redactor.resource(resource) != shown:
            personal.add("resources")
    kinds = {"secret": secret, "credential": credential, "personal": personal}
    return {kind: sorted(paths) for kind, paths in kinds.items() if paths}
