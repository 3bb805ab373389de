"""The route of the event stream."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic_core import to_json

from reachgate.admin import events as stream
from reachgate.audit.events.stream import EventPage
from reachgate.server.http.fields import ApiRoute
from reachgate.server.http.state import ActorDep

router = APIRouter(prefix="/api/v1", tags=["Audit"], route_class=ApiRoute)


@router.get("/events", response_model=EventPage)
def events(
    actor: ActorDep,
    after: Annotated[str | None, Query(description="An event's `cursor`, or `next`.")] = None,
    limit: Annotated[int, Query(ge=1, le=stream.MAX_PAGE)] = 100,
    format: stream.EventFormat = "json",
) -> Response:
    """Every record once, a page at a time. It answers 410 if the next events are gone."""
    # A page can be large, so it is serialised in this thread.
    return Response(
        to_json(stream.page(actor, after, limit, format)), media_type="application/json"
    )
