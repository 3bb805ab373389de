import pytest

from reachgate.adapters.base import Adapter
from reachgate.admin.review import actions
from reachgate.project.project import Project
from reachgate.store.tables import publications
from tests.console.desk import FUNCTIONS, PROJECT, SECTIONS, links_in, text_of
from tests.support import eventually, traced


@pytest.mark.databases()
def test_each_owner_sees_their_own_and_no_more(serve):
    server = serve()
    run = server.gateway.run("helper", request="customer-words")
    note = run.call("notes.read", {"name": "helper-note"})
    held = run.call("bank.refund", {"amount": 500, "note": "bank-note"})
    other = server.gateway.run("助手", request="other-words")
    other.call("notes.read", {"name": "other-note"})
    pages = [*SECTIONS, f"/approvals/{held.approval_id}", "/agents/helper", "/agents/助手"]
    pages += [
        f"/{kind}/{c['request_id']}" for kind in ("runs", "calls") for c in traced(server.gateway)
    ]
    words = {"customer-words", "helper-note", "bank-note", "other-words", "other-note"}

    def seen_by(name):
        person = server.person(name)
        responses = [person.get(page) for page in pages]
        assert {response.status_code for response in responses} <= {200, 303, 404}
        return {word for word in words for response in responses if word in response.text}

    assert seen_by("root") == words
    assert seen_by("bob") == {"customer-words", "helper-note", "bank-note"}
    assert seen_by("alice") == {"customer-words", "bank-note"}  # An approver reads the request.
    assert seen_by("carol") == set()
    assert "Calls 1 Allowed 0 Held 1" in server.person("alice").read()
    assert server.person("carol").get(f"/calls/{note.request_id}/grant").status_code == 404


def test_an_approver_changes_the_arguments_in_a_form(serve):
    server = serve()
    run, alice = server.gateway.run("helper"), server.person("alice")
    id = run.call("bank.refund", {"amount": 500, "note": "two\nlines"}).approval_id
    path = f"/approvals/{id}"

    def send(amount, version="0"):
        fields = {"argument.amount": amount, "argument.note": '"two\\nlines"', "version": version}
        return alice.post(f"{path}/approve", **fields)

    assert 'name="argument.amount" value="500"' in alice.get(f"{path}?edit=1").text
    assert "as a number" in text_of(send("fifty"))
    assert "edited since" in text_of(send("50", version="1"))
    assert send("50").status_code == 303
    assert "Before alice edited it amount 500" in alice.read(path)
    assert server.gateway.approval(id).arguments == {"amount": 50, "note": "two\nlines"}
    assert run.call_approved(id).result == {"refunded": 50}


def test_only_an_owner_decides(serve, clock):
    server = serve(clock=clock)
    gateway, run = server.gateway, server.gateway.run("helper")
    held = run.call("bank.refund", {"amount": 500})
    refused = run.call("bank.balance", {"customer": "c-2"})
    alice, bob, carol = map(server.person, ("alice", "bob", "carol"))
    grant = {"duration": "3600", "uses": "1", "reason": "once"}

    assert "Approve" not in bob.read(f"/approvals/{held.approval_id}").split()
    assert "Only payments or an admin" in bob.read(f"/calls/{refused.request_id}/grant")
    assert bob.post(f"/approvals/{held.approval_id}/approve").status_code == 403
    assert carol.post(f"/approvals/{held.approval_id}/reject").status_code == 404
    assert bob.post(f"/calls/{refused.request_id}/grant", **grant).status_code == 403
    assert alice.post("/agents/helper/suspend", reason="no").status_code == 403
    assert carol.post("/reach/try", agent="helper", operation="bank.refund").status_code == 403
    assert not gateway.grants() and not gateway.suspensions()

    alice.post(f"/approvals/{held.approval_id}/reject", reason="太多了\r\nAsk for less.")
    assert gateway.approval(held.approval_id).reason == "太多了\nAsk for less."
    assert "太多了" in run.call("bank.refund", {"amount": 500}).message
    alice.post(f"/calls/{refused.request_id}/grant", **grant)
    [given] = gateway.grants()
    assert carol.post(f"/grants/{given.id}/revoke").status_code == 404
    assert "Ends in 60 minutes 1 use left Given by alice: once" in bob.read("/agents/helper")
    alice.post(f"/grants/{given.id}/revoke")
    assert not gateway.grants()

    bob.post("/agents/helper/suspend", reason="It loops.")
    assert run.call("notes.read", {"name": "a"}).reason == "agent_suspended"
    assert "helper is suspended. By bob, just now . It loops." in bob.read()
    bob.post("/resume", scope="agent", target="helper")
    assert run.call("notes.read", {"name": "a"}).status == "done"


