"""Queueing webhook messages. Each is stored in the transaction of what it reports.

The end of a request goes to the webhooks that were set when it began.
"""

import hashlib
from collections.abc import Sequence, Set
from typing import get_args

from reachgate.policy.approvals import Approval
from reachgate.policy.declarations.settings import Settings
from reachgate.policy.declarations.webhooks import WebhookEvent, WebhookSpec
from reachgate.policy.people import approver_group
from reachgate.store.engine.transaction import Transaction
from reachgate.store.tables import deliveries
from reachgate.store.tables.publications import Publication

_REQUESTED, _WAITING = "approval.requested", "publication.waiting"
_LATER_TYPES = [t for t in get_args(WebhookEvent) if t not in (_REQUESTED, _WAITING, "all")]


def name_of(webhook: WebhookSpec) -> str:
    """A webhook's name in the store. Its address can be a secret."""
    return hashlib.sha256(f"{webhook.format} {webhook.url}".encode()).hexdigest()[:16]


def by_setting(settings: Settings) -> dict[str, WebhookSpec]:
    """Every webhook, under the name that logs, metrics and `doctor` give it."""
    found = {f"approvals.webhooks[{n}]": each for n, each in enumerate(settings.approvals.webhooks)}
    callback = settings.agents.callback
    return found | ({"agents.callback": callback} if callback else {})


def announce(tx: Transaction, webhooks: Sequence[WebhookSpec], approval: Approval) -> None:
    """Queue the messages for a waiting request, and subscribe their webhooks to its end."""
    later: dict[str, list[str]] = {}
    for webhook in _concerned(webhooks, {name for group in approval.approvers for name in group}):
        if webhook.wants(_REQUESTED):
            event = deliveries.approval_event(_REQUESTED, approval)
            deliveries.add(tx, name_of(webhook), event, approval.expires_at)
        for type in filter(webhook.wants, _LATER_TYPES):
            later.setdefault(name_of(webhook), []).append(type)
    if later:
        deliveries.subscribe(tx, approval.id, later)


def announce_publication(
    tx: Transaction,
    webhooks: Sequence[WebhookSpec],
    publication: Publication,
    waiting_for: Sequence[str],
    reviewers: Set[str],
) -> None:
    """Queue the messages for a waiting publication. `reviewers` are its people and groups."""
    names = "id", "revision", "author", "commit", "approvers"
    data = {name: getattr(publication, name) for name in names} | {"waiting_for": waiting_for}
    for webhook in _concerned(webhooks, reviewers):
        if webhook.wants(_WAITING):
            event = {"type": _WAITING, "data": data}
            deliveries.add(tx, name_of(webhook), event, tx.now + deliveries.TRIED_FOR)


def _concerned(webhooks: Sequence[WebhookSpec], approvers: Set[str]) -> list[WebhookSpec]:
    return [w for w in webhooks if not w.approvers or approvers & set(approver_group(w.approvers))]
