"""An approver's edit of a held call: checking it, and putting it in the call's place."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from reachgate.adapters import is_filtered
from reachgate.admin.actor import Actor
from reachgate.base.enums import Reason, Verdict
from reachgate.base.errors import Misuse, Refused
from reachgate.base.phrases import Phrase, phrase, redact_phrase
from reachgate.base.text import quote
from reachgate.base.values import leaves, same, to_json
from reachgate.gateway.pipeline import holding
from reachgate.gateway.pipeline.placeholders import has_placeholder
from reachgate.gateway.pipeline.prepare import PreparedCall, prepare
from reachgate.gateway.pipeline.resume import held_call
from reachgate.gateway.runs import caller_of
from reachgate.gateway.transport import CallRequest, Resumption
from reachgate.policy.approvals import Approval, Transition
from reachgate.policy.arguments.normalise import read_arguments
from reachgate.policy.decide import decide
from reachgate.policy.decision import Decision
from reachgate.policy.inputs import run_facts
from reachgate.policy.operations import Operation
from reachgate.policy.personal.kinds import TOKEN, RedactStyle, kind_of
from reachgate.policy.personal.redaction import Redaction
from reachgate.policy.personal.replace import NewToken, Replacer
from reachgate.store.engine.transaction import Transaction
from reachgate.store.history import StoredHistory
from reachgate.store.tables import approvals, personal, runs
from reachgate.store.tables.approvals import HeldCall
from reachgate.store.tables.runs import StoredRun

_TEMPORARY = Reason.AGENT_SUSPENDED, Reason.DISABLED
"""The refusals that may have ended by the time of the call, apart from a limit's that resets."""


class EditRefused(Misuse):
    """An edited call would be refused, and so the edit was not made."""

    def __init__(self, decision: Decision) -> None:
        message = decision.message
        # "budget exhausted" is a code for models. To a person it says that nothing is left.
        values = message.values if isinstance(message, Phrase) else {}
        self.cause = cause = str(values.get("cause", message))
        super().__init__(
            phrase(
                "The edited call would be refused, so nothing has changed: %(cause)s", cause=cause
            )
        )
        self.decision = decision


class _UnheldHistory(StoredHistory):
    """The stored history, as if no call had been held."""

    def approval(self) -> None:
        return None

    def overruled(self) -> None:
        return None

    def held_calls(self) -> tuple[int, int]:
        return 0, 0


@dataclass
class Edit:
    """An edited call that fits its schema, and that no rule denies."""

    names: list[str]
    """The arguments that change."""
    prepared: PreparedCall
    run: StoredRun
    decision: Decision
    fingerprint: str
    tokens: Mapping[str, NewToken]
    """The tokens of the personal values that the approver wrote."""


def check_edit(actor: Actor, approval: Approval, given: Mapping[str, Any]) -> Edit | None:
    """Decide a held call with these arguments changed. None if they change nothing.

    Raises Misuse if the edited call could not run before its request expires.
    """
    project = actor.project
    with actor.store.read() as tx:
        held, run = held_call(tx, approval), runs.get(tx, approval.run_id)
        shown = approval.arguments, personal.with_original_fields(tx, approval).arguments
        seconds_left = (approval.expires_at - tx.now).total_seconds()
    operation = project.policy.registry.find(approval.operation)
    changes = _changes(given, shown, operation.spec.bind if operation else {})
    if not changes:
        return None
    arguments = {
        name: value
        for name, value in {**held.arguments, **changes}.items()
        if value is not None or name not in changes
    }
    tokens = _new_tokens(actor, approval, run, operation, changes) if held.revealed else {}
    revealed = {**{token: new.value for token, new in tokens.items()}, **held.revealed}
    prepared, decision, fingerprint = _decide(
        actor, approval, run, held._replace(arguments=arguments, revealed=revealed)
    )
    call, wait = prepared.call, decision.retry_after
    may_pass_later = decision.reason in _TEMPORARY or (wait is not None and wait < seconds_left)
    if decision.verdict is Verdict.DENY and (call.fault or not may_pass_later):
        raise EditRefused(decision)
    both = dict.fromkeys([*held.arguments, *call.arguments])
    names = [name for name in both if not same(held.arguments.get(name), call.arguments.get(name))]
    return Edit(names, prepared, run, decision, fingerprint, tokens) if names else None


