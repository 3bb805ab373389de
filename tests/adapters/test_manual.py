"""An adapter from a package, as the manual writes it."""

import json
import re
import shlex
import subprocess
import sys

import pytest

from reachgate.adapters import find_adapter
from tests.support import ROOT


def block(page, language):
    text = (ROOT / "docs" / "adapters" / page).read_text("utf-8")
    return re.search(rf"```{language}\n(.*?)```", text, re.S)[1]


@pytest.fixture
def follow(folder, write, cli):
    def follow(page):
        write(block(page, "yaml"))
        steps = re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", block(page, "console"), re.M)
        assert any(shown for _, shown in steps)
        for line, shown in steps:
            if not line.startswith("reachgate "):
                subprocess.run(["sh", "-c", line], cwd=folder, check=True)
                continue
            result = cli(*shlex.split(line)[1:])
            if shown.startswith(("{", "[")):
                assert json.loads(result.stdout or "null") == json.loads(shown), result.stderr
            else:
                assert shown.strip() in result.output

    return follow


@pytest.fixture(scope="module")
def site_packages(tmp_path_factory):
    """The package from the manual, built and installed by pip, with three faulty entry points."""
    source, target = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("site")
    faulty = 'gone = "no_such_module:X"\nwrong = "json:loads"\nfiles = "json:loads"\n'
    (source / "pyproject.toml").write_text(block("writing.md", "toml") + faulty)
    (source / "reachgate_flags.py").write_text(block("writing.md", "python"))
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir"]
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, *offline, "--target", target, source], check=True)
    return target


@pytest.fixture
def installed(site_packages, monkeypatch):
    monkeypatch.syspath_prepend(site_packages)
    find_adapter.cache_clear()
    yield
    find_adapter.cache_clear()
    sys.modules.pop("reachgate_flags", None)


def test_an_installed_package_adds_an_adapter(installed, follow, folder, cli):
    follow("writing.md")
    (folder / "flags.json").unlink()
    assert "its file cannot be read" in cli("doctor").stdout


def test_a_package_cannot_replace_a_built_in_adapter(installed):
    assert find_adapter("files").__module__ == "reachgate.adapters.files"


@pytest.mark.parametrize(
    ("adapter", "problem"),
    [
        ("flags", '"file"'),
        ("flag", 'Did you mean "flags"'),
        ("gone", "failed to load"),
        ("wrong", "not a subclass of Adapter"),
    ],
)
def test_a_fault_with_such_an_adapter_is_reported_at_its_line(
    installed, write, cli, adapter, problem
):
    write(f"tool: {{name: t, owner: o, adapter: {adapter}}}")
    result = cli("check")
    assert result.exit_code == 2
    assert result.stdout.startswith("reachgate.yaml:1:") and problem in result.stdout
