"""Answering a model's turn, through any transport: each call on its own, and all at once."""

import asyncio
import json
import logging
from collections.abc import Coroutine, Iterable, Mapping
from datetime import UTC, datetime
from typing import Any, TypeVar

from reachgate.adapters.threads import in_thread
from reachgate.base.enums import Reason, Status
from reachgate.base.errors import Misuse, Refused, StoreUnavailable
from reachgate.base.text import well_formed
from reachgate.base.units import show_timestamp
from reachgate.base.values import Json
from reachgate.formats import overflow
from reachgate.formats.turns import Tool, Turn, tool_from_offer
from reachgate.gateway.outcome import Outcome
from reachgate.gateway.transport import Caller, Transport

log = logging.getLogger("reachgate")

T = TypeVar("T")


def reply_body(outcome: Outcome) -> Json:
    """The reply to the model. The result comes last, so that cutting it loses nothing else."""
    now = show_timestamp(datetime.now(UTC), "milliseconds")
    body: Json = {"status": outcome.status.value, "request_id": outcome.request_id, "time": now}
    if outcome.approval_id and outcome.status is Status.PENDING:
        body["approval_id"] = outcome.approval_id
    if outcome.message:
        body["message"] = outcome.message
    if outcome.result is not None or outcome.status is Status.DONE:
        body["result"] = outcome.result
    return body


async def search_tools(transport: Transport, caller: Caller, arguments: Any) -> Outcome:
    """Answer a model's search for tools. Like a listing, it runs and records nothing."""
    try:
        offers = await transport.offers(caller)
    except Refused as error:
        return Outcome(Status.DENIED, error.reason, error.message)
    except StoreUnavailable as error:
        return Outcome(Status.DENIED, Reason.STORE_UNAVAILABLE, f"gateway unavailable: {error}")
    return await search_among(map(tool_from_offer, offers), arguments)


async def search_among(tools: Iterable[Tool], arguments: Any) -> Outcome:
    try:
        found = await in_thread(lambda: overflow.search(list(tools), arguments))
    except Refused as error:
        return Outcome(Status.DENIED, error.reason, error.message)
    return Outcome(Status.DONE, Reason.ALLOWED, result=found)


def mark_cut_off(arguments: Any) -> str:
    """Make the arguments of an unfinished call invalid JSON, so that it is refused and recorded.

    Half a call can be valid, and would otherwise run with defaults for the rest.
    """
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, default=str)
    return f"{text} [cut off]"


def turn_content(turn: Turn) -> Json:
    said = {"text": turn.text, "reasoning": turn.reasoning}
    return {key: well_formed(text) for key, text in said.items() if text}


async def store_turn(
    transport: Transport, caller: Caller, turn: Turn, prompt: Mapping[str, str] | None = None
) -> str | None:
    """Store a turn's words and tokens. Returns the event's id, or None if none was stored.

    `prompt` has the `instructions` and `input` that the model was given.
    """
    content = {key: well_formed(text) for key, text in (prompt or {}).items() if text}
    content |= turn_content(turn)
    if not content and not turn.tokens:
        return None
    calls = [{"name": call.name, "arguments": call.arguments} for call in turn.calls]
    try:
        try:
            return await transport.add_event(caller, {**content, "calls": calls}, turn.tokens)
        except Misuse:  # Without its calls, the secrets in its words cannot be told.
            return await transport.add_event(caller, {}, turn.tokens)
    except (Misuse, StoreUnavailable) as error:  # Each call still needs its answer.
        log.warning("A model's turn was not stored: %s", type(error).__name__)
        return None


async def gather_or_cancel(work: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Like `asyncio.gather`. If one raises or the caller leaves, cancel and await the rest."""
    tasks = [asyncio.create_task(one) for one in work]
    try:
        for next_one in asyncio.as_completed(tasks):
            await next_one
        return [task.result() for task in tasks]
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
