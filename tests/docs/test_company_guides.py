"""Follows the guides for developers and operators that need more than an empty folder."""

import os
from pathlib import Path

import httpx2
import yaml

from tests.http.servers import Scripted
from tests.support import json_lines, program


def test_guides_approvals_in_a_framework(page):
    page.read()
    calls = json_lines(page.run("reachgate trace --json"))
    assert [call["status"] for call in calls].count("done") == 1


def test_guides_policy_by_pull_request(page):
    """The recipes' commands run in a shell, as each service runs them, in a clone with no store."""
    page.run("git config --global user.name A && git config --global user.email a@a.example")
    page.read(until="pull_request:")
    assert ".reachgate" not in page.run("git ls-files")
    page.run("reachgate call clerk bank.refund '{\"amount\": 300}'", status=1)

    page.run("git clone -q . ../clone && cd ../clone")
    page.run("perl -pi -e 's/max: 500/max: 400/' reachgate.yaml && git commit -qam Less")
    os.environ["GITHUB_STEP_SUMMARY"] = "summary.md"
    github, gitlab = (yaml.safe_load(page.take()) for _ in range(2))
    commands = [step.get("run", "") for step in github["jobs"]["policy"]["steps"]]
    commands += [*gitlab["report"]["script"], *gitlab["publish"]["script"]]
    for command in commands:
        if command.startswith("reachgate"):
            page.run(command)
    assert page.printed[-1].count("waits for payments and a second person") == 1
    assert Path("summary.md").read_text() == Path("report.md").read_text()
    assert "Who must agree: payments." in Path("report.md").read_text()
    assert not Path(".reachgate").exists()


def test_guides_investigate_an_incident(page):
    page.read(until="from: [request]")
    lines = Path("reachgate.yaml").read_text().splitlines(keepends=True)
    page.save("".join([*lines[:14], page.take(), *lines[15:]]), "reachgate.yaml")


def test_guides_personal_data_and_audit(page):
    page.read()
    exported = Path("events.jsonl").read_text("utf-8")
    assert "Li Lei" in exported and "13800138000" not in exported
    remaining = page.run("reachgate events --json")
    assert "Li Lei" not in remaining and "u-1042" not in remaining


def test_guides_go_to_production(page, postgresql, oidc):
    for name in ("createdb", "pg_dump", "openssl"):
        program(name, ".ci/servers/debian")
    database = postgresql.url("production")
    client = oidc.register("https://gate.corp.example/console/sign-in/callback")
    oidc.set(accounts={"ann": {"groups": ["Staff", "Gateway Admins"]}})
    slack = page.enter_context(Scripted())
    os.environ.update(SIGN_IN_SECRET=client.secret, SLACK_WEBHOOK=f"{slack.url}/slack")
    for written, local in {
        "postgresql://reachgate@db.corp.example/reachgate?sslmode=verify-full": database,
        "--host db.corp.example --username reachgate": (
            f"--maintenance-db {postgresql.url(postgresql.home)}"
        ),
        "template0 reachgate": "template0 production",
        "https://login.corp.example": oidc.issuer,
        "client_id: reachgate": f"client_id: '{client.id}'",
    }.items():
        page.substitute(written, local)
    page.read()
    assert any(seen.method == "POST" for seen in slack.seen)

    with httpx2.Client(base_url=f"http://127.0.0.1:{page.port}", trust_env=False) as browser:
        response = browser.get("/console/sign-in/start")
        callback = httpx2.URL(oidc.authorize(response.headers["location"], "ann"))
        for path in (callback.raw_path.decode(), "/console"):
            cookie = response.headers.get_list("set-cookie")[0].partition(";")[0]
            response = browser.get(path, headers={"Cookie": cookie})
    assert "<b>ann</b> <small>Admin" in response.text
