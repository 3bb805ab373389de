"""Publishing a revision, reviewing it, promoting it from shadow, and rolling it back.

`control.publishing` has the rules on who must approve. On top of those, nobody acts on a revision
of which they may see nothing.
"""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reachgate.admin.actor import Actor
from reachgate.base.errors import Misuse, NotPermitted
from reachgate.base.text import quote, series
from reachgate.control import publishing, shadow
from reachgate.control.diff.difference import Diff, Difference
from reachgate.control.publishing import project_of, require_person, reviewing_policy
from reachgate.control.shadow import ShadowReport
from reachgate.policy.declarations import Declarations
from reachgate.project.project import Project
from reachgate.store import chain
from reachgate.store.engine.transaction import Transaction, new_id
from reachgate.store.tables import publications, revisions
from reachgate.store.tables.keys import KeyKind
from reachgate.store.tables.publications import Publication, Stage


class TooDisruptive(Misuse):
    """A candidate in shadow is not known to let the agents go on working."""


class Superseded(Misuse):
    """The publication that an action was meant for is no longer in the state for it."""


@dataclass(frozen=True)
class Status:
    """Where a publication stands. Every person may see this."""

    publication: Publication
    waiting_for: list[str]
    """Who must still approve it, in words."""

    def fields(self) -> dict[str, Any]:
        return {**vars(self.publication), "waiting_for": self.waiting_for}


@dataclass(frozen=True)
class Review(Status):
    """A publication with what it changes, as one actor may see it."""

    diff: Diff
    shown: list[Difference]
    """The differences that the actor may see."""
    whole: bool
    """Whether the actor sees all of it: as its author, an approver, an admin or a host."""
    previous: Publication | None
    """The publication that a rollback would restore."""

    @property
    def has_stake(self) -> bool:
        return self.whole or bool(self.shown)


def listed(actor: Actor, limit: int, skip: int = 0) -> list[Status]:
    """The newest publications."""
    actor.require_person_or_host()
    with actor.store.read() as tx:
        return [_status(tx, each) for each in publications.newest(tx, limit, skip=skip)]


def get(actor: Actor, name: str) -> Review:
    """A publication with its diff, which takes compiling two revisions."""
    actor.require_person_or_host()
    with actor.store.read() as tx:
        publication = publications.get(tx, name)
        diff = publishing.changes(tx, publication, actor.deployment.folder, lambda: actor.project)
        status, previous = _status(tx, publication), publications.previous(tx, publication)
    involved = [publication.author, *(each for group in publication.approvers for each in group)]
    whole = any(map(actor.owns, involved))
    shown = [
        difference
        for difference in diff.differences
        if whole
        or (difference.agent_id and actor.owns_agent(difference.agent_id))
        or any(map(actor.owns_operation, difference.operations))
    ]
    return Review(publication, status.waiting_for, diff, shown, whole, previous)


def declarations(actor: Actor, name: str) -> Declarations:
    """The whole revision of a publication."""
    actor.require_admin()
    with actor.store.read() as tx:
        return project_of(tx, publications.get(tx, name)).policy.declarations


def shadow_report(actor: Actor, name: str | None = None) -> ShadowReport:
    """Report on the candidate in shadow, or on a publication that once was."""
    actor.require_person_or_host()
    with actor.store.read() as tx:
        report = shadow.report(tx, name)
    return dataclasses.replace(
        report,
        differences=[t for t in report.differences if actor.sees(t.agent_id, t.operation)],
        unregistered=report.unregistered if actor.sees_all else {},
    )


def publish(
    actor: Actor, candidate: Project, by: str, *, note: str = "", in_shadow: bool = False
) -> Status:
    """Put a candidate up for review, or in shadow, which enforces nothing and so needs none.

    Raises `publishing.FailedCases` if the candidate fails its own cases.
    """
    actor.require(KeyKind.HOST)
    publishing.vet(candidate)
    commit, note = publishing.git_commit(candidate.folder), actor.redact(note, candidate)

    def publish(tx: Transaction, person: str) -> Publication:
        revisions.keep(tx, candidate.revision, candidate.snapshot)
        stage = Stage.SHADOW if in_shadow else Stage.PENDING
        new = Publication(new_id("pub"), stage, candidate.revision, tx.now, person, commit, note)
        if not in_shadow:
            return publishing.submit(tx, new, person)
        require_person(reviewing_policy(tx, new), person)
        live, running = publications.in_use(tx)
        if running is not None:
            publications.save(tx, running, "replace", person, state=Stage.STOPPED)
        return publications.save(tx, new, "shadow", person, base=live.id if live else None)

    return _act(actor, by, None, publish)


def approve(actor: Actor, name: str, by: str | None = None, reason: str = "") -> Status:
    """Approve a publication. It goes live with the last approval that it needs."""
    reason = _redact(actor, name, reason)

    def approve(tx: Transaction, person: str) -> Publication:
        publication = _under_review(tx, name)
        policy = reviewing_policy(tx, publication)
        require_person(policy, person)
        if person == publication.author:
            raise NotPermitted(
                f"{quote(person)} put this forward, so a second person must approve it."
            )
        agreed = list(dict.fromkeys([*publication.approved_by, person]))
        saved = publications.save(tx, publication, "approve", person, reason, approved_by=agreed)
        if publishing.waiting_for(policy, saved):
            return saved
        ending = Stage.ROLLED_BACK if saved.restores else Stage.REPLACED
        return publishing.make_live(tx, saved, person, ending)

    return _act(actor, by, name, approve)


