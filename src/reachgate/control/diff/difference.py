"""A difference between two revisions, as data. The renderers and the console put it into words."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

from reachgate.base.phrases import phrase
from reachgate.base.text import N_, series
from reachgate.policy.analysis.examples import Example
from reachgate.policy.people import Approvers


class Direction(StrEnum):
    WIDENS = "widens"
    MAY_WIDEN = "may widen"
    NARROWS = "narrows"
    NEUTRAL = "changes no reach"

    @property
    def needs_review(self) -> bool:
        return self in (Direction.WIDENS, Direction.MAY_WIDEN)


class Wording(NamedTuple):
    """The messages for one kind of difference. They can name `subject`, `before` and `after`."""

    widens: str
    narrows: str = ""
    """Empty if nothing is known about which way such a change goes."""


KINDS = {
    "allow": Wording(N_("is now allowed %(after)s"), N_("is no longer allowed %(before)s")),
    "otherwise": Wording(
        N_("can now ask %(subject)s for what is not allowed %(after)s"),
        N_("can no longer ask %(subject)s for what is not allowed %(before)s"),
    ),
    "ask": Wording(
        N_("can now ask %(subject)s to approve a call %(after)s"),
        N_("can no longer ask %(subject)s to approve a call %(before)s"),
    ),
    "deny": Wording(N_("is no longer denied %(before)s"), N_("is now denied %(after)s")),
    "approval": Wording(
        N_("no longer needs the approval of %(subject)s %(before)s"),
        N_("now needs the approval of %(subject)s %(after)s"),
    ),
    "fallback": Wording(
        N_("no longer asks %(subject)s about what is not allowed %(before)s"),
        N_("now asks %(subject)s about what is not allowed %(after)s"),
    ),
    "context": Wording(
        N_("may now make a call that fails a context condition"),
        N_("may no longer make a call that fails a context condition"),
    ),
    "filter": Wording(
        N_("is no longer filtered by its allows on %(subject)s"),
        N_("is now filtered by its allows on %(subject)s"),
    ),
    "limit": Wording(N_("is no longer limited to %(before)s"), N_("is now limited to %(after)s")),
    "capability": Wording(N_("is now within its capabilities"), N_("is beyond its capabilities")),
    "observation": Wording(
        N_("is now let through without a rule until %(after)s"),
        N_("is no longer let through without a rule until %(before)s"),
    ),
    "lend": Wording(N_("now lends it to %(subject)s"), N_("no longer lends it to %(subject)s")),
    "share": Wording(
        N_("now shares its output with %(subject)s"),
        N_("no longer shares its output with %(subject)s"),
    ),
    "operation": Wording(N_("is newly registered"), N_("is no longer registered")),
    "status": Wording(N_("is no longer disabled"), N_("is now disabled")),
    "alias": Wording(N_("now answers to %(subject)s"), N_("no longer answers to %(subject)s")),
    "cost": Wording(N_("costs %(after)s, not %(before)s"), N_("costs %(after)s, not %(before)s")),
    "label": Wording(N_("no longer labels a run %(before)s"), N_("now labels a run %(after)s")),
    "risk": Wording(
        N_("no longer has %(subject)s in its risk profile"),
        N_("now has %(subject)s in its risk profile"),
    ),
    "redact": Wording(N_("no longer redacts %(subject)s"), N_("now redacts %(subject)s")),
    "reveal": Wording(
        N_("now reveals a token in %(subject)s"), N_("no longer reveals a token in %(subject)s")
    ),
    "guard": Wording(N_("no longer has the guard"), N_("now has the guard")),
    "agent": Wording(N_("is a new agent"), N_("is removed")),
    "person": Wording(N_("%(subject)s is a new person"), N_("%(subject)s is removed")),
    "admin": Wording(N_("%(subject)s becomes an admin"), N_("%(subject)s is no longer an admin")),
    "auditor": Wording(
        N_("%(subject)s becomes an auditor"), N_("%(subject)s is no longer an auditor")
    ),
    "group": Wording(N_("%(subject)s joins %(after)s"), N_("%(subject)s leaves %(before)s")),
    "people": Wording(
        N_("anyone can now act under any name"), N_("only the listed people can now act")
    ),
    "owner": Wording(N_("passes from %(before)s to %(after)s")),
    "setting": Wording(N_("%(subject)s changes")),
    "definition": Wording(N_("differs in its %(subject)s")),
    "tool": Wording(N_("its tool has another %(subject)s")),
    "code": Wording(N_("its code in %(subject)s changes")),
    "keys": Wording(N_("the signing keys in %(subject)s change")),
    "seen": Wording(N_("a call now labels a run %(after)s, which %(subject)s looks for")),
    "protection": Wording(N_("may now reach the files that %(subject)s had")),
    "move": Wording(N_("reads less in %(subject)s, so it may now move a file that it cannot read")),
    "refusal": Wording(N_("may now run statements that were refused because of %(subject)s")),
}
NOT_ABOUT_CALLS = frozenset(
    {"guard", "agent", "person", "admin", "auditor", "group", "people", "keys", "redact", "reveal"}
)
"""The kinds that no example call could show."""
_VALUES = frozenset({"setting", "definition", "tool", "code", "keys"})
"""The kinds whose `before` and `after` are whole values or files."""
_MAX_LINES = 200


@dataclass(frozen=True)
class Difference:
    """One way in which two revisions differ, with its direction and who must agree to it."""

    direction: Direction
    kind: str
    """One of `KINDS`."""
    agent_id: str | None
    operations: list[str]
    subject: str | None = None
    """What changed, such as a key, a file, a person or a rule's approvers."""
    before: str | None = None
    after: str | None = None
    example: Example | None = None
    """A call that the real decision treats differently."""
    owners: Approvers = ()
    """Who must agree: one person from each list. An empty list stands for an admin."""

    @property
    def possibly(self) -> bool:
        """Whether it may widen calls, and no example shows that it does."""
        is_open = self.direction.needs_review and self.kind not in NOT_ABOUT_CALLS
        return is_open and self.example is None

    @property
    def scope(self) -> str:
        """The agent and the operations that it concerns."""
        return " on ".join(filter(None, [self.agent_id, series(self.operations, "and", 6)]))

    def describe(self) -> str:
        """The difference in one sentence, as a phrase."""
        wording = KINDS[self.kind]
        message = wording.narrows if self.direction is Direction.NARROWS else wording.widens
        values = {"subject": self.subject, "before": self.before, "after": self.after}
        if self.kind in ("otherwise", "ask", "approval", "fallback") and not self.subject:
            values["subject"] = phrase("its owner")
        text = phrase(message, **values)
        for key, more in (
            ("before", N_("%(change)s (before: %(before)s)")),
            ("after", N_("%(change)s (now: %(after)s)")),
        ):
            if values[key] and f"%({key})s" not in message and self.kind not in _VALUES:
                text = phrase(more, change=text, **values)
        return text

    @property
    def changed_lines(self) -> list[str]:
        """For a value or a file, its old lines after `-`, and its new ones after `+`."""
        if self.kind not in _VALUES:
            return []
        old, new = ((text or "").split("\n") if text else [] for text in (self.before, self.after))
        lines = list(difflib.unified_diff(old, new, lineterm="", n=2))[3:]
        more = len(lines) - _MAX_LINES
        return lines if more <= 0 else [*lines[:_MAX_LINES], f"@@ +{more} @@"]

    def fields(self) -> dict[str, Any]:
        return {**vars(self), "text": self.describe(), "possibly": self.possibly}

    def __str__(self) -> str:
        return f"{self.scope}: {self.describe()}" if self.scope else self.describe()


@dataclass(frozen=True)
class Diff:
    before: str
    after: str
    """The two revisions."""
    differences: Sequence[Difference]

    @property
    def direction(self) -> Direction:
        found = {difference.direction for difference in self.differences}
        return next((direction for direction in Direction if direction in found), Direction.NEUTRAL)

    @property
    def widening(self) -> list[Difference]:
        return [each for each in self.differences if each.direction.needs_review]

    @property
    def owners(self) -> Approvers:
        """Who must agree to all of it. An admin comes last."""
        groups = {tuple(group) for difference in self.differences for group in difference.owners}
        return [list(group) for group in sorted(groups, key=lambda group: (not group, group))]

    def fields(self) -> dict[str, Any]:
        differences = [difference.fields() for difference in self.differences]
        summary = {"direction": self.direction, "owners": self.owners}
        return {**vars(self), "differences": differences, **summary}
