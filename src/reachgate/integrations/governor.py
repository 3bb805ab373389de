"""What every framework's integration shares: its options, its run, and the gateway's own tools."""

import dataclasses
import functools
import hashlib
from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from reachgate.api import Gateway
from reachgate.base.enums import Reason, Status
from reachgate.base.errors import Misuse
from reachgate.base.text import quote
from reachgate.base.threads import start_in_thread
from reachgate.formats import overflow
from reachgate.formats.turns import MAX_TOOLS, Tool, ToolCall, Turn, tool_from_offer
from reachgate.gateway.outcome import Outcome
from reachgate.gateway.run import Run
from reachgate.gateway.transport import IF_HELD
from reachgate.gateway.turns import search_among, store_turn
from reachgate.integrations.bound import BoundArguments
from reachgate.integrations.tickets import in_tool, reject_ungovernable

RUN_KEY = "reachgate_run"
"""The name under which an invocation gives its run, or the run's id."""

_MAX_LISTED = MAX_TOOLS - 8
"""A framework adds tools of its own, for handoffs and for structured output."""
_CACHED_RUNS = 1024
_MAX_EARLIER_CALLS = 100


class RunSource:
    """The run of an invocation: one fixed run, or the run of a gateway that it names."""

    def __init__(self, source: Run | Gateway, example: str) -> None:
        """`example` shows how this framework names a run, with `{}` for the entry."""
        if not isinstance(source, Run | Gateway):
            raise Misuse(f"Pass a Run or a Gateway, not a {type(source).__name__}.")
        self._source, self._example = source, example
        if isinstance(source, Gateway):  # A run's agent and user never change.
            self._resume = functools.lru_cache(_CACHED_RUNS)(source.resume)

    def find(self, values: object) -> Run:
        """Return the run, given the invocation's mapping or object. Raises Misuse."""
        named = self._named(values)
        return named if isinstance(named, Run) else self._resume(named)

    async def afind(self, values: object) -> Run:
        named = self._named(values)
        if isinstance(named, Run):
            return named
        return await start_in_thread(lambda: self._resume(named))

    def _named(self, values: object) -> Run | str:
        if isinstance(self._source, Run):
            return self._source
        named = values.get(RUN_KEY) if isinstance(values, Mapping) else getattr(values, RUN_KEY, 0)
        if not (named and isinstance(named, Run | str)):
            entry = self._example.replace("{}", f'{{"{RUN_KEY}": run.id}}')
            raise Misuse(f"This invocation names no run. Pass {entry}.")
        return named


class Governor:
    """One integration's options, and all that it asks of a run apart from the calls."""

    def __init__(
        self,
        tool: str | None,
        operations: str | Collection[str] | None,
        ungoverned: Collection[str],
        record: bool,
    ) -> None:
        if operations is None:
            operations = () if tool else "*"
        self.tool, self.ungoverned, self.record = tool, ungoverned, record
        self.patterns = [operations] if isinstance(operations, str) else list(operations)
        self.bound = BoundArguments(tool)

    def operation(self, name: str) -> str | None:
        """Return the operation of one of the agent's own tools, or None if it is ungoverned."""
        self.require_registered([name])
        return f"{self.tool}.{name}" if self.tool else None

    def require_registered(self, names: Collection[str]) -> None:
        """Raise Misuse if the agent has tools of its own, and no `tool` says whose they are."""
        if not self.tool:
            reject_ungovernable(names, self.ungoverned, "Pass the `tool` that registers them")

    async def gateway_tools(self, run: Run, taken: Collection[str] = ()) -> list[Tool]:
        """Return the operations that the gateway runs for this agent, except `taken` names."""
        offers = await run.aoffers() if self.patterns else []
        return [
            tool_from_offer(offer)
            for offer in offers
            if any(fnmatchcase(offer.name, pattern) for pattern in self.patterns)
            and not (self.tool and offer.name.startswith(f"{self.tool}."))
            and offer.wire_name not in taken
        ]

    async def is_gateway_tool(self, run: Run, name: str) -> bool:
        """Whether a name that the framework does not know goes to the gateway."""
        if self.tool is None and "*" in self.patterns:
            return True  # The gateway refuses and records a name that it did not offer.
        names = {tool.name for tool in await self.gateway_tools(run)}
        return name in names or (bool(names) and name in overflow.EXTRA_NAMES)

    async def resolve(self, run: Run, name: str, arguments: Any) -> ToolCall | Outcome:
        """Return the call that a gateway's tool stands for, or the answer if it needs no call."""
        if name == overflow.FIND:
            return await search_among(await self.gateway_tools(run), arguments)
        call = overflow.unwrapped(ToolCall(None, name, arguments))
        if call.name == name or await self.is_gateway_tool(run, call.name):
            return call
        message = f"There is no tool {quote(call.name)}. Use a name from {overflow.FIND}."
        return Outcome(Status.DENIED, Reason.NOT_REGISTERED, message)

    async def call(self, run: Run, name: str, arguments: Any, key: str | None) -> Outcome:
        """Call one of the gateway's tools."""
        call = await self.resolve(run, name, arguments)
        if isinstance(call, Outcome):
            return call
        return await run.acall(call.name, call.arguments, idempotency_key=key)

    async def record_turn(
        self, run: Run, turn: Turn, instructions: str, input: str, earlier: Sequence[ToolCall]
    ) -> None:
        """Store a model's turn, with the user's `input` if the turn answers one.

        The `secret` arguments of its calls and of `earlier` ones are masked in its words.
        """
        calls = list(map(overflow.unwrapped, [*earlier[-_MAX_EARLIER_CALLS:], *turn.calls]))
        if self.tool:
            calls += [dataclasses.replace(call, name=f"{self.tool}.{call.name}") for call in calls]
        prompt = {"instructions": instructions, "input": input} if input else None
        turn = dataclasses.replace(turn, calls=calls)
        await run.transport.loop_thread.wait(store_turn(run.transport, run.caller, turn, prompt))


def listed_beside(own: int, tools: Sequence[Tool]) -> Sequence[Tool]:
    """Return the gateway's tools to show to a model that has `own` tools already."""
    return overflow.within_limit(tools, max(_MAX_LISTED - own, len(overflow.EXTRA_NAMES)))


def is_new_request(run: Run, text: str) -> bool:
    """Whether an invocation's input is a message to add. Inside a tool, a model wrote it."""
    return bool(text) and not in_tool.get() and text not in run.caller.request


def call_key(*parts: object) -> str:
    """Return an idempotency key for the call that these parts identify, in any process."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def pausing_key(*parts: object, is_resumed: bool) -> str:
    """Return the key of a call that may pause. On resume, it finds the request that held it."""
    return ("" if is_resumed else IF_HELD) + call_key(*parts)


def pause_details(outcome: Outcome) -> dict[str, Any]:
    """Return what a framework's pause tells the host, as JSON values."""
    names = ("approval_id", "run_id", "operation", "message")
    return {name: getattr(outcome, name) for name in names}
