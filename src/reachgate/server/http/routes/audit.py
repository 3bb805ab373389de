"""The trace, usage, and recent refusals."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query

from reachgate.audit.usage import GROUPS, Usage
from reachgate.base.enums import Verdict
from reachgate.base.errors import Misuse
from reachgate.base.units import parse_deadline, parse_duration, parse_timestamp
from reachgate.policy.policy import Policy
from reachgate.server.auth.access import Refusals
from reachgate.server.http.fields import ApiRoute
from reachgate.server.http.state import AccessDep
from reachgate.store.calls import Selection

router = APIRouter(prefix="/api/v1", tags=["Audit"], route_class=ApiRoute)
When = Annotated[str | None, Query(description="An ISO 8601 time, or how long ago, such as 2h.")]


@dataclass
class TracePage:
    calls: list[dict[str, Any]]
    """Each as `reachgate trace --json` prints it."""
    next: int | None
    """The `cursor` of the next page. Only null means the end: a page can be short."""


@router.get("/trace")
def trace(
    asker: AccessDep,
    agent: str | None = None,
    run: Annotated[str | None, Query(description="A run, with its child runs.")] = None,
    request: Annotated[str | None, Query(description="A call, with those it led to.")] = None,
    operation: Annotated[str | None, Query(max_length=500, description="Or a pattern.")] = None,
    disposition: Verdict | None = None,
    since: When = None,
    until: When = None,
    order: Literal["oldest", "newest"] = "oldest",
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    cursor: Annotated[int | None, Query(ge=0, le=2**53)] = None,
) -> TracePage:
    """Recorded calls, a page at a time."""
    times = _moment(asker.policy, since), _moment(asker.policy, until, is_end=True)
    selection = Selection(agent, run, request, operation, disposition, *times)
    found, following = asker.calls(selection, limit, past=cursor, newest=order == "newest")
    return TracePage([call.fields() for call in found], following)


@router.get("/usage")
def usage(
    asker: AccessDep,
    agent: str | None = None,
    since: When = None,
    until: When = None,
    by: Annotated[list[Literal["agent", "operation", "owner"]] | None, Query()] = None,
) -> Usage:
    """Calls, time, bytes and cost, by default in this month; and how far each budget has gone."""
    times = _moment(asker.policy, since), _moment(asker.policy, until, is_end=True)
    return asker.usage(*times, by or GROUPS, agent)


@router.get("/refusals")
def refusals(asker: AccessDep) -> list[Refusals]:
    """The last hour's refused calls by agent, the most refused first."""
    return asker.refusals(datetime.now(UTC) - timedelta(hours=1))


def _moment(policy: Policy, text: str | None, *, is_end: bool = False) -> datetime | None:
    """A time with no zone is in the project's. As an end, a bare date lasts all that day."""
    if text is None:
        return None
    try:
        return (parse_deadline if is_end else parse_timestamp)(text, policy.zone)
    except ValueError as error:
        try:
            return datetime.now(UTC) - timedelta(seconds=parse_duration(text))
        except ValueError:
            raise Misuse(f"{error} Or say how long ago, like 2h. In a URL, + is %2B.") from None
