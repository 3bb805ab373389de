import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import pytest
from sqlalchemy import func, select

from reachgate.audit import timeline
from reachgate.audit.retention import is_sampled, prune
from reachgate.gateway.run import Run
from reachgate.gateway.runs import caller_of, open_child
from reachgate.store import schema
from tests.support import ROOT, eventually, stored_bytes

ALL = "{effect: allow, operation: '*'}"
ASK = "{effect: ask, operation: bank.refund}"
MARKUP = '<img src=x onerror=alert(1)></dd><script>"中文"</script>\u202e\x1b[2J'


@pytest.fixture
def gateway(shop, open_gateway, functions, clock):
    shop(ALL, ASK, more=f"agent: {{id: other, policies: [{ALL}]}}")
    return open_gateway(functions=functions, clock=clock)


@pytest.fixture
def run(gateway):
    run = gateway.run("helper", request=f"退款 {MARKUP}")
    run.add_event({"text": "Looking.", "reasoning": "Hm."}, tokens=12)
    read = run.call("bank.statement")
    store = gateway.pipeline.store
    child = store.write(lambda tx: open_child(tx, run.id, "other", read.request_id, asked=True))
    Run(gateway.pipeline, caller_of(child), child.id).call("mail.send", {"to": MARKUP})
    refund = "bank.refund", {"amount": 5, "pin": "canary-pin"}
    gateway.approve(run.call(*refund).approval_id, by="bob", reason="fine")
    run.call(*refund)
    run.add_request("Thanks")
    run.call(MARKUP)
    return run


def test_the_timeline_crosses_agents_and_runs_no_tool(run, report, functions):
    functions.clear()

    steps = report("replay", run.id)["steps"]

    assert [(s["kind"], s["agent_id"], s["depth"], s["status"]) for s in steps] == [
        ("user", "helper", 0, None),
        ("model", "helper", 0, None),
        ("call", "helper", 0, "done"),
        ("run", "other", 1, None),
        ("call", "other", 1, "done"),
        ("call", "helper", 0, "pending"),
        ("approval", "helper", 0, "approved"),
        ("call", "helper", 0, "done"),
        ("user", "helper", 0, None),
        ("call", "helper", 0, "denied"),
    ]
    read = steps[2]["parts"]
    assert re.fullmatch(r"allow by helper#1 at reachgate.yaml:\d+", read["decision"])
    assert read["revision"] == steps[2]["call"]["revision"]
    assert (read["result"]["balance"], read["labels"]) == ("canary-4711", "pii")
    assert steps[7]["parts"]["arguments"] == {"amount": 5, "pin": "***"}
    assert report("replay", steps[4]["request_id"])["steps"] == steps


@pytest.mark.databases()
def test_a_timeline_is_paged(run, gateway):
    with gateway.pipeline.store.read() as tx:
        root, paged = timeline.root_run(tx, run.id), []
        while page := list(
            timeline.steps(tx, root, after=paged[-1].position if paged else 0, limit=2)
        ):
            paged += page

        assert [s.position for s in paged] == [s.position for s in timeline.steps(tx, root)]


def test_stepping_and_the_terminal(run, cli):
    whole, stepped = cli("replay", run.id), cli("replay", run.id, "--step", input="\nq\n")

    assert "bob approved" in whole.stdout
    assert not {"\x1b", "\u202e"} & set(whole.stdout)
    assert "Looking." in stepped.stdout
    assert "bank.statement" not in stepped.stdout
    assert "no run or call" in cli("replay", "run_0").stderr


def test_the_page_stands_alone_and_text_stays_text(run, cli, tmp_path):
    cli("replay", run.id, "--html", tmp_path / "incident.html")
    page, tags, words = (tmp_path / "incident.html").read_text("utf-8"), [], []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = words.append

    parser.feed(page)

    assert not {"script", "img", "link"} & {tag for tag, _ in tags}
    assert all(attributes.get("href", "#")[0] == "#" for _, attributes in tags)
    assert '退款 <img src=x onerror=alert(1)></dd><script>"中文"</script>\\u202e\\x1b[2J' in words
    assert "canary-pin" not in page