def reject(actor: Actor, name: str, by: str | None = None, reason: str = "") -> Status:
    """Reject a publication, as its author, an approver or an admin. With no approver, as anyone."""
    reason = _redact(actor, name, reason)

    def reject(tx: Transaction, person: str) -> Publication:
        publication = _under_review(tx, name)
        people, groups = reviewing_policy(tx, publication).people, publication.approvers
        allowed = *(groups or [[person]]), [publication.author]
        if not any(people.acts_for(person, group) for group in allowed):
            who = series([publication.author, *publishing.approver_names([*groups, []])])
            raise NotPermitted(f"{quote(person)} cannot reject this. That is for {who}.")
        return publications.save(tx, publication, "reject", person, reason, state=Stage.REJECTED)

    return _act(actor, by, name, reject)


def rollback(
    actor: Actor, name: str | None = None, by: str | None = None, reason: str = ""
) -> Status:
    """Go back to the revision before the live one, which `name` must be if it is given.

    That happens at once if it widens nothing. Otherwise it waits for review like any publication.
    """
    reason = actor.redact(reason)

    def rollback(tx: Transaction, person: str) -> Publication:
        _require_state(tx, name, Stage.LIVE)
        live, _ = publications.in_use(tx)
        earlier = publications.previous(tx, live) if live else None
        if live is None or earlier is None:
            raise Misuse("There is no earlier revision to go back to.")
        current = project_of(tx, live)
        require_person(current.policy, person)
        snapshot = revisions.snapshot(tx, earlier.revision)
        for part, cause in Project.to_enforce(Path(), snapshot).load_errors.items():
            raise Misuse(
                f"The revision {earlier.revision} no longer loads, because of {part}: {cause} "
                "Correct its files, and publish them."
            )
        if not publishing.diff_now(tx, current, project_of(tx, earlier)).widening:
            return publishing.make_live(tx, earlier, person, Stage.ROLLED_BACK, reason)
        about = earlier.revision, tx.now, person, earlier.commit, reason
        new = Publication(new_id("pub"), Stage.PENDING, *about, restores=earlier.id)
        return publishing.submit(tx, new, person)

    return _act(actor, by, name, rollback)


def promote(
    actor: Actor, name: str | None = None, by: str | None = None, *, force: bool = False
) -> Status:
    """End the shadow, and put its candidate up for review. Raises TooDisruptive unless forced."""

    def promote(tx: Transaction, person: str) -> Publication:
        _require_state(tx, name, Stage.SHADOW)
        report = shadow.report(tx)
        if report.objection and not force:
            raise TooDisruptive(report.objection)
        saved = publications.save(tx, report.publication, "promote", person, "forced" * force)
        return publishing.submit(tx, saved, person)

    return _act(actor, by, name, promote)


def stop_shadow(actor: Actor, name: str | None = None, by: str | None = None) -> Status:
    def stop(tx: Transaction, person: str) -> Publication:
        _require_state(tx, name, Stage.SHADOW)
        running = shadow.running(tx)
        require_person(reviewing_policy(tx, running), person)
        return publications.save(tx, running, "stop", person, state=Stage.STOPPED)

    return _act(actor, by, name, stop)


def _act(
    actor: Actor,
    by: str | None,
    name: str | None,
    action: Callable[[Transaction, str], Publication],
) -> Status:
    """Run an action under the control lock, and put the result in force in this process."""
    person, provider = actor.person(by), actor.deployment.provider
    if not actor.sees_all and not (name and get(actor, name).has_stake):
        raise NotPermitted("This revision changes nothing that you own.")

    def act(tx: Transaction) -> Publication:
        tx.lock(chain.CONTROL)
        return action(tx, person)

    publication = actor.store.write(act)
    provider.refresh()
    with actor.store.read() as tx:
        return _status(tx, publication)


def _redact(actor: Actor, name: str, reason: str) -> str:
    """Redact a reviewer's reason. It can quote a credential that only the publication names."""
    if not reason:
        return reason
    with actor.store.read() as tx:
        candidate = project_of(tx, publications.get(tx, name))
    return actor.redact(reason, candidate)


def _status(tx: Transaction, publication: Publication) -> Status:
    if publication.state is not Stage.PENDING:
        return Status(publication, [])
    policy = reviewing_policy(tx, publication)
    return Status(publication, publishing.waiting_for(policy, publication))


def _require_state(tx: Transaction, name: str | None, state: Stage) -> None:
    """Check that a named publication is still in this state, so that a repeat does nothing."""
    if name and (found := publications.get(tx, name)).state is not state:
        raise Superseded(f"{found.id} is no longer {state}: it is {found.state}.")


def _under_review(tx: Transaction, name: str) -> Publication:
    publication = publications.get(tx, name)
    if publication.state is Stage.OUTDATED:
        raise Superseded(f"The live revision has changed since {publication.id}. Publish it again.")
    if publication.state is not Stage.PENDING:
        raise Superseded(f"{publication.id} does not wait for review: it is {publication.state}.")
    return publication
