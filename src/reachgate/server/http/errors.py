"""Turning an error into an HTTP response: a status, and a `detail` in words."""

import logging
import math
from collections.abc import Callable, Mapping
from typing import Any

from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

from reachgate.admin.models import WrongStore
from reachgate.base.enums import Reason, Status
from reachgate.base.errors import EventsGone, Misuse, NotFound, NotPermitted, StoreUnavailable
from reachgate.base.masking import Mask
from reachgate.base.phrases import phrase
from reachgate.base.text import clip, well_formed
from reachgate.gateway.outcome import Outcome
from reachgate.project.problems import ProjectError

log = logging.getLogger("reachgate")


class ErrorBody(BaseModel):
    """Why a request was not carried out."""

    detail: str


class Rejection(HTTPException):
    """The server rejects a request before the policy sees it."""

    def __init__(self, status: int, detail: str, *, retry_after: float | None = None) -> None:
        super().__init__(status, detail, retry_header(retry_after))


class Unauthenticated(Rejection):
    def __init__(self, detail: str) -> None:
        super().__init__(401, detail)


EXPECTED = (HTTPException, RequestValidationError, Misuse, ProjectError, StoreUnavailable)
_CLEARER_DETAILS = {
    "Not Found": "There is no such route: /docs lists them. A server's address has no /api/v1 or "
    "/mcp in it.",
    "Method Not Allowed": "This route does not take that method: /docs says which it does.",
}
_MISUSE_STATUSES = ((NotFound, 404), (NotPermitted, 403), (EventsGone, 410))


def retry_header(seconds: float | None) -> dict[str, str]:
    return {} if seconds is None else {"Retry-After": str(max(1, math.ceil(seconds)))}


def answer(error: Exception, mask: Mask, words: Callable[[str], str] = str) -> JSONResponse:
    """The response for an error. If it is not `EXPECTED`, its cause goes only to the log.

    `words` translates a phrase.
    """

    def shown(text: str) -> str:
        return mask.text(well_formed(words(text)))

    more: dict[str, Any] = {}
    headers: Mapping[str, str] | None = None
    if isinstance(error, HTTPException) and isinstance(error.__cause__, UnicodeDecodeError):
        status, detail = 422, "The body is not UTF-8. Send it as UTF-8."
    elif isinstance(error, HTTPException):
        status, headers = error.status_code, error.headers
        detail = _CLEARER_DETAILS.get(error.detail, str(error.detail))
    elif isinstance(error, RequestValidationError):
        status, detail = 422, " ".join(map(_describe_problem, error.errors()[:5]))
    elif isinstance(error, StoreUnavailable | WrongStore):
        log.error("The store is unavailable: %s", error)
        status, headers = 503, retry_header(5)
        detail = phrase("store unavailable: nothing was done. Retry later.")
        more = Outcome(Status.DENIED, Reason.STORE_UNAVAILABLE, detail).fields()
    elif isinstance(error, Misuse | ProjectError):
        statuses = (code for kind, code in _MISUSE_STATUSES if isinstance(error, kind))
        status, detail = next(statuses, 422), str(error)
        if isinstance(error, ProjectError):
            more["problems"] = [
                {
                    **problem._asdict(),
                    "file": shown(problem.file),
                    "message": shown(problem.message),
                }
                for problem in error.problems
            ]
    else:
        log.error("A request failed.", exc_info=error)
        status, detail = (
            500,
            phrase("The server failed. Its log says why, under this X-Request-ID."),
        )
    return JSONResponse({**more, "detail": shown(detail)}, status, headers)


def _describe_problem(error: Mapping[str, Any]) -> str:
    """Describe a validation error, without the value that was sent: that may be huge or secret."""
    if error["type"] == "json_invalid":
        return f"The body is not JSON: {error['ctx']['error']}, at character {error['loc'][-1]}."
    place = clip(".".join(map(str, error["loc"])))
    return f"{place}: {clip(error['msg'].removeprefix('Value error, '), 300).rstrip('.')}."
