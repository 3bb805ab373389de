"""The console's words. They are written in English where they are used; `zh.toml` has the rest."""

import re
import tomllib
from functools import cache
from importlib.resources import files
from typing import Any

from markupsafe import Markup, escape

LANGUAGES = {"en": "en", "zh": "zh-Hans"}

TERMS = {
    "verdict": {"allow": "Allowed", "deny": "Refused", "ask": "Held"},
    "effect": {"allow": "Allow", "deny": "Deny", "ask": "Ask"},
    "action": {"read": "Read", "write": "Write", "execute": "Execute"},
    "status": {
        **{"done": "Done", "denied": "Refused", "pending": "Held"},
        **{"failed": "Failed", "unknown": "Outcome unknown"},
    },
    "approval": {
        **{"pending": "Waiting", "approved": "Approved", "rejected": "Rejected"},
        **{"used": "Approved and run", "expired": "Expired"},
    },
    "reason": {
        "unknown_agent": "Unknown agent",
        "agent_suspended": "Suspended",
        "not_registered": "Not registered",
        "disabled": "Disabled",
        "definition_changed": "Changed upstream",
        "action_mismatch": "Wrong action",
        "invalid_arguments": "Invalid arguments",
        "outside_root": "Outside the root",
        "protected": "Protected",
        "denied_by_rule": "Denied by a rule",
        "no_matching_allow": "No rule allows it",
        "rate_limited": "Over a rate limit",
        "budget_exhausted": "Budget used up",
        "needs_approval": "Needs approval",
        "approval_rejected": "Approval rejected",
        "store_unavailable": "Store unavailable",
        "allowed": "Allowed",
    },
    "access": {
        **{"allow": "Allowed", "some": "Conditional", "grant": "Granted", "observe": "Observed"},
        **{"ask": "Ask", "deny": "Denied", "none": "No rule"},
    },
    "meaning": {
        "allow": "Every call is allowed.",
        "some": "Calls are allowed on some resources, or under conditions.",
        "grant": "Only a grant allows it, for a limited time.",
        "observe": "The agent is under observation: what no rule allows still runs, flagged.",
        "ask": "A person must approve each call.",
        "deny": "A rule denies every call, whatever else allows it.",
        "none": "Nothing allows it, so every call is refused.",
    },
    "via": {
        **{"rule": "Its own rule", "grant": "A grant", "observe_until": "Under observation"},
        **{"agents.ask": "Asking another agent", "lends": "Lent by another agent"},
        "shared output": "Another agent's output",
    },
    "stage": {
        **{"shadow": "In shadow", "pending": "In review", "live": "Live", "replaced": "Replaced"},
        **{"rolled_back": "Rolled back", "rejected": "Rejected", "outdated": "Outdated"},
        "stopped": "Stopped",
    },
    "direction": {
        **{"widens": "Widens", "may widen": "May widen", "narrows": "Narrows"},
        "changes no reach": "Changes no reach",
    },
    "health": {"ok": "Up", "failed": "Down", "untried": "Not tried", "checking": "Checking"},
    "span": {"hour": "Last hour", "day": "Last 24 hours", "week": "Last 7 days"},
    "scope": {"agent": "Agent", "operation": "Operation", "run": "Run", "everything": "Everything"},
    "part": {
        **{"user": "The user's words", "context": "Context", "labels": "Labels", "model": "Model"},
        **{"instructions": "Instructions", "input": "Input", "reasoning": "Reasoning"},
        **{"output": "Output", "text": "Text", "calls": "Calls", "result": "Result"},
        **{"request": "Approval request", "reason": "Reason", "task": "Task", "took": "Took"},
        **{"resources": "Resources", "asked by": "Asked by", "flagged": "Flagged"},
        **{"in shadow": "In shadow", "result (pruned)": "Result (no longer kept)"},
        "revision": "Revision",
        "error": "Error",
        "turn (pruned)": "The model's words (no longer kept)",
    },
    "done": {
        "approved": "Approved. The call runs when the agent makes it again.",
        "signed": "Your approval is recorded. Another approver is still needed.",
        "rejected": "Rejected.",
        "granted": "The grant is in force.",
        "revoked": "The grant is revoked.",
        "suspended": "Suspended. Calls are refused from now on.",
        "resumed": "Resumed.",
        "reviewed": "Your approval is recorded.",
        "promoted": "Promoted. It now waits for review.",
        "stopped": "The shadow is stopped.",
        "submitted": "Going back may widen reach, so it waits for review.",
        "rolled_back": "Rolled back. This revision is live again.",
    },
}
"""The product's fixed words, by kind."""

TOLD = (
    *("The user asks", "The user writes", "The run opens", "Starts its step", "Asked by {a}"),
    *("The model speaks", "The model speaks ({a} tokens)", "{a} approved", "{a} rejected"),
    *("{a} agreed, and another approver is needed", "The run is now labelled {a}"),
    *("{a} closed the run", "Repeats {a}, and gets its outcome", "Task from {a} to {b}"),
    *("Result from {a} to {b}", "Error from {a} to {b}", "a second person", "an admin"),
)
"""Sentences that reach the console ready-made, from a timeline or a review."""


@cache
def catalogue(language: str) -> dict[str, str]:
    if language == "en":
        return {}
    return tomllib.loads((files(__package__) / f"{language}.toml").read_text("utf-8"))


def language_for(chosen: str | None, accepted: str) -> str:
    """The person's own choice, or the first that their browser lists."""
    listed = (
        tag.strip().lower().partition(";")[0].partition("-")[0] for tag in accepted.split(",")
    )
    return next((code for code in (chosen, *listed) if code and code in LANGUAGES), "en")


class Words:
    def __init__(self, language: str) -> None:
        self.language, self.tag = language, LANGUAGES[language]
        self._catalogue = catalogue(language)

    def __call__(self, english: str, **values: Any) -> str:
        """`one|many` chooses by the value `n`. Markup among the values makes the whole Markup."""
        one, _, many = self._catalogue.get(english, english).partition("|")
        text = many if many and values["n"] != 1 else one
        if any(isinstance(value, Markup) for value in values.values()):
            return escape(text).format(**values)
        return text.format(**values)

    def term(self, kind: str, value: str) -> str:
        """One that is not known, such as a part that a host named, stays as it is."""
        return self(TERMS[kind][value]) if value in TERMS[kind] else value

    def knows(self, kind: str, value: str) -> bool:
        return value in TERMS[kind]

    def retell(self, sentence: str) -> str:
        for english in TOLD if self._catalogue else ():
            if found := re.fullmatch(
                re.sub(r"\\{(\w)\\}", r"(?P<\1>.+)", re.escape(english)), sentence
            ):
                return self(english, **found.groupdict())
        return sentence

    def duration(self, seconds: float) -> str:
        _, minutes = self, max(1, round(seconds / 60))
        if minutes < 60:
            return _("{n} min", n=minutes)
        if minutes < 48 * 60:
            return _("{n} hour|{n} hours", n=round(minutes / 60))
        return _("{n} days", n=round(minutes / 1440))

    def relative(self, seconds: float) -> str:
        _, time = self, self.duration(abs(seconds))
        if seconds > 1:
            return _("in {time}", time=time)
        return _("just now") if seconds > -45 else _("{time} ago", time=time)
