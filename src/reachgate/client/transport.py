"""The `Door` of a gateway across the network."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

from pydantic import TypeAdapter

from reachgate.base.enums import Reason, Status
from reachgate.base.errors import Misuse, NotFound, NotPermitted, StoreUnavailable
from reachgate.base.forks import reset_after_fork
from reachgate.base.text import clip, well_formed
from reachgate.base.values import plain
from reachgate.client.http import (
    ApiClient,
    RequestTooLarge,
    Throttled,
    Unanswered,
    WrongKey,
    escaped,
)
from reachgate.gateway.outcome import Outcome, Ticket
from reachgate.gateway.pipeline.record import as_json_values
from reachgate.gateway.runtime.concurrency import ConcurrencyLimiter
from reachgate.gateway.runtime.loop import LoopThread
from reachgate.gateway.transport import Caller, CallRequest, Report
from reachgate.policy.approvals import ApprovalState
from reachgate.policy.offers import Offer
from reachgate.store.tables.keys import KeyKind

T = TypeVar("T")
_adapter: Callable[[Any], TypeAdapter[Any]] = functools.cache(TypeAdapter)
_TURNED_AWAY = (StoreUnavailable, WrongKey, RequestTooLarge)


def loaded(kind: type[T], answer: Any) -> T:
    value: T = _adapter(kind).validate_python(answer)
    return value


class KeyIdentity(NamedTuple):
    """Whom a key stands for."""

    kind: KeyKind
    name: str
    run_id: str | None


class HttpTransport:
    def __init__(self, link: ApiClient, loop_thread: LoopThread) -> None:
        self.link = link
        self.loop_thread = loop_thread
        self._holder: KeyIdentity | None = None
        self._traffic = ConcurrencyLimiter()
        reset_after_fork(self, HttpTransport._after_fork)

    def _after_fork(self) -> None:
        self._traffic = ConcurrencyLimiter()  # Calls in flight end in the parent.

    async def holder(self) -> KeyIdentity:
        if self._holder is None:
            found = await self.link.send("GET", "/whoami")
            self._holder = KeyIdentity(KeyKind(found["kind"]), found["name"], found["run_id"])
        return self._holder

    async def enter(self, caller: Caller) -> str | None:
        """Have a host's run opened, and return its id. Any other key brings its own run."""
        holder = await self.holder()
        if holder.kind is KeyKind.HOST:
            opening = {
                "agent": caller.agent_id,
                "request": next(iter(caller.request), None),
                "context": caller.context,
                "run_id": caller.run_id,
                "standing": caller.run_id is None,
                "key": False,
            }
            return str((await self.link.send("POST", "/runs", opening))["run_id"])
        if caller.request or caller.context:
            raise NotPermitted("Only a host's key can give a run its request or its context.")
        return holder.run_id

    async def call(self, intent: CallRequest) -> Outcome:
        try:
            with self._traffic.counted():
                return loaded(Outcome, await self._attempt("/reach", intent))
        except _TURNED_AWAY as error:
            if isinstance(error, Unanswered) and error.may_have_arrived:
                return _unknown(intent, error)
            return _refused(intent, error)

    async def admit(self, intent: CallRequest) -> Ticket:
        try:
            answer = await self._attempt("/admit", intent)
        except _TURNED_AWAY as error:  # Whatever the server did, the caller runs nothing.
            return Ticket("", outcome=_refused(intent, error))
        if "status" in answer:
            return Ticket(answer["request_id"], outcome=loaded(Outcome, answer))
        return Ticket(answer["request_id"], answer["arguments"])

    async def complete(self, caller: Caller, request_id: str, report: Report) -> Outcome:
        is_host = (await self.holder()).kind is KeyKind.HOST
        headers = {"X-Agent-ID": caller.agent_id, "X-Reach-Run": caller.run_id if is_host else None}

        async def send(result: Any) -> Outcome:
            error = report.error and well_formed(report.error)
            body = {"error": error, "unknown": report.unknown, "arguments": report.arguments}
            path = f"/complete/{escaped(request_id)}"
            answer = await self.link.send("POST", path, {**body, "result": result}, headers=headers)
            return loaded(Outcome, answer)

        try:
            result = as_json_values(report.result)
        except ValueError as error:
            cause = str(error)
        else:
            try:
                return await send(result)
            except RequestTooLarge:
                cause = "it is larger than the server takes"
        outcome = await send(None)  # It has happened all the same, and must be recorded.
        message = f"The result of {outcome.operation} cannot be passed on: {cause}."
        return dataclasses.replace(outcome, message=outcome.message or message)

    async def offers(self, caller: Caller) -> list[Offer]:
        return loaded(list[Offer], await self._in_run(caller, "GET", "/tools"))

    async def add_request(self, caller: Caller, text: str) -> None:
        await self._in_run(caller, "POST", "/runs/{}/events", {"request": str(text)})

    async def add_event(self, caller: Caller, content: Mapping[str, Any], tokens: int) -> str:
        try:
            event = {"model": as_json_values(content), "tokens": max(0, tokens)}
        except ValueError as error:
            raise Misuse(f"The event cannot be stored: {error}.") from None
        return str((await self._in_run(caller, "POST", "/runs/{}/events", event))["event_id"])

    async def approval_state(self, caller: Caller, approval_id: str) -> ApprovalState:
        try:
            answer = await self.link.send("GET", f"/approvals/{escaped(approval_id)}/state")
        except _TURNED_AWAY:  # One who waits for a person can wait out a restart too.
            return ApprovalState.PENDING
        return ApprovalState(answer["state"])

    async def close(self) -> None:
        await self._traffic.drain()
        await self.link.close()

    async def _attempt(self, path: str, intent: CallRequest) -> Any:
        headers = {
            "X-Reach-Resource": intent.operation[:1000],
            "X-Reach-Action": intent.action,
            "X-Reach-Prompted-By": intent.prompted_by,
            "Idempotency-Key": intent.idempotency_key,
        }
        try:
            arguments, fault = plain(intent.arguments), None
        except ValueError as error:  # Something is sent all the same, to be refused and recorded.
            arguments, fault = "unsendable", f"invalid arguments: they are {error}."
        body = arguments.encode() if isinstance(arguments, str) else arguments
        answer = await self._in_run(intent.caller, "POST", path, body, headers, has_outcome=True)
        if fault and answer.get("reason") == Reason.INVALID_ARGUMENTS:
            answer["message"] = fault
        return answer

    async def _in_run(
        self,
        caller: Caller,
        method: str,
        path: str,
        body: Any = None,
        headers: Mapping[str, str | None] | None = None,
        *,
        has_outcome: bool = False,
    ) -> Any:
        """`{}` in the path stands for the run."""

        async def send(run_id: str | None) -> Any:
            said = {**(headers or {}), "X-Agent-ID": caller.agent_id, "X-Reach-Run": run_id}
            place = path.format(escaped(run_id or "current"))
            return await self.link.send(method, place, body, headers=said, has_outcome=has_outcome)

        if run_id := await self._run_of(caller, opening=False):
            try:
                return await send(run_id)
            except NotFound:  # The server was away when the run began.
                run_id = await self._run_of(caller, opening=True)
        return await send(run_id)

    async def _run_of(self, caller: Caller, *, opening: bool) -> str | None:
        try:
            if caller.run_id and not opening and (await self.holder()).kind is KeyKind.HOST:
                return caller.run_id
            return await self.enter(caller)
        except Unanswered as error:
            error.may_have_arrived = False  # The call itself has not been sent.
            raise


def _unknown(intent: CallRequest, error: Exception) -> Outcome:
    name = clip(intent.operation, 200)
    message = (
        f"{name} may or may not have happened: the gateway at {error}. Do not repeat it. "
        "Check, or tell the user."
    )
    run_id = intent.caller.run_id or ""
    return Outcome(Status.UNKNOWN, Reason.STORE_UNAVAILABLE, message, run_id=run_id, operation=name)


def _refused(intent: CallRequest, error: Exception) -> Outcome:
    reason, message = Reason.STORE_UNAVAILABLE, str(error)
    if isinstance(error, Unanswered):
        message = f"gateway unavailable: {error}, so the call did not run. Retry later."
    elif isinstance(error, WrongKey):
        reason, message = Reason.UNKNOWN_AGENT, f"permission denied: {error} Tell the user."
    elif isinstance(error, RequestTooLarge):
        reason = Reason.INVALID_ARGUMENTS
    elif isinstance(error, Throttled):
        reason = Reason.RATE_LIMITED
    return Outcome(
        Status.DENIED,
        reason,
        message,
        run_id=intent.caller.run_id or "",
        operation=clip(intent.operation, 200),
        retry_after=1.0 if isinstance(error, Throttled) else None,
    )
