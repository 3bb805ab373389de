"""Signing in to the console, by a person's key or by a link that works once."""

from datetime import timedelta

from reachgate.base.errors import Misuse, NotFound
from reachgate.gateway.keys import issue
from reachgate.policy.policy import Policy
from reachgate.store.engine.transaction import Transaction
from reachgate.store.tables import keys, sessions
from reachgate.store.tables.keys import Key, KeyKind
from reachgate.store.tables.sessions import Pass

SESSION_LIFE = timedelta(hours=12)
LONGEST_LINK_LIFE = timedelta(days=7)


def invite(
    tx: Transaction, policy: Policy, name: str, life: timedelta, url: str
) -> tuple[Key, str]:
    """A link to the server at `url`, and the key that it rests on. Raises Misuse.

    Nobody is told that key's secret: it is there to be listed, recorded and revoked like any other.
    """
    if life > LONGEST_LINK_LIFE:
        raise Misuse(f"A sign-in link lasts at most {LONGEST_LINK_LIFE.days} days.")
    seconds = (life + SESSION_LIFE).total_seconds()
    key, _ = issue(tx, policy, KeyKind.PERSON, name, seconds, note="console sign-in link")
    secret = sessions.add(tx, "link", key.id, life)
    return key, f"{url.rstrip('/')}/console/sign-in?link={secret}"


def holder(tx: Transaction, policy: Policy, kind: Pass, secret: str) -> Key | None:
    """Asked on every request, so that a revocation or a departure holds at once."""
    key = sessions.key_of(tx, kind, secret)
    return key if key and policy.people.is_person(key.name) else None


def person_with(tx: Transaction, policy: Policy, secret: str) -> Key | None:
    """The live key of one of the project's people. No other kind signs in, nor does a key's id."""
    try:
        key = keys.get(tx, secret) if secret.startswith(keys.PREFIX) else None
    except NotFound:
        return None
    is_live = key and key.kind is KeyKind.PERSON and key.state(tx.now) == "live"
    return key if key and is_live and policy.people.is_person(key.name) else None


def begin(tx: Transaction, key_id: str) -> str:
    return sessions.add(tx, "session", key_id, SESSION_LIFE)


def redeem(tx: Transaction, policy: Policy, link: str) -> str | None:
    """Use up a link, for a session."""
    tx.lock("sessions")
    key = holder(tx, policy, "link", link)
    return begin(tx, key.id) if key and sessions.end(tx, "link", link) else None
