"""On a real Gitea: the http adapter, `import openapi`, and what it shares with GitHub.

Starting it is the slow part, so these share one server, and each leaves the others' data alone.
"""

import base64

import pytest

from reachgate import ToolError
from tests.http.declaring import operation
from tests.http.servers import running_gitea

pytestmark = pytest.mark.xdist_group("gitea")

FILES = {"docs/说明 #1.md": "\ufeff# 并发\r\n".encode(), "logo.png": b"\x89PNG\xff", "empty": b""}
POLICIES = [
    {"effect": "allow", "operation": "api.*", "resource": ["repo:alice/*", "issue"]},
    {
        "effect": "deny",
        "operation": "api.*",
        "resource": ["repo:alice/payroll", "issue:alice/web#2"],
    },
]


@pytest.fixture(scope="module")
def gitea():
    with running_gitea() as gitea:
        gitea("POST", "/user/repos", name="web", private=True, auto_init=True)
        files = [
            {"operation": "create", "path": path, "content": base64.b64encode(content).decode()}
            for path, content in FILES.items()
        ]
        gitea("POST", "/repos/alice/web/contents", files=files, new_branch="feature/文档")
        for title in ("并发下单失败", "A secret one"):
            gitea("POST", "/repos/alice/web/issues", title=title, body="详情")
        gitea("POST", "/user/repos", name="old", private=True)
        gitea("POST", "/repos/alice/old/issues", title="Salaries")
        gitea("PATCH", "/repos/alice/old", name="payroll")
        yield gitea


@pytest.fixture
def config(gitea, monkeypatch):
    monkeypatch.setenv("GITEA_TOKEN", gitea.token)
    return {"url": f"{gitea.url}/api/v1", "token": "${env:GITEA_TOKEN}"}


@pytest.fixture
def github(connect, config):
    return connect(config, adapter="github", policies=POLICIES)


def test_declared_requests_with_each_kind_of_authentication(gitea, connect, config):
    find = operation("/repos/alice/{repo}/issues", takes={"repo": "string", "q": "string"})
    for auth in (
        {"type": "bearer", "token": config["token"]},
        {"type": "header", "name": "Authorization", "token": f"token {config['token']}"},
        {"type": "basic", "user": gitea.user, "password": gitea.password},
    ):
        call = connect({"url": config["url"], "auth": auth}, find=find)
        assert [issue["title"] for issue in call("find", repo="web", q="并发").result] == [
            "并发下单失败"
        ]
    assert "404" in call("find", repo="none", q="").message
    assert "301" in call("find", repo="old", q="").message


def test_its_own_document_imports_and_the_operations_work(gitea, config, cli, write, open_gateway):
    document = write(gitea.client.get(f"{gitea.url}/swagger.v1.json").content, "gitea.json")
    write(
        f"""
        tool:
          name: gitea
          owner: alice
          adapter: http
          config:
            url: {config["url"]}
            auth: {{type: bearer, token: "{config["token"]}"}}
        agent: {{id: helper, policies: [{{effect: allow, operation: gitea.*}}]}}
        """
    )
    imported = cli("import", "openapi", "gitea", document, "--tag", "issue")
    assert "attachment" in imported.output.lower() and "multipart/form-data" in imported.output
    assert cli("check").exit_code == 0
    run, repo = open_gateway().run("helper"), {"owner": "alice", "repo": "web"}
    made = run.call("gitea.issueCreateLabel", {**repo, "name": "缺陷", "color": "#ee0701"}).result
    label = {**repo, "id": made["id"]}
    assert run.call("gitea.issueEditLabel", {**label, "description": "坏了"}).status == "done"
    [stored] = gitea("GET", "/repos/alice/web/labels")
    assert (stored["name"], stored["description"]) == ("缺陷", "坏了")
    assert run.call("gitea.issueDeleteLabel", label).result == {"status": 204}


