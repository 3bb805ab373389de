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
from reachgate.base.text import quote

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
CREATE_ISSUE = Binding(
    method="POST",
    path="/projects/{%repo}/issues",
    body={"title": "{title}", "description": "{body}"},
)
FIND_USER = Binding(path="/users", query={"username": "{name}"})
ASSIGN_ISSUE = Binding(method="PUT", path=GET_ISSUE.path, body={"assignee_ids": "{ids}"})
CLOSE_ISSUE = Binding(method="PUT", path=GET_ISSUE.path, body={"state_event": "close"})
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
_CODE_BLOCK = re.compile(r"^```[\w+#.-]*\n[^`]+\n```$", re.MULTILINE)
_INLINE_CODE = re.compile(r"(?<![`\\])`[^`\n]+`(?!`)")
# After any of these, GitLab's versions may disagree about where a code block starts.
_UNCLEAR = re.compile(r"`|^\s{0,20}(<|>>>|~~~|---|\+\+\+|;;;|\$\$)", re.MULTILINE)

SHORT_WORD = 2
"""Outside Latin text, GitLab's issue search ignores a word of up to this many characters."""
MAX_FILTERED_PAGES = 10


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
        comments = [_comment(note) for note in json_of(reply) if not note["system"]]
        return {"comments": comments, "next_page": next_page(reply, invocation.arguments["page"])}

    async def create_comment(self, invocation: Invocation) -> Any:
        body = without_quick_actions(invocation.arguments["body"])
        return _comment(json_of(await self.request(CREATE_COMMENT, invocation, body=body)))

    async def create_issue(self, invocation: Invocation) -> Any:
        body = without_quick_actions(invocation.arguments.get("body", ""))
        return await self._change(CREATE_ISSUE, invocation, body=body)

    async def assign_issue(self, invocation: Invocation) -> Any:
        ids = []
        for name in invocation.arguments["assignees"]:
            with trackers.before_writing():
                users = json_of(await self.request(FIND_USER, invocation, name=name))
            if not users or users[0]["username"].lower() != name.lower():
                raise ToolError(f"GitLab has no user {quote(name)}. Give a user name.")
            ids.append(users[0]["id"])
        return await self._change(ASSIGN_ISSUE, invocation, ids=ids)

    async def close_issue(self, invocation: Invocation) -> Any:
        return await self._change(CLOSE_ISSUE, invocation)

    async def _change(self, binding: Binding, invocation: Invocation, **derived: Any) -> Any:
        issue = _issue(json_of(await self.request(binding, invocation, **derived)), ISSUE)
        return trackers.changed_issue(issue, invocation.arguments.get("assignees", ()))

    async def search_issues(self, invocation: Invocation) -> Any:
        """Search a project's issues. The words that GitLab would ignore are looked for here."""
        state = {"open": "opened", "closed": "closed"}.get(invocation.arguments["state"])
        visible, text = IssueFilter(invocation), invocation.arguments.get("text", "")
        terms = [] if text.isascii() else trackers.search_terms(text)
        short = [term.casefold() for term in terms if len(term) <= SHORT_WORD]
        sent, incomplete = {}, {}
        if short:
            sent["text"] = " ".join(f'"{t}"' for t in terms if len(t) > SHORT_WORD) or None

        def has_short_words(item: Item) -> bool:
            words = f"{item['title']}\n{item.get('description') or ''}".casefold()
            return all(term in words for term in short)

        async def fetch(page: int | None, limit: int) -> tuple[list[Item], int | None]:
            page = page or 1
            reply = await self.request(
                SEARCH_ISSUES, invocation, state=state, page=page, limit=limit, **sent
            )
            found, following = filter(has_short_words, json_of(reply)), next_page(reply, page)
            if short and following and page >= MAX_FILTERED_PAGES:
                incomplete["incomplete"], following = True, None
            return visible([_issue(i, trackers.without_body(ISSUE)) for i in found]), following

        issues, following = await numbered_page(fetch, invocation)
        return {"issues": issues, "next_page": following, **incomplete}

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


def without_quick_actions(markdown: str) -> str:
    """Escape each line that GitLab would run. It runs none in a plain code block."""
    text, position = markdown.replace("\r", ""), 0  # GitLab removes these first.
    parts: list[str] = []
    for block in _CODE_BLOCK.finditer(text):
        before = text[position : block.start()]
        if _UNCLEAR.search(_INLINE_CODE.sub("", before)):
            break
        parts += _QUICK_ACTION.sub(r"\1\\", before), block[0]
        position = block.end()
    return "".join(parts) + _QUICK_ACTION.sub(r"\1\\", text[position:])


def _comment(note: Item) -> Item:
    is_internal = note.get("internal", note.get("confidential"))  # Its name in older versions.
    return pick(note, COMMENT) | {"internal": bool(is_internal)}


def _issue(item: dict[str, Any], fields: dict[str, str]) -> dict[str, Any]:
    issue = pick(item, fields)
    return issue | {"state": "open"} if issue["state"] == "opened" else issue


ADAPTER = GitLab
