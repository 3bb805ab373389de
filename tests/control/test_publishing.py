import shutil
import subprocess

import pytest

from reachgate import Gateway, Misuse, ProjectError
from tests.support import eventually, program, stored_bytes, traced

PUBLISHED = "{source: published}"
SMALL = "{effect: allow, operation: bank.refund, constraints: {amount: {max: 100}}}"
TINY, LARGE = SMALL.replace("100", "10"), SMALL.replace("100", "1000")
MAIL = "{effect: allow, operation: mail.send}"


@pytest.fixture
def publish(shop, report):
    def publish(*rules, by="alice", settings=PUBLISHED, **options):
        shop(*rules, settings=settings, **options)
        return report("publish", "--as", by)

    return publish


@pytest.fixture
def approve(cli):
    return lambda publication, by: cli("revisions", "approve", publication["id"], "--as", by)


@pytest.fixture
def first(publish, approve):
    publication = publish(SMALL)
    assert approve(publication, "bob").exit_code == 0
    return publication


def refund(gateway, amount):
    return gateway.run("helper").call("bank.refund", {"amount": amount}).status


def test_nothing_is_allowed_until_a_revision_is_live(
    shop, open_gateway, functions, cli, approve, report
):
    shop(SMALL, settings=PUBLISHED)
    gateway = open_gateway(functions=functions)

    published = cli("publish", "--as", "alice")

    assert published.exit_code == 3
    assert "helper on bank.refund: is now allowed" in published.stdout
    assert "waits for payments." in published.stdout
    assert refund(gateway, 5) == "denied"
    approve(report("revisions")[0], "bob")
    eventually(lambda: refund(gateway, 5) == "done")


@pytest.mark.databases()
def test_every_gateway_follows_publish_and_rollback(
    first, publish, approve, open_gateway, functions, cli
):
    gateways = [open_gateway(functions=functions) for _ in range(2)]
    second = publish(LARGE)
    assert [refund(gateway, 500) for gateway in gateways] == ["denied"] * 2

    approve(second, "bob")
    eventually(lambda: all(refund(gateway, 500) == "done" for gateway in gateways))
    assert cli("rollback", "--as", "carol").exit_code == 0
    eventually(lambda: all(refund(gateway, 500) == "denied" for gateway in gateways))

    decided = {(call["revision"], call["status"]) for call in traced(gateways[0])}
    assert decided == {(first["revision"], "denied"), (second["revision"], "done")}
    assert "no earlier revision" in cli("rollback", "--as", "root").stderr
    assert cli("verify").exit_code == 0


def test_a_narrowing_needs_only_a_second_person(first, publish, approve):
    publication = publish(TINY)

    assert publication["waiting_for"] == ["a second person"]
    assert "second person" in approve(publication, "alice").stderr
    assert "not one of the people" in approve(publication, "helper").stderr
    assert "is live" in approve(publication, "carol").stdout


def test_a_widening_waits_for_each_owner(first, publish, approve):
    publication = publish(LARGE, MAIL)

    assert publication["waiting_for"] == ["it", "payments"]
    assert approve(publication, "carol").exit_code == 3
    assert approve(publication, "bob").exit_code == 0


@pytest.mark.parametrize(("by", "waits"), [("bob", ["a second person"]), ("root", ["payments"])])
def test_an_author_speaks_only_for_what_they_own(first, publish, by, waits):
    assert publish(LARGE, by=by)["waiting_for"] == waits


@pytest.mark.parametrize(
    ("edit", "waits"),
    [
        (("carol: {groups: [it]}", "carol: {groups: [it, payments]}"), ["payments", "an admin"]),
        (("carol: {groups: [it]}", "carol: {groups: [it], admin: true}"), ["payments", "an admin"]),
        (("owner: payments", "owner: it"), ["payments"]),
    ],
)
def test_no_change_gives_the_right_to_approve_it(first, publish, approve, edit, waits):
    publication = publish(LARGE, edit=edit)

    assert publication["waiting_for"] == waits
    assert approve(publication, "carol").exit_code == 3
    assert approve(publication, "root").exit_code == (3 if "an admin" in waits else 0)
    assert "an admin" not in waits or approve(publication, "bob").exit_code == 0


