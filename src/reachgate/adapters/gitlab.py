"""GitLab, through version 4 of its REST API."""

import re
from functools import partial
from typing import Any

from reachgate.adapters import trackers
from reachgate.adapters.base import Invocation
from reachgate.adapters.errors import ToolError
from reachgate.adapters.http.declarations import Binding, Url
from reachgate.adapters.trackers import Tracker, TrackerConfig, json_of, next_page, pick
from reachgate.adapters.trackers.operations import REF, forge_operations
from reachgate.adapters.trackers.search import (
    CodeFilter,
    IssueFilter,
    Item,
    numbered_page,
    visible_branches,
)

# A repo must hold a slash, so that it cannot be a project's numeric id.
REPO = {
    "pattern": r"^[A-Za-z0-9_.-]+(/[A-Za-z0-9_.-]+)+$",
    "description": "The project's whole path, such as group/subgroup/name.",
}
PAGING: dict[str, Any] = {"page": "{page}", "per_page": "{limit}"}

GET_PROJECT = Binding(path="/projects/{%repo}")
GET_ISSUE = Binding(path="/projects/{%repo}/issues/{number}")
LIST_COMMENTS = Binding(
    path="/projects/{%repo}/issues/{number}/notes",
    query={"sort": "asc", "order_by": "created_at", "activity_filter": "only_comments", **PAGING},
)
CREATE_COMMENT = Binding(method="POST", path=LIST_COMMENTS.path, body={"body": "{body}"})
SEARCH_ISSUES = Binding(
    path="/projects/{%repo}/issues", query={"search": "{text}", "state": "{state}", **PAGING}
)
SEARCH_CODE = Binding(
    path="/projects/{id}/search",
    query={"scope": "blobs", "search": "{text}", "ref": "{ref}", **PAGING},
)
LIST_BRANCHES = Binding(path="/projects/{%repo}/repository/branches", query=PAGING)
READ_FILE = Binding(path="/projects/{%repo}/repository/files/{%path}/raw", query={"ref": "{ref}"})

COMMENT = {"id": "id", "author": "author.username", "body": "body", "created_at": "created_at"}
ISSUE = {
    "number": "iid",
    "title": "title",
    "state": "state",
    "author": "author.username",
    "assignees": "assignees[].username",
    "labels": "labels[]",
    "body": "description",
    "created_at": "created_at",
    "updated_at": "updated_at",
    "url": "web_url",
}
MATCH = {"path": "path", "line": "startline", "text": "data"}
BRANCH = {"name": "name", "protected": "protected"}

# GitLab runs a line such as `/move other/project` in a comment. Behind a backslash it is text.
_QUICK_ACTION = re.compile(r"^([^\S\n]*)(?=/\w+(\s|$))", re.MULTILINE)


class GitLabConfig(TrackerConfig):
    url: Url = "https://gitlab.com"


class GitLab(Tracker):
    Config = GitLabConfig
    BUILT_IN = forge_operations(REPO, code_search={"ref": REF})

    def connection(self, config: GitLabConfig) -> dict[str, Any]:
        url = config.url.rstrip("/").removesuffix("/api/v4") + "/api/v4"
        return {"url": url, "probe": "/user" if config.token else None}

    async def get_issue(self, invocation: Invocation) -> Any:
        return _issue(json_of(await self.request(GET_ISSUE, invocation)), ISSUE)

    async def list_comments(self, invocation: Invocation) -> Any:
        reply = await self.request(LIST_COMMENTS, invocation)
        # Older servers ignore the filter, and their own notes name issues in other projects.
        comments = [pick(note, COMMENT) for note in json_of(reply) if not note["system"]]
        return {"comments": comments, "next_page": next_page(reply, invocation.arguments["page"])}

    async def create_comment(self, invocation: Invocation) -> Any:
        body = invocation.arguments["body"].replace("\r", "")  # GitLab removes these first.
        reply = await self.request(
            CREATE_COMMENT, invocation, body=_QUICK_ACTION.sub(r"\1\\", body)
        )
        return pick(json_of(reply), COMMENT)

    async def search_issues(self, invocation: Invocation) -> Any:
        state = {"open": "opened", "closed": "closed"}.get(invocation.arguments["state"])
        visible = IssueFilter(invocation)

        async def fetch(page: int | None, limit: int) -> tuple[list[Item], int | None]:
            page = page or 1
            reply = await self.request(
                SEARCH_ISSUES, invocation, state=state, page=page, limit=limit
            )
            issues = [_issue(item, trackers.without_body(ISSUE)) for item in json_of(reply)]
            return visible(issues), next_page(reply, page)

        issues, following = await numbered_page(fetch, invocation)
        return {"issues": issues, "next_page": following}

    async def search_code(self, invocation: Invocation) -> Any:
        """Search a project's code. Each hit's project is checked, as search syntax varies."""
        project = json_of(await self.request(GET_PROJECT, invocation))
        if project["path_with_namespace"].lower() != invocation.arguments["repo"].lower():
            raise ToolError("the project has moved. Use its new path.")
        id, visible = project["id"], CodeFilter(invocation, partial(self._content, invocation))

        async def fetch(page: int | None, limit: int) -> tuple[list[Item], int | None]:
            reply = await self.request(SEARCH_CODE, invocation, id=id, page=page or 1, limit=limit)
            matches = [pick(item, MATCH) for item in json_of(reply) if item["project_id"] == id]
            return await visible(matches), next_page(reply, page or 1)

        matches, following = await numbered_page(fetch, invocation)
        return {"matches": matches, "next_page": following, **visible.note}

    async def list_branches(self, invocation: Invocation) -> Any:
        reply = await self.request(LIST_BRANCHES, invocation)
        branches = visible_branches(invocation, [pick(item, BRANCH) for item in json_of(reply)])
        return {"branches": branches, "next_page": next_page(reply, invocation.arguments["page"])}

    async def read_file(self, invocation: Invocation) -> Any:
        path = invocation.arguments["path"]
        return trackers.file_result(path, await self._content(invocation, path))

    async def _content(self, invocation: Invocation, path: str) -> bytes:
        return (await self.request(READ_FILE, invocation, path=path)).whole()


def _issue(item: dict[str, Any], fields: dict[str, str]) -> dict[str, Any]:
    issue = pick(item, fields)
    return issue | {"state": "open"} if issue["state"] == "opened" else issue


ADAPTER = GitLab