def test_empty_pages_say_what_to_do(serve):
    server = serve()
    for person in (server.person("root"), server.person("alice")):
        for section in ("", "/approvals", "/runs", "/calls", "/grants", "/revisions", "/reach/who"):
            assert 'class="empty"' in person.get(section).text
    assert "owner: carol" in server.person("carol").read("/agents")
    assert "reachgate publish --as root" in server.person("root").read("/revisions")


@pytest.mark.databases()
def test_the_overview_counts_calls_refusals_and_budgets(serve, clock):
    server = serve("settings: {timezone: Asia/Kolkata}" + PROJECT, clock=clock)
    run = server.gateway.run("helper")
    for hours in (48, 3, 0):
        run.call("bank.balance", {"customer": "c-2"})
        run.call("notes.read", {"name": "a"})
        clock.advance(hours=hours, seconds=1)
    root = server.person("root")
    for _ in range(7):
        run.call("bank.refund", {"amount": 100})
    assert "All have room" in root.read()
    run.call("bank.refund", {"amount": 100})

    page = root.read()
    assert "Calls 12 Allowed 10 Held 0 Refused 2" in page
    assert "Jan 6 18:00 9 allowed, 0 held, 1 refused" in page
    assert "helper 1 refused bank.balance · No rule allows it" in page
    assert "helper bank.refund 800 / 1,000" in page
    assert "Calls 10 " in root.read(span="hour") and "Calls 14 " in root.read(span="week")
    assert "12 calls 2 refused" in root.read("/agents")


def walk(person, path, pattern):
    """Every item of a list, over all of its pages."""
    found, pages = [], [path]
    while pages:
        response = person.get(pages.pop())
        found += links_in(response, pattern)
        pages += links_in(response, "before=") if 'rel="next"' in response.text else []
    return [link.rpartition("/")[2] for link in found]


@pytest.mark.databases()
def test_lists_are_paged_and_searched_without_loss(serve, clock):
    server = serve(clock=clock)  # It stands still, so only ids tell the rows apart.
    made = []
    for number in range(28):
        run = server.gateway.run("helper", request=f'订单 "A_{number}" 100%')
        made.append(run.call("bank.refund", {"amount": 101 + number}))
        if number in (0, 9):
            run.call("bank.balance", {"customer": "c-2"})
    elsewhere = server.gateway.run("助手").id
    run_ids, bob, root = {one.run_id for one in made}, server.person("bob"), server.person("root")

    assert sorted(walk(bob, "/runs", "/run_")) == sorted(run_ids)
    assert len(walk(bob, "/calls", r"/req_\w+$")) == 30
    assert walk(bob, "/calls?verdict=ask", r"/req_\w+$") == [one.request_id for one in made[::-1]]
    assert sorted(walk(bob, "/approvals", "/apr_")) == sorted(one.approval_id for one in made)
    assert sorted(walk(bob, "/runs?verdict=ask", "/run_")) == sorted(run_ids)
    assert walk(bob, "/runs?verdict=deny", "/run_") == [made[9].run_id, made[0].run_id]
    assert walk(bob, '/runs?q=订单 "a_7"', "/run_") == [made[7].run_id]
    assert (
        walk(bob, "/runs?q=A%25100", "/run_") == walk(bob, f"/runs?q={elsewhere}", "/runs/") == []
    )
    assert walk(bob, f"/runs?q={made[3].request_id}", "/runs/") == [made[3].run_id]
    assert walk(root, "/runs?agent=助手", "/run_") == [elsewhere]
    assert walk(bob, "/approvals?q=A_27", "/apr_") == [made[27].approval_id]
    assert len(walk(bob, "/calls?q=BALANCE", r"/req_\w+$")) == 2

    server.gateway.approve(made[1].approval_id, by="alice")
    assert walk(bob, "/approvals?answered=1", "/apr_") == [made[1].approval_id]


