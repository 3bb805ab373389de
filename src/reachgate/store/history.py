"""A call's history, looked up inside its admission."""

from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from functools import cached_property
from typing import Any

from reachgate.base.values import canonical
from reachgate.policy.approvals import Approval, ApprovalState
from reachgate.policy.caching import filter_scope, trim_scope
from reachgate.policy.call import Call, RetryKeys
from reachgate.policy.facts import Counter, Grant, History, Suspension
from reachgate.policy.guard.origins import Origins
from reachgate.policy.inputs import run_facts
from reachgate.policy.policy import Policy
from reachgate.policy.retries import may_ask, retry_keys
from reachgate.store.engine.prepared import Row
from reachgate.store.engine.transaction import Transaction
from reachgate.store.tables import (
    approvals,
    counters,
    grants,
    observations,
    payloads,
    runs,
    suspensions,
    waivers,
)
from reachgate.store.tables.runs import StoredRun


class StoredHistory(History):
    """The `History` that reads the store, inside a transaction."""

    def __init__(
        self,
        tx: Transaction,
        run: StoredRun,
        policy: Policy,
        call: Call,
        request_id: str = "",
        *,
        filtered: bool,
    ) -> None:
        """`filtered` says whether the call's adapter leaves out what the agent may not see."""
        self._filtered = filtered
        self._policy = policy
        self._tx = tx
        self._run = run
        self._call = call
        self._request_id = request_id
        self._observer = observations.LIVE
        self._origins: Origins | None = None

    @cached_property
    def fingerprint(self) -> str:
        """The digest by which an approval or an idempotency key recognises the same call."""
        return self._identify("call", list(self._run.original.request[:1]))

    @cached_property
    def digests(self) -> approvals.CallDigests:
        """The digests by which a retry finds this call's request."""
        wording = self._identify(
            "wording", list(self._run.original.request[:1]), self._keys.wording
        )
        return approvals.CallDigests(self.fingerprint, wording, self._subject)

    @property
    def _keys(self) -> RetryKeys:
        return retry_keys(self._call)

    @cached_property
    def _subject(self) -> str:
        """The digest of all similar calls. A change of the user's groups or email keeps it."""
        return self._identify("subject", [], self._keys.subject, by_id=True)

    @cached_property
    def _related(self) -> list[Row]:
        tx, call = self._tx, self._call
        may_repeat = may_ask(self._policy, call) and approvals.has_any(tx, call.agent_id)
        return approvals.on_subject(tx, self._subject) if may_repeat else []

    @cached_property
    def earlier_request(self) -> Approval | None:
        """The request that this call repeats: as it is, reworded, or as it was before an edit."""
        if not self._related:
            return None
        live = [row for row in self._related if row.state not in ("used", "withdrawn")]
        found = [row for row in live if row.fingerprint == self.fingerprint]
        found = found or [row for row in live if row.wording == self.digests.wording]
        return approvals.get(self._tx, found[0].id) if found else None

    @cached_property
    def answer_key(self) -> str:
        """The digest by which the cache recognises the same read.

        It leaves out the request, but covers all that decides what a result may show."""
        redaction, scope = self._call.redaction, self._visibility()
        if redaction:  # A token is of no use in another run.
            scope = [*scope, redaction.fields(), self._run.trace_id * redaction.has_tokens]
        return self._identify("answer", scope)

    @cached_property
    def answer(self) -> payloads.CachedResult | None:
        return payloads.find_answer(self._tx, self.answer_key)

    @cached_property
    def all_grants(self) -> list[Grant]:
        """The grants of the agent and of its askers, on any operation of the call's tool."""
        agents = (self._call.agent_id, *self._call.askers)
        tool = self._call.name.partition(".")[0]
        given = (grant for id in agents for grant in grants.live_of_agent(self._tx, id, tool))
        return list(filter(self._is_for_run, given))

    def suspensions(self) -> Sequence[Suspension]:
        return suspensions.of_run(self._tx, self._run, self._call.name)

    def grants(self, agent_id: str) -> Sequence[Grant]:
        return [
            g for g in self.all_grants if (g.agent_id, g.operation) == (agent_id, self._call.name)
        ]

    def remembers(self, mark: str) -> bool | None:
        return runs.remembers(self._tx, self._run, mark)

    def origins(self) -> Origins:
        return self._origins or self.read_origins(self._tx)

    def read_origins(self, tx: Transaction, *, quick: bool = False) -> Origins:
        """Read the run's observations. With `quick`, raises IndexBehind where that takes long."""
        whole_trace = self._policy.has_delegation or bool(self._run.ancestors)
        self._origins = observations.origins(
            tx, self._run, self._observer, whole_trace=whole_trace, quick=quick
        )
        return self._origins

    def is_waived(self, key: str) -> bool:
        return waivers.has(self._tx, self._run, key) or self.has_waiving_grant(key)

    def has_waiving_grant(self, key: str) -> bool:
        return any(waivers.digest(self._tx, key) in grant.waives for grant in self._waiving_grants)

    @cached_property
    def _waiving_grants(self) -> list[Grant]:
        call = self._call
        tool = call.name.partition(".")[0]
        given = grants.live_of_agent(self._tx, call.agent_id, tool, waiving=True)
        return [
            grant for grant in given if grant.operation == call.name and self._is_for_run(grant)
        ]

    def _is_for_run(self, grant: Grant) -> bool:
        return grant.is_for(self._run.user, self._run.lineage)

    def spent(self, counter: Counter) -> Decimal:
        return counters.spent(self._tx, counter)

    def full_until(self, counter: Counter, calls: int) -> datetime | None:
        return counters.full_until(self._tx, counter, calls, self._request_id)

    def has_cached_result(self) -> bool:
        return self.answer is not None

    def approval(self) -> Approval | None:
        if same := approvals.for_call(self._tx, self.fingerprint):
            return same
        similar = self.earlier_request  # Its approval is for other arguments than these.
        return similar if similar and similar.state is not ApprovalState.APPROVED else None

    def overruled(self) -> Approval | None:
        for row in self._related:
            if row.state == "rejected" or row.edited:
                return approvals.get(self._tx, row.id)
        return None

    def held_calls(self) -> tuple[int, int]:
        return approvals.count_pending(self._tx, self._call.agent_id, self._run.trace_id)

    def _visibility(self) -> list[Any]:
        run, operation = self._run, self._call.operation
        assert operation is not None
        if not self._filtered:
            return trim_scope(operation)
        facts = run_facts(run, self._tx.now, self)
        return filter_scope(self._policy, self._call, facts, self.all_grants, [run.id, run.marks])

    def _identify(
        self, purpose: str, extra: list[Any], arguments: str = "", *, by_id: bool = False
    ) -> str:
        call = self._call
        who = map(canonical, (call.agent_id, call.askers, call.name))
        # The same text as `canonical` gives for the list, but the arguments' part is made earlier.
        parts = [
            *who,
            arguments or call.canonical_arguments,
            canonical(self._run.original.context),
            canonical(extra),
        ]
        if user := self._run.user:
            parts.append(canonical(user.id if by_id else user.fields()))
        return self._tx.digest(purpose, f"[{','.join(parts)}]")
