"""The operations that trackers share. Their schemas take one spelling of each repo and issue."""

from typing import Any

from reachgate.adapters.edits import built_in
from reachgate.base.enums import Action
from reachgate.base.text import N_
from reachgate.policy.arguments.shapes import Schema
from reachgate.policy.declarations.tools import OperationSpec

NUMBER = {"type": "integer", "minimum": 1, "maximum": 2**31 - 1}
PAGE = NUMBER | {"default": 1, "description": "The next_page of the last result."}
LIMIT = {"type": "integer", "minimum": 1, "maximum": 100, "default": 30}
BODY = {"type": "string", "minLength": 1}
TITLE = {"type": "string", "minLength": 1, "maxLength": 255}
STATE = {"type": "string", "enum": ["open", "closed", "all"], "default": "all"}
WORDS = {
    "type": "string",
    "maxLength": 1000,
    "description": 'Words that must all occur, and "phrases in quotes". There are no operators.',
}
_USER_NAMES = {"type": "array", "items": BODY, "maxItems": 10}
REF = {
    "type": "string",
    "minLength": 1,
    "description": "A branch, tag or commit. Leave it out for the default branch.",
}


def operation(
    description: str,
    resources: list[str],
    required: dict[str, Any],
    optional: dict[str, Any] | None = None,
    action: Action = Action.READ,
) -> OperationSpec:
    properties = required | (optional or {})
    return built_in(action, description, properties, required, resources=resources)


def issue_change(
    description: str,
    resources: list[str],
    required: dict[str, Any],
    optional: dict[str, Any] | None = None,
) -> OperationSpec:
    """A write that is off until the tool's file turns it on, so that no `TOOL.*` opens it."""
    spec = operation(description, resources, required, optional, Action.WRITE)
    return spec.model_copy(update={"status": "disabled"})


def forge_operations(repo: Schema, code_search: Schema) -> dict[str, OperationSpec]:
    """The operations of GitHub and GitLab. `code_search` has the search's extra parameters."""
    repo = {"type": "string", "maxLength": 500, "not": {"pattern": r"\.[gG][iI][tT]$"}, **repo}
    issue, paging = {"repo": repo, "number": NUMBER}, {"page": PAGE, "limit": LIMIT}
    on_repo = ["repo:{repo}"]
    on_issue = [*on_repo, "issue:{repo}#{number}"]
    return {
        "get_issue": operation(N_("Get an issue: its title, state and text."), on_issue, issue),
        "list_comments": operation(
            N_("List an issue's comments, oldest first."), on_issue, issue, paging
        ),
        "create_comment": operation(
            N_("Comment on an issue, in Markdown."),
            on_issue,
            {**issue, "body": BODY},
            action=Action.WRITE,
        ),
        "create_issue": issue_change(
            N_("Create an issue. Its body is Markdown."),
            [*on_repo, "issue:{repo}#new"],
            {"repo": repo, "title": TITLE},
            {"body": BODY},
        ),
        "assign_issue": issue_change(
            N_(
                "Assign an issue to these users, in place of those who have it now. "
                "[] unassigns it."
            ),
            on_issue,
            {**issue, "assignees": _USER_NAMES},
        ),
        "close_issue": issue_change(N_("Close an issue."), on_issue, issue),
        "search_issues": operation(
            N_("Search one repository's issues. With no text, list them."),
            [*on_repo, "issue:{repo}#*"],
            {"repo": repo},
            {"text": WORDS, "state": STATE, **paging},
        ),
        "search_code": operation(
            N_("Search one repository's code."),
            on_repo,
            {"repo": repo, "text": WORDS | {"minLength": 1}},
            {**code_search, **paging},
        ),
        "list_branches": operation(N_("List the branches."), on_repo, {"repo": repo}, paging),
        "read_file": operation(
            N_("Read a text file in a repository."),
            on_repo,
            {"repo": repo, "path": {"type": "string", "description": "Such as src/main.py."}},
            {"ref": REF},
        ),
    }
