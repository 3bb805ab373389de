"""The files that `protect` writes in the personal project. What the user has edited stays."""

import getpass
import io
import json
from pathlib import Path

from ruamel.yaml import YAML

from reachgate.base.enums import Verdict
from reachgate.base.errors import Misuse
from reachgate.coding.clients.catalog import ClientApp
from reachgate.coding.clients.config_file import write_atomically
from reachgate.project.layout import PROJECT_FILE
from reachgate.project.problems import ProjectError
from reachgate.project.project import Project

CODING_TOOL = "coding"

_SETTINGS = """\
# Your personal project, which `reachgate protect` made. Edits apply at once.
settings:
  personal: {person}
  approvals: {{expire_after: 30m}}  # How long a held call waits for you.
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
  policies:
    # - {{effect: deny, operation: coding.Bash, resource: "command:terraform apply"}}
"""
_MCP_AGENT = """\
# What {title} may do with its MCP servers. Add your own rules under `policies`.
agent:
  id: {id}
  owner: {person}
  guard: true
  preset: files  # Credentials, start-up files and agent settings, as for coding agents.
  policies:
"""


def write_missing_files(folder: Path, app: ClientApp, *, for_hooks: bool) -> str:
    """Write what a client's hooks or servers need. Raises Misuse or ProjectError.

    Returns the person who answers the project's asks.
    """
    if not (folder / PROJECT_FILE).exists():
        write_atomically(folder / PROJECT_FILE, _SETTINGS.format(person=_yaml(getpass.getuser())))
    project = Project.load(folder)
    owner = project.policy.settings.personal or getpass.getuser()
    person = _yaml(owner)
    if for_hooks and CODING_TOOL not in project.sites:
        _create(folder / "tools" / f"{CODING_TOOL}.yaml", _TOOL.format(person=person))
    agent, template = (app.hook_agent, _HOOK_AGENT) if for_hooks else (app.mcp_agent, _MCP_AGENT)
    if agent not in project.policy.agents:
        text = template.format(title=app.title, id=agent, mcp=app.mcp_agent, person=person)
        _create(_agent_file(folder, agent), text)
    return owner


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
    written["policies"].append({"effect": "allow", "operation": f"{tool}.*"})
    yaml.dump_all(documents, out)
    write_atomically(path, out.getvalue())
    try:
        Project.load(folder)
    except ProjectError:
        write_atomically(path, text)
        raise


def _agent_file(folder: Path, agent: str) -> Path:
    return folder / "agents" / f"{agent}.yaml"


def _create(path: Path, text: str) -> None:
    if path.exists():
        raise Misuse(f"{path} already exists, with different content. Rename it.")
    write_atomically(path, text)


def _yaml(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
