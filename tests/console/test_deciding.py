"""What the console shows before a person decides: edits, "always", suspensions and reviews."""

import re
from datetime import timedelta

import pytest

from reachgate.admin import erasure, review
from reachgate.admin.review import actions
from reachgate.project.project import Project
from tests.console.desk import FUNCTIONS, PROJECT, links_in, text_of
from tests.console.test_approver import buttons, hold, landing

PUBLISHED = "settings: {source: published}" + PROJECT


def edit(person, path, amount, **form):
    return person.post(f"{path}/approve", version="0", **{"argument.amount": amount}, **form)


@pytest.mark.parametrize(
    ("amount", "words"),
    [
        ("true", "must be an integer"),
        ("-5", "zero or more"),
        ("99999", "Over a budget bank.refund is limited to 1000 in amount per day, and 900 is"),
    ],
)
def test_an_edit_that_could_never_run_brings_the_form_back(serve, amount, words):
    server = serve()
    hold(server, 100)
    alice, id = server.person("alice"), hold(server).approval_id
    refused = edit(alice, f"/approvals/{id}", amount, reason="my words")
    assert "nothing has changed" in text_of(refused) and words in text_of(refused)
    assert f'value="{amount}"' in refused.text and "my words" in refused.text
    assert buttons(refused) == ["Approve with these changes"]
    assert server.gateway.approval(id).version == 0


def test_an_edit_that_must_wait_for_a_limit_is_approved_only_after_a_warning(serve):
    server = serve()
    hold(server, 100)
    alice, id = server.person("alice"), hold(server).approval_id
    path = f"/approvals/{id}"
    warned = edit(alice, path, "950")
    assert "900 is left. Retry in" in text_of(warned)
    anyway = re.search(r'name="anyway" value="(\w+)"', warned.text)[1]
    assert edit(alice, path, "960", anyway=anyway).status_code == 422
    assert server.gateway.approval(id).state == "pending"
    assert "Approved, but" in landing(alice, edit(alice, path, "950", anyway=anyway))


def test_an_edit_is_refused_if_its_limit_resets_after_the_request_expires(serve, clock):
    server = serve(PROJECT.replace("1000/day", "1000/month"), clock=clock)
    hold(server, 100)
    refused = edit(server.person("alice"), f"/approvals/{hold(server).approval_id}", "950")
    assert "900 is left" in text_of(refused) and buttons(refused) == ["Approve with these changes"]


def test_an_edit_keeps_its_place_and_the_history_has_each_old_and_new_value(serve):
    rule = "\n    - {effect: ask, operation: bank.refund, approvers: [%s]}"
    server = serve(PROJECT.replace("ask}", "ask}" + rule % "payments" + rule % "support"))
    gateway, root = server.gateway, server.person("root")
    id = gateway.run("helper").call("bank.refund", {"amount": 500, "note": "n" * 200}).approval_id
    gateway.approve(id, by="alice", arguments={"amount": 400})
    assert list(gateway.approval(id).arguments) == ["amount", "note"]
    gateway.approve(id, by="bob", arguments={"amount": 300}, version=1)
    assert re.findall(r"\w+: \S+ → \S+", root.read("/history")) == [
        "amount: 400 → 300",
        "amount: 500 → 400",
    ]


def test_always_needs_a_confirmation_and_leads_to_its_grant(serve):
    server = serve(PROJECT.replace("otherwise: ask", "otherwise: ask, approvers: [user]"))
    gateway, carol = server.gateway, server.person("carol")
    path = f"/approvals/{hold(server, user='carol').approval_id}"
    assert "Always…" in carol.read(path) and "Always" not in carol.read(path, edit=1)

    asked = carol.post(f"{path}/approve", always="1", reason="my words")
    for words in ('exactly the arguments {"amount":500', "every run for carol", "my words"):
        assert words in text_of(asked)
    assert gateway.approvals() and not gateway.grants()

    page = carol.http.get(
        carol.post(f"{path}/approve", always="1", confirmed="1").headers["location"]
    )
    assert "kept as a grant for 30 days" in text_of(page) and links_in(page, path)
    assert buttons(carol.get(path))[0] == "Revoke" and len(gateway.grants()) == 1
    assert server.person("bob").post(f"{path}/revoke").status_code == 403
    assert "The grant is revoked" in landing(carol, carol.post(f"{path}/revoke"))
    assert not gateway.grants() and "Kept as a grant" not in carol.read(path)


