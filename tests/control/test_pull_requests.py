"""From a Git branch to live and back, with a real repository, a real server and a `ci` key."""

import contextlib
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner

from reachgate import Project
from reachgate.admin import keys
from reachgate.admin.review import actions
from reachgate.cli import main
from reachgate.project.uploads import Upload
from tests.http.servers import Scripted
from tests.server.serving import serving
from tests.support import eventually

POLICY = """\
settings: {source: published, timezone: Asia/Shanghai}
people:
  alice: {groups: [support]}
  bob: {groups: [payments]}
  carol: {}
  root: {admin: true}
---
tool:
  name: bank
  owner: payments
  adapter: python
  config: {module: bank.py}
  operations:
    refund: {action: write, resources: ["customer:{customer}"]}
---
agent:
  id: helper
  owner: support
  policies:
    - {effect: allow, operation: bank.refund, constraints: {amount: {max: 100}}}
"""
CODE = """\
API_TOKEN = "written-in-the-code"

def refund(amount: int, customer: str = "c-1"):
    return f"refunded to {customer}"
"""
CANARY = "canary-4711"


class Team:
    """A repository with the project in `policy/`, and a server with its own copy of the files."""

    def __init__(self, top, stack, patch):
        self.repo, self.served = top / "repo", top / "served"
        self.project, self._stack, self._patch = self.repo / "policy", stack, patch
        self.project.mkdir(parents=True)
        (self.repo / "docs").mkdir()
        (self.project / "bank.py").write_text(CODE)
        (self.project / "reachgate.yaml").write_text(POLICY)
        (self.repo / ".gitignore").write_text("__pycache__\n")
        self.git("init", "-qb", "main")
        self.commit()
        patch.chdir(self.repo / "docs")

    def git(self, *words):
        who = "-c", "user.name=A", "-c", "user.email=a@example.com"
        command = ["git", "-C", self.repo, *who, *words]
        return subprocess.check_output(command, text=True).strip()

    def commit(self):
        self.git("add", "-A")
        self.git("commit", "-qm", "A change", "--allow-empty")

    def edit(self, old, new, file="reachgate.yaml"):
        text = (self.project / file).read_text()
        assert old in text
        (self.project / file).write_text(text.replace(old, new))
        self.commit()

    def add(self, text):
        self.edit("\nagent:", f"\n{text}\n---\nagent:")

    def serve(self, *edit):
        shutil.copytree(self.project, self.served)
        if edit:
            file = self.served / "reachgate.yaml"
            file.write_text(file.read_text().replace(*edit))
        self.server = self._stack.enter_context(serving(self.served))
        self.keys = {kind: self.server.key(kind) for kind in ("ci", "host")}
        self.keys |= {n: self.server.key("person", n) for n in ("alice", "bob", "carol", "root")}
        return self

    def go_live(self):
        first = self.publish()
        for name in ("bob", "root"):
            self.remote(name, "revisions", "approve", first)
        assert self.refund(1) == "done"
        return self

    def run(self, *words, key=None):
        words = list(map(str, words))
        return CliRunner().invoke(main, words, env={"REACHGATE_KEY": key}, catch_exceptions=False)

    def remote(self, who, *words):
        return self.run("-C", self.project, *words, "--url", self.server.url, key=self.keys[who])

    def local(self, *words):
        return self.run("-C", self.served, *words)

    def publish(self):
        done = self.remote("ci", "publish", "--json")
        assert done.exit_code == 3, done.output
        return json.loads(done.stdout)["id"]

    def refund(self, amount):
        arguments = {"amount": amount, "customer": CANARY}
        return self.server.gateway.run("helper").call("bank.refund", arguments).status

    def console(self, person, publication, action=None):
        """Sign in by a link, open a publication's page, and press one of its buttons."""
        http, path = self.server.http, f"/console/revisions/{publication}"
        http.cookies.clear()
        link = keys.create_link(
            self.server.actor, person, keys.SESSION_LIFE, self.server.url
        ).secret
        for page, target in [(link, "/console/sign-in"), (path, action and f"{path}/{action}")]:
            text = http.get(page).text
            if target:
                form = dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', text))
                headers = {"Origin": self.server.url}
                sent = http.post(target, data=form | {"reason": "why"}, headers=headers)
                assert sent.status_code == 303, sent.text
        return text

    def send(self, path, change, **more):
        """Upload the project with its snapshot edited, as another program could."""
        upload = Upload.of(Project.load(self.project))
        declared = json.loads(upload.snapshot.partition("\n")[0])
        change(declared)
        candidate = {"snapshot": json.dumps(declared), "files": upload.files}
        return self.server.post(f"/api/v1{path}", self.keys["ci"], {"candidate": candidate, **more})