def test_a_long_run_is_stepped_through_across_stretches(serve, monkeypatch):
    from reachgate.server.console.pages import runs

    monkeypatch.setattr(runs, "STEPS_SHOWN", 5)
    monkeypatch.setattr(runs, "STEPS_LISTED", 3)
    server = serve()
    run = server.gateway.run("helper", request="Read them all")
    made = [run.call("notes.read", {"name": f"note-{n}."}) for n in range(11)]
    bob = server.person("bob")

    def go(path, rel):
        shown = []
        while path:
            page = bob.get(path.replace("&amp;", "&")).text
            shown.append(page.partition("the text of ")[2].partition(".")[0])
            before, found, _ = page.partition(f'" rel="{rel}"')
            path = found and before.rpartition('href="/console')[2]
        return shown

    notes = ["", *(f"note-{n}" for n in range(11))]
    assert go(f"/runs/{run.id}", "next") == notes
    assert go(f"/runs/{made[-1].request_id}", "prev") == notes[::-1]


def test_a_decision_opens_on_its_rule_as_it_was_then(serve, write):
    server = serve()
    held = server.gateway.run("helper").call("bank.refund", {"amount": 500})
    write("\n\n" + PROJECT.replace("max: 100", "max: 900"))
    bob = server.person("bob")
    eventually(lambda: "max: 900" in bob.read("/agents/helper"))
    page = bob.read(f"/calls/{held.request_id}")
    assert "helper#1 reachgate.yaml:27" in page and "amount: {max: 100}" in page


def test_a_proposal_shows_what_else_it_admits_and_when_none_would_help(serve):
    server = serve()
    run, alice = server.gateway.run("helper"), server.person("alice")
    for customer, currency in (("c-2", "USD"), ("c-3", "CNY"), ("c-2", "CNY"), ("c-2", "CNY")):
        last = run.call("bank.balance", {"customer": customer, "currency": currency})
    path = f"/calls/{last.request_id}/grant"

    assert "Of 3 other calls like it" in alice.read(path) and "it admits 1." in alice.read(path)
    freed = alice.read(path, free="currency")
    assert "it admits 2." in freed and "USD" in freed and "c-3" not in freed
    assert "it admits 3." in alice.read(path, free=["currency", "customer"])
    assert alice.post(path, duration="3600", uses="1", reason=" ").status_code == 422
    assert alice.post(path, duration="3600", uses="0", reason="why").status_code == 422
    invalid = run.call("bank.balance", {})
    assert "No grant would help" in alice.read(f"/calls/{invalid.request_id}/grant")


def test_reach_is_shown_explained_and_tried_without_a_call(serve):
    server = serve()
    root, alice = server.person("root"), server.person("alice")
    assert (
        "refund Conditional – bank. balance Conditional – notes. read Allowed Allowed"
        in root.read("/reach")
    )
    assert "notes." not in alice.read("/reach")
    assert "customer: c-1" in alice.read("/reach/why", agent="helper", operation="bank.balance")
    assert alice.get("/reach/why?agent=helper&operation=notes.read").status_code == 404
    assert "助手 notes.read Allowed Its own rule" in root.read("/reach/who", q="notes.*")
    assert "助手" not in server.person("bob").read("/reach/who", q="notes.*")
    assert 'Did you mean "notes.read"' in root.read("/reach/who", q="notes.raed")

    def tried(arguments, **more):
        form = {"agent": "helper", "operation": "bank.balance", "arguments": arguments}
        return text_of(alice.post("/reach/try", **form, **more))

    assert "Decision Allow" in tried('{"customer": "c-1"}')
    assert "Decision Deny No rule allows it" in tried('{"customer": "c-2"}')
    assert "Invalid arguments" in tried("{oops")
    assert "must be a JSON object" in tried("{}", context="[1]")
    server.gateway.grant("helper", "bank.balance", duration="1h", by="alice", reason="a while")
    assert "Decision Allow" in tried('{"customer": "c-2"}')
    server.gateway.suspend("agent", "helper", by="bob")
    assert "Decision Deny Suspended" in tried('{"customer": "c-1"}')
    assert traced(server.gateway) == []


