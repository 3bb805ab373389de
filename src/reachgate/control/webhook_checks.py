"""The checks of `doctor` on webhooks."""

import asyncio
import contextlib
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from reachgate.adapters.threads import in_thread
from reachgate.base.errors import Misuse, StoreUnavailable
from reachgate.base.secrets import Secrets
from reachgate.base.text import count
from reachgate.gateway.runtime.sender import TEST_EVENT, WebhookSender
from reachgate.gateway.runtime.webhooks import by_setting, name_of
from reachgate.policy.declarations.settings import Settings
from reachgate.policy.declarations.webhooks import WebhookSpec
from reachgate.store.engine.store import Store
from reachgate.store.engine.transaction import new_id
from reachgate.store.tables import deliveries


class WebhookCheck(NamedTuple):
    setting: str
    is_ok: bool
    message: str


async def check_webhooks(
    settings: Settings, secrets: Secrets, store: Callable[[], Store], timeout: float, *, post: bool
) -> list[WebhookCheck]:
    """Try each webhook's address, and read how its deliveries go. `post` sends a test message."""
    sender, webhooks = WebhookSender(secrets, timeout), by_setting(settings)

    def read_states() -> dict[str, tuple[str | None, int]]:
        with store().read() as tx:
            return {
                name: (deliveries.state_of(tx, name).error, deliveries.count_undelivered(tx, name))
                for name in map(name_of, webhooks.values())
            }

    async def check(setting: str, webhook: WebhookSpec) -> WebhookCheck:
        error, waiting = states.get(name_of(webhook), (None, 0))
        if post:
            failure = await sender.send(settings, webhook, new_id("msg"), TEST_EVENT)
            notes = [failure.cause if failure else "A test message arrived."]
            if error and not failure:
                clear = partial(deliveries.clear_error, webhook=name_of(webhook))
                await store().awrite(clear)
            error = None
        else:
            failure = await sender.probe(settings, webhook)
            notes = [failure.cause] if failure else []
        if error and not failure:
            notes.append(f"Its latest delivery failed ({error}). To try now, add --test-webhooks.")
        if waiting:
            notes.append(f"Not delivered yet: {count(waiting, 'message')}.")
        if webhook.is_chat and not settings.server.url:
            notes.append("Set settings.server.url, so that messages link to the console.")
        return WebhookCheck(setting, not (failure or error), " ".join(notes))

    states = {}
    with contextlib.suppress(StoreUnavailable, Misuse, TimeoutError):  # The store has its check.
        states = await asyncio.wait_for(in_thread(read_states), timeout)
    async with contextlib.aclosing(sender):
        return await asyncio.gather(*(check(*each) for each in webhooks.items()))
