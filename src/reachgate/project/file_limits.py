"""The files that a command's sandbox must hide or keep unchanged, for one call of one agent."""

import os
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from reachgate.adapters import find_adapter
from reachgate.adapters.base import FileLimits
from reachgate.adapters.errors import Misconfigured
from reachgate.base.enums import Action
from reachgate.policy.operations import Operation
from reachgate.policy.policy import Agent, Policy
from reachgate.policy.resources import PATH, Resource
from reachgate.policy.rules.evaluation import RuleEvaluator
from reachgate.policy.rules.rule import Rule
from reachgate.project import layout
from reachgate.project.links import MAX_SCANNED_FOLDERS, Segments, beneath
from reachgate.project.project import Project

_ANY_NAME = "\0"
"""A name that only a wildcard matches."""


def file_limits(
    project: Project, evaluators: Sequence[RuleEvaluator], approved: Collection[str]
) -> FileLimits:
    """The limits for a call. `approved` has the ids of the asks that a person approved for it."""
    operation, protection = evaluators[0].operation, project.protection
    rules = [
        rule
        for evaluator in evaluators
        for rule in (*evaluator.reach.denies, *evaluator.reach.asks)
        if any(pattern.type == PATH for pattern in rule.patterns)
        and rule.id not in approved
        and not evaluator.unmet(rule)
    ]
    denied = _DeniedPaths(_root(project, operation), rules)
    repositories = {
        path: action
        for path, tool in protection.repositories.items()
        if (action := _restricted(project.policy, [each.agent for each in evaluators], tool))
    }
    return FileLimits(
        protected=protection.files,
        policy=[project.folder / name for name in (layout.PROJECT_FILE, *layout.FOLDERS)],
        code=protection.code(),
        code_folders=protection.code_folders,
        reserved=protection.reserved,
        denied=denied.find(),
        repositories=repositories,
        denies_reading=denied.denies_reading if any(map(_stops_reads, rules)) else None,
        editable=list(_editable(project, operation)),
    )


class _DeniedPaths:
    """The paths in a root that some denies and asks select."""

    def __init__(self, root: Path, rules: Sequence[Rule]) -> None:
        self._root = root
        self._prefix = str(root).rstrip("/") + "/"
        self._rules = rules

    def denies_reading(self, path: Path) -> bool:
        name = str(path).removeprefix(self._prefix)
        return not name.startswith("/") and self._action(name) is Action.READ

    def find(self) -> dict[Path, Action]:
        """Each selected file or whole folder that exists. For a link, its target."""
        patterns = (p for rule in self._rules for p in rule.patterns if p.type == PATH)
        segments = frozenset(tuple(p.index_key(loose=True).split("/")) for p in patterns)
        found: dict[Path, Action] = {}
        if whole := self._action(f"{_ANY_NAME}/{_ANY_NAME}") and self._action(_ANY_NAME):
            found[self._root] = whole
        waiting = [(self._prefix, "", segments, whole)] if whole is not Action.READ else []
        seen = set[tuple[str, Segments]]()
        while waiting:
            folder, name, segments, inherited = waiting.pop()
            if not segments or (folder, segments) in seen:
                continue
            seen.add((folder, segments))
            if len(seen) > MAX_SCANNED_FOLDERS:
                raise Misconfigured(f"its root has more than {MAX_SCANNED_FOLDERS:,} folders.")
            for entry in _entries(folder, found):
                is_folder, inner = _is_folder(entry), name + entry.name
                action = self._action(f"{inner}/{_ANY_NAME}" if is_folder else inner)
                if not (action or is_folder):
                    continue
                path = os.path.realpath(entry.path) if entry.is_symlink() else entry.path
                if not path.startswith(self._prefix) or folder.startswith(f"{path}/"):
                    continue
                is_new = action is not inherited or entry.is_symlink()
                if action and is_new and found.get(Path(path)) is not Action.READ:
                    found[Path(path)] = action
                if is_folder and action is not Action.READ:
                    rest = beneath(segments, entry.name) - {()}
                    waiting.append((f"{path}/", f"{inner}/", rest, action))
        return found

    def _action(self, name: str) -> Action | None:
        """READ if a path cannot be read, or else WRITE if it cannot be written."""
        for action in (Action.READ, Action.WRITE):
            resource = Resource(PATH, name, action)
            if any(rule.touched(resource) for rule in self._rules):
                return action
        return None


def _entries(folder: str, found: dict[Path, Action]) -> list[os.DirEntry[str]]:
    """A folder's entries. One that cannot be listed is added to `found`, to be hidden whole."""
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except OSError:
        found[Path(folder)] = Action.READ
        return []


def _is_folder(entry: os.DirEntry[str]) -> bool:
    # `DirEntry.is_dir` raises on a loop of links.
    return os.path.isdir(entry.path) if entry.is_symlink() else entry.is_dir()  # noqa: PTH112


def _stops_reads(rule: Rule) -> bool:
    return not rule.spec.action or Action.READ in rule.spec.action


def _root(project: Project, operation: Operation) -> Path:
    return find_adapter(operation.tool.adapter).root(project.sites[operation.tool.name])


def _restricted(policy: Policy, agents: Sequence[Agent], tool: str) -> Action | None:
    """READ if rules narrow what the agents read by a tool, or WRITE if they may not do all."""
    found = None
    for name in policy.declarations.tools[tool].operations:
        operation = policy.registry.operations[f"{tool}.{name}"]
        for reach in (policy.reach(agent, operation) for agent in agents):
            allows = [rule for rule in reach.allows if rule.concerns(operation)]
            stops = [rule for rule in (*reach.denies, *reach.asks) if rule.concerns(operation)]
            if not stops and any(not (rule.patterns or rule.checks) for rule in allows):
                continue
            if operation.action is Action.READ and (allows or stops):
                return Action.READ
            found = Action.WRITE
    return found


def _editable(project: Project, running: Operation) -> Iterator[Path]:
    """The root of each other operation that can write a file which its caller names."""
    for operation in project.policy.registry.operations.values():
        if operation is running or operation.action is Action.READ or not operation.active:
            continue
        has_paths = operation.tool.root and any(t.type == PATH for t in operation.templates)
        is_exec = operation.spec.derived and find_adapter(operation.tool.adapter).takes_files
        if has_paths or is_exec:
            yield _root(project, operation)
