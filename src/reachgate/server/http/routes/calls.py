"""Routes for calls: reach, or admit and complete for a caller that runs the tool itself."""

from dataclasses import dataclass
from typing import Annotated, Any

import pydantic_core
from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from reachgate.adapters.threads import in_thread
from reachgate.admin import callers
from reachgate.admin.actor import Actor
from reachgate.base.enums import Reason, Status
from reachgate.base.errors import Misuse
from reachgate.base.large_values import is_small, json_pieces
from reachgate.base.paths import MAX_PATH_LENGTH
from reachgate.base.text import visible
from reachgate.base.values import MAX_BYTES
from reachgate.formats import overflow
from reachgate.formats.providers import FORMATS
from reachgate.formats.turns import ToolCall
from reachgate.gateway.outcome import Outcome
from reachgate.gateway.run import Run
from reachgate.gateway.transport import Caller, CallRequest, Report
from reachgate.gateway.turns import search_tools
from reachgate.policy.offers import Offer
from reachgate.server.http import integers
from reachgate.server.http.errors import ErrorBody, retry_header
from reachgate.server.http.fields import ApiRoute, Body, header_fields
from reachgate.server.http.state import ActorDep, StateDep, app_state, identity_in

router = APIRouter(prefix="/api/v1", tags=["Calls"], route_class=ApiRoute)

_BY_STATUS = {Status.DONE: 200, Status.PENDING: 202, Status.FAILED: 502, Status.UNKNOWN: 504}
_BY_REASON = {
    Reason.INVALID_ARGUMENTS: 422,
    Reason.RATE_LIMITED: 429,
    Reason.BUDGET_EXHAUSTED: 429,
    Reason.STORE_UNAVAILABLE: 503,
}
_STATUS_DESCRIPTIONS = {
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
    "X-Reach-Folders": "A hook's folders, joined by %00. Their repositories' rules apply too.",
    integers.HEADER: "`number` gets integers beyond 2^53 as numbers, and not as text.",
    "Idempotency-Key": "A repeat under the same key returns the first outcome.",
}


@dataclass
class TicketBody:
    """An admitted call. Run the tool with these checked arguments, then complete the call."""

    request_id: str
    arguments: dict[str, Any]


class CompletionBody(Body):
    """How an admitted call ended."""

    result: Any = None
    error: str | None = Field(None, description="Set if it failed.")
    unknown: bool = Field(False, description="It was cut off, and may have happened.")
    arguments: dict[str, Any] | None = Field(
        None, description="The ticket's arguments, so that secret ones can be masked."
    )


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


def _responses(*, admits: bool = False) -> dict[int | str, Any]:
    responses: dict[int | str, Any] = {
        code: {"model": Outcome if code < 300 else Outcome | ErrorBody, "description": meaning}
        for code, meaning in _STATUS_DESCRIPTIONS.items()
    }
    if admits:
        responses[201] = {"model": TicketBody, "description": "Admitted: run the tool."}
    return responses


def _openapi_options(*, in_path: bool, admits: bool = False) -> dict[str, Any]:
    """The OpenAPI description of a route that reads its request itself.

    The gateway checks the arguments and records a denial. FastAPI's checks would leave no record.
    """
    named, *others = _headers(*_HEADERS)
    if in_path:
        named |= {"name": "operation", "in": "path"}
    arguments = {"application/json": {"schema": {"type": "object"}}}
    return {
        "responses": _responses(admits=admits),
        "openapi_extra": {
            "parameters": [named, *others],
            "requestBody": {"description": "The arguments.", "content": arguments},
        },
    }


_CALLER_HEADERS = {"parameters": _headers("X-Agent-ID", "X-Reach-Run")}
_FORMAT_NAMES: dict[str, Any] = {"enum": list(FORMATS)}


@router.post("/reach/{operation:path}", **_openapi_options(in_path=True))
@router.post("/reach", name="reach_by_header", **_openapi_options(in_path=False))
async def reach(request: Request) -> Response:
    """Decide a call, run it if it is allowed, and record both."""
    return await _run(request, await _call_request(request))


@router.post("/admit/{operation:path}", **_openapi_options(in_path=True, admits=True))
@router.post("/admit", name="admit_by_header", **_openapi_options(in_path=False, admits=True))
async def admit(request: Request) -> Response:
    """Decide and record a call that the caller will run itself. Run it only on 201."""
    return await _admit(request, await _call_request(request))


@router.post("/approvals/{approval_id}/call", responses=_responses(), openapi_extra=_CALLER_HEADERS)
async def call_approved(approval_id: str, request: Request, actor: ActorDep) -> Response:
    """Run a held call as it was approved, once. A repeat returns the first outcome."""
    return await _run(request, await _resuming(request, actor, approval_id))


@router.post(
    "/approvals/{approval_id}/admit",
    responses=_responses(admits=True),
    openapi_extra=_CALLER_HEADERS,
)
async def admit_approved(approval_id: str, request: Request, actor: ActorDep) -> Response:
    """Admit a held call that the caller will run itself. Only one request gets 201."""
    return await _admit(request, await _resuming(request, actor, approval_id))


