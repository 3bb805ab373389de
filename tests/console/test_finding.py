"""Searching, counting, stepping through a run, causes of refusals, and history."""

import re

import pytest

from reachgate import ToolCall, Turn
from reachgate.admin import history, queries
from reachgate.admin.actor import Actor
from reachgate.admin.deployment import Deployment
from reachgate.admin.models import Search
from reachgate.base.values import leaves
from tests.console.desk import FUNCTIONS, PROJECT, links_in, text_of
from tests.store.test_released import known  # noqa: F401

PRIVATE = """
---
tool:
  name: vault
  owner: root
  adapter: python
  redact: [email]
  operations: {open: {action: write, secret: [pin], resources: ["safe:{safe}"]}}
---
agent: {id: keeper, owner: root, policies: [{effect: ask, operation: vault.open}]}
"""
FOUND_BY = {
    "暴雨预警：您的订单可能延误。 555-0142": [
        "暴雨预警",
        "预警",
        "555-0142",
        "5-01",
        "５５５-０１４２",
    ],
    "ПРИВЕТ Straße": ["привет", "STRASSE", "ß"],
    "İSTANBUL ΟΔΟΣ": ["istanbul", "οδος"],
    "Cafe\u0301 menu": ["CAFÉ"],
    'say "100%" a_b!\\n': ['"100%"', "%", "a_b!\\n"],
    "nul\0after": ["after"],
}


def ids_in(response, prefix="req"):
    return [link.rpartition("/")[2] for link in links_in(response, rf"^/\w+/{prefix}_\w+$")]


def total_in(response):
    found = re.search(r"([\d,]+) in all", text_of(response))
    return int(found[1].replace(",", "")) if found else 0


@pytest.mark.databases()
def test_pieces_of_values_and_whole_ids_are_found_and_nothing_hidden_is(open_gateway):
    functions = FUNCTIONS | {"vault.open": lambda safe, pin, to: "open"}
    gateway = open_gateway(PROJECT + PRIVATE, functions=functions)
    actor = Actor(Deployment.of(gateway.pipeline))

    def find(text):
        search = Search(text)
        return (
            [call.request_id for call in queries.find_calls(actor, search, 9).items],
            [run.id for run in queries.find_runs(actor, search, 9).items],
            [one.id for one in queries.find_approvals(actor, search, 9, held=True).items],
        )

    for note, pieces in FOUND_BY.items():
        held = gateway.run("helper").call("bank.refund", {"amount": 500, "note": note})
        expected = [held.request_id], [held.run_id], [held.approval_id]
        ids = held.request_id, held.run_id, held.approval_id, held.request_id.upper()
        for text in (*pieces, *ids):
            assert find(text) == expected, text

    run = gateway.run("keeper", user={"id": "U-77", "email": "Lei@Corp.example"})
    held = run.call("vault.open", {"safe": "Blue", "pin": "918273", "to": "li@secret.example"})
    for text in ("safe:blue", "u-77", "lei@corp", "VAULT.OPEN"):
        assert find(text) == ([held.request_id], [run.id], [held.approval_id]), text
    hidden = "918273", "li@secret", "secret.example"
    for text in (*hidden, "arguments", "approvers", "salt", "a%b", held.request_id[-8:]):
        assert find(text) == ([], [], []), text

    gateway.approve(held.approval_id, by="root")
    ran = run.call_approved(held.approval_id)
    assert find(held.approval_id)[0] == [ran.request_id, held.request_id]
    assert find("918273") == ([], [], [])
    gateway.erase(user="U-77", by="root", reason="Asked", confirm=True)
    assert find("safe:blue") == find("u-77") == ([], [], [])
    assert len(find("vault.open")[0]) == 2


