"""Keys, sign-in links and console sessions. A key is only for someone whom the project knows."""

from datetime import datetime, timedelta
from typing import NamedTuple

from reachgate.admin.actor import Actor, Identity
from reachgate.admin.deployment import Deployment
from reachgate.base.errors import Misuse, NotFound
from reachgate.base.text import N_, clip, did_you_mean, quote
from reachgate.policy.people import Claims
from reachgate.policy.policy import Policy
from reachgate.store import chain
from reachgate.store.engine.transaction import Transaction
from reachgate.store.records.kinds import SignInRecord
from reachgate.store.tables import keys, sessions
from reachgate.store.tables.keys import HostLimits, Key, KeyKind

SESSION_LIFE = timedelta(hours=12)
MAX_LINK_LIFE = timedelta(days=7)
MAX_NOTE_LENGTH = 200
_MIN_NONCE_LENGTH = 20


class InvalidKey(Misuse):
    """A key does not identify anyone."""


class NewKey(NamedTuple):
    key: Key
    secret: str
    """The key's secret, or a sign-in link. It cannot be shown again."""


def create(
    actor: Actor,
    kind: KeyKind,
    name: str,
    seconds: float | None,
    note: str = "",
    limits: HostLimits | None = None,
) -> NewKey:
    """Make a key. Without `seconds` it never expires."""
    actor.require_admin()
    if kind in (KeyKind.PERSON, KeyKind.HOST):  # With one, an admin could approve as two people.
        actor.require(KeyKind.HOST)
    _require_known(actor.policy, kind, name)
    if limits and kind is not KeyKind.HOST:
        raise Misuse("Only a host's key can be limited to some agents, or made unable to approve.")
    for agent_id in (limits and limits.agents) or ():
        actor.policy.agent(agent_id)
    life = timedelta(seconds=seconds) if seconds else None
    note = clip(actor.redact(note), MAX_NOTE_LENGTH)
    made = actor.store.write(lambda tx: keys.add(tx, kind, name, life, note=note, limits=limits))
    return NewKey(*made)


def listed(actor: Actor, *, everything: bool = False) -> list[Key]:
    """The live keys, oldest first; with `everything`, also the ended ones and those of runs."""
    actor.require_auditor()
    with actor.store.read() as tx:
        return keys.listed(tx, everything=everything)


def revoke(actor: Actor, id_or_secret: str) -> Key:
    actor.require_admin()
    return actor.store.write(lambda tx: keys.revoke(tx, id_or_secret))


def create_link(actor: Actor, person: str, life: timedelta, url: str) -> NewKey:
    """Make a link that signs a person in, once, to the console of the server at `url`.

    The link has a key whose secret nobody is told, so that it can be listed and revoked.
    """
    actor.require(KeyKind.HOST)
    if life > MAX_LINK_LIFE:
        raise Misuse(f"A sign-in link lasts at most {MAX_LINK_LIFE.days} days.")
    _require_known(actor.policy, KeyKind.PERSON, person)

    def add(tx: Transaction) -> NewKey:
        note = N_("console sign-in link")
        key, _ = keys.add(tx, KeyKind.PERSON, person, life + SESSION_LIFE, note=note)
        secret = sessions.add(tx, "link", key.id, life)
        return NewKey(key, f"{url.rstrip('/')}/console/sign-in?link={secret}")

    return actor.store.write(add)


def _require_known(policy: Policy, kind: KeyKind, name: str) -> None:
    if kind in (KeyKind.AGENT, KeyKind.RUN):
        policy.agent(name)
    if kind is KeyKind.PERSON and not policy.people.is_person(name):
        hint = did_you_mean(name, policy.declarations.people)
        raise NotFound(f"{quote(name)} is not one of the project's people.{hint}")


class KeyAuthenticator:
    """Finds whom the key of each request stands for. A revocation applies at once."""

    def __init__(self, deployment: Deployment) -> None:
        self._lookup = keys.KeyLookup(deployment.store)
        self._now = deployment.store.local_now

    @staticmethod
    def is_key(token: str) -> bool:
        return token.startswith(keys.PREFIX)

    async def identify(self, secret: str) -> Identity:
        """The holder of a live key. Raises InvalidKey or StoreUnavailable."""
        key = await self._lookup.find(secret)
        if key is None:
            raise InvalidKey("The key is not known.")
        if (state := key.state(self._now())) != "live":
            raise InvalidKey(f"The key is {state}.")
        return Identity(key.kind, key.name, key.run_id, key.id, limits=key.limits)

    def close(self) -> None:
        self._lookup.close()


