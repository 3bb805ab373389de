"""Who can approve a call that is made for a user, and grants for one user or one run."""

import json

import pytest

from reachgate import Gateway, Misuse, NotFound, NotPermitted, ProjectError
from tests.gateway.conftest import bank_project
from tests.server.serving import serving

pytestmark = pytest.mark.databases("sqlite")
GRANT = {"duration": "1h", "by": "alice", "reason": "incident"}


def asks(*groups):
    rules = (f"{{effect: ask, operation: bank.refund, approvers: [{group}]}}" for group in groups)
    return f"policies: [{', '.join(rules)}]"


def refund(gateway, user):
    return gateway.run("teller", user=user).call("bank.refund", {"amount": 1})


def test_only_the_user_can_approve_and_an_admin_can_only_reject(bank, cli):
    gateway = bank(asks("user"))
    held = refund(gateway, "cust-7")
    assert "gone to the run's user" in held.message
    for other in ("alice", "root", "Cust-7", "user", "the run's user"):
        with pytest.raises(NotPermitted, match="the run's user alone"):
            gateway.approve(held.approval_id, by=other)
    assert cli("approve", held.approval_id, "--as", "cust-7").exit_code == 0
    assert refund(gateway, "cust-7").status == "done"
    gateway.reject(refund(gateway, "cust-7").approval_id, by="root")
    assert refund(gateway, "cust-7").reason == "approval_rejected"


def test_a_users_id_stays_out_of_the_records_that_cannot_be_erased(bank, in_store):
    gateway = bank(asks("user"))
    gateway.approve(refund(gateway, "cust-7").approval_id, by="cust-7")
    gateway.grant("teller", "bank.sms", user="cust-7", **GRANT)
    assert "cust-7" not in str(in_store("SELECT body FROM records"))


def test_a_run_with_no_user_has_only_the_other_approvers(bank):
    assert "has no user" in refund(bank(asks("user")), None).message
    gateway = bank(asks("user, security"))
    assert gateway.approval(refund(gateway, None).approval_id).approvers == [["security"]]


@pytest.mark.parametrize("user", ["alice", "Alice", {"id": "u-1", "email": "alice"}, "root"])
def test_nobody_approves_a_call_that_was_made_for_them(bank, user):
    gateway = bank(asks("payments, security"))
    held = refund(gateway, user)
    with pytest.raises(NotPermitted, match="made for them"):
        gateway.approve(held.approval_id, by="root" if user == "root" else "alice")
    gateway.approve(held.approval_id, by="bob")
    assert refund(gateway, user).status == "done"


def test_the_user_gives_only_their_own_part_of_two_approvals(bank):
    gateway = bank(asks("user", "payments"))
    held = refund(gateway, "alice")
    assert gateway.approve(held.approval_id, by="alice").state == "pending"
    assert gateway.approve(held.approval_id, by="root").state == "approved"


def test_a_group_named_user_makes_the_rule_fail_to_load(open_gateway):
    with pytest.raises(ProjectError, match="Rename the person or the group"):
        open_gateway(bank_project(asks("user")).replace("[security]", "[user]"))


def test_an_owner_named_user_is_not_the_runs_user(open_gateway):
    project = bank_project("policies: [{effect: ask, operation: bank.refund}]")
    gateway = open_gateway(project.replace("payments", "user"))
    with pytest.raises(NotPermitted):
        gateway.approve(refund(gateway, "cust-7").approval_id, by="cust-7")


def test_an_always_is_for_its_own_user(bank):
    gateway = bank(asks("user"))
    gateway.approve(refund(gateway, "ann").approval_id, by="ann", always=True)
    statuses = [refund(gateway, user).status for user in ("ann", "ann", "ben")]
    assert statuses == ["done", "done", "pending"]
    assert [grant.user for grant in gateway.grants()] == ["ann"]


def test_the_users_answer_arrives_by_their_own_key_or_their_host_and_never_by_the_agent(
    bank, folder
):
    bank(asks("user"))
    with serving(folder) as server, Gateway.connect(server.url, server.key("host")) as host:
        run = host.run("teller", user="bob")
        id = run.call("bank.refund", {"amount": 1}).approval_id

        def approve(key, **body):
            return server.post(f"/api/v1/approvals/{id}/approve", key, body).status_code

        def state(key):
            return server.get(f"/api/v1/approvals/{id}/state", key).status_code

        agent, others = server.key("agent", "teller"), host.run("teller", user="ann")
        assert [state(key) for key in (host.run_key(run), host.run_key(others), agent)] == [
            200,
            404,
            404,
        ]
        assert [approve(key, by="bob") for key in (agent, host.run_key(run))] == [403, 403]
        assert approve(server.key("person", "alice")) == 403
        assert approve(server.key("person", "bob")) == 200
        assert host.approve(refund(host, "ann").approval_id, by="ann").user.id == "ann"


def test_a_webhook_names_the_user(bank, in_store):
    hook = "approvals: {webhooks: [{url: 'http://127.0.0.1:1/', approvers: [user]}]}"
    refund(bank(asks("user"), hook), "ann")
    ((body,),) = in_store("SELECT body FROM deliveries")
    assert json.loads(body)["data"]["user"] == {"id": "ann", "groups": []}


@pytest.mark.databases
@pytest.mark.parametrize("limit", ["user", "run_id"])
def test_a_grant_for_one_user_or_run_gives_and_shows_nothing_to_others(bank, cli, folder, limit):
    gateway = bank("policies: []")
    runs = [gateway.run("teller", user=user) for user in ("ann", "ann", "ben", None)]
    terms = {"user": "ann"} if limit == "user" else {"run_id": runs[0].id}
    gateway.grant("teller", "bank.balance", **terms, **GRANT)
    expected = [True, limit == "user", False, False]
    outcomes = [run.call("bank.balance") for run in runs]
    assert [each.status == "done" for each in outcomes] == expected
    assert [bool(run.offers()) for run in runs] == expected
    assert "ann" not in outcomes[2].message
    assert json.loads(cli("backtest", folder, "--json").stdout)["changed"] == []
    (route,) = (
        r
        for r in json.loads(cli("who-can", "bank.balance", "--json").stdout)["routes"]
        if r["via"] == "grant"
    )
    assert (route["example"] or {"user": {}})["user"].get("id") == terms.get("user")


def test_a_grant_that_could_never_be_used_is_refused(bank):
    gateway = bank("policies: []")
    run, closed = gateway.run("other", user="ann"), gateway.run("teller")
    gateway.close_run(closed.id)
    with pytest.raises(NotFound):
        gateway.grant("teller", "bank.sms", run_id="run_0", **GRANT)
    for agent, terms in [
        ("teller", {"run_id": run.id}),
        ("other", {"run_id": run.id, "user": "ben"}),
        ("teller", {"user": ""}),
        ("teller", {"run_id": closed.id}),
    ]:
        with pytest.raises(Misuse):
            gateway.grant(agent, "bank.sms", **terms, **GRANT)


def test_the_narrowest_grant_is_for_the_denied_calls_user(bank, cli):
    gateway = bank("policies: []")
    denied = refund(gateway, "ann").request_id
    assert "--user ann" in cli("grant", "--from", denied).output
    gateway.grant(**vars(gateway.propose_grant(denied)), **GRANT)
    assert [refund(gateway, user).status for user in ("ben", "ann")] == ["denied", "done"]