@pytest.mark.databases()
def test_a_search_and_its_total_cover_only_what_the_person_sees(serve, clock):
    server = serve(clock=clock)
    run = server.gateway.run("helper", request="needle in the request")
    refunds = [run.call("bank.refund", {"amount": 1, "note": f"Needle {n}"}) for n in range(27)]
    read = run.call("notes.read", {"name": "needle"})
    other = server.gateway.run("助手").call("notes.read", {"name": "needle thread"})

    for name, seen in {"alice": refunds, "bob": [*refunds, read], "carol": []}.items():
        person = server.person(name)
        pages = [person.get("/calls?q=NEEDLE")]
        pages += map(person.get, links_in(pages[0], "before="))
        assert [id for page in pages for id in ids_in(page)] == [c.request_id for c in seen[::-1]]
        assert {total_in(page) for page in pages} == {len(seen)}
        for text in ("thread", other.request_id, other.run_id):
            assert total_in(person.get(f"/calls?q={text}")) == 0
            assert total_in(person.get(f"/runs?q={text}")) == 0
    assert "the text of needle" not in server.person("alice").get(f"/calls/{read.request_id}").text
    assert '"refunded": 1' in server.person("alice").read(f"/calls/{refunds[0].request_id}")


@pytest.mark.databases()
def test_every_count_is_the_traces_and_links_to_exactly_its_rows(serve, clock):
    server = serve(clock=clock)
    clock.advance(seconds=67.5)
    for minutes in (20 * 60, 120, 0.6, 30, 29.9):  # One is just before the last hour, one just in.
        run = server.gateway.run("helper")
        for arguments in ({"customer": "c-1"}, {"customer": "c-2"}, {"customer": "c-3"}):
            run.call("bank.balance", arguments)
        run.call("bank.refund", {"amount": 500, "note": str(minutes)})
        clock.advance(minutes=minutes)
    bob = server.person("bob")
    assert "Calls 8 Allowed 2 Held 2 Refused 4" in bob.read(span="hour")
    assert "Calls 20 Allowed 5 Held 5 Refused 10" in bob.read(span="day")
    assert "4 refused" in bob.read()
    pages = [bob.get(path) for path in ("?span=hour", "/agents", "/agents/helper", "/runs")]

    clock.advance(minutes=5)
    server.gateway.run("helper").call("bank.balance", {"customer": "c-2"})
    for page in pages:
        links = re.findall(
            r'<a [^>]*href="/console(/calls\?[^"]*)"[^>]*>(.*?)</a>', page.text, re.S
        )
        counted = 0
        for link, label in links:
            is_bar = "<title>" in label
            words = re.sub(r"<[^>]*>", " ", label.partition("</title>")[0])
            numbers = re.findall(r"(\d+) (?:allowed|held|refused)" if is_bar else r" ?(\d+)", words)
            if number := sum(map(int, numbers if is_bar else numbers[:1])):
                listed = bob.get(link.replace("&amp;", "&"))
                assert total_in(listed) == len(ids_in(listed)) == number, label
                counted += 1
        assert counted >= 3

    for path, total in {"/calls?": 8, "/runs?": 2, "/approvals?": 2}.items():
        listed = bob.get(f"{path}since=2027-01-05T08:01:30&until=2027-01-05T09:00")
        assert len(ids_in(listed, "[a-z]+")) == total, path
    assert bob.get("/calls?since=yesterday-ish").status_code == 422


@pytest.mark.databases()
def test_calls_that_the_released_version_stored_are_found(open_gateway, known):  # noqa: F811
    actor = Actor(Deployment.of(open_gateway().pipeline))
    for call in known["trace"]:
        for value in leaves(call["arguments"]):
            found = queries.find_calls(actor, Search(value.upper()), 100).items
            assert call["request_id"] in [each.request_id for each in found], value
    assert known["run"] in [run.id for run in queries.find_runs(actor, Search("LI@"), 9).items]
    answered = queries.find_approvals(actor, Search(), 99, held=False).total
    assert queries.find_approvals(actor, Search("SHOP."), 99, held=False).total == answered > 0
    types = {act.type for act in history.find_acts(actor, Search(), 99).items}
    assert {"suspension.started", "grant.revoked", "approval.approved"} <= types
    for run_id in known["replays"]:
        root = queries.root_run(actor, run_id)
        steps = list(queries.replay(actor, root))
        refused = [step.position for step in steps if step.status == "denied"]
        assert queries.outline_of(actor, root) == ([step.position for step in steps], refused)


