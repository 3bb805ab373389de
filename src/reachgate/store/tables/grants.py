"""Temporary grants."""

from collections.abc import Iterable
from json import loads

from sqlalchemy import bindparam, select, text

from reachgate.base.errors import NotFound
from reachgate.base.phrases import dump_phrase, load_phrase, phrase
from reachgate.base.text import quote
from reachgate.base.values import to_json
from reachgate.policy.declarations.rules import RuleSpec
from reachgate.policy.facts import Grant
from reachgate.store import chain
from reachgate.store.engine.prepared import Lookup, Row
from reachgate.store.engine.transaction import Transaction, from_micros, to_micros
from reachgate.store.records.kinds import GrantRecord, RevokeRecord
from reachgate.store.schema import grants, literally

USABLE_GRANT = "revoked_by IS NULL AND (uses_left IS NULL OR uses_left <> 0)"
_LIVE = select(grants).where(grants.c.expires_at > bindparam("now"), text(USABLE_GRANT))
_OF_AGENT = Lookup(
    grants,
    _LIVE.where(grants.c.operation.like(bindparam("pattern"), escape="!")),
    grants.c.agent_id,
    ("now", "pattern"),
)
_MINUTE = 60_000_000
_UPDATE = grants.update().where(grants.c.id == bindparam("grant_id"))


def _load(row: Row) -> Grant:
    return Grant(
        row.id,
        row.agent_id,
        row.operation,
        RuleSpec.model_validate_json(row.rule),
        row.given_by,
        row.reason,
        from_micros(row.created_at),
        from_micros(row.expires_at),
        row.uses_left,
        row.revoked_by,
        user=row.user_id,
        run_id=row.run_id,
        waives={key: load_phrase(words) for key, words in loads(row.waives or "{}").items()},
    )


def get(tx: Transaction, id: str) -> Grant:
    row = tx.row(select(grants).where(grants.c.id == id))
    if row is None:
        raise NotFound(phrase("There is no grant %(id)s.", id=quote(id)))
    return _load(row)


def live_of_agent(
    tx: Transaction, agent_id: str, tool: str | None = None, *, waiving: bool = False
) -> list[Grant]:
    """An agent's live grants that allow, or those that waive: all, or those on one tool."""
    now, pattern = tx.now_micros, "%" if tool is None else f"{literally(tool)}.%"
    # The time is rounded down, so that calls within one minute make the same lookup.
    rows = tx.lookup(_OF_AGENT, agent_id, now - now % _MINUTE, pattern)
    return [_load(row) for row in rows if row.expires_at > now and bool(row.waives) is waiving]


def live(tx: Transaction) -> list[Grant]:
    return list(map(_load, tx.rows(_LIVE.order_by(grants.c.expires_at), now=to_micros(tx.now))))


def add(tx: Transaction, grant: Grant) -> None:
    waives = {key: dump_phrase(words) for key, words in grant.waives.items()}
    tx.insert(
        grants,
        id=grant.id,
        agent_id=grant.agent_id,
        operation=grant.operation,
        rule=grant.rule.model_dump_json(exclude_unset=True),
        given_by=grant.given_by,
        reason=grant.reason,
        created_at=to_micros(grant.created_at),
        expires_at=to_micros(grant.expires_at),
        uses_left=grant.uses_left,
        user_id=grant.user,
        run_id=grant.run_id,
        waives=to_json(waives) if waives else None,
    )
    record = GrantRecord(
        agent_id=grant.agent_id,
        operation=grant.operation,
        id=grant.id,
        by=grant.given_by,
        expires_at=grant.expires_at,
        uses=grant.uses_left,
        rule=grant.rule.model_dump(mode="json", exclude_unset=True),
        reason=grant.reason,
        waives=grant.waives,
        for_user=grant.user,
        for_run=grant.run_id,
    )
    chain.append(tx, record)


def use(tx: Transaction, ids: Iterable[str]) -> None:
    for id in ids:
        tx.run(_UPDATE.values(uses_left=grants.c.uses_left - 1), grant_id=id)


def give_back(tx: Transaction, ids: Iterable[str]) -> None:
    """Undo `use`, for a call that did not run."""
    for id in ids:
        tx.run(_UPDATE.values(uses_left=grants.c.uses_left + 1), grant_id=id)


def revoke(tx: Transaction, grant: Grant, by: str) -> None:
    tx.run(_UPDATE, grant_id=grant.id, revoked_by=by)
    record = RevokeRecord(agent_id=grant.agent_id, operation=grant.operation, id=grant.id, by=by)
    chain.append(tx, record)
