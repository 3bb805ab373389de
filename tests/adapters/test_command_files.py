"""Denied and protected files are out of a command's reach, and all else stays in reach."""

import json
import os
import socket
import subprocess

import pytest

from reachgate import Project, ProjectError
from tests.adapters.test_command import bubblewrap, out  # noqa: F401

pytestmark = pytest.mark.usefixtures("bubblewrap")

SECRETS = {"effect": "deny", "operation": "*", "resource": ["path:**/.env", "path:keys/live/**"]}
FILES = {"name": "files", "owner": "it", "adapter": "files", "root": "work"}
GIT = {"name": "code", "owner": "it", "adapter": "git", "config": {"repos": {"app": "work"}}}
AUTHOR = ["-c", "user.name=a", "-c", "user.email=a@example.com"]
OPERATIONS = {
    "exec": {},
    "test": {"action": "execute", "argv": ["sh", "-c", ". ./steps"]},
    "copy": {"action": "write", "argv": ["cp", "-r", "{a}", "{b}"]},
    "find": {"action": "read", "argv": ["grep", "-r", "{what}", "{dir}"], "success": [0, 1]},
    "show": {"action": "read", "argv": ["git", "show", "{revision}"]},
}


def project(*rules, tools=(), allow="*", **config):
    tool = {"name": "sh", "owner": "it", "adapter": "command", "root": "work"}
    tool |= {"operations": OPERATIONS, "config": {"env": {"PATH": "/usr/bin:/bin"}, **config}}
    agent = {"id": "a", "policies": [{"effect": "allow", "operation": allow}, *rules]}
    documents = [*({"tool": each} for each in (tool, *tools)), {"agent": agent}]
    return "\n---\n".join(map(json.dumps, documents))


@pytest.fixture(autouse=True)
def work(folder, write):
    for name in (".env", "work/.env", "work/keys/live/a", "work/app/.env"):
        write("canary", name)
    write("load('.env')", "work/src/a.py")
    return folder / "work"


@pytest.fixture
def shell(open_gateway, work):
    class Shell:
        def __init__(self, *rules, **more):
            self.call = open_gateway(project(*rules, **more)).run("a").call

        def __call__(self, line):
            return self.call("sh.exec", {"argv": line.split()})

        def exec(self, code):
            return self.call("sh.exec", {"argv": ["sh"], "stdin": code})

        def declared(self, code):
            (work / "steps").write_text(code)
            return self.call("sh.test", {})

    return Shell


def git(work, *lines):
    for line in lines:
        subprocess.run(["git", *AUTHOR, *line.split()], cwd=work, check=True, capture_output=True)


def test_exec_is_refused_an_operand_that_names_or_holds_a_denied_path(shell):
    run = shell(SECRETS)
    for line in [
        *("rm -r keys", "rm -r keys/live", "cp -r keys pub", "mv app pub", "diff -rN app src"),
        *("tar cf - keys", "tar cf - .", "touch src/.env", "find keys -delete", "ls keys/live"),
        *("grep x .env", "grep -f .env src/a.py", "grep -e -e .env", "grep -e x .env"),
    ]:
        assert run(line).reason == "denied_by_rule", line
    for line in [
        *("ls .", "ls keys", "find . -name .env", "cp -r src pub", "cp src/a.py app", "rm -r pub"),
        *("grep -r .env src", "grep -e .env src/a.py", "test -d ."),
    ]:
        assert run(line).status == "done", line


def test_a_declared_command_may_search_for_a_denied_name(shell):
    run = shell(SECRETS)
    assert "load" in out(run.call("sh.find", {"what": ".env", "dir": "src"}))
    assert "to read path:keys/live" in run.call("sh.copy", {"a": "keys", "b": "pub"}).message


