"""Admit a call, let a framework run it, and report how it ended."""

import asyncio
import contextlib
import copy
import dataclasses
import logging
from collections.abc import Awaitable, Callable, Collection, Iterable
from contextvars import ContextVar
from typing import Any

from reachgate.adapters.errors import Interrupted, ToolError
from reachgate.base.enums import Reason, Status
from reachgate.base.errors import Misuse, StoreUnavailable
from reachgate.base.text import quote, series
from reachgate.base.values import to_json
from reachgate.formats.images import Image, split_images
from reachgate.gateway.outcome import Outcome, Ticket
from reachgate.gateway.run import Run
from reachgate.gateway.transport import Report

log = logging.getLogger("reachgate")

Signals = tuple[type[Exception], ...]
"""Exceptions that a framework uses to pause or steer its run. They are recorded and re-raised."""

in_tool = ContextVar("in_tool", default=False)
"""Whether the current code runs inside a governed tool."""


def governed_call(
    run: Run,
    operation: str,
    ticket: Ticket,
    execute: Callable[[dict[str, Any]], Any],
    signals: Signals = (),
) -> Outcome:
    """Run `execute` on an admitted call's checked arguments, and return even a failed outcome."""
    if ticket.outcome:
        return ticket.outcome
    entered = in_tool.set(True)
    try:
        report = Report(execute(copy.deepcopy(dict(ticket.arguments))))
    except BaseException as error:
        report = _report_of(error, signals)
        if _must_reraise(error, signals):
            with contextlib.suppress(StoreUnavailable):
                run.complete(ticket.request_id, **_completion_arguments(ticket, report))
            raise
    finally:
        in_tool.reset(entered)
    try:
        return run.complete(ticket.request_id, **_completion_arguments(ticket, report))
    except StoreUnavailable:
        return _unrecorded(run, operation, ticket)


async def agoverned_call(
    run: Run,
    operation: str,
    ticket: Ticket,
    execute: Callable[[dict[str, Any]], Awaitable[Any]],
    signals: Signals = (),
) -> Outcome:
    if ticket.outcome:
        return ticket.outcome
    entered = in_tool.set(True)
    try:
        report = Report(await execute(copy.deepcopy(dict(ticket.arguments))))
    except BaseException as error:
        report = _report_of(error, signals)
        if _must_reraise(error, signals):
            await asyncio.shield(complete(run, operation, ticket, report))
            raise
    finally:
        in_tool.reset(entered)
    return await asyncio.shield(complete(run, operation, ticket, report))


async def complete(run: Run, operation: str, ticket: Ticket, report: Report) -> Outcome:
    """Report how an admitted call ended. If the store is unavailable, the outcome says so."""
    try:
        return await run.acomplete(ticket.request_id, **_completion_arguments(ticket, report))
    except StoreUnavailable:
        return _unrecorded(run, operation, ticket)


def result_for_model(outcome: Outcome) -> Any:
    """Return what the model sees: a plain success unchanged, and any other outcome as text."""
    if outcome.status is Status.DONE and not outcome.message:
        return outcome.result
    return reply_text(outcome)


def without_images(outcome: Outcome) -> tuple[Outcome, list[Image]]:
    """Return a gateway tool's outcome with a note in place of each image, and the images."""
    result, images = split_images(outcome.result)
    return dataclasses.replace(outcome, result=result), images


def reply_text(outcome: Outcome) -> str:
    result = outcome.result
    body = result if isinstance(result, str | None) else to_json(result)
    return "\n\n".join(filter(None, (body, outcome.message)))


def reject_ungovernable(
    names: Iterable[str], ungoverned: Collection[str], fix: str = "Take each from the agent"
) -> None:
    """Raise Misuse for tools whose calls cannot be stopped, unless `ungoverned` names them."""
    if unnamed := [name for name in names if name not in ungoverned]:
        raise Misuse(
            f"The gateway cannot stop calls to {series(map(quote, unnamed), 'and')}. {fix}, "
            f"or accept that it is not governed: ungoverned={unnamed!r}."
        )


def _must_reraise(error: BaseException, signals: Signals) -> bool:
    return isinstance(error, signals) or not isinstance(error, Exception)


def _report_of(error: BaseException, signals: Signals) -> Report:
    if isinstance(error, asyncio.CancelledError):
        return Report(error="it was cancelled or timed out", unknown=True)
    unknown = _must_reraise(error, signals) or _is_connection_error(error)
    if isinstance(error, ToolError):
        return Report(error.result, str(error), unknown)
    return Report(error=f"{type(error).__name__}: {error}".removesuffix(": "), unknown=unknown)


def _is_connection_error(error: BaseException | None) -> bool:
    """Whether the error or one of its causes is a timeout or a lost connection, in any library."""
    for _ in range(10):
        if error is None:
            break
        names = " ".join(kind.__name__ for kind in type(error).__mro__)
        if isinstance(error, Interrupted) or any(
            word in names for word in ("Timeout", "ConnectionError", "TransportError")
        ):
            return True
        error = error.__cause__ or error.__context__
    return False


def _completion_arguments(ticket: Ticket, report: Report) -> dict[str, Any]:
    outcome = {"result": report.result, "error": report.error, "unknown": report.unknown}
    return {**outcome, "arguments": ticket.arguments}


def _unrecorded(run: Run, operation: str, ticket: Ticket) -> Outcome:
    """Return the outcome of an unrecorded call. It has no result, as that could not be masked."""
    log.error("The outcome of %s was lost: the store is unavailable.", ticket.request_id)
    message = f"{operation} ran, but could not be recorded, so its result is withheld."
    reason = Reason.STORE_UNAVAILABLE
    return Outcome(Status.UNKNOWN, reason, message, None, ticket.request_id, run.id, operation)
