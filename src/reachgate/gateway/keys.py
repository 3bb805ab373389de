"""Revoking the keys of people who leave the project."""

import contextlib
from collections import deque

from reachgate.base.errors import StoreUnavailable
from reachgate.policy.policy import Policy
from reachgate.store.engine.setup import WrongStore
from reachgate.store.engine.store import Store
from reachgate.store.tables import keys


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
        """Revoke the keys of those who have left. If the store is down, try again next time."""
        with contextlib.suppress(StoreUnavailable, WrongStore):
            while self._unapplied:
                with store.read() as tx:
                    in_step = keys.are_in_step(tx, self._unapplied[0])
                if not in_step:
                    store.write(lambda tx: keys.revoke_removed(tx, self._unapplied[0]))
                self._unapplied.popleft()