@pytest.fixture
def team(tmp_path, monkeypatch):
    monkeypatch.delenv("REACHGATE_DATABASE", raising=False)
    with contextlib.ExitStack() as stack:
        yield Team(tmp_path, stack, monkeypatch)


@pytest.fixture
def live(team):
    return team.serve().go_live()


def test_a_change_goes_from_a_branch_to_live_and_back(team):
    team.serve()
    first = team.publish()
    assert "is now allowed" in team.console("bob", first, "approve")
    team.console("alice", first, "approve")
    assert team.refund(500) == "denied"

    team.git("switch", "-qc", "larger-refunds")
    team.edit("max: 100", "max: 1000")
    report = team.run("report", "main...HEAD", "--url", team.server.url, key=team.keys["ci"])
    assert report.exit_code == 0
    assert "Who must agree: payments." in report.stdout
    assert "was denied, and is now allowed" in report.stdout
    assert "1 call decided again: 1 would change" in report.stdout

    team.git("switch", "-q", "main")
    team.git("merge", "-q", "larger-refunds")
    change = team.publish()
    assert team.git("rev-parse", "HEAD") in team.console("bob", change, "approve")
    assert team.refund(500) == "denied"
    team.console("alice", change, "approve")
    assert team.refund(500) == "done"

    team.console("bob", change, "rollback")
    assert (team.refund(500), team.refund(5)) == ("denied", "done")
    assert not (team.project / ".reachgate").exists()
    assert team.remote("root", "verify").exit_code == 0


@pytest.mark.parametrize("limit", ["max: 1000", "max: 10"])
@pytest.mark.parametrize("writer", ["bob", "root"])
def test_nobody_approves_alone_by_way_of_ci(live, limit, writer):
    live.edit("max: 100", limit)
    assert live.remote("ci", "publish", "--as", "alice").exit_code == 2
    change = live.publish()
    for _ in range(2):
        again = live.remote(writer, "revisions", "approve", change)
        assert (again.exit_code, "waits for a second person" in again.stdout) == (3, True)
    assert live.remote("alice", "revisions", "approve", change).exit_code == 0


def test_two_people_do_not_stand_in_for_the_owner(live):
    live.edit("max: 100", "max: 1000")
    change = live.publish()
    assert live.remote("carol", "revisions", "approve", change).exit_code == 2
    assert "waits for payments" in live.remote("alice", "revisions", "approve", change).stdout


def test_a_change_that_concerns_one_person_can_find_its_second(team):
    team.edit("root: {admin: true}", "root: {}")
    team.edit("owner: support", "owner: payments")
    team.serve().go_live()


def test_what_a_ci_key_cannot_do(live):
    live.edit("max: 100", "max: 10")
    change, run = live.publish(), live.server.gateway.run("helper").id
    for words in [
        *(["revisions", action, change] for action in ("approve", "reject")),
        *(["rollback"], ["publish", "--shadow"], ["promote"], ["shadow"], ["verify"]),
        *(["replay", run], ["key", "list"], ["key", "create", "--ci"]),
        ["revisions", "show", change, "--policy"],
    ]:
        refused = live.remote("ci", *words)
        assert refused.exit_code == 2, words
        assert "permission denied" in refused.stderr or "A ci key only" in refused.stderr


