"""The bounds on concurrent work: the calls of one run, and the threads of one tool or agent."""

import asyncio
import contextlib
import weakref
from collections.abc import Iterator
from contextvars import ContextVar

from reachgate.base.threads import Slots, ThreadLimit
from reachgate.gateway.transport import Caller

MAX_TOOL_THREADS = 512
MAX_OPERATION_THREADS = 256
"""The share of a tool's threads that all agents together can hold with one operation."""
MAX_AGENT_TOOL_THREADS = 128
"""The share of a tool's threads that one agent can hold with all operations together."""
MAX_CALLER_THREADS = 64
"""The share of a tool's threads that one agent can hold with one operation."""
MAX_AGENT_THREADS = 8
"""The threads on which the gateway itself works on one agent's large calls."""
MAX_NESTING = 32


class RunningTool:
    """A tool's call in progress. The calls that the tool makes meanwhile are nested in it."""

    __slots__ = ("depth", "has_ended")

    def __init__(self) -> None:
        outer = running_tool.get()
        self.depth: int = outer.depth + 1 if outer and not outer.has_ended else 0
        self.has_ended: bool = False


running_tool = ContextVar[RunningTool | None]("running_tool", default=None)


class ConcurrencyLimiter:
    """Counts the calls in flight, and bounds those of each run."""

    def __init__(self) -> None:
        self._slots = weakref.WeakValueDictionary[object, Slots]()
        self._huge_writes = weakref.WeakValueDictionary[str, asyncio.Lock]()
        self.in_flight = 0
        self._idle: asyncio.Event | None = None

    def slots(self, caller: Caller, maximum: int) -> Slots:
        """The run's slots. Nested calls have their own, as their outer call waits for them."""
        outer = running_tool.get()
        key = (
            caller.run_id or caller.identity,
            maximum,
            None if outer and outer.has_ended else outer,
        )
        slots = self._slots.get(key)
        if slots is None:
            slots = self._slots[key] = Slots(maximum)
        return slots

    def huge_write(self, agent_id: str) -> asyncio.Lock:
        """The lock that keeps an agent to one huge write, so that others' writes come between."""
        return self._huge_writes.setdefault(agent_id, asyncio.Lock())

    def begin(self) -> None:
        self.in_flight += 1

    def end(self) -> None:
        self.in_flight -= 1
        if self._idle and not self.in_flight:
            self._idle.set()

    @contextlib.contextmanager
    def counted(self) -> Iterator[None]:
        self.begin()
        try:
            yield
        finally:
            self.end()

    async def drain(self) -> None:
        """Wait until no call is in flight."""
        self._idle = idle = self._idle or asyncio.Event()
        while self.in_flight:
            idle.clear()
            await idle.wait()


class ThreadLimits:
    """The thread limits of one gateway. Only names that the project declares become keys."""

    def __init__(self) -> None:
        self._shared: dict[object, Slots] = {}
        self._limits: dict[object, ThreadLimit] = {}

    def of_agent(self, agent_id: str) -> ThreadLimit:
        if agent_id not in self._limits:
            self._limits[agent_id] = ThreadLimit(Slots(MAX_AGENT_THREADS))
        return self._limits[agent_id]

    def of_huge_results(self, agent_id: str) -> ThreadLimit:
        """An agent's one thread for huge results. More would compete for the interpreter lock."""
        if (key := ("results", agent_id)) not in self._limits:
            self._limits[key] = ThreadLimit(Slots(1))
        return self._limits[key]

    def of_tool(self, tool: str, operation: str, agent_id: str, depth: int) -> ThreadLimit:
        """The thread limit for one agent's calls of an operation.

        Each `depth` of nesting has its own threads, as outer calls hold theirs and wait.
        """
        key = operation, agent_id, depth
        if key not in self._limits:
            share = self._shared.setdefault
            # The narrowest comes first, so a call that waits holds none of the wider ones.
            self._limits[key] = ThreadLimit(
                Slots(MAX_CALLER_THREADS),
                share(("agent", tool, agent_id, depth), Slots(MAX_AGENT_TOOL_THREADS)),
                share(("operation", operation, depth), Slots(MAX_OPERATION_THREADS)),
                share(("tool", tool, depth), Slots(MAX_TOOL_THREADS)),
            )
        return self._limits[key]