def test_a_new_person_or_a_new_tool_cannot_vouch_for_itself(first, publish, approve):
    tool = "tool: {name: bank2, owner: dan, adapter: python, operations: {pay: {action: write}}}"
    publication = publish(SMALL, more=f"people: {{dan: }}\n{tool}")

    assert publication["waiting_for"] == ["an admin"]
    assert "not one of the people" in approve(publication, "dan").stderr


@pytest.mark.databases()
def test_a_review_is_void_once_the_live_revision_changes(first, publish, approve):
    wider, narrower = publish(LARGE), publish(TINY)
    approve(narrower, "carol")

    assert "Publish it again" in approve(wider, "bob").stderr


@pytest.mark.databases()
def test_rejecting(first, publish, approve, cli):
    publication = publish(LARGE)

    assert "cannot reject" in cli("revisions", "reject", publication["id"], "--as", "carol").stderr
    assert "rejected" in cli("revisions", "reject", publication["id"], "--as", "bob").stdout
    assert "it is rejected" in approve(publication, "root").stderr


@pytest.mark.databases()
def test_a_rollback_that_widens_needs_the_review_of_a_publication(
    first, publish, approve, cli, report
):
    wide = publish(LARGE)
    approve(wide, "bob")
    approve(publish(TINY), "bob")

    assert cli("rollback", "--as", "alice").exit_code == 3
    back = report("revisions")[0]
    assert (back["revision"], back["waiting_for"]) == (wide["revision"], ["payments"])
    assert approve(back, "carol").exit_code == 3
    assert approve(back, "bob").exit_code == 0
    assert [one["state"] for one in report("revisions")[:2]] == ["live", "rolled_back"]
    assert report("rollback", "--as", "carol")["id"] == first["id"]


@pytest.mark.databases()
def test_restoring_a_person_needs_an_admin_and_revives_no_key(first, publish, approve, cli, report):
    def states():
        return {key["name"]: key["state"] for key in report("key", "list", "--all")}

    for name in ("alice", "bob"):
        cli("key", "create", "--person", name)
    removal = publish(SMALL, by="carol", edit=("  alice: {groups: [support]}\n", ""))
    approve(removal, "bob")
    assert states() == {"alice": "revoked", "bob": "live"}

    back = report("rollback", "--as", "carol")
    assert back["waiting_for"] == ["an admin"]
    assert [approve(back, by).exit_code for by in ("bob", "root")] == [3, 0]
    assert states() == {"alice": "revoked", "bob": "live"}


def test_a_rollback_that_removes_a_person_revokes_their_keys(first, publish, approve, cli, report):
    approve(publish(SMALL, more="people: {dan: }"), "root")
    cli("key", "create", "--person", "dan")

    assert cli("rollback", "--as", "carol").exit_code == 0
    assert report("key", "list") == []


def test_one_person_gives_only_one_of_the_required_approvals(publish, approve):
    both = ("bob: {groups: [payments]}", "bob: {groups: [payments, it]}")
    approve(publish(SMALL, edit=both), "bob")
    publication = publish(LARGE, MAIL, edit=both)

    assert [approve(publication, by).exit_code for by in ("bob", "bob", "carol")] == [3, 3, 0]


def test_a_project_with_fewer_people_than_owners_can_still_publish(publish, approve):
    others = "  bob: {groups: [payments]}\n  carol: {groups: [it]}\n  root: {admin: true}\n"
    publication = publish(SMALL, MAIL, edit=(others, "  bob: {groups: [payments, it]}\n"))

    assert approve(publication, "bob").exit_code == 0


