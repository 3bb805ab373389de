"""Reads all the pages of one of a server's lists, however the server marks the last."""

from collections.abc import Awaitable, Callable

from mcp import types

from reachgate.adapters.errors import Misconfigured
from reachgate.adapters.mcp.call import ErrorResponse
from reachgate.adapters.mcp.definitions import TOOL, DefinitionKind
from reachgate.base.values import Json

MAX_ITEMS = 10_000
MAX_PAGES_WITH_NOTHING_NEW = 100


async def all_items(
    kind: DefinitionKind, read_page: Callable[[Json], Awaitable[Json]]
) -> list[Json]:
    """Return a list's items. Raises ToolError."""
    items: dict[str, Json] = {}
    params: Json = {}
    cursors: set[str] = set()
    idle_pages = 0
    while idle_pages < MAX_PAGES_WITH_NOTHING_NEW:
        try:
            page = await read_page(params)
        except ErrorResponse as error:
            is_absent = error.result["error"]["code"] == types.METHOD_NOT_FOUND and kind is not TOOL
            if is_absent or (params and not params["cursor"]):
                break
            raise
        known = len(items)
        for item in found if isinstance(found := page.get(kind.plural), list) else []:
            if isinstance(item, dict) and isinstance(item.get(kind.key), str):
                items[item[kind.key]] = item
        if len(items) > MAX_ITEMS:
            raise Misconfigured(f"its server lists more than {MAX_ITEMS:,} {kind.capability}.")
        idle_pages += len(items) == known
        # "" is a valid cursor, but some servers send it on their last page.
        if (cursor := page.get("nextCursor")) is None or str(cursor) in cursors:
            break
        cursors.add(str(cursor))
        params = {"cursor": cursor}
    return list(items.values())
