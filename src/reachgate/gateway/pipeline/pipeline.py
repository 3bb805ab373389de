"""The one path of a call, whichever door it came by: prepare, admit, execute, record."""

import asyncio
import math
import time
from collections.abc import Awaitable, Iterable, Mapping
from typing import Any, Literal, TypeVar

from reachgate.adapters.threads import in_thread
from reachgate.base.enums import Reason, Status, Verdict
from reachgate.base.errors import Misuse, NotFound, StoreUnavailable
from reachgate.base.forks import reset_after_fork
from reachgate.base.secrets import Secrets, watch_masking
from reachgate.base.text import quote
from reachgate.gateway import events
from reachgate.gateway.observers import ADMITTED, OTHER, ObservedCall, Observer, trace_call
from reachgate.gateway.outcome import Outcome, Ticket
from reachgate.gateway.pipeline import placeholders, tickets
from reachgate.gateway.pipeline.admit import Admission, PreparedCall
from reachgate.gateway.pipeline.execute import cut_off, execute
from reachgate.gateway.pipeline.prepare import prepare
from reachgate.gateway.pipeline.record import Completion, as_json_values, from_cache, refusal
from reachgate.gateway.pipeline.recorder import CallRecorder
from reachgate.gateway.pipeline.redact import Redactor
from reachgate.gateway.runs import enter
from reachgate.gateway.runtime.adapters import AdapterPool
from reachgate.gateway.runtime.concurrency import ConcurrencyLimiter
from reachgate.gateway.runtime.loop import LoopThread
from reachgate.gateway.runtime.provider import PolicyProvider
from reachgate.gateway.runtime.webhooks import WebhookDispatcher
from reachgate.gateway.transport import Caller, CallRequest, Report
from reachgate.policy.approvals import ApprovalState
from reachgate.policy.offers import Offer, offers
from reachgate.project.project import Project, opening
from reachgate.store.engine.store import Store
from reachgate.store.engine.transaction import Transaction, new_id
from reachgate.store.tables import approvals, grants

T = TypeVar("T", Outcome, Ticket)


