"""Checking a stored revision again, since an earlier version may have let an unsafe part load."""

from collections.abc import Collection, Iterator
from pathlib import Path

from reachgate.adapters import find_adapter
from reachgate.adapters.base import Site
from reachgate.adapters.errors import Unusable
from reachgate.policy.declarations.tools import OperationSpec, ToolSpec
from reachgate.policy.policy import Policy
from reachgate.project.lint import lint
from reachgate.project.lint.cache import LintCache
from reachgate.project.problems import Keys


def load_errors(policy: Policy, folder: Path) -> dict[str, str]:
    """For each operation that depends on a part which no longer loads, that part's error."""
    errors = {
        name: finding.message
        for finding in lint(policy, folder, LintCache(policy))
        if not finding.warning
        for name in _affected(policy, finding.keys)
    }
    for tool in policy.declarations.tools.values():
        errors.update(_adapter_errors(tool, folder))
    return errors


def _affected(policy: Policy, keys: Keys) -> Collection[str]:
    """The operations that the declaration at these keys defines or governs."""
    match keys:
        case ("tools", tool, "operations", name, *_):
            return [f"{tool}.{name}"]
        case ("tools", str(tool), *_):
            return [f"{tool}.{name}" for name in policy.declarations.tools[tool].operations]
        case ("agents", str(id), "policies", int(index), *_):
            return policy.agents[id].rules[index].operations
        case ("agents", str(id), "limits", int(index), *_):
            return policy.agents[id].limits[index].operations
        case ("agents", str(id), *_):
            return {name for rule in policy.agents[id].rules for name in rule.operations}
    return ()


def _adapter_errors(tool: ToolSpec, folder: Path) -> Iterator[tuple[str, str]]:
    """The adapter's errors in the tool's config, and in each command, statement or request."""
    declared = {name: spec for name, spec in tool.operations.items() if spec.model_extra}
    if not declared and not find_adapter(tool.adapter).takes_files:
        return

    def complete(operations: dict[str, OperationSpec]) -> Collection[str]:
        site = Site(tool.model_copy(update={"operations": operations}), folder)
        return find_adapter(tool.adapter).operations(site)

    try:
        built_in = complete({})
    except Unusable as error:
        yield from ((f"{tool.name}.{name}", str(error)) for name in tool.operations)
        return
    for name in declared.keys() - built_in:
        try:
            complete({name: declared[name]})
        except Unusable as error:
            yield f"{tool.name}.{name}", str(error)
