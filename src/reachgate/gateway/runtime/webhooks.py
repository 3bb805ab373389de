"""Telling approvers. A message is stored with its request, and sent until it arrives."""

import asyncio
import contextlib
import hashlib
import logging
import time
from collections.abc import Callable, Sequence, Set
from datetime import datetime, timedelta
from typing import Any

from reachgate.base.errors import MissingSecret, StoreUnavailable
from reachgate.base.secrets import Secrets
from reachgate.formats import notices
from reachgate.policy.approvals import Approval
from reachgate.policy.declarations.settings import Settings
from reachgate.policy.declarations.webhooks import WebhookSpec
from reachgate.policy.people import approver_group
from reachgate.store.engine.store import Store
from reachgate.store.engine.transaction import Transaction
from reachgate.store.tables import deliveries
from reachgate.store.tables.deliveries import Delivery
from reachgate.store.tables.publications import Publication

log = logging.getLogger("reachgate")

TIMEOUT_SECONDS = 10
_IDLE_SECONDS = 5
_AT_ONCE = 10
_PUBLICATION_TRIED_FOR = timedelta(days=1)


def name_of(webhook: WebhookSpec) -> str:
    return hashlib.sha256(f"{webhook.format} {webhook.url}".encode()).hexdigest()[:16]


def announce(tx: Transaction, webhooks: Sequence[WebhookSpec], approval: Approval) -> None:
    approvers = {name for group in approval.approvers for name in group}
    times = {name: getattr(approval, name).isoformat() for name in ("created_at", "expires_at")}
    user = {"user": approval.user and approval.user.fields()}
    shown = {name: value for name, value in vars(approval).items() if name != "claims"}
    shown["concerns"] = list(map(vars, approval.concerns))
    event = {"type": "approval.requested", "data": shown | times | user}
    _queue(tx, webhooks, approvers, event, approval.expires_at)


def announce_publication(
    tx: Transaction,
    webhooks: Sequence[WebhookSpec],
    publication: Publication,
    waiting_for: Sequence[str],
    reviewers: Set[str],
) -> None:
    """Tell of a publication that waits. `reviewers` are the people and groups whom it concerns."""
    names = "id", "revision", "author", "commit", "approvers"
    data = {name: getattr(publication, name) for name in names} | {"waiting_for": waiting_for}
    event = {"type": "publication.waiting", "data": data}
    _queue(tx, webhooks, reviewers, event, tx.now + _PUBLICATION_TRIED_FOR)


def _queue(
    tx: Transaction,
    webhooks: Sequence[WebhookSpec],
    approvers: Set[str],
    event: dict[str, Any],
    expires_at: datetime,
) -> None:
    for webhook in webhooks:
        if not webhook.approvers or approvers & set(approver_group(webhook.approvers)):
            deliveries.add(tx, name_of(webhook), event, expires_at)


class WebhookDispatcher:
    """Sends what is due, whichever gateway stored it."""

    def __init__(self, store: Store, secrets: Secrets, settings: Callable[[], Settings]) -> None:
        self._store = store
        self._secrets = secrets
        self._settings = settings
        self._due = asyncio.Event()
        self._closing = False
        self._task: asyncio.Task[None] | None = None

    def wake(self) -> None:
        """Call it on the gateway's loop, when something may be due."""
        if self._settings().webhooks and not self._closing:
            self._due.set()
            self._task = self._task or asyncio.create_task(self._serve())

    async def close(self) -> None:
        """What was just stored gets its first try, even in a process that lives for one call."""
        self._closing = True
        self._due.set()
        if self._task:
            await asyncio.wait([self._task], timeout=TIMEOUT_SECONDS + 1)
            self._task.cancel()

    async def _serve(self) -> None:
        while self._due.is_set() or not self._closing:
            self._due.clear()
            pause: float = _IDLE_SECONDS
            with contextlib.suppress(StoreUnavailable):
                pause = await self._send_due()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._due.wait(), 0 if self._closing else pause)

    async def _send_due(self) -> float:
        """Returns the seconds until it should look again."""
        lease = 3 * TIMEOUT_SECONDS
        due = await self._store.awrite(lambda tx: deliveries.claim(tx, _AT_ONCE, lease))
        await asyncio.gather(*map(self._deliver, due))
        pause = await self._store.awrite(deliveries.next_due)
        return _IDLE_SECONDS if pause is None else min(max(pause, 0.01), _IDLE_SECONDS)

    async def _deliver(self, delivery: Delivery) -> None:
        import httpx2

        webhooks = {name_of(webhook): webhook for webhook in self._settings().webhooks}
        error = None
        try:
            if delivery.webhook in webhooks:
                webhook = WebhookSpec(
                    **self._secrets.resolve(webhooks[delivery.webhook].model_dump())
                )
                event = notices.with_console_url(delivery.event, self._settings().server.url)
                headers, body = notices.render(webhook, delivery.id, event, int(time.time()))
                async with httpx2.AsyncClient() as client, asyncio.timeout(TIMEOUT_SECONDS):
                    response = await client.post(webhook.url, headers=headers, content=body)
                error = notices.delivery_error(webhook, response.status_code, response.content)
        except (
            MissingSecret,
            httpx2.HTTPError,
            httpx2.InvalidURL,
            TimeoutError,
            ValueError,
        ) as raised:
            error = self._secrets.mask.text(f"{type(raised).__name__}: {raised}")
        if error:
            log.warning("A webhook was not delivered, and will be tried again: %s", error)
        await self._store.awrite(lambda tx: deliveries.record_attempt(tx, delivery, error))
