"""Giving out and revoking keys: a key is only ever for someone whom the project knows."""

import contextlib
from collections import deque
from datetime import timedelta

from reachgate.base.errors import NotFound, StoreUnavailable
from reachgate.base.text import did_you_mean, quote
from reachgate.policy.policy import Policy
from reachgate.store.engine.setup import WrongStore
from reachgate.store.engine.store import Store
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


class KeyRevoker:
    """Revokes the keys of people who are removed, so that adding them again revives no key."""

    def __init__(self) -> None:
        self._latest: list[str] | None = None
        self._unapplied: deque[list[str]] = deque()

    def notice(self, policy: Policy) -> None:
        """Note the people of a policy that has come into force."""
        if (people := sorted(policy.declarations.people)) != self._latest:
            self._latest = people
            self._unapplied.append(people)

    def apply(self, store: Store) -> None:
        """Revoke what is due. If the store is unavailable, the next call of this tries again."""
        with contextlib.suppress(StoreUnavailable, WrongStore):
            while self._unapplied:
                with store.read() as tx:
                    in_step = keys.are_in_step(tx, self._unapplied[0])
                if not in_step:
                    store.write(lambda tx: keys.revoke_removed(tx, self._unapplied[0]))
                self._unapplied.popleft()
