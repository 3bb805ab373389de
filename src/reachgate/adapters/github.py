"""GitHub and GitHub Enterprise Server. All but the two searches also work on Gitea."""

import base64
import re
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from reachgate.adapters import trackers
from reachgate.adapters.base import Invocation
from reachgate.adapters.content import ContentAccess
from reachgate.adapters.errors import ToolError, Unreachable
from reachgate.adapters.http.declarations import Binding, Url
from reachgate.adapters.trackers import Tracker, TrackerConfig, json_of, next_page, pick
from reachgate.adapters.trackers.operations import forge_operations
from reachgate.adapters.trackers.search import (
    CodeFilter,
    IssueFilter,
    Item,
    numbered_page,
    visible_branches,
)
from reachgate.base.text import quote

if TYPE_CHECKING:
    from reachgate.adapters.http.responses import HttpResponse

API_VERSION = "2022-11-28"
SECONDARY_LIMIT_SECONDS = 60
_SEARCH_PATH = re.compile(r"(?!.*/repos/).*/search/(issues|code)")
_NO_SEARCH = (
    "this server does not have GitHub's search (HTTP 404), as Gitea and Forgejo do not. "
    "Trying again will not help: get an issue by its number, or read a file by its path."
)

REPO = {"pattern": r"^[A-Za-z0-9_][A-Za-z0-9_.-]*/[A-Za-z0-9_.-]+$", "description": "owner/name"}
PAGING: dict[str, Any] = {"page": "{page}", "per_page": "{limit}"}

GET_ISSUE = Binding(path="/repos/{+repo}/issues/{number}")
LIST_COMMENTS = Binding(path="/repos/{+repo}/issues/{number}/comments", query=PAGING)
CREATE_COMMENT = Binding(method="POST", path=LIST_COMMENTS.path, body={"body": "{body}"})
CREATE_ISSUE = Binding(
    method="POST", path="/repos/{+repo}/issues", body={"title": "{title}", "body": "{body}"}
)
ASSIGN_ISSUE = Binding(method="PATCH", path=GET_ISSUE.path, body={"assignees": "{assignees}"})
CLOSE_ISSUE = Binding(method="PATCH", path=GET_ISSUE.path, body={"state": "closed"})
SEARCH_ISSUES = Binding(path="/search/issues", query={"q": "{q}", **PAGING})
SEARCH_CODE = Binding(
    path="/search/code",
    query=SEARCH_ISSUES.query,
    headers={"Accept": "application/vnd.github.text-match+json"},
)
LIST_BRANCHES = Binding(path="/repos/{+repo}/branches", query=PAGING)
READ_FILE = Binding(
    path="/repos/{+repo}/contents/{+path}", query={"ref": "{ref}"}, headers={"Accept": "{media}"}
)

COMMENT = {
    "id": "id",
    "author": "user.login",
    "body": "body",
    "created_at": "created_at",
    "url": "html_url",
}
ISSUE = {
    "number": "number",
    "title": "title",
    "state": "state",
    "author": "user.login",
    "assignees": "assignees[].login",
    "labels": "labels[].name",
    "body": "body",
    "created_at": "created_at",
    "updated_at": "updated_at",
    "url": "html_url",
}
MATCH = {"path": "path", "fragments": "text_matches[].fragment"}
BRANCH = {"name": "name", "protected": "protected"}


class GitHubConfig(TrackerConfig):
    url: Url = "https://api.github.com"


