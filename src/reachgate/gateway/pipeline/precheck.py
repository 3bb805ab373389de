"""Trying the rules on a costly call outside the store's write lock.

The admission first returns a `Precheck`, which holds what the rules can read. A worker thread tries
the rules on that. The admission then starts again, and uses the results if nothing that they
depend on has changed. Limits, approvals and suspensions are always read inside the lock.
"""

import time
from collections.abc import Callable, Set
from weakref import WeakKeyDictionary

from reachgate.gateway.pipeline.prepare import PreparedCall
from reachgate.gateway.pipeline.shadow import contain_shadow_errors
from reachgate.gateway.pipeline.visibility import LazyMarks, LoadedHistory
from reachgate.policy.call import Call
from reachgate.policy.decide import RuleResults
from reachgate.policy.facts import Facts
from reachgate.policy.guard.check import is_watched
from reachgate.policy.guard.origins import Origins
from reachgate.policy.inputs import run_facts
from reachgate.policy.operations import Operation
from reachgate.policy.policy import Agent, Policy
from reachgate.policy.provenance import REQUEST
from reachgate.store.engine.store import Store
from reachgate.store.engine.transaction import Transaction
from reachgate.store.history import StoredHistory
from reachgate.store.tables import runs
from reachgate.store.tables.observations import IndexBehind
from reachgate.store.tables.runs import StoredRun

LONG_REQUEST = 64_000
"""The length of the user's messages above which searching them is costly."""
LONG_GUARDED_REQUEST = 16_000
"""The same length for the guard, which does more work on the messages."""
QUICK_SECONDS = 0.002
"""Rules that took less CPU time are simply tried again in the lock, if their inputs changed."""

_SLOW_CHECKS = WeakKeyDictionary[Policy, dict[tuple[str, str], tuple[bool, bool]]]()


def is_costly(
    tx: Transaction, prepared: PreparedCall, run: StoredRun, history: StoredHistory
) -> bool:
    """Whether trying the rules and the guard on a call could hold the write lock for long."""
    if prepared.is_large or _is_slow(tx, prepared.project.policy, prepared.call, run, history):
        return True
    if (shadow := prepared.shadow) is None:
        return False
    return _is_slow(tx, shadow.shadow.project.policy, shadow.call, run, shadow.history(tx, run))


def _is_slow(
    tx: Transaction, policy: Policy, call: Call, run: StoredRun, history: StoredHistory
) -> bool:
    if call.operation and policy.guards(call) and is_watched(call):
        try:
            history.read_origins(tx, quick=True)
        except IndexBehind:
            return True
        if sum(map(len, run.original.request)) > LONG_GUARDED_REQUEST:
            return True
    for agent_id in (call.agent_id, *call.askers):
        if call.operation and agent_id in policy.agents:
            loops, searches = _slow_checks(policy.agents[agent_id], call.operation, policy)
            if loops or (searches and sum(map(len, run.original.request)) > LONG_REQUEST):
                return True
    return False


def _slow_checks(agent: Agent, operation: Operation, policy: Policy) -> tuple[bool, bool]:
    """Whether a rule has a loop in its `expr`, and whether one searches the user's messages."""
    known = _SLOW_CHECKS.get(policy) or _SLOW_CHECKS.setdefault(policy, {})
    if (agent.id, operation.name) not in known:
        reach = policy.reach(agent, operation)
        rules = (*reach.denies, *reach.asks, *reach.allows)
        known[agent.id, operation.name] = (
            any(check.loops for rule in rules for check in rule.checks),
            any(REQUEST in (each.from_ or ()) for rule in rules for each in rule.conditions()),
        )
    return known[agent.id, operation.name]


class Precheck:
    """What the rules can read for one call, and their results once `run` has finished."""

    def __init__(
        self, tx: Transaction, prepared: PreparedCall, run: StoredRun, history: StoredHistory
    ) -> None:
        self._prepared, self._run, self._now = prepared, run, tx.now
        self._grants = history.all_grants
        self._labels, self._history = run.labels, history
        self._shadow_history = prepared.shadow.history(tx, run) if prepared.shadow else history
        self._shadow_labels = prepared.shadow.labels(tx, run) if prepared.shadow else frozenset()
        live = [grant.id for grant in self._grants if grant.is_live(tx.now)]
        self._inputs = run.id, run.labels, run.marks, len(run.request), live, self._shadow_labels
        self.results: RuleResults | None = None
        self.shadow_results: RuleResults | None = None
        self.was_quick = False

    def run(self, store: Store) -> None:
        """Try the rules. It blocks."""
        began, prepared, shadow = time.thread_time(), self._prepared, self._prepared.shadow
        policy, call = prepared.project.policy, prepared.call
        self.results = self._try(store, policy, call, self._labels, runs.load_marks, self._history)
        if shadow:
            with contain_shadow_errors():
                policy, labels = shadow.shadow.project.policy, self._shadow_labels
                self.shadow_results = self._try(
                    store, policy, shadow.call, labels, shadow.load_marks, self._shadow_history
                )
        self.was_quick = time.thread_time() - began < QUICK_SECONDS

    def is_valid_for(self, current: "Precheck", facts: Facts) -> bool:
        """Whether these results are the ones that the `current` inputs would give."""
        both = filter(None, (self.results, self.shadow_results))
        return self._inputs == current._inputs and all(
            each.time_checks_hold(facts) for each in both
        )

    def _try(
        self,
        store: Store,
        policy: Policy,
        call: Call,
        labels: Set[str],
        load_marks: Callable[[Transaction, StoredRun], Callable[[str], bool | None]],
        stored: StoredHistory,
    ) -> RuleResults | None:
        """Try the rules on a call. Returns None if `decide` would refuse it before the rules."""
        is_known = policy.agents.keys() >= {call.agent_id, *call.askers}
        if not (is_known and call.operation and call.resources) or call.fault:
            return None

        def read_origins() -> Origins:
            with store.read() as tx:
                return stored.read_origins(tx)

        marks = LazyMarks(store, self._run, load_marks)
        history = LoadedHistory(self._grants, call.name, marks, read_origins)
        return RuleResults(policy, call, run_facts(self._run, self._now, history, labels=labels))
