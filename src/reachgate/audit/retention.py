"""Pruning: old content is removed, a summary replaces each old payload, and unused rows go.

A limit's counter goes when its calls leave the sliding window, or two days after its hour, day or
month. The counters and provenance of a run or a shadow go when it is closed, and an idle run keeps
them. A held call's original arguments go when its request has expired. Token values go when their
run is closed and its requests have expired.
"""

import hashlib
import itertools
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache, partial

from reachgate.base.text import count, series
from reachgate.gateway.runs import STANDING_IDLE
from reachgate.policy.policy import Policy
from reachgate.store import chain, pruning
from reachgate.store.engine.store import Job, Store
from reachgate.store.engine.transaction import Transaction
from reachgate.store.erasure import finding
from reachgate.store.erasure.jobs import Remover, repeat_step
from reachgate.store.records.kinds import EXPIRED
from reachgate.store.tables import payloads, publications, shadows, tasks

MIN_KEY_LIFE = timedelta(days=1)
"""The shortest time that an idempotency key is kept, whatever the retention."""
_BATCH = 200
_PAGE = 5000
_FIELD_NAME = re.compile(r"[^\W\d]{1,32}")  # Other keys, such as addresses and ids, are data.


@dataclass
class Pruned:
    expired: int = 0
    """Payloads past `payload_retention`."""
    unsampled: int = 0
    """Payloads of finished runs that `trace.sample` leaves out."""
    spent: int = 0
    """Rows that no decision can need any more."""
    emptied: int = 0
    """Root runs past `content_retention`."""


def prune(store: Store, policy: Policy) -> Pruned:
    """Prune in small transactions, so that calls go on meanwhile. Several may run at once."""
    retention = timedelta(seconds=policy.settings.payload_retention)
    with store.read() as tx:
        now = tx.now
    pruned = Pruned()
    if seconds := policy.settings.content_retention:
        pruned.emptied = _expire_content(store, policy, now - timedelta(seconds=seconds))
    pruned.expired = _summarise_all(store, _expired(store, now - retention), "expired")
    pruned.unsampled = _summarise_all(store, _unsampled(store, policy, now), "not sampled")
    keys_before = now - max(retention, MIN_KEY_LIFE)
    for job in (
        partial(pruning.forget_keys, before=keys_before),
        pruning.forget_hits,
        pruning.forget_window_counts,
        pruning.forget_answers,
        pruning.forget_personal_values,
        pruning.forget_held_calls,
    ):
        while pruned_count := store.write(job):
            pruned.spent += pruned_count
            if pruned_count < pruning.AT_ONCE:
                break
    jobs: list[Job[int]] = [_forget_shadows, lambda tx: tasks.forget(tx, policy.settings)]
    with store.read(slow=True) as tx:
        run_ids, keys = pruning.closed_with_marks(tx), pruning.finished_counters(tx)
    jobs += (partial(pruning.forget_marks, run_ids=batch) for batch in _batches(run_ids))
    jobs += (partial(pruning.forget_counters, keys=batch) for batch in _batches(keys))
    pruned.spent += sum(map(store.write, jobs))
    return pruned


def _expire_content(store: Store, policy: Policy, before: datetime) -> int:
    """Empty the runs that have been idle since then, and the older calls of all other runs."""
    remover = Remover(EXPIRED, "retention", policy.people.listed)
    is_expired, after, emptied = finding.is_expired(before), "", 0
    while True:
        with store.read(slow=True) as tx:
            page = finding.traces_where(tx, is_expired, after, _PAGE)
        if not page:
            break
        for id in page:
            repeat_step(store, partial(remover.trace_step, trace_id=id, only_if=is_expired))
        after, emptied = page[-1], emptied + len(page)
    for step in (remover.old_calls_step, remover.old_approvals_step, remover.old_grants_step):
        repeat_step(store, partial(step, before=before))
    return emptied


def is_sampled(trace_id: str, share: float) -> bool:
    """Whether a run is in the sample. Every process gets the same answer for the same share."""
    return int.from_bytes(hashlib.sha256(trace_id.encode()).digest()[:6]) < share * 2**48


def summarise(body: str) -> str:
    """The form and size of a payload, and none of its values."""
    value = json.loads(body)
    if isinstance(value, dict):
        names = [name for name in value if _FIELD_NAME.fullmatch(name)]
        form = f"an object with {count(len(value), 'field')}"
        form += f" ({series(names, 'and', 8)})" if len(names) == len(value) > 0 else ""
    elif isinstance(value, list):
        form = f"a list of {count(len(value), 'item')}"
    else:
        form = f"text of {count(len(value), 'character')}" if isinstance(value, str) else "a value"
    return f"{form}, {count(len(body.encode()), 'byte')}"


def _batches(names: Iterable[str]) -> Iterator[list[str]]:
    names = iter(names)
    while batch := list(itertools.islice(names, _BATCH)):
        yield batch


def _summarise_all(store: Store, request_ids: Iterator[str], cause: str) -> int:
    pruned_count = 0
    for batch in _batches(request_ids):
        with store.read() as tx:
            bodies = ((id, payloads.find(tx, id)) for id in batch)
            summaries = [(id, f"{summarise(body)}; {cause}") for id, body in bodies if body]
        pruned_count += store.write(partial(_replace, summaries=summaries))
    return pruned_count


def _replace(tx: Transaction, summaries: Sequence[tuple[str, str]]) -> int:
    pruning.forget_observations(tx, [request_id for request_id, _ in summaries])
    return sum(payloads.replace_with_summary(tx, *summary) for summary in summaries)


def _expired(store: Store, before: datetime) -> Iterator[str]:
    after = 0
    while True:
        with store.read(slow=True) as tx:
            page = pruning.payloads_before(tx, before, after, _PAGE)
        if not page:
            return
        yield from (row.request_id for row in page)
        after = page[-1].id


def _unsampled(store: Store, policy: Policy, now: datetime) -> Iterator[str]:
    """The payloads of finished runs outside the sample. An open run may yet have a denial."""
    shares = {id: agent.spec.trace.sample for id, agent in policy.agents.items()}
    agents, after = [id for id, share in shares.items() if share < 1], 0
    while agents:
        with store.read(slow=True) as tx:
            page = pruning.payloads_of(tx, agents, after, _PAGE)
            is_routine = lru_cache(
                partial(pruning.ended_quietly, tx, idle_since=now - STANDING_IDLE)
            )
            unwanted = [
                row.request_id
                for row in page
                if not is_sampled(row.trace_id, shares[row.agent_id]) and is_routine(row.trace_id)
            ]
        if not page:
            return
        yield from unwanted
        after = page[-1].id


def _forget_shadows(tx: Transaction) -> int:
    tx.lock(chain.CONTROL)  # Or a shadow that begins now could lose its first facts.
    _, shadow = publications.in_use(tx)
    return shadows.forget_ended(tx, shadow.id if shadow else None)
