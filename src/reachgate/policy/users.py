"""The user: the person whom a run acts for."""

import re
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any

from reachgate.base.errors import Misuse
from reachgate.base.phrases import all_of, phrase
from reachgate.base.text import quote
from reachgate.base.values import parse_json

FIELDS = ("id", "groups", "email")
MAX_LENGTH = 320
"""The most characters in an id, a group's name or an email address."""
MAX_GROUPS = 1000
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


@dataclass(frozen=True)
class User:
    """The person whom a run acts for. A host or a verified token says so; an agent never does.

    Two users are the same person if their ids are equal, letter for letter.
    """

    id: str
    groups: tuple[str, ...] = ()
    """Sorted, each once."""
    email: str | None = None

    def __post_init__(self) -> None:
        groups: object = self.groups
        if isinstance(groups, str) or not isinstance(groups, Sequence | Set):
            raise Misuse(phrase("A user's groups must be a list of names."))
        if len(groups) > MAX_GROUPS:
            raise Misuse(
                phrase("A user can have at most %(num)s groups.", num=format(MAX_GROUPS, ","))
            )
        _check_name("id", self.id)
        for group in groups:
            _check_name("group", group)
        if self.email is not None:
            _check_name("email", self.email)
        object.__setattr__(self, "groups", tuple(sorted(set(groups))))

    def __str__(self) -> str:
        details = ", ".join([*filter(None, [self.email]), *self.groups])
        return f"{self.id} ({details})" if details else self.id

    def is_named(self, name: str) -> bool:
        """Whether a person's name may mean this user: it is the id or the email, in any case."""
        return name.casefold() in (self.id.casefold(), (self.email or self.id).casefold())

    def fields(self) -> dict[str, Any]:
        """The user as JSON values, which `read_user` reads back."""
        fields = {"id": self.id, "groups": list(self.groups)}
        return {**fields, "email": self.email} if self.email else fields


GivenUser = User | str | Mapping[str, Any] | None
"""A user as a host gives it: an id, or a mapping with `id`, `groups` and `email`."""


def read_user(given: object) -> User | None:
    """The user that a host gave, if it gave one. Raises Misuse."""
    if isinstance(given, User | None):
        return given
    if isinstance(given, str):
        return User(given)
    if not isinstance(given, Mapping) or "id" not in given:
        raise Misuse(
            phrase(
                "A user is an id, or a mapping such as %(example)s.",
                example='{"id": "alice", "groups": ["sales"]}',
            )
        )
    for name in given:
        if name not in FIELDS:
            raise Misuse(
                phrase(
                    "A user has %(fields)s, and no %(name)s. "
                    "Put anything else in the run's context.",
                    fields=all_of(FIELDS),
                    name=quote(str(name)),
                )
            )
    groups = given.get("groups")
    return User(given["id"], () if groups is None else groups, given.get("email"))


def read_typed_user(text: str) -> User | None:
    """A user as a person types it: an id, or a JSON object. Raises Misuse."""
    try:
        return read_user(parse_json(text) if text.lstrip().startswith("{") else text)
    except (ValueError, RecursionError) as error:
        raise Misuse(phrase("The user is not valid JSON: %(error)s", error=error)) from None


def _check_name(what: str, value: object) -> None:
    if not isinstance(value, str) or not 0 < len(value) <= MAX_LENGTH:
        raise Misuse(
            phrase(
                "A user's %(what)s must be text of 1 to %(num)s characters.",
                what=what,
                num=MAX_LENGTH,
            )
        )
    if value != value.strip() or _UNPRINTABLE.search(value):
        raise Misuse(
            phrase(
                "A user's %(what)s cannot have a control character, or a space at either end.",
                what=what,
            )
        )