class ConsoleSessions:
    """Signing in to the console. Nobody is identified yet, so this takes no actor."""

    def __init__(self, deployment: Deployment, policy: Policy) -> None:
        self._store, self._people = deployment.store, policy.people

    def identify(self, session: str) -> tuple[Identity, datetime] | None:
        """The person who is signed in, and the time. A revocation applies at once."""
        with self._store.read() as tx:
            key = self._of_person(sessions.key_of(tx, "session", session))
            if key is None:
                return None
            return Identity(key.kind, key.name, key_id=key.id, claims=key.claims), tx.now

    def key_of_link(self, link: str) -> Key | None:
        """The key of a link that can still be used. This does not use it up."""
        with self._store.read() as tx:
            return self._of_person(sessions.key_of(tx, "link", link))

    def sign_in_by_link(self, link: str, nonce: str = "") -> str | None:
        """Use up a link, and return the secret of a new session.

        The same form again, which its `nonce` shows, gets the same session while that lasts.
        """

        def redeem(tx: Transaction) -> str | None:
            tx.lock(chain.CONTROL)  # In the order in which a link is made.
            tx.lock("sessions")
            key = sessions.key_of(tx, "link", link)
            if key and sessions.end(tx, "link", link):
                return _begin(tx, key, "link", secret=_session_for(tx, link, nonce))
            return _begun(tx, link, nonce)

        if self.key_of_link(link):  # The read comes first, so that a wrong guess costs no write.
            return self._store.write(redeem)
        with self._store.read() as tx:
            return _begun(tx, link, nonce)

    def sign_in_by_key(self, secret: str, nonce: str = "") -> str | None:
        """Return the secret of a new session, for the live key of a person. An id does not do."""
        if not secret.startswith(keys.PREFIX):
            return None
        with self._store.read() as tx:
            try:
                key = keys.get(tx, secret)
            except NotFound:
                return None
            is_valid = key.state(tx.now) == "live" and self._of_person(key)

        def begin(tx: Transaction) -> str:
            tx.lock(chain.CONTROL)
            tx.lock("sessions")
            session = _session_for(tx, secret, nonce)
            return _begun(tx, secret, nonce) or _begin(tx, key, "key", secret=session)

        return self._store.write(begin) if is_valid else None

    def sign_in_by_provider(self, name: str, claims: Claims, seconds: float) -> str:
        """Return the secret of a new session, for someone whom the provider has vouched for.

        Like a link, the session has a key of its own, so that it can be listed and revoked.
        """
        life = timedelta(seconds=seconds)

        def begin(tx: Transaction) -> str:
            key, _ = keys.add(
                tx, KeyKind.PERSON, name, life, note=N_("single sign-on"), claims=claims
            )
            return _begin(tx, key, "provider", life)

        return self._store.write(begin)

    def sign_out(self, session: str) -> None:
        def end(tx: Transaction) -> None:
            key = sessions.key_of(tx, "session", session)
            if key and key.claims:  # It was made for this session alone.
                keys.revoke(tx, key.id)
            sessions.end(tx, "session", session)

        self._store.write(end)

    def _of_person(self, key: Key | None) -> Key | None:
        if key is None or key.kind is not KeyKind.PERSON:
            return None
        people = self._people.including({key.name: key.claims} if key.claims else {})
        return key if people.is_person(key.name) else None


def _session_for(tx: Transaction, credential: str, nonce: str) -> str | None:
    """The secret of the session that one sign-in form leads to. Only the store's key gives it."""
    return (
        tx.digest("sign-in", f"{nonce} {credential}") if len(nonce) >= _MIN_NONCE_LENGTH else None
    )


def _begun(tx: Transaction, credential: str, nonce: str) -> str | None:
    """The secret of the live session that this form has already begun."""
    secret = _session_for(tx, credential, nonce)
    return secret if secret and sessions.key_of(tx, "session", secret) else None


def _begin(
    tx: Transaction,
    key: Key,
    method: str,
    life: timedelta = SESSION_LIFE,
    secret: str | None = None,
) -> str:
    tx.lock(chain.CONTROL)
    claims = vars(key.claims) if key.claims else {}
    chain.append(tx, SignInRecord(name=key.name, method=method, key_id=key.id, claims=claims))
    return sessions.add(tx, "session", key.id, life, secret)
