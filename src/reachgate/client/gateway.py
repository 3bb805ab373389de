"""A server, as a host program holds it: the same runs and acts as a `Gateway` in its process."""

import atexit
import contextlib
import dataclasses
import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from reachgate.base.errors import StoreUnavailable
from reachgate.client.http import ApiClient, escaped
from reachgate.client.transport import HttpTransport, KeyIdentity, loaded
from reachgate.gateway.hosting import Hosting
from reachgate.gateway.proposals import Proposal
from reachgate.gateway.run import Run
from reachgate.gateway.runs import caller_of
from reachgate.gateway.runtime.loop import LoopThread
from reachgate.gateway.transport import Caller
from reachgate.policy.approvals import Approval
from reachgate.policy.facts import Grant, Scope, Suspension
from reachgate.store.tables.keys import KeyKind
from reachgate.store.tables.runs import StoredRun


class RemoteGateway(Hosting):
    """Each method is `Gateway`'s, as far as the key allows. With a person's, `by` can be left out.

    A call always has an outcome. Anything else raises StoreUnavailable while the server is away.
    """

    def __init__(
        self, url: str, key: str, timeout: float, ca: str | os.PathLike[str] | None
    ) -> None:
        self.transport = HttpTransport(ApiClient(url, key, timeout, ca), LoopThread())
        atexit.register(self.close)

    def identity(self) -> KeyIdentity:
        """Whom the key stands for."""
        return self.transport.loop_thread.block(self.transport.holder())

    def resume(self, run_id: str) -> Run:
        holder = self.identity()
        if holder.run_id == run_id:
            return Run(self.transport, Caller(holder.name, run_id), run_id)
        run = loaded(StoredRun, self.request("GET", f"/runs/{escaped(run_id)}"))
        return Run(self.transport, caller_of(run), run_id)

    def run_key(self, run: Run, *, expires_in: float | str | None = None) -> str:
        """A key that is good for this run only, to hand to the process that its agent is in."""
        run_id = self.transport.loop_thread.block(self.transport.enter(run.caller))
        opening = {"agent": run.agent_id, "run_id": run_id, "expires_in": expires_in}
        return str(self.request("POST", "/runs", opening)["key"])

    def runs(self, agent: str | None = None, *, limit: int = 50) -> list[StoredRun]:
        return loaded(list[StoredRun], self.request("GET", "/runs", agent=agent, limit=limit))

    def close_run(self, run_id: str, *, by: str | None = None) -> None:
        self.request("POST", f"/runs/{escaped(run_id)}/close", by=by)

    def approvals(self, *, answered: bool = False, limit: int | None = None) -> list[Approval]:
        found = self.request("GET", "/approvals", answered=answered, limit=limit)
        return loaded(list[Approval], found)

    def approval(self, approval_id: str) -> Approval:
        return loaded(Approval, self.request("GET", f"/approvals/{escaped(approval_id)}"))

    def approve(self, approval_id: str, *, by: str | None = None, reason: str = "") -> Approval:
        path = f"/approvals/{escaped(approval_id)}/approve"
        return loaded(Approval, self.request("POST", path, {"by": by, "reason": reason}))

    def reject(self, approval_id: str, *, by: str | None = None, reason: str = "") -> Approval:
        path = f"/approvals/{escaped(approval_id)}/reject"
        return loaded(Approval, self.request("POST", path, {"by": by, "reason": reason}))

    def grants(self) -> list[Grant]:
        return loaded(list[Grant], self.request("GET", "/grants"))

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
    ) -> Grant:
        terms = {"agent": agent, "operation": operation, "duration": duration, "uses": uses}
        narrowing = {"resource": resource, "action": action, "constraints": constraints}
        body = {**terms, **narrowing, "by": by, "reason": reason}
        return loaded(Grant, self.request("POST", "/grants", body))

    def propose_grant(self, request_id: str, *, free: Collection[str] = ()) -> Proposal:
        path = f"/proposals/{escaped(request_id)}"
        return loaded(Proposal, self.request("GET", path, free=list(free)))

    def revoke(self, grant_id: str, *, by: str | None = None) -> Grant:
        return loaded(Grant, self.request("DELETE", f"/grants/{escaped(grant_id)}", by=by))

    def suspensions(self) -> list[Suspension]:
        return loaded(list[Suspension], self.request("GET", "/suspensions"))

    def suspend(
        self, scope: Scope, target: str = "*", *, by: str | None = None, reason: str = ""
    ) -> Suspension:
        body = {"scope": scope, "target": target, "by": by, "reason": reason}
        return loaded(Suspension, self.request("POST", "/suspensions", body))

    def lift(self, scope: Scope, target: str = "*", *, by: str | None = None) -> None:
        self.request("DELETE", "/suspensions", scope=scope, target=target, by=by)

    def reload(self) -> str:
        """Returns the revision in force. Raises Misuse if the server's files do not load."""
        return str(self.request("POST", "/reload")["revision"])

    def request(self, method: str, path: str, body: Any = None, **query: Any) -> Any:
        """Any route beneath /api/v1, such as `request("GET", "/trace", agent="helper")`."""
        return self.transport.loop_thread.block(
            self.transport.link.send(method, path, body, query=query)
        )

    def close(self) -> None:
        """The calls in flight get their outcomes first."""
        if not self.transport.loop_thread.closed:
            self.transport.loop_thread.block(self.transport.close())
            self._release()

    async def aclose(self) -> None:
        if not self.transport.loop_thread.closed:
            await self.transport.loop_thread.wait(self.transport.close())
            self._release()

    def _enter(self, caller: Caller) -> Run:
        """Only a host opens runs. An agent's key gives its standing run, and a run's key that."""
        run_id = caller.run_id
        with contextlib.suppress(StoreUnavailable):  # Its first call opens it, or is refused.
            run_id = self.transport.loop_thread.block(self.transport.enter(caller))
            if self.identity().kind is not KeyKind.HOST:
                caller = dataclasses.replace(caller, run_id=run_id)
        return Run(self.transport, caller, run_id or "")

    def _release(self) -> None:
        atexit.unregister(self.close)
        self.transport.loop_thread.close()
