"""Reviewing a change of policy.

This module has what a reviewer sees: the revision in force, publications, diffs and the shadow's
report. `actions` publishes, approves and rolls back. `reviewers` says who may do so, and `status`
says how far a review has come.
"""

import dataclasses
from dataclasses import dataclass
from typing import Any

from reachgate.admin.actor import Actor
from reachgate.admin.review.reviewers import as_seen, concerned, concerns, is_involved, may_stand_in
from reachgate.admin.review.status import Review, ReviewStatus, status_of
from reachgate.control import publishing, shadow
from reachgate.control.diff.difference import Diff
from reachgate.control.publishing import project_of
from reachgate.control.shadow import ShadowReport
from reachgate.project.project import Project
from reachgate.store.tables import publications
from reachgate.store.tables.publications import Stage


@dataclass(frozen=True)
class InForce:
    revision: str
    source: str
    """`files` or `published`."""
    agents: int
    timezone: str | None
    """The project's, if it sets one."""


def in_force(actor: Actor) -> InForce:
    """The revision that decides calls now."""
    actor.require_reviewer()
    provider = actor.deployment.provider
    project, source = actor.project, "published" if provider.published else "files"
    settings = project.policy.settings
    zone = settings.timezone if "timezone" in settings.model_fields_set else None
    return InForce(project.revision, source, len(project.policy.agents), zone)


def listed(actor: Actor, limit: int, skip: int = 0) -> list[ReviewStatus]:
    """The newest publications."""
    actor.require_reviewer()
    with actor.store.read() as tx:
        found = publications.newest(tx, limit, skip=skip)
        return [status_of(tx, as_seen(actor, each, is_involved(actor, each))) for each in found]


def get(actor: Actor, name: str) -> Review:
    """A publication with its diff, which takes compiling two revisions."""
    actor.require_reviewer()
    with actor.store.read() as tx:
        publication = publications.get(tx, name)
        diff = publishing.changes(tx, publication, actor.deployment.folder, lambda: actor.project)
        status, previous = status_of(tx, publication), publications.previous(tx, publication)
        base = publishing.compared_with(tx, publication)
        if publication.state is Stage.PENDING and not (publication.base or actor.is_host):
            # Nothing is live, so the project in force may not know who owns what.
            actor = dataclasses.replace(actor, pinned=publishing.reviewing_project(tx, publication))
    whole = actor.is_ci or is_involved(actor, publication)
    if publication.origin == "ci" and not whole and may_stand_in(actor):  # Two people must see it.
        whole = len(concerned(actor, publication, diff)) < 2
    shown = [each for each in diff.differences if whole or concerns(actor, each)]
    read_only = actor.is_auditor and not (whole or shown)
    if actor.is_auditor:
        whole, shown = True, list(diff.differences)
    publication = as_seen(actor, publication, whole or bool(shown))
    previous, base = (
        each and as_seen(actor, each, is_involved(actor, each)) for each in (previous, base)
    )
    return Review(
        **vars(dataclasses.replace(status, publication=publication)),
        diff=diff,
        shown=shown,
        hidden=len(diff.differences) - len(shown),
        whole=whole,
        previous=previous,
        compared_with=base,
        read_only=read_only,
    )


def preview(actor: Actor, candidate: Project) -> Diff:
    """What reviewers would see of a candidate, if it were published now."""
    actor.require_publisher()
    with actor.store.read() as tx:
        before = actor.project
        if live := publications.in_use(tx)[0]:
            before = project_of(tx, live)
        elif candidate.policy.settings.source == "published":
            before = publishing.before_first(
                candidate if candidate.is_trusted else project_of_files(actor), before
            )
        return publishing.diff_now(tx, before, candidate, examples=True)


def declarations(actor: Actor, name: str) -> dict[str, Any]:
    """The whole revision of a publication, as JSON values."""
    actor.require_auditor()
    with actor.store.read() as tx:
        declared = project_of(tx, publications.get(tx, name)).policy.declarations
    return declared.model_dump(mode="json", exclude_unset=True)


def shadow_report(actor: Actor, name: str | None = None) -> ShadowReport:
    """Report on the candidate in shadow, or on a publication that once was."""
    actor.require_person_or_host()
    with actor.store.read() as tx:
        report = shadow.report(tx, name)
    return dataclasses.replace(
        report,
        differences=[t for t in report.differences if actor.sees(t.agent_id, t.operation)],
        unregistered={
            operation: own
            for operation, tries in report.unregistered.items()
            if (own := {id: calls for id, calls in tries.items() if actor.sees(id, operation)})
        },
    )


def project_of_files(actor: Actor) -> Project:
    """The project of the server's own files, whose people review a first upload."""
    project = actor.project
    return project if project.policy.settings.source == "files" else Project.load(project.folder)
