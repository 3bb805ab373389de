"""Jira Cloud and Data Center, through version 2 of the REST API, whose texts are plain."""

import re
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import model_validator

from reachgate.adapters import trackers
from reachgate.adapters.base import Invocation, Site
from reachgate.adapters.errors import ToolError
from reachgate.adapters.http.declarations import Binding
from reachgate.adapters.http.templates import Unsendable
from reachgate.adapters.trackers import Tracker, TrackerConfig, json_of, pick
from reachgate.adapters.trackers.operations import (
    BODY,
    LIMIT,
    STATE,
    TITLE,
    WORDS,
    issue_change,
    operation,
)
from reachgate.adapters.trackers.search import IssueFilter, Item, visible_items
from reachgate.base.enums import Action
from reachgate.base.secrets import Secrets
from reachgate.base.text import N_, quote, series
from reachgate.policy.declarations.base import any_case

if TYPE_CHECKING:
    from reachgate.adapters.http.responses import HttpResponse

CLOUD_DOMAINS = (".atlassian.net", ".atlassian.com", ".jira.com")

_PROJECT = "[A-Z][A-Z0-9_]{0,254}"
PROJECT = {"type": "string", "pattern": f"^{_PROJECT}$", "description": "Its key, such as OPS."}
ASSIGNEE = BODY | {"type": ["string", "null"], "description": "An account id, or a user name."}
KEY = {"type": "string", "pattern": f"^{_PROJECT}-[1-9][0-9]*$", "description": "Such as OPS-7."}
PAGING = {
    "page": {"type": "string", "description": "The next_page of the last result."},
    "limit": LIMIT,
}
STATES = {"open": ["statusCategory != Done"], "closed": ["statusCategory = Done"], "all": []}

COMMENT = {"id": "id", "author": "author.displayName", "body": "body", "created_at": "created"}
ISSUE = {
    "key": "key",
    "title": "fields.summary",
    "state": "fields.status.name",
    "type": "fields.issuetype.name",
    "priority": "fields.priority.name",
    "author": "fields.reporter.displayName",
    "assignee": "fields.assignee.displayName",
    "labels": "fields.labels[]",
    "body": "fields.description",
    "created_at": "fields.created",
    "updated_at": "fields.updated",
}
LISTED = "summary,status,issuetype,priority,reporter,assignee,labels,created,updated"

GET_ISSUE = Binding(path="/rest/api/2/issue/{key}", query={"fields": f"{LISTED},description"})
LIST_COMMENTS = Binding(
    path="/rest/api/2/issue/{id}/comment",
    query={
        "orderBy": "created",
        "startAt": "{start}",
        "maxResults": "{limit}",
        "expand": "properties",
    },
)
_VISIBILITY = "sd.public.comment"
"""The property by which Jira Service Management keeps a comment from the customer."""
CREATE_COMMENT = Binding(
    method="POST",
    path=LIST_COMMENTS.path,
    query={"expand": "properties"},
    body={"body": "{body}", "properties": [{"key": _VISIBILITY, "value": {"internal": "{hide}"}}]},
)
GET_PROJECT = Binding(path="/rest/api/2/project/{project}")
_NEW_FIELDS: dict[str, Any] = {"summary": "{title}", "description": "{body}"}
CREATE_ISSUE = Binding(
    method="POST",
    path="/rest/api/2/issue",
    body={"fields": {"project": {"id": "{id}"}, "issuetype": {"name": "{type}"}, **_NEW_FIELDS}},
)
ASSIGN_ISSUE = Binding(method="PUT", path="/rest/api/2/issue/{id}/assignee", body="{user}")
LIST_TRANSITIONS = Binding(path="/rest/api/2/issue/{id}/transitions")
TRANSITION = Binding(method="POST", path=LIST_TRANSITIONS.path, body={"transition": {"id": "{to}"}})
_SEARCH: dict[str, Any] = {"jql": "{jql}", "fields": LISTED, "maxResults": "{limit}"}
SEARCH_CLOUD = Binding(path="/rest/api/2/search/jql", query={**_SEARCH, "nextPageToken": "{page}"})
SEARCH_DATA_CENTER = Binding(path="/rest/api/2/search", query={**_SEARCH, "startAt": "{start}"})


