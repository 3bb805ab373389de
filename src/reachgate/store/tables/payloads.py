"""Results and models' text. A record holds only the digest, so these can expire."""

from collections.abc import Set
from datetime import datetime
from json import loads
from typing import NamedTuple

from sqlalchemy import bindparam, select

from reachgate.base.values import to_json
from reachgate.store.engine.prepared import Prepared
from reachgate.store.engine.store import Store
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
_REDIS_SECONDS = 60


def digest(signer: Transaction | Store, request_id: str, body: str) -> str:
    return signer.digest("payload", request_id, body)


def keep(tx: Transaction, request_id: str, trace_id: str, body: str) -> str:
    """Store a payload's JSON text, and return the digest to put in its record."""
    add(tx, request_id, trace_id, body)
    return digest(tx, request_id, body)


def add(tx: Transaction, request_id: str, trace_id: str, body: str) -> None:
    tx.insert(payloads, request_id=request_id, trace_id=trace_id, at=to_micros(tx.now), body=body)


def find(tx: Transaction, request_id: str) -> str | None:
    row = tx.row(_BODY, request_id=request_id)
    return row and row.body


def summary(tx: Transaction, request_id: str) -> str | None:
    row = tx.row(_SUMMARY, request_id=request_id)
    return row and row.text


def replace_with_summary(tx: Transaction, request_id: str, summary: str) -> bool:
    """Replace a payload with its summary. Returns False if the payload was already deleted."""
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
    """The cached result of a read. The database decides which it is; Redis may supply its text."""
    row = tx.row(_ANSWER, key=key)
    if row is None or (body := _cached_body(tx, row.request_id)) is None:
        return None
    return CachedResult(row.request_id, set(loads(row.labels)), from_micros(row.at), body)


def _cached_body(tx: Transaction, request_id: str) -> str | None:
    encrypted = tx.redis and tx.redis.get(request_id)
    if encrypted and (body := tx.decrypt(request_id, encrypted)):
        return body
    body = find(tx, request_id)
    if tx.redis and body:
        tx.redis.put(request_id, tx.encrypt(request_id, body), _REDIS_SECONDS)
    return body
