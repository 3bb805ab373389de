"""Checks for problems in well-formed declarations, such as a rule that cannot work."""

from collections.abc import Iterator
from pathlib import Path

from reachgate.policy.policy import Policy
from reachgate.project.lint.agents import lint_agent
from reachgate.project.lint.cache import LintCache
from reachgate.project.lint.findings import LintProblem, under
from reachgate.project.lint.groups import lint_groups
from reachgate.project.lint.settings import lint_settings
from reachgate.project.lint.teams import lint_teams
from reachgate.project.lint.tools import lint_tool


def lint(policy: Policy, folder: Path, cache: LintCache) -> Iterator[LintProblem]:
    yield from lint_settings(policy)
    for name, tool in policy.declarations.tools.items():
        yield from under(("tools", name), lint_tool(policy, tool))
    for id, agent in policy.agents.items():
        yield from under(("agents", id), lint_agent(policy, agent, folder, cache))
    yield from lint_teams(policy)
    yield from lint_groups(policy)
