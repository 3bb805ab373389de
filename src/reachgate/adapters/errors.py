"""How a tool can fail. The class decides the outcome, the retry and the refund.

| Error         | Tried again       | Limits given back | Outcome                            |
|---------------|-------------------|-------------------|------------------------------------|
| ToolError     | no                | no                | failed                             |
| Interrupted   | if it's idempotent| no                | failed if idempotent, else unknown |
| Unreachable   | yes               | yes               | failed                             |
| Misconfigured | no                | yes               | failed                             |
| NotConnected  | no                | yes               | denied                             |
| Held          | no                | yes               | pending                            |
"""

from typing import Any

from reachgate.base.enums import Reason
from reachgate.base.errors import ReachgateError


class ToolError(ReachgateError):
    """The tool answered that it cannot do this. The model reads the message, and may retry."""

    def __init__(
        self, message: str, *, result: Any = None, retry_after: float | None = None
    ) -> None:
        super().__init__(message)
        self.result = result
        """The tool's own answer, where callers need it whole."""
        self.retry_after = retry_after
        """Seconds that the tool asked to be left alone for."""


class Interrupted(ToolError):
    """The connection broke, or the server failed (5xx): it may have happened."""


class Unreachable(ToolError):
    """The request provably never left, or was turned away untouched."""


class Misconfigured(ToolError):
    """Nothing was sent, and trying again will not help: a secret, file or function is missing."""


class DefinitionChanged(Misconfigured):
    """The upstream no longer defines the operation as it was reviewed."""


class NotConnected(Misconfigured):
    """The tool's login has no token for this call. The message is whole sentences."""

    reason = Reason.NOT_CONNECTED


class LoginUnavailable(NotConnected):
    """No token can be had right now, though nobody needs to log in: a server is down."""

    reason = Reason.LOGIN_UNAVAILABLE


class LoginNeeded(NotConnected):
    """A person must log in first."""


class AsksForLogin(Misconfigured):
    """The server wants credentials, and the tool's config has none."""


class Denied(Misconfigured):
    """The rules refuse something that was found only while the call ran. Nothing was changed."""

    def __init__(self, message: str, reason: Reason = Reason.DENIED_BY_RULE) -> None:
        super().__init__(message)
        self.reason = reason


class Held(ToolError):
    """It waits for a person further on. The same call again goes on from there."""

    def __init__(self, message: str, approval_id: str) -> None:
        super().__init__(message)
        self.approval_id = approval_id


class Unusable(ReachgateError, ValueError):
    """A tool's declaration cannot work. `at` leads from the tool's own keys to the fault."""

    def __init__(self, message: str, *at: str | int) -> None:
        super().__init__(message)
        self.at = at
