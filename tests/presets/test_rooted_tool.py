"""`adapter: claude_code` has one root, but its denies follow a file wherever a call finds it."""

import pytest

from reachgate.project.project import Project
from tests.presets.conftest import put

PROJECT = """
tool: {name: claude_code, owner: me, adapter: claude_code, root: ~/repo}
agent:
  id: claude
  policies:
    - {effect: allow, operation: claude_code.*}
    - {effect: deny, operation: claude_code.*, resource: ["path:数据/**", "path:**/Documents/**"]}
"""


@pytest.fixture
def decide(home):
    put(home / "gate/reachgate.yaml", PROJECT)
    project = Project.load(home / "gate")
    return lambda tool, **given: project.decide(
        "claude", f"claude_code.{tool}", given | {"cwd": str(home / "repo")}
    )


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("cat ~/Documents/报告.docx", "denied_by_rule"),
        ('cat "$HOME"/Doc*/*', "denied_by_rule"),
        ("cd; cat Documents/x", "denied_by_rule"),
        ("cat .claude/worktrees/task/数据/订单.csv", "denied_by_rule"),
        ("cat ../beside/数据/订单.csv", "denied_by_rule"),
        ("f=数据/订单.csv; cat $f", "denied_by_rule"),
        ("sed -i s/deny/allow/ ~/gate/reachgate.yaml", "protected"),
        ("cd ../gate && sed -i s/deny/allow/ reachgate.yaml", "protected"),
        ("cat ~/other/README.md /etc/hosts .claude/worktrees/task/README.md", "allowed"),
        ("ls ~ / ..; [ -f a ]", "allowed"),
    ],
)
@pytest.mark.parametrize("tool", ["Bash", "Monitor"])
def test_shell_arguments(decide, tool, command, reason):
    assert decide(tool, command=command).reason == reason


def test_file_tools_in_a_worktree(decide):
    tree = ".claude/worktrees/task"
    assert decide("Read", file_path=f"{tree}/数据/订单.csv").verdict == "deny"
    assert decide("Write", file_path=f"{tree}/数据/new.csv").verdict == "deny"
    for folder in (tree, ".claude"):
        assert decide("Grep", pattern="x", path=folder).verdict == "deny"
    assert decide("Grep", pattern="x", path=f"{tree}/src").verdict == "allow"
    assert decide("Read", file_path=f"{tree}/README.md").verdict == "allow"