def test_a_ci_key_sees_nothing_that_a_call_held(live):
    live.edit("{amount: {max: 100}}", "{customer: c-1}")
    assert CANARY in live.remote("root", "backtest", "--json").stdout
    live.remote("root", "publish", "--note", CANARY)
    for words in (["backtest"], ["backtest", "--json"], ["report"], ["revisions", "--json"]):
        shown = live.remote("ci", *words)
        assert shown.exit_code == 0
        assert CANARY not in shown.output
    assert len(json.loads(live.remote("ci", "backtest", "--json").stdout)["changed"]) == 1
    assert CANARY not in live.remote("root", "report").stdout


def test_a_pipeline_can_run_again_but_not_flood_the_review(live, monkeypatch):
    assert "is live." in live.remote("ci", "publish").stdout
    live.edit("max: 100", "max: 10")
    assert live.publish() == live.publish()
    monkeypatch.setattr(actions, "MAX_WAITING_FROM_CI", 1)
    live.edit("max: 10", "max: 20")
    assert "Approve or reject some" in live.remote("ci", "publish").stderr


def test_a_person_sees_only_their_part(live):
    live.edit("max: 100", "max: 10")
    change = json.loads(live.remote("root", "publish", "--note", CANARY, "--json").stdout)["id"]
    shown = live.server.get(f"/api/v1/publications/{change}", live.keys["carol"]).text
    assert "bank.refund" not in shown
    assert CANARY not in shown + live.remote("carol", "revisions").stdout
    assert "Not shown" in live.remote("carol", "revisions", "show", change).stdout
    assert live.remote("carol", "diff").exit_code == 2
    assert live.remote("root", "key", "create", "--person", "bob").exit_code == 2


def test_commands_print_the_same_with_a_url(live, tmp_path):
    run = live.server.gateway.run("helper")
    for amount in range(40, 150):  # More than a page of steps.
        run.call("bank.refund", {"amount": amount})
    live.edit("max: 100", "max: 50")
    change = live.publish()
    checkpoint = tmp_path / "checkpoint.json"
    live.local("verify", "--save", checkpoint)
    for words in [
        *(["revisions"], ["revisions", "show", change], ["revisions", "show", "pub_0"]),
        *(["revisions", "show", change, "--policy"], ["reload"], ["shadow"]),
        *(["diff", live.project, "--fail-on-widen"], ["key", "list", "--all"]),
        ["backtest", live.project, "--fail-on-change", "--since", "1h"],
        ["backtest", live.project, "--agent", "nobody"],
        *(["replay", run.id], ["replay", "run_0"], ["verify", "--checkpoint", checkpoint]),
        ["publish", live.project, "--as", "alice"],
        ["revisions", "approve", change, "--as", "nobody"],
        *(["key", "revoke", "key_0"], ["key", "create", "--agent", "nobody"]),
        ["rollback", "--as", "alice"],
    ]:
        for form in ([], ["--json"]):
            here, there = live.local(*words, *form), live.remote("host", *words, *form)
            assert here.output.splitlines() == there.output.splitlines(), words
            assert here.exit_code == there.exit_code, words
    pages = tmp_path / "here.html", tmp_path / "there.html"
    live.local("replay", run.id, "--html", pages[0])
    live.remote("host", "replay", run.id, "--html", pages[1])
    assert pages[0].read_text() == pages[1].read_text()


def test_actions_print_the_same_with_a_url(live):
    def both_ways(cli):
        live.edit("max: 100", "max: 50")
        printed = [cli("publish", live.project, "--shadow", "--as", "alice")]
        printed += [cli("promote", "--as", "alice"), cli("promote", "--as", "alice", "--force")]
        change = re.search(r"approve (pub_\w+)", printed[-1].stdout)[1]
        printed += [cli("revisions", "approve", change, "--as", name) for name in ("alice", "bob")]
        printed.append(cli("rollback", "--as", "bob"))
        back = re.search(r"pub_\w+", printed[-1].stdout)[0]
        printed.append(cli("revisions", "approve", back, "--as", "alice"))
        printed.append(cli("key", "revoke", cli("key", "create", "--ci").stdout.strip()))
        live.edit("max: 50", "max: 100")
        changing = r"(pub|key)_\w+|[\d-]+ \d+:\d+:\d+"
        return [(each.exit_code, re.sub(changing, "", each.output)) for each in printed]

    here = both_ways(live.local)
    assert [code for code, _ in here] == [0, 1, 3, 2, 0, 3, 0, 0]
    assert both_ways(lambda *words: live.remote("host", *words)) == here


