"""Where a publication stands in its review, and what one actor may see of it."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from reachgate.control import publishing
from reachgate.control.diff.difference import Diff, Difference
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

    def fields(self) -> dict[str, Any]:
        names = "waiting_for", "approvals_needed", "next_approvers"
        return vars(self.publication) | {name: getattr(self, name) for name in names}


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
    if publication.state is not Stage.PENDING:
        return ReviewStatus(publication, [], 0, [])
    people = publishing.reviewers(tx, publication)
    waiting = publishing.missing_approvals(people, publication).in_words()
    return ReviewStatus(publication, waiting, *publishing.approvals_left(people, publication))
