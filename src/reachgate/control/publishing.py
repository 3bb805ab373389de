"""The rules of review: who must approve a revision, and what happens when it goes live.

Who must agree, and who they are, is read from the live revision, so that no change can give
anyone the right to approve it. `admin.review.actions` has what people do.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from reachgate.base.errors import Misuse, NotFound, NotPermitted
from reachgate.base.phrases import one_of, phrase
from reachgate.base.secrets import literal_credentials
from reachgate.base.text import count, quote
from reachgate.control.diff.compare import diff
from reachgate.control.diff.difference import Diff
from reachgate.policy.people import Approvers, People, unmatched
from reachgate.policy.policy import Policy
from reachgate.project.cases import run_cases
from reachgate.project.project import Project
from reachgate.project.snapshot import read_snapshot
from reachgate.project.uploads import UploadedProject
from reachgate.store.engine.transaction import Transaction
from reachgate.store.tables import grants, keys, publications, revisions
from reachgate.store.tables.publications import Publication, Stage

ANY_PEOPLE = {1: "a second person", 2: "two people"}
"""The words for one or two missing approvals that need no particular owner or admin."""


class FailedCases(Misuse):
    """A candidate does not do what its own cases say."""

    def __init__(self, failures: Sequence[str]) -> None:
        super().__init__(f"Nothing was published: {count(len(failures), 'case')} failed.")
        self.failures = failures


class MissingApprovals(NamedTuple):
    """Who must still approve a publication."""

    owners: Approvers
    """An empty group stands for an admin."""
    others: int
    """How many more people are needed, who can be anyone with a stake in it."""

    @property
    def total(self) -> int:
        return len(self.owners) + self.others

    def in_words(self) -> list[str]:
        return approver_names(self.owners) + ([ANY_PEOPLE[self.others]] if self.others else [])


def vet(candidate: Project) -> None:
    """Check that a candidate holds no credential and passes its cases, before any review."""
    declared = candidate.policy.declarations
    holders = {f"the config of {name}": tool.config for name, tool in declared.tools.items()}
    holders["settings"] = declared.settings.model_dump(exclude_unset=True)
    for where, holder in holders.items():
        for path, _ in literal_credentials(holder):
            raise Misuse(
                f"{'.'.join(map(str, path))} in {where} looks like a credential, and a revision "
                "never keeps one. Write ${env:NAME} or ${file:PATH}."
            )
    if failures := [str(result) for result in run_cases(candidate) if result.failures]:
        raise FailedCases(failures)


def submit(tx: Transaction, publication: Publication, by: str, in_force: Project) -> Publication:
    """Open a publication's review, against what is in force. The control chain must be locked."""
    live, _ = publications.in_use(tx)
    candidate, people = project_of(tx, publication), reviewers(tx, publication)
    if publication.person:
        require_person(people, by)
    if live is None and candidate.policy.settings.source != "published":
        raise Misuse(
            "Gateways follow this project's files, so there is nothing to publish to. To have "
            "changes reviewed, put `source: published` under settings."
        )
    if live and live.revision == publication.revision:
        raise Misuse(phrase("The revision %(revision)s is live already.", revision=live.revision))
    if waiting := waiting_as(tx, publication.revision):
        raise Misuse(phrase("That revision already waits for review, as %(id)s.", id=waiting.id))
    reviewing = reviewing_project(tx, publication)
    if live is None and in_force.policy.settings.source == "files":
        revisions.keep(tx, in_force.revision, in_force.snapshot)
        publication = replace(publication, follows=in_force.revision)
    before = reviewing if live else before_first(reviewing, in_force)
    approvers = diff_now(tx, before, candidate).owners
    if len(people.listed) < 2 and not (
        people.takes_any_name or people.may_sign_in_for(people.names)
    ):
        listed = phrase("only one") if people.listed else phrase("nobody")
        raise Misuse(
            phrase("A review takes a second person, and `people` lists %(listed)s.", listed=listed)
        )
    base = live.id if live else None
    return publications.save(
        tx, publication, "publish", by, state=Stage.PENDING, base=base, approvers=approvers
    )


def waiting_as(tx: Transaction, revision: str) -> Publication | None:
    """The publication under which a revision waits for review."""
    waiting = publications.newest(tx, state=Stage.PENDING)
    return next((each for each in waiting if each.revision == revision), None)


