"""Revisions that someone put forward, and which of them is live or in shadow."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from json import loads
from typing import Any, Literal

from sqlalchemy import select

from reachgate.base.errors import NotFound
from reachgate.base.phrases import phrase
from reachgate.base.text import quote
from reachgate.base.values import to_json
from reachgate.policy.people import Approvers, Claims, claims_fields, read_claims
from reachgate.store import chain
from reachgate.store.engine.prepared import Prepared, Row
from reachgate.store.engine.transaction import Transaction, from_micros, to_micros
from reachgate.store.records.kinds import PublicationRecord
from reachgate.store.schema import publications

_IN_USE = Prepared(
    select(publications).where(
        (publications.c.state == "live") | (publications.c.state == "shadow")
    )
)
_NEWEST_FIRST = publications.c.at.desc(), publications.c.id.desc()
_DETAILS = (
    *("author", "commit", "note", "base", "approvers", "approved_by", "restores"),
    *("origin", "baseline", "follows"),
)


class Stage(StrEnum):
    SHADOW = "shadow"
    PENDING = "pending"
    LIVE = "live"
    REPLACED = "replaced"
    ROLLED_BACK = "rolled_back"
    REJECTED = "rejected"
    OUTDATED = "outdated"
    """The live revision changed while it waited, so what was reviewed is not what would happen."""
    STOPPED = "stopped"
    """A shadow that ended without being promoted."""


@dataclass(frozen=True)
class Publication:
    """A revision that was submitted for review or for the shadow, with its state."""

    id: str
    state: Stage
    revision: str
    at: datetime
    author: str
    commit: str | None = None
    """The Git commit, with `-dirty` if the folder differed from it."""
    note: str = ""
    base: str | None = None
    """The publication that was live when this one was put up for review."""
    approvers: Approvers = ()
    """The approvals that it needs besides a second person's. An empty group is an admin."""
    approved_by: Sequence[str] = ()
    restores: str | None = None
    """For a rollback that needs review, the earlier publication that it brings back."""
    origin: Literal["folder", "upload", "ci"] = "folder"
    """Whether it was read beside the store, or sent to a server: by a person, or by a `ci` key."""
    baseline: str | None = None
    """For a first publication that was sent, the revision of the server's own files."""
    follows: str | None = None
    """For a first publication, the revision that gateways had under `source: files`, if any."""
    claims: Mapping[str, Claims] = field(default_factory=dict)
    """By name, what the provider said of those who acted on it after a single sign-on."""
    shadowed: str | None = None
    """For a promoted shadow, the publication that was live when the shadow began."""

    @property
    def person(self) -> str | None:
        """The author. Nobody knows who wrote what a `ci` key sent."""
        return None if self.origin == "ci" else self.author

    @property
    def agreed(self) -> list[str]:
        """The author, if that is a person, and those who approved."""
        return list(filter(None, [self.person, *self.approved_by]))

    @property
    def is_trusted(self) -> bool:
        """Whether the files and secrets that its revision names may be read."""
        was_live = self.state in (Stage.LIVE, Stage.REPLACED, Stage.ROLLED_BACK)
        return was_live or self.origin == "folder"


def _load(row: Row) -> Publication:
    details = loads(row.details)
    details["claims"] = read_claims(details.get("claims"))
    return Publication(row.id, Stage(row.state), row.revision, from_micros(row.at), **details)


def get(tx: Transaction, name: str) -> Publication:
    """The publication with this id, or the latest one of the revision with this id."""
    named = (publications.c.id == name) | (publications.c.revision == name)
    row = tx.row(select(publications).where(named).order_by(*_NEWEST_FIRST).limit(1))
    if row is None:
        raise NotFound(
            phrase("There is no publication %(name)s. See `reachgate revisions`.", name=quote(name))
        )
    return _load(row)


def previous(tx: Transaction, publication: Publication) -> Publication | None:
    """The publication that a rollback of this one goes back to."""
    while publication.restores:
        publication = get(tx, publication.restores)
    return get(tx, publication.base) if publication.base else None


def in_use(tx: Transaction) -> tuple[Publication | None, Publication | None]:
    """The live one, and the one in shadow."""
    found = {publication.state: publication for publication in map(_load, tx.rows(_IN_USE))}
    return found.get(Stage.LIVE), found.get(Stage.SHADOW)


def newest(
    tx: Transaction, limit: int | None = None, *, skip: int = 0, state: Stage | None = None
) -> list[Publication]:
    query = select(publications).order_by(*_NEWEST_FIRST).limit(limit).offset(skip)
    if state is not None:
        query = query.where(publications.c.state == state.value)
    return list(map(_load, tx.rows(query)))


def save(
    tx: Transaction, publication: Publication, action: str, by: str, said: str = "", **changes: Any
) -> Publication:
    """Store a change to a publication, and record it. The control chain must be locked."""
    saved = dataclasses.replace(publication, **changes)
    details = {name: getattr(saved, name) for name in _DETAILS}
    details["claims"] = claims_fields(saved.claims)
    known: dict[str, Any] = {"id": saved.id, "state": saved.state.value, "revision": saved.revision}
    tx.put(
        publications,
        **known,
        at=to_micros(saved.at),
        details=to_json(details | {"shadowed": saved.shadowed}),
    )
    chain.append(tx, PublicationRecord(**known, **details, action=action, by=by, comment=said))
    return saved
