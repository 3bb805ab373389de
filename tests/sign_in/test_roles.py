"""What people whose groups came from a provider see and decide."""

import re
from datetime import UTC, datetime

import pytest

from reachgate import Gateway, Project, ProjectError
from reachgate.admin import analysis, keys, review
from reachgate.admin.models import HostLimits, KeyKind
from reachgate.base.errors import NotFound, NotPermitted
from reachgate.control.diff.compare import diff
from tests.console.desk import SECTIONS, links_in
from tests.server.test_access import routes
from tests.sign_in.conftest import FUNCTIONS, PROJECT

API = "https://api.example"


def token_of(company, name):
    return company.provider.tokens(name, API)["access_token"]


def connected(company, name):
    return Gateway.connect(company.url, token_of(company, name))


@pytest.mark.databases("sqlite", "postgresql")
def test_an_approval_counts_later_in_another_gateway_and_in_a_backtest(company, folder, cli):
    two = PROJECT + "    - {effect: ask, operation: bank.refund, approvers: [support]}\n"
    held = company.start(two).refund().approval_id
    assert company.person("alice").post(f"/approvals/{held}/approve").status_code == 303
    assert company.person("dave").post(f"/approvals/{held}/approve").status_code == 303
    assert company.refund().status == "pending"
    assert company.person("bob").post(f"/approvals/{held}/approve").status_code == 303
    assert "alice" in cli("approvals", held, "--json").stdout
    with Gateway.open(folder, functions=FUNCTIONS) as other:
        assert other.standing_run("helper").call("bank.refund", {"amount": 5}).status == "done"

    def changes():
        candidate = Project.load(folder, functions=FUNCTIONS)
        with analysis.backtest(company.server.actor, candidate, None, None) as test:
            return list(test.changes(None))

    company.project += "    - {effect: deny, operation: bank.balance}\n"
    company.save()
    assert changes() == []
    company.sign_in["groups"] = {"Treasury": "finance", "support": "support"}
    company.save()
    assert len(changes()) == 1


def test_an_approval_stops_counting_when_its_claims_lose_their_meaning(company):
    company.start()
    groups, alice = company.sign_in["groups"], company.person("alice")
    alice.post(f"/approvals/{company.refund(1).approval_id}/approve")
    alice.post(f"/approvals/{company.refund(2).approval_id}/approve")
    company.change(groups={"Treasury": "finance", "support": "support"})
    assert company.refund(1).status == "pending"
    company.project = PROJECT.replace("root:", "alice:")  # Another alice, who is an admin.
    company.change(groups=groups)
    assert company.refund(2).status == "pending"


def test_only_mapped_groups_own_anything(company):
    company.start(PROJECT.replace("owner: support", "owner: legal"), api_audience=API)
    held = company.refund()
    with connected(company, "dave") as dave:  # He has a group that is also called legal.
        assert (dave.runs(), [each.id for each in dave.approvals()]) == ([], [held.approval_id])
        dave.revoke(dave.grant("helper", "bank.balance", duration="1h", reason="why").id)
        with pytest.raises(NotPermitted):
            dave.suspend("agent", "helper")
    with connected(company, "bob") as bob, pytest.raises(NotFound):
        bob.approve(held.approval_id)
    with pytest.raises(NotPermitted):
        company.gateway.approve(held.approval_id, by="dave")
    with connected(company, "ada") as ada:
        ada.suspend("everything")
        assert ada.approve(held.approval_id).state == "approved"


def test_a_user_with_no_role_sees_nothing_of_the_project(company):
    held, carol = company.start(api_audience=API).refund().approval_id, company.person("carol")
    assert carol.get().headers["location"] == "/console/approvals"
    assert "Nothing needs you" in carol.read("/approvals")
    assert {carol.get(path).status_code for path in SECTIONS[2:]} == {403}
    assert carol.get(f"/approvals/{held}").status_code == 404
    token = token_of(company, "carol")
    for method, path, needs_key in routes(company.server):
        response = company.server.request(method, path, token)
        if needs_key and response.is_success and not path.endswith("whoami"):
            assert response.json() == [], path


def test_a_user_answers_only_the_requests_that_ask_them(company):
    asks_user = "    - {effect: ask, operation: bank.balance, approvers: [user]}\n"
    company.start(PROJECT + asks_user, api_audience=API, mcp={"agent": "helper"})
    names = "carol", "alice"
    tokens = {n: company.provider.tokens(n, f"{company.url}/mcp")["access_token"] for n in names}

    def call(name, operation, **arguments):
        return company.server.post(f"/api/v1/reach/{operation}", tokens[name], arguments).json()

    own, others = (call(name, "bank.balance")["approval_id"] for name in names)
    for_finance = call("carol", "bank.refund", amount=1)["approval_id"]
    carol = company.person("carol")
    assert links_in(carol.get("/approvals"), "/approvals/") == [f"/approvals/{own}"]
    assert "effect: ask" not in carol.read(f"/approvals/{own}")
    assert "effect: ask" in company.person("alice").read(f"/approvals/{for_finance}")
    ids = others, for_finance, own
    codes = [carol.post(f"/approvals/{id}/approve").status_code for id in ids]
    assert codes == [404, 404, 303]
    assert [call(name, "bank.balance")["status"] for name in names] == ["done", "pending"]
    with connected(company, "alice") as alice:
        assert alice.approve(for_finance).state == "approved"
        with pytest.raises(NotPermitted, match="made for them"):
            alice.approve(call("alice", "bank.refund", amount=1)["approval_id"])
    cannot_approve = keys.create(
        company.server.actor, KeyKind.HOST, "host", 60, limits=HostLimits(can_approve=False)
    )
    path = f"/api/v1/approvals/{others}/approve"
    assert company.server.post(path, cannot_approve.secret, {"by": "alice"}).status_code == 403


