"""Publishing a revision, reviewing it, and going back.

Who must agree, and who they are, is read from the live revision, so that no change can give
anyone the right to approve it. Each function raises Misuse if the act cannot be done.
"""

import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path

from reachgate.base.errors import Misuse, NotPermitted
from reachgate.base.secrets import written_out
from reachgate.base.text import count, quote, remark, series
from reachgate.control.diff.compare import Diff, diff
from reachgate.policy.declarations import Declarations
from reachgate.policy.people import Approvers, unmatched
from reachgate.policy.policy import Policy
from reachgate.project.cases import run_cases
from reachgate.project.project import Project
from reachgate.store import chain
from reachgate.store.engine.transaction import Transaction, new_id
from reachgate.store.tables import grants, keys, publications, revisions
from reachgate.store.tables.publications import Publication, Stage


class FailedCases(Misuse):
    """A candidate does not do what its own cases say."""

    def __init__(self, failures: Sequence[str]) -> None:
        super().__init__(f"Nothing was published: {count(len(failures), 'case')} failed.")
        self.failures = failures


def vet(candidate: Project) -> None:
    """What must be so of a project that has loaded, before anyone is asked to review it."""
    declared = candidate.policy.declarations
    holders = {f"the config of {name}": tool.config for name, tool in declared.tools.items()}
    holders["settings"] = declared.settings.model_dump(exclude_unset=True)
    for where, holder in holders.items():
        for path, _ in written_out(holder):
            raise Misuse(
                f"{'.'.join(map(str, path))} in {where} looks like a credential, and a revision "
                "never keeps one. Write ${env:NAME} or ${file:PATH}."
            )
    results = (result for result in run_cases(candidate) if result.failures)
    if failures := [f"{r.where}: {r.case.name}: {'; '.join(r.failures)}" for r in results]:
        raise FailedCases(failures)


def git_commit(folder: Path) -> str | None:
    def git(*words: str) -> str:
        command = ["git", "--no-optional-locks", "-C", str(folder), *words]
        return subprocess.check_output(command, stderr=subprocess.DEVNULL, timeout=30).decode()

    try:
        commit = git("rev-parse", "--verify", "HEAD").strip()
        return commit + ("-dirty" if git("status", "--porcelain", "-z", "--", ".") else "")
    except (OSError, subprocess.SubprocessError, UnicodeError):
        return None


def publish(
    tx: Transaction,
    candidate: Project,
    by: str,
    *,
    note: str = "",
    commit: str | None = None,
    shadow: bool = False,
) -> Publication:
    """Put a vetted candidate up for review; or in shadow, which enforces nothing and needs none."""
    tx.lock(chain.CONTROL)
    revisions.keep(tx, candidate.revision, candidate.snapshot)
    stage = Stage.SHADOW if shadow else Stage.PENDING
    new = Publication(new_id("pub"), stage, candidate.revision, tx.now, by, commit, remark(note))
    if not shadow:
        return submit(tx, new, by)
    require_person(judge(tx, new), by)
    if (running := publications.in_use(tx)[1]) is not None:
        publications.save(tx, running, "replace", by, state=Stage.STOPPED)
    return publications.save(tx, new, "shadow", by)


def submit(tx: Transaction, publication: Publication, by: str) -> Publication:
    """Open its review, against what is live now. The control chain must be locked."""
    live, _ = publications.in_use(tx)
    candidate, policy = project_of(tx, publication), judge(tx, publication)
    require_person(policy, by)
    if live is None and candidate.policy.settings.source != "published":
        raise Misuse(
            "Gateways follow this project's files, so there is nothing to publish to. To have "
            "changes reviewed, put `source: published` under settings."
        )
    if live and live.revision == publication.revision:
        raise Misuse(f"The revision {live.revision} is live already.")
    for waiting in publications.newest(tx, state=Stage.PENDING):
        if waiting.revision == publication.revision:
            raise Misuse(f"That revision already waits for review, as {waiting.id}.")
    before = project_of(tx, live) if live else _bare(candidate)
    approvers = _approvers(policy, candidate.policy, _diff(tx, before, candidate))
    if policy.declarations.people and len(policy.declarations.people) < 2:
        raise Misuse("A review takes a second person, and `people` lists only one.")
    base = live.id if live else None
    return publications.save(
        tx, publication, "publish", by, state=Stage.PENDING, base=base, approvers=approvers
    )


def approve(tx: Transaction, name: str, by: str, reason: str = "") -> Publication:
    """It goes live with the last approval that it needs."""
    publication = _pending(tx, name)
    policy = judge(tx, publication)
    require_person(policy, by)
    if by == publication.author:
        raise NotPermitted(f"{quote(by)} put this forward, so a second person must approve it.")
    agreed = list(dict.fromkeys([*publication.approved_by, by]))
    publication = publications.save(
        tx, publication, "approve", by, remark(reason), approved_by=agreed
    )
    if waiting_for(policy, publication):
        return publication
    ending = Stage.ROLLED_BACK if publication.restores else Stage.REPLACED
    return _make_live(tx, publication, by, ending)


def reject(tx: Transaction, name: str, by: str, reason: str = "") -> Publication:
    """For its author, an admin, or an owner that it waits for; if it needs none, for anyone."""
    publication = _pending(tx, name)
    people, groups = judge(tx, publication).people, publication.approvers or [[by]]
    if not any(people.acts_for(by, group) for group in (*groups, [publication.author])):
        who = series([publication.author, *_names([*publication.approvers, []])])
        raise NotPermitted(f"{quote(by)} cannot reject this. That is for {who}.")
    return publications.save(tx, publication, "reject", by, remark(reason), state=Stage.REJECTED)


