"""Publishing a revision, reviewing it, promoting it from shadow, and rolling it back.

`control.publishing` has the rules on who must approve. On top of those, nobody acts on a revision
of which they may see nothing.
"""

import dataclasses
from collections.abc import Callable
from pathlib import Path

from reachgate.admin import review
from reachgate.admin.actor import Actor
from reachgate.admin.review import project_of_files
from reachgate.admin.review.reviewers import announce, as_seen, may_reject
from reachgate.admin.review.status import ReviewStatus, status_of
from reachgate.base.errors import Misuse, NotPermitted
from reachgate.base.phrases import one_of, phrase
from reachgate.base.text import N_, quote
from reachgate.control import publishing, shadow
from reachgate.control.publishing import project_of, require_person, reviewers
from reachgate.project.project import Project
from reachgate.project.uploads import UploadedProject
from reachgate.store import chain
from reachgate.store.engine.transaction import Transaction, new_id
from reachgate.store.tables import publications, revisions
from reachgate.store.tables.publications import Publication, Stage

MAX_WAITING_FROM_CI = 50


class TooDisruptive(Misuse):
    """A candidate in shadow is not known to let the agents go on working."""


class PublicationSuperseded(Misuse):
    """The publication that an action was meant for is no longer in the state for it."""


def publish(
    actor: Actor,
    candidate: Project,
    by: str | None,
    *,
    note: str = "",
    commit: str | None = None,
    in_shadow: bool = False,
) -> ReviewStatus:
    """Put a candidate up for review, or in shadow, which enforces nothing and so needs none.

    For a `ci` key, a revision that already waits or is live is no error: pipelines are run again.
    Raises `publishing.FailedCases` if the candidate fails its own cases.
    """
    actor.require_publisher()
    if actor.is_ci and (by or in_shadow):
        raise NotPermitted("A ci key only publishes for review, and in nobody's name.")
    if in_shadow and isinstance(candidate, UploadedProject) and not candidate.names_nothing_new:
        raise Misuse(
            "A shadow runs with no review, so one that is sent to a server must have the settings, "
            "tools, roots and configs that are in force. Publish it for review instead."
        )
    publishing.vet(candidate)
    author = actor.identity.name if actor.is_ci else actor.person(by)
    note = actor.redact(note, candidate)
    is_first = not (candidate.is_trusted or _current(actor, Stage.LIVE))
    files = project_of_files(actor) if is_first else None

    def publish(tx: Transaction) -> Publication:
        live, running = publications.in_use(tx)
        if actor.is_ci and (known := publishing.already_sent(tx, candidate.revision, commit)):
            return known
        if actor.is_ci:
            _limit_waiting_from_ci(tx)
        for project in filter(None, (candidate, files)):
            revisions.keep(tx, project.revision, project.snapshot)
        stage = Stage.SHADOW if in_shadow else Stage.PENDING
        new = Publication(
            *(new_id("pub"), stage, candidate.revision, tx.now, author, commit, note),
            origin="ci" if actor.is_ci else "folder" if candidate.is_trusted else "upload",
            baseline=files.revision if files else None,
            claims=actor.with_claims({}),
        )
        if not in_shadow:
            return _submit(actor, tx, new, author)
        require_person(reviewers(tx, new), author)
        if running is not None:
            publications.save(tx, running, "replace", author, state=Stage.STOPPED)
        return publications.save(tx, new, "shadow", author, base=live.id if live else None)

    return _commit(actor, publish)