@pytest.mark.parametrize("way", ["exec", "declared"])
def test_a_sandbox_hides_denied_and_protected_files(shell, way, work, folder, write):
    write("canary", "work/stage")
    (work / "src/.env").symlink_to("../stage")
    run = getattr(shell(SECRETS), way)
    for code in [
        *("cat .env app/.env stage keys/live/a ../.env", "grep -r canar .", "ln .env x; cat x"),
        *("mv keys k; mv app b; cat k/live/a b/.env", "rm -rf keys app .env; echo > .env"),
        f"cat /proc/{os.getpid()}/root{work}/.env",
        f"mv {folder} {folder}2",
        "cd ..; echo x > reachgate.yaml; mkdir -p agents; echo x > agents/new.yaml",
    ]:
        assert "canary" not in run(code).result["stdout"], code
    for name in (".env", "app/.env", "keys/live/a", "../.env"):
        assert (work / name).read_text() == "canary"
    assert not (folder / "agents/new.yaml").exists() and Project.load(folder).policy.agents
    move = "echo a > made; ln made app/made; cat app/made"  # A link cannot cross a mount.
    assert out(run(move)) == "a\n"


@pytest.mark.parametrize("way", ["exec", "declared"])
def test_a_deny_on_writing_leaves_a_path_readable(shell, way, work):
    run = shell(SECRETS | {"action": "write", "resource": "path:src/**"})
    assert out(run("cat src/a.py")) == out(getattr(run, way)("cat src/a.py")) == "load('.env')"
    assert run("cp -r src pub").status == "done"
    assert run("rm -r src").reason == "denied_by_rule"
    for code in ("echo > src/a.py", "touch src/new", "mv src old"):
        assert getattr(run, way)(code).status == "failed", code


def test_an_ask_hides_a_path_until_it_is_approved(open_gateway):
    gateway = open_gateway(project(SECRETS | {"effect": "ask"}))
    run, cat = gateway.run("a"), {"argv": ["cat", "keys/live/a"]}
    assert run.call("sh.exec", {"argv": ["sh"], "stdin": "cat keys/live/a"}).status == "failed"
    gateway.approve(run.call("sh.exec", cat).approval_id, by="it")
    assert out(run.call("sh.exec", cat)) == "canary"


def test_a_declared_command_keeps_the_network_and_the_rest_of_the_disk(shell, tmp_path, folder):
    run = shell(SECRETS)
    with socket.create_server(("127.0.0.1", 0)) as server:
        out(run.declared(f"bash -c 'echo > /dev/tcp/127.0.0.1/{server.getsockname()[1]}'"))
    out(run.declared(f"echo a > {tmp_path}/elsewhere && echo b > ../log && kill -0 {os.getpid()}"))
    assert (tmp_path / "elsewhere").exists() and (folder / "log").exists()
    assert out(shell(sandbox=False).declared("cat ../.env")) == "canary"


def test_a_declared_command_cannot_add_code_beside_a_module(shell, write, folder):
    write("def f(): ...", "shop.py")
    tool = {"name": "shop", "owner": "it", "adapter": "python", "config": {"module": "shop.py"}}
    run = shell(tools=[tool | {"operations": {"f": {"action": "read"}}}])
    for code in ("echo > ../shop.py", "echo > ../json.py", "mkdir ../agents"):
        assert run.declared(code).status == "failed", code
    assert out(run.declared("touch made; cat ../shop.py")) == "def f(): ..."


def test_without_bubblewrap_only_commands_that_run_no_editable_file_run(shell, work, monkeypatch):
    run = shell()
    monkeypatch.setenv("PATH", str(work))
    assert "agents can edit files that sh may run" in run.declared("touch ran").message
    assert not (work / "ran").exists()
    assert run.call("sh.copy", {"a": "src", "b": "pub"}).status == "done"
    monkeypatch.delitem(OPERATIONS, "exec")
    assert out(shell().declared("echo alone")) == "alone\n"


@pytest.mark.parametrize("later", [[], ["rm -rq --cached .env app keys", "commit -m gone", "gc"]])
def test_the_history_of_a_denied_file_is_hidden(shell, work, later):
    git(work, "init", "add -A", "commit -m first", *later)
    (work / ".git/info/exclude").write_text("/.env")
    run = shell(SECRETS)
    for line in ("git show", "git log -p", "git grep canar HEAD", "git status -v"):
        assert "may not read" in run(line).message, line
    for way in (run.exec, run.declared):
        assert way("git log -p || cp -r .git/objects copy").status == "failed"
    assert run.call("sh.show", {"revision": "HEAD:.env"}).reason == "denied_by_rule"
    assert "first" in out(run("git log --oneline"))
    assert out(run("git status --short")) == "?? steps\n"
    out(run("git add -A"))
    commit = f"git {' '.join(AUTHOR)} commit --allow-empty -m .env"
    assert "1 file changed" in out(run(commit))
    (work / ".git/hooks/pre-commit").touch()
    assert run(commit).status == "failed"


