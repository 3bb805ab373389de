"""A repository's own rules for coding agents, from `.reachgate.yaml` at its top.

Anyone can write such a file, so its rules can only tighten. They are denies and asks, and join the
project as owners' rules, which never open a call that is otherwise denied.
"""

import copy
import functools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from pydantic import ValidationError

from reachgate.base.enums import Verdict
from reachgate.base.errors import Refused
from reachgate.base.text import count, nearest
from reachgate.base.values import leaves
from reachgate.policy.arguments.normalise import read_arguments
from reachgate.policy.declarations.agents import Rules
from reachgate.policy.declarations.base import Declared
from reachgate.policy.declarations.rules import OwnerRuleSpec, RuleSpec
from reachgate.policy.policy import Policy
from reachgate.project import layout
from reachgate.project.lint.rules import lint_rule
from reachgate.project.problems import Keys, Problem, ProjectError
from reachgate.project.project import Project
from reachgate.project.reading import YamlFile
from reachgate.project.validation import validation_messages

RULES_FILE = ".reachgate.yaml"
MAX_BYTES = 256 * 1024

_Files = tuple[tuple[str, layout.Stamp], ...]


class RepositoryRules(Declared):
    policies: Rules = []


def with_repository_rules(project: Project, folders: Iterable[str]) -> Project:
    """Add the rules of the repositories that hold these folders. Raises ProjectError."""
    files = rules_files(folders)
    return _tightened(project, files) if files else project


def folders_of_call(project: Project, operation: str, arguments: object) -> list[str]:
    """The folders that a call of a coding agent's own tool names in its arguments, if any."""
    found = project.policy.registry.find(operation)
    if not found or found.tool.adapter not in ("claude_code", "coding"):
        return []
    # These load the shell parser, which other projects do without.
    from reachgate.adapters.claude_code.operations import FOLDER
    from reachgate.adapters.coding.operations import WORKSPACE

    try:
        given = read_arguments(arguments)
    except Refused:
        return []
    named = leaves([given.get(WORKSPACE), given.get(FOLDER)])
    return [text for text in named if text.startswith("/") and "\0" not in text]


def describe_rules_files(project: Project, folder: str) -> list[str]:
    """A sentence on each file of rules that applies in a folder. Raises ProjectError."""
    return [
        f"This repository adds {count(len(_read(project.policy, Path(path), stamp)), 'rule')}, "
        f"in {path}."
        for path, stamp in rules_files([folder])
    ]


def rules_files(folders: Iterable[str]) -> _Files:
    paths = sorted({str(top / RULES_FILE) for folder in folders for top in _tops(folder)})
    return tuple((path, stamp) for path in paths if (stamp := layout.stamp(path)))


def _tops(folder: str) -> list[Path]:
    """The top of each repository around a folder, or else the folder itself."""
    path = Path(os.path.realpath(folder))
    return [each for each in (path, *path.parents) if os.path.lexists(each / ".git")] or [path]


@functools.lru_cache(16)
def _tightened(project: Project, files: _Files) -> Project:
    policy = project.policy
    tools = copy.deepcopy(dict(policy.declarations.tools))
    for rule in (rule for path, stamp in files for rule in _read(policy, Path(path), stamp)):
        written = rule.model_dump(by_alias=True, exclude_unset=True, exclude={"operation"})
        own = OwnerRuleSpec.model_validate(written)
        for name in sorted(policy.registry.matching(rule.operation)):
            operation = policy.registry.operations[name]
            specs = tools[operation.tool.name].operations
            spec = specs[operation.short_name]
            specs[operation.short_name] = spec.model_copy(
                update={"policies": [*spec.policies, own]}
            )
    return project.with_policy(Policy(policy.declarations.model_copy(update={"tools": tools})))


def _read(policy: Policy, path: Path, stamp: layout.Stamp) -> list[RuleSpec]:
    # An error quotes the file, so a link could show the model any file of the user's.
    if path.is_symlink() or not path.is_file() or stamp.size > MAX_BYTES:
        message = f"This must be a plain file of at most {MAX_BYTES >> 10} KiB, and not a link."
        raise ProjectError([Problem(str(path), 1, 1, message)])
    source = YamlFile.read(path, str(path))
    problems, rules = list(source.problems), []
    for document, start in source.documents:
        found: list[tuple[Keys, str]] = []
        try:
            written = RepositoryRules.model_validate({} if document is None else document).policies
        except ValidationError as error:
            written, found = [], list(validation_messages(RepositoryRules, error))
        for index, rule in enumerate(written):
            where = f"{path}:{source.locate(document, start, ('policies', index))[0]}"
            found += ((("policies", index, *at), why) for at, why in _problems(policy, rule))
            rules.append(rule.model_copy(update={"id": where, "where": where}))
        problems += (source.problem(source.locate(document, start, at), why) for at, why in found)
    if errors := [problem for problem in problems if not problem.warning]:
        raise ProjectError(errors)
    return rules


def _problems(policy: Policy, rule: RuleSpec) -> Iterator[tuple[Keys, str]]:
    if rule.effect is Verdict.ALLOW:
        yield ("effect",), "A repository's rules can only deny or ask."
        return
    # One file serves many people, so it may name a tool that this project does not have.
    tools = policy.declarations.tools
    known = [name for name in rule.operation if not _names_other_tool(name, tools)]
    if known:
        compiled = policy.compile_rule(RULES_FILE, rule.model_copy(update={"operation": known}))
        found = lint_rule(policy, compiled)
        yield from ((each.keys, each.message) for each in found if not each.warning)


def _names_other_tool(pattern: str, tools: Iterable[str]) -> bool:
    tool, dot, _ = pattern.partition(".")
    return bool(dot) and "*" not in tool and tool not in tools and not nearest(tool, tools)
