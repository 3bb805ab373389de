"""What a candidate in shadow keeps apart from the live policy: its facts, and its tally."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sqlalchemy import bindparam, select

from reachgate.policy.counter_key import CounterKey
from reachgate.policy.facts import Charge, Counter
from reachgate.store.engine.prepared import Prepared
from reachgate.store.engine.transaction import Transaction
from reachgate.store.schema import counters, hits, shadow_facts, shadow_tallies

_GROUP = ("agent_id", "operation", "before", "after", "reason", "rule")

_OF_RUN = select(shadow_facts.c.fact).where(
    *(shadow_facts.c[name] == bindparam(name) for name in ("publication", "run_id", "kind"))
)
_FACTS = Prepared(_OF_RUN)
_FACT = Prepared(_OF_RUN.where(shadow_facts.c.fact == bindparam("fact")))
_CALLS = Prepared(
    select(shadow_tallies.c.calls).where(
        *(shadow_tallies.c[name] == bindparam(name) for name in ("publication", *_GROUP))
    )
)


class Tally(NamedTuple):
    """Calls that two policies decided in the same two ways."""

    agent_id: str
    operation: str
    before: str
    after: str
    reason: str
    rule: str
    """The candidate's rule. `reason` is the candidate's too."""
    calls: int
    example: str
    """The latest such call."""


def own(publication: str, counter: Counter) -> Counter:
    return counter._replace(key=counter.key.in_shadow(publication))


def own_charges(publication: str, charges: Iterable[Charge]) -> list[Charge]:
    return [charge._replace(counter=own(publication, charge.counter)) for charge in charges]


def facts(tx: Transaction, publication: str, run_id: str, kind: str) -> set[str]:
    return {fact for (fact,) in tx.rows(_FACTS, publication=publication, run_id=run_id, kind=kind)}


def knows(tx: Transaction, publication: str, run_id: str, kind: str, fact: str) -> bool:
    return bool(tx.row(_FACT, publication=publication, run_id=run_id, kind=kind, fact=fact))


def learn(
    tx: Transaction, publication: str, run_ids: Sequence[str], kind: str, new: Iterable[str]
) -> None:
    rows = [
        {"publication": publication, "run_id": run_id, "kind": kind, "fact": fact}
        for fact in sorted(new)
        for run_id in run_ids
    ]
    if rows:
        tx.insert_new(shadow_facts, rows)


def count(tx: Transaction, publication: str, tally: Tally) -> None:
    """Add calls to a tally. The tally's agent must be locked."""
    group = {"publication": publication, **dict(zip(_GROUP, tally, strict=False))}
    row = tx.row(_CALLS, **group)
    tx.put(
        shadow_tallies,
        **group,
        calls=tally.calls + (row.calls if row else 0),
        example=tally.example,
    )


def tallies(tx: Transaction, publication: str) -> list[Tally]:
    query = select(*(shadow_tallies.c[name] for name in Tally._fields))
    return list(map(Tally._make, tx.rows(query.where(shadow_tallies.c.publication == publication))))


def forget_ended(tx: Transaction, current: str | None) -> int:
    """Delete the facts and counters of every shadow but `current`. Tallies stay, for reports."""
    gone = tx.run(shadow_facts.delete().where(shadow_facts.c.publication != (current or "")))
    for table in (counters, hits):
        kept = table.c.key.startswith(CounterKey.shadow_prefix(current or ""), autoescape=True)
        gone += tx.run(
            table.delete().where(table.c.key.startswith(CounterKey.shadow_prefix()), ~kept)
        )
    return gone
