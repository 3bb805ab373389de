"""`hook claude-code --install`: a first project, and the hook in one folder's settings."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from reachgate.base.errors import Misuse
from reachgate.base.values import Json
from reachgate.coding.clients.config_file import ConfigFile, write_atomically
from reachgate.coding.hooks.entries import is_our_hook
from reachgate.importers.toolfile import declared_tool, write_tool
from reachgate.project.project import Project

_HEADING = """\
Claude Code's own tools. Read, Edit, Bash and the like are built in.
Add any other under `operations` by its name there, such as mcp__docs__search: {action: read}."""
_POLICY = """\
agent:
  id: {agent}
  policies:
    - effect: allow
      operation: [{tool}.Read, {tool}.Glob, {tool}.Grep, {tool}.Write, {tool}.Edit]
    - effect: allow
      operation: [{tool}.NotebookEdit, {tool}.Agent, {tool}.Skill]
    - {{effect: allow, operation: {tool}.*, resource: session}}
    # An allowed program can do all that it can do: allow an interpreter only in a sandbox.
    - effect: allow
      operation: {tool}.Bash
      resource:
        - path
{programs}
    - effect: deny
      operation: {tool}.Bash
      resource: program:git push
      hint: Leave pushing to the user.
    - effect: deny
      operation: [{tool}.Write, {tool}.Edit, {tool}.NotebookEdit, {tool}.Bash]
      resource: path:**/.git/**
      action: write
      hint: Use git itself.
"""
_PROGRAMS = "cd pwd ls cat head tail wc grep diff echo true mkdir git"


def write_project(
    folder: Path, workspace: Path, tool: str, agent: str, owner: str
) -> Iterator[Path]:
    """Write the missing project files, and yield each one. Raises Misuse or ProjectError."""
    if declared_tool(folder, tool) is None:
        root = os.path.relpath(workspace, folder)
        declared = {"name": tool, "owner": owner, "adapter": "claude_code", "root": root}
        yield write_tool(folder, declared, (), _HEADING).path
    project = Project.load(folder)
    site = project.sites[tool]
    if site.tool.adapter != "claude_code" or not workspace.is_relative_to(site.root or folder):
        raise Misuse(f"{tool} is already a tool of another kind or root. Pick another with --tool.")
    if agent not in project.policy.agents:
        path = folder / "agents" / f"{agent}.yaml"
        path.parent.mkdir(exist_ok=True)
        programs = "\n".join(f"        - program:{name}" for name in _PROGRAMS.split())
        with path.open("x", encoding="utf-8") as file:
            file.write(_POLICY.format(agent=agent, tool=tool, programs=programs))
        yield path


def add_settings(path: Path, ours: Json) -> None:
    """Put the hook's settings in a file, over earlier ones. Raises Misuse or ProjectError."""
    file = ConfigFile.read(path)
    try:
        hooks = dict(file.value.get("hooks", {}))
        for event, groups in ours["hooks"].items():
            others = map(_without_our_hooks, hooks.get(event, []))
            hooks[event] = [*(group for group in others if group["hooks"]), *groups]
    except (ValueError, TypeError, AttributeError, KeyError) as error:
        raise Misuse(f"The hooks in {path} are not in Claude Code's form: {error}") from None
    write_atomically(path, file.holding(file.value | ours | {"hooks": hooks}).text)


def _without_our_hooks(group: Any) -> Any:
    return {**group, "hooks": [h for h in group["hooks"] if not is_our_hook(h.get("command", ""))]}