class JiraConfig(TrackerConfig):
    user: str | None = None
    """The user for basic authentication. Without one, the token is a bearer token."""
    deployment: Annotated[Literal["cloud", "data_center"], any_case] | None = None

    @model_validator(mode="after")
    def _user_has_a_token(self) -> Self:
        if self.user and self.token is None:
            raise ValueError("A user needs a token.")
        return self


class Jira(Tracker):
    Config = JiraConfig
    BUILT_IN = {
        "get_issue": operation(
            N_("Get an issue: its title, state and text."), ["issue:{key}"], {"key": KEY}
        ),
        "list_comments": operation(
            N_("List an issue's comments, oldest first."), ["issue:{key}"], {"key": KEY}, PAGING
        ),
        "create_comment": operation(
            N_("Comment on an issue, in Jira's wiki markup."),
            ["issue:{key}"],
            {"key": KEY, "body": BODY},
            {"public": {"type": "boolean", "description": "Show it to a service desk's customer."}},
            action=Action.WRITE,
        ),
        "create_issue": issue_change(
            N_("Create an issue. Its body is Jira's wiki markup."),
            ["issue:{project}-new"],
            {"project": PROJECT, "title": TITLE},
            {"body": BODY, "type": BODY | {"default": "Task"}},
        ),
        "assign_issue": issue_change(
            N_("Assign an issue, in place of whoever has it now. null unassigns it."),
            ["issue:{key}"],
            {"key": KEY, "assignee": ASSIGNEE},
        ),
        "close_issue": issue_change(
            N_("Close an issue: move it to a state that counts as done."),
            ["issue:{key}"],
            {"key": KEY},
            {"transition": BODY | {"description": "Its name, if there are several."}},
        ),
        "search_issues": operation(
            N_("Search one project's issues, latest first. With no text, list them."),
            ["issue:{project}-*"],
            {"project": PROJECT},
            {"text": WORDS, "state": STATE, **PAGING},
        ),
    }

    def __init__(self, site: Site, config: JiraConfig, secrets: Secrets) -> None:
        super().__init__(site, config, secrets)
        by_address = (urlsplit(config.url).hostname or "").endswith(CLOUD_DOMAINS)
        self._is_cloud = config.deployment == "cloud" if config.deployment else by_address

    def connection(self, config: JiraConfig) -> dict[str, Any]:
        probe = {"probe": "/rest/api/2/myself" if config.token else "/rest/api/2/serverInfo"}
        if not config.user:
            return probe
        password = (config.token or "").strip()
        return {**probe, "auth": {"type": "basic", "user": config.user, "password": password}}

    def vendor_error(self, reply: "HttpResponse") -> ToolError | None:
        """The error for bad credentials. Jira would go on anonymously, and find nothing."""
        reason = reply.response.headers.get("x-seraph-loginreason", "")
        is_read = reply.response.request.method == "GET"
        if ("FAILED" in reason or "DENIED" in reason) and (is_read or reply.status >= 400):
            return ToolError(f"Jira refused the tool's credentials ({reason}).")
        return None

    async def get_issue(self, invocation: Invocation) -> Any:
        return pick(await self._issue(invocation), ISSUE)

    async def list_comments(self, invocation: Invocation) -> Any:
        start, issue = _start(invocation.arguments.get("page")), await self._issue(invocation)
        found = json_of(await self.request(LIST_COMMENTS, invocation, id=issue["id"], start=start))
        comments = list(map(_comment, found["comments"]))
        return {"comments": comments, "next_page": _next_start(found, len(comments))}

    async def create_comment(self, invocation: Invocation) -> Any:
        with trackers.before_writing():
            id, hide = (await self._issue(invocation))["id"], not invocation.arguments.get("public")
        return _comment(json_of(await self.request(CREATE_COMMENT, invocation, id=id, hide=hide)))

    async def create_issue(self, invocation: Invocation) -> Any:
        with trackers.before_writing():
            project = json_of(await self.request(GET_PROJECT, invocation))
        if project["key"] != invocation.arguments["project"]:
            raise ToolError("the project has a new key. Use that.")
        created = json_of(await self.request(CREATE_ISSUE, invocation, id=project["id"]))
        return {"key": created["key"]}

    async def assign_issue(self, invocation: Invocation) -> Any:
        with trackers.before_writing():
            issue, assignee = await self._issue(invocation), invocation.arguments["assignee"]
        user = {"accountId" if self._is_cloud else "name": assignee}
        await self.request(ASSIGN_ISSUE, invocation, id=issue["id"], user=user)
        return {"key": issue["key"], "assignee": assignee}

    async def close_issue(self, invocation: Invocation) -> Any:
        with trackers.before_writing():
            issue = await self._issue(invocation)
            found = json_of(await self.request(LIST_TRANSITIONS, invocation, id=issue["id"]))
        closing = [t for t in found["transitions"] if t["to"]["statusCategory"]["key"] == "done"]
        wanted = invocation.arguments.get("transition", "").casefold()
        chosen = [each for each in closing if wanted in ("", each["name"].casefold())]
        if len(chosen) != 1:
            names = series(quote(each["name"]) for each in closing)
            advice = (
                f'give "transition": {names}.' if closing else "no transition can close it now."
            )
            raise ToolError(advice)
        await self.request(TRANSITION, invocation, id=issue["id"], to=chosen[0]["id"])
        return {"key": issue["key"], "state": chosen[0]["to"]["name"]}

    async def search_issues(self, invocation: Invocation) -> Any:
        arguments = invocation.arguments
        jql = _jql(arguments["project"], arguments.get("text", ""), arguments["state"])
        visible, limit = IssueFilter(invocation), arguments["limit"]

        async def fetch(page: str | None, limit: int) -> tuple[list[Item], str | None]:
            if self._is_cloud:
                reply = await self.request(
                    SEARCH_CLOUD, invocation, jql=jql, page=page, limit=limit
                )
                found = json_of(reply)
                following = found.get("nextPageToken")
            else:
                sent = {"jql": jql, "start": _start(page), "limit": limit}
                found = json_of(await self.request(SEARCH_DATA_CENTER, invocation, **sent))
                following = _next_start(found, len(found["issues"]))
            # `project =` also matches a project's name and its former keys.
            own = (i for i in found["issues"] if i["key"].startswith(f"{arguments['project']}-"))
            return visible([pick(issue, trackers.without_body(ISSUE)) for issue in own]), following

        if arguments.get("text"):
            start = _start(arguments.get("page"))
            issues, has_more = await visible_items(fetch, start, limit)
            return {"issues": issues, "next_page": str(start + limit) if has_more else None}
        issues, following = await fetch(arguments.get("page"), limit)
        return {"issues": issues, "next_page": following}

    async def _issue(self, invocation: Invocation) -> Any:
        """Get an issue and check its key, since Jira also answers to former keys."""
        issue, key = json_of(await self.request(GET_ISSUE, invocation)), invocation.arguments["key"]
        if issue["key"] != key:
            known = invocation.may(f"issue:{issue['key']}", invocation.operation.action)
            raise ToolError(f"{key} has moved" + (f". It is {issue['key']} now." if known else "."))
        return issue


