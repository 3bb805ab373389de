"""The host and admin parts of `Gateway.connect`. Each method uses one route of the server."""

import contextlib
import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from reachgate.admin.hosting import KeyIdentity
from reachgate.admin.proposals import Proposal
from reachgate.audit.erasure import Erasure
from reachgate.base.arguments import MAX_LISTED
from reachgate.base.errors import Misuse, StoreUnavailable
from reachgate.base.units import parse_duration
from reachgate.client.http import ApiClient, escaped, parsed
from reachgate.client.transport import HttpTransport
from reachgate.gateway.run import Run
from reachgate.gateway.runtime.loop import LoopThread
from reachgate.gateway.transport import Caller
from reachgate.policy.approvals import Approval
from reachgate.policy.facts import Grant, Scope, Suspension
from reachgate.store.run_filter import RunFilter
from reachgate.store.tables.keys import KeyKind
from reachgate.store.tables.runs import StoredRun


class RemoteHost:
    """The methods of `EmbeddedHost`, as far as the key allows."""

    def __init__(self, client: ApiClient) -> None:
        self.transport = HttpTransport(client, LoopThread())
        self._block = self.transport.loop_thread.block

    def open_run(self, caller: Caller) -> Run:
        return self._block(self.aopen_run(caller))

    async def aopen_run(self, caller: Caller) -> Run:
        """Open a run. An agent's key gets its standing run, and a run's key gets that run."""
        run_id, wait = caller.run_id, self.transport.loop_thread.wait
        with contextlib.suppress(StoreUnavailable):  # Its first call opens it, or is refused.
            run_id = await wait(self.transport.enter(caller))
            if (await self.transport.identity()).kind is not KeyKind.HOST:  # `enter` cached it.
                caller = dataclasses.replace(caller, run_id=run_id)
        return Run(self.transport, caller, run_id or "")

    def run_key(self, caller: Caller, expires_in: float | str | None) -> str:
        seconds = None if expires_in is None else _duration(expires_in)
        run_id = self._block(self.transport.enter(caller))
        body = {"agent": caller.agent_id, "run_id": run_id, "expires_in": seconds}
        return parsed(str, self.request("POST", "/runs", body), "key")

    def identity(self) -> KeyIdentity:
        return self._block(self.transport.identity())

    def reload(self) -> str:
        return parsed(str, self.request("POST", "/reload"), "revision")

    def request(self, method: str, path: str, body: Any = None, **query: Any) -> Any:
        return self._block(self.transport.client.send(method, path, body, query=query))

    def close(self) -> None:
        self._block(self.transport.close())
        self.transport.loop_thread.close()


class RemoteGovernance:
    """The methods of `admin.governance.Governance`, which the server calls for this key."""

    def __init__(self, host: RemoteHost) -> None:
        self._request = host.request

    def runs(
        self,
        agent: str | None = None,
        *,
        limit: int = 50,
        user: str | None = None,
        context: Mapping[str, Any] | None = None,
    ) -> list[StoredRun]:
        found = self._request("GET", "/runs", agent=agent, limit=limit, **_only(user, context))
        return parsed(list[StoredRun], found)

    def close_run(self, run_id: str, *, by: str | None = None) -> None:
        self._request("POST", f"/runs/{escaped(run_id)}/close", by=by)

    def stored_run(self, run_id: str) -> StoredRun:
        return parsed(StoredRun, self._request("GET", f"/runs/{escaped(run_id)}"))

    def erase(self, **request: Any) -> Erasure:
        RunFilter.of(request.get("user"), request.get("context"))  # Raises what a host raises.
        return parsed(Erasure, self._request("POST", "/erase", request))

    def close_standing_runs(self, agent: str, *, by: str | None = None) -> list[str]:
        return parsed(list[str], self._request("POST", "/runs/close", agent=agent, by=by), "closed")

    def approvals(
        self,
        *,
        answered: bool = False,
        limit: int | None = None,
        user: str | None = None,
        context: Mapping[str, Any] | None = None,
    ) -> list[Approval]:
        found = self._request(
            "GET",
            "/approvals",
            answered=answered,
            limit=limit or MAX_LISTED,
            **_only(user, context),
        )
        return parsed(list[Approval], found)

    def approval(self, approval_id: str) -> Approval:
        return parsed(Approval, self._request("GET", f"/approvals/{escaped(approval_id)}"))

    def approve(
        self,
        approval_id: str,
        *,
        by: str | None = None,
        reason: str = "",
        always: bool | float | str = False,
        arguments: Mapping[str, Any] | None = None,
        version: int | None = None,
    ) -> Approval:
        path = f"/approvals/{escaped(approval_id)}/approve"
        given = {"always": always or None, "arguments": arguments, "version": version}
        body = {"by": by, "reason": reason, **{k: v for k, v in given.items() if v is not None}}
        return parsed(Approval, self._request("POST", path, body))

    def reject(self, approval_id: str, *, by: str | None = None, reason: str = "") -> Approval:
        path = f"/approvals/{escaped(approval_id)}/reject"
        return parsed(Approval, self._request("POST", path, {"by": by, "reason": reason}))

    def grants(self) -> list[Grant]:
        return parsed(list[Grant], self._request("GET", "/grants"))

    def grant(
        self,
        agent: str,
        operation: str,
        *,
        duration: float | str,
        by: str | None = None,
        reason: str,
        resource: str | Sequence[str] | None = None,
        action: str | Sequence[str] | None = None,
        constraints: Mapping[str, Any] | None = None,
        uses: int | None = None,
        user: str | None = None,
        run_id: str | None = None,
    ) -> Grant:
        terms = {
            "agent": agent,
            "operation": operation,
            "uses": uses,
            "user": user,
            "run_id": run_id,
        }
        narrowing = {"resource": resource, "action": action, "constraints": constraints}
        body = {**terms, **narrowing, "duration": _duration(duration), "by": by, "reason": reason}
        return parsed(Grant, self._request("POST", "/grants", body))

    def propose_grant(self, request_id: str, *, free: Collection[str] = ()) -> Proposal:
        path = f"/proposals/{escaped(request_id)}"
        return parsed(Proposal, self._request("GET", path, free=list(free)))

    def revoke(self, grant_id: str, *, by: str | None = None) -> Grant:
        return parsed(Grant, self._request("DELETE", f"/grants/{escaped(grant_id)}", by=by))

    def suspensions(self) -> list[Suspension]:
        return parsed(list[Suspension], self._request("GET", "/suspensions"))

    def suspend(
        self, scope: Scope, target: str | None = None, *, by: str | None = None, reason: str = ""
    ) -> Suspension:
        target = "*" if target is None else target
        body = {"scope": scope, "target": target, "by": by, "reason": reason}
        return parsed(Suspension, self._request("POST", "/suspensions", body))

    def lift(self, scope: Scope, target: str | None = None, *, by: str | None = None) -> None:
        self._request("DELETE", "/suspensions", scope=scope, target=target, by=by)


def _only(user: str | None, context: Mapping[str, Any] | None) -> dict[str, Any]:
    only = RunFilter.of(user, context)
    return {"user": only.user, "context": only.pairs}


def _duration(value: object) -> float:
    try:
        return parse_duration(value)
    except ValueError as error:
        raise Misuse(str(error)) from None
