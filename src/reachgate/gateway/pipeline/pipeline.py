"""The one path of a call, however it arrived: prepare, admit, execute, record."""

import asyncio
import dataclasses
import math
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import Any, TypeVar

from reachgate.base.enums import Status
from reachgate.base.errors import StoreUnavailable
from reachgate.base.forks import reset_after_fork
from reachgate.base.large_values import is_huge, is_small
from reachgate.base.secrets import Secrets
from reachgate.base.threads import start_in_thread
from reachgate.gateway import events
from reachgate.gateway.observers import OTHER, CallNotifier, Observer, trace_call
from reachgate.gateway.outcome import Outcome, Ticket
from reachgate.gateway.pipeline import connected, prepare, record, resume, tickets
from reachgate.gateway.pipeline.admit import AdmittedCall
from reachgate.gateway.pipeline.execute import execute, interrupted_result
from reachgate.gateway.pipeline.precheck import Precheck
from reachgate.gateway.pipeline.prepare import PreparedCall
from reachgate.gateway.pipeline.record import Completion
from reachgate.gateway.pipeline.recorder import CallRecorder
from reachgate.gateway.pipeline.resume import AlreadyUsed, Resume
from reachgate.gateway.pipeline.tokens import with_tokens
from reachgate.gateway.runs import enter, find_run, stored_caller
from reachgate.gateway.runtime.adapters import AdapterPool
from reachgate.gateway.runtime.concurrency import ConcurrencyLimiter
from reachgate.gateway.runtime.dispatcher import WebhookDispatcher
from reachgate.gateway.runtime.loop import LoopThread
from reachgate.gateway.runtime.provider import PolicyProvider
from reachgate.gateway.transport import Caller, CallRequest, Report, Resumption
from reachgate.policy.approvals import ApprovalState
from reachgate.policy.facts import Grant
from reachgate.policy.offers import Offer, offers
from reachgate.policy.operations import Operation
from reachgate.policy.policy import Policy
from reachgate.project.project import Project
from reachgate.project.repository_rules import with_repository_rules
from reachgate.store.engine.setup import WrongStore
from reachgate.store.engine.store import Store
from reachgate.store.engine.transaction import Transaction
from reachgate.store.tables import grants
from reachgate.store.tables.idempotency import IdempotencyRecord

T = TypeVar("T")


