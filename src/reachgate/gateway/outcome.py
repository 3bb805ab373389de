"""What a caller gets back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from reachgate.base.enums import Reason, Status


@dataclass(frozen=True)
class Outcome:
    """How a call ended."""

    status: Status
    reason: Reason
    """Why it was refused or held; `allowed` for a call that was let through, however it ended."""
    message: str = ""
    """For the model: why it did not succeed, or what was done to the result."""
    result: Any = None
    """JSON values, with secrets masked."""
    request_id: str = ""
    run_id: str = ""
    operation: str = ""
    approval_id: str | None = None
    retry_after: float | None = None
    """The seconds until a limit admits the call."""
    cached: bool = False
    cache_age: float | None = None
    """Seconds since a cached result was fetched."""
    latency_ms: float | None = None
    masked: bool = False
    """Whether `***` or a token stands for a hidden value in the result. `message` says so too."""
    redacted: list[str] = field(default_factory=list)
    """The kinds of personal data that were redacted in the result or the message."""

    def fields(self) -> dict[str, Any]:
        """The outcome as JSON values."""
        return dict(vars(self))


@dataclass(frozen=True)
class Ticket:
    """The answer to a caller that will run the tool itself."""

    request_id: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    """The arguments to run it with. These were checked, and can differ from those sent."""
    outcome: Outcome | None = None
    """If set, run nothing: the call was refused, held, or answered from the cache."""
