"""A stdio server starts outside the project, and paths written from the project still work."""

import shutil
import stat
import sys
from pathlib import Path

import pytest

from reachgate.adapters.base import Site
from reachgate.adapters.mcp import programs
from reachgate.adapters.mcp.config import McpConfig
from reachgate.policy.declarations.tools import ToolSpec
from tests.mcp.support import AWKWARD, allow, edit, import_mcp


def site(folder, **config):
    return Site(ToolSpec(name="odd", owner="alice", adapter="mcp", config=config), folder)


def started_in(open_gateway):
    return Path(open_gateway().run("helper").call("odd.about").result["structuredContent"]["cwd"])


@pytest.mark.parametrize(
    "command",
    [
        [sys.executable, "server.py"],
        [sys.executable, "-m", "server"],
        ["../bin/python", "./server.py"],
        ["sh", "-c", "exec ../bin/python server.py --files=."],
    ],
)
def test_a_command_written_from_the_project_starts_outside_it(folder, open_gateway, command):
    shutil.copy(AWKWARD[2], folder / "server.py")
    (folder.parent / "bin").mkdir()
    (folder.parent / "bin/python").symlink_to(Path(sys.executable).resolve())
    import_mcp(folder, "odd", "--", *command, "--files=.")
    allow(folder, "odd.*")

    cwd = started_in(open_gateway)

    assert not cwd.is_relative_to(folder)
    assert cwd == programs.working_folder(site(folder, command=command))
    assert stat.S_IMODE(cwd.stat().st_mode) == 0o700


def test_a_written_cwd_is_used(folder, open_gateway):
    (work := folder.parent / "work").mkdir()
    import_mcp(folder, "odd", "--", *AWKWARD)
    edit(folder / "tools/odd.yaml", "  config:\n", "  config:\n    cwd: ../work\n")
    allow(folder, "odd.*")
    assert started_in(open_gateway) == work


@pytest.fixture
def project(folder):
    for name in ("data", "tools", "app"):
        (folder / name).mkdir()
    for name in ("notes.db", "package.json", "pyproject.toml"):
        (folder / name).touch()
    return folder


@pytest.mark.parametrize(
    ("written", "started"),
    [
        ("x ../work ./new.db . data notes.db", "x P/../work P/./new.db P/. P/data P/notes.db"),
        ("x --db=data/new.db sqlite:///notes.db", "x --db=P/data/new.db sqlite:///P/notes.db"),
        ("x --enable tools serve @scope/name https://a.example/b /etc ~/x", None),
        ("docker run -v ./data:/data mcp/fetch", "docker run -v P/./data:/data mcp/fetch"),
        ("npx -y app data", "npx --prefix P -y app P/data"),
        ("uv run app", "uv --project P run app"),
        ("uv --directory app run notes.db", "uv --directory P/app run notes.db"),
        ("python -m app", None),
    ],
)
def test_only_paths_are_made_absolute(project, written, started):
    launch = programs.launch(project, "odd", McpConfig(command=written.split()))
    assert " ".join(launch.command).replace(str(project), "P") == (started or written)


def test_paths_in_the_environment_are_made_absolute(project):
    env = {"DB": "notes.db", "DATA_DIR": "data", "MODE": "data", "PYTHONPATH": "src:/lib"}
    launch = programs.launch(project, "odd", McpConfig(command=["python", "-m", "app"], env=env))
    assert {name: text.replace(str(project), "P") for name, text in launch.env.items()} == {
        "DB": "P/notes.db",
        "DATA_DIR": "P/data",
        "MODE": "data",
        "PYTHONPATH": "P:P/src:/lib",
    }


def test_what_a_launcher_reads_is_protected_in_both_folders(folder):
    npx, python = site(folder, command=["npx", "x"]), site(folder, command=["python", "-m", "x"])
    for place in (folder, programs.working_folder(npx)):
        assert place / ".npmrc" in programs.files(npx)
        assert place / "x.py" in programs.scripts(python)