def already_sent(tx: Transaction, revision: str, commit: str | None) -> Publication | None:
    """The publication that a `ci` key would repeat: one that is live, waits, or was turned down.

    A new commit that returns to such a revision is a revert. It withdraws what CI sent since.
    """
    live, _ = publications.in_use(tx)
    known = live if live and live.revision == revision else waiting_as(tx, revision)
    if known and commit and commit != known.commit:
        for each in publications.newest(tx, state=Stage.PENDING):
            if each.origin == "ci" and (known is live or each.at > known.at):
                publications.save(tx, each, "outdate", each.author, state=Stage.OUTDATED)
    if known or not commit:
        return known
    try:
        last = publications.get(tx, revision)
    except NotFound:
        return None
    was_turned_down = last.state in (Stage.ROLLED_BACK, Stage.REJECTED)
    return last if was_turned_down and last.commit == commit else None


def signatures(people: People, publication: Publication) -> dict[str, Approvers]:
    """The people who have agreed, each with the owners that they count for. The author is first."""
    acts_for = _counts_for(people, publication.person)
    missing = missing_approvals(people, publication).owners
    given = [group for group in publication.approvers if group not in missing]
    return {
        name: [group for group in given if acts_for(name, group)]
        for name in _agreed(people, publication)
    }


def missing_approvals(people: People, publication: Publication) -> MissingApprovals:
    """Who must still approve. Each person counts for one of the required approvals.

    Where the project has too few people for that, as many different people as it has are needed:
    otherwise nobody could ever publish the revision that adds more.

    Two different people always agree. Any of them may have written what a `ci` key sent, so there
    both must approve.
    """
    groups, acts_for = publication.approvers, _counts_for(people, publication.person)
    agreed = _agreed(people, publication)
    left = unmatched(groups, agreed, acts_for)
    if len(left) == _unfillable(people, publication):
        left = [group for group in left if not any(acts_for(name, group) for name in agreed)]
    return MissingApprovals(left, max(0, 2 - len(agreed) - len(left)))


def approvals_left(people: People, publication: Publication) -> tuple[int, list[str]]:
    """How many more people must approve, and who could count for an owner or an admin next."""
    groups, acts_for = publication.approvers, _counts_for(people, publication.person)
    agreed, everyone = _agreed(people, publication), people.listed
    left = len(unmatched(groups, agreed, acts_for))
    helping = [
        name for name in everyone if len(unmatched(groups, [*agreed, name], acts_for)) < left
    ]
    return max(left - _unfillable(people, publication), 2 - len(agreed), 1), helping


def _agreed(people: People, publication: Publication) -> list[str]:
    """The people who agreed, except by claims to which the live revision gives no role."""
    claimed = publication.claims
    return [name for name in publication.agreed if name not in claimed or people.has_role(name)]


def _unfillable(people: People, publication: Publication) -> int:
    """How many approvals are left when everyone agrees. The provider may have any number more."""
    if people.takes_any_name:
        return 0
    groups = [group for group in publication.approvers if not people.may_sign_in_for(group)]
    return len(unmatched(groups, people.listed, _counts_for(people, publication.person)))


def _counts_for(people: People, author: str | None) -> Callable[[str, Sequence[str]], bool]:
    own = {author, *people.groups_of(author or "")}

    def acts_for(name: str, group: Sequence[str]) -> bool:
        """Whether a person counts for a group. An author counts only for what they own."""
        is_own = name != author or not group or not own.isdisjoint(group)
        return is_own and people.acts_for(name, group)

    return acts_for


def reviewers(tx: Transaction, publication: Publication) -> People:
    """The people who count, with those who signed in with the provider to act on it."""
    return reviewing_project(tx, publication).policy.people.including(publication.claims)


def reviewing_project(tx: Transaction, publication: Publication) -> Project:
    """The project whose people count: the live one.

    The very first publication brings its own. If it was uploaded, the server's files count.
    """
    live, _ = publications.in_use(tx)
    return project_of(tx, live) if live else _first_reviewers(tx, publication)


def _first_reviewers(tx: Transaction, first: Publication) -> Project:
    return Project.from_snapshot(Path(), revisions.snapshot(tx, first.baseline or first.revision))


