"""The field types and headers of API requests, and the route class that handles them."""

import functools
import inspect
import json
from collections.abc import Callable, Coroutine
from typing import Annotated, Any, get_args, get_origin
from urllib.parse import unquote_to_bytes

from fastapi import Query, Request, Response
from fastapi.routing import APIRoute
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, TypeAdapter
from starlette.types import Scope

from reachgate.adapters.threads import in_thread
from reachgate.base.errors import Misuse
from reachgate.base.large_values import SMALL, parse_cooperatively
from reachgate.base.text import quote, series
from reachgate.base.values import plain
from reachgate.server.http.integers import exact_for_any_client

Word = Annotated[str, Field(max_length=500, pattern=r"^[^\x00]*$")]
"""A name or an id. PostgreSQL cannot store a NUL."""
Sentence = Annotated[str, Field(max_length=20_000)]
Entries = Annotated[dict[str, Any], AfterValidator(plain)]
UserField = Annotated[
    str | dict[str, Any] | None,
    Field(description="Whom the run acts for: an id, or `id`, `groups` and `email`."),
]
UserQuery = Annotated[str | None, Query(description="Only in the runs of the user with this id.")]
ContextQuery = Annotated[
    list[str] | None, Query(description="Only in runs with this KEY=VALUE. Can be repeated.")
]
By = Annotated[Word | None, Field(description="With a host's key: the person whom it acts for.")]
_HEADER_FIELDS = {
    b"x-agent-id": "agent",
    b"x-reach-run": "run",
    b"x-reach-resource": "operation",
    b"x-reach-action": "action",
    b"x-reach-prompted-by": "prompted_by",
    b"x-reach-folders": "folders",
    b"idempotency-key": "idempotency_key",
}


def header_fields(scope: Scope) -> dict[str, str]:
    """The values of the gateway's headers. Text is UTF-8, as it is or percent-encoded."""
    return {
        _HEADER_FIELDS[name]: unquote_to_bytes(value).decode(errors="replace")
        for name, value in scope["headers"]
        if name in _HEADER_FIELDS
    }


class Body(BaseModel):
    """A request body. An unknown field is an error, as ignoring it could widen the request."""

    model_config = ConfigDict(extra="forbid")


class _JsonRequest(Request):
    """A request whose body, if it is large, is parsed on a thread."""

    async def json(self) -> Any:
        body = await self.body()
        return (
            json.loads(body) if len(body) <= SMALL else await in_thread(parse_cooperatively, body)
        )


class ApiRoute(APIRoute):
    """A route that reads any body as JSON, and rejects unknown query parameters.

    A blocking function's list is serialised in its thread, as it can be large.
    """

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        endpoint = inspect.unwrap(endpoint)  # Including a router builds its routes again.
        if not inspect.iscoroutinefunction(endpoint):
            endpoint = _serialising(endpoint, options.get("response_model_exclude_unset", False))
        super().__init__(path, endpoint, **options)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        known = [field.alias for field in self.dependant.query_params]
        takes = f"It takes {series(known, 'and')}." if known else "Send what it takes as JSON."

        async def read(request: Request) -> Response:
            for name in request.query_params if request.scope["query_string"] else ():
                if name not in known:
                    raise Misuse(f"This route has no {quote(name)} in its query. {takes}")
            if self.body_field is None:
                return await handle(request)
            # `curl -d` calls every body a form, which FastAPI would leave unparsed.
            headers = [pair for pair in request.scope["headers"] if pair[0] != b"content-type"]
            request.scope["headers"] = [*headers, (b"content-type", b"application/json")]
            return await handle(_JsonRequest(request.scope, request.receive))

        async def answer(request: Request) -> Response:
            return await exact_for_any_client(request, await read(request))

        return answer


def _serialising(endpoint: Callable[..., Any], exclude_unset: bool) -> Callable[..., Any]:
    """Make a function that returns a list serialise it, which FastAPI would do on the event loop.

    Each item is serialised on its own, so that the thread gives up the GIL between them.
    """
    returned = inspect.signature(endpoint).return_annotation
    if get_origin(returned) is not list:
        return endpoint
    adapter = functools.cache(lambda: TypeAdapter(get_args(returned)[0]))

    @functools.wraps(endpoint)
    def respond(**arguments: Any) -> Response:
        dump = functools.partial(adapter().dump_json, by_alias=True, exclude_unset=exclude_unset)
        items = [dump(item) for item in endpoint(**arguments)]
        return Response(b"[%b]" % b",".join(items), media_type="application/json")

    return respond
