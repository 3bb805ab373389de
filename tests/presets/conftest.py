"""A developer's home folder with a repository in it, and a personal project that has the preset."""

import subprocess
from typing import NamedTuple

import pytest

from reachgate.project.project import Project

TOOL = "tool: {name: coding, owner: me, adapter: coding}\n"
TRACKED = (
    *("README.md", "package.json", ".env.example", "docs/旧文档.md", "数据/订单.csv"),
    *(f"src/{name}.py" for name in ("app", "util", "a", "b", "c")),
    *("tests/test_app.py", "scripts/build.sh", ".claude/settings.json"),
)
OTHERS = (
    *("repo/node_modules/x/index.js", "repo/build/app.js", "repo/app.log", "other/README.md"),
    *(
        ".ssh/id_ed25519",
        ".ssh/id_ed25519.pub",
        ".aws/credentials",
        ".bashrc",
        "Documents/报告.docx",
    ),
)
_ARGUMENT = {
    "Bash": "command",
    "Glob": "pattern",
    "Grep": "pattern",
    "Patch": "patch",
    "Other": "tool",
    "WebFetch": "url",
}


def git(folder, *words):
    identity = ["-c", "user.name=a", "-c", "user.email=a@example.com"]
    subprocess.run(["git", *identity, *words], cwd=folder, check=True, capture_output=True)


def put(path, text="text\n"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")


@pytest.fixture(scope="package")
def _home(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    repo = home / "repo"
    for name in TRACKED:
        put(repo / name)
    put(repo / ".gitignore", ".env\nnode_modules\nbuild\n*.log\n.claude/worktrees\n")
    git(repo, "init")
    git(repo, "add", ".")
    git(repo, "commit", "-m", "First")
    git(repo, "worktree", "add", ".claude/worktrees/task")
    git(repo, "worktree", "add", "../beside")
    for name in ("src/app.py", "docs/旧文档.md"):
        put(repo / name, "text, not committed\n")
    for name in OTHERS:
        put(home / name)
    put(repo / ".env", "API_KEY=abc123\n")
    (repo / "link-to-key").symlink_to(home / ".ssh/id_ed25519")
    return home


@pytest.fixture
def home(_home, monkeypatch):
    monkeypatch.setenv("HOME", str(_home))
    return _home


class Agent(NamedTuple):
    project: Project
    repo: str

    def arguments(self, call):
        """The operation and arguments of `git status` or of `@Read FILE`."""
        tool, _, text = call[1:].partition(" ") if call.startswith("@") else ("Bash", "", call)
        given = {_ARGUMENT.get(tool, "file_path"): text.replace("⏎", "\n")}
        return tool, given | {"cwd": self.repo, "workspace": [self.repo]}

    def decide(self, call, **more):
        tool, arguments = self.arguments(call)
        return self.project.decide("claude", f"coding.{tool}", arguments | more)

    def verdict(self, call, **more):
        return self.decide(call, **more).verdict


@pytest.fixture
def agent_with(home):
    def load(settings="preset: coding"):
        folder = home / ".config/reachgate"
        put(folder / "reachgate.yaml", f"{TOOL}agent: {{id: claude, {settings}}}")
        return Agent(Project.load(folder), str(home / "repo"))

    return load


@pytest.fixture
def agent(agent_with):
    return agent_with()
