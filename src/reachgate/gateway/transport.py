"""What a `Run` needs of a gateway, whether that is in this process or across the network."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Protocol

from reachgate.adapters.base import Progress
from reachgate.base.values import canonical
from reachgate.gateway.outcome import Outcome, Ticket
from reachgate.gateway.runtime.loop import LoopThread
from reachgate.policy.approvals import ApprovalState
from reachgate.policy.call import Call
from reachgate.policy.offers import Offer
from reachgate.policy.personal.echoes import HiddenValue
from reachgate.policy.references import resolve
from reachgate.policy.users import User
from reachgate.project.project import Project
from reachgate.store.chain import chain_of
from reachgate.store.engine.transaction import Transaction
from reachgate.store.tables.runs import StoredRun

IF_HELD = "reachgate-if-held:"
"""The prefix of an idempotency key that is kept only if its call is held.

Any other call runs as if it had no key. This is for a framework whose call ids can repeat.
"""


@dataclass(frozen=True)
class Caller:
    """Who calls, and in which run. The host or a key says so; an agent never does."""

    agent_id: str
    run_id: str | None = None
    """None for the agent's standing run."""
    request: Sequence[str] = ()
    context: Mapping[str, Any] = field(default_factory=dict)
    """With `request`, what the run is opened with if it is not in the store yet."""
    askers: tuple[str, ...] = ()
    user: User | None = None
    """Whom the run is opened for. A stored run keeps its own user, and refuses any other."""
    session: str = ""
    """Set to have a standing run that no other session shares, nor passes its labels to."""

    @cached_property
    def locks(self) -> Sequence[str]:
        """The store's locks on its agent, and on each agent that asked it."""
        return chain_of(self.agent_id), *map(chain_of, self.askers)

    @cached_property
    def identity(self) -> str:
        """The text that tells one standing run from another. A user's groups can change."""
        user = [{"id": self.user.id}] if self.user else []
        session = [self.session] if self.session else []
        return canonical([self.agent_id, self.request, self.context, *user, *session])

    @cached_property
    def standing_keys(self) -> dict[str, str]:
        """The digests of `identity` that are known so far, by store."""
        return {}

    def resolve(self, reference: str) -> Any:
        """The value of a reference. For a stored run, use `runs.stored_caller` first."""
        return resolve(reference, self.context, self.user)


class RunTokens(NamedTuple):
    """Some of a root run's tokens, with their values."""

    run_id: str
    values: Mapping[str, HiddenValue]


class Resumption(NamedTuple):
    """The approval whose stored call a request carries."""

    approval_id: str
    revealed: Mapping[str, HiddenValue] = {}
    replaced: Sequence[str] = ()
    """The arguments that differ from those which the agent sent."""
    sent: Mapping[str, Any] = {}
    fingerprint: str | None = None
    """The fingerprint of the agent's own call, if it resumed by repeating that call."""
    reason: str = ""
    """What the approver said of their edit."""


@dataclass(slots=True)
class CallRequest:
    """A call as it was made, before anything is known of it."""

    caller: Caller
    operation: str
    arguments: object = None
    action: str | None = None
    """The action that the caller claims, which must match the registry."""
    idempotency_key: str | None = None
    prompted_by: str | None = None
    """The event in which the model asked for it."""
    progress: Progress | None = None
    passing: Mapping[str, Any] = field(default_factory=dict)
    """Protocol data for an adapter of the same protocol, such as MCP's `_meta`."""
    caller_loop: asyncio.AbstractEventLoop | None = None
    claimed_agent: str | None = None
    """Set when the caller says that it is another agent than its key's. The call is refused."""
    folders: Sequence[str] = ()
    """Where a coding agent works. The rules of the repositories there apply to this call too."""
    by_agent: bool = False
    """Whether the agent itself reads the answer, so that a ticket may hold no hidden value."""
    tokens: RunTokens | None = field(default=None, repr=False)
    """The tokens in its revealed arguments. The pipeline looks them up."""
    approval_id: str | None = None
    """Set in place of an operation and arguments, to make the call that this request holds."""
    resumes: Resumption | None = field(default=None, repr=False)
    """Set by the pipeline, once it has read that call."""
    made_at: float = field(default_factory=time.monotonic)

    @property
    def is_key_only_if_held(self) -> bool:
        return (self.idempotency_key or "").startswith(IF_HELD)

    def stored_key(self, tx: Transaction, run: StoredRun, *, is_bound: bool) -> str:
        """The request's idempotency key in its stored form. A bound call's includes the context."""
        caller, given = self.caller, ascii((self.idempotency_key or "").removeprefix(IF_HELD))
        whose = [run.user.id] if run.user else []  # An agent's standing runs share their keys.
        whose += [canonical(run.original.context)] if is_bound else []
        return tx.digest("repeat", caller.agent_id, caller.run_id or "", given, *whose)

    def prepare(self, project: Project) -> Call:
        """The call as this project's policy sees it."""
        caller, tokens = self.caller, self.tokens.values if self.tokens else None
        call = project.prepare(
            caller.agent_id, self.operation, self.arguments, caller.resolve, tokens
        )
        if self.resumes:
            call.revealed = self.resumes.revealed
        if caller.askers:
            call.redaction |= project.policy.redaction(caller.askers)
        call.claimed_action, call.askers = self.action, self.caller.askers
        return call


@dataclass(frozen=True)
class Report:
    """A caller's report of how a call that it ran itself has ended."""

    result: Any = None
    error: str | None = None
    unknown: bool = False
    """It was cut off, and may have happened."""
    trusted: bool = True
    """False when it comes with the agent's own key: then it never feeds `from` or `after`."""
    arguments: Mapping[str, Any] | None = None
    """The ticket's arguments. They are needed to mask `secret` ones in the result."""


class Transport(Protocol):
    """How a `Run` reaches a gateway. Every coroutine runs on the loop of `loop_thread`."""

    loop_thread: LoopThread

    async def call(self, request: CallRequest, /) -> Outcome: ...

    async def admit(self, request: CallRequest, /) -> Ticket: ...

    async def complete(self, caller: Caller, request_id: str, report: Report) -> Outcome: ...

    async def offers(self, caller: Caller) -> list[Offer]: ...

    async def add_request(self, caller: Caller, text: str) -> None: ...

    async def add_event(self, caller: Caller, content: Mapping[str, Any], tokens: int) -> str: ...

    async def approval_state(self, caller: Caller, approval_id: str) -> ApprovalState: ...
