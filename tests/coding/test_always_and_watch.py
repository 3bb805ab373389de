"""The answer "always" to a rule's ask, and `approvals --watch`."""

import json
import os
import pty
import subprocess

import pytest

from reachgate import Misuse
from tests.support import REACHGATE

PROJECT = """
    settings: {personal: alice}
    people: {alice: {admin: true}, bob: {}}
    tool: {name: notes, owner: alice, adapter: files, root: ../notes}
    agent:
      id: helper
      policies:
        - {effect: allow, operation: notes.*}
        - {effect: ask, operation: [notes.write, notes.delete], resource: "path:plans/**"}
        - {effect: ask, operation: notes.write, constraints: {content: {glob: "**urgent**"}}}
        - {effect: ask, operation: notes.write, resource: "path:budget", approvers: bob}
        - {effect: deny, operation: notes.write, constraints: {content: forbidden}}
"""


@pytest.fixture
def gateway(open_gateway, write, clock):
    write("", "../notes/plans/a")
    return open_gateway(PROJECT, clock=clock)


@pytest.fixture
def save(gateway):
    def save(path, content="text", **run):
        call = {"path": path, "content": content}
        return gateway.run("helper", **run).call("notes.write", call)

    return save


@pytest.mark.parametrize("database", ["sqlite", "postgresql"], indirect=True)
def test_an_ask_about_files_is_lifted_for_those_files(gateway, save, clock, cli):
    gateway.approve(save("plans/a").approval_id, by="alice", always="1h")
    assert save("plans/a").status == save("plans/a", "more", request="Other").status == "done"
    assert gateway.approvals(answered=True)[0].state == "used"
    assert save("plans/a", "forbidden").status == "denied"
    deletion = gateway.run("helper").call("notes.delete", {"path": "plans/a"})
    others = [save("plans/b"), save("plans/a", "urgent"), save("plans/a", context={"a": 1})]
    assert {each.status for each in (deletion, *others)} == {"pending"}
    assert json.loads(cli("backtest", "--json").stdout)["changed"] == []
    [grant] = gateway.grants()
    assert list(grant.waives.values()) == ["path:plans/a"]
    clock.now = grant.expires_at
    assert save("plans/a").status == "pending"


def test_any_other_ask_is_lifted_for_the_same_call(gateway, save, write):
    gateway.approve(save("x", "urgent").approval_id, by="alice", always=True)
    assert [save("x", "urgent").status for _ in range(2)] == ["done", "done"]
    assert save("x", "very urgent").status == save("y", "urgent").status == "pending"
    write(PROJECT.replace('"**urgent**"}}', '"**urgent**"}}, approvers: bob'))
    held = save("x", "urgent")
    write(PROJECT)
    gateway.reject(held.approval_id, by="alice")
    assert save("x", "urgent").status == "denied"


def test_it_can_be_revoked_and_needs_a_single_approver(gateway, save):
    gateway.approve(save("plans/a").approval_id, by="alice", always=True)
    save("plans/a")
    gateway.revoke(gateway.grants()[0].id, by="alice")
    assert save("plans/a").status == "pending"
    with pytest.raises(Misuse, match="several people"):
        gateway.approve(save("budget", "urgent").approval_id, by="alice", always=True)


def test_watch(open_gateway, folder, write, cli):
    write("", "../notes/plans/a")
    gateway = open_gateway(PROJECT)
    assert "terminal" in cli("approvals", "--watch").output
    assert "only as alice" in cli("approvals", "--watch", "--as", "bob").output
    stale = [
        gateway.run("helper").call("notes.write", {"path": "budget", "content": content})
        for content in "ab"
    ]
    ours, theirs = pty.openpty()
    command = [*REACHGATE, "-C", folder, "approvals", "--watch"]
    with subprocess.Popen(command, stdin=theirs, stdout=subprocess.PIPE, text=True) as watching:

        def shown(*words):
            return next(line for line in watching.stdout if any(word in line for word in words))

        def hold(path):
            return gateway.run("helper").call("notes.write", {"path": path, "content": ""})

        try:
            assert stale[1].approval_id in shown("pending")
            assert "1 older request" in shown("older")
            shown("pending")
            shown("other approvers")
            held = [hold("budget")]
            shown("other approvers")
            for key in "yans":
                held.append(hold(f"plans/{key}"))
                shown("[y] yes")
                os.write(ours, key.encode())
                shown("Approved", "Rejected", "Skipped")
        finally:
            os.write(ours, b"q")
    os.close(ours)
    os.close(theirs)
    assert watching.returncode == 0
    states = [gateway.approval(each.approval_id).state for each in held]
    assert states == ["pending", "approved", "approved", "rejected", "pending"]
    assert [list(grant.waives.values()) for grant in gateway.grants()] == [["path:plans/a"]]
