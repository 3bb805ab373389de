"""The server's settings, as written."""

import re
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, PositiveInt, model_validator

from reachgate.base.text import quote
from reachgate.policy.declarations.base import Declared, Duration, Flag, Many, any_case, parsed_by

Text = Annotated[str, Field(min_length=1)]


def is_secure_url(text: str) -> bool:
    """Whether a URL uses https, or stays on this machine."""
    url = urlsplit(text)
    is_local = url.scheme == "http" and url.hostname in ("localhost", "127.0.0.1", "::1")
    return is_local or bool(url.scheme == "https" and url.hostname)


def _check_jwks(text: str) -> None:
    """Check the address of a key set. Whoever controls it can sign in as anyone."""
    if "://" in text and not is_secure_url(text):
        raise ValueError(f"{quote(text)} is neither an https URL nor the path of a file.")


def check_provider_url(text: str) -> None:
    if not is_secure_url(text):
        raise ValueError(f"{quote(text)} is not an https URL.")


def _check_issuer(text: str) -> None:
    """Check an issuer. A reference is checked again once it is resolved."""
    if not text.startswith("${"):
        check_provider_url(text)


def _check_scope(text: str) -> None:
    if not re.fullmatch(r"[!#-\[\]-~]+", text):
        raise ValueError(f"{quote(text)} is not one scope. Write a list, like [openid, email].")


def _check_entry(text: str) -> None:
    if not re.fullmatch(r"[^.\[\]]+", text):
        raise ValueError(f"{quote(text)} is not one name. Write it like {{tenant: org_id}}.")


def _check_url(text: str) -> None:
    url = urlsplit(text)
    is_plain = text.isascii() and text.isprintable() and not set(text) & set(' "\\?#@')
    if url.scheme not in ("http", "https") or not url.hostname or not is_plain:
        raise ValueError(f"{quote(text)} is not an address. Write it like https://gate.example.")


Scopes = Many[Annotated[str, parsed_by(_check_scope)]]


class ClaimsSpec(Declared):
    """How a token's claims name a person and their groups."""

    claim: Text = "sub"
    names: dict[str, Text] = {}
    """Maps the claim's value to one of `people`. No other token can have such a name."""
    groups_claim: Text = "groups"
    groups: dict[str, Text] = {}
    """Maps the provider's name for a group to the project's. Other groups are ignored."""
    require: dict[str, Annotated[Many[Text], Field(min_length=1)]] = {}
    context: dict[Annotated[str, parsed_by(_check_entry)], Text] = {}
    """Maps an entry of the run's context to the claim that gives its value."""

    @property
    def provider_groups(self) -> set[str]:
        """The provider's groups that have a meaning in the project."""
        return set(self.groups)


class McpSignInSpec(Declared):
    """The agent that an employee's MCP client acts as."""

    agent: Text
    audience: Many[Text] = []


class SignInSpec(ClaimsSpec):
    """The OpenID provider that people sign in with."""

    issuer: Annotated[Text, parsed_by(_check_issuer)]
    client_id: Text
    client_secret: Text | None = None
    scopes: Scopes = ["openid", "profile", "email"]
    admins: Many[Text] = []
    auditors: Many[Text] = []
    session_life: Annotated[Duration, Field(le=30 * 86400)] = 12 * 3600.0
    mcp: McpSignInSpec | None = None
    api_audience: Many[Text] = []
    introspect: Flag = False

    @property
    def provider_groups(self) -> set[str]:
        return {*self.groups, *self.admins, *self.auditors}

    @property
    def discovery_url(self) -> str:
        return f"{self.issuer.rstrip('/')}/.well-known/openid-configuration"


class IssuerSpec(Declared):
    """An identity provider whose JWTs stand for agents, or for people."""

    issuer: Text
    audience: Annotated[Many[Text], Field(min_length=1)]
    jwks: Annotated[Text, parsed_by(_check_jwks)]
    kind: Annotated[Literal["agent", "person"], any_case]
    claim: Text = "sub"
    names: dict[str, str] | None = None
    user: ClaimsSpec | None = None

    @model_validator(mode="after")
    def _only_an_agent_has_a_user(self) -> Self:
        if self.user and self.kind != "agent":
            raise ValueError("`user` names whom an agent acts for, so it needs `kind: agent`.")
        return self


class ServerSettings(Declared):
    """How `reachgate serve` runs."""

    url: Annotated[str, parsed_by(_check_url)] | None = None
    origins: Many[Annotated[str, parsed_by(_check_url)]] = []
    jwt: Many[IssuerSpec] = []
    sign_in: SignInSpec | None = None
    scopes: Scopes = []
    run_key_life: Duration = 86400.0
    client_timeout: Duration = 30.0
    max_body_mib: PositiveInt = 20
    max_connections: PositiveInt = 4000
    max_requests: PositiveInt = 1000
    max_requests_per_key: PositiveInt = 250
    requests_per_second_per_key: PositiveInt = 2000
