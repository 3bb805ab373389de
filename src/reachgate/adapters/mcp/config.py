"""Where an MCP server is, as written."""

import re
from typing import Literal, Self

from pydantic import model_validator

from reachgate.adapters.identity_headers import IdentityHeaders, check_apart
from reachgate.adapters.login.declarations import LoginField, check_tool_with_login
from reachgate.policy.declarations.base import Declared, Flag


class McpConfig(Declared):
    command: list[str] = []
    env: dict[str, str] = {}
    cwd: str | None = None
    inherit: Flag = False
    """Start the server as the gateway's client would: in its folder, with its environment."""
    url: str | None = None
    transport: Literal["http", "sse"] | None = None
    """Streamable HTTP, or the older HTTP+SSE. Without it, they are tried in that order."""
    headers: dict[str, str] = {}
    identity_headers: IdentityHeaders = {}
    login: LoginField | None = None

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("Give either the command that starts the server, or its url.")
        if self.url and (self.env or self.cwd or self.inherit):
            raise ValueError("env, cwd and inherit go with a command. A url takes headers.")
        if self.command and self.transport:
            raise ValueError("transport goes with a url. A command uses stdio.")
        if self.command and self.headers:
            raise ValueError("headers go with a url. A command takes env.")
        if self.command and self.identity_headers:
            raise ValueError("identity_headers go with a url. For a command, bind an argument.")
        check_apart(self.identity_headers, self.headers)
        if self.url and not re.match(r"(?i)https?://[^/\s]|\$\{", self.url):
            raise ValueError("The url starts with https:// or http://.")
        if self.login and not self.url:
            raise ValueError("A login goes with a url. A command takes env.")
        if self.login and self.url:
            check_tool_with_login(self.url, self.headers)
        return self
