"""Comparing two revisions.

A change narrows only if nothing is found that the new policy could let through and the old one
would not. What it narrows is found by asking the same of the opposite change. Then the real
decision is asked, under both, for a call that shows each difference.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime

from reachgate.base.enums import ALLOW, ASK
from reachgate.control.confirm import ExampleSearch, is_milder
from reachgate.control.diff.adapter_checks import lifted_refusals, opened_moves
from reachgate.control.diff.declarations import (
    declared_widenings,
    harmless_changes,
    unprotected_files,
)
from reachgate.control.diff.difference import KINDS, Diff, Difference, Direction
from reachgate.control.diff.widening import AgentComparison, GrantedPairs, Widening
from reachgate.policy.analysis.examples import Example
from reachgate.policy.people import Approvers
from reachgate.policy.policy import Policy
from reachgate.project.project import Project

MAX_EXAMPLES = 500
"""The most differences in each direction for which an example is looked for."""
_MAX_TRIED = 4
"""The most agents and operations that are tried for one difference."""
_NEEDS_EXAMPLE = {"allow", "otherwise", "ask", "deny", "approval", "fallback", "context", "filter"}
"""The kinds of widening that another rule can cancel. Only an example proves one."""


def diff(
    old: Project,
    new: Project,
    now: datetime,
    granted: GrantedPairs = frozenset(),
    *,
    examples: bool = True,
) -> Diff:
    """The differences between two projects. Examples are prepared in the new one's folder."""
    beside = old if old.folder == new.folder else Project(new.folder, old.policy)
    before, after = ExampleSearch(beside, now), ExampleSearch(new, now)
    maximum, found = MAX_EXAMPLES if examples else 0, []
    widenings = [*_widenings(old, new, granted, now), *unprotected_files(old, new)]
    opposite = _widenings(new, old, granted, now, is_undo=True)
    undone = [each for each in opposite if KINDS[each.kind].narrows]
    widenings += opened_moves(old.policy, new.policy, undone, granted)
    reviewed = {each.operation for each in widenings}
    widenings += (w for w in lifted_refusals(old.policy, new.policy) if w.operation not in reviewed)
    for index, group in enumerate(_grouped(widenings)):
        example = _example(before, after, group) if index < maximum else None
        is_certain = KINDS[group[0].kind].narrows and group[0].kind not in _NEEDS_EXAMPLE
        direction = Direction.WIDENS if example or is_certain else Direction.MAY_WIDEN
        found.append(_difference(direction, group, example))
    for index, group in enumerate(_grouped(undone)):
        example = _example(after, before, group) if index < maximum else None
        example = example and replace(example, before=example.verdict, verdict=example.before)
        narrowing = _difference(Direction.NARROWS, group, example)
        found.append(replace(narrowing, before=narrowing.after, after=narrowing.before))
    harmless = _grouped(harmless_changes(old.policy, new.policy))
    found += (_difference(Direction.NEUTRAL, group, None) for group in harmless)
    narrowed = {
        (d.agent_id, name)
        for d in found
        if d.direction is Direction.NARROWS
        for name in d.operations
    }
    found = [_reviewed(difference, old.policy, new.policy, narrowed) for difference in found]
    found.sort(key=lambda difference: list(Direction).index(difference.direction))
    return Diff(old.revision, new.revision, found)


def _widenings(
    old: Project, new: Project, granted: GrantedPairs, now: datetime, *, is_undo: bool = False
) -> Iterator[Widening]:
    yield from declared_widenings(old.policy, new.policy)
    yield from AgentComparison(old.policy, new.policy, granted, now, is_undo=is_undo).widenings()


def _grouped(widenings: Iterable[Widening]) -> list[list[Widening]]:
    """The widenings that differ only in their operation, or in who could show them."""
    groups: dict[object, list[Widening]] = {}
    for each in widenings:
        key = each.kind, each.agent_id, each.subject, each.before, each.after
        groups.setdefault(key, []).append(each)
    return list(groups.values())


def _difference(
    direction: Direction, group: Sequence[Widening], example: Example | None
) -> Difference:
    first, operations = group[0], list(dict.fromkeys(w.operation for w in group if w.operation))
    values = first.subject, first.before, first.after
    return Difference(direction, first.kind, first.agent_id, operations, *values, example)


def _reviewed(
    difference: Difference, old: Policy, new: Policy, narrowed: set[tuple[str | None, str]]
) -> Difference:
    """A widening with its owners. With no example, one that comes with a narrowing is in doubt."""
    if not difference.direction.needs_review:
        return difference
    pairs = ((difference.agent_id, name) for name in difference.operations)
    is_mixed = difference.possibly and not narrowed.isdisjoint(pairs)
    direction = Direction.MAY_WIDEN if is_mixed else difference.direction
    return replace(difference, direction=direction, owners=_owners(difference, old, new))


def _owners(difference: Difference, live: Policy, candidate: Policy) -> Approvers:
    """The live owner of each operation that may be widened; for the rest, an admin."""
    people, tools = live.people, live.declarations.tools
    owners, needs_admin = set[str](), not difference.operations and not difference.agent_id
    for name in difference.operations:
        if holder := live.registry.operations.get(name) or tools.get(name.partition(".")[0]):
            owners.add(holder.owner)
        elif (
            not people.takes_any_name
        ):  # A new tool names its own owner, and can name any credential.
            needs_admin = True
        else:
            owners.add(candidate.registry.operations[name].owner)
    has_admin = needs_admin and (
        people.may_sign_in_for([]) or any(map(people.is_admin, people.listed))
    )
    if needs_admin and not people.takes_any_name and not has_admin:
        owners |= {operation.owner for operation in live.registry.operations.values()}
    return [[owner] for owner in sorted(owners)] + ([[]] if has_admin else [])


def _example(old: ExampleSearch, new: ExampleSearch, group: Sequence[Widening]) -> Example | None:
    """A call that gets a milder verdict under the new policy."""
    policy = new.project.policy
    leads = ((each, chain) for each in group for chain in _chains(policy, each))
    for widening, chain in itertools.islice(leads, _MAX_TRIED):
        operation, repeated = policy.registry.operations[widening.operation or ""], 0
        shown = [ASK] if widening.kind in ("ask", "otherwise") else [ASK, ALLOW]
        for example in new.proposals(chain, operation, widening.goal):
            if widening.kind == "alias":
                example = replace(example, operation=widening.subject or "")
            is_now = new.verdict(example)
            if widening.kind in ("limit", "cost") and is_now is ALLOW and repeated < _MAX_TRIED:
                example = replace(example, repeats=old.repeats_allowed(example))
                repeated += 1
                is_now = new.verdict(example)
            was = old.verdict(example) if is_now in shown else None
            if is_now and was and is_milder(is_now, was):
                return replace(example, before=was, verdict=is_now)
    return None


def _chains(policy: Policy, widening: Widening) -> Iterator[Sequence[str]]:
    """The agents whose calls may show a widening."""
    operation = policy.registry.operations.get(widening.operation or "")
    if operation and widening.chain:
        yield widening.chain
    elif operation and widening.kind in ("operation", "status", "alias", "cost"):
        for agent in policy.agents.values():
            named = any(operation.name in rule.operations for rule in agent.rules)
            if named and policy.reach(agent, operation).open:
                yield [agent.id]
