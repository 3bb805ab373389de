"""Giving out keys: a key is only ever for someone whom the project knows."""

from datetime import timedelta

from reachgate.base.errors import NotFound
from reachgate.base.text import did_you_mean, quote
from reachgate.policy.policy import Policy
from reachgate.store.engine.transaction import Transaction
from reachgate.store.tables import keys
from reachgate.store.tables.keys import Key, KeyKind


def issue(
    tx: Transaction,
    policy: Policy,
    kind: KeyKind,
    name: str,
    seconds: float | None,
    *,
    note: str = "",
    run_id: str | None = None,
    issuer_id: str | None = None,
) -> tuple[Key, str]:
    """The key, and its secret. With no `seconds` it never expires. Raises NotFound."""
    if kind in (KeyKind.AGENT, KeyKind.RUN):
        policy.agent(name)
    if kind is KeyKind.PERSON and not policy.people.is_person(name):
        hint = did_you_mean(name, policy.declarations.people)
        raise NotFound(f"{quote(name)} is not one of the project's people.{hint}")
    life = timedelta(seconds=seconds) if seconds else None
    return keys.add(tx, kind, name, life, note=note, run_id=run_id, issuer_id=issuer_id)