def compared_with(tx: Transaction, publication: Publication) -> Publication | None:
    """The publication that this one replaced, or would replace."""
    if publication.base and publication.state is not Stage.SHADOW:
        return publications.get(tx, publication.base)
    in_shadow = publication.state in (Stage.SHADOW, Stage.STOPPED)
    return publications.in_use(tx)[0] if in_shadow else None


def overtaken_by(tx: Transaction, publication: Publication) -> str | None:
    """The live publication, if it went live after this one began its shadow."""
    began = {Stage.SHADOW: publication.base, Stage.PENDING: publication.shadowed}
    if (earlier := began.get(publication.state)) and (live := publications.in_use(tx)[0]):
        known = publications.get(tx, earlier).revision, publication.revision
        return None if live.revision in known else live.id
    return None


def changes(
    tx: Transaction, publication: Publication, folder: Path, files: Callable[[], Project]
) -> Diff:
    """A publication's diff from the revision that it replaces, or would replace.

    With nothing published, a shadow is compared with the `files`, if gateways follow those.
    Example calls are prepared in the project's `folder`.
    """
    candidate = project_of(tx, publication, folder, None if publication.is_trusted else files())
    in_shadow = publication.state in (Stage.SHADOW, Stage.STOPPED)
    if base := compared_with(tx, publication):
        before = project_of(tx, base)
    elif in_shadow and (followed := files()).policy.settings.source == "files":
        before = followed
    else:
        had = publication.follows and revisions.snapshot(tx, publication.follows)
        in_force = Project.from_snapshot(Path(), had) if had else None
        before = before_first(_first_reviewers(tx, publication), in_force)
    return diff_now(tx, before, candidate, examples=True)


def project_of(
    tx: Transaction,
    publication: Publication,
    folder: Path = Path(),
    in_force: Project | None = None,
) -> Project:
    """A publication's project, for comparing and reviewing."""
    snapshot = revisions.snapshot(tx, publication.revision)
    if publication.is_trusted:
        return Project.from_snapshot(folder, snapshot)
    project = UploadedProject(folder, Policy(read_snapshot(snapshot)), in_force)
    project.snapshot = snapshot
    return project


def diff_now(tx: Transaction, old: Project, new: Project, *, examples: bool = False) -> Diff:
    """Compare two projects, with the grants in force. Who must agree never rests on examples."""
    granted = {(grant.agent_id, grant.operation) for grant in grants.live(tx)}
    return diff(old, new, tx.now, granted, examples=examples)


def before_first(reviewing: Project, in_force: Project | None) -> Project:
    """What the first publication is compared with. It has the people who review that.

    It is the policy in force under `source: files`. With none, it is a registry with no agent.
    """
    declared, people = reviewing.policy.declarations, reviewing.policy.people
    if in_force and in_force.policy.settings.source == "files":
        owners = {operation.owner for operation in in_force.policy.registry.operations.values()}
        # An owner for whom nobody acts could never approve.
        owners = {owner for owner in owners if not people.may_sign_in_for([owner])}
        if all(any(people.acts_for(p, [o]) for p in declared.people or [o]) for o in owners):
            kept = in_force.policy.declarations.model_copy(update={"people": declared.people})
            project = Project(in_force.folder, Policy(kept))
            project.snapshot = in_force.snapshot
            return project
    empty = declared.model_copy(update={"agents": {}, "teams": {}})
    return Project(reviewing.folder, Policy(empty))


def make_live(
    tx: Transaction, publication: Publication, by: str, ending: Stage, reason: str = ""
) -> Publication:
    if live := publications.in_use(tx)[0]:
        publications.save(tx, live, "end", by, reason, state=ending)
    # The outgoing revision first: a key that outlived its holder must not come back with them.
    for each in filter(None, (live, publication)):
        keys.revoke_removed(tx, list(project_of(tx, each).policy.declarations.people))
    for waiting in publications.newest(tx, state=Stage.PENDING):
        if waiting.id != publication.id:
            publications.save(tx, waiting, "outdate", by, state=Stage.OUTDATED)
    return publications.save(tx, publication, "enforce", by, state=Stage.LIVE)


def require_person(people: People, name: str) -> None:
    if not people.is_person(name):
        unlisted = phrase(
            "%(name)s is not one of the people of the revision in force.", name=quote(name)
        )
        raise NotPermitted(people.why_unknown(name).strip() or unlisted)


def approver_names(groups: Approvers) -> list[str]:
    return list(dict.fromkeys(one_of(group) or phrase("an admin") for group in groups))