def rollback(tx: Transaction, by: str, reason: str = "") -> Publication:
    """Go back to the revision before the live one.

    That happens at once if it widens nothing. Otherwise it waits for review like any publication.
    """
    tx.lock(chain.CONTROL)
    live, _ = publications.in_use(tx)
    earlier = publications.previous(tx, live) if live else None
    if live is None or earlier is None:
        raise Misuse("There is no earlier revision to go back to.")
    current = project_of(tx, live)
    require_person(current.policy, by)
    if not _diff(tx, current, project_of(tx, earlier)).widening:
        return _make_live(tx, earlier, by, Stage.ROLLED_BACK, remark(reason))
    about = earlier.revision, tx.now, by, earlier.commit, remark(reason)
    return submit(tx, Publication(new_id("pub"), Stage.PENDING, *about, restores=earlier.id), by)


def waiting_for(policy: Policy, publication: Publication) -> list[str]:
    """Who must still approve, in words. Each person counts for one of the required approvals.

    Where the project has too few people for that, as many different people as it has are needed:
    otherwise nobody could ever publish the revision that adds more.
    """
    author, groups = publication.author, publication.approvers
    person = policy.declarations.people.get(author)
    own = {author, *(person.groups if person else ())}

    def acts_for(name: str, group: Sequence[str]) -> bool:
        """An author counts for what they own, but not for the other owners as an admin."""
        is_own = name != author or not group or not own.isdisjoint(group)
        return is_own and policy.people.acts_for(name, group)

    agreed = [author, *publication.approved_by]
    left = unmatched(groups, agreed, acts_for)
    everyone = policy.declarations.people
    if everyone and len(left) == len(unmatched(groups, everyone, acts_for)):
        left = [group for group in left if not any(acts_for(name, group) for name in agreed)]
    return _names(left) or ([] if publication.approved_by else ["a second person"])


def judge(tx: Transaction, publication: Publication) -> Policy:
    """The policy whose people count: the live one's. Only the very first brings its own."""
    return project_of(tx, publications.in_use(tx)[0] or publication).policy


def changes(tx: Transaction, publication: Publication, files: Callable[[], Project]) -> Diff:
    """From the revision that it replaces, or would.

    With nothing published, a shadow stands beside the `files`, if gateways follow those.
    """
    candidate = project_of(tx, publication)
    in_shadow = publication.state is Stage.SHADOW
    base = publications.get(tx, publication.base) if publication.base else None
    if base := base or (publications.in_use(tx)[0] if in_shadow else None):
        return _diff(tx, project_of(tx, base), candidate)
    if in_shadow and (followed := files()).policy.settings.source == "files":
        return _diff(tx, Project(Path(), followed.policy), candidate)
    return _diff(tx, _bare(candidate), candidate)


def project_of(tx: Transaction, publication: Publication) -> Project:
    """To compare and judge by. Its tools stand in no folder."""
    return Project.from_snapshot(Path(), revisions.snapshot(tx, publication.revision))


def granted(tx: Transaction) -> set[tuple[str, str]]:
    return {(grant.agent_id, grant.operation) for grant in grants.live(tx)}


def _diff(tx: Transaction, old: Project, new: Project) -> Diff:
    return diff(old, new, tx.now, granted(tx))


def _bare(first: Project) -> Project:
    """What the first publication is compared with: its own registry and people, and no agent."""
    declared: Declarations = first.policy.declarations.model_copy(
        update={"agents": {}, "teams": {}}
    )
    return Project(first.folder, Policy(declared))


def _approvers(live: Policy, candidate: Policy, found: Diff) -> Approvers:
    """The live owner of each operation that may be widened; for the rest, an admin."""
    people, tools = live.declarations.people, live.declarations.tools
    owners, needs_admin = set[str](), False
    for difference in found.widening:
        needs_admin |= not difference.operations and not difference.agent_id
        for name in difference.operations:
            operation = live.registry.operations.get(name)
            tool = tools.get(name.partition(".")[0])
            if holder := operation or tool:
                owners.add(holder.owner)
            elif people:  # A new tool names its own owner, and can name any credential.
                needs_admin = True
            else:
                owners.add(candidate.registry.operations[name].owner)
    has_admin = any(person.admin for person in people.values())
    if needs_admin and people and not has_admin:
        owners |= {operation.owner for operation in live.registry.operations.values()}
    return [[owner] for owner in sorted(owners)] + ([[]] if needs_admin and has_admin else [])


def _make_live(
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


def _pending(tx: Transaction, name: str) -> Publication:
    tx.lock(chain.CONTROL)
    publication = publications.get(tx, name)
    if publication.state is Stage.OUTDATED:
        raise Misuse(f"The live revision has changed since {publication.id}. Publish it again.")
    if publication.state is not Stage.PENDING:
        raise Misuse(f"{publication.id} does not wait for review: it is {publication.state}.")
    return publication


def require_person(policy: Policy, name: str) -> None:
    if not policy.people.is_person(name):
        raise NotPermitted(f"{quote(name)} is not one of the people of the revision in force.")


def _names(groups: Approvers) -> list[str]:
    return list(dict.fromkeys(series(group) or "an admin" for group in groups))
