"""The operations of a `git` tool."""

from collections.abc import Sequence
from typing import Any

from reachgate.adapters.edits import built_in
from reachgate.adapters.text import ONE_LINE, PAGE_PARAMETERS, limit_parameter
from reachgate.base.enums import Action
from reachgate.base.text import N_
from reachgate.policy.declarations.tools import OperationSpec


def _line(description: str) -> dict[str, Any]:
    return {"type": "string", "pattern": ONE_LINE, "maxLength": 4096, "description": description}


def describe(repos: Sequence[str], default_branch: str | None) -> dict[str, OperationSpec]:
    """The tool's operations. Each names its source `branch`, so one constraint covers all."""
    repo = _line("The repository's name.") | ({"default": repos[0]} if len(repos) == 1 else {})
    branch = _line("The exact name of a branch.")
    branch |= {"default": default_branch} if default_branch else {}
    within = _line("Only this file or folder, such as src/orders.")
    flag = {"type": "boolean", "default": False}

    def operation(
        description: str, *required: str, action: Action = Action.READ, **properties: Any
    ) -> OperationSpec:
        needed = [*required, *(["repo"] if len(repos) > 1 else [])]
        properties["repo"] = repo
        return built_in(action, description, properties, needed, resources=["repo:{repo}"])

    return {
        "search_code": operation(
            N_("Find the lines of a branch that hold a keyword, with file and line number."),
            "keyword",
            keyword=_line("The text to find."),
            branch=branch,
            path=within,
            regex={**flag, "description": "Read the keyword as a POSIX extended expression."},
            ignore_case=flag,
            limit=limit_parameter(50, 1000),
        ),
        "list_branches": operation(N_("List the branches."), limit=limit_parameter(200, 10_000)),
        "read_file": operation(
            N_("Read a text file as it is committed on a branch."),
            "path",
            path=_line("From the top of the repository, such as src/app.py."),
            branch=branch,
            **PAGE_PARAMETERS,
        ),
        "log": operation(
            N_("List a branch's commits, newest first."),
            branch=branch,
            path=within,
            limit=limit_parameter(20, 1000),
            skip={"type": "integer", "minimum": 0, "maximum": 10**9},
        ),
        "diff": operation(
            N_(
                "Show what a branch changed since it left `base`, or what one `commit` of it "
                "changed. With neither, what its newest commit changed."
            ),
            branch=branch,
            base=_line("The branch to compare with."),
            commit={"type": "string", "pattern": "^[0-9a-f]{7,64}$", "description": "From log."},
            path=within,
        ),
        "create_branch": operation(
            N_("Create the branch `name` from `branch`. No existing branch is ever moved."),
            "name",
            action=Action.WRITE,
            name=_line("The new branch's name."),
            branch=branch,
        ),
    }
