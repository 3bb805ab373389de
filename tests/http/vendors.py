"""Stand-ins for GitHub, GitLab and Jira: the paths, paging and errors that their references give.

Each is an `answer` for a scripted server. Their searches are careless on purpose: they return hits
from other repositories and projects too, which the adapters must not pass on.
"""

import base64
import re
from urllib.parse import unquote

from tests.http.servers import reply

TOKEN = "canary-tracker-token"
TITLES = {"acme/web": ["并发下单失败", "A secret one", "Slow search"], "acme/payroll": ["Salaries"]}
FILES = {"src/说明.md": "# 并发\n".encode(), "large.json": b'{"n": "%s"}' % (b"x" * 2**20)}


def _page(seen, items, wrap=lambda items: items):
    number, size = int(seen.query.get("page", 1)), int(seen.query.get("per_page", 20))
    links = ['<http://vendor.invalid/?page=1>; rel="first"']
    links += [f'<http://vendor.invalid/?page={number + 1}>; rel="next"'] * (
        number * size < len(items)
    )
    return reply(wrap(items[(number - 1) * size : number * size]), Link=", ".join(links))


def _github_issue(repo, number):
    return {
        "repository_url": f"http://vendor.invalid/repos/{repo}",
        "number": number,
        "title": TITLES[repo][number - 1],
        "state": "open",
        "user": None if number == 3 else {"login": "alice"},
        "labels": [{"name": "bug"}],
        "assignees": [],
        "body": "详情",
    }


def github(seen):
    if seen.headers["Authorization"] != f"Bearer {TOKEN}":
        return reply({"message": "Bad credentials"}, 401)
    assert seen.headers["User-Agent"] and seen.headers["X-GitHub-Api-Version"] == "2022-11-28"
    path, accept = unquote(seen.path), seen.headers["Accept"]
    if path == "/search/issues":
        items = [_github_issue(repo, n + 1) for repo in TITLES for n in range(len(TITLES[repo]))]
        return _page(seen, items, lambda items: {"incomplete_results": False, "items": items})
    if path == "/search/code":
        matches = {"text_matches": [{"fragment": "lock()"}]} if "text-match" in accept else {}
        items = [
            {"path": f"{repo}.py", "repository": {"full_name": repo}, **matches} for repo in TITLES
        ]
        return _page(seen, items, lambda items: {"incomplete_results": True, "items": items})
    if path == "/repos/acme/web/issues/9":  # It was transferred.
        return reply({"message": "Moved Permanently"}, 301, Location="/repositories/2/issues/1")
    if found := re.fullmatch(r"/repos/(acme/web)/issues/([123])", path):
        return reply(_github_issue(found[1], int(found[2])))
    if path == "/repos/acme/web/branches":
        return _page(seen, [{"name": name, "protected": False} for name in ("a", "b", "c")])
    if content := FILES.get(path.removeprefix("/repos/acme/web/contents/")):
        if "raw" in accept:
            return reply(content)
        if content[2**20 :] and "object" not in accept:
            return reply({"message": "Only the raw and object media types are supported"}, 403)
        small = {"encoding": "base64", "content": base64.encodebytes(content).decode()}
        large = {"encoding": "none", "content": ""}
        return reply(
            {"type": "file", "size": len(content), **(large if content[2**20 :] else small)}
        )
    return reply({"message": "Not Found"}, 404)


def gitlab(seen):
    if seen.headers["Authorization"] != f"Bearer {TOKEN}":
        return reply({"message": "401 Unauthorized"}, 401)
    if seen.path == "/api/v4/user":
        return reply({"username": "bot"})
    if seen.path == "/api/v4/users":
        users = [{"id": 7, "username": "alice"}, {"id": 8, "username": "outsider"}]
        return reply([user for user in users if user["username"] == seen.query["username"].lower()])
    project, _, rest = seen.path.removeprefix("/api/v4/projects/").partition("/")
    if project == "acme%2Fold" and seen.method == "GET":
        return reply(b"moved", 301, Location=f"/api/v4/projects/2/{rest}")
    if project == "acme%2Fold":
        return reply({"message": "Non GET methods are not allowed for moved projects"}, 405)
    if project not in ("1", "acme%2Fweb"):
        return reply({"message": "404 Project Not Found"}, 404)
    author = {"author": {"username": "alice"}}
    issues = [
        {"id": 900 + n, "iid": n, "title": title, "state": "opened", "labels": ["bug"], **author}
        for n, title in enumerate(TITLES["acme/web"], 1)
    ]
    if (seen.method, rest) == ("POST", "issues/1/notes"):
        return reply({"id": 5, "body": seen.json["body"], **author}, 201)
    if seen.method in ("POST", "PUT") and rest in ("issues", "issues/1"):
        members = [{"username": "alice"} for id in seen.json.get("assignee_ids", ()) if id == 7]
        state = "closed" if seen.json.get("state_event") == "close" else "opened"
        return reply(issues[0] | {"state": state, "assignees": members})
    if found := re.fullmatch(r"repository/files/([^/]+)/raw", rest):
        return reply(FILES[unquote(found[1])], Content_Type="text/plain; charset=utf-8")
    single = {
        "": {"id": 1, "path_with_namespace": "acme/web"},
        "issues/1": issues[0] | {"description": "详情"},
    }
    lists = {
        "issues": issues,
        "issues/1/notes": [
            {"id": 1, "body": "mentioned in issue acme/payroll#1", "system": True, **author},
            {"id": 2, "body": "我来看看", "system": False, "internal": True, **author},
        ],
        "search": [
            {"project_id": n, "path": f"{n}.py", "startline": 4, "data": "lock()"} for n in (1, 2)
        ],
        "repository/branches": [{"name": name, "protected": True} for name in ("a", "b", "c")],
    }
    if rest in lists:
        return _page(seen, lists[rest])
    return reply(single[rest]) if rest in single else reply({"message": "404 Not found"}, 404)


