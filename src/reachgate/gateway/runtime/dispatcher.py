"""The webhook dispatcher: it sends the messages that are due, whichever gateway stored them."""

import asyncio
import contextlib
import logging
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from reachgate.base.errors import StoreUnavailable
from reachgate.base.secrets import Secrets
from reachgate.base.threads import start_in_thread
from reachgate.gateway.runtime.webhooks import by_setting, name_of
from reachgate.policy.declarations.settings import Settings
from reachgate.policy.declarations.webhooks import WebhookSpec
from reachgate.store.engine.store import Store
from reachgate.store.tables import deliveries, expiry
from reachgate.store.tables.deliveries import ClaimedDeliveries, Delivery

if TYPE_CHECKING:
    from reachgate.gateway.runtime.sender import WebhookSender

log = logging.getLogger("reachgate")

TIMEOUT_SECONDS = 15
_IDLE_SECONDS = 5
_LAST_ROUNDS = 6
_LAST_WAIT_SECONDS = 1.0


class WebhookDispatcher:
    """Sends the stored webhook messages, in a task on the gateway's event loop."""

    def __init__(self, store: Store, secrets: Secrets, settings: Callable[[], Settings]) -> None:
        self._store = store
        self._secrets = secrets
        self._settings = settings
        self._due = asyncio.Event()
        self._closing = False
        self._task: asyncio.Task[None] | None = None
        self._sending: dict[asyncio.Task[None], str] = {}
        """Each try in flight, with the name of its webhook."""
        self._sender: WebhookSender | None = None

    def wake(self) -> None:
        """Look for messages that are due. Call this on the gateway's loop."""
        if self._settings().webhooks and not self._closing:
            self._due.set()
            self._task = self._task or asyncio.create_task(self._serve())

    async def close(self) -> None:
        """Stop, after one try of each new message. A process may live for only one call."""
        self._closing = True
        self._due.set()
        if self._task:
            await asyncio.wait([self._task], timeout=TIMEOUT_SECONDS + 1)
            for task in self._task, *self._sending:
                task.cancel()
        if self._sender:
            await self._sender.aclose()

    async def _serve(self) -> None:
        while not self._closing:
            self._due.clear()
            pause = min((await self._start_due()).wait, _IDLE_SECONDS)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._due.wait(), pause)
        for _ in range(_LAST_ROUNDS):
            self._due.clear()
            wait = (await self._start_due()).wait_for_untried
            if self._sending:
                await asyncio.wait(self._sending)
            elif self._due.is_set():  # A try ended during the claim, so its successor may be due.
                continue
            elif wait <= _LAST_WAIT_SECONDS:
                await asyncio.sleep(wait)
            else:
                return

    async def _start_due(self) -> ClaimedDeliveries:
        """Start a try for each message that is due. A slow webhook holds up no other."""
        in_flight = Counter(self._sending.values())
        webhooks = {
            name: (setting, webhook)
            for setting, webhook in reversed(by_setting(self._settings()).items())
            if in_flight[name := name_of(webhook)] < deliveries.AT_ONCE
        }
        rates = {name: webhook.rates for name, (_, webhook) in webhooks.items()}
        claim = partial(deliveries.claim, webhooks=rates, lease=3 * TIMEOUT_SECONDS)
        try:
            if await start_in_thread(partial(expiry.record_expired, self._store)):
                self._due.set()
            claimed = await self._store.awrite(claim, locks=[deliveries.LOCK])
        except StoreUnavailable:
            return ClaimedDeliveries()
        for delivery in claimed.deliveries:
            task = asyncio.create_task(self._deliver(delivery, *webhooks[delivery.webhook]))
            self._sending[task] = delivery.webhook
            task.add_done_callback(self._sent)
        return claimed

    def _sent(self, task: asyncio.Task[None]) -> None:
        del self._sending[task]
        self._due.set()

    async def _deliver(self, delivery: Delivery, setting: str, webhook: WebhookSpec) -> None:
        from reachgate.gateway.runtime.sender import WebhookSender  # Its imports are slow.

        self._sender = self._sender or WebhookSender(self._secrets, TIMEOUT_SECONDS)
        failure = await self._sender.send(self._settings(), webhook, delivery.id, delivery.event)
        cause, pause, is_final = failure or (None, 0, False)
        if failure:
            then = "is given up" if is_final else "will be tried again"
            message = "The message %s to %s (%s) was not delivered, and %s: %s"
            log.warning(message, delivery.id, setting, webhook.format, then, cause)
        with contextlib.suppress(StoreUnavailable):  # It is sent again when its lease ends.
            await self._store.awrite(
                lambda tx: deliveries.record_attempt(tx, delivery, cause, pause, is_final=is_final),
                locks=[deliveries.LOCK],
            )