TEAM = """
people: {root: {admin: true}}
---
tool:
  name: notes
  owner: root
  adapter: python
  operations:
    read: {action: read}
---
tool:
  name: bank
  owner: root
  adapter: python
  operations:
    balance:
      action: read
      rate_limit: 1/hour
---
agent:
  id: front
  policies:
    - {effect: allow, operation: [agents.ask, agents.read_output, bank.balance]}
    - {effect: allow, operation: notes.read, constraints: {name: [open, denied]}}
    - {effect: deny, operation: notes.read, constraints: {name: denied}}
  limits:
    - {operation: notes.read, rate: 1/hour}
---
agent:
  id: expert
  model: host:script
  shares_with: [expert]
  policies: [{effect: allow, operation: notes.read}]
"""


def line_of(text):
    return f"reachgate.yaml:{TEAM[: TEAM.index(text)].count(chr(10)) + 1}"


def test_a_refusal_shows_what_refused_it_and_no_unrelated_allow(serve, write):
    async def script(prompt):
        names = () if prompt.rounds else ("other", "denied", "open", "open")
        return Turn("done", [ToolCall(None, "notes.read", {"name": name}) for name in names])

    server = serve(TEAM)
    server.gateway.add_model("script", script)
    run, root = server.gateway.run("front"), server.person("root")
    run.call("agents.ask", {"agent": "expert", "task": "Read."})
    run.call("agents.read_output", {"agent": "expert"})
    for arguments in ({"customer": "c"}, {"customer": "c"}, {}):
        run.call("bank.balance", arguments)
    write("\n\n" + TEAM.replace("1/hour", "9/hour"))
    server.gateway.reload()

    pages = [root.read(f"/calls/{id}") for id in ids_in(root.get("/calls?verdict=deny"))]
    shown = [
        page.partition("Decision")[2].partition("What the agent was told")[0] for page in pages
    ]
    for words, start in {
        "No rule of front allows this call. It asked": "{effect: allow, operation: notes.read, con",
        "A rule of front . It asked": "{effect: deny",
        "A limit of front . It asked": "{operation: notes.read, rate",
        "expert does not name front in shares_with": "shares_with",
        "which all agents share": "rate_limit",
    }.items():
        [text] = [text for text in shown if words in text]
        assert re.findall(r"reachgate.yaml:\d+", text) == [line_of(start)], words
    [invalid] = [text for text in shown if "Invalid arguments" in text]
    assert "effect" not in invalid


@pytest.mark.databases()
def test_history_says_who_did_what_and_why_to_those_concerned(serve, clock, monkeypatch):
    server = serve(clock=clock)
    gateway = server.gateway
    held = gateway.run("helper").call("bank.refund", {"amount": 500})
    gateway.reject(held.approval_id, by="alice", reason="Too much")
    grant = gateway.grant("helper", "bank.balance", duration="1h", by="alice", reason="Audit")
    gateway.revoke(grant.id, by="root")
    clock.advance(hours=1)
    for agent in ("helper", "助手"):
        gateway.suspend("agent", agent, by="root", reason=f"暴雨 {agent}")
    gateway.lift("agent", "helper", by="bob")
    root, alice, bob = map(server.person, ("root", "alice", "bob"))

    assert re.search(
        "bob Resumed Agent helper .* root Suspended Agent helper 暴雨 helper Jan 4, 2027 11:00.*"
        "root Revoked a grant .* alice Gave a grant .* Audit .* alice Rejected a call .* Too much",
        bob.read("/history"),
    )
    for person, query, total in [
        (root, "topic=suspensions", 3),
        (bob, "topic=suspensions", 2),
        (alice, "topic=suspensions", 0),
        (alice, "topic=grants", 2),
        (alice, "topic=access", 1),
        (root, "q=暴雨", 2),
        (root, f"q={grant.id}", 2),
        (root, "by=ALICE&topic=grants", 1),
        (root, "agent=helper", 5),
        (root, "until=2027-01-04T10:30", 3),
    ]:
        page = person.get(f"/history?{query}")
        assert total_in(page) == page.text.count('<td class="lead">') == total, query

    whole = history.find_acts(server.actor, Search(agent_id="helper"), 9).items
    monkeypatch.setattr(history, "MAX_READ", 4)
    paged, before = [], "0"
    while before:
        page = history.find_acts(server.actor, Search(agent_id="helper"), 2, int(before))
        paged, before = paged + page.items, page.older
        assert not page.is_exact
    assert paged == whole