def test_the_registry_shows_owners_status_and_what_is_down(serve):
    down = "---\ntool: {name: db, owner: root, adapter: sql, config: {url: 'sqlite:///no.db'}}"
    text = PROJECT.replace(
        "    read: {", "    old: {action: read, status: disabled, parameters: {}}\n    read: {"
    )
    server = serve(text + down)
    root, alice = server.person("root"), server.person("alice")
    page = eventually(lambda: "Checking" not in (page := root.read("/registry")) and page)
    assert "db sql Owner: root Down" in page and "old Read Disabled" in page
    assert "db Down no.db cannot be opened" in root.read()
    assert "None is down" in alice.read() and "notes" not in alice.read("/registry")


def test_a_revision_is_reviewed_in_the_name_of_who_is_signed_in(serve, write, folder):
    text = "settings: {source: published}" + PROJECT
    server = serve(text)
    store = server.gateway.pipeline.store

    def publish(text, **how):
        write(text)
        candidate = Project.load(folder, FUNCTIONS)
        return actions.publish(server.actor, candidate, "bob", **how).publication.id

    def state(id):
        with store.read() as tx:
            return publications.get(tx, id).state

    first = publish(text)
    for by in ("alice", "root"):
        actions.approve(server.actor, first, by)
    alice, bob, carol = map(server.person, ("alice", "bob", "carol"))
    wider = publish(text.replace("max: 100", "max: 200"), note="More room")

    page = alice.read(f"/revisions/{wider}")
    assert "Widens helper bank.refund" in page and "amount: 101" in page
    chinese = alice.get(f"/revisions/{wider}", headers={"accept-language": "zh"}).text
    assert "现在允许调用" in chinese and "amount: 101" in chinese
    hidden = carol.read(f"/revisions/{wider}")
    assert "1 change concerns what others own" in hidden and "bank.refund" not in hidden
    for person in (bob, carol):
        assert person.post(f"/revisions/{wider}/approve", by="alice").status_code == 403
    alice.post(f"/revisions/{wider}/approve")
    assert state(wider) == "live"
    assert server.gateway.run("helper").call("bank.refund", {"amount": 150}).status == "done"

    stricter = publish(text.replace("max: 100", "max: 10"), in_shadow=True)
    server.gateway.reload()
    server.gateway.run("helper").call("bank.refund", {"amount": 50})
    assert "helper bank.refund Allowed → Held 1 call" in alice.read(f"/revisions/{stricter}")
    assert "would block" in text_of(alice.post(f"/revisions/{stricter}/promote"))
    alice.post(f"/revisions/{stricter}/promote", force="on")
    assert state(stricter) == "pending"
    bob.post(f"/revisions/{stricter}/reject")
    assert state(stricter) == "rejected"

    assert carol.post(f"/revisions/{wider}/rollback", reason="no").status_code == 403
    assert alice.post(f"/revisions/{wider}/rollback", reason="no").status_code == 303
    assert "has changed since" in text_of(alice.post(f"/revisions/{wider}/rollback", reason="no"))
    assert (state(first), state(wider)) == ("live", "rolled_back")


def test_drift_is_shown_to_the_operations_owner(serve, monkeypatch):
    async def changed(adapter, operation):
        return operation.name == "bank.balance"

    monkeypatch.setattr(Adapter, "changed", changed)
    server = serve()
    alice = server.person("alice")
    eventually(lambda: "bank.balance Changed upstream" in alice.read())
    assert "refund Write Spends money Active balance Read Changed upstream" in alice.read(
        "/registry"
    )
    assert "bank.balance Changed upstream" in server.person("bob").read()
