"""An `http` tool's `config`, and the keys that bind an operation to a request."""

import re
from functools import partial
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, JsonValue, model_validator

from reachgate.adapters.headers import check_header_name
from reachgate.adapters.identity_headers import IdentityHeaders, check_apart
from reachgate.adapters.login.declarations import LoginField, check_tool_with_login
from reachgate.base.secrets import REFERENCE
from reachgate.base.text import series
from reachgate.policy.declarations.base import Declared, Flag, Many, any_case, parsed_by

JSON = "application/json"
FORM = "application/x-www-form-urlencoded"
METHODS = ("GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE")
SAFE_METHODS = METHODS[:3]

_AUTH_KEYS = {  # For each type: what it needs, and what else it takes.
    "bearer": (("token",), ()),
    "basic": (("user", "password"), ()),
    "header": (("name", "token"), ()),
    "oauth": (("token_url", "client_id", "client_secret"), ("scope", "audience", "send_in")),
}


def check_url(text: str, *, with_query: bool = False) -> None:
    if REFERENCE.search(text):
        return  # It is checked again once it is filled in.
    url = urlsplit(text)
    if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
        raise ValueError("Write an absolute URL, such as https://api.example.com/v1.")
    if url.username is not None:
        raise ValueError("A URL cannot hold credentials. Put them under auth.")
    if re.search(r"[#{}\s]", text) or ("?" in text and not with_query):
        query = "" if with_query else "a query, "
        raise ValueError(f"This URL is fixed: it cannot hold {query}a # or a {{placeholder}}.")


def _check_path(text: str) -> None:
    if text and not text.startswith("/"):
        raise ValueError("A path starts with /, and is added to the tool's url.")
    if re.search(r"[?#\\]", text) or {".", ".."} & set(text.split("/")):
        raise ValueError("A path cannot hold ?, #, \\, . or .. Put parameters under query.")


def _method(value: Any) -> Any:
    return value.strip().upper() if isinstance(value, str) else value


def _names_as_placeholders(value: Any) -> Any:
    return {str(name): f"{{{name}}}" for name in value} if isinstance(value, list) else value


Url = Annotated[str, parsed_by(check_url)]
HeaderName = Annotated[str, parsed_by(check_header_name)]
UrlPath = Annotated[str, parsed_by(_check_path)]


class Auth(Declared):
    type: Annotated[Literal["bearer", "basic", "header", "oauth"], any_case]
    token: str = ""
    user: str = ""
    password: str = ""
    name: HeaderName = ""
    token_url: Annotated[str, parsed_by(partial(check_url, with_query=True))] = ""
    client_id: str = ""
    client_secret: str = ""
    scope: Many[str] = []
    audience: str = ""
    send_in: Literal["header", "body"] = "header"
    """Where the token endpoint wants the client's id and secret."""

    @model_validator(mode="after")
    def _fits_its_type(self) -> Self:
        needed, optional = _AUTH_KEYS[self.type]
        if missing := [key for key in needed if key not in self.model_fields_set]:
            raise ValueError(f"{self.type} authentication needs {series(missing, 'and')}.")
        if stray := sorted(self.model_fields_set - {"type", *needed, *optional}):
            raise ValueError(f"{self.type} authentication takes no {series(stray)}.")
        return self


class HttpConfig(Declared):
    url: Url
    auth: Auth | None = None
    login: LoginField | None = None
    headers: dict[HeaderName, str] = {}
    identity_headers: IdentityHeaders = {}
    ca_file: str | None = None
    """Certificates to trust instead of the system's."""
    redirect_hosts: Many[str] = []
    """The other hosts that `follow_redirects` may lead to. They get no credential."""
    probe: UrlPath | None = None
    """The path that `doctor` requests."""

    @model_validator(mode="after")
    def _has_one_credential(self) -> Self:
        if self.login and self.auth:
            raise ValueError("Give either auth or login.")
        if self.login and self.login.type == "client_credentials":
            raise ValueError("For client credentials, an http tool has auth with the type oauth.")
        if self.login:
            check_tool_with_login(self.url, self.headers)
        return self

    @model_validator(mode="after")
    def _headers_apart(self) -> Self:
        check_apart(self.identity_headers, [*self.headers, self.auth.name if self.auth else ""])
        return self


class Binding(Declared):
    """A request, with `{argument}` where a value goes."""

    method: Annotated[
        Literal["GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE"],
        BeforeValidator(_method),
    ] = "GET"
    path: UrlPath = ""
    query: Annotated[dict[str, JsonValue] | None, BeforeValidator(_names_as_placeholders)] = None
    headers: dict[HeaderName, str] = {}
    body: JsonValue = None
    content_type: Annotated[str, Field(pattern=r"^[\w.+-]+/[ -~]+$")] = JSON
    separators: dict[str, str] = {}
    """For each argument, the separator that joins its list into one value."""
    follow_redirects: Flag = False
    response_headers: Many[str] = []

    @property
    def media_type(self) -> str:
        return self.content_type.partition(";")[0].strip().lower()


def is_json(media_type: str) -> bool:
    return media_type.endswith(("/json", "+json"))
