"""The `files` preset, on a tool that names files from its root as an MCP file server does."""

import pytest

from reachgate import ProjectError
from reachgate.project import links
from reachgate.project.project import Project
from tests.presets.conftest import put

PROJECT = """
tool:
  name: fs
  owner: me
  adapter: mcp
  root: {root}
  config: {{command: [server]}}
  operations:
    read_file: &file
      action: read
      resources: ["path:{{path}}"]
      parameters: {{type: object, properties: {{path: {{type: string}}}}, required: [path]}}
    write_file: {{<<: *file, action: write}}
    tree: {{<<: *file, resources: ["path:{{path}}/**"]}}
    grep: {{<<: *file, resources: ["path:{{path}}/**"]}}
agent: {{id: a, preset: {preset}, policies: [{rules}]}}
"""
ALLOW = "{effect: allow, operation: fs.*}"


@pytest.fixture
def verdicts(home, tmp_path):
    def verdicts(operation, *paths, root="~", preset="files", rules=ALLOW):
        put(
            tmp_path / "gate/reachgate.yaml",
            PROJECT.format(root=f'"{root}"', preset=preset, rules=rules),
        )
        project = Project.load(tmp_path / "gate")
        assert not project.warnings
        stored = Project.from_snapshot(project.folder, project.snapshot)
        return [stored.decide("a", f"fs.{operation}", {"path": path}).verdict for path in paths]

    return verdicts


def test_both_routes_treat_a_file_alike(verdicts, agent):
    read = (
        *("repo/.env.production", "repo/a/server.key", "repo/.env.example", ".kube/config"),
        *(".ssh/id_ed25519.pub", "repo/link-to-key", ".config/x/y/token.json", ".npmrc"),
        *("repo/.npmrc", "repo/fixtures/a.pem", "repo/README.md", "repo/.claude/settings.json"),
    )
    assert verdicts("read_file", *read) == [agent.verdict(f"@Read ~/{path}") for path in read]
    written = (
        *("repo/.claude/settings.local.json", "repo/.mcp.json", "repo/.husky/pre-commit", ".zshrc"),
        *("repo/.zshrc", "repo/.claude/worktrees/task/src/a.py", "repo/.reachgate.yaml"),
    )
    wanted = [agent.verdict(f"@Write ~/{path}") for path in written]
    assert verdicts("write_file", *written) == wanted
    assert set(wanted) == {"ask", "allow"}


def test_it_holds_wherever_the_root_is(verdicts, home):
    assert verdicts("read_file", "id_ed25519", "x", "config", root="~/.ssh") == [
        *("deny", "deny", "allow")
    ]
    assert verdicts("read_file", f"{home}/.npmrc", "etc/shadow", root="/") == ["deny", "deny"]
    assert verdicts("write_file", "settings.json", root="~/repo/.claude") == ["ask"]


def test_links_are_looked_for_only_where_a_rule_names_one_place(verdicts, tmp_path, monkeypatch):
    root = tmp_path / "root"
    for name in ("kept/settings", *(f"projects/{number}/a" for number in range(30))):
        put(root / name)
    (root / ".env").symlink_to("kept/settings")
    monkeypatch.setattr(links, "MAX_SCANNED_FOLDERS", 20)
    paths = "kept/settings", "projects/1/.env", "projects/1/a"
    assert verdicts("read_file", *paths, root=root) == ["deny", "deny", "allow"]


def test_a_folder_is_refused_only_if_its_content_is_shown(verdicts):
    assert verdicts("tree", "repo") == ["allow"]
    assert verdicts("grep", "repo", "repo/src") == ["deny", "allow"]  # Despite `.env.example`.


def test_a_change_to_credentials_asks(verdicts):
    assert verdicts("write_file", "repo/.env", "repo/.env.example") == ["ask", "allow"]


def test_its_asks_open_nothing(verdicts):
    narrow = "{effect: allow, operation: fs.*, resource: 'path:repo/src/**'}"
    assert verdicts("write_file", ".zshrc", "repo/src/a", rules=narrow) == ["deny", "allow"]
    assert verdicts("write_file", ".zshrc", rules="") == ["deny"]


def test_without_and_except(verdicts):
    preset = "{name: files, without: start-up-files, except: {credential-files: 'file:~/a/*.key'}}"
    assert verdicts("read_file", "a/b.key", "b.key", preset=preset) == ["allow", "deny"]
    assert verdicts("write_file", ".zshrc", preset=preset) == ["allow"]
    with pytest.raises(ProjectError, match="is not a file"):
        verdicts("tree", preset="{name: files, except: {credential-files: 'command:cat'}}")