def test_a_url_needs_a_key_and_never_falls_back_to_the_local_store(live):
    assert "needs a key" in live.local("revisions", "--url", live.server.url).stderr
    assert live.run("-C", live.served, "revisions", "--url", "", key="k").exit_code == 2
    assert "--as" in live.local("rollback").stderr


def _refund(declared):
    return declared["tools"]["bank"]["operations"]["refund"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda d: d["agents"]["helper"]["policies"][0].update(operation=["bank.no"]), "bank.no"),
        (lambda d: d["agents"]["helper"].update(id="other"), "is listed as"),
        (lambda d: d["agents"]["helper"].update(polices=[]), "is not a key here"),
        (lambda d: _refund(d).pop("parameters"), "only its code could tell"),
        (lambda d: d["tools"]["bank"].update(adapter="os"), "There is no adapter"),
        (lambda d: d["tools"]["bank"]["code"]["bank.py"].update(text="pass"), "is not that of"),
        (lambda d: d["tools"]["notes"]["operations"]["read"].update(resources=[]), "its adapter"),
        (lambda d: d.update(tools=[]), "refuses this project"),
        (lambda d: d.update(x="x" * (16 << 20)), "at most 16 MiB"),
    ],
)
def test_the_server_checks_an_upload_again(team, change, cause):
    team.add("tool: {name: notes, owner: root, adapter: files, root: ../docs}")
    refused = team.serve().send("/publications", change)
    assert (refused.status_code, cause in refused.text) == (422, True), refused.text


@pytest.mark.parametrize("code", [None, {}])
def test_an_upload_cannot_drop_the_check_on_code_without_its_owner(live, code):
    sent = live.send("/publications", lambda declared: declared["tools"]["bank"].update(code=code))
    assert "payments" in sent.json()["waiting_for"]


def test_every_example_project_can_be_uploaded(team, tmp_path):
    assert team.run("demo", tmp_path / "demo").exit_code == 0
    shop = Path(__file__).parent.parent / "docs/shop"
    for folder in (tmp_path / "demo", shutil.copytree(shop, tmp_path / "shop"), team.project):
        project = Project.load(folder)
        assert Upload.of(project).checked(project).revision == project.revision


def test_a_first_upload_cannot_name_its_own_reviewers(team):
    team.serve("source: published", "source: files")
    team.edit("carol: {}", "carol: {admin: true}")
    team.edit("alice: {groups: [support]}", "alice: {groups: [support, payments]}")
    team.edit("max: 100", "max: 1000")
    first = team.publish()
    assert team.remote("carol", "revisions", "approve", first).exit_code == 2
    waits = team.remote("alice", "revisions", "approve", first).stdout
    assert "waits for payments and an admin" in waits


def test_going_from_files_to_published_refuses_no_call(team):
    team.serve("source: published", "source: files")
    assert team.refund(5) == "done"
    (team.served / "reachgate.yaml").write_text(POLICY.replace("max: 100", "max: 1000"))
    assert (team.refund(5), team.refund(500)) == ("done", "denied")
    assert team.server.get("/readyz").status_code == 200
    for amount, status in [(5, 0), (500, 1)]:  # A gateway that starts meanwhile.
        arguments = json.dumps({"amount": amount})
        assert team.local("call", "helper", "bank.refund", arguments).exit_code == status
    first = json.loads(team.local("publish", "--as", "alice", "--json").stdout)["id"]
    assert "at most 100" in team.console("bob", first, "approve")
    team.console("root", first, "approve")
    assert team.refund(500) == "done"


def test_owners_review_the_very_first_revision_in_the_console(team):
    team.serve()
    first = json.loads(team.local("publish", "--as", "alice", "--json").stdout)["id"]
    assert "bank.refund" not in team.console("carol", first)
    assert "bank.refund" in team.console("bob", first, "approve")
    assert team.refund(5) == "done"


