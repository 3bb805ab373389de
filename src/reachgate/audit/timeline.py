"""A run as it happened, across its agents. It is read from the trace alone: no tool runs."""

import itertools
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from reachgate.audit.revisions import past_projects
from reachgate.base.enums import Reason
from reachgate.base.errors import NotFound
from reachgate.base.text import N_, quote, series
from reachgate.store import calls, records
from reachgate.store.engine.transaction import Transaction
from reachgate.store.records import Record
from reachgate.store.tables import payloads, runs
from reachgate.store.tables.runs import StoredRun

_MOVES = {
    "sign": N_("%(name)s agreed, and another approver is needed"),
    "approve": N_("%(name)s approved"),
    "reject": N_("%(name)s rejected"),
}
_MESSAGE_TITLES = {
    "task": N_("Task from %(sender)s to %(recipient)s"),
    "result": N_("Result from %(sender)s to %(recipient)s"),
    "error": N_("Error from %(sender)s to %(recipient)s"),
}


class Part(NamedTuple):
    """One thing to show of a step: text, or JSON values."""

    label: str
    value: Any


@dataclass
class Step:
    position: int
    """Its place in the trace, for paging."""
    at: datetime
    kind: str
    """user, model, call, approval, message, run, labels, close or repeat."""
    agent_id: str
    run_id: str
    request_id: str | None
    depth: int
    """How many runs stand above its own."""
    title: str = ""
    status: str | None = None
    parts: list[Part] = field(default_factory=list)
    call: dict[str, Any] | None = None
    """As `trace --json` prints it."""
    title_message: str | None = None
    """The title's gettext message id. None if the title is a name, such as an operation's."""
    title_values: dict[str, str] = field(default_factory=dict)

    def set_title(self, message: str, **values: str) -> None:
        self.title, self.title_message, self.title_values = message % values, message, values

    def fields(self) -> dict[str, Any]:
        fields = {**vars(self), "at": self.at.isoformat(), "parts": dict(self.parts)}
        del fields["title_message"], fields["title_values"]
        return fields


def root_run(tx: Transaction, name: str) -> StoredRun:
    """Of a run, or of a call."""
    if run := runs.find(tx, name):
        return runs.get(tx, run.trace_id)
    try:
        return runs.get(tx, calls.get(tx, name).trace_id)
    except NotFound:
        raise NotFound(f"There is no run or call {quote(name)}. See `reachgate runs`.") from None


def steps(
    tx: Transaction, root: StoredRun, *, after: int = 0, limit: int | None = None
) -> Iterator[Step]:
    """Oldest first, from past the position `after`, in bounded memory."""
    reader = _Reader(tx)
    pairs = itertools.pairwise(itertools.chain(records.stream(tx, root.id, after=after), [None]))
    found = (reader.step(this) for this, then in pairs if this and not _is_told_by(this, then))
    return itertools.islice(filter(None, found), limit)


def _is_told_by(record: Record, following: Record | None) -> bool:
    """Labels are written just before the call that brings them, and shown with it."""
    if record.kind != "labels" or following is None:
        return False
    return following.run_id == record.run_id and "new_labels" in following.body


