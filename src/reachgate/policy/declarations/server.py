"""The server's settings, as written."""

from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import Field, PositiveInt

from reachgate.base.text import quote
from reachgate.policy.declarations.base import Declared, Duration, Many, any_case, parsed_by

Text = Annotated[str, Field(min_length=1)]


def _check_jwks(text: str) -> None:
    """Check the address of a key set. Whoever controls it can sign in as anyone."""
    url = urlsplit(text)
    is_local = url.scheme == "http" and url.hostname in ("localhost", "127.0.0.1", "::1")
    if "://" in text and not (url.scheme == "https" and url.hostname) and not is_local:
        raise ValueError(f"{quote(text)} is neither an https URL nor the path of a file.")


def _check_url(text: str) -> None:
    url = urlsplit(text)
    is_plain = text.isascii() and text.isprintable() and not set(text) & set(' "\\?#@')
    if url.scheme not in ("http", "https") or not url.hostname or not is_plain:
        raise ValueError(f"{quote(text)} is not an address. Write it like https://gate.example.")


class IssuerSpec(Declared):
    """An identity provider whose JWTs stand for agents, or for people."""

    issuer: Text
    audience: Annotated[Many[Text], Field(min_length=1)]
    jwks: Annotated[Text, parsed_by(_check_jwks)]
    kind: Annotated[Literal["agent", "person"], any_case]
    claim: Text = "sub"
    names: dict[str, str] | None = None


class ServerSettings(Declared):
    """How `reachgate serve` runs."""

    url: Annotated[str, parsed_by(_check_url)] | None = None
    origins: Many[Annotated[str, parsed_by(_check_url)]] = []
    jwt: Many[IssuerSpec] = []
    run_key_life: Duration = 86400.0
    client_timeout: Duration = 30.0
    max_body_mib: PositiveInt = 20
    max_connections: PositiveInt = 4000
    max_requests: PositiveInt = 1000
    max_requests_per_key: PositiveInt = 250
    requests_per_second_per_key: PositiveInt = 2000