@pytest.mark.parametrize("where", ["here", "on the server"])
def test_a_waiting_publication_is_announced_to_its_approvers(team, where):
    with Scripted() as hooks:
        listed = ", ".join(
            f"{{url: '{hooks.url}/{name}', approvers: {name}, format: {format}, events: all}}"
            for name, format in [("payments", "json"), ("bob", "slack"), ("support", "json")]
        ).replace("approvers: bob", "approvers: payments")
        settings = f"approvals: {{webhooks: [{listed}]}}, server: {{url: 'https://gate.example'}}"
        team.edit("timezone: Asia/Shanghai", settings)
        team.serve()
        if where == "here":
            team.local("publish", "--as", "alice")
        else:
            team.edit(hooks.url, f"{hooks.url}/unreviewed")
            team.publish()
        eventually(lambda: len(hooks.seen) == 2)
    sent = {request.path: request.json for request in hooks.seen}
    event = sent.pop("/payments")
    assert (event["type"], event["data"]["waiting_for"][0]) == ("publication.waiting", "payments")
    assert event["url"] == f"https://gate.example/console/revisions/{event['data']['id']}"
    assert "It waits for payments" in json.dumps(sent["/bob"])


def test_diff_takes_git_refs_in_any_folder(team, monkeypatch):
    team.git("switch", "-qc", "feature/more")
    team.edit("max: 100", "max: 1000")
    team.git("switch", "-q", "main")
    team.edit("  carol: {}\n", "")
    team.git("switch", "-q", "feature/more")
    (team.project / "reachgate.yaml").write_text("not: [loaded")
    (team.project / "deep").mkdir()
    status = team.git("status", "--porcelain")
    for folder in (team.repo, team.repo / "docs", team.project, team.project / "deep"):
        monkeypatch.chdir(folder)
        shown = team.run("diff", "main..HEAD", "--fail-on-widen")
        assert (shown.exit_code, "carol is a new person" in shown.stdout) == (1, True)
    assert team.run("diff", "main", "feature/more").stdout == shown.stdout
    assert team.run("diff", "main..").stdout == shown.stdout
    since_it_left = team.run("diff", "main...HEAD").stdout
    assert "at most 1000" in since_it_left
    assert "carol" not in since_it_left
    assert team.git("status", "--porcelain") == status


def test_diff_follows_code_and_a_project_that_moves_or_is_new(team):
    team.edit("refunded to", "paid to", "bank.py")
    assert "its code in bank.py changes" in team.run("diff", "HEAD~1..HEAD").stdout
    team.git("mv", "policy", "rules")
    team.commit()
    assert "changes no reach" in team.run("diff", "HEAD~1..HEAD").stdout
    empty = team.git("commit-tree", "-m", "Empty", team.git("hash-object", "-wttree", "/dev/null"))
    assert "is newly registered" in team.run("diff", f"{empty}..HEAD").stdout
    assert "has no project" in team.run("diff", f"{empty}..{empty}").stderr
    assert "no commit in common" in team.run("diff", f"{empty}...HEAD").stderr


def test_diff_says_what_it_cannot_find(team, tmp_path, monkeypatch):
    assert 'Git knows no commit "mian"' in team.run("diff", "mian..HEAD").stderr
    assert "Git knows no commit" in team.run("diff", "HEAD..--all").stderr
    assert "There is no folder" in team.run("diff", "../nothing").stderr
    shutil.copytree(team.project, team.repo / "other")
    assert "several projects: other and policy" in team.run("diff", "main..HEAD").stderr
    assert team.run("-C", team.project, "diff", "main..HEAD").exit_code == 0
    monkeypatch.chdir(tmp_path)
    assert "not a git repository" in team.run("diff", "main..HEAD").stderr


def test_a_report_with_no_server_has_every_failure(team):
    team.git("switch", "-qc", "change")
    case = "{name: '@all', agent: helper, operation: bank.refund, arguments: {amount: 1}"
    team.add(f"cases: [{case}, expect: deny}}]")
    failed = team.run("report", "main..HEAD")
    assert failed.exit_code == 1
    assert re.search(r"0 cases passed, 1 failed.\n\n```text\n.*@all", failed.stdout)
    assert "Not run: there is no trace here" in failed.stdout
    team.edit("effect: allow", "effect: alow")
    broken = team.run("report", "main..HEAD")
    assert (broken.exit_code, 'not "alow"' in broken.stdout) == (2, True)
    assert not (team.project / ".reachgate").exists()