def _comment(item: Item) -> Item:
    """A comment. It is `internal` if it is kept from the customer, or for one group or role."""
    marks = (each["value"] for each in item.get("properties", ()) if each["key"] == _VISIBILITY)
    is_marked = any(mark.get("internal") in (True, "true") for mark in marks)
    is_internal = not item.get("jsdPublic", not is_marked) or bool(item.get("visibility"))
    return pick(item, COMMENT) | {"internal": is_internal}


def _jql(project: str, text: str, state: str) -> str:
    """Build a search's JQL. The text is one string of words and phrases, with no operator."""
    clauses = [f'project = "{project}"', *STATES[state]]
    terms = [
        term.lower() if re.fullmatch("[A-Za-z0-9]+", term) else f'\\"{term}\\"'
        for term in trackers.search_terms(text)
    ]
    if terms:
        clauses.append(f'text ~ "{" ".join(terms)}"')
    return " AND ".join(clauses) + " ORDER BY updated DESC"


def _start(page: str | None) -> int:
    page = page or "0"
    if not re.fullmatch("[0-9]{1,9}", page):
        raise Unsendable('"page" must be the next_page of an earlier result.')
    return int(page)


def _next_start(found: Any, count: int) -> str | None:
    """The next page's offset. It counts the items received, as Jira may send fewer."""
    start = found["startAt"] + count
    return str(start) if count and start < found["total"] else None


ADAPTER = Jira
