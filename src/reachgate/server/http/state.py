"""The dependencies of routes: the server's shared state, and who is acting."""

import asyncio
from typing import Annotated

from fastapi import Depends
from starlette.requests import HTTPConnection
from starlette.types import Scope

from reachgate.admin.actor import Actor, Identity
from reachgate.admin.deployment import Deployment
from reachgate.admin.health import ToolHealth
from reachgate.api import Gateway
from reachgate.server.auth.identity import Identities
from reachgate.server.process.telemetry import Metrics


class AppState:
    """The state of one server process, in `app.state.app_state`."""

    def __init__(self, gateway: Gateway, metrics: Metrics) -> None:
        self.gateway = gateway
        self.metrics = metrics
        self.pipeline = gateway.pipeline
        self.deployment = Deployment.of(self.pipeline)
        self.identities = Identities(self.pipeline, self.deployment)
        self.tool_health = ToolHealth(self.pipeline)
        self.stopping = asyncio.Event()
        """Set when a shutdown begins. A response that streams without end must end then."""

    def url(self, scope: Scope) -> str:
        """The server's own address, as its clients know it."""
        url = self.pipeline.provider.project.policy.settings.server.url
        return (url or str(HTTPConnection(scope).base_url)).rstrip("/")


def app_state(scope: Scope) -> AppState:
    state: AppState = scope["app"].state.app_state
    return state


def identity_in(scope: Scope) -> Identity:
    """Who sent the request. It is set on every path that is not public."""
    identity: Identity = scope["state"]["identity"]
    return identity


async def _state(connection: HTTPConnection) -> AppState:
    return app_state(connection.scope)


async def _actor(connection: HTTPConnection) -> Actor:
    state = app_state(connection.scope)
    return Actor(state.deployment, identity_in(connection.scope), await state.pipeline.project())


StateDep = Annotated[AppState, Depends(_state)]
ActorDep = Annotated[Actor, Depends(_actor)]