class Pipeline:
    """The `Transport` of a gateway in this process. Its coroutines run on `loop_thread`."""

    def __init__(
        self,
        provider: PolicyProvider,
        store: Store,
        secrets: Secrets,
        loop_thread: LoopThread,
        observers: Iterable[Observer] = (trace_call,),
    ) -> None:
        try:
            provider.attach(store)
        except Exception:  # No gateway is returned, so nobody else can close these.
            loop_thread.close()
            store.close()
            raise
        provider.watch()
        self.observers = list(observers)
        self.provider = provider
        self.store = store
        self.secrets = secrets
        self.loop_thread = loop_thread
        self.adapters = AdapterPool(secrets, lambda: store, on_host_loop=loop_thread.is_borrowed)
        self.adapters.follow(provider.project)
        self._bind(loop_thread.loop)
        loop_thread.on_restart.append(self._bind)
        reset_after_fork(self, Pipeline._after_fork)

    def _bind(self, loop: asyncio.AbstractEventLoop) -> None:
        """Make the parts that belong to one event loop."""
        self.dispatcher = WebhookDispatcher(
            self.store, self.secrets, lambda: self.provider.project.policy.settings
        )
        self._recorder = CallRecorder(self.store, self.secrets, loop)
        self._limiter = ConcurrencyLimiter()

    def _after_fork(self) -> None:
        """Give a forked child its own tools. The inherited ones belong to the parent."""
        inherited, self.adapters = self.adapters, AdapterPool(self.secrets, lambda: self.store)
        self.adapters.provided = inherited.provided

    async def call(self, request: CallRequest, /) -> Outcome:
        """Decide a call, run it if it is allowed, and record both."""
        policy, limiter, outcome = self.provider.project.policy, self._limiter, None
        notifier = CallNotifier(self.observers, "execute_tool", policy, request)
        slots = limiter.slots(request.caller, policy.settings.max_parallel_calls)
        limiter.begin()
        try:
            if not slots.take():
                await slots.acquire()  # A call that waits here is not yet decided.
            try:
                admitted = await self._admit(request, external=False)
                outcome = (
                    admitted if isinstance(admitted, Outcome) else await self._execute(*admitted)
                )
                return outcome
            finally:
                slots.release()
        finally:
            limiter.end()
            notifier.end(outcome)

    async def admit(self, request: CallRequest, /) -> Ticket:
        """The first half of `call`, for a caller that runs the tool itself."""
        notifier = CallNotifier(self.observers, "admit", self.provider.project.policy, request)
        ticket = None
        try:
            admitted = await self._admit(request, external=True)
            if isinstance(admitted, Outcome):
                ticket = Ticket(admitted.request_id, outcome=admitted)
            else:
                ticket = Ticket(admitted[1].record.request_id, admitted[1].call.arguments)
                notifier.identify(admitted[1].record.operation)
            return ticket
        finally:
            notifier.end(ticket)

    async def complete(self, caller: Caller, request_id: str, report: Report) -> Outcome:
        """The second half of `call`. Raises Misuse or StoreUnavailable."""
        state = self.store, await self.project(), self.provider.shadow, self.secrets

        def complete() -> Completion:
            return Completion(*tickets.resume(*state, caller, request_id, report), report.trusted)

        return await self._record(
            caller.agent_id, report.result, complete, self._recorder.finish_ticket
        )

    async def _admit(
        self, request: CallRequest, *, external: bool
    ) -> tuple[PreparedCall, AdmittedCall] | Outcome:
        """Prepare and admit a call. If no tool has to run, return the call's outcome.

        A call is `external` if its caller will run the tool itself.
        """
        given, approval_id = request, request.approval_id
        while True:
            if approval_id:
                found = await self._look_up(given, approval_id, external=external)
                if isinstance(found, Outcome):
                    return found
                request = found
            prepared, admission = await self._decide(request, external=external)
            if isinstance(admission, AdmittedCall):
                return prepared, admission
            if isinstance(admission, Outcome):
                return admission
            approval_id = admission.approval_id
            if not (given.approval_id or given.resumes):  # The agent has repeated its call.
                sent, fingerprint = prepared.call.arguments, admission.fingerprint
                resumes = Resumption(approval_id, sent=sent, fingerprint=fingerprint)
                given = dataclasses.replace(given, resumes=resumes)

    async def _look_up(
        self, request: CallRequest, approval_id: str, *, external: bool
    ) -> CallRequest | Outcome:
        """The call that an approval holds, or its outcome if there is nothing to decide."""
        policy, caller = (await self.project(request.made_at)).policy, request.caller
        try:
            found = await self.store.aread(
                lambda tx: resume.look_up(tx, policy, request, approval_id, external=external)
            )
            if not isinstance(found, AlreadyUsed):
                return found
            return await self._repeat(policy, caller, found.first, wait=not found.is_ticket)
        except (StoreUnavailable, WrongStore) as error:
            return self._recorder.unrecorded(caller, None, str(error))

    async def _repeat(
        self, policy: Policy, caller: Caller, earlier: IdempotencyRecord, *, wait: bool
    ) -> Outcome:
        """An earlier call's outcome, as the caller's run may see it. Raises StoreUnavailable."""
        first = await self._recorder.first_outcome(earlier, wait=wait)
        if first.run_id == caller.run_id or first.status is Status.DENIED:
            return first
        mask = self.secrets.credential_mask
        return await self.store.awrite(
            lambda tx: resume.in_run(tx, policy, enter(tx, caller, mask, policy), first),
            locks=caller.locks,
        )

    async def _decide(
        self, request: CallRequest, *, external: bool
    ) -> tuple[PreparedCall, AdmittedCall | Outcome | Resume]:
        """Prepare a request under the project in force, and run its admission."""
        provider, agent_id = self.provider, request.caller.agent_id
        if self._limiter.in_flight > 1:
            await asyncio.sleep(0)  # Calls that arrive together then share one check of the files.
        await self.project(request.made_at)
        # The error is read first. Once it clears, `project` is the revision that is really live.
        store_error, project, shadow = provider.store_error, provider.project, provider.shadow
        if request.folders:
            project = await self._in_worker(
                agent_id, with_repository_rules, project, request.folders
            )
        if operations := prepare.filled_from_run(project, shadow, request):
            try:
                request = await self._with_run_values(request, operations)
            except (StoreUnavailable, WrongStore) as error:
                store_error = str(error)
        inputs = project, shadow, self.secrets, request, external
        if prepare.is_quick(project, shadow, request):
            prepared = prepare.prepare(*inputs)
        else:
            prepared = await self._in_worker(agent_id, prepare.prepare, *inputs)
        if store_error:
            return prepared, self._recorder.unrecorded(request.caller, prepared.record, store_error)
        try:
            if not external and connected.needs_token(project, prepared.call):
                await connected.check(self.adapters, self.store, prepared)
            if not external and self.adapters.can_drift(project, prepared.call):
                await self._check_definition(prepared)
            admission = await self._recorder.admit(prepared, None)
            while isinstance(admission, Precheck):  # The rules are too slow to run in the lock.
                await self._in_worker(agent_id, admission.run, self.store)
                admission = await self._recorder.admit(prepared, admission)
            if isinstance(admission, IdempotencyRecord):
                policy, caller = project.policy, request.caller
                return prepared, await self._repeat(policy, caller, admission, wait=not external)
        except (StoreUnavailable, WrongStore) as error:
            return prepared, self._recorder.unrecorded(request.caller, prepared.record, str(error))
        if isinstance(admission, Outcome):
            if admission.status is Status.PENDING:
                self.dispatcher.wake()
        elif isinstance(admission, AdmittedCall) and admission.cached:
            complete = partial(record.from_cache, admission)
            return prepared, await self._record_in_worker(agent_id, admission.cached.body, complete)
        return prepared, admission

    async def _with_run_values(
        self, request: CallRequest, operations: Sequence[Operation]
    ) -> CallRequest:
        """The request with what its bound and revealed arguments need from the store."""
        if request.caller.run_id and any(operation.spec.bind for operation in operations):
            caller = await stored_caller(self.store, request.caller)
            request = dataclasses.replace(request, caller=caller)
        if not request.resumes and any(operation.spec.reveal for operation in operations):
            agent_id = request.caller.agent_id
            request = await self._in_worker(agent_id, with_tokens, self.store, operations, request)
        return request

    async def _check_definition(self, prepared: PreparedCall) -> None:
        """Ask the upstream whether the operation's definition has changed since its review."""
        started, left = time.monotonic(), prepared.timeout - prepared.seconds_used
        changed = await self.adapters.has_changed(prepared.project, prepared.call, left)
        prepared.definition_changed = changed
        prepared.seconds_used += time.monotonic() - started

    async def _execute(self, prepared: PreparedCall, admitted: AdmittedCall) -> Outcome:
        """Run an admitted call, and record its outcome even if the caller leaves."""
        started = time.perf_counter()
        try:
            execution = await execute(self.adapters, self.store, prepared, admitted)
        except asyncio.CancelledError:
            execution = interrupted_result(admitted.operation, "it was cancelled")
            self._recorder.submit(Completion(admitted, execution, time.perf_counter() - started))
            raise
        seconds = time.perf_counter() - started
        if record.is_quick(admitted, execution):
            return await self._recorder.finish(Completion(admitted, execution, seconds))
        complete = partial(Completion, admitted, execution, seconds)
        return await self._record_in_worker(admitted.call.agent_id, execution.result, complete)

    async def _record_in_worker(
        self, agent_id: str, result: object, complete: Callable[[], Completion]
    ) -> Outcome:
        """Make and write a large `Completion`, in a task that goes on if the caller leaves."""
        self._limiter.begin()
        task = asyncio.create_task(self._record(agent_id, result, complete, self._recorder.finish))
        task.add_done_callback(lambda _: self._limiter.end())
        return await asyncio.shield(task)

    async def _record(
        self,
        agent_id: str,
        result: object,
        complete: Callable[[], Completion],
        write: Callable[[Completion], Awaitable[Outcome]],
    ) -> Outcome:
        """Make and sign a `Completion` on a worker thread, and write it."""

        def signed() -> Completion:
            completion = complete()
            completion.sign(self.store)
            return completion

        completion = await self.work_on_result(agent_id, result, signed)
        if not completion.is_huge:
            return await write(completion)
        async with self._limiter.huge_write(agent_id):
            return await write(completion)

    async def work_on_result(self, agent_id: str, result: object, work: Callable[[], T]) -> T:
        """Run work whose cost grows with `result` on a thread. An agent's huge ones run in turn."""
        if is_huge(result) and agent_id in self.provider.project.policy.agents:
            return await self.adapters.threads.of_huge_results(agent_id).run(work)
        return await self._in_worker(agent_id, work)

    async def _in_worker(self, agent_id: str, work: Callable[..., T], *args: Any) -> T:
        """Do costly work on one of an agent's threads, so that the event loop stays free."""
        is_declared = agent_id in self.provider.project.policy.agents
        limit = self.adapters.threads.of_agent(agent_id if is_declared else OTHER)
        return await limit.run(partial(work, *args))

    async def project(self, as_of: float = math.inf) -> Project:
        """The project in force, with every edit that was made before the time `as_of`."""
        if self.provider.is_stale(as_of):
            await start_in_thread(partial(self.provider.current, min(as_of, time.monotonic())))
        project = self.provider.project
        self.adapters.follow(project)
        return project

    async def offers(self, caller: Caller, *, in_any_run: bool = False) -> list[Offer]:
        """The caller's offers. `in_any_run` also counts the grants for other users and runs."""
        policy = (await self.project()).policy
        agent = policy.agents.get(caller.agent_id)
        if agent is None:
            return []

        def read(tx: Transaction) -> tuple[list[Grant], datetime]:
            given = grants.live_of_agent(tx, agent.id)
            if in_any_run or not any(grant.user or grant.run_id for grant in given):
                return given, tx.now
            run = find_run(tx, caller)
            user, run_ids = (run.user, run.lineage) if run else (caller.user, [])
            return [grant for grant in given if grant.is_for(user, run_ids)], tx.now

        try:
            given, now = await self.store.aread(read)
        except StoreUnavailable:
            return offers(policy, agent, [], observed=False)
        live = (grant for grant in given if grant.is_live(now))
        return offers(policy, agent, live, observed=agent.is_observed(now))

    async def add_request(self, caller: Caller, text: str) -> None:
        policy, mask, text = (await self.project()).policy, self.secrets.credential_mask, str(text)
        given = await self._run_by_size(caller, text, events.prepare_request, mask, text)
        await self.store.awrite(lambda tx: events.add_request(tx, policy, caller, mask, *given))

    async def add_event(self, caller: Caller, content: Mapping[str, Any], tokens: int) -> str:
        policy, mask = (await self.project()).policy, self.secrets.credential_mask
        body = await self._run_by_size(
            caller, content, events.prepare_model_turn, policy, caller, mask, content
        )
        shadow = self.provider.shadow

        def add(tx: Transaction) -> str:
            id = events.add_model_turn(tx, policy, caller, mask, body, max(0, tokens))
            if shadow and tokens > 0:
                shadow.count_tokens(tx, id, enter(tx, caller, mask, policy), tokens)
            return id

        return await self.store.awrite(add, locks=caller.locks)

    async def _run_by_size(
        self, caller: Caller, value: object, work: Callable[..., T], *args: Any
    ) -> T:
        """Do work whose cost grows with `value`: here if that is small, or else in a worker."""
        if is_small(value):
            return work(*args)
        return await self._in_worker(caller.agent_id, work, *args)

    async def approval_state(self, caller: Caller, approval_id: str) -> ApprovalState:
        return await self.store.aread(lambda tx: resume.state_for(tx, caller, approval_id))

    async def close(self) -> None:
        """Let the calls in flight finish and be recorded, and then stop the tools."""
        await self._limiter.drain()
        closing = (
            self.adapters.close(),
            self.dispatcher.close(),
            start_in_thread(self.provider.close),
        )
        await asyncio.gather(*closing, self._recorder.close())
