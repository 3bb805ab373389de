"""Results and models' text. A record holds only the digest, so these can expire."""

from collections.abc import Set
from datetime import datetime
from json import loads
from typing import NamedTuple

from sqlalchemy import bindparam, select

from reachgate.base.values import to_json
from reachgate.store.engine.prepared import Prepared
from reachgate.store.engine.transaction import Transaction, from_micros, to_micros
from reachgate.store.schema import answers, payloads, summaries

_SUMMARY = Prepared(
    select(summaries.c.text).where(summaries.c.request_id == bindparam("request_id"))
)
_DELETE = Prepared(payloads.delete().where(payloads.c.request_id == bindparam("request_id")))
_BODY = Prepared(select(payloads.c.body).where(payloads.c.request_id == bindparam("request_id")))
_ANSWER = Prepared(
    select(answers.c.request_id, answers.c.labels, payloads.c.at)
    .join(payloads, payloads.c.request_id == answers.c.request_id)
    .where(answers.c.key == bindparam("key"))
)
_HOT_SECONDS = 60


def digest(tx: Transaction, request_id: str, body: str) -> str:
    return tx.digest("payload", request_id, body)


def keep(tx: Transaction, request_id: str, trace_id: str, body: str) -> str:
    """`body` is JSON text. Returns the digest to put in the record, as `payload`."""
    tx.insert(payloads, request_id=request_id, trace_id=trace_id, at=to_micros(tx.now), body=body)
    return digest(tx, request_id, body)


def find(tx: Transaction, request_id: str) -> str | None:
    row = tx.row(_BODY, request_id=request_id)
    return row and row.body


def summary(tx: Transaction, request_id: str) -> str | None:
    row = tx.row(_SUMMARY, request_id=request_id)
    return row and row.text


def give_way(tx: Transaction, request_id: str, summary: str) -> bool:
    """False if it was gone already."""
    if gone := tx.run(_DELETE, request_id=request_id):
        tx.put(summaries, request_id=request_id, text=summary)
    return bool(gone)


class CachedResult(NamedTuple):
    """The last stored result of a read."""

    request_id: str
    labels: Set[str]
    at: datetime
    body: str


def keep_answer(tx: Transaction, key: str, request_id: str, labels: Set[str]) -> None:
    tx.put(answers, key=key, request_id=request_id, labels=to_json(sorted(labels)))


def find_answer(tx: Transaction, key: str) -> CachedResult | None:
    """The database says which it is and that it is still kept. Only its text comes from Redis."""
    row = tx.row(_ANSWER, key=key)
    if row is None or (body := _hot(tx, row.request_id)) is None:
        return None
    return CachedResult(row.request_id, set(loads(row.labels)), from_micros(row.at), body)


def _hot(tx: Transaction, request_id: str) -> str | None:
    sealed = tx.redis and tx.redis.get(request_id)
    if sealed and (body := tx.decrypt(request_id, sealed)):
        return body
    body = find(tx, request_id)
    if tx.redis and body:
        tx.redis.keep(request_id, tx.encrypt(request_id, body), _HOT_SECONDS)
    return body