@router.post("/complete/{request_id}", response_model=Outcome, openapi_extra=_CALLER_HEADERS)
async def complete(
    request_id: str, body: CompletionBody, request: Request, state: StateDep, actor: ActorDep
) -> Response:
    """Record how an admitted call ended. Only a host's report feeds `from` and `after`."""
    headers = header_fields(request.scope)
    caller = await callers.caller_of_ticket(
        actor, request_id, headers.get("run"), headers.get("agent")
    )
    report = Report(body.result, body.error, body.unknown, actor.is_host, body.arguments)
    outcome = await state.pipeline.complete(caller, request_id, report)
    return await _json(request, caller, outcome.fields())


@router.get("/tools", openapi_extra=_CALLER_HEADERS)
async def tools(
    request: Request,
    state: StateDep,
    actor: ActorDep,
    format: Annotated[
        str | None, Query(description="A provider's format.", json_schema_extra=_FORMAT_NAMES)
    ] = None,
) -> list[Offer] | list[dict[str, Any]]:
    """The operations that this key's agent could be allowed, with their conditions."""
    headers = header_fields(request.scope)
    caller = await callers.checked_caller(actor, headers.get("run"), headers.get("agent"))
    run = Run(state.pipeline, caller, caller.run_id or "")
    return await (run.aoffers() if format is None else run.atools(format))


async def _run(request: Request, call: CallRequest) -> Response:
    pipeline = app_state(request.scope).pipeline
    if call.operation == overflow.FIND and call.claimed_agent is None:
        outcome = await search_tools(pipeline, call.caller, call.arguments)
    else:
        outcome = await pipeline.call(call)
    return await _outcome_response(request, call.caller, outcome)


async def _admit(request: Request, call: CallRequest) -> Response:
    ticket = await app_state(request.scope).pipeline.admit(call)
    if ticket.outcome:
        return await _outcome_response(request, call.caller, ticket.outcome)
    fields = vars(TicketBody(ticket.request_id, dict(ticket.arguments)))
    return await _json(request, call.caller, fields, 201)


async def _resuming(request: Request, actor: Actor, approval_id: str) -> CallRequest:
    headers = header_fields(request.scope)
    caller = await callers.checked_caller(actor, headers.get("run"), headers.get("agent"))
    return CallRequest(caller, "", approval_id=visible(approval_id), by_agent=not actor.is_host)


async def _call_request(request: Request) -> CallRequest:
    scope = request.scope
    headers = header_fields(scope)
    actor = Actor(app_state(scope).deployment, identity_in(scope))
    caller = await callers.caller_in(actor, headers.get("run"))
    operation = request.path_params.get("operation") or headers.get("operation")
    if operation is None or headers.get("operation", operation) != operation:
        raise Misuse("Name one operation: in the path, or in X-Reach-Resource.")
    claim_matches = headers.get("agent", caller.agent_id) == caller.agent_id
    call = ToolCall(None, operation, (await request.body()).decode("utf-8-sig", "surrogateescape"))
    if operation == overflow.CALL:
        call = await in_thread(overflow.unwrapped, call)
    return CallRequest(
        caller,
        call.name,
        call.arguments,
        headers.get("action"),
        headers.get("idempotency_key") if claim_matches else None,
        headers.get("prompted_by"),
        folders=_folders(headers.get("folders", "")),
        claimed_agent=None if claim_matches else headers["agent"],
        by_agent=not actor.is_host,
    )


def _folders(header: str) -> list[str]:
    folders = header.split("\0") if header else []
    if len(folders) > 2 or any(len(f) > MAX_PATH_LENGTH or f[:1] != "/" for f in folders):
        raise Misuse("X-Reach-Folders takes one or two full paths.")
    return folders


async def _outcome_response(request: Request, caller: Caller, outcome: Outcome) -> Response:
    code = _BY_STATUS.get(outcome.status) or _BY_REASON.get(outcome.reason, 403)
    if code == 422 and len(await request.body()) > MAX_BYTES:
        code = 413
    fields = outcome.fields()
    if code != 200:
        fields["detail"] = outcome.message
    return await _json(
        request, caller, fields, code, retry_header(5 if code == 503 else outcome.retry_after)
    )


async def _json(
    request: Request,
    caller: Caller,
    fields: dict[str, Any],
    code: int = 200,
    headers: dict[str, str] | None = None,
) -> Response:
    """A JSON response. A large result or argument is encoded off the event loop."""
    if is_small((fields.get("result"), fields.get("arguments"))):
        body = pydantic_core.to_json(fields)
    else:
        pipeline = app_state(request.scope).pipeline
        body = await pipeline.work_on_result(
            caller.agent_id, fields, lambda: b"".join(map(str.encode, json_pieces(fields)))
        )
    return Response(body, code, headers, "application/json")
