"""Only a whole version of the files is ever in force, and a reload reuses what did not change."""

import contextlib
import os
import random
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest

from reachgate import Gateway, ProjectError
from reachgate.gateway.runtime import watcher
from reachgate.project import settling
from reachgate.project.lint import agents as agent_lint
from reachgate.project.loading import Loader

TOOL = """\
tool:
  name: bank
  owner: o
  adapter: python
  operations:
    ping: {action: read, parameters: {properties: {}}}
    refund:
      action: write
      parameters: {required: [amount], properties: {amount: {type: integer}}}
"""
CAP = "      policies: [{effect: deny, constraints: {amount: {min: 1000}}}]\n"
AGENT = "agent:\n  id: a\n  policies:\n    - {effect: allow, operation: bank.ping}\n"
ALLOW = "    - {effect: allow, operation: bank.refund}\n"
DENY = "    - {effect: deny, operation: bank.refund, constraints: {amount: {min: 1000}}}\n"
FUNCTIONS = {"bank.ping": lambda: 1, "bank.refund": lambda amount: amount}


@pytest.fixture(autouse=True)
def project(write, monkeypatch):
    monkeypatch.setattr(settling, "WAIT_SECONDS", 0)
    monkeypatch.setattr(watcher, "CALL_WAIT_SECONDS", 0)
    write("settings: {}")
    write(TOOL, "tools/bank.yaml")
    write(AGENT, "agents/a.yaml")


@pytest.fixture
def gateway(open_gateway):
    return open_gateway(functions=FUNCTIONS)


def refunds(gateway):
    """The statuses of a small refund and of a large one."""
    return [gateway.run("a").call("bank.refund", {"amount": n}).status for n in (5, 5000)]


def git(folder, *words, check=True):
    identity = "-c", "user.name=t", "-c", "user.email=t@example.com"
    environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    command = ["git", *identity, "-C", folder, *words]
    subprocess.run(command, check=check, capture_output=True, env=environment)


def commit(folder):
    git(folder, "add", ".")
    git(folder, "commit", "-m", "edit")


def while_waiting(monkeypatch, *steps):
    """Take one step each time that a load waits."""
    remaining = list(steps)

    def sleep(_):
        if remaining:
            remaining.pop(0)()

    clock = SimpleNamespace(sleep=sleep, monotonic=time.monotonic, time_ns=time.time_ns)
    monkeypatch.setattr(settling, "time", clock)
    monkeypatch.setattr(settling, "WAIT_SECONDS", 600)
    monkeypatch.setattr(watcher, "CALL_WAIT_SECONDS", 600)


@pytest.mark.parametrize("git_folder", [".git", "../.git", "../linked"])
def test_half_of_a_checkout_is_never_in_force(gateway, folder, write, git_folder):
    (folder / git_folder).mkdir()
    if git_folder == "../linked":
        write("gitdir: ../linked\n", ".git")
    lock = write("", f"{git_folder}/index.lock")
    write(AGENT + ALLOW, "agents/a.yaml")
    assert refunds(gateway) == ["denied", "denied"]
    assert gateway.run("a").call("bank.ping").status == "done"
    for load in gateway.reload, lambda: Gateway.open(folder):
        with pytest.raises(ProjectError, match=r"index\.lock.*Git is writing"):
            load()
    write(TOOL + CAP, "tools/bank.yaml")
    lock.unlink()
    assert refunds(gateway) == ["done", "denied"]


def test_half_of_a_checkout_is_not_published(write, cli):
    write("", ".git/index.lock")
    write(AGENT + ALLOW, "agents/a.yaml")
    refused = cli("publish", "--as", "o")
    assert (refused.exit_code, "Git is writing" in refused.output) == (2, True)
    assert cli("check").exit_code == 0


def test_git_at_work_on_other_files_delays_nothing(gateway, folder, write, open_gateway):
    write(AGENT + ALLOW + DENY, "agents/a.yaml")
    gateway.reload()
    write("", ".git/index.lock")
    gateway.reload()
    assert refunds(open_gateway(functions=FUNCTIONS)) == ["done", "denied"]


def test_a_rebase_that_stops_halfway_is_not_in_force(gateway, folder, write):
    git(folder, "init")
    commit(folder)
    write(AGENT + ALLOW, "agents/a.yaml")
    commit(folder)
    write(TOOL + CAP, "tools/bank.yaml")
    commit(folder)
    assert refunds(gateway) == ["done", "denied"]
    git(folder, "rebase", "--exec", "false", "HEAD~2", check=False)
    assert CAP not in (folder / "tools/bank.yaml").read_text()
    assert refunds(gateway) == ["done", "denied"]
    with pytest.raises(ProjectError, match="rebase"):
        Gateway.open(folder)
    git(folder, "rebase", "--abort")
    gateway.reload()


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux tells who has a file open.")
def test_a_save_is_not_in_force_until_the_file_is_closed(gateway, folder):
    with (folder / "agents/a.yaml").open("w") as file:
        print(AGENT + ALLOW, end="", file=file, flush=True)
        assert refunds(gateway) == ["denied", "denied"]
        with pytest.raises(ProjectError, match="still writing"):
            Gateway.open(folder)
        file.write(DENY)
    assert refunds(gateway) == ["done", "denied"]