def test_the_server_runs_and_reads_nothing_on_an_uploads_word(live, tmp_path, monkeypatch):
    private, ran = tmp_path / "private", tmp_path / "ran"
    private.mkdir()
    (private / "url").write_text("sqlite:///private-value")
    (live.served / "new.py").write_text(f"open({str(ran)!r}, 'w')\n")
    (live.project / "new.py").write_text("def go(): ...\n")
    live.server.gateway.run("helper").call("disk.read", {"path": "url"})
    for tool in [
        "name: new, adapter: python, config: {module: new.py}, operations: {go: {action: read}}",
        f"name: db, adapter: sql, config: {{url: '${{file:{private}/url}}'}}",
        f"name: disk, adapter: files, root: {private}",
        f"name: sh, adapter: command, root: {private}, config: {{cwd: {private}}}",
    ]:
        live.add(f"tool: {{owner: root, {tool}}}")
    live.edit("  policies:\n", "  policies:\n    - {effect: allow, operation: [disk.*, new.go]}\n")
    body = {"candidate": vars(Upload.of(Project.load(live.project)))}

    touched = []
    for name in ("os.stat", "os.lstat", "os.scandir", "io.open"):
        module, function = name.split(".")
        real = getattr(__import__(module), function)

        def watched(path, *more, real=real, **options):
            touched.append(str(path))
            return real(path, *more, **options)

        monkeypatch.setattr(name, watched)
    answers = {
        path: live.server.post(f"/api/v1{path}", live.keys["ci"], body | more)
        for path, more in {"/diff": {}, "/backtest": {}, "/publications": {"note": "n"}}.items()
    }
    assert [answer.status_code for answer in answers.values()] == [200] * 3
    assert answers["/backtest"].json()["counts"]["undetermined"] == 1
    change = answers["/publications"].json()["publication"]["id"]
    assert "disk.read" in live.console("root", change, "reject")
    shadow = live.server.post("/api/v1/publications", live.keys["root"], body | {"shadow": True})
    assert "Publish it for review instead" in shadow.text
    tmp_path.stat()
    assert str(tmp_path) in touched  # The watch works.
    assert [path for path in touched if str(private) in path or "new.py" in path] == []
    assert not ran.exists()


def test_a_first_publication_is_compared_with_the_policy_in_force(team):
    team.serve("source: published", "source: files")
    team.edit("max: 100", "max: 500")
    report, sent = team.remote("ci", "report").stdout, team.remote("ci", "publish").stdout
    for text in (report, sent):
        assert "at most 100" in text
        assert "new agent" not in text
    assert "bank.refund {amount: 101," in sent
    assert "It needs 2 more approvals. The next can come from bob or root." in sent
    first = team.publish()
    waits = team.remote("root", "revisions", "approve", first).stdout
    assert "It needs 1 more approval. The next can come from bob." in waits
    assert team.remote("bob", "revisions", "approve", first).exit_code == 0


def test_a_job_that_runs_again_does_not_undo_a_rollback(live):
    live.edit("max: 100", "max: 1000")
    live.go_live()
    assert live.remote("bob", "rollback").exit_code == 0
    again = live.remote("ci", "publish")
    assert (again.exit_code, "is rolled back." in again.stdout) == (0, True)

    live.commit()
    reopened = live.publish()
    live.edit("max: 1000", "max: 100")
    (line,) = live.remote("ci", "publish").stdout.splitlines()
    assert line.endswith("is live.")
    assert "reverted" in live.remote("bob", "revisions", "approve", reopened).stderr
    assert live.refund(500) == "denied"


def test_the_report_tells_changes_of_earlier_revisions_apart(live):
    assert live.refund(500) == "denied"
    live.edit("max: 100", "max: 1000")
    assert "An earlier revision" not in live.remote("ci", "report").stdout
    live.go_live()
    assert "than the live one decided 1 of these" in live.remote("ci", "report").stdout
