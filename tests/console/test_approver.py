"""What the console tells an approver, and what its forms do when they are sent again."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from reachgate.admin import health, submissions
from reachgate.admin.review import actions
from reachgate.project.project import Project
from tests.console.desk import FUNCTIONS, PROJECT, link_for, links_in, text_of
from tests.http.servers import Scripted, reply
from tests.support import eventually

NONCE = "n" * 22
GRANT = {"duration": "3600", "uses": "1", "reason": "once"}
TWO_PEOPLE = PROJECT.replace("carol: {}", "carol: {}\n  amy: {groups: [payments]}").replace(
    "    - {effect: allow, operation: notes.read}\n",
    "    - {effect: ask, operation: notes.read, approvers: [payments]}\n"
    "    - {effect: ask, operation: notes.read, approvers: [support]}\n",
)


def hold(server, amount=500, **options):
    return server.gateway.run("helper", **options).call("bank.refund", {"amount": amount})


def buttons(response):
    found = re.findall(r"<button[^>]*>([^<]*)", response.text.partition("<main")[2])
    return [name for name in found if not name.startswith("Always")]


def landing(person, response):
    assert response.status_code == 303, text_of(response)
    return text_of(person.http.get(response.headers["location"]))


@pytest.mark.databases()
def test_a_form_sent_to_two_servers_at_once_acts_once(serve, clock):
    servers = serve(clock=clock), serve(clock=clock)
    gateway, people = servers[0].gateway, [server.person() for server in servers]
    refused = gateway.run("helper").call("bank.balance", {"customer": "c-2"})
    link = link_for(servers[0], "alice").partition("link=")[2]

    def at_once(send):
        with ThreadPoolExecutor(4) as pool:
            answers = list(pool.map(send, people * 2))
        assert {answer.status_code for answer in answers} == {303}
        assert len({answer.headers["set-cookie"] for answer in answers}) == 1

    def sign_in(person, nonce=NONCE):
        return person.http.post("/console/sign-in", data={"link": link, "nonce": nonce})

    def give(person, nonce=NONCE, **changes):
        return person.post(f"/calls/{refused.request_id}/grant", nonce=nonce, **GRANT | changes)

    at_once(sign_in)
    for nonce in ("", "o" * 22):
        assert sign_in(servers[1].person(), nonce).status_code == 403
    for _ in range(2):  # A form that failed can be sent again.
        assert give(people[0], reason=" \u3000\u200b").status_code == 422
    at_once(give)
    assert len(gateway.grants()) == 1
    clock.advance(minutes=5)
    assert "Nothing was done again" in landing(people[1], give(people[1]))
    assert "The grant is in force" in landing(people[1], give(people[1], "another page"))
    assert len(gateway.grants()) == 2
    people[0].post("/sign-out")
    assert sign_in(people[0]).status_code == 403


def test_a_form_whose_first_sending_never_ended_is_not_run_again(serve, clock):
    server = serve(clock=clock)
    assert submissions.claim(server.actor, "form") is None
    clock.advance(minutes=1)
    assert submissions.claim(server.actor, "form") == (None, True)


def test_banners_and_suspensions_say_what_is_so(serve):
    server = serve()
    gateway, bob, root = server.gateway, server.person("bob"), server.person("root")
    assert "Suspended" not in bob.read("/agents/helper", done="suspended")
    assert bob.post("/agents/helper/suspend", reason="  ").status_code == 422
    sent = bob.post("/agents/helper/suspend", reason="It loops.")
    assert "from now on" not in bob.read("/grants")
    assert "from now on" in landing(bob, sent)
    assert "from now on" not in bob.read("/agents/helper")

    for _ in range(6):
        gateway.suspend("run", gateway.run("助手").id, by="root")
    gateway.suspend("everything", by="root")
    resumed = bob.post("/resume", scope="agent", target="helper")
    assert "is still suspended" in landing(bob, resumed)
    for path in ("", "/agents", "/agents/helper", "/registry"):
        assert "Everything is suspended." in root.read(path) and "Active" not in root.read(path)
    assert len(re.findall(r"Run run_\w+ is suspended", root.read())) == 6


def test_26_requests_take_26_answers_and_an_emptied_page_leads_back(serve):
    server = serve()
    ids = [hold(server, 101 + number).approval_id for number in range(26)]
    alice, bob = server.person("alice"), server.person("bob")
    assert "Needs me (0) Needs others (26)" in bob.read("/approvals")
    assert "Nothing needs you" in bob.read("/approvals", **{"for": "me"})
    [older] = links_in(alice.get("/approvals"), "before=")
    path = f"/approvals/{ids[0]}"
    for number in range(26):
        sent = alice.post(f"{path}/{'reject' if number % 2 else 'approve'}")
        path = sent.headers["location"].removeprefix("/console")
        if number == 0:
            assert "Needs me (25)" in landing(alice, alice.get(older))
    assert not server.gateway.approvals() and "Nothing needs you" in landing(alice, sent)

    assert "Nothing was done again" in landing(alice, alice.post(f"/approvals/{ids[0]}/approve"))


def test_each_person_is_offered_what_they_can_do_and_told_why_not(serve):
    server = serve(TWO_PEOPLE)
    alice, amy, bob, root = map(server.person, ("alice", "amy", "bob", "root"))
    own = f"/approvals/{hold(server, user='alice').approval_id}"
    assert buttons(alice.get(own)) == [] and "was made for you" in alice.read(own)
    assert 'class="count"' not in alice.get(own).text and 'class="count"' in amy.get(own).text
    assert buttons(bob.get(own)) == [] and "not one of its approvers" in bob.read(own)
    roots = f"/approvals/{hold(server, user='root').approval_id}"
    assert buttons(root.get(roots)) == ["Reject"]

    both = (
        f"/approvals/{server.gateway.run('helper').call('notes.read', {'name': 'a'}).approval_id}"
    )
    assert "Needs payments Needs support" in alice.read(both)
    assert "still needed" in landing(alice, alice.post(f"{both}/approve"))
    assert "Approved by alice Needs support You have approved it" in alice.read(both)
    assert buttons(alice.get(both)) == ["Withdraw and reject"]
    assert buttons(amy.get(both)) == ["Reject"] and "already given" in amy.read(both)
    assert buttons(bob.get(both)) == ["Reject", "Approve"]


def test_someone_who_owns_nothing_sees_only_their_own_requests(serve):
    server = serve(PROJECT.replace("otherwise: ask", "otherwise: ask, approvers: [user]"))
    path, carol = f"/approvals/{hold(server, user='carol').approval_id}", server.person("carol")
    assert carol.get().headers["location"] == "/console/approvals"
    menu = carol.get("/approvals").text.partition("<nav")[2].partition("</nav>")[0]
    assert re.findall('href="([^"]*)"', menu) == ["/console/approvals"]
    assert "Needs the run's user" in carol.read(path)
    assert "Approved." in landing(carol, carol.post(f"{path}/approve"))


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        (", otherwise: ask", "", "No rule allows it"),
        ("refund: {action: write}", "refund: {action: write, status: disabled}", "Disabled"),
        ("budget: 1000", "budget: 400", "Over a budget"),
    ],
)
def test_an_approver_is_warned_when_the_call_can_no_longer_run(serve, write, old, new, reason):
    server = serve()
    path, alice = f"/approvals/{hold(server).approval_id}", server.person("alice")
    assert "would be refused" not in alice.read(path)
    write(PROJECT.replace(old, new))
    server.gateway.reload()
    assert f"would be refused now: {reason}" in alice.read(path)
    assert "Approved, but" in landing(alice, alice.post(f"{path}/approve"))


def test_retries_are_folded_and_do_not_hide_what_came_before(serve):
    server = serve()
    run = server.gateway.run("helper")
    run.call("notes.read", {"name": "the cause"})
    for _ in range(14):
        held = run.call("bank.refund", {"amount": 500})
        run.call("bank.balance", {"customer": "c-2"})
    page = server.person("root").read(f"/approvals/{held.approval_id}")
    assert "the cause" in page and "bank.refund 14 times Held" in page
    assert "bank.balance 14 times Refused" in page


def test_a_grant_is_given_only_as_it_was_shown(serve):
    server = serve()
    refused = server.gateway.run("helper").call("bank.balance", {"customer": "c-2"})
    alice, path = server.person("alice"), f"/calls/{refused.request_id}/grant"
    form = {"duration": "900", "uses": "10", "reason": "my words"}
    for boxes in ({"free": "customer"}, {"shown": "customer"}, {"free": "customer", "update": "1"}):
        page = alice.post(path, **form, **boxes).text
        assert all(kept in page for kept in ('"900" selected', '"10" selected', '"my words"'))
        assert ("Nothing is granted yet" in page) == ("update" not in boxes)
    assert not server.gateway.grants()
    alice.post(path, **form, free="customer", shown="customer")
    assert server.gateway.run("helper").call("bank.balance", {"customer": "c-9"}).status == "done"


def test_each_tool_has_its_own_health_which_its_agents_owners_see(serve, monkeypatch):
    monkeypatch.setattr(health, "WAIT_SECONDS", 0.05)
    monkeypatch.setattr(health, "CACHE_SECONDS", 0.2)
    released = threading.Event()
    with Scripted() as api, Scripted() as slow:
        slow.answer = lambda _: released.wait(60) and reply()
        api.answer = lambda seen: reply(status=501 if seen.method == "HEAD" else 500)
        tools = "".join(
            f"---\ntool: {{name: {name}, owner: root, adapter: http, config: {{url: '{each.url}'}},"
            " operations: {get: {action: read, path: /a}}}\n"
            for name, each in (("api", api), ("slow", slow))
        )
        server = serve(PROJECT.replace("notes.read}\n", "[notes.read, api.get]}\n", 1) + tools)
        root, bob = server.person("root"), server.person("bob")
        try:
            eventually(lambda: "api Down the server answered 500" in root.read())
            assert "No answer yet from slow." in root.read()
            assert "slow http Owner: root Checking" in root.read("/registry")
            assert "api Down Your agents use it" in bob.read() and "slow" not in bob.read()
        finally:
            released.set()
        api.says(reply(status=404))
        eventually(lambda: "None is down" in root.read())


def test_owners_are_told_of_a_revision_and_of_its_shadows_warnings(serve, write, folder):
    text = "settings: {source: published}" + PROJECT
    server = serve(text)

    def publish(text, **how):
        write(text)
        candidate = Project.load(folder, FUNCTIONS)
        return actions.publish(server.actor, candidate, "bob", **how).publication.id

    first = publish(text)
    for by in ("alice", "root"):
        actions.approve(server.actor, first, by)
    alice, bob = server.person("alice"), server.person("bob")
    path = f"/revisions/{publish(text.replace('max: 100', 'max: 200'))}"
    for section in ("", "/approvals"):
        assert "1 revision waits for your review" in alice.read(section)
        assert "your review" not in bob.read(section)
    assert "It needs you. It needs 1 more approval." in alice.read("/revisions")
    assert "It needs 1 more approval. The next can come from" in bob.read(path)
    assert (buttons(alice.get(path)), buttons(bob.get(path))) == (["Reject", "Approve"], ["Reject"])

    path = f"/revisions/{publish(text.replace('max: 100', 'max: 10'), in_shadow=True)}"
    server.gateway.reload()
    hold(server, 50)
    server.gateway.run("helper").call("bank.wire")
    assert "It would block 1 of the 1 calls that passed" in bob.read(path)
    assert "does not register: bank.wire · helper (1 call)" in bob.read(path)
    assert "bank.wire" not in alice.read(path)


def test_who_can_warns_of_a_way_out_and_of_views(serve):
    text = PROJECT.replace("read: {action: read}", "read: {action: read, labels: [secret]}")
    text = text.replace(
        "[{effect: allow, operation: notes.read}]",
        "[{effect: allow, operation: [notes.read, mail.send]},"
        " {effect: allow, operation: db.query, resource: 'table:v'}]",
    )
    text += """---
tool:
  name: mail
  owner: carol
  adapter: python
  operations: {send: {action: write, parameters: {properties: {to: {type: string}}}}}
---
tool:
  name: db
  owner: root
  adapter: sql
  config: {url: 'sqlite:///no.db'}
  operations: {query: {}}
"""
    server = serve(text)
    root, carol = server.person("root"), server.person("carol")
    page = root.read("/reach/who", q="mail.send")
    assert "助手 can read secret through notes.read , and then call mail.send" in page
    assert "No rule confines to" in page
    assert "through an operation that others own" in carol.read("/reach/who", q="mail.send")
    assert "Possibly through a view" in root.read("/reach/who", q="table:payroll")
