"""The stricter changes after which an adapter may run a call that it refused before."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches

from reachgate.control.diff.widening import GrantedPairs, Widening
from reachgate.policy.policy import Policy
from reachgate.policy.resources import COLUMN
from reachgate.policy.rules.patterns import fold, is_pattern

_NOT_ABOUT_READING = {"limit", "cost", "alias"}


def opened_moves(
    old: Policy, new: Policy, narrowings: Iterable[Widening], granted: GrantedPairs
) -> Iterator[Widening]:
    """The moves that a stricter rule on reading allows.

    An agent cannot move a file that it may not read to a place where it may. So a move can become
    allowed when the agent may no longer read its destination.
    """
    for each in narrowings:
        tool, _, name = (each.operation or "").partition(".")
        if name not in ("read", "search") or each.kind in _NOT_ABOUT_READING:
            continue
        move = new.registry.operations.get(f"{tool}.move")
        if not (move and move.active and move.tool.adapter == "files"):
            continue
        for id in [each.agent_id] if each.agent_id else new.agents:
            if id not in new.agents or id not in old.agents or _reads_all(old, id, tool):
                continue
            agent = new.agents[id]
            needs_no_rule = agent.observed_until or (id, move.name) in granted
            if needs_no_rule or new.reach(agent, move).open:
                yield Widening("move", tool, agent_id=id, operation=move.name)


def _reads_all(policy: Policy, agent_id: str, tool: str) -> bool:
    read = policy.registry.operations.get(f"{tool}.read")
    if read is None or not read.active:
        return False
    reach = policy.reach(policy.agents[agent_id], read)
    plain = (r.spec for r in reach.allows if not r.patterns)
    is_open = any(not (spec.when or spec.constraints or spec.expr) for spec in plain)
    return is_open and not (reach.denies or reach.asks)


def lifted_refusals(old: Policy, new: Policy) -> Iterator[Widening]:
    """The widenings from a corrected column name or a changed mask in a `sql` tool.

    The adapter refuses calls for a misspelt column in any agent's rules, and for any mask.
    """
    for name, tool in new.declarations.tools.items():
        was = old.declarations.tools.get(name)
        if was is None or tool.adapter != "sql":
            continue
        causes = [f"{COLUMN}:{text}" for text in _corrected_columns(old, new, name)]
        for key, spec in was.operations.items():
            kept = tool.operations.get(key)
            if spec.trim and spec.trim.mask and not (kept and kept.trim == spec.trim):
                causes.append(f"{name}.{key}.trim")
        for operation in (new.registry.operations[f"{name}.{key}"] for key in tool.operations):
            if operation.active:
                yield from (Widening("refusal", c, operation=operation.name) for c in causes)


def _corrected_columns(old: Policy, new: Policy, tool: str) -> list[str]:
    """The columns in the old denies and asks that, if misspelt, may no longer stop the tool."""

    def columns(policy: Policy) -> set[tuple[str, bool]]:
        """Each column, and whether it is a pattern that another tool's columns could match."""
        return {
            (p.pattern, is_pattern(p.pattern) and is_shared)
            for rule in policy.restrictions(tool)
            for is_shared in [any(not name.startswith(f"{tool}.") for name in rule.operations)]
            for p in rule.patterns
            if p.type == COLUMN and p.pattern
        }

    before, after = columns(old), columns(new)
    added = [text for text, _ in after - before]
    gone = {text for text, _ in before - after}
    return sorted(gone | {t for t, _ in before if any(_may_correct(t, each) for each in added)})


def _may_correct(old: str, added: str) -> bool:
    """Whether a new rule may name the table that was meant, which excuses the old one's."""
    (table, _, column), (other, _, name) = (fold(text).rpartition(".") for text in (old, added))
    if not (column == name or is_pattern(column) or is_pattern(name)):
        return False
    short = [each.rpartition(".")[2] for each in (table, other)]
    is_near = table != other and bool(get_close_matches(short[0], short[1:], cutoff=0.5))
    return is_near or not other or is_pattern(table) or is_pattern(other)
