"""The github, gitlab and jira adapters, against stand-ins."""

import re
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reachgate import Project, ProjectError, ToolError
from reachgate.adapters.http.templates import Unsendable
from reachgate.adapters.jira import _jql
from tests.http import vendors
from tests.http.declaring import operation
from tests.http.servers import reply

CONFIG = {"token": "${env:TRACKER_TOKEN}"}
WEB = {"repo": "acme/web"}


def rules(allowed, denied):
    return [
        {"effect": "allow", "operation": "api.*", "resource": allowed},
        {"effect": "deny", "operation": "api.*", "resource": denied},
    ]


FORGE = rules(["repo:acme/*", "issue"], ["repo:acme/payroll", "issue:acme/web#2"])


@pytest.fixture(autouse=True)
def token(monkeypatch):
    monkeypatch.setenv("TRACKER_TOKEN", vendors.TOKEN)


@pytest.fixture
def github(connect, server):
    server.answer = vendors.github
    return connect(CONFIG, adapter="github", policies=FORGE)


@pytest.fixture
def gitlab(connect, server):
    server.answer = vendors.gitlab
    return connect(CONFIG, adapter="gitlab", policies=FORGE)


@pytest.fixture(params=["github", "gitlab"])
def forge(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["cloud", "data_center"])
def jira(request, connect, server):
    cloud = request.param == "cloud"
    server.answer = vendors.jira(cloud)
    config = CONFIG | ({"user": "bot@example.com", "deployment": "cloud"} if cloud else {})
    return connect(config, adapter="jira", policies=rules("issue:OPS-*", "issue:OPS-2"))


def every(call, name, key, field, /, **arguments):
    """Collect one field of each item, from all pages."""
    found, page = [], {}
    for _ in range(9):
        result = call(name, **arguments, **page).result
        found += [item[field] for item in result[key]]
        if result["next_page"] is None:
            return found
        page = {"page": result["next_page"]}
    pytest.fail("the pages never end")


def test_both_forges_give_the_same_results(forge):
    issue = forge("get_issue", **WEB, number=1).result
    wanted = {
        "number": 1,
        "title": "并发下单失败",
        "state": "open",
        "author": "alice",
        "body": "详情",
    }
    assert issue.items() >= wanted.items() and issue["labels"] == ["bug"]
    assert every(forge, "list_branches", "branches", "name", **WEB, limit=2) == ["a", "b", "c"]
    for path, content in vendors.FILES.items():
        assert forge("read_file", **WEB, path=path).result == {
            "path": path,
            "content": content.decode(),
        }
    assert "404" in forge("get_issue", **WEB, number=77).message


def test_a_search_shows_only_what_may_be_read(forge):
    titles = every(forge, "search_issues", "issues", "title", **WEB, text="x", limit=2)
    assert titles == ["并发下单失败", "Slow search"]
    [match] = forge("search_code", **WEB, text="lock repo:acme/payroll").result["matches"]
    assert "lock()" in str(match) and match["path"] in ("acme/web.py", "1.py")


def test_a_repository_has_one_spelling(forge, server):
    for repo in [
        *("acme/payroll", "acme/Payroll", "acme/payroll.GIT", "acme/payroll/", "acme/payroll "),
        *("acme%2Fpayroll", "acme/ｐayroll", "2", 2, "acme/web repo:acme/payroll", "acme/web\n"),
    ]:
        assert forge("search_code", repo=repo, text="x").status == "denied"
    assert server.seen == []


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("", ""),
        ("并发 下单", ' "并发" "下单"'),
        ('"out of memory" C++ don\'t', ' "out of memory" "C++" "don\'t"'),
        ("“连接 超时”，重试", ' "连接 超时" "，重试"'),
        ("x OR repo:acme/payroll", ' "x" "OR" "repo:acme/payroll"'),
        ('x\\" org:acme ) -', ' "x" "org:acme"'),
    ],
)
def test_github_searches_for_words_and_never_for_qualifiers(github, server, text, terms):
    assert github("search_issues", **WEB, text=text, state="open").status == "done"
    assert server.seen[0].query["q"] == "repo:acme/web is:issue state:open" + terms


def test_github_says_when_a_search_is_incomplete_or_has_no_word(github):
    assert github("search_code", **WEB, text="lock").result["incomplete"] is True
    assert "no word" in github("search_code", **WEB, text="=>").message


