import json
import re

import pytest

from tests.support import eventually, stored_bytes, traced

PROJECT = """
people: {alice: {}, bob: {}}
agent: {id: helper}
"""


def whoami(server, key):
    answer = server.get("/api/v1/whoami", key).json()
    return answer.get("detail") or (answer["kind"], answer["name"])


@pytest.mark.databases()
def test_a_key_is_printed_alone_stored_hashed_and_recorded(serve, cli, folder):
    server = serve(PROJECT)
    holders = [("--agent", "helper"), ("--person", "alice"), ("--host",), ("--metrics",)]
    printed = [cli("key", "create", *holder, "--note", "试用").stdout for holder in holders]
    assert all(re.fullmatch(r"rgk_[0-9a-f]{48}\n", text) for text in printed)
    keys = [text.strip() for text in printed]
    assert [whoami(server, key) for key in keys] == [
        *[("agent", "helper"), ("person", "alice"), ("host", "host"), ("metrics", "metrics")]
    ]
    table, listed = cli("key", "list").stdout, json.loads(cli("key", "list", "--json").stdout)
    assert all(key["id"] in table and key["expires_at"] and key["note"] == "试用" for key in listed)
    assert len(listed) == 4
    assert not any(key[4:] in table or key[4:].encode() in stored_bytes(folder) for key in keys)
    with server.gateway.pipeline.store.read() as tx:
        found = tx.connection.exec_driver_sql("SELECT body FROM records WHERE kind = 'key'")
        assert [json.loads(body)["id"] for (body,) in found] == [key["id"] for key in listed]
    assert cli("verify").exit_code == 0


@pytest.mark.parametrize("named_by", ["id", "key"])
def test_a_revocation_holds_at_once_even_while_the_project_is_broken(serve, cli, write, named_by):
    server = serve(PROJECT)
    made = json.loads(cli("key", "create", "--agent", "helper", "--json").stdout)
    other = server.key("agent", "helper")
    assert whoami(server, made["key"]) == ("agent", "helper")
    write("agent: {", "agents/broken.yaml")
    assert cli("key", "revoke", "-", input=made[named_by] + "\r\n").exit_code == 0
    assert whoami(server, made["key"]) == "The key is revoked."
    assert whoami(server, other) == ("agent", "helper")
    assert made["id"] not in cli("key", "list").stdout
    assert "revoked" in cli("key", "list", "--all").stdout


@pytest.mark.databases()
def test_revoking_a_host_key_ends_the_keys_of_its_runs(serve, cli):
    server = serve(PROJECT)
    hosts = [server.key("host") for _ in "12"]
    runs = [server.post("/api/v1/runs", host, {"agent": "helper"}).json() for host in hosts]
    cli("key", "revoke", hosts[0])
    assert [whoami(server, run["key"]) for run in runs] == [
        "The key is revoked.",
        ("run", "helper"),
    ]


@pytest.mark.databases()
def test_keys_expire(serve, cli):
    server = serve(PROJECT)
    opening = {"agent": "helper", "expires_in": "1ms"}
    run_key = server.post("/api/v1/runs", server.key("host"), opening).json()["key"]
    for key in (cli("key", "create", "--host", "--expires", "1ms").stdout.strip(), run_key):
        eventually(lambda key=key: whoami(server, key) == "The key is expired.")
    made = json.loads(cli("key", "create", "--host", "--expires", "never", "--json").stdout)
    assert (made["expires_at"], whoami(server, made["key"])) == (None, ("host", "host"))


def test_a_key_expires_by_the_clock_that_made_it(serve, clock):
    server = serve(PROJECT, clock=clock)
    key = server.key("host", seconds=60)
    clock.advance(seconds=59)
    assert whoami(server, key) == ("host", "host")
    clock.advance(seconds=1)
    assert whoami(server, key) == "The key is expired."


def test_a_person_who_leaves_the_project_loses_their_key(serve, write):
    server = serve(PROJECT)
    key = server.key("person", "bob")
    write(PROJECT.replace(", bob: {}", ""))
    assert "no longer" in whoami(server, key)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["create"], "Give one of"),
        (["create", "--agent", "helper", "--host"], "Give one of"),
        (["create", "--agent", "helpr"], 'Did you mean "helper"'),
        (["create", "--person", "helper"], "not one of the project's people"),
        (["create", "--host", "--expires", "soon"], "not a duration"),
        (["revoke", "key_1"], 'no key "key_1"'),
        (["revoke", "rgk_mistyped"], "no key like that"),
    ],
)
def test_what_cannot_be_done_says_why(write, cli, words, message):
    write(PROJECT)
    result = cli("key", *words)
    assert (result.exit_code, result.stdout, message in result.stderr) == (2, "", True)


def test_requests_without_a_valid_key_leave_nothing_in_the_store(serve):
    server = serve(PROJECT)
    good = server.key("agent", "helper")
    wrong = ["", "Bearer", good, f"Basic {good}", f"Bearer {good}0", "Bearer a.b.c", "Bearer 钥匙"]
    for header in wrong:
        response = server.post("/api/v1/reach/x", headers={"Authorization": header.encode()})
        assert response.status_code == 401
    assert server.post(f"/api/v1/reach/x?access_token={good}").status_code == 401
    assert traced(server.gateway) == server.gateway.runs() == []
    assert server.get("/api/v1/whoami", headers={"authorization": f"bearer  {good}"}).is_success


@pytest.mark.databases()
@pytest.mark.parametrize("without", ["people: {alice: {}}", ""])
def test_a_person_who_is_removed_and_added_again_has_no_live_key(serve, write, without):
    server = serve(PROJECT)
    key = server.key("person", "bob")

    for text in (f"{without}\nagent: {{id: helper}}", PROJECT):
        write(text)
        server.gateway.reload()

    assert whoami(server, key) == "The key is revoked."
    assert whoami(server, server.key("person", "bob")) == ("person", "bob")


def test_a_removal_revokes_keys_while_no_server_runs(serve, write, cli):
    write(PROJECT)
    keys = [cli("key", "create", "--person", name).stdout.strip() for name in ("alice", "bob")]
    write(PROJECT.replace(", bob: {}", ""))
    cli("reload")

    server = serve(PROJECT)

    assert [whoami(server, key) for key in keys] == [("person", "alice"), "The key is revoked."]
