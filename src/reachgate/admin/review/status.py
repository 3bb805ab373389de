"""Where a publication stands in its review, and what one actor may see of it."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from reachgate.control import publishing
from reachgate.control.diff.difference import Diff, Difference
from reachgate.policy.people import Approvers
from reachgate.store.engine.transaction import Transaction
from reachgate.store.tables.publications import Publication, Stage


@dataclass(frozen=True)
class ReviewStatus:
    """Where a publication stands. Every person may see this."""

    publication: Publication
    waiting_for: list[str]
    """Who must still approve it, in words."""
    approvals_needed: int
    """The least number of people who must still approve."""
    next_approvers: list[str]
    """The people whose approval would count for an owner or an admin that it waits for."""
    signed: dict[str, Approvers]
    """While it waits: who has agreed, with the owners for whom each counts. Its author has."""
    overtaken_by: str | None
    """A publication that went live after this one began its shadow, and that this would undo."""

    def fields(self) -> dict[str, Any]:
        names = "waiting_for", "approvals_needed", "next_approvers", "signed", "overtaken_by"
        return vars(self.publication) | {name: getattr(self, name) for name in names}

    def signers_for(self, group: Sequence[str]) -> list[str]:
        """The people whose approval counts for an owner, or for an admin if the group is empty."""
        return [name for name, groups in self.signed.items() if [*group] in map(list, groups)]


@dataclass(frozen=True)
class Review(ReviewStatus):
    """A publication with what it changes, as one actor may see it."""

    diff: Diff
    shown: list[Difference]
    """The differences that the actor may see."""
    hidden: int
    """How many others there are."""
    whole: bool
    """Whether the actor sees all of it: as its author, an approver, an admin or a host."""
    previous: Publication | None
    """The publication that a rollback would restore."""
    compared_with: Publication | None
    """The publication that the diff starts from."""
    read_only: bool = False
    """Whether the actor sees it only as an auditor."""

    @property
    def has_stake(self) -> bool:
        return self.whole or bool(self.shown)

    def without_hidden(self) -> "Review":
        return dataclasses.replace(
            self, diff=dataclasses.replace(self.diff, differences=self.shown)
        )


def status_of(tx: Transaction, publication: Publication) -> ReviewStatus:
    overtaken_by = publishing.overtaken_by(tx, publication)
    if publication.state is not Stage.PENDING:
        return ReviewStatus(publication, [], 0, [], {}, overtaken_by)
    people = publishing.reviewers(tx, publication)
    return ReviewStatus(
        publication,
        publishing.missing_approvals(people, publication).in_words(),
        *publishing.approvals_left(people, publication),
        publishing.signatures(people, publication),
        overtaken_by,
    )