@pytest.mark.parametrize("is_running", [True, False])
def test_a_load_waits_for_the_rest_of_a_save(open_gateway, write, monkeypatch, is_running):
    running = is_running and open_gateway(functions=FUNCTIONS)
    write(AGENT + ALLOW, "agents/a.yaml")
    while_waiting(monkeypatch, lambda: write(AGENT + ALLOW + DENY, "agents/a.yaml"))
    assert refunds(running or open_gateway(functions=FUNCTIONS)) == ["done", "denied"]


def test_a_project_that_was_not_just_edited_loads_without_a_wait(folder, monkeypatch):
    waits, later = [], time.time_ns() + 10**9
    clock = SimpleNamespace(sleep=waits.append, monotonic=time.monotonic, time_ns=lambda: later)
    monkeypatch.setattr(settling, "time", clock)
    Gateway.open(folder).close()
    assert not any(waits)


def test_a_file_that_is_only_touched_does_not_hold_back_an_edit(gateway, write, monkeypatch):
    write(AGENT + ALLOW + DENY, "agents/a.yaml")
    while_waiting(monkeypatch, *[lambda: write(TOOL, "tools/bank.yaml")] * 3)
    monkeypatch.setattr(watcher, "CALL_WAIT_SECONDS", 0)
    assert (
        gateway.pipeline.provider.reload().decide("a", "bank.refund", {"amount": 5}).verdict
        == "allow"
    )


def test_reload_raises_while_a_file_keeps_changing(gateway, write, monkeypatch):
    while_waiting(monkeypatch, lambda: write(AGENT + ALLOW, "agents/a.yaml"))
    monkeypatch.setattr(watcher, "CALL_WAIT_SECONDS", 0)
    with pytest.raises(ProjectError, match="keeps changing"):
        gateway.reload()


def test_an_edit_is_compiled_and_linted_alone(gateway, write, monkeypatch):
    write(TOOL.replace("bank", "shop"), "tools/shop.yaml")
    write(AGENT.replace("id: a", "id: b").replace("bank", "shop"), "agents/b.yaml")
    before, linted, lint_rule = gateway.pipeline.provider.reload().policy, [], agent_lint.lint_rule
    monkeypatch.setattr(
        agent_lint, "lint_rule", lambda *given: linted.append(given[1].id) or lint_rule(*given)
    )
    write(AGENT + ALLOW, "agents/a.yaml")
    after = gateway.pipeline.provider.reload().policy
    assert after.registry is before.registry
    assert after.agents["b"] is before.agents["b"]
    write(TOOL + CAP, "tools/bank.yaml")
    gateway.reload()
    assert set(linted) == {"a#1", "a#2"}


VERSIONS = {
    "reachgate.yaml": [
        "people: {o: {}, p: {}}",
        "people: {o: {}}",
        "settings: {timezone: Asia/Tokyo}",
    ],
    "tools/bank.yaml": [
        *(TOOL, TOOL + CAP, "\n" + TOOL + CAP, TOOL + "      policies: [{effect: deny}]\n"),
        *(TOOL.replace("amount", "sum"), TOOL.replace("ping", "pong")),
    ],
    "tools/shop.yaml": [
        *("", TOOL.replace("bank", "shop")),
        TOOL.replace("bank", "shop") + "      labels: [private]\n",
    ],
    "agents/a.yaml": [AGENT, AGENT + ALLOW, AGENT + ALLOW + DENY, AGENT + "    - {efect: 1}\n"],
    "agents/b.yaml": [
        f"agent: {{id: b, policies: [{{operation: bank.refund, {rest}}}]}}"
        for rest in (
            "effect: ask, approvers: [p]",
            "effect: deny, when: {seen: [private]}",
            "effect: allow, constraints: {amount: {from: [shop.ping]}}",
            "effect: allow, constraints: {amount: {in: [1]}}",
            "effect: allow, constraints: {amount: {in: [true]}}",
        )
    ],
}


def test_a_load_that_reuses_work_equals_a_fresh_one(folder, write):
    choices, previous, valid = random.Random(1), None, 0
    for _ in range(400):
        path = folder / choices.choice(list(VERSIONS))
        name, old = path.relative_to(folder).as_posix(), path.exists() and path.read_text()
        write(choices.choice(VERSIONS[name]), name)
        reusing, fresh = Loader(folder, {}), Loader(folder, {})
        for loader, earlier in (reusing, previous), (fresh, None):
            with contextlib.suppress(ProjectError):
                loader.load(earlier)
        assert reusing.problems == fresh.problems
        assert repr(reusing.policy.declarations) == repr(fresh.policy.declarations)
        if fresh.error:
            write(old or "", name)
        else:
            previous, valid = reusing, valid + 1
    assert 100 < valid < 400
