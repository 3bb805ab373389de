"""A tool's `login`, as written."""

from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, model_validator

from reachgate.base.secrets import REFERENCE
from reachgate.base.text import series
from reachgate.policy.declarations.base import Declared, Many, any_case, parsed_by
from reachgate.policy.declarations.server import is_secure_url
from reachgate.policy.declarations.tools import ToolSpec

TokenType = Literal["access_token", "id_token"]

_CLIENT_KEYS = ("issuer", "token_url", "client_id", "client_secret", "private_key")
_COMMON_KEYS = ("type", *_CLIENT_KEYS, "scope", "resource", "params")
_BROWSER_KEYS = ("authorize_url", "revoke_url", "client_metadata_url", "page")
_KEYS = {  # For each type: what it needs, and what else it takes.
    "shared": ((), _BROWSER_KEYS),
    "per_user": ((), _BROWSER_KEYS),
    "token_exchange": (("client_id",), ("audience", "exchanges")),
    "enterprise": (("issuer", "client_id", "identity_provider"), ("exchanges",)),
    "client_credentials": (("client_id",), ()),
}
_PROTOCOL_PARAMS = frozenset(
    {"response_type", "client_id", "redirect_uri", "scope", "state", "resource", "grant_type"}
    | {"code_challenge", "code_challenge_method", "subject_token", "assertion"}
)


def check_private_url(text: str) -> None:
    """Check an address that gets tokens or a client's secret."""
    if REFERENCE.search(text):
        return  # It is checked again once it is filled in.
    if not is_secure_url(text):
        raise ValueError("A login needs https:// addresses. Only localhost can use http://.")
    if urlsplit(text).username is not None or "#" in text or not text.isprintable() or " " in text:
        raise ValueError("This URL cannot hold credentials, a # or a space.")


PrivateUrl = Annotated[str, parsed_by(check_private_url)]


class ExchangeProvider(Declared):
    """The company's identity provider, which identifies a user to a tool's provider."""

    token_url: PrivateUrl
    client_id: str
    client_secret: str | None = None


class LoginSpec(Declared):
    type: Annotated[
        Literal["shared", "per_user", "token_exchange", "enterprise", "client_credentials"],
        any_case,
    ]
    issuer: PrivateUrl | None = None
    authorize_url: PrivateUrl | None = None
    token_url: PrivateUrl | None = None
    """With it, the provider's metadata is not read."""
    revoke_url: PrivateUrl | None = None
    client_id: str | None = None
    client_secret: str | None = None
    private_key: str | None = None
    """A PEM key with which the client signs, instead of sending a secret."""
    client_metadata_url: Annotated[str, Field(pattern=r"^https://[^/@#]+/[^#]+$|\$\{")] | None = (
        None
    )
    scope: Many[str] | None = None
    resource: str | None = None
    audience: str | None = None
    params: dict[str, str] = {}
    """More parameters: of the authorization URL if there is one, or else of the token request."""
    page: Annotated[PrivateUrl, Field(pattern=r"^[^$]*$")] | None = None
    """The host's own page for connecting, to which the link leads instead of the console."""
    exchanges: TokenType | None = None
    identity_provider: ExchangeProvider | None = None

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        needed, optional = _KEYS[self.type]
        if missing := [key for key in needed if not getattr(self, key)]:
            raise ValueError(f"A login of the type {self.type} needs {series(missing, 'and')}.")
        if stray := sorted(self.model_fields_set - {*_COMMON_KEYS, *needed, *optional}):
            raise ValueError(f"A login of the type {self.type} takes no {series(stray)}.")
        if self.client_id and not (self.issuer or self.token_url):
            raise ValueError("A client_id needs the issuer that it belongs to, or its token_url.")
        if (self.client_secret or self.private_key or self.token_url) and not self.client_id:
            raise ValueError("client_secret, private_key and token_url go with a client_id.")
        if self.client_secret and self.private_key:
            raise ValueError("Give either client_secret or private_key.")
        if self.uses_browser and bool(self.authorize_url) != bool(self.token_url):
            raise ValueError("Give both authorize_url and token_url, or neither.")
        if self.revoke_url and not self.token_url:
            raise ValueError("revoke_url goes with authorize_url and token_url.")
        if taken := sorted(_PROTOCOL_PARAMS & self.params.keys()):
            raise ValueError(f"params cannot set {series(taken)}.")
        return self

    @property
    def uses_browser(self) -> bool:
        return self.type in ("shared", "per_user")

    @property
    def is_per_user(self) -> bool:
        return self.type not in ("shared", "client_credentials")

    @property
    def exchanged_token(self) -> TokenType | None:
        """Which of the user's own tokens is exchanged, if any."""
        usual: dict[str, TokenType] = {"token_exchange": "access_token", "enterprise": "id_token"}
        return self.exchanges or usual.get(self.type)


def _type_alone(value: Any) -> Any:
    return {"type": value} if isinstance(value, str) else value


LoginField = Annotated[LoginSpec, BeforeValidator(_type_alone)]


def check_tool_with_login(url: str, headers: dict[str, Any]) -> None:
    """Check the rest of a config that has a `login`."""
    check_private_url(url)
    if "authorization" in map(str.lower, headers):
        raise ValueError("The login sets the Authorization header. Leave that header out.")


def has_login(tool: ToolSpec) -> bool:
    return tool.config.get("login") is not None and tool.adapter in ("http", "mcp")


def declared_login(tool: ToolSpec) -> LoginSpec | None:
    """A checked tool's login, with its references as they are written."""
    return LoginSpec.model_validate(_type_alone(tool.config["login"])) if has_login(tool) else None
