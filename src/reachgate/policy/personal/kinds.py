"""The kinds of personal data, the ways to hide them, and the form of a token."""

import re
from enum import StrEnum
from typing import NamedTuple

EMAIL, PHONE, CN_ID, CARD, IBAN, CREDENTIAL = BUILT_IN_KINDS = (
    *("email", "phone", "cn_id"),
    *("card", "iban", "credential"),
)
KIND_NAME = "[a-z][a-z0-9_]{0,31}"

TOKEN_PREFIX = "tok_"
_TOKEN_LETTERS = "bcdfghjkmnpqrstv"  # With no digit and no vowel, a token is no number or word.
TOKEN = re.compile(f"{TOKEN_PREFIX}({KIND_NAME}?)_[{_TOKEN_LETTERS}]{{16}}")
_HEX_TO_LETTERS = str.maketrans("0123456789abcdef", _TOKEN_LETTERS)


class RedactStyle(StrEnum):
    """What stands in a value's place. The strictest comes first."""

    MASK = "mask"
    TOKEN = "token"
    PARTIAL = "partial"

    def is_weaker_than(self, other: "RedactStyle") -> bool:
        order = list(RedactStyle)
        return order.index(self) > order.index(other)


class Find(NamedTuple):
    """A value in a text."""

    start: int
    end: int
    kind: str
    normal: str
    """The same text for each spelling of the value. Empty for a piece of one that was cut."""


def token_of(kind: str, hex_digest: str) -> str:
    return f"{TOKEN_PREFIX}{kind}_{hex_digest[:16].translate(_HEX_TO_LETTERS)}"


def kind_of(token: str) -> str:
    return token.removeprefix(TOKEN_PREFIX).rpartition("_")[0]
