"""The transport of a connected gateway: calls as HTTP requests."""

import contextlib
import dataclasses
import hashlib
from collections.abc import Mapping
from typing import Any

from reachgate.admin.hosting import KeyIdentity
from reachgate.base.enums import Reason, Status
from reachgate.base.errors import Misuse, NotFound, NotPermitted, Refused, StoreUnavailable
from reachgate.base.forks import reset_after_fork
from reachgate.base.text import clip, well_formed
from reachgate.base.tool_results import as_json_values
from reachgate.base.values import plain
from reachgate.client.http import (
    ApiClient,
    RequestTooLarge,
    Throttled,
    Unanswered,
    WrongKey,
    escaped,
    parsed,
)
from reachgate.gateway.outcome import Outcome, Ticket
from reachgate.gateway.runtime.concurrency import ConcurrencyLimiter
from reachgate.gateway.runtime.loop import LoopThread
from reachgate.gateway.transport import Caller, CallRequest, Report
from reachgate.policy.approvals import ApprovalState
from reachgate.policy.arguments.normalise import read_arguments
from reachgate.policy.offers import Offer
from reachgate.project.project import run_inputs
from reachgate.store.tables.keys import KeyKind

_MAX_KEY_LENGTH = 2000
_NOT_DECIDED = (StoreUnavailable, WrongKey, RequestTooLarge)
"""The errors that a call returns as an outcome."""


