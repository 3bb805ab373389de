"""What a change of policy widens and narrows.

The change narrows only if nothing is found that the new policy could let through and the old one
would not. What it narrows is found by asking the same of the opposite change.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any

from pydantic import BaseModel

from reachgate.adapters import find_adapter
from reachgate.base.enums import Verdict
from reachgate.base.secrets import references
from reachgate.base.text import series
from reachgate.base.values import canonical
from reachgate.control.diff.widening import GrantedPairs, Widening, agent_widenings
from reachgate.policy.operations import Operation
from reachgate.policy.policy import Policy
from reachgate.policy.resources import PATH
from reachgate.project.project import Project

# A key that is in none of these lists may widen: so does any that a later version adds.
_HARMLESS_SETTINGS = {
    *("max_parallel_calls", "function_timeout", "max_retries"),
    *("context_token_limit", "payload_retention"),
}
_HARMLESS_IN_TOOL = {"version", "description"}
_HARMLESS_IN_OPERATION = {"description", "examples", "timeout"}
_HARMLESS_IN_AGENT = {"name", "description", "model", "instructions", "capabilities", "trace"}
_ANALYSED_IN_TOOL = {"operations", "labels", "owner", "prefix"}
_ANALYSED_IN_OPERATION = {"policies", "rate_limit", "status", "labels", "aliases", "cost", "owner"}
_ANALYSED_IN_AGENT = {"policies", "limits", "lends", "shares_with", "observe_until"}


class Direction(StrEnum):
    WIDENS = "widens"
    MAY_WIDEN = "may widen"
    NARROWS = "narrows"
    NEUTRAL = "changes no reach"


@dataclass(frozen=True)
class Difference:
    direction: Direction
    agent_id: str | None
    operations: list[str]
    text: str

    def __str__(self) -> str:
        on = series(self.operations, "and", 6)
        subject = f"{self.agent_id} on {on}" if self.agent_id and on else self.agent_id or on
        return f"{subject}: {self.text}" if subject else self.text


@dataclass(frozen=True)
class Diff:
    before: str
    after: str
    """The two revisions."""
    differences: list[Difference]

    @property
    def direction(self) -> Direction:
        found = {difference.direction for difference in self.differences}
        return next((direction for direction in Direction if direction in found), Direction.NEUTRAL)

    @property
    def widening(self) -> list[Difference]:
        wider = (Direction.WIDENS, Direction.MAY_WIDEN)
        return [difference for difference in self.differences if difference.direction in wider]

    def fields(self) -> dict[str, Any]:
        return {**vars(self), "direction": self.direction}


def diff(old: Project, new: Project, now: datetime, granted: GrantedPairs = frozenset()) -> Diff:
    widenings = list(dict.fromkeys(_widenings(old, new, granted, now)))
    narrowings = [
        narrowing
        for narrowing in dict.fromkeys(_widenings(new, old, granted, now))
        if not narrowing.uncertain
    ]
    narrowed = {
        (narrowing.agent_id, narrowing.operation) for narrowing in narrowings if narrowing.operation
    }
    found = []
    for widening in widenings:
        mixed = widening.uncertain or (widening.agent_id, widening.operation) in narrowed
        found.append((Direction.MAY_WIDEN if mixed else Direction.WIDENS, widening, widening.text))
    found += [(Direction.NARROWS, narrowing, narrowing.reverse_text) for narrowing in narrowings]
    found += [(Direction.NEUTRAL, note, note.text) for note in _harmless(old.policy, new.policy)]
    grouped = defaultdict[tuple[Direction, str | None, str], list[str]](list)
    for direction, widening, text in found:
        grouped[direction, widening.agent_id, text] += filter(None, [widening.operation])
    differences = [
        Difference(direction, agent, on, text) for (direction, agent, text), on in grouped.items()
    ]
    differences.sort(key=lambda difference: list(Direction).index(difference.direction))
    return Diff(old.revision, new.revision, differences)


def _widenings(
    old: Project, new: Project, granted: GrantedPairs, now: datetime
) -> Iterator[Widening]:
    before, after = old.policy, new.policy
    for key in _changed_keys(before.settings, after.settings, _HARMLESS_SETTINGS):
        yield _uncertain(f"settings.{key} changes")
    yield from _people(before, after)
    for operation in after.registry.operations.values():
        if operation.active:
            yield from _operation(before, after, operation)
    yield from _unprotected(old, new)
    for agent in after.agents.values():
        was = before.agents.get(agent.id)
        if was is None:
            yield Widening("is a new agent", "is removed", agent.id, _of_agents_tool(after, "ask"))
        elif keys := _changed_keys(was.spec, agent.spec, _HARMLESS_IN_AGENT | _ANALYSED_IN_AGENT):
            yield _uncertain(f"the {series(keys, 'and')} of {agent.id} changes")
        for reader in sorted({*agent.spec.shares_with} - {*(was.spec.shares_with if was else ())}):
            phrase, through = (
                f"shares its output with {reader}",
                _of_agents_tool(after, "read_output"),
            )
            yield Widening(f"now {phrase}", f"no longer {phrase}", agent.id, through)
        yield from agent_widenings(before, after, agent, granted, now)


def _of_agents_tool(policy: Policy, short_name: str) -> str | None:
    own = (op for op in policy.registry.operations.values() if op.tool.adapter == "agents")
    return next((op.name for op in own if op.short_name == short_name), None)


def _uncertain(text: str, operation: str | None = None) -> Widening:
    return Widening(text, text, None, operation, uncertain=True)


def _changed_keys(old: BaseModel, new: BaseModel, ignored: set[str]) -> list[str]:
    """The keys whose values differ. They are compared as JSON, where `true` is not `1`."""
    a, b = (spec.model_dump(mode="json", exclude=ignored) for spec in (old, new))
    return [key for key in a | b if canonical(a.get(key)) != canonical(b.get(key))]


def _people(old: Policy, new: Policy) -> Iterator[Widening]:
    before, after = old.declarations.people, new.declarations.people
    if before and not after:
        yield Widening("anyone can now act under any name", "only the listed people can now act")
    for name, person in after.items():
        was = before.get(name)
        if was is None:
            yield Widening(f"{name} is a new person", f"{name} is removed")
        if person.admin and not (was and was.admin):
            yield Widening(f"{name} becomes an admin", f"{name} is no longer an admin")
        for group in sorted({*person.groups} - {*(was.groups if was else ())}):
            yield Widening(f"{name} joins {group}", f"{name} leaves {group}")


def _operation(old: Policy, new: Policy, operation: Operation) -> Iterator[Widening]:
    name, was = operation.name, old.registry.operations.get(operation.name)
    if was is None:
        yield Widening("is newly registered", "is no longer registered", None, name)
        return
    if not was.active:
        yield Widening("is no longer disabled", "is now disabled", None, name)
    if was.owner != operation.owner:
        yield _uncertain(f"passes from {was.owner} to {operation.owner}", name)
    if keys := _changed_keys(was.tool, operation.tool, _HARMLESS_IN_TOOL | _ANALYSED_IN_TOOL):
        yield _uncertain(f"its tool has another {series(keys, 'and')}", name)
    if keys := _changed_keys(
        was.spec, operation.spec, _HARMLESS_IN_OPERATION | _ANALYSED_IN_OPERATION
    ):
        yield _uncertain(f"differs in its {series(keys, 'and')}", name)
    aliases = (f"{operation.tool.name}.{alias}" for alias in operation.spec.aliases)
    for alias in (operation.wire_name, *aliases):
        spellings = (
            s for s in (alias, alias.replace(".", "__")) if new.registry.find(s) is operation
        )
        if any(old.registry.find(spelling) is not was for spelling in spellings):
            yield Widening(f"now answers to {alias}", f"no longer answers to {alias}", None, name)
    if operation.spec.cost < was.spec.cost:
        less, more = operation.spec.cost, was.spec.cost
        yield Widening(f"costs {less}, not {more}", f"costs {more}, not {less}", None, name)
    yield from _labels(new, was, operation)


def _labels(new: Policy, was: Operation, operation: Operation) -> Iterator[Widening]:
    def labels_of(of: Operation) -> set[tuple[str, str]]:
        on_some = (
            (label, f" on {text}") for text, some in of.tool.labels.items() for label in some
        )
        return {*((label, "") for label in of.spec.labels), *on_some}

    before, after = labels_of(was), labels_of(operation)
    for label, where in sorted(before - after):
        phrase = f"labels a run {label}{where}"
        yield Widening(f"no longer {phrase}", f"now {phrase}", None, operation.name)
    for label, where in sorted(after - before):
        opening = (r for r in new.rules if r.effect is not Verdict.DENY and not r.by_owner)
        for rule in opening:
            if rule.spec.when and label in (rule.spec.when.seen or ()):
                text = (
                    f"{operation.name} now labels a run {label}{where}, which {rule.id} looks for"
                )
                yield from (_uncertain(text, name) for name in sorted(rule.operations))


def _unprotected(old: Project, new: Project) -> Iterator[Widening]:
    """Widenings from a changed tool, whose files are protected only while it declares them."""
    for name in old.sites:
        site, kept = old.sites[name], new.sites.get(name)
        if kept and kept.tool.config == site.tool.config:
            continue
        adapter = find_adapter(site.tool.adapter)
        has_secret_file = any(kind == "file" for kind, _ in references(site.tool.config))
        if has_secret_file or adapter.sources(site) or adapter.guarded(site):
            for operation in new.policy.registry.operations.values():
                if any(template.type == PATH for template in operation.templates):
                    yield _uncertain(f"may now reach the files that {name} had", operation.name)


def _harmless(old: Policy, new: Policy) -> Iterator[Widening]:
    def edited(a: BaseModel, b: BaseModel, keys: set[str]) -> str:
        others = {*type(a).model_fields, *(a.model_extra or ()), *(b.model_extra or ())} - keys
        return series(_changed_keys(a, b, others), "and")

    before, after = old.declarations, new.declarations
    if keys := edited(old.settings, new.settings, _HARMLESS_SETTINGS):
        yield _uncertain(f"settings differ in {keys}")
    if (before.teams, before.scheduler) != (after.teams, after.scheduler):
        yield _uncertain("teams or the scheduler differ")
    for name, tool in after.tools.items():
        if name in before.tools and (keys := edited(before.tools[name], tool, _HARMLESS_IN_TOOL)):
            yield _uncertain(f"the tool {name} differs in its {keys}")
    for name, operation in new.registry.operations.items():
        was = old.registry.operations.get(name)
        if was and (keys := edited(was.spec, operation.spec, _HARMLESS_IN_OPERATION)):
            yield _uncertain(f"differs in its {keys}", name)
    for id, agent in after.agents.items():
        if id in before.agents and (keys := edited(before.agents[id], agent, _HARMLESS_IN_AGENT)):
            yield Widening(f"differs in its {keys}", "", id)
