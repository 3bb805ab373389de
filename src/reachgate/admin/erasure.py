"""Erasing a person, archiving old runs and rotating the chain key. These are for admins."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from reachgate.admin.actor import Actor
from reachgate.admin.logins import Logins
from reachgate.audit import archive as archiving
from reachgate.audit import archived, erasure
from reachgate.audit.archive import Archived
from reachgate.audit.erasure import Erasure
from reachgate.base.errors import Misuse, NotFound, NotPermitted
from reachgate.base.phrases import phrase
from reachgate.base.text import quote
from reachgate.store import rotation
from reachgate.store.erasure.finding import ErasureSubject
from reachgate.store.rotation import Rotated
from reachgate.store.tables.keys import KeyKind


def erase(
    actor: Actor,
    user: str | None,
    context: Mapping[str, Any] | None,
    by: str | None,
    reason: str,
    *,
    confirm: bool,
) -> Erasure:
    """Erase a user, or the runs with these entries in their context. Or only preview that."""
    person, subject = _admin(actor, by), ErasureSubject(user, {} if context is None else context)
    folder, staff = actor.deployment.archive_folder, actor.policy.people.listed
    if not confirm:
        return erasure.preview(actor.store, folder, subject, staff)
    if not (reason := actor.redact(reason)).strip():
        raise Misuse(phrase("An erasure needs a reason, for the record."))
    not_revoked = _revoke_logins(actor, user) if user else []
    done = erasure.erase(actor.store, folder, subject, person, reason, staff)
    return replace(done, not_revoked=not_revoked)


def _revoke_logins(actor: Actor, user: str) -> list[str]:
    """Revoke a user's logins. Returns the tools whose provider did not end the tokens."""
    logins, failed = Logins(actor), []
    for tool in dict.fromkeys(login.tool for login in logins.logins(user=user)):
        with contextlib.suppress(NotFound):  # It was revoked meanwhile.
            if not logins.revoke_login(tool, user=user).at_provider:
                failed.append(tool)
    return failed


def archive(actor: Actor, before: datetime, by: str | None) -> Archived:
    actor.require(KeyKind.HOST)
    person, staff = _admin(actor, by), actor.policy.people.listed
    return archiving.archive(actor.store, actor.deployment.archive_folder, before, person, staff)


def omits_archived(actor: Actor, since: datetime | None) -> bool:
    with actor.store.read() as tx:
        return archived.has_calls_since(tx, since)


def read_archive(actor: Actor, path: Path) -> Iterator[dict[str, Any]]:
    actor.require(KeyKind.HOST)
    with actor.store.browse() as tx:
        yield from archiving.read(tx, path)


def rotate_key(actor: Actor, by: str | None) -> Rotated:
    actor.require(KeyKind.HOST)
    return rotation.rotate(actor.store, _admin(actor, by))


def _admin(actor: Actor, by: str | None) -> str:
    """The admin in whose name it is done. A project with no people takes any name."""
    actor.require_admin()
    person, people = actor.person(by), actor.people
    if not (people.is_person(person) if people.takes_any_name else people.is_admin(person)):
        raise NotPermitted(
            phrase(
                "permission denied: this is for an admin, and %(person)s is not one.",
                person=quote(person),
            )
        )
    return person