def test_only_an_admin_suspends_and_resumes_everything(serve):
    server = serve()
    root, bob = server.person("root"), server.person("bob")
    assert "Suspend everything" in root.read() and "Suspend everything" not in bob.read()
    assert bob.post("/suspend", reason="Mine").status_code == 403
    assert root.post("/suspend", reason=" ").status_code == 422
    assert "Everything is suspended" in landing(root, root.post("/suspend", reason="A drill"))
    assert hold(server, 5).reason == "agent_suspended"
    assert (buttons(root.get("/runs"))[0], buttons(bob.get("/runs"))[0]) == ("Resume", "Search")
    assert bob.post("/resume", scope="everything").status_code == 403
    assert root.post("/resume", scope="all").status_code == 422
    assert "Resumed." in landing(root, root.post("/resume", scope="everything", target="*"))
    assert hold(server, 5).status == "done"


def test_each_banner_offers_resume_to_its_owner(serve):
    server = serve()
    gateway, alice, bob = server.gateway, server.person("alice"), server.person("bob")
    run = gateway.run("helper").id
    for person, scope, target in ((alice, "operation", "bank.refund"), (bob, "run", run)):
        gateway.suspend(scope, target, by="root")
        assert buttons(person.get()) == ["Resume"]
        assert server.person("carol").post("/resume", scope=scope, target=target).status_code == 403
        person.post("/resume", scope=scope, target=target)
        assert not gateway.suspensions()


@pytest.fixture
def published(serve, write, folder):
    server = serve(PUBLISHED)

    def publish(old, new, by="bob", **how):
        write(PUBLISHED.replace(old, new))
        return actions.publish(server.actor, Project.load(folder, FUNCTIONS), by, **how).publication

    first = publish("", "")
    for by in ("alice", "root"):
        actions.approve(server.actor, first.id, by)
    server.publish = publish
    return server


def test_a_shadow_says_that_it_would_undo_a_newer_revision(published, cli):
    server, root = published, published.person("root")
    shadow = server.publish("max: 100", "max: 10", in_shadow=True)
    path = f"/revisions/{shadow.id}"
    server.gateway.reload()
    for amount in (5, 5, 5, 50, 5000):
        hold(server, amount)
    assert "blocked 1 That is 25% of the 4 calls that the live policy allowed" in root.read(path)
    assert "undo" not in root.read(path)

    newer = server.publish("1000/day", "900/day", note="A lower budget")
    actions.approve(server.actor, newer.id, "root")
    for _ in ("in shadow", "in review"):
        page = root.read(path)
        assert f"Compared with {newer.revision[:8]}" in page
        assert "This would undo a newer revision. “ A lower budget ” went live" in page
        assert f"Warning: {newer.id} went live" in cli("revisions", "show", shadow.id).stdout
        root.post(f"{path}/promote", force="1")
    assert review.get(server.actor, shadow.id).publication.state == "pending"


def test_a_review_says_who_has_signed_and_who_is_needed(published, cli):
    server, root = published, published.person("root")
    own = server.publish("max: 100", "max: 200", by="alice")
    page = root.read(f"/revisions/{own.id}")
    assert "Signed for payments by alice." in page and "Needs" not in page
    assert "Signed Submitted by alice Still needed It needs 1 more approval." in page
    assert "anyone who sees a part of it and has not signed" in page
    assert "Your approval makes it live" in page

    other = server.publish("max: 100", "max: 300")
    page = root.read(f"/revisions/{other.id}")
    assert "Still needs payments." in page and "can come from alice / root" in page

    by_admin = server.publish("carol: {}", "carol: {}\n  dan: {}", by="root")
    shown = cli("revisions", "show", by_admin.id).stdout
    assert "Signed for an admin by root." in shown and "Needs an admin" not in shown
    assert "Signed by root (submitted it)." in shown and "and has not signed." in shown


def test_lists_say_when_older_records_are_in_archives(serve, clock):
    server = serve(clock=clock)
    hold(server, 5)
    clock.advance(hours=3)
    root, paths = server.person("root"), ("", "/calls", "/runs", "/history", "/agents/helper")

    def omits(query=""):
        return server.get(f"/api/v1/trace{query}", root.key).json()["omits_archived"]

    assert not omits() and not any("in archives" in root.read(path) for path in paths)
    erasure.archive(server.actor, clock.now - timedelta(hours=1), "root")
    assert omits() and all("in archives" in root.read(path) for path in paths)
    since = f"{clock.now:%Y-%m-%dT%H:%MZ}"
    assert not omits(f"?since={since}") and "in archives" not in root.read("/calls", since=since)
