"""Whom a publication concerns: who sees it, who may answer it, and who is told that it waits."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

from reachgate.admin.actor import Actor, Identity
from reachgate.control.diff.difference import Diff, Difference
from reachgate.control.publishing import MissingApprovals, missing_approvals, reviewers
from reachgate.gateway.runtime.webhooks import announce_publication
from reachgate.policy.declarations.webhooks import WebhookSpec
from reachgate.policy.people import People
from reachgate.store.engine.transaction import Transaction
from reachgate.store.tables import publications
from reachgate.store.tables.keys import KeyKind
from reachgate.store.tables.publications import Publication, Stage


class ReviewOptions(NamedTuple):
    """What a publication in review lacks, and what a person with a stake in it can do."""

    missing: MissingApprovals
    may_approve: bool
    may_reject: bool


def review_options(actor: Actor, publication: Publication) -> ReviewOptions:
    name = actor.identity.name
    with actor.store.read() as tx:
        people = reviewers(tx, publication).including(actor.with_claims({}))
    return ReviewOptions(
        missing_approvals(people, publication),
        _advances(people, publication, name),
        may_reject(people, publication, name),
    )


def waiting_for_actor(actor: Actor) -> list[Publication]:
    """The publications that lack an approval which the actor can give as an owner or an admin."""
    if not actor.has_role:
        return []
    with actor.store.read() as tx:
        pending = publications.newest(tx, state=Stage.PENDING)
    return [
        each
        for each in pending
        if is_involved(actor, each)
        and _advances(
            actor.policy.people.including(actor.with_claims(each.claims)), each, actor.identity.name
        )
    ]


def _advances(people: People, publication: Publication, name: str) -> bool:
    """Whether this person's approval would bring a publication nearer to going live."""
    if name == publication.person or not people.is_person(name):
        return False
    signed = dataclasses.replace(publication, approved_by=[*{*publication.approved_by, name}])
    left = missing_approvals(people, signed).total
    return not left or left < missing_approvals(people, publication).total


def may_reject(people: People, publication: Publication, person: str) -> bool:
    # Anyone who has a stake in what a `ci` key sent may be its author.
    allowed = *(publication.approvers or [[person]]), [publication.person or person]
    return any(people.acts_for(person, group) for group in allowed)


def announce(tx: Transaction, webhooks: Sequence[WebhookSpec], publication: Publication) -> None:
    """Tell a publication's approvers that it waits. If anyone could be one, tell everyone."""
    if not webhooks:
        return
    people = reviewers(tx, publication)
    missing, needs_admin = missing_approvals(people, publication), not all(publication.approvers)
    names = {name for group in publication.approvers for name in group}
    if needs_admin:
        names |= set(filter(people.is_admin, people.listed))
    if missing.others or (needs_admin and people.may_sign_in_for([])):
        names = {name for webhook in webhooks for name in webhook.approvers}
    announce_publication(tx, webhooks, publication, missing.in_words(), names)


def is_involved(actor: Actor, publication: Publication) -> bool:
    """Whether the actor is a publication's author or approver, an admin or a host."""
    names = publication.person, *(name for group in publication.approvers for name in group)
    return any(map(actor.owns, names))


def concerns(actor: Actor, difference: Difference) -> bool:
    is_own_agent = difference.agent_id and actor.owns_agent(difference.agent_id)
    return bool(is_own_agent) or any(map(actor.owns_operation, difference.operations))


def may_stand_in(actor: Actor) -> bool:
    """Whether the actor may review a change that has too few owners.

    Nobody needs to if the identity provider can have admins.
    """
    people = actor.policy.people
    is_named = people.takes_any_name or actor.identity.name in people.listed
    return is_named and not (actor.is_host or actor.is_auditor or people.may_sign_in_for([]))


def concerned(actor: Actor, publication: Publication, diff: Diff) -> list[str]:
    """The people who see a part of a publication because of what they own."""
    project = actor.project
    people = (Identity(KeyKind.PERSON, name) for name in project.policy.declarations.people)
    return [
        each.identity.name
        for each in (Actor(actor.deployment, person, project) for person in people)
        if is_involved(each, publication) or any(concerns(each, d) for d in diff.differences)
    ]


def as_seen(actor: Actor, publication: Publication, has_stake: bool) -> Publication:
    """A publication without its note, unless the actor may read it: a note can quote a call."""
    may_read = publication.origin == "ci" if actor.is_ci else has_stake or actor.is_auditor
    return publication if may_read else dataclasses.replace(publication, note="")
