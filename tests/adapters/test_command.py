import asyncio
import fcntl
import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from reachgate import Project, ProjectError
from tests.support import REACHGATE, eventually, missing, program

ALL = {"effect": "allow", "operation": "sh.*"}
SHOW = ["printf", "[%s]"]
# A daemon that holds a lock while it lives. It has its own session, and its parent exits.
DAEMON = """
import fcntl, os, time
if os.fork() == 0:
    os.setsid()
    lock = open("lock", "w")
    fcntl.flock(lock, fcntl.LOCK_EX)
    open("started", "w").close()
    time.sleep(100)
while not os.path.exists("started"):
    time.sleep(0.01)
"""


def project(operations=None, *rules, **config):
    tool = {"name": "sh", "owner": "platform", "adapter": "command"}
    tool["config"] = {"cwd": "workspace", **config}
    tool["operations"] = {
        name: {"action": "execute", **spec} for name, spec in (operations or {}).items()
    }
    agent = {"id": "a", "policies": list(rules or [ALL])}
    return json.dumps({"tool": tool, "agent": agent}, ensure_ascii=False)


def takes(**properties):
    return {"type": "object", "properties": properties}


@pytest.fixture(autouse=True)
def workspace(folder):
    (folder / "workspace").mkdir()
    return folder / "workspace"


@pytest.fixture
def declared(open_gateway):
    """declared(argv, …) gives call(**arguments), for a tool with that one operation."""

    def declared(argv, config=None, **spec):
        run = open_gateway(project({"op": {"argv": argv, **spec}}, **config or {})).run("a")
        return lambda **arguments: run.call("sh.op", arguments)

    return declared


@pytest.fixture
def executor(open_gateway):
    def executor(*rules, sandbox=False, **config):
        """Open a tool with `exec`. With sandbox=None, its config has no sandbox key."""
        config |= {} if sandbox is None else {"sandbox": sandbox}
        run = open_gateway(project(None, *rules, **config)).run("a")
        return lambda *argv, **more: run.call("sh.exec", {"argv": list(map(str, argv)), **more})

    return executor


@pytest.fixture
def decide(folder, write):
    def decide(*rules):
        write(project(None, *rules))
        loaded = Project.load(folder)
        return lambda *argv: loaded.decide("a", "sh.exec", {"argv": list(map(str, argv))})

    return decide


def out(outcome):
    assert outcome.status == "done", outcome.message
    return outcome.result["stdout"]