def test_what_cannot_be_published(first, shop, cli, folder):
    def refusal(*rules, **options):
        shop(*rules, **{"settings": PUBLISHED} | options)
        result = cli("publish", "--as", "alice")
        return result.exit_code, result.output

    case = "cases: [{name: big, agent: helper, operation: bank.refund, arguments: {amount: 500}, expect: deny}]"  # noqa: E501
    code, said = refusal(LARGE, more=case)
    assert code == 1
    assert "big: expected deny" in said
    assert refusal("{effect: allow, operation: bank.refnd}")[0] == 2
    assert "is live already" in refusal(SMALL)[1]
    hook = "{source: published, approvals: {webhooks: [{url: 'https://u:canary-99@h.example'}]}}"
    assert "looks like a credential" in refusal(SMALL, settings=hook)[1]
    assert b"canary-99" not in stored_bytes(folder)


def test_a_project_that_follows_its_files_has_nothing_to_publish_to(shop, cli):
    shop(SMALL)

    assert "source: published" in cli("publish", "--as", "alice").stderr


def test_an_edit_of_the_files_cannot_switch_review_off(
    first, shop, write, open_gateway, functions, caplog
):
    running = open_gateway(functions=functions)
    shop(LARGE, settings="{source: files}")

    assert running.reload() == first["revision"]
    assert refund(running, 500) == refund(open_gateway(functions=functions), 500) == "denied"
    assert "the live revision stays in force" in caplog.text

    write("agent: {id: helper, policies: [{effect: nonsense}]}")
    assert refund(open_gateway(functions=functions), 5) == "done"

    shop(LARGE, settings="{source: files, database: 'sqlite:///.reachgate/other.db'}")
    with pytest.raises(Misuse, match="this database has none"):
        open_gateway()


def test_a_reviewed_revision_can_switch_review_off(
    first, publish, approve, shop, open_gateway, functions, write
):
    gateway = open_gateway(functions=functions)
    publication = publish(SMALL, settings="{source: files}")
    assert publication["waiting_for"] == ["an admin"]

    approve(publication, "root")
    shop(LARGE)

    eventually(lambda: refund(gateway, 500) == "done")
    write("agent: nonsense")
    with pytest.raises(ProjectError):
        open_gateway()


def test_a_gateway_with_other_files_follows_the_same_store(
    first, shop, folder, functions, monkeypatch
):
    other = shop(LARGE, into="../elsewhere")
    (other / ".reachgate").mkdir()
    shutil.copy(folder / ".reachgate/chain.key", other / ".reachgate")
    monkeypatch.setenv("REACHGATE_DATABASE", f"sqlite:///{folder}/.reachgate/reach.db")

    with Gateway.open(other, functions=functions) as gateway:
        assert [refund(gateway, 5), refund(gateway, 500)] == ["done", "denied"]


def test_a_publication_records_author_note_and_commit(shop, folder, report, cli):
    git = [
        program("git", "apt install git"),
        "-C",
        folder,
        "-c",
        "user.name=a",
        "-c",
        "user.email=a@b",
    ]
    shop(SMALL, settings=PUBLISHED)
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "First"]):
        subprocess.run([*git, *words], check=True)
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()

    clean = report("publish", "--as", "alice", "--note", "首次发布")
    shop(TINY, settings=PUBLISHED)

    assert (clean["author"], clean["note"], clean["commit"]) == ("alice", "首次发布", commit)
    assert report("publish", "--as", "alice")["commit"] == f"{commit}-dirty"
    assert f"{commit[:8]}-dirty" in cli("revisions").stdout
    assert "Note: 首次发布" in cli("revisions", "show", clean["revision"]).stdout
    assert '"helper"' in cli("revisions", "show", clean["id"], "--policy").stdout


def test_reload_names_what_is_in_force(first, shop, report):
    shop(LARGE, settings=PUBLISHED)

    assert report("reload") == {"revision": first["revision"], "source": "published"}
