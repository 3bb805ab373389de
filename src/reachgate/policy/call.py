"""A call, prepared for the decision."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from reachgate.base.enums import Action
from reachgate.base.errors import Refused
from reachgate.base.values import canonical
from reachgate.policy.operations import Operation
from reachgate.policy.personal.echoes import HiddenValue
from reachgate.policy.personal.redaction import NO_REDACTION, Redaction
from reachgate.policy.resources import Resource


class RetryKeys(NamedTuple):
    """The digests of what a call has in common with its retries. See `retries`."""

    wording: str
    """Equal for calls that differ only in an explanation, such as `reason`."""
    subject: str
    """Equal for calls about the same thing, whatever their amounts and optional arguments."""


@dataclass(slots=True)
class Call:
    """A call as the rules see it: its agent, operation, arguments and resources."""

    agent_id: str
    name: str
    """The operation's full name, or what the caller wrote if there is no such operation."""
    operation: Operation | None
    arguments: Mapping[str, Any]
    """The normalised arguments. With a `fault`, the arguments as sent, if they were readable."""
    checked: Mapping[str, Any]
    """The arguments as conditions see them: the same, but with paths named from the root."""
    resources: tuple[Resource, ...] = ()
    fault: Refused | None = None
    """Why the arguments cannot be used. Only an agent with access to the operation is told."""
    claimed_action: str | None = None
    askers: tuple[str, ...] = ()
    """The agents that delegated the call, in order. The last one asked the calling agent."""
    secret: Sequence[str] = ()
    """The arguments to mask."""
    references: Sequence[str] = ()
    """What the call needs of its run, such as `context.tenant`. A run that lacks one is refused."""
    not_connected: Refused | None = None
    """The refusal, if the tool's login has no token for the run's user."""
    redaction: Redaction = NO_REDACTION
    """The personal data to hide: for its operation, its agent and its askers together."""
    revealed: Mapping[str, HiddenValue] = field(default_factory=dict, repr=False)
    """The values in `arguments` that the caller gave as tokens, by those tokens."""
    dropped_nulls: list[str] = field(default_factory=list, compare=False)
    """The paths at which the caller gave a null that the tool will not get."""
    known_retry_keys: RetryKeys | None = field(default=None, init=False, compare=False, repr=False)
    _canonical: str = field(default="", init=False, compare=False, repr=False)

    @property
    def canonical_arguments(self) -> str:
        """The arguments as text that is equal for equal calls. It is computed once."""
        self._canonical = self._canonical or canonical(self.arguments)
        return self._canonical

    @property
    def only_reads(self) -> bool:
        return all(resource.action is Action.READ for resource in self.resources)
