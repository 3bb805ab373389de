"""A run as it happened, across its agents. It is read from the trace alone: no tool runs."""

import itertools
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from reachgate.audit.revisions import past_projects
from reachgate.base.enums import Reason, Verdict
from reachgate.base.errors import NotFound
from reachgate.base.phrases import chain, phrase
from reachgate.base.text import N_, quote, series
from reachgate.policy.approvals import Transition
from reachgate.policy.decision import RETRY
from reachgate.store import calls, records
from reachgate.store.engine.transaction import Transaction
from reachgate.store.records.kinds import (
    ERASED,
    EXPIRED,
    ApprovalRecord,
    CallRecord,
    CloseRecord,
    KeyRecord,
    LabelsRecord,
    MessageRecord,
    ModelRecord,
    Record,
    RemovalRecord,
    RepeatRecord,
    RequestRecord,
    RunRecord,
)
from reachgate.store.tables import payloads, runs
from reachgate.store.tables.runs import StoredRun

ALWAYS_STEPS = ("call", "run", "request", "model", "message", "close", "repeat", "key")
"""The kinds of record that are a step whatever they hold."""
_APPROVAL_TITLES = {
    Transition.SIGN: N_("%(name)s agreed, and another approver is needed"),
    Transition.APPROVE: N_("%(name)s approved"),
    Transition.REJECT: N_("%(name)s rejected"),
    Transition.EDIT: N_("%(name)s changed the arguments"),
}
_REMOVAL_TITLES = {
    ERASED: N_("The run's content was erased"),
    EXPIRED: N_("The run's content expired"),
}
_MESSAGE_TITLES = {
    "task": N_("Task from %(sender)s to %(recipient)s"),
    "result": N_("Result from %(sender)s to %(recipient)s"),
    "error": N_("Error from %(sender)s to %(recipient)s"),
}


class Part(NamedTuple):
    """One labelled part of a step: text, or JSON values."""

    label: str
    value: Any


@dataclass
class Step:
    position: int
    """The step's place in the trace, for paging."""
    at: datetime
    kind: str
    """One of user, model, call, approval, message, run, labels, close, repeat, key and removal.

    An archived run has one step, of the kind archive.
    """
    agent_id: str
    run_id: str
    request_id: str | None
    depth: int
    """The number of runs above the step's run."""
    title: str = ""
    status: str | None = None
    parts: list[Part] = field(default_factory=list)
    call: dict[str, Any] | None = None
    """The step's call, as `trace --json` prints it."""
    hidden: bool = False
    """The reader may see only the step's name and outcome."""
    title_message: str | None = None
    """The title's gettext message id. None if the title is a name, such as an operation's."""
    title_values: dict[str, str] = field(default_factory=dict)

    def set_title(self, message: str, **values: str) -> None:
        self.title, self.title_message, self.title_values = message % values, message, values

    def fields(self) -> dict[str, Any]:
        fields = {**vars(self), "at": self.at.isoformat(), "parts": dict(self.parts)}
        del fields["hidden"], fields["title_message"], fields["title_values"]
        return fields


def root_run(tx: Transaction, name: str) -> StoredRun:
    """The root run of the run or the call with this id."""
    if run := runs.find(tx, name):
        return runs.get(tx, run.trace_id)
    try:
        return runs.get(tx, calls.get(tx, name).trace_id)
    except NotFound:
        raise NotFound(f"There is no run or call {quote(name)}. See `reachgate runs`.") from None


def steps(
    tx: Transaction, root: StoredRun, *, after: int = 0, limit: int | None = None
) -> Iterator[Step]:
    """A run's steps after the position `after`, oldest first, in bounded memory."""
    if root.archive:
        step = Step(1, root.opened_at, "archive", root.agent_id, root.id, None, 0)
        step.set_title(N_("The run is in the archive %(name)s"), name=root.archive)
        return iter([] if after else [step])
    reader = _StepBuilder(tx)
    pairs = itertools.pairwise(itertools.chain(records.stream(tx, root.id, after=after), [None]))
    found = (
        reader.step(record) for record, following in pairs if record and is_step(record, following)
    )
    return itertools.islice(found, limit)


