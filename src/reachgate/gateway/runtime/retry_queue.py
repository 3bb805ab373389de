"""Outcomes that the store could not take. They are offered again until it does."""

import asyncio
import contextlib
import logging
import time
from concurrent.futures import Future
from functools import partial

from reachgate.base.errors import NotFound, StoreUnavailable
from reachgate.gateway.pipeline.record import Completion
from reachgate.store import calls
from reachgate.store.engine.store import Store
from reachgate.store.engine.transaction import Transaction

log = logging.getLogger("reachgate")

MOST_OWED = 2000
MOST_CHARACTERS = 64 << 20
KEPT_SECONDS = 600
_PAUSE_SECONDS = 0.5


class OutcomeRetryQueue:
    def __init__(self, store: Store, loop: asyncio.AbstractEventLoop) -> None:
        self._store = store
        self._loop = loop
        self._owed: list[tuple[Completion, float]] = []
        self._characters = 0
        self._task: asyncio.Task[None] | None = None
        self._closing = asyncio.Event()

    def owe(self, completion: Completion) -> None:
        """From any thread. It is recorded if its call is in the trace, and has no outcome yet."""
        try:
            self._loop.call_soon_threadsafe(self._keep, completion, time.monotonic())
        except RuntimeError:  # The loop has closed.
            _lose(completion)

    async def close(self) -> None:
        """Each gets one more try."""
        self._closing.set()
        if self._task:
            await self._task

    def _keep(self, completion: Completion, since: float) -> None:
        if (
            self._closing.is_set()
            or time.monotonic() - since > KEPT_SECONDS
            or len(self._owed) >= MOST_OWED
            or self._characters > MOST_CHARACTERS
        ):
            _lose(completion)
            return
        self._owed.append((completion, since))
        self._characters += len(completion.body or "")
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._pay())

    async def _pay(self) -> None:
        while self._owed:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._closing.wait(), _PAUSE_SECONDS)
            due, self._owed, self._characters = self._owed, [], 0
            tries = [asyncio.wrap_future(self._offer(completion)) for completion, _ in due]
            errors = await asyncio.gather(*tries, return_exceptions=True)
            for (completion, since), error in zip(due, errors, strict=True):
                if isinstance(error, StoreUnavailable):
                    self._keep(completion, since)
                elif error:
                    _lose(completion)

    def _offer(self, completion: Completion) -> "Future[None]":
        return self._store.submit(partial(_record_once, completion), locks=completion.locks)


def _record_once(completion: Completion, tx: Transaction) -> None:
    """With its locks held, any commit that was in doubt has either happened or never will."""
    tx.lock(*completion.locks)
    try:
        call = calls.get(tx, completion.admission.attempt.request_id)
    except NotFound:
        return
    if call.ended is None:
        completion.record(tx)


def _lose(completion: Completion) -> None:
    log.error("The outcome of %s was lost.", completion.admission.attempt.request_id)
