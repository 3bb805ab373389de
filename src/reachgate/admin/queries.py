"""Reading the history: the trace, runs and their replay, usage and counts."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from itertools import chain, islice
from typing import Generic, NamedTuple, TypeVar

from reachgate.admin.actor import Actor
from reachgate.admin.governance import MAX_SCANNED, for_actor
from reachgate.admin.run_access import own_teams, run_access
from reachgate.audit import activity, timeline
from reachgate.audit import usage as metering
from reachgate.audit.activity import AgentDenials, Slot
from reachgate.audit.outline import Outline, outline
from reachgate.audit.timeline import Part, Step
from reachgate.audit.usage import GROUPS, BudgetUse, Usage
from reachgate.base.enums import Verdict
from reachgate.base.errors import Misuse, NotFound
from reachgate.base.phrases import phrase, sentences
from reachgate.base.text import quote
from reachgate.base.units import parse_deadline, parse_duration, parse_timestamp
from reachgate.policy.approvals import Approval
from reachgate.store import browsing, calls, records, users
from reachgate.store.browsing import Counts, Period, Search
from reachgate.store.calls import RecordedCall, Selection
from reachgate.store.engine.transaction import Transaction
from reachgate.store.run_filter import RunFilter
from reachgate.store.tables import approvals, runs
from reachgate.store.tables.runs import StoredRun
from reachgate.store.users import UserActivity

T = TypeVar("T")
APPROVALS_SCANNED = 1000
_NO_ZONE = timezone(timedelta(), "none given")
RECENT = timedelta(hours=1)
"""How far back the reports of denied calls look."""


@dataclass(frozen=True)
class Page(Generic[T]):
    items: list[T]
    older: str | None
    """The `before` of the next page, if there may be one."""
    total: int
    """The number of items on all pages."""
    is_exact: bool = True
    """False if there were too many to look into, so that `total` is only a lower bound."""


@dataclass
class Refusals:
    """One agent's denied calls."""

    agent_id: str
    count: int
    last_at: datetime
    last_message: str
    reasons: dict[str, int] = field(default_factory=dict)
    operations: dict[str, int] = field(default_factory=dict)
    """Names that are not registered are counted together, as `?`."""


class ReplayPage(NamedTuple):
    steps: list[Step]
    following: Step | None
    """The first step of the next page."""


def time_range(
    since: str | None, until: str | None, zone: tzinfo | None
) -> tuple[datetime | None, datetime | None]:
    """Parse two times, each a date, a time, or how long ago. A date in `until` includes that day.

    A time that names no zone is in `zone`, or without that in this machine's.
    """
    return _parse_time(since, parse_timestamp, zone), _parse_time(until, parse_deadline, zone)


def _parse_time(
    text: str | None, parse: Callable[[str, tzinfo], datetime], zone: tzinfo | None
) -> datetime | None:
    if text is None:
        return None
    try:
        parsed = parse(text, zone or _NO_ZONE)
        # `astimezone` uses this machine's offset on that day, which may not be today's.
        return parsed.replace(tzinfo=None).astimezone() if parsed.tzinfo is _NO_ZONE else parsed
    except (ValueError, OverflowError) as error:
        try:
            return datetime.now(UTC) - timedelta(seconds=parse_duration(text))
        except ValueError:
            raise Misuse(sentences(str(error), phrase("Or say how long ago, like 2h."))) from None


def call(actor: Actor, request_id: str) -> RecordedCall:
    with actor.store.read() as tx:
        (found,) = calls.with_runs(tx, [calls.get(tx, request_id)])
    if not _shows(actor, found, RunFilter()):
        raise NotFound(
            phrase("There is no call %(request_id)s in the trace.", request_id=quote(request_id))
        )
    return found


def _shows(actor: Actor, found: RecordedCall, only: RunFilter) -> bool:
    """Whether the actor sees a call. Its run's context is removed if they own only its operation.

    Nor can they then find the call by that context.
    """
    if actor.sees_agent(found.agent_id):
        return True
    found.context = {}
    return not only.entries and actor.sees_call(found)


def trace_end(actor: Actor) -> int:
    """The position of the latest record."""
    with actor.store.read() as tx:
        return records.end(tx)


def all_calls(actor: Actor, selection: Selection) -> Iterator[RecordedCall]:
    """Stream the calls recorded so far, oldest first. A slow reader holds up no writer."""
    with actor.store.browse() as tx:
        end = records.end(tx)
        for found in calls.matching(tx, selection):
            if found.position > end:
                return
            if _shows(actor, found, selection.runs):
                yield found