def test_a_repository_that_never_held_a_denied_file_stays_open(shell, work):
    git(work, "init", "add src", "commit -m first")
    run = shell(SECRETS)
    assert "load" in out(run("git show")) and "load" in out(run.declared("git show"))
    git(work, "add .env", "commit -m second")
    assert run("git show").status == "failed"


def test_commands_work_on_the_repository_of_a_git_tool(shell, work):
    git(work, "init -b main", "add src", "commit -m first")
    commit = f"git {' '.join(AUTHOR)} commit --allow-empty -m more"
    run = shell(tools=[GIT])
    for line in ("grep -rn load .", "git status", "git show", commit):
        assert run(line).status == "done", line
    run = shell({"effect": "deny", "operation": "code.*", "action": "write"}, tools=[GIT])
    assert (run("git show").status, run(commit).status) == ("done", "failed")
    run = shell({"effect": "deny", "operation": "code.read_file"}, tools=[GIT])
    statuses = [run(line).status for line in ("git status", "git show", commit)]
    assert statuses == ["done", "failed", "failed"]


@pytest.mark.parametrize("way", ["exec", "declared"])
def test_a_command_cannot_give_git_other_hooks(shell, work, way):
    git(work, "init", "config core.hooksPath ci/hooks")
    run = getattr(shell(), way)
    for code in ("mkdir -p ci/hooks; echo > ci/hooks/pre-commit", "mv ci old", "rm .git/config"):
        assert run(code).status == "failed", code
    assert "commondir" in run("echo ../other > .git/commondir").message
    assert not (work / ".git/commondir").exists()


def test_a_path_rule_loads_for_a_command_tool_alone(folder, write):
    write(project(SECRETS | {"operation": "sh.*"}))
    assert not Project.load(folder).warnings
    write(project(SECRETS | {"effect": "allow"}))
    with pytest.raises(ProjectError, match='touches no "path"'):
        Project.load(folder)


def test_check_points_out_a_tool_that_a_deny_leaves_open(folder, write):
    def warnings(*rules, root="work", **more):
        write(project(*rules, tools=[FILES | {"root": root}], **more))
        return [warning.message for warning in Project.load(folder).warnings]

    on_files, on_commands = (SECRETS | {"operation": name} for name in ("files.*", "sh.*"))
    assert ["through sh.*" in text for text in warnings(on_files)] == [True, True]
    assert ["through files.*" in text for text in warnings(on_commands, root="work/src")] == [True]
    assert warnings(SECRETS) == warnings(on_files, on_commands) == []
    assert warnings(on_files, allow="files.*") == warnings(on_files, root="other") == []


def test_check_points_out_a_git_tool_on_the_same_files(folder, write):
    deny = SECRETS | {"operation": "sh.*"}
    write(project(deny, tools=[GIT]))
    assert "through code.*" in Project.load(folder).warnings[0].message
    glob = {"path": {"glob": ["**/.env", "keys/live/**"]}}
    on_git = {"effect": "deny", "operation": "code.read_file", "constraints": glob}
    write(project(deny, on_git, tools=[GIT]))
    assert not Project.load(folder).warnings


def test_declared_git_commands_work_in_the_projects_own_repository(
    shell, folder, write, monkeypatch
):
    for name, words in [("add", ["add", "-A"]), ("commit", [*AUTHOR, "commit", "-am", "more"])]:
        monkeypatch.setitem(OPERATIONS, name, {"action": "write", "argv": ["git", *words]})
    write("agent: {id: b}", "agents/b.yaml")
    run = shell()
    git(folder, "init", "add agents reachgate.yaml work", "commit -m first")
    write("new", "work/new")
    out(run.call("sh.add", {}))
    assert "1 file changed" in out(run.call("sh.commit", {}))


def test_a_plain_file_utility_leaves_the_project_as_it_is(shell, folder):
    out(shell().call("sh.copy", {"a": "src", "b": "pub"}))
    assert not (folder / "tools.env").exists()