class GitHub(Tracker):
    Config = GitHubConfig
    BUILT_IN = forge_operations(REPO, code_search={})

    def connection(self, config: GitHubConfig) -> dict[str, Any]:
        # An app's installation token has no /user, and a server with no limits no /rate_limit.
        is_users = config.token and not config.token.startswith("ghs_")
        return {
            "headers": {
                "Accept": "application/vnd.github+json",
                "X-GitHub-Api-Version": API_VERSION,
            },
            "probe": "/user" if is_users else config.token and "/installation/repositories",
        }

    def vendor_error(self, reply: "HttpResponse") -> ToolError | None:
        """The error for a missing search, or for a rate limit, which is often a 403."""
        if reply.status == 404 and _SEARCH_PATH.fullmatch(reply.response.request.url.path):
            return ToolError(_NO_SEARCH)
        if reply.status not in (403, 429):
            return None
        headers, wait = reply.response.headers, reply.retry_after
        reset = headers.get("x-ratelimit-reset", "")
        if wait is None and headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
            wait = max(1.0, int(reset) - time.time())
        if wait is None and b"rate limit" in (reply.content or b""):
            wait = SECONDARY_LIMIT_SECONDS
        if wait is None:
            return None
        return Unreachable("GitHub's rate limit is used up.", retry_after=wait)

    async def get_issue(self, invocation: Invocation) -> Any:
        return pick(json_of(await self.request(GET_ISSUE, invocation)), ISSUE)

    async def list_comments(self, invocation: Invocation) -> Any:
        reply = await self.request(LIST_COMMENTS, invocation)
        comments = [pick(item, COMMENT) for item in json_of(reply)]
        return {"comments": comments, "next_page": next_page(reply, invocation.arguments["page"])}

    async def create_comment(self, invocation: Invocation) -> Any:
        return pick(json_of(await self.request(CREATE_COMMENT, invocation)), COMMENT)

    async def create_issue(self, invocation: Invocation) -> Any:
        return await self._change(CREATE_ISSUE, invocation)

    async def assign_issue(self, invocation: Invocation) -> Any:
        return await self._change(ASSIGN_ISSUE, invocation)

    async def close_issue(self, invocation: Invocation) -> Any:
        return await self._change(CLOSE_ISSUE, invocation)

    async def _change(self, binding: Binding, invocation: Invocation) -> Any:
        issue = pick(json_of(await self.request(binding, invocation)), ISSUE)
        return trackers.changed_issue(issue, invocation.arguments.get("assignees", ()))

    async def search_issues(self, invocation: Invocation) -> Any:
        repo, state = invocation.arguments["repo"], invocation.arguments["state"]
        qualifiers = ["is:issue"] if state == "all" else ["is:issue", f"state:{state}"]
        visible = IssueFilter(invocation)

        async def shown(items: list[Any]) -> list[Item]:
            suffix = f"/repos/{repo.lower()}"
            own = (item for item in items if item["repository_url"].lower().endswith(suffix))
            return visible([pick(item, trackers.without_body(ISSUE)) for item in own])

        issues, rest = await self._search(SEARCH_ISSUES, invocation, qualifiers, shown)
        return {"issues": issues, **rest}

    async def search_code(self, invocation: Invocation) -> Any:
        repo = invocation.arguments["repo"].lower()
        visible = CodeFilter(invocation, partial(self._content, invocation))

        async def shown(items: list[Any]) -> list[Item]:
            own = (item for item in items if item["repository"]["full_name"].lower() == repo)
            return await visible([pick(item, MATCH) for item in own])

        matches, rest = await self._search(SEARCH_CODE, invocation, [], shown)
        return {"matches": matches, **rest, **visible.note}

    async def list_branches(self, invocation: Invocation) -> Any:
        reply = await self.request(LIST_BRANCHES, invocation)
        branches = visible_branches(invocation, [pick(item, BRANCH) for item in json_of(reply)])
        return {"branches": branches, "next_page": next_page(reply, invocation.arguments["page"])}

    async def read_file(self, invocation: Invocation) -> Any:
        path = invocation.arguments["path"]
        return trackers.file_result(path, await self._content(invocation, path))

    async def _content(self, invocation: Invocation, path: str) -> bytes:
        media = "application/vnd.github.object+json"  # The default type ends at 1 MB.
        found = json_of(await self.request(READ_FILE, invocation, path=path, media=media))
        if isinstance(found, list) or found["type"] != "file":
            kind = "folder" if isinstance(found, list) or found["type"] == "dir" else found["type"]
            raise ToolError(f"{quote(path)} is a {kind}, not a file.")
        # For a link, GitHub answers with the file that the link leads to.
        target = {**invocation.arguments, "path": found.get("path", path)}
        access = ContentAccess(invocation, "read_file")
        if target["path"] != path and not access.can_read(invocation.resources[0], target):
            raise ToolError(f"{quote(path)} is a link to a file that you may not read.")
        if found.get("encoding") == "base64":
            return base64.b64decode(found["content"])
        # GitHub sends a file of over 1 MB only as raw bytes.
        raw = await self.request(
            READ_FILE, invocation, path=path, media="application/vnd.github.raw+json"
        )
        if raw.content is not None and len(raw.content) != found["size"]:
            raise ToolError(f"{quote(path)} is too large for this server to send.")
        return raw.whole()

    async def _search(
        self,
        binding: Binding,
        invocation: Invocation,
        qualifiers: list[str],
        shown: Callable[[list[Any]], Awaitable[list[Item]]],
    ) -> tuple[list[Any], dict[str, Any]]:
        """One page of a search. Each word is quoted, so that `repo:` and `OR` are only words."""
        arguments = invocation.arguments
        terms = [f'"{term}"' for term in trackers.search_terms(arguments.get("text", ""))]
        q = " ".join([f"repo:{arguments['repo']}", *qualifiers, *terms])
        incomplete = {}

        async def fetch(page: int | None, limit: int) -> tuple[list[Item], int | None]:
            reply = await self.request(binding, invocation, q=q, page=page or 1, limit=limit)
            found = json_of(reply)
            if found["incomplete_results"]:
                incomplete["incomplete"] = True
            return await shown(found["items"]), next_page(reply, page or 1)

        items, following = await numbered_page(fetch, invocation)
        return items, {"next_page": following, **incomplete}


ADAPTER = GitHub
