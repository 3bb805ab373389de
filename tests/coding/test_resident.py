"""The installed command, which relays each event to a resident process."""

import contextlib
import json
import os
import shutil
import signal
import socket
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from reachgate.coding.hooks.control import hook_folder, resident_status, stop_resident
from reachgate.coding.hooks.entries import PROTOCOLS, hook_settings, is_our_hook
from reachgate.coding.hooks.options import HookOptions
from reachgate.coding.hooks.resident import Resident
from reachgate.coding.hooks.responder import Responder
from tests.coding.hook_support import PERSONAL, Chat
from tests.support import eventually, traced

PROMPT = {"hook_event_name": "UserPromptSubmit", "prompt": "你好"}


@pytest.fixture
def folder(tmp_path):
    """A folder whose path is too long for any system's socket address."""
    path = tmp_path.resolve() / ("Application Support 的 " * 6)
    path.mkdir()
    yield path
    stop_resident(path)


@pytest.fixture
def installed(folder, write, tmp_path):
    write(PERSONAL)

    def installed(**options):
        hooks = hook_settings("claude-code", folder, HookOptions(**options))["hooks"]

        def fire(event):
            [group] = hooks[event["hook_event_name"]]
            text = json.dumps({"session_id": "s", "cwd": str(tmp_path), **event})
            command = ["sh", "-c", group["hooks"][0]["command"]]
            return subprocess.run(command, input=text, capture_output=True, text=True)

        return fire

    return installed


def bash(command):
    call = {"tool_name": "Bash", "tool_input": {"command": command}, "tool_use_id": command[:9]}
    return {"hook_event_name": "PreToolUse", **call}


def test_one_process_serves_all_events_and_is_replaced_when_it_must_be(
    installed, folder, write, open_gateway
):
    fire = installed()
    with ThreadPoolExecutor() as pool:
        ended = list(pool.map(fire, [PROMPT, bash("ls"), bash(f"echo {'x' * 500_000}")]))
    assert [(each.returncode, each.stdout, each.stderr) for each in ended] == [(0, "", "")] * 3
    first = resident_status(folder)
    assert '"deny"' in fire(bash("pay")).stdout
    assert resident_status(folder) == first
    assert stat.S_IMODE(hook_folder(folder).stat().st_mode) == 0o700

    os.kill(first.pid, signal.SIGKILL)
    relay = hook_folder(folder) / "relay.py"
    relay.write_text(relay.read_text() + "# An earlier version.\n")
    assert '"ask"' in fire(bash("deploy")).stdout
    assert "earlier version" not in relay.read_text()
    assert len({call["run_id"] for call in traced(open_gateway())}) == 1

    second = resident_status(folder)
    write(PERSONAL.replace("effect: deny", "efect: deny"))
    talked, blocked = fire(PROMPT), fire(bash("ls"))
    assert (talked.returncode, blocked.returncode, blocked.stdout) == (0, 2, "")
    assert "efect" in json.loads(talked.stdout)["systemMessage"]
    third = resident_status(folder)
    assert len({first.pid, second.pid, third.pid}) == 3

    os.kill(third.pid, signal.SIGSTOP)
    impatient = installed(timeout=0.2)
    talked, blocked = impatient(PROMPT), impatient(bash("ls"))
    os.kill(third.pid, signal.SIGCONT)
    assert (talked.returncode, blocked.returncode) == (1, 2)
    assert "no answer" in blocked.stderr
    assert (stop_resident(folder), stop_resident(folder)) == (True, False)


def test_a_process_that_cannot_start_blocks_tools_only(installed, folder):
    fire = installed()
    fire(PROMPT)
    stop_resident(folder)
    [address] = hook_folder(folder).glob("*.sock")
    address.unlink()
    address.mkdir()
    talked, blocked = fire(PROMPT), fire(bash("ls"))
    assert (talked.returncode, blocked.returncode) == (1, 2)
    assert ".log" in blocked.stderr
    shutil.rmtree(hook_folder(folder))
    assert (fire(PROMPT).returncode, fire(bash("ls")).returncode) == (1, 2)


@pytest.mark.parametrize("why", ["idle", "upgraded", "deleted"])
def test_when_it_exits(folder, monkeypatch, why):
    monkeypatch.chdir(folder)
    monkeypatch.setattr("reachgate.__file__", str(package := folder / "__init__.py"))
    package.touch()
    with socket.socket(socket.AF_UNIX) as listener, ThreadPoolExecutor() as pool:
        listener.bind("s")
        listener.listen()
        resident = Resident(folder, listener, Responder(folder))
        serving = pool.submit(resident.serve, 0.01 if why == "idle" else 600)
        if why != "idle":
            with socket.socket(socket.AF_UNIX) as relay:
                package.write_text("new") if why == "upgraded" else (folder / "s").rename("t")
                relay.connect("s" if why == "upgraded" else "t")
        eventually(serving.done)
        serving.result()


def test_results_expire_without_a_server(folder, write, cli, tmp_path, monkeypatch):
    monkeypatch.setattr("reachgate.admin.periodic_pruning.FIRST_SECONDS", 0)
    monkeypatch.setattr("reachgate.admin.periodic_pruning.EVERY_SECONDS", 0.05)
    write(PERSONAL.replace("{personal: alice}", "{personal: alice, payload_retention: 1ms}"))
    with contextlib.closing(Responder(folder, prunes=True)) as responder:
        chat = Chat(responder, tmp_path)
        chat.bash("ls")
        chat.after("a listing")
        run_id = json.loads(cli("trace", "--json").stdout)["run_id"]
        eventually(lambda: "; expired" in cli("replay", run_id).stdout)
        assert chat.bash("ls") is None


def test_entries(folder):
    options = HookOptions("a", "t", True, ["x=*", "y z"], 2.5, "https://reach.example/?a=b")
    assert HookOptions.from_words(options.words()) == options
    for client in PROTOCOLS:
        for [group] in hook_settings(client, folder, options, write=False)["hooks"].values():
            assert is_our_hook(group["hooks"][0]["command"])
    assert not list(folder.iterdir())
    assert hook_settings("claude-code", folder, options)["disableSkillShellExecution"] is True
    assert is_our_hook("python -P -m reachgate -C /p hook claude-code --agent=claude || exit 2")
    assert not is_our_hook("other hook codex")
