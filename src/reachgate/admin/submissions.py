"""Acting on a console form once, however often it is sent and to whichever server."""

import time
from datetime import timedelta
from typing import NamedTuple

from reachgate.admin.actor import Actor
from reachgate.store.tables import submissions

KEPT_FOR = timedelta(days=1)
WAIT = timedelta(seconds=20)
"""How long after a form was first sent a repeat still waits for its answer."""
_POLL_SECONDS = 0.05


class Repeat(NamedTuple):
    answer: str | None
    """The answer to the first submission. None if that is very slow, or its server failed."""
    is_late: bool
    """Whether it came so much later that the answer may no longer be true."""


def claim(actor: Actor, key: str) -> Repeat | None:
    """Take the right to act on a form. For a repeat, wait for the first submission's answer."""
    deadline = time.monotonic() + WAIT.total_seconds()
    while True:
        with actor.store.read() as tx:
            first, now = submissions.find(tx, key), tx.now
        if first is None:
            if actor.store.write(lambda tx: submissions.add(tx, key, KEPT_FOR)):
                return None
            continue
        is_late = now - first.sent_at > WAIT
        if first.answer or is_late or time.monotonic() > deadline:
            return Repeat(first.answer, is_late)
        time.sleep(_POLL_SECONDS)


def finish(actor: Actor, key: str, answer: str) -> None:
    actor.store.write(lambda tx: submissions.set_answer(tx, key, answer))


def release(actor: Actor, key: str) -> None:
    """Let a form be sent again, as it changed nothing."""
    actor.store.write(lambda tx: submissions.remove(tx, key))