class HttpTransport:
    """A `Transport` to a server. A call always has an outcome, and is never sent twice."""

    def __init__(self, client: ApiClient, loop_thread: LoopThread) -> None:
        self.client = client
        self.loop_thread = loop_thread
        self._identity: KeyIdentity | None = None
        self._in_flight = ConcurrencyLimiter()
        reset_after_fork(self, HttpTransport._after_fork)

    def _after_fork(self) -> None:
        self._in_flight = ConcurrencyLimiter()  # Calls in flight end in the parent.

    async def identity(self) -> KeyIdentity:
        if self._identity is None:
            found = await self.client.send("GET", "/whoami")
            fields = {name: parsed(object, found, name) for name in KeyIdentity._fields}
            self._identity = parsed(KeyIdentity, fields)
        return self._identity

    async def enter(self, caller: Caller) -> str | None:
        """Open a host's run, and return its id. Any other key brings its own run."""
        identity = await self.identity()
        if identity.kind is KeyKind.HOST:
            body = {
                "agent": caller.agent_id,
                "request": next(iter(caller.request), None),
                "context": caller.context,
                "user": caller.user and caller.user.fields(),
                "run_id": caller.run_id,
                "standing": caller.run_id is None,
                "key": False,
            }
            return parsed(str, await self.client.send("POST", "/runs", body), "run_id")
        if caller.request or caller.context or caller.user:
            raise NotPermitted("Only a host's key can give a run its request, context or user.")
        return identity.run_id

    async def call(self, request: CallRequest) -> Outcome:
        try:
            with self._in_flight.counted():
                return parsed(Outcome, await self._send_call("/reach", request))
        except _NOT_DECIDED as error:
            if isinstance(error, Unanswered) and error.may_have_arrived:
                return _unknown(request, error)
            return _refused(request, error)

    async def admit(self, request: CallRequest) -> Ticket:
        try:
            answer = await self._send_call("/admit", request)
            id = parsed(str, answer, "request_id")
            if "status" in answer:
                return Ticket(id, outcome=parsed(Outcome, answer))
            return Ticket(id, parsed(dict[str, Any], answer, "arguments"))
        except _NOT_DECIDED as error:  # Whatever the server did, the caller runs nothing.
            return Ticket("", outcome=_refused(request, error))

    async def complete(self, caller: Caller, request_id: str, report: Report) -> Outcome:
        is_host = (await self.identity()).kind is KeyKind.HOST
        headers = {"X-Agent-ID": caller.agent_id, "X-Reach-Run": caller.run_id if is_host else None}

        async def send(result: Any) -> Outcome:
            error = report.error and well_formed(report.error)
            body = {"error": error, "unknown": report.unknown, "arguments": report.arguments}
            path = f"/complete/{escaped(request_id)}"
            answer = await self.client.send(
                "POST", path, {**body, "result": result}, headers=headers
            )
            return parsed(Outcome, answer)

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
        return parsed(list[Offer], await self._send_in_run(caller, "GET", "/tools"))

    async def add_request(self, caller: Caller, text: str) -> None:
        message = "".join(run_inputs(str(text), None)[0])
        await self._send_in_run(caller, "POST", "/runs/{}/events", {"request": message})

    async def add_event(self, caller: Caller, content: Mapping[str, Any], tokens: int) -> str:
        try:
            event = {"model": as_json_values(content), "tokens": max(0, tokens)}
        except ValueError as error:
            raise Misuse(f"The event cannot be stored: {error}.") from None
        answer = await self._send_in_run(caller, "POST", "/runs/{}/events", event)
        return parsed(str, answer, "event_id")

    async def approval_state(self, caller: Caller, approval_id: str) -> ApprovalState:
        try:
            path = f"/approvals/{escaped(approval_id)}/state"
            return parsed(ApprovalState, await self._send_in_run(caller, "GET", path), "state")
        except _NOT_DECIDED:  # A caller that waits for an approver also waits out a restart.
            return ApprovalState.PENDING

    async def close(self) -> None:
        await self._in_flight.drain()
        await self.client.close()

    async def _send_call(self, path: str, request: CallRequest) -> Any:
        if request.approval_id:
            step = "call" if path == "/reach" else "admit"
            path = f"/approvals/{escaped(request.approval_id)}/{step}"
            return await self._send_in_run(request.caller, "POST", path, has_outcome=True)
        headers = {
            "X-Reach-Resource": request.operation[:1000],
            "X-Reach-Action": request.action and request.action[:1000],
            "X-Reach-Prompted-By": request.prompted_by,
            "X-Reach-Folders": "\0".join(request.folders) or None,
            "Idempotency-Key": _short_key(request.idempotency_key),
        }
        try:
            arguments, problem = _sendable(request.arguments), None
        except Refused as error:  # Something is sent all the same, to be refused and recorded.
            arguments, problem = "unsendable", str(error)
        body = arguments.encode() if isinstance(arguments, str) else arguments
        answer = await self._send_in_run(
            request.caller, "POST", path, body, headers, has_outcome=True
        )
        if problem and answer.get("reason") == Reason.INVALID_ARGUMENTS:
            answer["message"] = f"invalid arguments for {answer.get('operation')}: {problem}"
        return answer

    async def _send_in_run(
        self,
        caller: Caller,
        method: str,
        path: str,
        body: Any = None,
        headers: Mapping[str, str | None] | None = None,
        *,
        has_outcome: bool = False,
    ) -> Any:
        """Send a request in the caller's run. `{}` in the path stands for the run's id."""

        async def send(run_id: str | None) -> Any:
            all_headers = {**(headers or {}), "X-Agent-ID": caller.agent_id, "X-Reach-Run": run_id}
            run_path = path.format(escaped(run_id or "current"))
            return await self.client.send(
                method, run_path, body, headers=all_headers, has_outcome=has_outcome
            )

        if run_id := await self._run_of(caller, opening=False):
            try:
                return await send(run_id)
            except NotFound:  # The server was unavailable when the run began.
                run_id = await self._run_of(caller, opening=True)
        return await send(run_id)

    async def _run_of(self, caller: Caller, *, opening: bool) -> str | None:
        try:
            if caller.run_id and not opening and (await self.identity()).kind is KeyKind.HOST:
                return caller.run_id
            return await self.enter(caller)
        except Unanswered as error:
            error.may_have_arrived = False  # The call itself has not been sent.
            raise


def _sendable(arguments: object) -> Any:
    """The arguments as JSON values or text. Raises Refused, in the gateway's own words."""
    if isinstance(arguments, str):
        with contextlib.suppress(ValueError):
            return plain(arguments)  # The server reads the text, as it does any other client's.
    return read_arguments(arguments)


def _short_key(key: str | None) -> str | None:
    """An idempotency key, or its digest if it would not fit in a header."""
    return hashlib.sha256(key.encode()).hexdigest() if key and len(key) > _MAX_KEY_LENGTH else key


def _unknown(request: CallRequest, error: Exception) -> Outcome:
    name = clip(request.operation, 200)
    message = (
        f"{name} may or may not have happened: the gateway at {error}. Do not repeat it. "
        "Check, or tell the user."
    )
    run_id = request.caller.run_id or ""
    return Outcome(Status.UNKNOWN, Reason.STORE_UNAVAILABLE, message, run_id=run_id, operation=name)


def _refused(request: CallRequest, error: Exception) -> Outcome:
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
        run_id=request.caller.run_id or "",
        operation=clip(request.operation, 200),
        retry_after=1.0 if isinstance(error, Throttled) else None,
    )