def as_words(value: Any, *, indent: int | None = None) -> str:
    """A part's value, for a person to read."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=indent)


class _Reader:
    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        self._projects = past_projects(tx)
        self._revision = ""
        """That of the call before: it is shown only where it changes."""
        self._depths: dict[str, int] = {}
        self._places: dict[str, dict[str, str | None]] = {}

    def step(self, record: Record) -> Step | None:
        """None for a record that another step already tells."""
        body, kind = record.body, record.kind
        if kind == "outcome" or (kind == "approval" and body["move"] not in _MOVES):
            return None
        if record.run_id not in self._depths:
            run = runs.find(self._tx, record.run_id)
            self._depths[record.run_id] = len(run.ancestors) if run else 0
        where = record.agent_id, record.run_id, record.request_id or None
        step = Step(record.position, record.at, kind, *where, self._depths[record.run_id])
        if kind == "call":
            self._call(step, record)
        elif kind == "run":
            _opening(step, body)
        elif kind == "request":
            step.kind, step.parts = "user", [Part("user", body["text"])]
            step.set_title(N_("The user writes"))
        elif kind == "model":
            self._model(step, record)
        elif kind == "message":
            title = _MESSAGE_TITLES[body["type"]]
            step.set_title(title, sender=body["sender"], recipient=body["recipient"])
            step.parts = self._payload(body["type"], record.request_id)
        elif kind == "approval":
            step.set_title(_MOVES[body["move"]], name=body["by"])
            step.status = body["state"]
            step.parts = [Part("request", f"{body['id']}, for {record.operation}")]
            step.parts += [Part("reason", body["reason"])] if body["reason"] else []
        elif kind == "labels":
            labels = series(body["labels"], "and")
            step.set_title(N_("The run is now labelled %(labels)s"), labels=labels)
        elif kind == "close":
            step.set_title(N_("%(name)s closed the run"), name=body["by"])
        elif kind == "repeat":
            step.set_title(N_("Repeats %(call)s, and gets its outcome"), call=record.request_id)
        else:
            step.title, step.parts = kind, list(itertools.starmap(Part, body.items()))
        return step

    def _model(self, step: Step, record: Record) -> None:
        step.parts = self._payload("turn", record.request_id)
        if step.parts and isinstance(content := step.parts[0].value, dict):
            said = [Part(name, value) for name, value in content.items() if value not in (None, "")]
            order = ("model", "instructions", "input", "reasoning")
            step.parts = sorted(said, key=lambda p: order.index(p[0]) if p[0] in order else 9)
        if tokens := record.body.get("tokens"):
            step.set_title(N_("The model speaks (%(tokens)s tokens)"), tokens=f"{tokens:,}")
        else:
            step.set_title(N_("The model speaks"))

    def _call(self, step: Step, record: Record) -> None:
        call = calls.get(self._tx, record.request_id)
        step.call = fields = call.fields()
        step.title, step.status = call.operation, call.status
        decided, ended = call.decided, call.ended or {}
        reason, revision = fields["reason"], fields["revision"]
        decision = call.disposition + ("" if reason == Reason.ALLOWED else f" ({reason})")
        if rule := fields["rule"]:
            place = self._place(revision, rule)
            decision += f" by {rule}{f' at {place}' if place else ''}"
        shadow = decided.get("shadow")
        sometimes = {
            "resources": any(r.name for r in call.resources) and ", ".join(fields["resources"]),
            "asked by": ", then ".join(decided.get("askers", ())),
            "decision": decision,
            "revision": revision != self._revision and revision,
            "flagged": call.observed and "No rule allows this. It ran under observe_until.",
            "in shadow": shadow
            and f"{shadow[0]} ({shadow[1]}){f' by {shadow[2]}' * bool(shadow[2])}",
            "labels": ", ".join(decided.get("new_labels", ())),
            "approval": fields["approval_id"],
            "message": call.message,
        }
        self._revision = revision
        step.parts = [Part("arguments", call.checked)]
        step.parts += [Part(name, value) for name, value in sometimes.items() if value]
        if "payload" in ended:
            step.parts += self._payload("result", call.request_id)
        if "latency_ms" in ended:
            tries = f", in {ended['attempts']} attempts" if "attempts" in ended else ""
            step.parts.append(Part("took", f"{ended['latency_ms']:,.1f} ms{tries}"))

    def _payload(self, label: str, request_id: str) -> list[Part]:
        if (body := payloads.find(self._tx, request_id)) is not None:
            return [Part(label, json.loads(body))]
        summary = payloads.summary(self._tx, request_id) or "it is no longer kept"
        return [Part(f"{label} (pruned)", summary)]

    def _place(self, revision: str, rule_id: str) -> str | None:
        if revision not in self._places:
            rules = self._projects(revision).policy.rules
            places: dict[str, str | None] = {}
            for rule in rules:  # Two agents can give their rules the same id.
                places[rule.id] = None if rule.id in places else rule.spec.where
            self._places[revision] = places
        return self._places[revision].get(rule_id)


def _opening(step: Step, body: dict[str, Any]) -> None:
    if body["ancestors"]:
        if body["askers"]:
            step.set_title(N_("Asked by %(agent)s"), agent=body["askers"][-1])
        else:
            step.set_title(N_("Starts its step"))
        return
    step.kind = "user" if body["request"] else "run"
    step.set_title(N_("The user asks") if body["request"] else N_("The run opens"))
    step.parts = [Part("user", text) for text in body["request"]]
    step.parts += [Part(name, body[name]) for name in ("context", "labels") if body[name]]
