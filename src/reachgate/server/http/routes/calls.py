"""Calls: reach, or admit and complete for a caller that runs the tool itself."""

from dataclasses import dataclass
from typing import Any

import pydantic_core
from fastapi import APIRouter, Request, Response
from pydantic import Field

from reachgate.base.enums import Reason, Status
from reachgate.base.errors import Misuse
from reachgate.base.values import MAX_BYTES
from reachgate.gateway.outcome import Outcome
from reachgate.gateway.transport import Caller, CallRequest, Report
from reachgate.policy.offers import Offer
from reachgate.server.auth.callers import caller_as_stated, caller_in, require_own_ticket, stated
from reachgate.server.http.errors import ErrorBody, retry_header
from reachgate.server.http.fields import ApiRoute, Body, Entries
from reachgate.server.http.state import AccessDep, StateDep, app_state, identity_in
from reachgate.store import calls

router = APIRouter(prefix="/api/v1", tags=["Calls"], route_class=ApiRoute)

_BY_STATUS = {Status.DONE: 200, Status.PENDING: 202, Status.FAILED: 502, Status.UNKNOWN: 504}
_BY_REASON = {
    Reason.INVALID_ARGUMENTS: 422,
    Reason.RATE_LIMITED: 429,
    Reason.BUDGET_EXHAUSTED: 429,
    Reason.STORE_UNAVAILABLE: 503,
}
_MEANINGS = {
    200: "Done.",
    202: "Held for a person's approval. Make the same call again later.",
    403: "Denied.",
    413: "Too large.",
    422: "Invalid arguments.",
    429: "Over a limit. See Retry-After.",
    502: "The tool failed.",
    504: "It may or may not have happened. Do not repeat it.",
}
_HEADERS = {
    "X-Reach-Resource": "The operation.",
    "X-Agent-ID": "A claim, which must match the key.",
    "X-Reach-Run": "With a host's key: the run to act in. With any other, a claim.",
    "X-Reach-Action": "A claim, which must match the registry: read, write or execute.",
    "X-Reach-Prompted-By": "The event in which the model asked for this call, for replay.",
    "Idempotency-Key": "A repeat under the same key returns the first outcome.",
}


@dataclass
class TicketBody:
    """Run the tool with these arguments, which are the ones that were checked. Then complete."""

    request_id: str
    arguments: dict[str, Any]


class CompletionBody(Body):
    """How an admitted call ended."""

    result: Any = None
    error: str | None = Field(None, description="Set if it failed.")
    unknown: bool = Field(False, description="It was cut off, and may have happened.")
    arguments: Entries | None = Field(None, description="The ticket's, to mask secret ones by.")


def _headers(*names: str) -> list[dict[str, Any]]:
    return [
        {
            "name": name,
            "in": "header",
            "description": _HEADERS[name],
            "required": name == "X-Reach-Resource",
            "schema": {"type": "string"},
        }
        for name in names
    ]


def _described(*, in_path: bool, admits: bool = False) -> dict[str, Any]:
    """These routes read the request themselves: the gateway judges the arguments, and records
    the refusal, where FastAPI's own checks would refuse with no record, and cost more."""
    named, *others = _headers(*_HEADERS)
    if in_path:
        named |= {"name": "operation", "in": "path"}
    arguments = {"application/json": {"schema": {"type": "object"}}}
    answers: dict[int, Any] = {
        code: {"model": Outcome if code < 300 else Outcome | ErrorBody, "description": meaning}
        for code, meaning in _MEANINGS.items()
    }
    if admits:
        answers[201] = {"model": TicketBody, "description": "Admitted: run the tool."}
    return {
        "responses": answers,
        "openapi_extra": {
            "parameters": [named, *others],
            "requestBody": {"description": "The arguments.", "content": arguments},
        },
    }


_ACTING = {"parameters": _headers("X-Agent-ID", "X-Reach-Run")}


@router.post("/reach/{operation:path}", **_described(in_path=True))
@router.post("/reach", name="reach_by_header", **_described(in_path=False))
async def reach(request: Request) -> Response:
    """Decide a call, run it if it is allowed, and record both."""
    outcome = await app_state(request.scope).pipeline.call(await _intent(request))
    return _answer(outcome, len(await request.body()))


@router.post("/admit/{operation:path}", **_described(in_path=True, admits=True))
@router.post("/admit", name="admit_by_header", **_described(in_path=False, admits=True))
async def admit(request: Request) -> Response:
    """Decide and record a call that the caller will run itself. Run it only on 201."""
    ticket = await app_state(request.scope).pipeline.admit(await _intent(request))
    if ticket.outcome:
        return _answer(ticket.outcome, len(await request.body()))
    return _json(TicketBody(ticket.request_id, dict(ticket.arguments)), 201)


@router.post("/complete/{request_id}", response_model=Outcome, openapi_extra=_ACTING)
async def complete(
    request_id: str, ending: CompletionBody, request: Request, here: StateDep, asker: AccessDep
) -> Response:
    """Record how an admitted call ended. Only a host's word feeds `from` and `after`."""
    pipeline, said = here.pipeline, stated(request.scope)
    if asker.is_host and "run" not in said:
        call = await pipeline.store.aread(lambda tx: calls.get(tx, request_id))
        caller = Caller(said.get("agent", call.agent_id))
    else:
        caller = await caller_as_stated(pipeline, asker.identity, said)
        if caller.run_id is None:
            await pipeline.store.aread(lambda tx: require_own_ticket(tx, request_id))
    report = Report(ending.result, ending.error, ending.unknown, asker.is_host, ending.arguments)
    return _json(await pipeline.complete(caller, request_id, report))


@router.get("/tools", openapi_extra=_ACTING)
async def tools(request: Request, here: StateDep, asker: AccessDep) -> list[Offer]:
    """The operations that this key's agent could be allowed, and on what terms."""
    caller = await caller_as_stated(here.pipeline, asker.identity, stated(request.scope))
    return await here.pipeline.offers(caller)


async def _intent(request: Request) -> CallRequest:
    scope = request.scope
    said = stated(scope)
    caller = await caller_in(app_state(scope).pipeline, identity_in(scope), said.get("run"))
    operation = request.path_params.get("operation") or said.get("operation")
    if operation is None or said.get("operation", operation) != operation:
        raise Misuse("Name one operation: in the path, or in X-Reach-Resource.")
    is_honest = said.get("agent", caller.agent_id) == caller.agent_id
    return CallRequest(
        caller,
        operation,
        (await request.body()).decode("utf-8-sig", "surrogateescape"),
        said.get("action"),
        said.get("idempotency_key") if is_honest else None,
        said.get("prompted_by"),
        claimed_agent=None if is_honest else said["agent"],
    )


def _answer(outcome: Outcome, sent: int) -> Response:
    code = _BY_STATUS.get(outcome.status) or _BY_REASON.get(outcome.reason, 403)
    if code == 422 and sent > MAX_BYTES:
        code = 413
    fields = outcome.fields()
    if code != 200:
        fields["detail"] = outcome.message
    return _json(fields, code, retry_header(5 if code == 503 else outcome.retry_after))


def _json(value: Any, code: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(pydantic_core.to_json(value), code, headers, "application/json")