def _new_tokens(
    actor: Actor,
    approval: Approval,
    run: StoredRun,
    operation: Operation | None,
    changes: Mapping[str, Any],
) -> dict[str, NewToken]:
    """Tokens for the values that an approver writes into a call that has tokens.

    The model is told of the edit, and an operation that reveals need have no `redact` of its own.
    """
    policy = actor.policy
    own = policy.redaction([run.agent_id, *run.askers], operation)
    others = (each.redaction for each in policy.registry.operations.values())
    kinds = {k for each in others for k, style in each.styles.items() if style is RedactStyle.TOKEN}
    kinds |= {kind_of(found[0]) for found in TOKEN.finditer(to_json(approval.arguments))}
    patterns = frozenset(each for each in policy.widest_redaction.patterns if each[0] in kinds)
    styles = {**dict.fromkeys(kinds, RedactStyle.TOKEN), **own.styles}
    redaction = Redaction(styles, patterns | own.patterns, exempt=own.exempt)
    sign = personal.signer(actor.store.digest, run.trace_id)
    by_agent, by_approver = (Replacer(redaction, sign=sign) for _ in range(2))
    by_agent(dict(approval.arguments))
    by_approver(dict(changes))
    for name, value in changes.items():
        # What takes a token's place is of its kind, even a local number with no label.
        replaced = filter(TOKEN.fullmatch, leaves(approval.arguments.get(name)))
        by_approver(dict.fromkeys(map(kind_of, replaced), value))
    return {t: new for t, new in by_approver.tokens.items() if t not in by_agent.tokens}


def present_refusal(actor: Actor, approval: Approval) -> Decision | None:
    """The refusal that an open request's call would get now, even if it were approved."""
    if not approval.state.is_open:
        return None
    try:
        with actor.store.read() as tx:
            held, run = held_call(tx, approval), runs.get(tx, approval.run_id)
    except Misuse:  # An earlier version held it, and kept too little to decide it again.
        return None
    _, decision, _ = _decide(actor, approval, run, held)
    return decision if decision.verdict is Verdict.DENY else None


def _decide(
    actor: Actor, approval: Approval, run: StoredRun, held: HeldCall
) -> tuple[PreparedCall, Decision, str]:
    """A request's call with its decision and its fingerprint. Nothing is recorded."""
    project, caller = actor.project, replace(caller_of(run), context=run.original.context)
    resumes = Resumption(approval.id, held.revealed)
    request = CallRequest(caller, approval.operation, held.arguments, resumes=resumes)
    prepared = prepare(project, None, actor.deployment.secrets, request, held.is_ticket)
    call = prepared.call
    with actor.store.read() as tx:
        tx.redis = None  # Its windows can only be used under a lock. The table has the same calls.
        history = _UnheldHistory(tx, run, project.policy, call, filtered=is_filtered(call))
        decision = decide(project.policy, call, run_facts(run, tx.now, history))
        fingerprint = history.fingerprint
    if decision.verdict is Verdict.DENY:
        redact = partial(prepared.redactor.message, resource=decision.resource)
        decision.message = redact_phrase(decision.message, redact)
    return prepared, decision, fingerprint


def apply_edit(tx: Transaction, approval: Approval, edit: Edit, person: str) -> Approval:
    """Put the edited call in a locked request. All who signed the old one must sign again."""
    prepared, decision = edit.prepared, edit.decision
    other = approvals.for_call(tx, edit.fingerprint)
    if other and other.id != approval.id:
        raise Misuse(
            phrase(
                "The request %(id)s, which is %(state)s, is for the same call.",
                id=other.id,
                state=other.state,
            )
        )
    fresh = holding.new_approval(tx, prepared, edit.run, decision, 0)
    is_held = decision.verdict is Verdict.ASK
    edited = replace(
        approval,
        arguments=fresh.arguments,
        resources=fresh.resources,
        rule=fresh.rule if is_held else approval.rule,
        why=fresh.why if is_held else approval.why,
        concerns=fresh.concerns,  # Approving must not make the run trust a value that was removed.
        waives={},
        edited={prepared.redactor.text(name): approval.arguments.get(name) for name in edit.names}
        | dict(approval.edited),
        edited_by=person,
        version=approval.version + 1,
    )
    groups = {tuple(group) for group in (*approval.approvers, *decision.approvers)}
    approvers = [list(group) for group in sorted(groups)]
    moved = approvals.move(tx, edited, Transition.EDIT, by=person, approvers=approvers)
    held = HeldCall(prepared.call.arguments, prepared.call.revealed, prepared.record.external)
    approvals.replace_call(tx, approval.id, edit.fingerprint, held)
    personal.add_tokens(tx, approval.trace_id, edit.tokens)
    original = holding.original_fields(prepared, edit.run, decision)
    personal.replace_original_fields(tx, moved, original)
    return moved


def _changes(
    given: Mapping[str, Any], shown: tuple[Mapping[str, Any], ...], bound: Mapping[str, str]
) -> dict[str, Any]:
    """The arguments that differ from those which the approver saw, masked or not."""
    try:
        given = read_arguments(given)
    except Refused as fault:
        raise Misuse(phrase("`arguments` cannot be used: %(cause)s", cause=fault.message)) from None
    changes = {
        name: value
        for name, value in given.items()
        if not any(name in each and same(each[name], value) for each in shown)
    }
    for name, value in changes.items():
        if name in bound:
            raise Misuse(
                phrase(
                    "%(name)s comes from the run's %(bound)s, and cannot be edited.",
                    name=quote(name),
                    bound=bound[name],
                )
            )
        if has_placeholder(to_json(value)) and has_placeholder(to_json(shown[0].get(name))):
            raise Misuse(
                phrase("%(name)s has a masked part. Give all of its new value.", name=quote(name))
            )
    return changes