def approve(actor: Actor, name: str, by: str | None = None, reason: str = "") -> ReviewStatus:
    """Approve a publication. It goes live with the last approval that it needs."""
    reason = _redact(actor, name, reason)

    def approve(tx: Transaction, person: str) -> Publication:
        publication = _with_actor(actor, _under_review(tx, name), person)
        people = reviewers(tx, publication)
        require_person(people, person)
        if person == publication.person:
            raise NotPermitted(
                phrase(
                    "%(person)s submitted this, so a second person must approve it.",
                    person=quote(person),
                )
            )
        agreed = list(dict.fromkeys([*publication.approved_by, person]))
        saved = publications.save(tx, publication, "approve", person, reason, approved_by=agreed)
        if publishing.missing_approvals(people, saved).total:
            return saved
        ending = Stage.ROLLED_BACK if saved.restores else Stage.REPLACED
        return publishing.make_live(tx, saved, person, ending)

    return _act(actor, by, name, approve)


def reject(actor: Actor, name: str, by: str | None = None, reason: str = "") -> ReviewStatus:
    """Reject a publication, as its author, an approver or an admin. With no approver, as anyone."""
    reason = _redact(actor, name, reason)

    def reject(tx: Transaction, person: str) -> Publication:
        publication = _with_actor(actor, _under_review(tx, name), person)
        people, groups = reviewers(tx, publication), publication.approvers
        if not may_reject(people, publication, person):
            who = one_of([publication.author, *publishing.approver_names([*groups, []])])
            unknown = people.why_unknown(person)
            raise NotPermitted(
                phrase(
                    "%(person)s cannot reject this. That is for %(who)s.%(unknown)s",
                    person=quote(person),
                    who=who,
                    unknown=unknown,
                )
            )
        return publications.save(tx, publication, "reject", person, reason, state=Stage.REJECTED)

    return _act(actor, by, name, reject)


def rollback(
    actor: Actor, name: str | None = None, by: str | None = None, reason: str = ""
) -> ReviewStatus:
    """Go back to the revision before the live one, which `name` must be if it is given.

    That happens at once if it widens nothing. Otherwise it waits for review like any publication.
    """
    reason, name = actor.redact(reason), name or _current(actor, Stage.LIVE)

    def rollback(tx: Transaction, person: str) -> Publication:
        _require_state(tx, name, Stage.LIVE)
        live, _ = publications.in_use(tx)
        earlier = publications.previous(tx, live) if live else None
        if live is None or earlier is None:
            raise Misuse(phrase("There is no earlier revision to go back to."))
        current = project_of(tx, live)
        require_person(current.policy.people.including(actor.with_claims({})), person)
        snapshot = revisions.snapshot(tx, earlier.revision)
        for part, cause in Project.to_enforce(Path(), snapshot).load_errors.items():
            raise Misuse(
                phrase(
                    "The revision %(revision)s no longer loads, because of %(part)s: %(cause)s "
                    "Correct its files, and publish them.",
                    revision=earlier.revision,
                    part=part,
                    cause=cause,
                )
            )
        if not publishing.diff_now(tx, current, project_of(tx, earlier)).widening:
            return publishing.make_live(tx, earlier, person, Stage.ROLLED_BACK, reason)
        about = earlier.revision, tx.now, person, earlier.commit, reason
        new = Publication(new_id("pub"), Stage.PENDING, *about, restores=earlier.id)
        return _submit(actor, tx, _with_actor(actor, new, person), person)

    return _act(actor, by, name, rollback)


def promote(
    actor: Actor, name: str | None = None, by: str | None = None, *, force: bool = False
) -> ReviewStatus:
    """End the shadow, and put its candidate up for review. Raises TooDisruptive unless forced."""
    name = name or _current(actor, Stage.SHADOW)

    def promote(tx: Transaction, person: str) -> Publication:
        _require_state(tx, name, Stage.SHADOW)
        report = shadow.report(tx)
        if report.objection and not force:
            raise TooDisruptive(report.objection)
        candidate = _with_actor(actor, report.publication, person)
        reason = N_("Promoted by force.") if force else ""
        saved = publications.save(tx, candidate, "promote", person, reason, shadowed=candidate.base)
        return _submit(actor, tx, saved, person)

    return _act(actor, by, name, promote)