JIRA_ISSUES = {
    "OPS-1": "并发下单失败",
    "OPS-2": "A secret one",
    "OPS-3": "Slow",
    "HR-1": "Salaries",
}
JIRA_FORMER_KEYS = {"OPS-8": "OPS-3", "OPS-9": "HR-1"}


def _jira_issue(key, seen):
    fields = {
        "summary": JIRA_ISSUES[key],
        "status": {"name": "进行中"},
        "assignee": None,
        "labels": ["bug"],
        "description": "详情",
        "issuelinks": [{"outwardIssue": {"key": "HR-1", "fields": {"summary": "Salaries"}}}],
    }
    wanted = seen.query["fields"].split(",")
    id = str(10000 + list(JIRA_ISSUES).index(key))
    return {"id": id, "key": key, "fields": {k: v for k, v in fields.items() if k in wanted}}


def jira(cloud):
    basic = base64.b64encode(f"bot@example.com:{TOKEN}".encode()).decode()

    def answer(seen):
        if seen.headers["Authorization"] != (f"Basic {basic}" if cloud else f"Bearer {TOKEN}"):
            return reply({"issues": []}, X_Seraph_LoginReason="AUTHENTICATED_FAILED")
        path, query = seen.path.removeprefix("/rest/api/2/"), seen.query
        start = int(query.get("startAt") or query.get("nextPageToken", "t0")[1:])
        end = start + min(2, int(query.get("maxResults", 50)))  # It may send fewer than asked.
        if path == "search" and cloud:
            return reply({"errorMessages": ["The requested API has been removed."]}, 410)
        if path == ("search/jql" if cloud else "search"):
            issues = [_jira_issue(key, seen) for key in JIRA_ISSUES][start:end]
            token = {"nextPageToken": f"t{end}"} if end < len(JIRA_ISSUES) else {"isLast": True}
            return reply({"issues": issues, **(token if cloud else {"startAt": start, "total": 4})})
        if (seen.method, path) == ("POST", "issue/10000/comment"):
            return reply({"id": "7", "author": {"displayName": "Bot"}, **seen.json}, 201)
        if path.startswith("project/"):
            return reply({"id": "55", "key": {"OPSOLD": "HR"}.get(path[8:], path[8:])})
        if (seen.method, path) == ("POST", "issue"):
            return reply({"id": "10009", "key": "OPS-10"}, 201)
        if seen.method != "GET" and path in ("issue/10000/assignee", "issue/10000/transitions"):
            return reply(b"", 204)
        if path == "issue/10000/transitions":
            ways = {"Start": "indeterminate", "Resolve": "done", "Decline": "done"}
            to = {
                name: {"name": f"{name}d", "statusCategory": {"key": ways[name]}} for name in ways
            }
            return reply({"transitions": [{"id": n[0], "name": n, "to": to[n]} for n in ways]})
        if path == "issue/10000/comment":
            comments = [{"id": str(n), "body": f"第{n}条"} for n in range(3)]
            return reply({"startAt": start, "total": 3, "comments": comments[start:end]})
        key = path.removeprefix("issue/").upper()
        if (key := JIRA_FORMER_KEYS.get(key, key)) in JIRA_ISSUES:
            return reply(_jira_issue(key, seen))
        if path == "myself":
            return reply({"displayName": "Bot"})
        return reply({"errorMessages": ["Issue does not exist"], "errors": {}}, 404)

    return answer