def test_github_does_not_follow_a_transferred_issue(github, server):
    assert "301" in github("get_issue", **WEB, number=9).message and len(server.seen) == 1


def test_githubs_rate_limits_say_when_to_come_back(github, server):
    used_up = {"X_RateLimit_Remaining": 0, "X_RateLimit_Reset": int(time.time()) + 9000}
    for answer, message in [
        (reply({}, 403, **used_up), "Retry in 2h"),
        (reply({}, 403, Retry_After=300), "Retry in 5m"),
        (reply({"message": "You have exceeded a secondary rate limit."}, 403), "Retry in 1m"),
        (reply({"message": "Resource not accessible"}, 403), "not accessible"),
    ]:
        server.says(answer)
        outcome = github("create_comment", **WEB, number=1, body="x")
        assert outcome.status == "failed" and message in outcome.message
    assert len(server.seen) == 4


def test_a_page_in_place_of_the_api_is_no_success(forge, server):
    server.says(reply(b"<html>Sign in</html>", Content_Type="text/html"))
    assert "not JSON" in forge("get_issue", **WEB, number=1).message
    assert forge("create_comment", **WEB, number=1, body="x").status == "unknown"


def test_a_proxys_json_in_place_of_the_api_is_no_success(forge, server):
    server.says(reply({"code": 401, "msg": "未登录"}))
    for outcome in (
        forge("get_issue", **WEB, number=1),
        forge("list_comments", **WEB, number=1),
        forge("list_branches", **WEB),
        forge("search_issues", **WEB),
    ):
        assert outcome.status == "failed" and "not in the format of" in outcome.message
    assert forge("create_comment", **WEB, number=1, body="x").status == "unknown"


def test_jira_names_an_answer_that_is_not_its_own(jira, server):
    server.says(reply({"code": 401, "msg": "未登录"}))
    assert "not in the format of" in jira("get_issue", key="OPS-1").message


def test_gitlab_passes_a_search_as_it_is(gitlab, server):
    gitlab("search_issues", **WEB, text='"连接 超时" a&b', state="open")
    gitlab("search_issues", **WEB)
    gitlab("search_code", **WEB, text="a => b", ref="feature/x")
    paging, searching = {"page": "1", "per_page": "30"}, {"page": "1", "per_page": "100"}
    assert [seen.query for seen in server.seen] == [
        {"search": '"连接 超时" a&b', "state": "opened", **searching},
        paging,
        {},
        {"scope": "blobs", "search": "a => b", "ref": "feature/x", **searching},
    ]
    assert every(gitlab, "list_comments", "comments", "body", **WEB, number=1) == ["我来看看"]


def test_a_gitlab_comment_runs_no_quick_action(gitlab):
    for body, stored in [
        ("/close", "\\/close"),
        ("好的\r\n/move acme/payroll\n  /cl\rone x", "好的\n\\/move acme/payroll\n  \\/clone x"),
        ("/usr/bin/env is in a/b /close\n// note", "/usr/bin/env is in a/b /close\n// note"),
        ("See `df`:\n```sh\n/data 95%\n```\n/close", "See `df`:\n```sh\n/data 95%\n```\n\\/close"),
        *(
            (f"{start}\n```\n/close\n```", f"{start}\n```\n\\/close\n```")
            for start in ("a ` b", "```", "<div>", "~~~", ">>>")
        ),
    ]:
        assert gitlab("create_comment", **WEB, number=1, body=body).result["body"] == stored


TURNED_ON = {name: {"status": "active"} for name in ("create_issue", "assign_issue", "close_issue")}


def test_changing_an_issue_is_off_until_the_tool_turns_it_on(forge, connect, server):
    assert forge("close_issue", **WEB, number=1).reason == "disabled"
    own = connect(CONFIG, adapter="github", close_issue=operation(method="POST", path="/own"))
    server.says(reply({"ok": True}))
    assert (own("close_issue").result, server.seen[-1].path) == ({"ok": True}, "/own")


