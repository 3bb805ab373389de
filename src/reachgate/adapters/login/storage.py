"""What the gateway keeps for a tool's login. Adapters cannot reach the store themselves."""

from typing import NamedTuple, Protocol

from reachgate.adapters.login.declarations import TokenType

SHARED = ""
"""Stands for the user of a login that all users share."""

CONNECTION = "tokens"
"""The SDK's kind for the tokens that a person got in a browser."""
EXCHANGED = "grant_tokens"
"""The SDK's kind for tokens that the gateway can get again by itself."""


class LoginEntry(NamedTuple):
    """The name of one stored value."""

    tool: str
    user: str
    kind: str
    key: str = ""


class LoginStorage(Protocol):
    """Encrypted texts that all gateways share. Each method can raise StoreUnavailable."""

    async def get(self, entry: LoginEntry) -> str | None: ...

    async def swap(
        self,
        entry: LoginEntry,
        expected: str | None,
        value: str | None,
        seconds: float | None = None,
        connected_by: str | None = None,
    ) -> bool:
        """Replace a value only if it is the `expected` one, and say whether it was.

        None is no value. With `connected_by`, the same commit records that the tool was connected.
        """

    async def user_token(self, user: str, type: TokenType) -> str | None:
        """A user's own token, while it is valid."""
