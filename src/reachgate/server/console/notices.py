"""The banner that says what a form did. It travels in a cookie, and one page shows it once."""

from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

NOTICE_COOKIE = "reachgate_notice"
_MAX_LENGTH = 3500
"""Browsers drop a cookie of over 4 KB."""


class Notice(NamedTuple):
    kind: str
    """A key of the labels of the kind `done`."""
    address: str
    """The page that shows it."""
    subject: str = ""
    """The id of what was acted on, or the reason in a form that was not acted on."""

    def is_for(self, path: str) -> bool:
        return unquote(urlsplit(self.address).path) == path

    def encode(self) -> str:
        text = urlencode(self._asdict(), errors="replace")
        if len(text) <= _MAX_LENGTH:
            return text
        return urlencode({"kind": self.kind, "address": urlsplit(self.address).path})

    @classmethod
    def decode(cls, text: str) -> "Notice":
        fields = dict(parse_qsl(text))
        return cls(*(fields.get(name, "") for name in cls._fields))
