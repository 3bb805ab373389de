"""Webhook messages, kept until they arrive or are too old to matter, and each webhook's state.

The state is shared, so that all gateways together keep to a service's rate limit.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from json import loads
from typing import Any, NamedTuple

from sqlalchemy import exists, func, select

from reachgate.base.phrases import dump_phrase
from reachgate.base.values import to_json
from reachgate.policy.approvals import Approval
from reachgate.store.engine.transaction import Transaction, new_id, to_micros
from reachgate.store.schema import approvals, deliveries, webhook_states

LOCK = "deliveries"
TRIED_FOR = timedelta(days=1)
"""How long a message is tried. A request for approval is tried until it expires."""
AT_ONCE = 10
"""The messages in flight to one webhook. One with a rate limit gets a message at a time."""
_MAX_PAUSE_SECONDS = 3600
_MAX_SENDS_KEPT = 100
_SECOND = 1_000_000
_earlier = deliveries.alias("earlier")
_IS_NEXT_OF_ITS_SUBJECT = ~exists().where(
    _earlier.c.subject == deliveries.c.subject,
    _earlier.c.webhook == deliveries.c.webhook,
    _earlier.c.id < deliveries.c.id,
)

Rates = Sequence[tuple[int, float]]
"""Each is a number of messages, and the seconds in which that many may be sent."""


class Delivery(NamedTuple):
    id: str
    webhook: str
    """The webhook's `name_of`, as its address can be a secret."""
    event: dict[str, Any]
    attempts: int
    holds_webhook: bool
    """Its webhook is paused until this try has ended."""


@dataclass
class ClaimedDeliveries:
    deliveries: list[Delivery] = field(default_factory=list)
    wait: float = float("inf")
    """The seconds until another message may be sent."""
    wait_for_untried: float = float("inf")
    """The same, for a message that has never been tried."""


@dataclass
class WebhookState:
    name: str
    sent_at: list[int] = field(default_factory=list)
    """When each of the latest tries ended."""
    error: str | None = None
    """Why the latest try failed."""
    paused_until: int = 0
    dropped: int = 0
    """How many messages were given up."""

    def ready_at(self, rates: Rates) -> int:
        full = ((count, seconds) for count, seconds in rates if len(self.sent_at) >= count)
        ends = (self.sent_at[-count] + int(seconds * _SECOND) for count, seconds in full)
        return max([self.paused_until, *ends])


def add(tx: Transaction, webhook: str, event: dict[str, Any], expires_at: datetime) -> None:
    """Queue a message. Those about one approval or publication are sent in order."""
    tx.insert(
        deliveries,
        id=new_id("msg"),
        webhook=webhook,
        subject=event["data"].get("id"),
        body=to_json(event),
        attempts=0,
        due_at=tx.now_micros,
        expires_at=to_micros(expires_at),
    )


def approval_event(type: str, approval: Approval) -> dict[str, Any]:
    """The message about an approval. `phrases` is for chats, which can be in another language."""
    phrases = {"why": dump_phrase(approval.why), "reason": dump_phrase(approval.reason)}
    data = {name: value for name, value in vars(approval).items() if name != "claims"}
    data |= {name: data[name].isoformat() for name in ("created_at", "expires_at")}
    data["user"] = approval.user and approval.user.fields()
    data["concerns"] = list(map(vars, approval.concerns))
    return {"type": type, "data": data, "phrases": phrases}


def subscribe(tx: Transaction, approval_id: str, types: Mapping[str, Sequence[str]]) -> None:
    """Note, for each of these webhooks, the types of message that it wants about an approval."""
    wanted = to_json({**_subscribed(tx, approval_id), **types})
    tx.run(approvals.update().where(approvals.c.id == approval_id), webhooks=wanted)


def add_new_state(tx: Transaction, approval: Approval) -> None:
    """Queue the message that an approval was answered or has ended, for those that want it."""
    type = f"approval.{approval.state}"
    for webhook, types in _subscribed(tx, approval.id).items():
        if type in types:
            add(tx, webhook, approval_event(type, approval), tx.now + TRIED_FOR)


def _subscribed(tx: Transaction, approval_id: str) -> dict[str, list[str]]:
    [row] = tx.rows(select(approvals.c.webhooks).where(approvals.c.id == approval_id))
    return dict(loads(row.webhooks or "{}"))


