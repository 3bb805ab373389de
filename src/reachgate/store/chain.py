"""The chained trace.

Each agent has a chain of its own, so that unrelated agents never wait for each other. A record's
MAC covers its columns and the MAC before it; a chain's last MAC is sealed; and the `directory`
chain lists every other. So `verify` finds any record, run or whole chain that was removed. Only a
checkpoint shows that an older copy of the whole database was put back.
"""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import select

from reachgate.store.engine.prepared import Lookup, Row
from reachgate.store.engine.transaction import Transaction
from reachgate.store.records import codec
from reachgate.store.records.kinds import ChainRecord, Record
from reachgate.store.schema import chains, records

DIRECTORY = "directory"
CONTROL = "control"
"""The chain for what concerns no single agent, such as suspending an operation."""

HEAD = Lookup(chains, select(chains), chains.c.name)


def chain_of(agent_id: str | None) -> str:
    """The name of an agent's chain, and of the lock on all that is stored for that agent."""
    return CONTROL if agent_id is None else f"agent:{agent_id}"


def append(tx: Transaction, record: Record) -> None:
    """Add a record to its agent's chain, or to the control chain if it has no agent."""
    _append(tx, chain_of(record.agent_id or None), record)


def _append(tx: Transaction, chain: str, record: Record) -> None:
    tx.lock(chain)
    seq, previous = head(tx, chain)
    row = codec.encode(tx, record)
    row["chain"], row["seq"], row["at"] = chain, seq + 1, tx.now_micros
    row["mac"] = mac = sign(tx, previous, row)
    tx.insert(records, **row)
    tx.heads[chain] = seq + 1, mac


def head(tx: Transaction, chain: str) -> tuple[int, str]:
    """The last number and MAC of a chain that is locked, and that a record is about to follow."""
    if chain in tx.heads:
        return tx.heads[chain]
    found = tx.lookup(HEAD, chain)
    if not found:
        if chain == DIRECTORY:
            tx.refresh_keys()
        else:
            _append(tx, DIRECTORY, ChainRecord(name=chain))
        return 0, ""
    [row] = found
    if _is_sealed(tx, row) or (tx.refresh_keys() and _is_sealed(tx, row)):
        return row.seq, row.mac
    # After a head that was edited, the chain must show a break. Or removed records would go unseen.
    return row.seq, "unsealed"


def _is_sealed(tx: Transaction, row: Row) -> bool:
    return bool(row.seal == seal(tx, row.name, row.seq, row.mac))


def sign(tx: Transaction, previous: str, row: Mapping[str, Any]) -> str:
    signer = tx.keys.signer_of(row["chain"], row["seq"])
    return signer.digest("record", previous, codec.signed_columns(row), row["body"])


def seal(tx: Transaction, chain: str, seq: int, mac: str) -> str:
    return tx.keys.current.digest("head", chain, str(seq), mac)


def seal_heads(tx: Transaction) -> None:
    for name, (seq, mac) in tx.heads.items():
        row = {"name": name, "seq": seq, "mac": mac, "seal": seal(tx, name, seq, mac)}
        tx.write_through(tx.upserting(chains), row, {(HEAD, name): [HEAD.one.row_type(**row)]})
