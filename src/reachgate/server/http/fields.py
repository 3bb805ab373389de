"""What the requests to the API are made of, and how they are read."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import Request, Response
from fastapi.routing import APIRoute
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from reachgate.base.errors import Misuse
from reachgate.base.text import quote, series
from reachgate.base.values import plain

Word = Annotated[str, Field(max_length=500, pattern=r"^[^\x00]*$")]
"""A name or an id. PostgreSQL cannot store a NUL."""
Sentence = Annotated[str, Field(max_length=20_000)]
Entries = Annotated[dict[str, Any], AfterValidator(plain)]
By = Annotated[Word | None, Field(description="With a host's key: the person whom it acts for.")]


class Body(BaseModel):
    """A misspelt field is an error: left out in silence, it could widen what was asked."""

    model_config = ConfigDict(extra="forbid")


class ApiRoute(APIRoute):
    """Its body is JSON whatever it is labelled, and its query has no name that it does not know."""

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
            return await handle(Request(request.scope, request.receive))

        return read