def test_issues_and_comments(github, gitea):
    issue = {"repo": "alice/web", "number": 1}
    got = github("get_issue", **issue).result
    assert (got["title"], got["body"], got["author"], got["labels"]) == (
        "并发下单失败",
        "详情",
        "alice",
        [],
    )
    made = github("create_comment", **issue, body='已修复 "引号" {body}').result
    assert gitea("GET", f"/repos/alice/web/issues/comments/{made['id']}")["body"] == made["body"]
    assert made["body"] == '已修复 "引号" {body}'
    assert github("list_comments", **issue).result == {"comments": [made], "next_page": None}
    assert "404" in github("get_issue", repo="alice/web", number=99).message


def test_creating_assigning_and_closing(connect, config, gitea):
    on = {name: {"status": "active"} for name in ("create_issue", "assign_issue", "close_issue")}
    github = connect(config, adapter="github", **on)
    number = github("create_issue", repo="alice/web", title="搜索很慢", body="x").result["number"]
    issue = {"repo": "alice/web", "number": number}
    assert github("assign_issue", **issue, assignees=["alice"]).result["assignees"] == ["alice"]
    assert "title" not in github("close_issue", **issue).result
    stored = gitea("GET", f"/repos/alice/web/issues/{number}")
    assert (stored["title"], stored["state"]) == ("搜索很慢", "closed")
    assert [user["login"] for user in stored["assignees"]] == ["alice"]
    assert github("assign_issue", **issue, assignees=[]).result["assignees"] == []
    assert not gitea("GET", f"/repos/alice/web/issues/{number}")["assignees"]


def test_a_search_says_that_gitea_has_none(github):
    for name in ("search_issues", "search_code"):
        assert "as Gitea" in github(name, repo="alice/web", text="x").message
    assert "Gitea" not in github("read_file", repo="alice/web", path="search/code").message


def test_branches_and_files(github):
    branches = github("list_branches", repo="alice/web").result["branches"]
    assert {branch["name"] for branch in branches} == {"main", "feature/文档"}
    on_branch = {"repo": "alice/web", "ref": "feature/文档"}
    assert (
        github("read_file", repo="alice/web", path="README.md")
        .result["content"]
        .startswith("# web")
    )
    assert (
        github("read_file", **on_branch, path="docs/说明 #1.md").result["content"] == "# 并发\r\n"
    )
    assert github("read_file", **on_branch, path="empty").result["content"] == ""
    assert "not UTF-8 text" in github("read_file", **on_branch, path="logo.png").message
    assert "is a folder" in github("read_file", **on_branch, path="docs").message
    assert '".."' in github("read_file", **on_branch, path="../../payroll/issues/1").message


def test_no_other_spelling_reaches_what_is_denied(github, gitea):
    assert gitea("GET", "/repos/ALICE/Payroll/issues/01")["title"] == "Salaries"
    for repo, number in [
        *((name, 1) for name in ("alice/payroll", "alice/PAYROLL", "alice/payroll.git")),
        *((name, 1) for name in ("alice/%70ayroll", "alice/web/../payroll", "alice/payroll\n")),
        *(("alice/web", number) for number in (2, "2", 2.0, "02", "+2", "２")),
    ]:
        assert github("get_issue", repo=repo, number=number).status == "denied"
    for suffix in (".wiki", ".json", "."):
        assert "404" in github("get_issue", repo=f"alice/payroll{suffix}", number=1).message
    assert "301" in github("get_issue", repo="alice/old", number=1).message
    assert github("create_comment", repo="alice/old", number=1, body="x").status == "failed"
    assert gitea("GET", "/repos/alice/payroll/issues/1/comments") == []


def test_the_probe_tries_the_token(declare, probe, config, monkeypatch):
    declare(config, adapter="github")
    probe()
    monkeypatch.setenv("GITEA_TOKEN", "0" * 40)
    with pytest.raises(ToolError, match="401"):
        probe()