def claim(tx: Transaction, webhooks: Mapping[str, Rates], lease: float) -> ClaimedDeliveries:
    """Take what may be sent to these webhooks now. No gateway takes it for `lease` seconds."""
    tx.lock(LOCK)
    _drop_expired(tx)
    claimed, now = ClaimedDeliveries(), tx.now_micros
    leased_until = now + int(lease * _SECOND)
    for name, rates in webhooks.items():
        state, maximum = state_of(tx, name), 1 if rates else AT_ONCE
        ready_at = state.ready_at(rates)
        next_ones = select(deliveries.c.id, deliveries.c.due_at, deliveries.c.attempts)
        next_ones = next_ones.where(deliveries.c.webhook == name, _IS_NEXT_OF_ITS_SUBJECT)
        for row in tx.rows(next_ones.order_by(deliveries.c.due_at, deliveries.c.id).limit(maximum)):
            if (wait := (max(row.due_at, ready_at) - now) / _SECOND) > 0:
                claimed.wait = min(claimed.wait, wait)
                if not row.attempts:
                    claimed.wait_for_untried = min(claimed.wait_for_untried, wait)
                break
            change = deliveries.update().where(deliveries.c.id == row.id)
            tx.run(change, due_at=leased_until, attempts=row.attempts + 1)
            if stored := tx.row(select(deliveries.c.body).where(deliveries.c.id == row.id)):
                delivery = Delivery(row.id, name, loads(stored.body), row.attempts + 1, bool(rates))
                claimed.deliveries.append(delivery)
                if rates:
                    state.paused_until = leased_until
                    _save(tx, state)
    return claimed


def record_attempt(
    tx: Transaction, delivery: Delivery, error: str | None, pause: float, *, is_final: bool
) -> None:
    """Record a try. The whole webhook waits for `pause`, and a final error drops the message."""
    tx.lock(LOCK)
    state, own, now = state_of(tx, delivery.webhook), deliveries.c.id == delivery.id, tx.now_micros
    state.sent_at, state.error = [*state.sent_at, now][-_MAX_SENDS_KEPT:], error
    earlier_pause = 0 if delivery.holds_webhook else state.paused_until
    state.paused_until = max(earlier_pause, now + int(min(pause, _MAX_PAUSE_SECONDS) * _SECOND))
    state.dropped += is_final
    _save(tx, state)
    if error is None or is_final:
        tx.run(deliveries.delete().where(own))
    else:
        backoff = min(_MAX_PAUSE_SECONDS, 2 ** min(delivery.attempts - 1, 12))
        tx.run(deliveries.update().where(own), due_at=now + backoff * _SECOND, error=error)


def clear_error(tx: Transaction, webhook: str) -> None:
    tx.lock(LOCK)
    tx.run(webhook_states.update().where(webhook_states.c.name == webhook), error=None)


def forget_run(tx: Transaction, trace_id: str) -> None:
    """Delete the messages about a root run or its children. Each of them names the root."""
    names_it = deliveries.c.body.contains(to_json(trace_id), autoescape=True)
    tx.run(deliveries.delete().where(names_it))


def state_of(tx: Transaction, name: str) -> WebhookState:
    row = tx.row(select(webhook_states).where(webhook_states.c.name == name))
    if row is None:
        return WebhookState(name)
    return WebhookState(**row._asdict() | {"sent_at": loads(row.sent_at)})


def count_undelivered(tx: Transaction, webhook: str) -> int:
    is_waiting = (deliveries.c.webhook == webhook) & (deliveries.c.expires_at > tx.now_micros)
    return int(tx.rows(select(func.count()).select_from(deliveries).where(is_waiting))[0][0])


def _save(tx: Transaction, state: WebhookState) -> None:
    tx.put(webhook_states, **vars(state) | {"sent_at": to_json(state.sent_at)})


def _drop_expired(tx: Transaction) -> None:
    expired = deliveries.delete().where(deliveries.c.expires_at <= tx.now_micros)
    rows = tx.rows(expired.returning(deliveries.c.webhook))
    for name, dropped in Counter(row.webhook for row in rows).items():
        state = state_of(tx, name)
        state.dropped += dropped
        _save(tx, state)
