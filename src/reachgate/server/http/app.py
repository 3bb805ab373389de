"""The ASGI app: the routes of every module in `routes`, behind `AuthMiddleware`."""

import pkgutil
from collections.abc import Callable
from importlib import import_module
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.routing import APIRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from reachgate.server.http import errors, routes
from reachgate.server.http.integers import exact_for_any_client
from reachgate.server.http.middleware import AuthMiddleware
from reachgate.server.http.routes import calls
from reachgate.server.http.state import AppState

_ROUTES = [
    import_module(f"{routes.__name__}.{found.name}")
    for found in pkgutil.iter_modules(routes.__path__)
]
_ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": errors.ErrorBody, "description": "Refused: `detail` says why."},
    503: {"model": errors.ErrorBody, "description": "No store, or too busy. Nothing was done."},
}


def create_app(state: AppState, around: Callable[[ASGIApp], ASGIApp] | None = None) -> ASGIApp:
    """Build the app. `around` wraps the routes, inside `AuthMiddleware`."""
    app = FastAPI(
        title="Agent-Reach",
        summary="A gateway between a company's agents and all that they can touch.",
        version=version("reachgate"),
        openapi_url=None,  # FastAPI's own pages load their scripts from elsewhere.
        redirect_slashes=False,
        strict_content_type=False,  # Browsers never add a key by themselves, unlike a cookie.
        generate_unique_id_function=lambda route: route.name,
        separate_input_output_schemas=False,
        responses=_ERROR_RESPONSES,
        # Its own telemetry exports URLs and exceptions unmasked. The middleware makes spans.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.app_state = state

    async def respond(_: Request, error: Exception) -> Response:
        return errors.answer(error, state.pipeline.secrets.mask)

    async def reraise(_: Request, error: Exception) -> Response:
        raise error  # To the middleware, instead of Starlette's answer in plain text.

    for kind in errors.EXPECTED:
        app.add_exception_handler(kind, respond)
    app.add_exception_handler(Exception, reraise)

    public: list[str] = []
    for module in _ROUTES:
        app.include_router(module.router)
        public += getattr(module, "PUBLIC", ())
    starts = tuple(path[:-1] for path in public if path.endswith("*"))
    app.state.is_public = lambda path: path in public or path.startswith(starts)
    routed = _with_calls_first(app)
    return AuthMiddleware(around(routed) if around else routed, state, app.state.is_public)


def _with_calls_first(app: FastAPI) -> ASGIApp:
    """Give a call straight to its endpoint, which reads the request itself.

    FastAPI's middleware, routing and dependencies would add a quarter to the event loop's work.
    `AuthMiddleware` answers the endpoint's errors as the app's handlers do.
    """
    direct = [
        route
        for route in calls.router.routes
        if isinstance(route, APIRoute) and route.endpoint in (calls.reach, calls.admit)
    ]

    async def dispatch(scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") == "POST" and not scope["query_string"]:
            for route in direct:
                if match := route.path_regex.match(scope["path"]):
                    scope.update(app=app, route=route, path_params=match.groupdict())
                    request = Request(scope, receive)
                    response = await exact_for_any_client(request, await route.endpoint(request))
                    await response(scope, receive, send)
                    return
        await app(scope, receive, send)

    return dispatch
