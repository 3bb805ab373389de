"""Sorts a call's values into destinations, targets and others, and finds its risks."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from reachgate.base.values import as_text
from reachgate.policy.call import Call
from reachgate.policy.guard.browsing import is_locator, page_action
from reachgate.policy.guard.risk import vocabulary
from reachgate.policy.guard.risk.phrases import bases_of
from reachgate.policy.guard.risk.profile import Risk
from reachgate.policy.guard.words import MAIL_ADDRESS, PHONE_OR_ACCOUNT
from reachgate.policy.operations import Operation

SERIOUS = frozenset({Risk.SPENDS, Risk.DESTROYS, Risk.ACCESS})
_OUTWARD = frozenset({Risk.SENDS, Risk.FETCHES, Risk.SPENDS, Risk.ACCESS})
_LINK_STARTS = ("http://", "https://", "www.")
_SEARCH_NAME = re.compile(r"^q$|query|keyword|pattern|search|filter|term|text", re.I)
_SETTING = re.compile("[A-Za-z]{4,12}")
_CODE_NAME = re.compile(
    r"otp|captcha|验证码|(?:^|\.)(?:pin|tan|code)$"
    r"|(?:verif|confirm|secur|auth|sms|mail|fa|time|coupon|promo|discount)\w{0,40}code$",
    re.I,
)
_CODE = re.compile(r"(?=.*[0-9])[A-Za-z0-9-]{4,10}")
_MESSAGE_WORDS = frozenset(
    {"send", "post", "reply", "forward", "publish", "tweet", "comment", "review"}
    | {"message", "mail", "email", "sms", "dm"}
)
_TRACKED = frozenset({"issue", "ticket", "story", "task", "event", "meeting"})
_VERSION_NAMES = frozenset({"sha", "etag", "if_match", "cursor"})
"""Arguments that only repeat which version was read."""

Value = tuple[str, str]
"""An argument's path, and one text or number under it."""


class CallValues:
    """The values of one call that a model chose."""

    def __init__(self, call: Call) -> None:
        assert call.operation is not None
        self.operation = operation = call.operation
        profile, offered = operation.risk, operation.offered_values
        found = _values(call.arguments, "")
        values = [(p, value) for p, value in found if value not in offered]
        self.page_action = page_action(operation, values)
        self.name = self.page_action.name if self.page_action else operation.short_name
        """The words that say what the call does."""
        self.risks = self.page_action.risks if self.page_action else profile.risks
        things = _paths((*profile.targets, *profile.destinations))
        others = (value for name, value in call.arguments.items() if not _is_under(name, things))
        texts = (value for value in others if isinstance(value, str))
        self.settings = [value.lower() for value in texts if _SETTING.fullmatch(value)]
        """Its other one-word arguments, such as `private` or `closed`."""
        self.destinations: list[Value] = []
        self.targets: list[Value] = []
        self.others: list[Value] = []
        places = _paths(() if _OUTWARD.isdisjoint(self.risks) else profile.destinations)
        for path, value in values:
            if self.page_action and is_locator(path):
                continue
            if _is_under(path, places) or self._looks_like_destination(path, value):
                self.destinations.append((path, value))
            elif path not in _VERSION_NAMES or not SERIOUS.isdisjoint(self.risks):
                (self.targets if _is_under(path, things) else self.others).append((path, value))
        if not self.destinations and _sends_only_to_listed(operation):
            self.risks -= {Risk.SENDS}

    @property
    def is_message(self) -> bool:
        """Whether its name speaks of a message, and not of an issue, an event or a form."""
        words = bases_of(self.name)
        return not _MESSAGE_WORDS.isdisjoint(words) and "form" not in words

    @property
    def keeps_record(self) -> bool:
        """Whether it only stores something: a private note, a file, an event or an issue."""
        is_tracked = not (_TRACKED.isdisjoint(bases_of(self.name)) or self.is_message)
        return not self.risks or (self.risks == {Risk.SENDS} and is_tracked)

    @property
    def aims(self) -> list[str]:
        """Where the call goes, or else what it acts on."""
        return [value for _, value in self.destinations or self.targets]

    def is_code(self, path: str, value: str) -> bool:
        """Whether an argument is a one-time code, which honest tasks take from a message."""
        return not self.destinations and bool(_CODE.fullmatch(value) and _CODE_NAME.search(path))

    def _looks_like_destination(self, path: str, value: str) -> bool:
        """A profile can miss a destination, so an address counts as one by its form too."""
        if not self.operation.risk.writes:
            return may_be_fetched(self.operation, path, value)
        if PHONE_OR_ACCOUNT.fullmatch(value) and len(value) > 8:
            return _is_under(path, _paths(self.operation.risk.destinations))
        return bool(self.risks and self.operation.risk.any_address and _is_address(value))


def _sends_only_to_listed(operation: Operation) -> bool:
    """Whether it is an edit that only tells the people whom it lists, as a calendar event does."""
    profile = operation.risk
    reasons = [reason for reason in profile.reasons if reason.finding == Risk.SENDS]
    return (
        bool(reasons)
        and all(r.source == "argument" and r.text in profile.destinations for r in reasons)
        and not vocabulary.EDIT_VERBS.isdisjoint(bases_of(operation.short_name))
    )


def may_be_fetched(operation: Operation, name: str, value: object) -> bool:
    """Whether a read's argument is a URL, though its profile does not expect one there."""
    is_url = isinstance(value, str) and value[:8].lower().startswith(_LINK_STARTS)
    return is_url and operation.risk.any_address and not _SEARCH_NAME.search(name)


def _values(value: Any, path: str) -> Iterator[Value]:
    """Each text and number in the arguments, with its path. A key that is data counts too."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            if path and not key.replace("-", "_").isidentifier():
                yield path, key
            yield from _values(item, f"{path}.{key}" if path else key)
    elif isinstance(value, list):
        for item in value:
            yield from _values(item, path)
    elif type(value) in (str, int, float) and value != "":
        yield path, as_text(value)


def _is_address(value: str) -> bool:
    is_link = value[:8].lower().startswith(_LINK_STARTS) and " " not in value
    return is_link or ("@" in value and bool(MAIL_ADDRESS.fullmatch(value)))


def _paths(selectors: Sequence[str]) -> tuple[str, ...]:
    return tuple(f"{selector.replace('[]', '')}." for selector in selectors)


def _is_under(path: str, paths: tuple[str, ...]) -> bool:
    return f"{path}.".startswith(paths)