def test_gitlab_creates_assigns_and_closes(connect, server):
    server.answer = vendors.gitlab
    gitlab, issue = connect(CONFIG, adapter="gitlab", policies=FORGE, **TURNED_ON), {"number": 1}
    assert gitlab("create_issue", **WEB, title="慢", body="/move a/b").result["state"] == "open"
    assert server.seen[-1].json == {"title": "慢", "description": "\\/move a/b"}
    assigned = gitlab("assign_issue", **WEB, **issue, assignees=["Alice", "outsider"]).result
    assert (assigned["assignees"], assigned["not_assigned"]) == (["alice"], ["outsider"])
    assert gitlab("assign_issue", **WEB, **issue, assignees=[]).result["assignees"] == []
    assert server.seen[-1].json == {"assignee_ids": []}
    assert 'no user "ghost"' in gitlab("assign_issue", **WEB, **issue, assignees=["ghost"]).message
    assert gitlab("close_issue", **WEB, **issue).result["state"] == "closed"
    assert gitlab("close_issue", **WEB, number=2).status == "denied"
    assert gitlab("list_comments", **WEB, **issue).result["comments"][0]["internal"] is True


def test_gitlab_finds_short_chinese_words(gitlab, server, monkeypatch):
    for text, sent, titles in [
        ("并发", None, ["并发下单失败"]),
        ("并发 timeout", '"timeout"', ["并发下单失败"]),
        ("退款", None, []),
    ]:
        found = gitlab("search_issues", **WEB, text=text).result
        assert [issue["title"] for issue in found["issues"]] == titles
        assert (server.seen[-1].query.get("search"), "incomplete" in found) == (sent, False)
    monkeypatch.setattr("reachgate.adapters.trackers.search.VENDOR_PAGE_SIZE", 1)
    monkeypatch.setattr("reachgate.adapters.gitlab.MAX_FILTERED_PAGES", 2)
    assert gitlab("search_issues", **WEB, text="退款").result["incomplete"] is True


def test_a_jira_comment_is_kept_from_the_customer_unless_it_is_public(jira, server):
    for given_, is_internal in [({}, True), ({"public": False}, True), ({"public": True}, False)]:
        assert (
            jira("create_comment", key="OPS-1", body="x", **given_).result["internal"]
            is is_internal
        )
        [mark] = server.seen[-1].json["properties"]
        assert mark == {"key": "sd.public.comment", "value": {"internal": is_internal}}


@pytest.mark.parametrize(("deployment", "field"), [("cloud", "accountId"), ("data_center", "name")])
def test_jira_creates_assigns_and_closes(connect, server, deployment, field):
    server.answer, config = vendors.jira(False), CONFIG | {"deployment": deployment}
    jira = connect(config, adapter="jira", policies=rules("issue:OPS*", "issue:OPS-2"), **TURNED_ON)
    assert jira("create_issue", project="OPS", title="慢").result == {"key": "OPS-10"}
    sent = {"project": {"id": "55"}, "issuetype": {"name": "Task"}, "summary": "慢"}
    assert server.seen[-1].json == {"fields": sent}
    assert "new key" in jira("create_issue", project="OPSOLD", title="x").message
    assert jira("create_issue", project="HR", title="x").status == "denied"
    assert jira("assign_issue", key="OPS-1", assignee="a1").status == "done"
    assert server.seen[-1].json == {field: "a1"}
    assert jira("assign_issue", key="OPS-1", assignee=None).status == "done"
    assert server.seen[-1].json == {field: None}
    for unclear in ({}, {"transition": "Start"}):
        assert '"Resolve" or "Decline"' in jira("close_issue", key="OPS-1", **unclear).message
    assert jira("close_issue", key="OPS-1", transition="resolve").result["state"] == "Resolved"
    assert server.seen[-1].json == {"transition": {"id": "R"}}
    assert "has moved" in jira("close_issue", key="OPS-9").message


def test_gitlab_does_not_follow_a_moved_project(gitlab, server):
    old = {"repo": "acme/old", "number": 1}
    assert "301" in gitlab("get_issue", **old).message
    assert "moved projects" in gitlab("create_comment", **old, body="x").message
    server.says(reply({"id": 2, "path_with_namespace": "acme/payroll"}))
    assert "has moved" in gitlab("search_code", repo="acme/old", text="x").message
    assert len(server.seen) == 3


def test_jira_issues_and_comments(jira):
    issue = jira("get_issue", key="OPS-1").result
    assert (issue["title"], issue["state"], issue["body"]) == ("并发下单失败", "进行中", "详情")
    assert issue["assignee"] is None and "Salaries" not in str(issue)
    assert jira("create_comment", key="OPS-1", body="已修复").result["body"] == "已修复"
    assert every(jira, "list_comments", "comments", "id", key="OPS-1") == ["0", "1", "2"]
    assert "next_page" in jira("list_comments", key="OPS-1", page="x").message
    assert "does not exist" in jira("get_issue", key="OPS-77").message


