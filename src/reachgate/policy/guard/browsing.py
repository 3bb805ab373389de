"""Clicks and typing in a browser. The element's label says what such a call does."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from reachgate.policy.guard.risk import vocabulary as v
from reachgate.policy.guard.risk.kinds import phrase_risks
from reachgate.policy.guard.risk.phrases import bases_of, name_phrases
from reachgate.policy.guard.risk.profile import Risk
from reachgate.policy.operations import Operation

_CLICKS = frozenset({"click", "tap", "press"})
_ENTRIES = frozenset({"type", "fill", "input", "select", "hover", "scroll"})
_LABELS = frozenset({"element", "selector", "label", "button"})
_LOCATORS = _LABELS | {"field", "ref", "uid", "index", "xpath", "name", "type", "key"}
_HANDLES = frozenset({"ref", "uid", "selector", "element", "xpath", "field", "button"})
_ONLY_MOVES = frozenset({"link", "tab", "menu", "menuitem"})
_COOKIES = frozenset({"cookie", "cookies"})
_FORM_VERBS = frozenset({"submit", "save", "confirm", "apply", "attach", "new", "open", "select"})
"""Verbs that say no more than the user's task does."""


class PageAction(NamedTuple):
    name: str
    """The words that say what it does."""
    risks: frozenset[Risk]
    is_routine: bool
    """Whether it is a step of any task that fills in a form."""


def is_locator(path: str) -> bool:
    """Whether an argument of a page action says which element. Only the page can supply that."""
    return path.rpartition(".")[2] in _LOCATORS


def page_action(operation: Operation, values: Sequence[tuple[str, str]]) -> PageAction | None:
    """What a call does on a page. None for any other call, and for a click with no label."""
    declared = operation.spec.risk
    if not operation.risk.writes or (declared and declared.risks is not None):
        return None
    verbs = set(bases_of(operation.short_name))
    if verbs >= {"press", "key"}:
        return PageAction("", frozenset([Risk.UNKNOWN]), is_routine=True)
    if operation.risk.risks != {Risk.UNKNOWN}:
        return None
    if verbs == {"browser", "close"}:
        return PageAction(operation.short_name, frozenset(), is_routine=True)
    if _HANDLES.isdisjoint(path.rpartition(".")[2] for path, _ in values):
        return None
    if verbs.isdisjoint(_CLICKS):
        is_entry = not verbs.isdisjoint(_ENTRIES)
        return PageAction("", operation.risk.risks, is_routine=True) if is_entry else None
    label = " ".join(value for path, value in values if path in _LABELS)
    return _click(label) if re.search(r"[^\W\d_]{2}", label) else None


def _click(label: str) -> PageAction:
    words = bases_of(label)
    verbs = v.WRITE_VERBS.intersection(words) - _ONLY_MOVES
    is_consent = bool(_COOKIES.intersection(words)) and verbs <= {"accept", "reject"}
    if is_consent or (_ONLY_MOVES.intersection(words) and verbs <= {"open"}):
        return PageAction(label, frozenset(), is_routine=True)
    risks = {
        risk
        for phrase in name_phrases(label)
        for verb in verbs or ["set"]  # A checkbox has only a noun.
        for risk, _ in phrase_risks(phrase._replace(verb=verb), has_amount=False)
        if verb not in _FORM_VERBS or risk is not Risk.SENDS
    }
    return PageAction(label, frozenset(risks or {Risk.UNKNOWN}), verbs <= _FORM_VERBS)
