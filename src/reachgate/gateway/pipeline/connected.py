"""Checking before admission that a call's tool has a login token.

A call without one charges no limit and uses no approval.
"""

import asyncio
import time

from reachgate.adapters.errors import LoginUnavailable, Misconfigured, NotConnected
from reachgate.adapters.login.declarations import has_login
from reachgate.base.errors import Refused
from reachgate.gateway.pipeline.prepare import PreparedCall
from reachgate.gateway.runs import stored_caller
from reachgate.gateway.runtime.adapters import AdapterPool
from reachgate.gateway.runtime.logins import not_connected_message
from reachgate.policy.call import Call
from reachgate.policy.users import User
from reachgate.project.project import Project
from reachgate.store.engine.store import Store

_TIMEOUT_SHARE = 0.8


def needs_token(project: Project, call: Call) -> bool:
    """Whether the call needs a login token. One that must be refused contacts no provider."""
    operation = call.operation
    if not (operation and has_login(operation.tool) and operation.active and not call.fault):
        return False
    agent = project.policy.agents.get(call.agent_id)
    return agent is not None and project.policy.reach(agent, operation).open


async def check(adapters: AdapterPool, store: Store, prepared: PreparedCall) -> None:
    """Mark the call, and the shadow's, if there is no token. Raises StoreUnavailable."""
    started, project, call = time.monotonic(), prepared.project, prepared.call
    caller = prepared.request.caller
    user = caller.user or (await stored_caller(store, caller)).user
    call.not_connected = await why_not_connected(adapters, project, call, user, prepared.timeout)
    if (shadow := prepared.shadow) and needs_token(shadow.shadow.project, shadow.call):
        shadow.call.not_connected = call.not_connected
    prepared.seconds_used += time.monotonic() - started


async def why_not_connected(
    adapters: AdapterPool, project: Project, call: Call, user: User | None, timeout: float
) -> Refused | None:
    """Get or refresh the call's token. If there is none, return the refusal."""
    assert call.operation is not None
    try:
        async with (
            asyncio.timeout(timeout * _TIMEOUT_SHARE),
            adapters.use(project, call.operation.tool.name) as adapter,
        ):
            if account := adapter.account_of(user):
                await adapters.abandonable(account.token())
    except NotConnected as raised:
        error = raised
    except TimeoutError:
        error = LoginUnavailable("The provider did not answer in time. Try again later.")
    except Misconfigured as raised:
        error = NotConnected(f"The tool cannot start: {raised}")
    else:
        return None
    message = not_connected_message(project.policy.settings, call.operation, user, error)
    return Refused(message, error.reason)
