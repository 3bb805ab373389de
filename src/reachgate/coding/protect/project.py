"""The files that `protect` writes in the personal project. What the user has edited stays."""

import getpass
import io
import json
from pathlib import Path

from ruamel.yaml import YAML

from reachgate.adapters.mcp.definitions import Json
from reachgate.base.enums import Verdict
from reachgate.base.errors import Misuse
from reachgate.coding.clients.catalog import ClientApp
from reachgate.coding.clients.config_file import write_atomically
from reachgate.importers.toolfile import declared_tool
from reachgate.project.layout import PROJECT_FILE
from reachgate.project.problems import ProjectError
from reachgate.project.project import Project

CODING_TOOL = "coding"
_CREDENTIALS = (".env", ".env.local", ".netrc", ".ssh/id_*", ".aws/credentials", ".gnupg/*")

_SETTINGS = """\
# Your personal project, which `reachgate protect` made. Edits apply at once.
settings:
  personal: {person}
"""
_TOOL = """\
# The coding agents' own tools: the shell, files and the web.
tool: {{name: coding, owner: {person}, adapter: coding}}
"""
_HOOK_AGENT = """\
# What {title}'s own tools may do. `reachgate preset` shows the preset's rules.
# Add yours under `policies`. Its MCP servers are those of the agent {mcp}.
agent:
  id: {id}
  owner: {person}
  preset: coding
  policies: []
"""
_MCP_AGENT = """\
# What {title} may do with its MCP servers. Add your own rules under `policies`.
agent:
  id: {id}
  owner: {person}
  guard: true
  policies: []
"""


def write_missing_files(folder: Path, app: ClientApp, *, for_hooks: bool) -> None:
    """Write what a client's hooks or servers need. Raises Misuse or ProjectError."""
    if not (folder / PROJECT_FILE).exists():
        write_atomically(folder / PROJECT_FILE, _SETTINGS.format(person=_yaml(getpass.getuser())))
    project = Project.load(folder)
    person = _yaml(_owner(project))
    if for_hooks and CODING_TOOL not in project.sites:
        _create(folder / "tools" / f"{CODING_TOOL}.yaml", _TOOL.format(person=person))
    agent, template = (app.hook_agent, _HOOK_AGENT) if for_hooks else (app.mcp_agent, _MCP_AGENT)
    if agent not in project.policy.agents:
        text = template.format(title=app.title, id=agent, mcp=app.mcp_agent, person=person)
        _create(_agent_file(folder, agent), text)


def owner(folder: Path) -> str:
    """The person who answers the project's asks. Raises ProjectError."""
    return _owner(Project.load(folder))


def _owner(project: Project) -> str:
    return project.policy.settings.personal or getpass.getuser()


def allow_tool(folder: Path, agent: str, tool: str) -> None:
    """Let an agent use a tool, unless it has rules for that. Raises Misuse or ProjectError."""
    policy = Project.load(folder).policy
    if not policy.registry.matching([f"{tool}.*"]):
        raise Misuse("It offers nothing.")
    rules = (rule for rule in policy.agents[agent].spec.policies if rule.effect is not Verdict.DENY)
    if any(pattern.startswith(f"{tool}.") for rule in rules for pattern in rule.operation):
        return
    path, yaml, out = _agent_file(folder, agent), YAML(), io.StringIO()
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.preserve_quotes, yaml.width = True, 100
    text = path.read_text("utf-8-sig") if path.exists() else ""
    documents = list(yaml.load_all(text))
    declared = (document.get("agent") or {} for document in documents if document)
    if not (written := next((spec for spec in declared if spec.get("id") == agent), None)):
        raise Misuse(f"The agent {agent} is not in {path}. Add a rule that allows {tool}.* to it.")
    written["policies"] = written.get("policies") or []
    written["policies"].extend(_first_rules(folder, tool))
    yaml.dump_all(documents, out)
    write_atomically(path, out.getvalue())
    try:
        Project.load(folder)
    except ProjectError:
        write_atomically(path, text)
        raise


def _first_rules(folder: Path, tool: str) -> list[Json]:
    """Allow all that the client could call before, except reading a file of credentials."""
    rules: list[Json] = [{"effect": "allow", "operation": f"{tool}.*"}]
    # An operation on a whole folder is left out: one such file in it would refuse every call.
    readers = [
        f"{tool}.{name}"
        for name, spec in (declared_tool(folder, tool) or {}).get("operations", {}).items()
        if spec.get("action") == "read" and spec.get("resources")
        if all(text.startswith("path:") and text.endswith("}") for text in spec["resources"])
    ]
    if readers:
        files = [f"path:**/{name}" for name in _CREDENTIALS]
        hint = "This file holds credentials."
        rules.append({"effect": "deny", "operation": readers, "resource": files, "hint": hint})
    return rules


def _agent_file(folder: Path, agent: str) -> Path:
    return folder / "agents" / f"{agent}.yaml"


def _create(path: Path, text: str) -> None:
    if path.exists():
        raise Misuse(f"{path} is there already, with something else in it. Rename it.")
    write_atomically(path, text)


def _yaml(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
