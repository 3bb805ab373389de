"""The check that a deny on a path leaves none of the agent's other tools open on those files."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import cast

from reachgate.adapters import find_adapter
from reachgate.adapters.base import Site
from reachgate.base.enums import Action, Verdict
from reachgate.base.text import quote, series
from reachgate.policy.operations import Operation
from reachgate.policy.policy import Agent, Policy
from reachgate.policy.resources import PATH, Resource
from reachgate.policy.rules.rule import Rule
from reachgate.project.lint.findings import LintProblem

_ANY = "_"
"""What stands for a wildcard in the example of a pattern."""


def left_open(policy: Policy, agent: Agent, rule: Rule, folder: Path) -> Iterator[LintProblem]:
    """Warn of each path in a deny that the agent can reach through a tool which it leaves out."""
    patterns = [(i, p.pattern or "**") for i, p in enumerate(rule.patterns) if p.type == PATH]
    if rule.effect is not Verdict.DENY or not patterns:
        return
    denied = [policy.registry.operations[name] for name in rule.operations]
    roots = {op.tool.name: _root(op, folder) for op in denied if _opens_files(op)}
    actions = set(rule.spec.action or {operation.action for operation in denied})
    if Action.EXECUTE in actions:
        actions = {Action.READ, Action.WRITE}
    others = [op for op in policy.reachable(agent) if op.tool.name not in roots]
    repositories = list(_open_repositories(policy, agent, others, folder))
    others = list(filter(_opens_files, others))
    for index, pattern in patterns:
        tools = {
            f"{operation.tool.name}.*"
            for operation in others
            for root in set(roots.values())
            if (name := _example(pattern, root, _root(operation, folder)))
            and any(_is_open(policy, agent, operation, Resource(PATH, name, a)) for a in actions)
        }
        tools |= {
            f"{tool}.*"
            for tool, repository in repositories
            if Action.READ in actions
            and any(_example(pattern, r, repository) for r in roots.values())
        }
        if tools:
            yield LintProblem(
                ("resource", index),
                f"{agent.id} can still reach {quote(rule.patterns[index].text)} through "
                f"{series(sorted(tools), 'and')}, which this deny leaves out. Deny it there too, "
                "with the path as that tool names it.",
                warning=True,
            )


def _open_repositories(
    policy: Policy, agent: Agent, operations: Sequence[Operation], folder: Path
) -> Iterator[tuple[str, Path]]:
    """Each `git` tool whose files the agent reads under no deny, with each of its repositories."""
    for operation in operations:
        is_git_read = (operation.tool.adapter, operation.short_name) == ("git", "read_file")
        if is_git_read and not policy.reach(agent, operation).denies:
            for path in cast(dict[str, str], operation.tool.config["repos"]).values():
                yield operation.tool.name, (folder / Path(path).expanduser()).resolve()


def _opens_files(operation: Operation) -> bool:
    has_paths = operation.tool.root and any(t.type == PATH for t in operation.templates)
    return bool(has_paths) or find_adapter(operation.tool.adapter).takes_files


def _root(operation: Operation, folder: Path) -> Path:
    return find_adapter(operation.tool.adapter).root(Site(operation.tool, folder))


def _example(pattern: str, root: Path, other_root: Path) -> str | None:
    """A path that a pattern matches in one root, named from another root that holds it."""
    start = other_root if pattern.startswith("**") and other_root.is_relative_to(root) else root
    path = start / re.sub(r"\*+|\?", _ANY, pattern)
    return path.relative_to(other_root).as_posix() if path.is_relative_to(other_root) else None


def _is_open(policy: Policy, agent: Agent, operation: Operation, path: Resource) -> bool:
    """Whether an allow of the operation may admit the path, and no deny is about it."""
    reach = policy.reach(agent, operation)
    is_command = find_adapter(operation.tool.adapter).takes_files
    if operation.action is not path.action and not (is_command and operation.action != "read"):
        return False
    if any(deny.patterns and deny.touched(path) for deny in reach.denies):
        return False
    is_mapped = any(template.type == PATH for template in operation.templates)
    is_anywhere = (path.name or "").startswith(f"{_ANY}/")
    for allow in reach.allows:
        if not is_mapped or allow.covers(path):
            return True
        # A pattern that starts with a wildcard also matches inside each allowed folder.
        folders = (p.pattern or "" for p in allow.patterns if p.type == PATH)
        if is_anywhere and any(name.endswith("**") for name in folders):
            return True
    return False
