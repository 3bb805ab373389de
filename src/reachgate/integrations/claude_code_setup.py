"""Setting Claude Code up: the tool's file and a first policy."""

import os
from collections.abc import Iterator
from pathlib import Path

from reachgate.base.errors import Misuse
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
