"""Which messages are sent and when, to receivers on loopback."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from reachgate.gateway.runtime import dispatcher
from reachgate.policy.declarations.webhooks import WebhookSpec
from reachgate.store.tables import deliveries
from tests.gateway.conftest import bank, bank_project, effects  # noqa: F401
from tests.http.servers import Scripted, reply
from tests.server.serving import serving
from tests.support import eventually, free_port

ASK = "policies: [{effect: ask, operation: bank.refund}]"
FUNCTIONS = {"bank.refund": lambda amount: amount}


@pytest.fixture
def hooks(monkeypatch):
    monkeypatch.setattr(dispatcher, "_LAST_WAIT_SECONDS", 0)  # The injected clock stands still.
    with Scripted() as server:
        yield server


@pytest.fixture
def start(bank, hooks):  # noqa: F811
    """start(path="keys", …) opens a gateway with a webhook for each path."""
    return lambda **webhooks: bank(ASK, settings(hooks, **webhooks))


def settings(hooks, **webhooks):
    listed = ", ".join(f"{{url: '{hooks.url}/{path}', {keys}}}" for path, keys in webhooks.items())
    return f"approvals: {{webhooks: [{listed}]}}"


def hold(run, *amounts):
    return [run.call("bank.refund", {"amount": amount}).approval_id for amount in amounts]


def heard(hooks, path):
    return [(s.json["data"]["id"], s.json["type"]) for s in hooks.seen if s.path == f"/{path}"]


@pytest.mark.databases
def test_each_ending_is_reported_once_across_gateways(start, hooks, clock):
    webhooks = {"all": "events: all", "old": "", "some": "events: approval.rejected"}
    webhooks["others"] = "events: all, approvers: security"
    with start(**webhooks) as gateway:
        run, closing = gateway.run("teller"), gateway.run("teller")
        used, rejected, ignored, unused = hold(run, 1, 2, 3, 4)
        (withdrawn,) = hold(closing, 5)
        gateway.approve(used, by="alice")
        gateway.approve(unused, by="alice")
        gateway.reject(rejected, by="alice", reason="Too much.")
        gateway.close_run(closing.id)
        assert run.call("bank.refund", {"amount": 1}).status == "done"
    clock.advance(days=1, seconds=1)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda gateway: gateway.close(), [start(**webhooks) for _ in range(3)]))

    endings = {used: "approved", rejected: "rejected", ignored: "expired", withdrawn: "withdrawn"}
    for id, types in (endings | {unused: "approved expired"}).items():
        expected = [f"approval.{type}" for type in ("requested", *types.split())]
        assert [type for each, type in heard(hooks, "all") if each == id] == expected
    assert [type for _, type in heard(hooks, "old")] == ["approval.requested"] * 5
    assert (heard(hooks, "some"), heard(hooks, "others")) == ([(rejected, "approval.rejected")], [])
    (data,) = (seen.json["data"] for seen in hooks.seen if seen.path == "/some")
    assert (data["state"], data["rejected_by"], data["reason"]) == (
        "rejected",
        "alice",
        "Too much.",
    )


def test_the_command_line_reports_an_answer_with_no_gateway_running(open_gateway, hooks, cli):
    project = bank_project(ASK, settings(hooks, a="events: all"))
    with open_gateway(project, functions=FUNCTIONS) as gateway:
        (id,) = hold(gateway.run("teller"), 1)
    assert cli("approve", id, "--as", "alice").exit_code == 0
    assert heard(hooks, "a") == [(id, "approval.requested"), (id, "approval.approved")]


@pytest.mark.databases
def test_an_answer_never_overtakes_its_request(start, hooks, clock):
    hooks.says(reply(status=503), reply())
    with start(a="events: all") as gateway:
        (id,) = hold(gateway.run("teller"), 1)
        gateway.approve(id, by="alice")
    clock.advance(seconds=2)
    start(a="events: all").close()
    assert [type[9:] for _, type in heard(hooks, "a")] == ["requested", "requested", "approved"]


@pytest.mark.databases
@pytest.mark.parametrize(
    ("format", "sent"),
    [("slack", [1, 2, 3]), ("feishu", [5, 10, 15]), ("dingtalk", [20, 20, 25]), ("json", [25] * 3)],
)
def test_all_gateways_together_keep_to_a_rate_limit(bank, clock, format, sent):  # noqa: F811
    store, rates = bank().pipeline.store, {"hook": WebhookSpec(url="x", format=format).rates}

    def queue(tx):
        for _ in range(25):
            deliveries.add(tx, "hook", {"data": {}}, tx.now + deliveries.TRIED_FOR)

    def claim():
        return store.write(lambda tx: deliveries.claim(tx, rates, 45)).deliveries

    store.write(queue)
    totals = [0]
    for seconds in 1, 59, 0:
        totals.append(totals[-1])
        while claimed := claim():
            assert format == "json" or (len(claimed), claim()) == (1, [])
            totals[-1] += len(claimed)
            for each in claimed:
                store.write(
                    lambda tx, d=each: deliveries.record_attempt(tx, d, None, 0, is_final=False)
                )
        clock.advance(seconds=seconds)
    assert totals[1:] == sent


def test_retry_after_pauses_the_whole_webhook(start, hooks, clock):
    hooks.says(reply(status=429, Retry_After="30"), reply())
    for amount, seconds, total in [(1, 29, 1), (2, 1, 1), (3, 0, 4)]:
        with start(a="") as gateway:
            hold(gateway.run("teller"), amount)
        assert len(hooks.seen) == total
        clock.advance(seconds=seconds)


def test_a_slow_webhook_holds_up_no_other(start, hooks):
    released = threading.Event()
    hooks.answer = lambda seen: (seen.path == "/fast" or released.wait(60)) and reply()
    run = start(slow="", fast="").run("teller")
    for amount in 1, 2:
        hold(run, amount)
        eventually(lambda amount=amount: len(heard(hooks, "fast")) == amount)
    released.set()


def test_a_final_error_is_logged_counted_and_shown_by_doctor(folder, write, hooks, cli, caplog):
    hooks.answer = lambda seen: (
        reply(b"channel_is_archived", 410) if seen.path == "/gone" else reply(status=503)
    )
    write(bank_project(ASK, settings(hooks, gone="format: slack", down="")))
    with serving(folder, functions=FUNCTIONS) as server:
        hold(server.gateway.run("teller"), 1)
        key = server.key("metrics")
        dropped = 'reachgate_webhook_messages_dropped_total{webhook="approvals.webhooks[0]"} 1.0'
        eventually(lambda: dropped in server.get("/metrics", key).text)
        lines = server.get("/metrics", key).text.splitlines()
    assert "reachgate_approvals_waiting 1.0" in lines
    for number in 0, 1:
        series = f'reachgate_webhook_messages_undelivered{{webhook="approvals.webhooks[{number}]"}}'
        assert f"{series} {number}.0" in lines
    cause = "HTTP 410: channel_is_archived"
    assert f"webhooks[0] (slack) was not delivered, and is given up: {cause}" in caplog.text

    gone, down = webhook_checks(cli)
    assert (gone["status"], down["status"]) == ("failed", "failed")
    assert cause in gone["message"]
    assert "Not delivered yet: 1 message." in down["message"]

    hooks.says(reply())
    assert [check["status"] for check in webhook_checks(cli, "--test-webhooks")] == ["ok", "ok"]
    assert [check["status"] for check in webhook_checks(cli)] == ["ok", "ok"]


def webhook_checks(cli, *options):
    symptoms = json.loads(cli("doctor", "--json", *options).stdout)["symptoms"]
    return [symptom for symptom in symptoms if symptom["kind"] == "webhook"]


def test_doctor_posts_nothing_unless_asked_and_shows_no_address(write, hooks, cli, monkeypatch):
    monkeypatch.setenv("GOOD_WEBHOOK", f"{hooks.url}/canary-7f3a9c1e")
    monkeypatch.setenv("CLOSED_WEBHOOK", f"http://127.0.0.1:{free_port()}/canary-7f3a9c1e")
    urls = [f"${{env:{name}_WEBHOOK}}" for name in ("GOOD", "CLOSED", "UNSET")] + ["not a url"]
    webhooks = [{"url": url, "format": "dingtalk"} for url in urls]
    write(json.dumps({"settings": {"approvals": {"webhooks": webhooks}}}))

    checks = webhook_checks(cli)
    assert [check["status"] for check in checks] == ["ok", "failed", "failed", "failed"]
    assert "settings.server.url" in checks[0]["message"]
    assert "UNSET_WEBHOOK" in checks[2]["message"]
    assert ("canary" in str(checks), [seen.method for seen in hooks.seen]) == (False, ["HEAD"])

    hooks.says(reply({"errcode": 310000, "errmsg": "sign not match"}))
    assert "310000: sign not match" in webhook_checks(cli, "--test-webhooks")[0]["message"]
    assert "test message" in hooks.seen[-1].json["text"]["content"]


def test_two_entries_for_one_address_cannot_differ_in_what_they_show(write, cli):
    entries = ", ".join(f"{{url: 'https://a.example', arguments: {a}}}" for a in ("full", "hidden"))
    write(f"settings: {{approvals: {{webhooks: [{entries}]}}}}")
    checked = cli("check")
    assert (checked.exit_code, "An earlier webhook has this url" in checked.output) == (2, True)
