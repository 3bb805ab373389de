"""The names that a request's header can have."""

import re

from reachgate.base.text import quote

CLIENTS_OWN_HEADERS = ("host", "content-length", "transfer-encoding", "connection")


def check_header_name(text: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+", text):
        raise ValueError(f"{quote(text)} cannot name a header.")
    if text.lower() in CLIENTS_OWN_HEADERS:
        raise ValueError(f"{quote(text)} is set from the URL and the body. Leave it out.")