def stop_shadow(actor: Actor, name: str | None = None, by: str | None = None) -> ReviewStatus:
    name = name or _current(actor, Stage.SHADOW)

    def stop(tx: Transaction, person: str) -> Publication:
        _require_state(tx, name, Stage.SHADOW)
        running = _with_actor(actor, shadow.running(tx), person)
        require_person(reviewers(tx, running), person)
        return publications.save(tx, running, "stop", person, state=Stage.STOPPED)

    return _act(actor, by, name, stop)


def _act(
    actor: Actor,
    by: str | None,
    name: str | None,
    action: Callable[[Transaction, str], Publication],
) -> ReviewStatus:
    """Run a person's action on a publication, if it changes something that they own."""
    person = actor.person(by)
    if actor.is_host:
        actor.require_admin()
    if not actor.is_admin:
        seen = review.get(actor, name) if name else None
        if seen is None or seen.read_only or not seen.has_stake:
            raise NotPermitted(phrase("This revision changes nothing that you own."))
    return _commit(actor, lambda tx: action(tx, person))


def _with_actor(actor: Actor, publication: Publication, person: str) -> Publication:
    """A publication with the claims of the person who acts on it now."""
    return dataclasses.replace(publication, claims=actor.with_claims(publication.claims, person))


def _commit(actor: Actor, action: Callable[[Transaction], Publication]) -> ReviewStatus:
    """Run an action under the control lock, and put the result in force in this process."""
    provider = actor.deployment.provider

    def act(tx: Transaction) -> Publication:
        tx.lock(chain.CONTROL)
        return action(tx)

    publication = actor.store.write(act)
    provider.refresh()
    if publication.state is Stage.PENDING:
        actor.deployment.send_webhooks()
    with actor.store.read() as tx:
        return status_of(tx, as_seen(actor, publication, True))


def _submit(actor: Actor, tx: Transaction, publication: Publication, by: str) -> Publication:
    """Open a review, and tell its approvers through the webhooks that are in force."""
    project = actor.deployment.provider.project
    saved = publishing.submit(tx, publication, by, project)
    announce(tx, project.policy.settings.approvals.webhooks, saved)
    return saved


def _limit_waiting_from_ci(tx: Transaction) -> None:
    waiting = publications.newest(tx, state=Stage.PENDING)
    if sum(each.origin == "ci" for each in waiting) >= MAX_WAITING_FROM_CI:
        raise Misuse(
            f"{MAX_WAITING_FROM_CI} publications from CI wait for review. Approve or reject some."
        )


def _current(actor: Actor, state: Stage) -> str | None:
    """The id of the live publication, or of the one in shadow."""
    with actor.store.read() as tx:
        return next(
            (each.id for each in publications.in_use(tx) if each and each.state is state), None
        )


def _redact(actor: Actor, name: str, reason: str) -> str:
    """Redact a reviewer's reason. It can quote a credential that only the publication names."""
    if not reason:
        return reason
    with actor.store.read() as tx:
        candidate = project_of(tx, publications.get(tx, name))
    return actor.redact(reason, candidate)


def _require_state(tx: Transaction, name: str | None, state: Stage) -> None:
    """Check that a named publication is still in this state, so that a repeat does nothing."""
    if name and (found := publications.get(tx, name)).state is not state:
        raise PublicationSuperseded(
            phrase(
                "%(id)s is no longer %(state)s: it is %(other_state)s.",
                id=found.id,
                state=state,
                other_state=found.state,
            )
        )


def _under_review(tx: Transaction, name: str) -> Publication:
    publication = publications.get(tx, name)
    if publication.state is Stage.OUTDATED:
        raise PublicationSuperseded(
            phrase(
                "The live revision has changed since %(id)s, or its commit was reverted. "
                "Publish it again.",
                id=publication.id,
            )
        )
    if publication.state is not Stage.PENDING:
        raise PublicationSuperseded(
            phrase(
                "%(id)s does not wait for review: it is %(state)s.",
                id=publication.id,
                state=publication.state,
            )
        )
    return publication