def trace_page(
    actor: Actor, selection: Selection, limit: int, *, past: int | None = None, newest: bool = False
) -> tuple[list[RecordedCall], int | None]:
    """A page of the trace, and the position to go on from if there may be more."""
    actor.require_person_or_host()
    page: list[RecordedCall] = []
    size = limit if actor.sees_all else max(limit, 200)
    with actor.store.browse() as tx:
        for _ in range(max(1, MAX_SCANNED // size)):
            if newest:
                batch = calls.latest(tx, selection, size, before=past)
            else:
                batch = list(calls.matching(tx, selection, after=past or 0, limit=size))
            for found in batch:
                past = found.position
                if _shows(actor, found, selection.runs):
                    page.append(found)
                if len(page) == limit:
                    return page, past
            if len(batch) < size:
                return page, None
    return page, past


def calls_before(actor: Actor, approval: Approval, limit: int) -> list[RecordedCall]:
    """The latest calls in a held call's run, newest first.

    An approver sees the name and outcome of each. Show more only of those that `sees_call` allows.
    """
    with actor.store.read() as tx:
        selection = Selection(run_id=approval.trace_id)
        return calls.latest(tx, selection, limit) if actor.sees_approval(approval) else []


def result_of(actor: Actor, found: RecordedCall) -> list[Part]:
    """The result of a call from `call`, if it had one that was not erased."""
    if not (found.ended and found.ended.payload_digest) or found.decided.erased:
        return []
    with actor.store.read() as tx:
        return timeline.payload_parts(tx, "result", found.request_id)


def find_calls(actor: Actor, search: Search, size: int, before: str = "") -> Page[RecordedCall]:
    scope = actor.scope
    if scope and search.runs.entries:
        scope = scope._replace(operations=())
    with actor.store.read() as tx:
        ids, total = browsing.find_calls(tx, scope, search, size + 1, before)
        found = calls.with_runs(tx, [calls.get(tx, id) for id in ids[:size]])
    shown = [each for each in found if _shows(actor, each, search.runs)]
    return Page(shown, ids[size - 1] if ids[size:] else None, total)


def find_approvals(
    actor: Actor,
    search: Search,
    size: int,
    before: str = "",
    *,
    held: bool,
    keep: Callable[[Approval], bool] | None = None,
) -> Page[Approval]:
    """The requests whose calls are still `held`, or else all the others, that `keep` accepts."""
    with actor.store.read() as tx:

        def scan(start: str) -> tuple[Iterator[Approval], str | None]:
            ids = browsing.find_approvals(tx, search, APPROVALS_SCANNED, pending=held, before=start)
            seen = filter(actor.sees_approval, approvals.each(tx, ids))
            return filter(keep, seen), ids[-1] if len(ids) == APPROVALS_SCANNED else None

        matching, unread = scan(before)
        found = list(islice(matching, size + 1))
        older = found[size - 1].id if found[size:] else unread
        items = [for_actor(tx, actor, approval) for approval in found[:size]]
        if actor.sees_all and keep is None:
            return Page(items, older, browsing.count_approvals(tx, search, pending=held))
        counted, unread = scan("") if before else (chain(found, matching), unread)
        return Page(items, older, sum(1 for _ in counted), is_exact=unread is None)


def find_runs(actor: Actor, search: Search, size: int, before: str = "") -> Page[StoredRun]:
    scope = actor.scope
    with actor.store.read() as tx:
        ids, total = browsing.find_runs(tx, scope, search, size + 1, before)
        found = [run_access(tx, actor, id).run(runs.get(tx, id)) for id in ids[:size]]
    return Page(found, ids[size - 1] if ids[size:] else None, total)


def root_run(actor: Actor, name: str) -> StoredRun:
    """The root run of a run or a call, for the owner of any agent that took part in it."""
    with actor.store.read() as tx:
        root = timeline.root_run(tx, name)
        if not actor.sees_all and not any(map(actor.sees_agent, browsing.agents_of(tx, root.id))):
            raise NotFound(
                phrase("There is no run or call %(name)s. See `reachgate runs`.", name=quote(name))
            )
        return run_access(tx, actor, root.id).run(root)


def find_root_run(actor: Actor, name: str) -> StoredRun | None:
    try:
        return root_run(actor, name)
    except NotFound:
        return None


def replay(actor: Actor, root: StoredRun) -> Iterator[Step]:
    """Stream the steps of a run from `root_run`, oldest first."""
    with actor.store.browse() as tx:
        yield from _visible_steps(actor, tx, root)


def replay_html(actor: Actor, root: StoredRun) -> Iterator[str]:
    """Stream a whole run as one HTML page."""
    from reachgate.audit import report

    actor.require_auditor()
    with actor.store.browse() as tx:
        yield from report.html(tx, root)


def replay_page(actor: Actor, root: StoredRun, size: int, *, after: int = 0) -> ReplayPage:
    """The steps `after` a position."""
    with actor.store.read() as tx:
        steps = list(_visible_steps(actor, tx, root, after, size + 1))
    if not steps:
        raise NotFound(phrase("The run %(id)s has no such step.", id=root.id))
    return ReplayPage(steps[:size], steps[size] if steps[size:] else None)


def outline_of(actor: Actor, root: StoredRun) -> Outline:
    with actor.store.read() as tx:
        return outline(tx, root)


def position_of(actor: Actor, root: StoredRun, request_id: str) -> int:
    """Where in the trace one of a run's calls is."""
    with actor.store.read() as tx:
        found = calls.get(tx, request_id)
    return found.position if found.trace_id == root.id else 0


def _visible_steps(
    actor: Actor, tx: Transaction, root: StoredRun, after: int = 0, limit: int | None = None
) -> Iterator[Step]:
    access = run_access(tx, actor, root.id)
    return map(access.step, timeline.steps(tx, root, after=after, limit=limit))


def count_by_run(actor: Actor, roots: Sequence[StoredRun]) -> dict[str, Counts]:
    """The calls of each run that the actor sees."""
    with actor.store.read() as tx:
        return browsing.count_by_run(tx, actor.scope, [root.id for root in roots])


def count_by_agent(actor: Actor, period: Period) -> dict[str, Counts]:
    with actor.store.read() as tx:
        return browsing.count_by_agent(tx, actor.scope, period)


def count_over_time(actor: Actor, span: str, now: datetime, agent_id: str = "") -> list[Slot]:
    scope = None if agent_id and actor.sees_agent(agent_id) else actor.scope
    with actor.store.read() as tx:
        return activity.activity(tx, scope, span, now.astimezone(actor.policy.zone), agent_id)


def most_denied(actor: Actor, period: Period, limit: int) -> list[AgentDenials]:
    """The agents with the most denied calls. Unlike `refusals`, it reads only indexes."""
    with actor.store.read() as tx:
        return activity.most_denied(tx, actor.scope, period, limit)


def refusals(actor: Actor) -> list[Refusals]:
    """The recently denied calls by agent, the agent with the most first."""
    actor.require_person_or_host()
    registered, groups = actor.policy.registry.operations, dict[str, Refusals]()
    with actor.store.read() as tx:
        selection = Selection(disposition=Verdict.DENY, since=tx.now - RECENT)
        for found in filter(actor.sees_call, calls.matching(tx, selection)):
            group = groups.setdefault(found.agent_id, Refusals(found.agent_id, 0, found.at, ""))
            group.count += 1
            group.last_at, group.last_message = found.at, found.message
            reason = found.decided.reason
            name = found.operation if found.operation in registered else "?"
            group.reasons[reason] = group.reasons.get(reason, 0) + 1
            group.operations[name] = group.operations.get(name, 0) + 1
    return sorted(groups.values(), key=lambda group: (-group.count, group.agent_id))


def usage(
    actor: Actor,
    since: datetime | None = None,
    until: datetime | None = None,
    by: Sequence[str] = GROUPS,
    agent_id: str | None = None,
) -> Usage:
    """Calls, time, bytes and cost. A budget is shown only to its agent's owner."""
    actor.require_person_or_host()
    policy = actor.policy
    with actor.store.read(slow=True) as tx:
        used = metering.usage(tx, policy, since, until, by, agent=agent_id, visible=actor.sees_call)
    return dataclasses.replace(used, budgets=[b for b in used.budgets if actor.sees_agent(b.agent)])


def budgets(actor: Actor) -> list[BudgetUse]:
    """The budgets of the actor's agents, the fullest first."""
    policy = actor.policy
    with actor.store.read() as tx:
        own = [use for use in metering.budgets(tx, policy) if actor.sees_agent(use.agent)]
    return sorted(own, key=lambda use: -share_of(use))


def share_of(use: BudgetUse) -> float:
    return float(use.used / use.budget) if use.budget else 1.0


def find_users(actor: Actor, start: str, after: str, limit: int) -> list[UserActivity]:
    """The users of the runs that the actor's agents or teams began. An admin sees all."""
    actor.require_person_or_host()
    agents = None if actor.sees_all else [*actor.own_agents, *own_teams(actor)]
    with actor.store.browse() as tx:
        return users.listed(tx, agents, start, after, limit)