def is_step(record: Record, following: Record | None) -> bool:
    """Whether a record is a step. An outcome is shown with its call, and so are its new labels."""
    match record, following:
        case LabelsRecord(), CallRecord() as call:
            return call.run_id != record.run_id or not call.new_labels
        case ApprovalRecord() as approval, _:
            return approval.action in _APPROVAL_TITLES
        case RemovalRecord() as removal, _:
            return removal.ends_run and record.run_id == record.trace_id
    return record.kind in (*ALWAYS_STEPS, LabelsRecord.kind)


def payload_parts(tx: Transaction, label: str, request_id: str) -> list[Part]:
    """A stored result or text, or what is left of it."""
    if (body := payloads.find(tx, request_id)) is not None:
        return [Part(label, json.loads(body))]
    summary = payloads.summary(tx, request_id) or phrase("it is no longer kept")
    return [Part(f"{label} (pruned)", summary)]


def format_value(value: Any, *, indent: int | None = None) -> str:
    """A part's value, for a person to read."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=indent)


class _StepBuilder:
    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        self._projects = past_projects(tx)
        self._revision = ""
        """The previous call's revision. A step shows its revision only where it changes."""
        self._depths: dict[str, int] = {}
        self._locations: dict[str, dict[str, str | None]] = {}

    def step(self, record: Record) -> Step:
        if record.run_id not in self._depths:
            run = runs.find(self._tx, record.run_id)
            self._depths[record.run_id] = len(run.ancestors) if run else 0
        where = record.agent_id, record.run_id, record.request_id or None
        step = Step(record.position, record.at, record.kind, *where, self._depths[record.run_id])
        match record:
            case CallRecord():
                self._call(step, record)
            case RunRecord():
                _opening(step, record)
            case RequestRecord():
                step.kind, step.parts = "user", [Part("user", record.text)]
                step.set_title(N_("The user writes"))
            case ModelRecord():
                self._model(step, record)
            case MessageRecord():
                title = _MESSAGE_TITLES[record.type]
                step.set_title(title, sender=record.sender, recipient=record.recipient)
                step.parts = payload_parts(self._tx, record.type, record.request_id)
            case ApprovalRecord(action=action) if action in _APPROVAL_TITLES:
                step.set_title(_APPROVAL_TITLES[action], name=record.by or "")
                step.status = record.state
                step.parts = [
                    Part(
                        "request",
                        phrase(
                            "%(id)s, for %(operation)s", id=record.id, operation=record.operation
                        ),
                    )
                ]
                step.parts += [Part("reason", record.reason)] if record.reason else []
                step.parts += [Part("arguments", record.arguments)] if record.arguments else []
            case LabelsRecord():
                labels = series(record.labels, "and")
                step.set_title(N_("The run is now labelled %(labels)s"), labels=labels)
            case CloseRecord():
                step.set_title(N_("%(name)s closed the run"), name=record.by)
            case RepeatRecord():
                step.set_title(N_("Repeats %(call)s, and gets its outcome"), call=record.request_id)
            case KeyRecord():
                step.title, step.parts = record.kind, _key_parts(record)
            case RemovalRecord():
                step.set_title(_REMOVAL_TITLES[record.cause])
        if record.erased:
            kept = (part for part in step.parts if part.value and "(pruned)" not in part.label)
            step.parts = [Part("content", record.erased), *kept]
        return step

    def _model(self, step: Step, record: ModelRecord) -> None:
        step.parts = payload_parts(self._tx, "turn", record.request_id)
        if step.parts and isinstance(content := step.parts[0].value, dict):
            parts = [
                Part(name, value) for name, value in content.items() if value not in (None, "")
            ]
            order = ("model", "instructions", "input", "reasoning")
            step.parts = sorted(parts, key=lambda p: order.index(p[0]) if p[0] in order else 9)
        if tokens := record.tokens:
            step.set_title(N_("The model speaks (%(tokens)s tokens)"), tokens=f"{tokens:,}")
        else:
            step.set_title(N_("The model speaks"))

    def _call(self, step: Step, record: CallRecord) -> None:
        call = calls.get(self._tx, record.request_id)
        step.call = call.fields()
        step.title, step.status = call.operation, call.status
        decision = record.verdict + ("" if call.reason is Reason.ALLOWED else f" ({call.reason})")
        if record.verdict is Verdict.ALLOW and record.approval_id:
            decision += " with approval"
        if rule := _shown_rule(record):
            location = self._location(record.revision, rule)
            decision += f" by {rule}{f' at {location}' if location else ''}"
        has_names = any(resource.name for resource in record.resources)
        in_shadow = ""
        if shadow := record.shadow:
            in_shadow = phrase(
                "%(verdict)s (%(reason)s)", verdict=shadow.verdict, reason=shadow.reason
            )
            if shadow.rule:
                in_shadow = phrase("%(decision)s by %(rule)s", decision=in_shadow, rule=shadow.rule)
        parts = [
            Part("resources", has_names and ", ".join(map(str, record.resources))),
            Part("asked by", chain(record.askers, _then)),
            Part("decision", decision),
            Part("revision", record.revision != self._revision and record.revision),
            Part(
                "flagged",
                record.observed and phrase("No rule allows this. It ran under observe_until."),
            ),
            Part("in shadow", in_shadow),
            Part("labels", ", ".join(record.new_labels)),
            Part("approval", call.approval_id),
            Part("message", call.message),
        ]
        self._revision = record.revision
        step.parts = [Part("arguments", record.checked), *(part for part in parts if part.value)]
        if ended := call.ended:
            if ended.payload_digest:
                step.parts += payload_parts(self._tx, "result", call.request_id)
            took = f"{ended.latency_ms:,.1f} ms"
            if ended.retries:
                took = phrase("%(time)s, in %(num)s attempts", time=took, num=ended.retries + 1)
            step.parts.append(Part("took", took))

    def _location(self, revision: str, rule_id: str) -> str | None:
        if revision not in self._locations:
            rules = self._projects(revision).policy.rules
            locations: dict[str, str | None] = {}
            for rule in rules:  # Two agents can give their rules the same id.
                locations[rule.id] = None if rule.id in locations else rule.spec.where
            self._locations[revision] = locations
        return self._locations[revision].get(rule_id)