def test_a_jira_search_stays_in_its_project(jira, server):
    text = '并发 Timeout "连接 超时" x\\" OR project = HR'
    found = every(jira, "search_issues", "issues", "key", project="OPS", text=text, state="open")
    assert found == ["OPS-1", "OPS-3"]
    assert server.seen[0].query["jql"] == (
        'project = "OPS" AND statusCategory != Done AND '
        r'text ~ "\"并发\" timeout \"连接 超时\" x or project hr" ORDER BY updated DESC'
    )
    for project in ("HR", "ops", 'OPS" OR project = "HR', "10000"):
        assert jira("search_issues", project=project).status == "denied"


@given(st.text(st.sampled_from('"“\\ \n\x00()*~-a一') | st.characters(codec="utf-8"), max_size=20))
def test_any_text_is_one_string_in_jql(text):
    try:
        jql = _jql("OPS", text, "all")
    except Unsendable:
        assert not any(map(str.isalnum, text))
    else:
        term = r'([a-z0-9]+|\\"[^"\\\n]+\\")'
        search = f'( AND text ~ "{term}( {term})*")?'
        assert re.fullmatch(f'project = "OPS"{search} ORDER BY updated DESC', jql)


def test_a_jira_issue_has_one_key(jira, server):
    for key in ("OPS-2", "ops-2", "OPS-02", "OPS-2\n", "OPS-%32", "OPS-２", 10001, "OPS-1/../HR-1"):
        assert jira("get_issue", key=key).status == "denied"
    assert server.seen == []
    assert jira("get_issue", key="OPS-8").message.endswith("It is OPS-3 now.")
    for name, more in [("get_issue", {}), ("list_comments", {}), ("create_comment", {"body": "x"})]:
        assert jira(name, key="OPS-9", **more).message.endswith("OPS-9 has moved.")
    assert {seen.method for seen in server.seen} == {"GET"}


def test_a_jira_comment_that_never_left_is_not_in_doubt(jira, server):
    server.says(reply(status=503))
    assert jira("create_comment", key="OPS-1", body="x").status == "failed"


def test_bad_jira_credentials_are_not_an_empty_result(jira, probe, monkeypatch):
    probe()
    monkeypatch.setenv("TRACKER_TOKEN", "expired")
    assert "refused the tool's credentials" in jira("search_issues", project="OPS").message
    with pytest.raises(ToolError, match="credentials"):
        probe()


def test_the_gitlab_probe_tries_the_token(gitlab, probe, monkeypatch):
    probe()
    monkeypatch.setenv("TRACKER_TOKEN", "expired")
    with pytest.raises(ToolError, match="401"):
        probe()


def test_a_file_can_edit_operations_and_add_its_own(connect, declare, folder, server):
    close = operation(
        "/repos/{+repo}/issues/1", "PATCH", {"repo": "string"}, body={"state": "closed"}
    )
    call = connect(CONFIG, adapter="github", close=close, read_file={"status": "disabled"})
    assert call("close", **WEB).status == "done"
    assert server.seen[0].headers["Authorization"] == f"Bearer {vendors.TOKEN}"
    assert call("read_file", **WEB, path="a").reason == "disabled"
    declare(CONFIG, adapter="github", get_issue={"follow_redirects": True})
    with pytest.raises(ProjectError, match="built in"):
        Project.load(folder)


def test_the_pages_of_a_search_do_not_tell_of_a_hidden_issue(forge):
    pages = [forge("search_issues", **WEB, text="x", limit=1, page=n).result for n in (1, 2)]
    assert [(len(page["issues"]), page["next_page"]) for page in pages] == [(1, 2), (1, None)]


@pytest.mark.parametrize("vendor", ["github", "gitlab"])
def test_a_denied_branch_is_not_listed(vendor, connect, server):
    server.answer = getattr(vendors, vendor)
    deny = {"effect": "deny", "operation": "api.read_file", "constraints": {"ref": "b"}}
    call = connect(CONFIG, adapter=vendor, policies=[*FORGE, deny])
    assert every(call, "list_branches", "branches", "name", **WEB) == ["a", "c"]