@pytest.mark.parametrize("listed", [False, True])
def test_an_auditor_sees_everything_and_changes_nothing(company, listed):
    company.start(PROJECT.replace("lena:", "otto: {auditor: true}, lena:"), api_audience=API)
    server, held = company.server, company.refund()
    key = server.key("person", "otto") if listed else token_of(company, "audrey")
    company.gateway.suspend("operation", "bank.balance", by="root")
    grant = company.gateway.grant("helper", "bank.refund", duration="1h", reason="x", by="root")
    host, run = server.key("host"), held.run_id
    for path in ("trace", "runs", "approvals", "grants", "suspensions", "keys", f"replay/{run}"):
        seen = server.get(f"/api/v1/{path}", key).json()
        assert seen and seen == server.get(f"/api/v1/{path}", host).json(), path
    assert server.post("/api/v1/verify", key).json()["findings"] == []
    terms = {"agent": "helper", "operation": "bank.refund", "duration": "1h", "reason": "x"}
    for method, path, body in [
        ("POST", f"approvals/{held.approval_id}/approve", None),
        ("POST", f"approvals/{held.approval_id}/reject", None),
        ("POST", "grants", terms),
        ("DELETE", f"grants/{grant.id}", None),
        ("POST", "suspensions", {"scope": "agent", "target": "helper"}),
        ("DELETE", "suspensions?scope=operation&target=bank.balance", None),
        ("POST", f"runs/{run}/close", None),
        ("POST", "agents/helper/runs", {}),
        ("POST", f"team-runs/{run}/resume", None),
        ("POST", "keys", {"kind": "metrics"}),
        ("POST", "keys/revoke", {"key": host}),
        ("POST", "reload", None),
        ("POST", "rollback", None),
    ]:
        assert server.request(method, f"/api/v1/{path}", key, body).status_code == 403, path
    if not listed:
        audrey = company.person("audrey")
        for path in (*SECTIONS, "/agents/helper", f"/approvals/{held.approval_id}", f"/runs/{run}"):
            page = audrey.get(path)
            assert "Auditor" in page.text
            assert not re.search(">(Approve|Reject|Suspend|Revoke)</button>", page.text), path


def test_a_revision_is_reviewed_by_people_whom_no_file_lists(company, folder, cli, monkeypatch):
    company.start(PROJECT.partition("---")[2], api_audience=API)
    company.settings["source"] = "published"

    def run(name, *words):
        monkeypatch.setenv("REACHGATE_KEY", token_of(company, name))
        return cli(*words, "--url", company.url)

    def latest():
        return review.listed(company.server.actor, 1)[0]

    # The server's files stay as they are, so the candidate is another folder.
    company.folder = folder / ".candidate"
    company.folder.mkdir()
    company.project = company.project.replace("effect: ask", "effect: allow")
    company.save()
    published = run("ada", "-C", company.folder, "publish")
    assert "waits for finance" in published.output
    id = latest().publication.id
    assert (latest().waiting_for, latest().approvals_needed) == (["finance"], 1)
    for name in ("carol", "audrey", "ada"):
        response = company.server.post(
            f"/api/v1/publications/{id}/approve", token_of(company, name)
        )
        assert response.status_code == 403, name
    assert "bank.refund" in company.person("audrey").read(f"/revisions/{id}")
    company.person("bob").post(f"/revisions/{id}/approve")
    assert (latest().publication.approved_by, latest().waiting_for) == (["bob"], ["finance"])
    company.person("alice").post(f"/revisions/{id}/approve")
    assert latest().publication.state == "live"
    assert "alice" in cli("revisions", "--json").stdout


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ("groups: {a: finance}", '"support" is not among'),
        ("groups: {a: finance, b: support, c: root}", "is a person or an agent"),
        ("names: {u1: rot}", 'Did you mean "root"'),
        ("mcp: {agent: helpr, audience: x}", 'no agent "helpr"'),
        ("mcp: {agent: helper}", "set settings.server.url"),
        ("scopes: openid email", "is not one scope"),
    ],
)
def test_settings_that_cannot_work_do_not_load(write, folder, settings, words):
    sign_in = f"{{issuer: 'https://id.example', client_id: x, {settings}}}"
    write(f"settings: {{server: {{sign_in: {sign_in}}}}}\n---{PROJECT}")
    with pytest.raises(ProjectError, match=words):
        Project.load(folder, functions=FUNCTIONS)


def test_with_sign_in_an_owner_must_be_known_even_if_nobody_is_listed(write, folder):
    settings = "settings: {server: {sign_in: {issuer: '%s', client_id: x}}}\n"
    write(settings % "https://id.example" + "agent: {id: helper, owner: alice}")
    with pytest.raises(ProjectError, match="not among the people"):
        Project.load(folder)
    write(settings % "http://id.example")
    with pytest.raises(ProjectError, match="not an https URL"):
        Project.load(folder)


@pytest.mark.parametrize(
    ("old", "new"), [("lena: {", "lena: {auditor: true, "), ("a: finance", "c: finance")]
)
def test_a_new_auditor_or_mapping_needs_an_admins_review(write, folder, old, new):
    sign_in = "{issuer: 'https://id.example', client_id: x, groups: {a: finance, b: support}}"
    text = f"settings: {{server: {{sign_in: {sign_in}}}}}\n---{PROJECT}"
    projects = []
    for version in (text, text.replace(old, new)):
        write(version)
        projects.append(Project.load(folder, functions=FUNCTIONS))
    assert diff(*projects, datetime.now(UTC), set()).owners == [[]]