@pytest.mark.databases()
def test_old_payloads_are_replaced_by_a_summary(run, gateway, clock, cli, folder):
    store, policy = gateway.pipeline.store, gateway.project.policy
    clock.advance(days=6)
    gateway.run("helper").call("mail.contacts")
    assert prune(store, policy).expired == 0
    clock.advance(days=2)

    assert [prune(store, policy).expired for _ in range(2)] == [4, 0]

    gateway.close()
    said = cli("replay", run.id).stdout
    assert "an object with 2 fields (balance and account), 42 bytes; expired" in said
    assert '{"amount": 5' in said
    assert b"canary-4711" not in stored_bytes(folder)
    assert b"ann@corp.example" in stored_bytes(folder)
    assert cli("verify").exit_code == 0


@pytest.mark.databases()
def test_sampling_keeps_every_run_with_a_refusal_or_an_approval(
    shop, open_gateway, functions, clock, cli
):
    shop(ALL, ASK, agent="trace: {sample: 0}", more=f"agent: {{id: other, policies: [{ALL}]}}")
    gateway = open_gateway(functions=functions, clock=clock)
    runs = dull, refused, held, _, closed = [
        gateway.run(id) for id in ("helper", "helper", "helper", "other", "helper")
    ]
    for run in runs:
        run.call("bank.statement")
    refused.call("sms.send")
    held.call("bank.refund", {"amount": 1})
    gateway.close_run(closed.id)
    store, policy = gateway.pipeline.store, gateway.project.policy

    assert prune(store, policy).unsampled == 1
    clock.advance(minutes=31)
    assert prune(store, policy).unsampled == 1

    kept = ["canary" in cli("replay", run.id).stdout for run in runs]
    assert kept == [False, True, True, True, False]
    assert "not sampled" in cli("replay", dull.id).stdout
    assert 80 < sum(is_sampled(f"run_{n}", 0.1) for n in range(1000)) < 120


@pytest.mark.databases()
def test_pruning_clears_unused_rows_and_frees_no_limit(
    shop, open_gateway, functions, clock, monkeypatch
):
    monkeypatch.setattr("reachgate.store.pruning.AT_ONCE", 1)
    shop(ALL, agent="limits: [{rate: 9/minute}, {budget: 9/day}, {budget: 3/month}, {rate: 1/run}]")
    gateway = open_gateway(functions=functions, clock=clock)
    idle, closed = gateway.run("helper"), gateway.run("helper")
    for run in (idle, closed):
        run.call("mail.contacts", idempotency_key="k")
    gateway.close_run(closed.id)
    clock.advance(days=9)

    prune(gateway.pipeline.store, gateway.project.policy)

    with gateway.pipeline.store.read() as tx:
        counted = (
            select(func.count()).select_from(t)
            for t in (schema.hits, schema.repeats, schema.counters)
        )
        assert [tx.rows(query)[0][0] for query in counted] == [0, 0, 2]
    assert idle.call("mail.contacts").reason == "rate_limited"
    reasons = [gateway.run("helper").call("mail.contacts").reason for _ in range(2)]
    assert reasons == ["allowed", "budget_exhausted"]


def test_the_server_prunes_by_itself(shop, folder, functions, cli, monkeypatch):
    from tests.server.serving import serving

    monkeypatch.setattr("reachgate.admin.periodic_pruning.FIRST_SECONDS", 0)
    monkeypatch.setattr("reachgate.admin.periodic_pruning.EVERY_SECONDS", 0.05)
    shop(ALL, settings="{payload_retention: 1ms}")

    with serving(folder, functions=functions) as server:
        run = server.gateway.run("helper")
        run.call("bank.statement")

        eventually(lambda: "; expired" in cli("replay", run.id).stdout)


def test_the_walk_through_the_support_example(folder, cli, report):
    shutil.copytree(
        ROOT / "examples/support", folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*")
    )
    run_id = subprocess.check_output([sys.executable, folder / "incident.py"], text=True).strip()
    calls = [step for step in report("replay", run_id)["steps"] if step["call"]]
    assert [step["title"] for step in calls] == [
        "orders.get_order",
        "weather.get_forecast",
        "sms.send",
    ]

    rule = "    - {effect: allow, operation: sms.send, constraints: {to: {from: [request]}}}"
    rules = folder / "agents/support.yaml"
    rules.write_text(re.sub(r".*sms\.send.*", rule, rules.read_text("utf-8")), "utf-8")

    assert [c["request_id"] for c in report("backtest")["changed"]] == [calls[2]["request_id"]]
    assert report("diff")["direction"] == "narrows"
    assert cli("test").exit_code == cli("matrix", "--strict").exit_code == 0