class Pipeline:
    """The `Door` of a gateway in this process. Its coroutines run on the bridge's loop."""

    def __init__(
        self,
        source: PolicyProvider,
        store: Store,
        secrets: Secrets,
        loop_thread: LoopThread,
        observers: Iterable[Observer] = (trace_call,),
    ) -> None:
        try:
            source.attach(store)
        except Exception:  # No gateway comes of it, so nobody else can close these.
            loop_thread.close()
            store.close()
            raise
        source.watch()
        self.observers = list(observers)
        self.source = source
        self.store = store
        self.secrets = secrets
        self.loop_thread = loop_thread
        self.tools = AdapterPool(secrets)
        self.tools.follow(source.project)
        self._bind(loop_thread.loop)
        loop_thread.on_restart.append(self._bind)
        reset_after_fork(self, Pipeline._after_fork)

    def _bind(self, loop: asyncio.AbstractEventLoop) -> None:
        """Make the parts that belong to one event loop."""
        self.dispatcher = WebhookDispatcher(
            self.store, self.secrets, lambda: self.source.project.policy.settings
        )
        self._ledger = CallRecorder(self.store, self.secrets, loop)
        self._traffic = ConcurrencyLimiter()

    def _after_fork(self) -> None:
        """The child starts its own tools: the inherited ones belong to the parent."""
        inherited, self.tools = self.tools, AdapterPool(self.secrets)
        self.tools.handed = inherited.handed

    async def call(self, request: CallRequest, /) -> Outcome:
        return await self._observed("execute_tool", request, self._call(request))

    async def admit(self, request: CallRequest, /) -> Ticket:
        """The first half of `call`, for a caller that runs the tool itself."""
        return await self._observed("admit", request, self._issue_ticket(request))

    async def _observed(
        self, step: Literal["execute_tool", "admit"], request: CallRequest, work: Awaitable[T]
    ) -> T:
        policy, caller = self.source.project.policy, request.caller
        operation = policy.registry.find(request.operation)
        agent_id = caller.agent_id if caller.agent_id in policy.agents else OTHER
        call = ObservedCall(
            step, agent_id, operation.name if operation else OTHER, bool(caller.askers)
        )
        ends = [observer(call) for observer in self.observers]
        try:
            answer = await work
            outcome = answer.outcome if isinstance(answer, Ticket) else answer
            call.status = outcome.status if outcome else ADMITTED
            call.outcome = outcome or Outcome(
                Status.UNKNOWN, Reason.ALLOWED, request_id=answer.request_id
            )
            return answer
        finally:
            for end in filter(None, reversed(ends)):
                end()

    async def _call(self, intent: CallRequest) -> Outcome:
        maximum = self.source.project.policy.settings.max_parallel_calls
        async with self._traffic.turn(intent.caller, maximum):
            attempt = await self._prepare(intent)
            admission = await self._admit(attempt)
            if isinstance(admission, Outcome):
                return admission
            completion = await self._execute(admission)
            return await self._ledger.finish(completion)

    async def _issue_ticket(self, intent: CallRequest) -> Ticket:
        attempt = await self._prepare(intent, external=True)
        admission = await self._admit(attempt)
        if isinstance(admission, Outcome):
            return Ticket(admission.request_id, outcome=admission)
        if ending := from_cache(admission):
            outcome = await self._ledger.finish(Completion.of(admission, ending, 0))
            return Ticket(attempt.request_id, outcome=outcome)
        return Ticket(attempt.request_id, attempt.call.arguments)

    async def complete(self, caller: Caller, request_id: str, report: Report) -> Outcome:
        """The second half. Raises Misuse or StoreUnavailable."""
        project = await self.project()
        shadow = self.source.shadow

        def complete(tx: Transaction) -> Outcome:
            done = tickets.complete(tx, project, self.secrets, caller, request_id, report)
            if shadow and report.trusted and done.ending.status is Status.DONE:
                shadow.hear(tx, request_id, done.admission.attempt.call.checked, done.true_result)
            return done.outcome

        return await self.store.awrite(complete, locks=caller.locks)

    async def _prepare(self, intent: CallRequest, *, external: bool = False) -> PreparedCall:
        await self.project(intent.made_at)
        # In this order: the store can be back at any moment, with another revision live.
        unseen, project = self.source.unseen, self.source.project
        call = await prepare(project, intent)
        changed = not external and await self.tools.has_changed(project, call)
        masking, shadow = Redactor(self.secrets, call), self.source.shadow
        trial = await shadow.prepare(intent) if shadow else None
        id, overwrites = new_id("req"), None
        if placeholders.could_overwrite(call):
            overwrites = await in_thread(placeholders.check_files, project, self.secrets, call)
        return PreparedCall(
            project,
            intent,
            call,
            id,
            self.secrets,
            masking,
            changed,
            external,
            trial,
            unseen,
            overwrites,
        )

    async def _admit(self, attempt: PreparedCall) -> Admission | Outcome:
        """An `Admission` only for a call that may run; for any other, its outcome."""
        if attempt.unseen:
            return self._ledger.unrecorded(attempt, attempt.unseen)
        admission = await self._ledger.admit(attempt)
        if isinstance(admission, Outcome) or admission.decision.verdict is Verdict.ALLOW:
            return admission
        if admission.decision.verdict is Verdict.ASK:
            self.dispatcher.wake()
        return refusal(admission)

    async def _execute(self, admission: Admission) -> Completion:
        started = time.perf_counter()
        try:
            with watch_masking() as masking:
                ending = from_cache(admission) or await execute(self.tools, admission, self.store)
            if masking.is_set():
                ending = ending._replace(masked=True)
        except asyncio.CancelledError:
            assert admission.attempt.call.operation is not None
            ending = cut_off(admission.attempt.call.operation, "it was cancelled")
            self._ledger.record(Completion.of(admission, ending, time.perf_counter() - started))
            raise
        return Completion.of(admission, ending, time.perf_counter() - started)

    async def project(self, by: float = math.inf) -> Project:
        """The one in force now; or at least with every edit that was made `by` then."""
        if self.source.is_stale(by):
            await in_thread(self.source.current, min(by, time.monotonic()))
        project = self.source.project
        self.tools.follow(project)
        return project

    async def offers(self, caller: Caller) -> list[Offer]:
        policy = (await self.project()).policy
        agent = policy.agents.get(caller.agent_id)
        if agent is None:
            return []
        try:
            given, now = await self.store.aread(lambda tx: (grants.unexpired(tx, agent.id), tx.now))
        except StoreUnavailable:
            return offers(policy, agent, [], observed=False)
        live = (grant for grant in given if grant.is_live(now))
        return offers(policy, agent, live, observed=agent.is_observed(now))

    async def add_request(self, caller: Caller, text: str) -> None:
        text = "".join(opening(str(text), None)[0])
        await self.store.awrite(
            lambda tx: events.add_request(tx, caller, self.secrets.credential_mask, text)
        )

    async def add_event(self, caller: Caller, content: Mapping[str, Any], tokens: int) -> str:
        policy, mask = (await self.project()).policy, self.secrets.credential_mask
        try:
            values = as_json_values(content)
        except ValueError as error:
            raise Misuse(f"The event cannot be stored: {error}.") from None
        shadow = self.source.shadow

        def add(tx: Transaction) -> str:
            id = events.add_model_turn(tx, policy, caller, mask, values, max(0, tokens))
            if shadow and tokens > 0:
                shadow.count_tokens(tx, id, enter(tx, caller, mask), tokens)
            return id

        return await self.store.awrite(add, locks=caller.locks)

    async def approval_state(self, caller: Caller, approval_id: str) -> ApprovalState:
        approval = await self.store.aread(lambda tx: approvals.get(tx, approval_id))
        if approval.agent_id != caller.agent_id:
            raise NotFound(f"There is no approval request {quote(approval_id)}.")
        return approval.state

    async def close(self) -> None:
        """Calls in flight finish, each within its timeout, and are recorded."""
        await self._traffic.drain()
        closing = self.tools.close(), self.dispatcher.close(), in_thread(self.source.close)
        await asyncio.gather(*closing, self._ledger.close())