def _shown_rule(record: CallRecord) -> str | None:
    """The rule that decided a call. `retry` can hold a call, but it never allows one."""
    is_allowed = record.verdict is Verdict.ALLOW
    return next((rule for rule in record.rules if not (is_allowed and rule == RETRY)), None)


def _opening(step: Step, record: RunRecord) -> None:
    if record.ancestors:
        if record.askers:
            step.set_title(N_("Asked by %(agent)s"), agent=record.askers[-1])
        else:
            step.set_title(N_("Starts its step"))
        return
    step.kind = "user" if record.request else "run"
    step.set_title(N_("The user asks") if record.request else N_("The run opens"))
    step.parts = [Part("user", text) for text in record.request]
    parts = [Part("for", record.user), Part("context", record.context)]
    parts.append(Part("labels", list(record.labels)))
    step.parts += [part for part in parts if part.value]


def _key_parts(key: KeyRecord) -> list[Part]:
    return [
        Part("id", key.id),
        Part("move", key.action),
        Part("kind", key.key_kind),
        Part("name", key.name),
        Part("note", key.note),
        Part("issuer_id", key.issuer_id),
        Part("expires_at", key.expires_at and key.expires_at.isoformat()),
    ]


def _then(agent: str, next: str) -> str:
    return phrase("%(agent)s, then %(next)s", agent=agent, next=next)
