"""The exception tree. Every error that the package raises on purpose is a `ReachgateError`.

ReachgateError
    Misuse              the host or a person asked for something that cannot be done
        NotFound
        NotPermitted
        EventsGone
    StoreUnavailable    the database, or the server, cannot be reached now
    CutShort            a model's answer is not whole, and has no call to reply to
    MissingSecret
    Refused             an adapter rejects a call's arguments
    ProjectError        in `project.problems`
    ToolError           in `adapters.errors`, with its subclasses

`reachgate` exports those that a host program catches or a tool raises.
"""

from reachgate.base.enums import Reason


class ReachgateError(Exception):
    """The base of every error of this package."""


class Refused(ReachgateError):
    """A call cannot be prepared for the rules. The message is written for the model."""

    def __init__(self, message: str, reason: Reason = Reason.INVALID_ARGUMENTS) -> None:
        super().__init__(message)
        self.message = message
        self.reason = reason


class Misuse(ReachgateError, ValueError):
    """The host program or a person asked for something that cannot be done. Never a refusal."""


class NotFound(Misuse):
    """There is no run, approval, grant or record of that name."""


class NotPermitted(Misuse):
    """The person or the key lacks the permission for an action."""


class EventsGone(Misuse):
    """The event stream cannot go on from that cursor without a gap."""


class StoreUnavailable(ReachgateError):
    """The database cannot be read or written now."""


class CutShort(ReachgateError):
    """The provider cut a model's answer short, and it has no calls. Its text is not final."""


class MissingSecret(ReachgateError):
    """The variable or the file that a `${env:…}` or `${file:…}` names cannot be read."""
