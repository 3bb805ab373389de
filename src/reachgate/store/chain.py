"""The chained trace.

Each agent has a chain of its own, so that unrelated agents never wait for each other. A record's
MAC covers its columns and the MAC before it; a chain's last MAC is sealed; and the `directory`
chain lists every other. So no record, run, tail or whole chain can go unnoticed, short of putting
back an older copy of the database, which a checkpoint shows.
"""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import bindparam, select

from reachgate.base.values import to_json
from reachgate.store.engine.prepared import Prepared
from reachgate.store.engine.transaction import Transaction, to_micros
from reachgate.store.schema import chains, records

DIRECTORY = "directory"
CONTROL = "control"
"""For what concerns no one agent, such as suspending an operation."""

INDEXED = (
    *("agent_id", "run_id", "trace_id", "request_id", "parent_request_id"),
    *("operation", "disposition"),
)
_SIGNED = ("chain", "seq", "at", "kind", *INDEXED)
_HEAD = Prepared(
    select(chains.c.seq, chains.c.mac, chains.c.seal).where(chains.c.name == bindparam("name"))
)


def chain_of(agent_id: str | None) -> str:
    """Also the name of the lock on all that is kept for that agent."""
    return CONTROL if agent_id is None else f"agent:{agent_id}"


def append(tx: Transaction, kind: str, body: Mapping[str, Any], **indexed: str | None) -> None:
    """Add a record to the chain of its `agent_id`, or with none to the control chain."""
    _append(tx, chain_of(indexed.get("agent_id")), kind, body, indexed)


def _append(
    tx: Transaction, chain: str, kind: str, body: Mapping[str, Any], indexed: Mapping[str, Any]
) -> None:
    tx.lock(chain)
    seq, previous = tx.heads.get(chain) or _head(tx, chain)
    record = dict.fromkeys(INDEXED) | dict(indexed)
    record |= {"chain": chain, "seq": seq + 1, "at": to_micros(tx.now), "kind": kind}
    record["body"] = to_json(body)
    mac = sign(tx, previous, record)
    tx.insert(records, **record, mac=mac)
    tx.heads[chain] = seq + 1, mac


def _head(tx: Transaction, chain: str) -> tuple[int, str]:
    head = tx.row(_HEAD, name=chain)
    if head is None:
        if chain != DIRECTORY:
            _append(tx, DIRECTORY, "chain", {"name": chain}, {})
        return 0, ""
    # Going on from a head that was tampered with must leave a break, or it would hide the cut.
    return head.seq, head.mac if head.seal == seal(tx, chain, head.seq, head.mac) else "unsealed"


def sign(tx: Transaction, previous: str, record: Mapping[Any, Any]) -> str:
    return tx.digest(
        "record", previous, to_json([record[name] for name in _SIGNED]), record["body"]
    )


def seal(tx: Transaction, chain: str, seq: int, mac: str) -> str:
    return tx.digest("head", chain, str(seq), mac)


def seal_heads(tx: Transaction) -> None:
    for name, (seq, mac) in tx.heads.items():
        tx.put(chains, name=name, seq=seq, mac=mac, seal=seal(tx, name, seq, mac))
