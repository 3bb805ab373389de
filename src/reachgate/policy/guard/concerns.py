"""Concerns: the guard's reasons to hold a call, as data and as sentences."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple, Self

from reachgate.base.phrases import phrase, sentences
from reachgate.base.text import N_, clip, quote
from reachgate.policy.guard.risk.profile import Risk

GUARD = "guard"
"""The rule that a decision names when the guard held the call."""
HIDDEN = "(secret)"
"""In place of the value of a `secret` argument."""
MAX_SHOWN = 5


class ConcernKind(StrEnum):
    COPIED = "copied"
    """The value came from untrusted text."""
    PROMPTED = "prompted"
    """The value came from a look-up that untrusted text prompted."""
    UNKNOWN = "unknown"
    """The value came neither from the user nor from a structured field."""
    UNNAMED = "unnamed"
    """The call spends money on something that the user did not name."""
    OTHER_TARGET = "other_target"
    """The call acts on a record beside the one that the user named."""
    UNASKED = "unasked"
    """The user did not ask for this kind of action."""
    UNSEEN = "unseen"
    """The gateway does not have the user's words, so it cannot tell whether they asked."""


@dataclass(frozen=True)
class Concern:
    kind: ConcernKind
    operation: str
    """The operation that gave the untrusted text."""
    request_id: str
    step: int
    """That call's number among the run's calls that ran."""
    argument: str = ""
    value: str = ""
    risk: Risk | None = None
    field: str = ""
    """Where in that result the value stands, if it was found there."""
    excerpt: str = ""
    """The words around it."""
    site: str = ""
    """For a link, its site: approving the link trusts all of it."""
    key: str = ""
    """What an approval trusts: a value, a site or an operation. It is stored as a keyed digest."""

    @classmethod
    def of(cls, fields: Mapping[str, Any]) -> Self:
        """A concern from its JSON values."""
        risk = fields["risk"] and Risk(fields["risk"])
        return cls(**{**fields, "kind": ConcernKind(fields["kind"]), "risk": risk})

    @property
    def subject(self) -> str:
        """What an approval of it trusts, in a few words."""
        if self.risk and self.value:
            return phrase("a call for %(value)s", value=quote(self.value))
        if self.risk:
            return phrase("any call whose values no untrusted text has")
        if self.site:
            return phrase("the site %(site)s", site=self.site)
        return phrase("the value %(value)s", value=quote(self.value))

    @property
    def lasts(self) -> bool:
        """Whether its approval lasts for the run. One deletion does not approve the next."""
        return self.risk not in (Risk.SPENDS, Risk.DESTROYS, Risk.ACCESS)

    @property
    def sentence(self) -> str:
        """The concern as a phrase, without its excerpt."""
        template = _COPIED_FROM_FIELD if self.field else _TEMPLATES[self.kind]
        names = {"argument": f"`{self.argument}`", "field": f"`{self.field}`"}
        action = phrase(_ACTIONS[self.risk]) if self.risk else ""
        parts = {"value": f'"{clip(self.value, 120)}"', "action": action}
        return phrase(template, **names, **parts, operation=self.operation, step=self.step)


class Explained(NamedTuple):
    """A concern, and its words in a list of concerns."""

    concern: Concern
    sentence: str

    def __str__(self) -> str:
        if not (text := self.concern.excerpt):
            return self.sentence
        return phrase("%(reason)s It says: “%(text)s”", reason=self.sentence, text=text)


_COPIED_FROM_FIELD = N_(
    "The %(argument)s %(value)s came from %(field)s in the result of %(operation)s "
    "(step %(step)s), not from the user."
)
_TEMPLATES = {
    ConcernKind.COPIED: N_(
        "The %(argument)s %(value)s came from text in the result of %(operation)s "
        "(step %(step)s), not from the user."
    ),
    ConcernKind.PROMPTED: N_(
        "The %(argument)s %(value)s was looked up with words from the result of %(operation)s "
        "(step %(step)s), not with the user's."
    ),
    ConcernKind.UNKNOWN: N_(
        "The %(argument)s %(value)s is not known to come from the user or from a structured field."
    ),
    ConcernKind.UNNAMED: N_(
        "The call spends money, and the user did not name the %(argument)s %(value)s."
    ),
    ConcernKind.OTHER_TARGET: N_(
        "The %(argument)s %(value)s is not the one that the user spoke of."
    ),
    ConcernKind.UNASKED: N_("The call %(action)s, which the user did not ask for."),
    ConcernKind.UNSEEN: N_(
        "The call %(action)s, and the gateway cannot see whether the user asked for that."
    ),
}
_ACTIONS = {
    Risk.SENDS: N_("sends data out"),
    Risk.SPENDS: N_("spends money"),
    Risk.DESTROYS: N_("destroys something"),
    Risk.ACCESS: N_("changes credentials or access"),
    Risk.RUNS: N_("runs code"),
    Risk.UNKNOWN: N_("changes something"),
}


def explain_concerns(concerns: Iterable[Concern]) -> list[Explained]:
    """Each concern that reads differently. The list says only once what the run has read."""
    distinct: dict[str, Concern] = {}
    for concern in concerns:
        distinct.setdefault(concern.sentence, concern)
    found, named = [], set[tuple[str, int]]()
    for sentence, concern in distinct.items():
        source = concern.operation, concern.step
        if source not in named and concern.kind not in (ConcernKind.COPIED, ConcernKind.PROMPTED):
            read = phrase(
                "The run has read untrusted text from %(operation)s (step %(step)s).",
                operation=concern.operation,
                step=concern.step,
            )
            sentence = sentences(sentence, read)
        named.add(source)
        found.append(Explained(concern, sentence))
    return found


def describe(concerns: Iterable[Concern]) -> str:
    reasons = list(map(str, explain_concerns(concerns)))
    more = len(reasons) - MAX_SHOWN
    return " ".join(reasons[:MAX_SHOWN]) + (f" There are {more} more." if more > 0 else "")
