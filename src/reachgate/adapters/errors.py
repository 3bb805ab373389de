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
        """The seconds that the tool asked callers to wait."""


class Interrupted(ToolError):
    """The connection broke, or the server failed (5xx). The call may have happened."""


class Unreachable(ToolError):
    """The request was certainly never sent, or the tool rejected it without acting on it."""


class Misconfigured(ToolError):
    """The tool lacks a secret, a file or a function. Nothing was sent, and a retry cannot help."""


class DefinitionChanged(Misconfigured):
    """The upstream no longer defines the operation as it was reviewed."""


class NotConnected(Misconfigured):
    """The tool's login has no token for this call. The message is whole sentences."""

    reason = Reason.NOT_CONNECTED


class LoginUnavailable(NotConnected):
    """A token cannot be fetched now because a server is down. Nobody needs to log in."""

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
    """The call waits for a person's approval further on. Repeating the call resumes it."""

    def __init__(self, message: str, approval_id: str) -> None:
        super().__init__(message)
        self.approval_id = approval_id


class Unusable(ReachgateError, ValueError):
    """A tool's declaration cannot work. `at` leads from the tool's own keys to the fault."""

    def __init__(self, message: str, *at: str | int) -> None:
        super().__init__(message)
        self.at = at
