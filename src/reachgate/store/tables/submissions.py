"""The console forms that were sent, so that no server acts on one twice."""

from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import ColumnElement, select

from reachgate.store.engine.transaction import Transaction, from_micros, to_micros
from reachgate.store.schema import submissions


class Submission(NamedTuple):
    sent_at: datetime
    answer: str | None
    """None until the form has been acted on."""


def find(tx: Transaction, key: str) -> Submission | None:
    row = tx.row(select(submissions).where(_has_key(tx, key)))
    return Submission(from_micros(row.sent_at), row.answer) if row else None


def add(tx: Transaction, key: str, life: timedelta) -> bool:
    """Note that a form was sent. If several callers do so, only one gets True."""
    tx.lock("submissions")
    tx.run(submissions.delete().where(submissions.c.sent_at <= to_micros(tx.now - life)))
    if find(tx, key):
        return False
    tx.insert(submissions, digest=tx.digest("form", key), sent_at=tx.now_micros, answer=None)
    return True


def set_answer(tx: Transaction, key: str, answer: str) -> None:
    tx.lock("submissions")
    tx.run(submissions.update().where(_has_key(tx, key)), answer=answer)


def remove(tx: Transaction, key: str) -> None:
    tx.lock("submissions")
    tx.run(submissions.delete().where(_has_key(tx, key)))


def _has_key(tx: Transaction, key: str) -> ColumnElement[bool]:
    return submissions.c.digest == tx.digest("form", key)
