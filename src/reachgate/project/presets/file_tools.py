"""The `files` preset: the `coding` preset's rules on files, for tools such as MCP file servers.

A tool with a root names a file from there, so each `file:` pattern is rewritten for that tool. One
without a root can only have its `file` resources checked as the agent wrote them.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from reachgate.adapters.base import Site
from reachgate.base.enums import Action, Verdict
from reachgate.policy.declarations.agents import AgentSpec
from reachgate.policy.declarations.rules import RuleSpec
from reachgate.policy.declarations.tools import OperationSpec, ToolSpec
from reachgate.policy.resources import FILE, PATH, Template
from reachgate.project.presets import chosen_rules, with_rules

_SHOWS_CONTENT = re.compile(r"grep|content", re.I)
_CHANGE_HINT = "This holds credentials, which an edit can show and a move can put within reach."


def with_file_preset(agent: AgentSpec, tools: Mapping[str, ToolSpec], folder: Path) -> AgentSpec:
    """The agent with the preset's rules for each tool that its own rules open."""
    assert agent.preset
    rules: list[RuleSpec] = []
    for tool in tools.values():
        root = Site(tool, folder).root
        for id, rule in _with_changes(chosen_rules(agent.preset)):
            rules += _for_tool(agent, tool, root, f"{agent.id}#{id}", rule)
    return with_rules(agent, rules)


def _with_changes(rules: Mapping[str, RuleSpec]) -> Iterator[tuple[str, RuleSpec]]:
    """The rules, and an ask before a change to any file that may not be read."""
    for id, rule in rules.items():
        yield id, rule
        if rule.effect is Verdict.DENY:
            changes = {"effect": Verdict.ASK, "action": [Action.WRITE], "hint": _CHANGE_HINT}
            yield id, rule.model_copy(update=changes)


def _for_tool(
    agent: AgentSpec, tool: ToolSpec, root: Path | None, id: str, rule: RuleSpec
) -> Iterator[RuleSpec]:
    assert rule.action and rule.resource
    by_effect: dict[Verdict, list[str]] = {}
    for short_name, spec in tool.operations.items():
        name = f"{tool.name}.{short_name}"
        opening = [
            own
            for own in agent.policies
            if own.effect is not Verdict.DENY and any(fnmatchcase(name, p) for p in own.operation)
        ]
        is_read = spec.action is Action.READ
        takes_files = _takes_files(short_name, spec, PATH if root else FILE)
        if opening and takes_files and is_read == (Action.READ in rule.action):
            # An ask would open a file that a narrower allow leaves out.
            effect = rule.effect if any(map(_allows_all, opening)) else Verdict.DENY
            by_effect.setdefault(effect, []).append(name)
    if not by_effect:
        return
    # A write to a folder is tried on all that it holds, and `path:` would cover all of `.claude`.
    files = [a for a in rule.resource if not any(b.startswith(f"{a}/") for b in rule.resource)]
    resource, exceptions = (
        _from_root(texts, root) if root else _as_written(texts)
        for texts in (files, rule.except_ or ())
    )
    for effect, operations in by_effect.items() if resource else ():
        suffix = f"{tool.name}.{rule.action[0]}" + "-denied" * (effect is not rule.effect)
        yield RuleSpec.model_validate(
            {"id": f"{id}:{suffix}", "effect": effect, "operation": operations}
            | {"resource": resource, "hint": rule.hint, "where": rule.where}
            | ({"except": exceptions} if exceptions else {})
        )


def _allows_all(rule: RuleSpec) -> bool:
    terms = rule.resource, rule.action, rule.constraints, rule.expr, rule.when
    return rule.effect is Verdict.ALLOW and not any(terms)


def _takes_files(name: str, spec: OperationSpec, type_: str) -> bool:
    """Whether an operation is on single files, or shows what the files of a folder hold.

    Any other on a whole folder, such as `git_status`, would be refused for one `.env` in it.
    """
    paths = [each for each in map(Template, spec.resources or ()) if each.type == type_]
    is_on_folder = any(path.subtree or not path.named for path in paths)
    return bool(paths) and (not is_on_folder or bool(_SHOWS_CONTENT.search(name)))


def _from_root(resources: Iterable[str], root: Path) -> list[str]:
    """The `path:` patterns that match the same files beneath a root."""
    found = []
    for type_, _, pattern in (text.partition(":") for text in resources):
        if type_ == PATH:
            found.append(pattern)
        elif type_ == FILE:
            if pattern.startswith("~/"):
                pattern = os.path.realpath(Path.home()) + pattern[1:]
            found += _beneath(pattern.strip("/").split("/"), root.parts[1:])
    return [f"{PATH}:{pattern}" for pattern in dict.fromkeys(found)]


def _as_written(resources: Iterable[str]) -> list[str]:
    """The `file:` patterns for the ways in which an agent can write the same files."""
    found = []
    for type_, _, pattern in (text.partition(":") for text in resources):
        if type_ in (PATH, FILE):
            homes = ("~", Path.home(), os.path.realpath(Path.home()))
            found += (
                [f"{home}{pattern[1:]}" for home in homes] if pattern[:2] == "~/" else [pattern]
            )
    return [f"{FILE}:{pattern}" for pattern in dict.fromkeys(found)]


def _beneath(pattern: Sequence[str], folders: Sequence[str]) -> Iterator[str]:
    """What is left of a pattern after each way in which its start can match these folders."""
    if pattern and not folders:
        yield "/".join(pattern)
    elif pattern and pattern[0] == "**":
        yield from _beneath(pattern, folders[1:])
        yield from _beneath(pattern[1:], folders)
    elif pattern and fnmatchcase(folders[0].lower(), pattern[0].lower().replace("[", "[[]")):
        yield from _beneath(pattern[1:], folders[1:])
