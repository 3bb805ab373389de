"""What a change of policy would do: diff, backtest and suggest. These are for admins.

A `ci` key can diff and backtest too, but is shown no message, as one can quote an argument.
"""

import contextlib
import re
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import NamedTuple

from reachgate.admin.actor import Actor
from reachgate.admin.explanations.explain import live_state
from reachgate.audit import archived
from reachgate.base.errors import Misuse, NotFound
from reachgate.base.text import quote
from reachgate.control.backtest.replay import Backtest, Change
from reachgate.control.diff import compare
from reachgate.control.diff.difference import Diff
from reachgate.control.publishing import diff_now, project_of
from reachgate.control.suggest import rules
from reachgate.project.project import Project
from reachgate.store import calls
from reachgate.store.tables import publications, revisions
from reachgate.store.tables.keys import KeyKind


class BacktestRun(NamedTuple):
    counts: Counter[str]
    """The totals of `calls`, `changed` and `undetermined`, once the changes have been read.

    `earlier` is how many of those changes are of calls that an earlier revision decided.
    """
    changes: Callable[[Callable[[int], None] | None], Iterator[Change]]
    """Yields the changes, oldest first. It takes a function that gets each position, or None."""


def stored_project(actor: Actor, name: str) -> Project:
    """The project of a revision or a publication."""
    actor.require(KeyKind.HOST)
    if not re.fullmatch(r"(pub_)?[0-9a-f]+", name):
        raise NotFound(f"{quote(name)} is not a folder, a Git ref, a revision or a publication.")
    with actor.store.read() as tx:
        try:
            publication = publications.get(tx, name)
        except NotFound:
            if name.startswith("pub_"):
                raise
            return Project.from_snapshot(actor.deployment.folder, revisions.snapshot(tx, name))
        in_force = None if publication.is_trusted else actor.project
        return project_of(tx, publication, actor.deployment.folder, in_force)


def has_store(actor: Actor) -> bool:
    """Whether there is a trace to backtest. A fresh checkout in CI has none."""
    return actor.deployment.may_have_store and actor.store.exists()


def diff(actor: Actor, old: Project | None, new: Project) -> Diff:
    """Compare two projects. Without `old`, compare with what gateways follow.

    If they follow the very files of `new`, compare with the revision of the latest call.
    """
    actor.require_publisher()
    if not new.is_trusted and old is None:
        with actor.store.read() as tx:
            return diff_now(tx, actor.project, new, examples=True)
    if old is None:
        provider = actor.deployment.provider
        is_same = not provider.published and provider.project.folder == new.folder
        old = actor.deployment.last_used_project() if is_same else provider.project
    if old is None:
        raise Misuse("No call has been decided yet, so name both sides: reachgate diff OLD NEW.")
    state = live_state(actor)
    granted = {(grant.agent_id, grant.operation) for grant in state.grants}
    return compare.diff(old, new, state.now, granted)


@contextlib.contextmanager
def backtest(
    actor: Actor, candidate: Project, since: datetime | None, agent_id: str | None
) -> Iterator[BacktestRun]:
    """A backtest on one snapshot of the trace. Read its changes inside the `with`."""
    actor.require_publisher()
    with actor.store.read(slow=True) as tx:
        # A misspelt agent would match no call, and so never show a change.
        if agent_id and not calls.latest(tx, calls.Selection(agent_id), 1):
            candidate.policy.agent(agent_id)
        test = Backtest(tx, candidate, since=since, agent_id=agent_id)
        live, _ = publications.in_use(tx)
        if archived.has_calls_since(tx, since):
            test.counts["omits_archived"] = 1

        def changes(progress: Callable[[int], None] | None) -> Iterator[Change]:
            for change in test.changes(progress):
                if live and calls.get(tx, change.request_id).decided.revision != live.revision:
                    test.counts["earlier"] += 1
                yield change._replace(message="") if actor.is_ci else change

        yield BacktestRun(test.counts, changes)


def suggest(
    actor: Actor, agent_id: str, since: datetime | None, progress: Callable[[int], None]
) -> rules.Suggestion:
    """The narrowest rules that allow what an agent really did."""
    actor.require_admin()
    project = actor.project
    with actor.store.browse() as tx:
        suggestion = rules.suggest(tx, project, agent_id, since=since, progress=progress)
    if not suggestion.calls:
        raise Misuse(
            f"{agent_id} has made no call to learn from. To let it work until then, give it "
            "`observe_until: DATE`."
        )
    return suggestion