def script(path, body="echo mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def test_a_value_is_one_word_whatever_it_holds(declared, workspace):
    call = declared([*SHOW, "{a}", "--b={b}"])
    for value in ["a b", "; touch x", "$(touch x) `id` $HOME", "*", "{b}", "并发\n'\"", "", "a-b"]:
        assert out(call(a=value, b="-x")) == f"[{value}][--b=-x]"
    assert list(workspace.iterdir()) == []
    assert call(a="x", b="y").result == {
        "exit_code": 0,
        "stdout": "[x][--b=y]",
        "stderr": "",
        "truncated": False,
    }


def test_a_value_never_becomes_an_option(declared):
    call = declared(
        [*SHOW, "--", "{a}{b}.txt", "{n}", "{many}"],
        parameters=takes(
            a={"type": "string", "default": ""},
            b={"type": "string", "default": "b"},
            n={"type": "integer", "default": 1},
            many={"type": "array", "items": {"type": "string"}, "default": []},
        ),
    )
    for arguments in [{"a": "-rf"}, {"b": "--x"}, {"n": -9}, {"many": ["ok", "-x"]}]:
        outcome = call(**arguments)
        assert outcome.reason == "invalid_arguments"
        assert f'"{next(iter(arguments))}" cannot start with "-"' in outcome.message
    assert out(call(a="a", b="-b")) == "[--][a-b.txt][1]"
    assert "NUL" in call(a="a\0b").message
    assert "128 KiB" in call(a="x" * 200_000).message


def test_an_owner_can_allow_a_leading_dash(declared):
    call = declared(
        [*SHOW, "{order}", "-e", "{pattern}"],
        dashes="pattern",
        parameters=takes(order={"enum": ["-t", "-S"]}, pattern={"type": "string"})
        | {"required": ["order", "pattern"]},
    )
    assert out(call(order="-t", pattern="--force")) == "[-t][-e][--force]"


def test_optional_words_lists_and_other_braces(declared):
    call = declared(
        [
            *(*SHOW, {"if": "all", "then": "-a"}, {"if": "n", "then": ["-n{n}"]}),
            *({"if": "tags", "then": ["--tags", "--tag={tags}"]}, "{} ${n} {{.Name}} {{n}}"),
        ],
        parameters=takes(
            all={"type": "boolean"},
            n={"type": "integer"},
            tags={"type": "array", "items": {"type": "string"}},
        ),
    )
    braces = "[{} ${n} {{.Name}} {n}]"
    assert out(call(all=False, tags=[])) == braces
    assert (
        out(call(all=True, n=0, tags=["x", "y"])) == f"[-a][-n0][--tags][--tag=x][--tag=y]{braces}"
    )


def test_a_path_is_checked_and_passed_on_resolved(open_gateway, workspace):
    (workspace / "-n").write_text("dash")
    spec = {"argv": ["cat", "{file}"], "resources": ["path:{file}"]}
    text = project({"op": spec}).replace('"config": {"cwd": "workspace"}', '"root": "workspace"')
    run = open_gateway(text).run("a")
    assert out(run.call("sh.op", {"file": "-n"})) == "dash"
    assert run.call("sh.op", {"file": "../reachgate.yaml"}).reason == "outside_root"


def test_standard_input_of_any_size(declared, executor):
    text = "并发\n" * 100_000
    assert out(declared(["wc", "-l"], stdin="{text}")(text=text)).strip() == "100000"
    run = executor()
    assert out(run("true", stdin=text)) == out(run("cat")) == ""
    assert run("cat", stdin=text).result["truncated"] is True


def test_the_environment_is_clean(executor, monkeypatch):
    monkeypatch.setenv("CLOUD_KEY", "canary-1")
    monkeypatch.setenv("DEPLOY_TOKEN", "canary-token-2")
    monkeypatch.setenv("PATH", f".:{os.environ['PATH']}")
    run = executor(env={"TOKEN": "${env:DEPLOY_TOKEN}", "CI": True, "JOBS": 2})
    seen = dict(line.split("=", 1) for line in out(run("env")).splitlines())
    assert not seen.pop("PATH").startswith(".")
    assert seen == {
        "LANG": "C.UTF-8",
        "TOKEN": "***",
        "CI": "true",
        "JOBS": "2",
        "REACHGATE_INSIDE_COMMAND": "1",
    }


def test_a_failure_has_its_exit_code_and_its_output(declared, executor):
    run = executor()
    failed = run("sh", "-c", "echo half; echo 没有权限 >&2; exit 3")
    assert (failed.status, failed.result["exit_code"]) == ("failed", 3)
    assert "exit code 3.\nhalf\n没有权限" in failed.message
    assert run("sh", "-c", "kill 0").result["exit_code"] == -15
    assert 'there is no program "no-such-program"' in run("no-such-program").message
    assert "There is no shell" in run("ls -l").message
    assert run("sh", "-c", "yes | head -1").result["stderr"] == ""
    assert declared(["grep", "x"], success=[0, 1])().result["exit_code"] == 1


def test_a_file_that_is_no_program_is_not_given_to_a_shell(executor, workspace):
    (workspace / "plain").write_text("touch ran")
    run = executor()
    assert "not executable" in run("./plain").message
    (workspace / "plain").chmod(0o755)
    assert "Exec format error" in run("./plain").message
    assert not (workspace / "ran").exists()


def test_long_output_keeps_its_start_and_its_end(executor):
    result = executor(max_output=1000)("seq", "1000000").result
    assert result["stdout"].startswith("1\n2\n") and result["stdout"].endswith("\n1000000\n")
    assert "[… 6,887,896 bytes left out …]" in result["stdout"]
    assert result["truncated"] is True


@pytest.mark.parametrize("filler", [100, 50_000])
def test_a_cut_leaves_no_half_of_a_secret(executor, monkeypatch, filler):
    monkeypatch.setenv("T", "canary-0123456789-canary")
    run = executor(max_output=100, env={"T": "${env:T}"})
    shown = out(run("sh", "-c", f'printf "%40s$T%{filler}s$T%40s"'))
    assert "left out" in shown and "canary" not in shown


def has_ended(workspace):
    assert (workspace / "started").exists()
    with (workspace / "lock").open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


def daemon(then=""):
    return [sys.executable, "-IS", "-c", DAEMON + then]


linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs a subreaper")


@linux_only
def test_nothing_outlives_a_command(executor, workspace):
    assert executor()(*daemon()).status == "done"
    assert has_ended(workspace)


@linux_only
def test_nothing_outlives_a_timeout(declared, workspace):
    for seconds in (1, 4, 30):  # Until the machine has had the time to start it.
        outcome = declared(daemon("time.sleep(100)"), timeout=seconds)()
        if (workspace / "started").exists():
            break
    assert outcome.status == "unknown" and "timed out" in outcome.message
    assert has_ended(workspace)


@linux_only
def test_nothing_outlives_a_cancel(open_gateway, workspace):
    run = open_gateway(project(sandbox=False)).run("a")

    async def cancel():
        call = asyncio.create_task(run.acall("sh.exec", {"argv": daemon("time.sleep(100)")}))
        await asyncio.to_thread(eventually, (workspace / "started").exists)
        assert not has_ended(workspace)
        call.cancel()
        await asyncio.wait([call])

    asyncio.run(cancel())
    eventually(lambda: has_ended(workspace), 10)


@linux_only
def test_nothing_outlives_a_gateway_that_is_killed(folder, write, workspace):
    write(project(sandbox=False))
    arguments = json.dumps({"argv": daemon("time.sleep(100)")})
    with subprocess.Popen([*REACHGATE, "-C", folder, "call", "a", "sh.exec", arguments]) as gateway:
        try:
            eventually((workspace / "started").exists, 60)
            assert not has_ended(workspace)
        finally:
            gateway.kill()
    eventually(lambda: has_ended(workspace))


def test_only_the_real_program_passes_for_its_name(decide, workspace, tmp_path):
    real = program("ls", "apt install coreutils")
    allowed = decide({**ALL, "resource": ["program:ls", "program:./build.sh"]})
    (workspace / "link").mkdir()
    (workspace / "link/ls").symlink_to(real)
    for word in ["ls", real, "./build.sh", script(workspace / "build.sh")]:
        assert allowed(word).verdict == "allow", word
    script(workspace / "ls")
    for word in ["./ls", script(tmp_path / "x/ls"), "link/ls", "LS", "build.sh", "../build.sh"]:
        assert allowed(word).reason == "no_matching_allow", word
    assert allowed("env", "ls").verdict == "deny"


def test_a_program_in_the_working_folder_is_never_found_by_its_bare_name(
    executor, workspace, monkeypatch
):
    script(workspace / "ls")
    monkeypatch.setenv("PATH", f".::{os.environ['PATH']}")
    run = executor()
    assert (out(run("ls")), out(run("./ls"))) == ("ls\n", "mine\n")


def test_a_deny_on_a_program_does_not_miss(decide, workspace):
    real = program("rm", "apt install coreutils")
    (workspace / "tidy").symlink_to(real)
    decision = decide(ALL, {"effect": "deny", "operation": "sh.exec", "resource": "program:rm"})
    for argv in [
        *(["rm"], ["/bin/rm"], [real], ["/usr/bin/../bin//rm"], ["RM"], ["./tidy"]),
        *(["env", "A=1", "rm"], ["timeout", "5", "./tidy"], ["env", "-Srm x"], ["xargs", "rm"]),
        *(["sh", "-c", "ls;r'm' x"], ["find", ".", "-exec", "rm", "{}", "+"]),
    ]:
        assert decision(*argv).reason == "denied_by_rule", argv
    for argv in [
        *(["git", "rm", "x"], ["grep", "rm", "."], ["rmdir", "x"], ["find", "-name", "rm"]),
        *(["env", "ls", "../x"], ["sh", "-c", "cd .. && ls / " + "x" * 300], ["../run.sh"]),
    ]:
        assert decision(*argv).verdict == "allow", argv


def test_the_gateways_own_program_is_out_of_reach(decide, workspace):
    own = program("reachgate", "pip install -e .", Path(sys.executable).parent)
    (workspace / "link").symlink_to(own)
    shutil.copy(own, workspace / "copy")
    (workspace / "snake").symlink_to(sys.executable)
    main = Path(sys.modules["reachgate"].__file__).with_name("__main__.py")
    decision = decide(ALL)
    for argv in [
        *(["reachgate"], [own], ["./link"], ["./copy"], ["ReachGate.exe"], ["env", "reachgate"]),
        *(["python", "-m", "reachgate"], ["python3.12", "-Imreachgate.cli"], ["python", own]),
        *(["./snake", "-m", "reachgate"], ["python", main], ["python", "copy"]),
        ["python", "-c", "from reachgate.cli import main; main()"],
        *(["uv", "run", "reachgate"], ["uvx", "reachgate"], ["nice", "env", "./link"]),
        *(["sh", "-c", "cd x && python -m reachgate approve"], ["bash", "-c", 'reach"gate"']),
    ]:
        assert decision(*argv).reason == "protected", argv
    for argv in [
        *(
            ["timeout", "9", "ls", workspace],
            ["grep", "reachgate", "."],
            ["git", "commit", "-m", "reachgate"],
            ["cat", own],
        ),
        *(["python", "-m", "pytest", "-k", "reachgate"], ["python", "-c", "print('reachgate')"]),
    ]:
        assert decision(*argv).verdict == "allow", argv


def test_a_declared_vector_cannot_be_filled_in_to_run_it(declared):
    assert declared(["python3", "-m", "{module}"])(module="reachgate").reason == "protected"


def test_a_script_that_calls_it_is_stopped_too(executor, workspace):
    script(workspace / "build.sh", f"{sys.executable} -m reachgate -C .. approvals")
    assert "gateway's own program" in executor()("./build.sh").result["stderr"]


def test_an_argument_that_names_a_protected_file_runs_nothing(executor, declared, write):
    write("agents\n", "notes.md")
    run = executor(cwd=".")
    for argv in [
        ["cat", ".reachgate/chain.key"],
        ["tee", "agents/new.yaml"],
        ["dd", "if=reachgate.yaml"],
    ]:
        assert "gateway's own" in run(*argv).message
    assert out(run("grep", "agents", "./notes.md")) == "agents\n"
    assert "gateway's own" in declared(["cat", "{file}"], {"cwd": "."})(file=".env").message


def test_exec_must_be_asked_for_beside_declared_operations(folder, write):
    def names(operations):
        write(project(operations))
        return set(Project.load(folder).policy.registry.operations)

    assert names({"op": {"argv": ["true"]}}) == {"sh.op"}
    assert names({"op": {"argv": ["true"]}, "exec": {}}) == {"sh.op", "sh.exec"}


def test_the_projects_own_scripts_cannot_be_edited(folder, write):
    script(folder / "bin/deploy.sh")
    script(folder / "bin/report.sh")
    operations = {"a": {"argv": ["bin/deploy.sh"]}, "b": {"argv": ["sh", "-e", "bin/report.sh"]}}
    write(project(operations, {"effect": "allow", "operation": "*"}, cwd="."))
    write("tool: {name: files, owner: o, adapter: files, root: bin}", "tools/files.yaml")
    loaded = Project.load(folder)
    reasons = [
        loaded.decide("a", "files.write", {"path": name, "content": ""}).reason
        for name in ("deploy.sh", "report.sh", "notes.md")
    ]
    assert reasons == ["protected", "protected", "allowed"]


@pytest.mark.parametrize(
    ("spec", "problem"),
    [
        ({}, '"argv" is missing'),
        ({"argv": "ls -l"}, "list"),
        ({"argv": ["ls -l"]}, "no shell"),
        ({"argv": ["{program}"]}, "must be written out"),
        ({"argv": ["ls", "{fiel}"], "parameters": takes(file={})}, 'Did you mean "file"'),
        ({"argv": ["ls", "{file}"], "parameters": takes(file={})}, "can be left out"),
        ({"argv": ["ls", "-{flags}"]}, "could spell an option"),
        ({"argv": ["tar", "-x{more}"]}, "could spell an option"),
        ({"argv": ["ls", "--{name}=1"]}, "could spell an option"),
        ({"argv": ["bash", "-lc", "cat {file}"]}, "would be run as code"),
        ({"argv": ["env", "python3", "-c", "print({x})"]}, "would be run as code"),
        ({"argv": ["ls"], "dashes": ["nope"]}, "not among the parameters"),
        ({"argv": ["reachgate", "approve", "{id}"]}, "own program"),
        ({"argv": ["python", "-m", "reachgate"]}, "own program"),
    ],
)
def test_a_vector_that_cannot_be_safe_does_not_load(folder, write, spec, problem):
    write(project({"op": spec}))
    with pytest.raises(ProjectError, match=problem):
        Project.load(folder)


def test_vectors_that_only_look_like_code_load(folder, write):
    vectors = [
        ["sh", "-c", 'echo "$1"', "sh", "{text}"],
        ["python", "tool.py", "-c", "{config}"],
        ["python", "-m", "pytest", "-c", "{config}"],
        ["grep", "-c", "{word}"],
        ["java", "-Dname={value}"],
    ]
    write(project({f"op{n}": {"argv": argv} for n, argv in enumerate(vectors)}))
    assert len(Project.load(folder).policy.registry.operations) == len(vectors)


@pytest.fixture(scope="module")
def bubblewrap():
    argv = [program("bwrap", "apt install bubblewrap"), "--unshare-all", "--ro-bind", "/", "/"]
    if subprocess.run([*argv, "--proc", "/proc", "true"], capture_output=True).returncode:
        missing("user namespaces", "allow them for bubblewrap")


def test_a_sandbox_shares_the_working_folder_and_no_more(bubblewrap, executor, folder, write):
    write("shared", "data/a.txt")
    run = executor(sandbox={"read": "data"}, env={"PATH": "/usr/bin:/bin"})
    assert out(run("sh", "-c", "echo 好 > made; echo x > ~/scratch; cat ../data/a.txt")) == "shared"
    assert (folder / "workspace/made").read_text() == "好\n"
    assert out(run("ls", "-A", "..")).split() == ["data", "workspace"]
    for argv in [
        ["touch", "../data/b.txt"],
        ["ls", "/tmp/scratch"],
        ["ls", "/etc/shadow"],
        ["ls", f"/proc/{os.getpid()}/cwd/pyproject.toml"],
    ]:
        assert run(*argv).result["exit_code"], argv


def test_a_sandbox_has_no_network_unless_it_is_given_one(bubblewrap, executor):
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = ["bash", "-c", f"echo > /dev/tcp/127.0.0.1/{server.getsockname()[1]}"]
        assert executor(sandbox=True)(*connect).result["exit_code"] == 1
        assert executor(sandbox={"network": True})(*connect).status == "done"


def test_a_sandbox_hides_the_gateways_files_in_what_it_shares(bubblewrap, executor, folder, write):
    write("canary-in-a-file", "workspace/keys/token")
    write("visible", "notes.md")
    run = executor(sandbox={"read": "."}, env={"T": "${file:workspace/keys/token}"})
    assert out(run("cat", "../notes.md")) == "visible"
    assert out(run("sh", "-c", "ls -A ../.reachgate")) == ""
    assert run("sh", "-c", "cat ../reachgate.yaml keys/token").result["stdout"] == ""
    assert run("mv", "keys", "elsewhere").reason == "protected"
    assert run("sh", "-c", "mv keys elsewhere").status == "failed"
    assert out(run("touch", "keys/other")) == ""


@pytest.mark.parametrize("sandbox", [True, {"read": "."}])
def test_a_sandbox_runs_the_tools_own_scripts(bubblewrap, declared, folder, sandbox):
    script(folder / "tools/report.sh", 'echo mine; ! echo edited >> "$0"')
    assert out(declared(["../tools/report.sh"], {"sandbox": sandbox})()) == "mine\n"
    assert out(declared(["/bin/echo", "hi"], {"sandbox": sandbox})()) == "hi\n"


def test_doctor_finds_a_program_that_the_sandbox_lacks(bubblewrap, cli, write, tmp_path):
    places = f"{script(tmp_path / 'kit/build').parent}:/usr/bin:/bin"
    for sandbox, status in [(True, 1), ({"read": str(tmp_path / "kit")}, 0)]:
        write(project({"op": {"argv": ["build"]}}, sandbox=sandbox, env={"PATH": places}))
        result = cli("doctor")
        assert (result.exit_code, "sandbox.read" in result.stdout) == (status, bool(status))


def test_a_sandbox_that_could_edit_the_project_does_not_load(folder, write):
    write(project(cwd=".", sandbox=True))
    with pytest.raises(ProjectError, match="could write to the project's own folder"):
        Project.load(folder)


def test_without_bubblewrap_a_sandboxed_command_does_not_run(executor, workspace, monkeypatch):
    run = executor(sandbox=True, env={"PATH": os.environ["PATH"]})
    monkeypatch.setenv("PATH", str(workspace))
    assert "needs bubblewrap" in run("touch", "ran").message
    assert not (workspace / "ran").exists()


@pytest.mark.parametrize(("sandbox", "reason"), [(False, "protected"), (True, "allowed")])
def test_a_declared_script_can_be_edited_only_if_it_is_sandboxed(folder, write, sandbox, reason):
    script(folder / "workspace/build.sh")
    operations = {"build": {"argv": ["sh", "build.sh"]}}
    write(project(operations, {"effect": "allow", "operation": "*"}, sandbox=sandbox))
    write("tool: {name: files, owner: o, adapter: files, root: workspace}", "tools/files.yaml")
    arguments = {"path": "build.sh", "content": ""}
    assert Project.load(folder).decide("a", "files.write", arguments).reason == reason


def test_exec_is_sandboxed_unless_its_owner_says_otherwise(bubblewrap, executor, folder, write):
    write("TOKEN=canary", ".env")
    read = ["sh", "-c", "cat ../.env .env; touch made"]
    assert out(executor(sandbox=None)(*read)) == ""
    assert (folder / "workspace/made").exists()
    in_project = executor(sandbox=None, cwd=".")
    assert (in_project(*read).result["stdout"], (folder / "made").exists()) == ("", False)
    assert "workspace" in out(in_project("ls"))
    assert in_project("grep", "-r", "TOKEN").reason == "protected"
    assert out(executor(sandbox=False)(*read)) == "TOKEN=canary"


def test_without_bubblewrap_exec_says_what_to_do(executor, workspace, monkeypatch):
    run = executor(sandbox=None, env={"PATH": os.environ["PATH"]})
    monkeypatch.setenv("PATH", str(workspace))
    assert "set config.sandbox to false" in run("true").message


def test_a_sandbox_lets_git_commit_but_not_change_its_hooks(bubblewrap, executor, workspace):
    subprocess.run(["git", "init", "-q", workspace / "repo"], check=True)
    run = executor(sandbox=None, env={"PATH": "/usr/bin:/bin"})
    for line in ["echo > .git/hooks/pre-commit", "git config core.pager x", "mv .git old"]:
        assert run("sh", "-c", f"cd repo && {line}").status == "failed", line
    git = ["git", "-C", "repo", "-c", "user.name=a", "-c", "user.email=a@example.com"]
    assert "first" in out(run(*git, "commit", "--allow-empty", "-m", "first"))


def test_output_that_is_not_utf8_is_escaped_with_a_note(executor):
    run = executor(max_output=101)
    result = run("printf", "\\377ok").result
    assert (result["stdout"], "not UTF-8" in result["note"]) == ("\\xffok", True)
    assert "\\xff" in out(run("printf", "\\377%500s"))
    cut_in_a_character = run("printf", "并" * 100).result
    assert cut_in_a_character["truncated"] and "note" not in cut_in_a_character


def test_a_file_argument_stays_in_the_working_folder(declared, folder, workspace, write):
    write("canary", "outside.txt")
    (workspace / "link").symlink_to("../outside.txt")
    call = declared([*SHOW, "{a}", "--b={b}"])
    for value in [
        *("../outside.txt", "../new", f"{folder}/outside.txt", f"{folder}/new", "link", ".."),
        *("@../outside.txt", f"file://{folder}/outside.txt"),
    ]:
        assert call(a=value, b="x").reason == call(a="x", b=value).reason == "outside_root", value
    for value in ["new/file", f"{workspace}/x", "/api/users", "main..topic", "a@example.com"]:
        assert out(call(a=value, b="x")) == f"[{value}][--b=x]"
    assert declared(["touch", "{a}"])(a=".git/hooks/pre-commit").reason == "protected"
    assert out(declared([*SHOW, "{a}"], text="a")(a="../outside.txt")) == "[../outside.txt]"
    assert out(declared([*SHOW, "{pattern}"])(pattern="/usr")) == "[/usr]"


def test_a_deny_on_a_path_holds_for_a_commands_files(open_gateway, write):
    write("canary", "workspace/conf/prod.env")
    write("canary", "workspace/docs/a.md")
    operations = {
        "find": {"argv": ["grep", "-r", "canary", "{dir}"], "resources": ["path:{dir}"]},
        "show": {"argv": ["cat", "{what}"]},
        "all": {"argv": ["grep", "-rn", "{text}"]},
    }
    operations = {name: spec | {"action": "read"} for name, spec in operations.items()}
    deny = {"effect": "deny", "operation": "sh.*", "resource": "path:**/*.env"}
    text = project(operations, ALL, deny)
    run = open_gateway(text.replace('"config": {"cwd": "workspace"}', '"root": "workspace"')).run(
        "a"
    )
    assert run.call("sh.find", {"dir": "."}).reason == "denied_by_rule"
    assert run.call("sh.show", {"what": "conf/prod.env"}).reason == "denied_by_rule"
    assert run.call("sh.all", {"text": "canary"}).reason == "denied_by_rule"
    assert "canary" in out(run.call("sh.find", {"dir": "docs"}))
    assert out(run.call("sh.show", {"what": "docs/a.md"})) == "canary"


def load(folder, write, line, **spec):
    write(project({"op": {"argv": line.split() if isinstance(line, str) else line, **spec}}))
    return Project.load(folder)


def test_no_spelling_of_an_interpreters_flags_takes_a_placeholder(folder, write):
    for line in [
        *("sh -ce {x}", "sh -c -e {x}", "sh -c -- {x}", "bash -c -o pipefail {x}", "sh +e -c {x}"),
        *("bash -euo pipefail -c {x}", "bash -co pipefail {x}", "bash --rcfile a.rc -c {x}"),
        *("bash --norc -c {x}", "/bin/busybox ash -xc {x}", "sudo -u a zsh-5.9 -fc {x}"),
        *(
            "fish --command={x}",
            "python3.12 -Ic {x}",
            "python -X a.b -c {x}",
            "python -cprint({x})",
        ),
        *("node -pe {x}", "node --print {x}", "node --eval={x}", "node -r ./a.js -e {x}"),
        *("perl -lne {x}", "perl -i.bak -pe {x}", "perl -e 1 -e {x}", "ruby -rjson -e {x}"),
        *("php -d a=b.c -r {x}", "awk {x} f", "awk -F , /{x}/", "sed -n /{x}/p", "sed -e p -e {x}"),
        *("env -S {x}", "su a -c {x}", "ssh host ls {x}", "docker exec c sh -ce {x}"),
        *("deno eval {x}", "pwsh -Command {x}", "Rscript -e {x}"),
        ["sh", {"if": "a", "then": "a.sh"}, "-c", "{x}"],
    ]:
        with pytest.raises(ProjectError, match="would be run as code"):
            load(folder, write, line)
            pytest.fail(str(line))
    for line in ("sh", "bash -s a", "python3 - a", "env node"):
        with pytest.raises(ProjectError, match="would be run as code"):
            load(folder, write, line, stdin="{x}")
    chosen = takes(flag={"enum": ["-c", "-n"]}, x={"type": "string"}) | {"required": ["flag", "x"]}
    with pytest.raises(ProjectError, match="would be run as code"):
        load(folder, write, "sh {flag} {x}", parameters=chosen)


def test_a_value_can_follow_an_interpreters_script(folder, write):
    for line in [
        *("bash -eu a.sh -c {x}", "bash -o pipefail -c cat sh {x}", "python -u a.py -c {x}"),
        *("python -c pass {x}", "node a.js -e {x}", "perl -ne print {x}", "awk -v a={x} 1 {y}"),
        *("sed -n 1p {x}", "awk -f a.awk {x}", "grep sed {x}", "ssh {x} uptime", "env sort -c {x}"),
    ]:
        assert load(folder, write, line, stdin="{text}").policy.registry.find("sh.op"), line
