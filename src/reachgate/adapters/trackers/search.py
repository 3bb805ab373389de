"""Searches of a tracker, which show only the issues and files that the agent may read directly."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from reachgate.adapters.base import Invocation, Standing
from reachgate.adapters.content import ContentAccess
from reachgate.adapters.errors import ToolError
from reachgate.adapters.text import LEFT_OUT, MASKED_LEFT_OUT, note
from reachgate.base.enums import Action
from reachgate.policy.resources import Resource

VENDOR_PAGE_SIZE = 100

Item = dict[str, Any]
Fetch = Callable[[Any, int], Awaitable[tuple[list[Item], Any]]]
"""Takes a vendor's page (None for the first) and a size. Gives its visible items and the next."""


async def visible_items(fetch: Fetch, start: int, limit: int) -> tuple[list[Item], bool]:
    """A page that counts only visible items, and whether more follow.

    With the vendor's own pages, a short page would tell the agent that a hidden item matched.
    """
    items, following = await fetch(None, VENDOR_PAGE_SIZE)
    while following and len(items) <= start + limit:
        more, following = await fetch(following, VENDOR_PAGE_SIZE)
        items += more
    return items[start : start + limit], len(items) > start + limit


async def numbered_page(fetch: Fetch, invocation: Invocation) -> tuple[list[Item], int | None]:
    """The items of the call's `page`, and the next page's number."""
    page, limit = int(invocation.arguments["page"]), invocation.arguments["limit"]
    if not invocation.arguments.get("text"):
        return await fetch(page, limit)
    items, has_more = await visible_items(fetch, (page - 1) * limit, limit)
    return items, page + 1 if has_more else None


def visible_branches(invocation: Invocation, branches: list[Item]) -> list[Item]:
    access = ContentAccess(invocation, "read_file")
    return [branch for branch in branches if not access.denies_branch("ref", branch["name"])]


class IssueFilter:
    """Leaves out the issues, and the fields, that `get_issue` would not give."""

    def __init__(self, invocation: Invocation) -> None:
        self._invocation = invocation
        self._access = ContentAccess(invocation, "get_issue")
        if invocation.arguments.get("text") and {"title", "body"} & set(self._access.mask.names):
            raise ToolError('Text that is masked cannot be searched. Leave out "text".')

    def __call__(self, issues: list[Item]) -> list[Item]:
        drops = self._access.drops_field
        visible = filter(self._is_visible, issues)
        return [{k: v for k, v in issue.items() if not drops(k)} for issue in visible]

    def _is_visible(self, issue: Item) -> bool:
        given = self._invocation.arguments
        if "key" in issue:
            arguments, names = {"key": issue["key"]}, {"issue": issue["key"]}
        else:
            repo, number = given["repo"], issue["number"]
            arguments = {"repo": repo, "number": number}
            names = {"repo": repo, "issue": f"{repo}#{number}"}
        resources = [Resource(type_, name, Action.READ) for type_, name in names.items()]
        readable = all(self._access.can_read(resource, arguments) for resource in resources)
        if not (readable and self._invocation.may(resources[-1])):
            return False
        self._access.label(resources[-1], arguments)
        return True


class CodeFilter:
    """Leaves out the matches in files that `read_file` would refuse or mask."""

    def __init__(self, invocation: Invocation, read: Callable[[str], Awaitable[bytes]]) -> None:
        self._arguments = invocation.arguments
        self._access = ContentAccess(invocation, "read_file")
        self._resource = Resource("repo", invocation.arguments["repo"], Action.READ)
        self._read = read
        if self._access.hides_field("content"):
            raise ToolError("The trim of read_file hides the content of files.")

    async def __call__(self, matches: list[Item]) -> list[Item]:
        paths = dict.fromkeys(match["path"] for match in matches)
        visible = {path for path in paths if await self._is_visible(path)}
        return [match for match in matches if match["path"] in visible]

    @property
    def note(self) -> dict[str, str]:
        """What may be left out. It does not depend on what matched, so it tells nothing of that."""
        standing = self._access.standing(self._resource, self._read_arguments("."))
        partly = standing in (Standing.BARRED, Standing.UNCOVERED)
        return note(*[LEFT_OUT] * partly, *[MASKED_LEFT_OUT] * bool(self._access.mask))

    async def _is_visible(self, path: str) -> bool:
        arguments, mask = self._read_arguments(path), self._access.mask
        if not self._access.can_read(self._resource, arguments):
            return False
        if mask:  # The vendor cuts the excerpt, so only the whole file shows what is in a field.
            text = (await self._read(path)).decode(errors="backslashreplace")
            if mask.lines(text) != text:
                return False
        self._access.label(self._resource, arguments)
        return True

    def _read_arguments(self, path: str) -> Mapping[str, Any]:
        given = self._arguments
        return {name: given[name] for name in ("repo", "ref") if name in given} | {"path": path}
