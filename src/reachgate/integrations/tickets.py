"""Admit a call, let a framework run it, and report how it ended."""

import asyncio
import contextlib
import copy
import logging
from collections.abc import Awaitable, Callable, Collection, Iterable
from typing import Any

from reachgate.adapters.errors import Interrupted, ToolError
from reachgate.base.enums import Reason, Status
from reachgate.base.errors import Misuse, StoreUnavailable
from reachgate.base.text import quote, series
from reachgate.base.values import to_json
from reachgate.gateway.outcome import Outcome, Ticket
from reachgate.gateway.run import Arguments, Run
from reachgate.gateway.transport import Report

log = logging.getLogger("reachgate")

Signals = tuple[type[Exception], ...]
"""Exceptions by which a framework pauses or steers its run. They are recorded, and raised on."""


def through(
    run: Run,
    operation: str,
    arguments: Arguments,
    execute: Callable[[dict[str, Any]], Any],
    signals: Signals = (),
) -> Outcome:
    """`execute` gets the checked arguments. Its failure is an outcome, like a refusal."""
    ticket = run.admit(operation, arguments)
    if ticket.outcome:
        return ticket.outcome
    try:
        report = Report(execute(copy.deepcopy(dict(ticket.arguments))))
    except BaseException as error:
        report = _report_of(error, signals)
        if _stops(error, signals):
            with contextlib.suppress(StoreUnavailable):
                run.complete(ticket.request_id, **_keywords(ticket, report))
            raise
    try:
        return run.complete(ticket.request_id, **_keywords(ticket, report))
    except StoreUnavailable:
        return _unrecorded(run, operation, ticket)


async def athrough(
    run: Run,
    operation: str,
    arguments: Arguments,
    execute: Callable[[dict[str, Any]], Awaitable[Any]],
    signals: Signals = (),
) -> Outcome:
    async def complete(report: Report) -> Outcome:
        try:
            return await run.acomplete(ticket.request_id, **_keywords(ticket, report))
        except StoreUnavailable:
            return _unrecorded(run, operation, ticket)

    ticket = await run.aadmit(operation, arguments)
    if ticket.outcome:
        return ticket.outcome
    try:
        report = Report(await execute(copy.deepcopy(dict(ticket.arguments))))
    except BaseException as error:
        report = _report_of(error, signals)
        if _stops(error, signals):
            await asyncio.shield(complete(report))
            raise
    return await asyncio.shield(complete(report))


def shown(outcome: Outcome) -> Any:
    """For the model: a plain success as the tool gave it, and anything else in words."""
    if outcome.status is Status.DONE and not outcome.message:
        return outcome.result
    return as_text(outcome)


def as_text(outcome: Outcome) -> str:
    result = outcome.result
    body = result if isinstance(result, str | None) else to_json(result)
    return "\n\n".join(filter(None, (body, outcome.message)))


def refuse_unstoppable(names: Iterable[str], ungoverned: Collection[str]) -> None:
    """Raises Misuse for tools that run where no call can be stopped, unless the host named them."""
    if unnamed := [name for name in names if name not in ungoverned]:
        raise Misuse(
            f"The gateway cannot stop calls to {series(map(quote, unnamed), 'and')}. Take each "
            f"from the agent, or accept that it is not governed: ungoverned={unnamed!r}."
        )


def _stops(error: BaseException, signals: Signals) -> bool:
    return isinstance(error, signals) or not isinstance(error, Exception)


def _report_of(error: BaseException, signals: Signals) -> Report:
    if isinstance(error, asyncio.CancelledError):
        return Report(error="it was cancelled or timed out", unknown=True)
    unknown = _stops(error, signals) or _lost_touch(error)
    if isinstance(error, ToolError):
        return Report(error.result, str(error), unknown)
    return Report(error=f"{type(error).__name__}: {error}".removesuffix(": "), unknown=unknown)


def _lost_touch(error: BaseException | None) -> bool:
    """Client libraries have timeouts of their own, and frameworks wrap them in other errors."""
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


def _keywords(ticket: Ticket, report: Report) -> dict[str, Any]:
    ending = {"result": report.result, "error": report.error, "unknown": report.unknown}
    return {**ending, "arguments": ticket.arguments}


def _unrecorded(run: Run, operation: str, ticket: Ticket) -> Outcome:
    """Only the gateway can mask a result, so without it the model gets none."""
    log.error("The outcome of %s was lost: the store is unavailable.", ticket.request_id)
    message = f"{operation} ran, but could not be recorded, so its result is withheld."
    reason = Reason.STORE_UNAVAILABLE
    return Outcome(Status.UNKNOWN, reason, message, None, ticket.request_id, run.id, operation)
