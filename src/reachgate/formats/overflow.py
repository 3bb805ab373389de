"""More tools than a provider takes: the model finds and calls the rest through two extra tools."""

import re
from collections.abc import Sequence
from typing import Any

from reachgate.base.errors import Refused
from reachgate.formats.turns import Json, Tool, ToolCall
from reachgate.policy.arguments.normalise import read_arguments

FIND = "reachgate_find_tools"
CALL = "reachgate_call_tool"
_PAGE = 10
_MAX_NAMED = 200
_MAX_WORDS = 30


def within_limit(tools: Sequence[Tool], limit: int | None) -> Sequence[Tool]:
    """The tools, with the two extra ones in place of all that are past the limit."""
    if limit is None or len(tools) <= limit:
        return tools
    listed, rest = tools[: limit - 2], tools[limit - 2 :]
    names = ", ".join(tool.name for tool in rest[:_MAX_NAMED])
    find = Tool(
        FIND,
        f"Get the descriptions and arguments of tools, to call them with {CALL}. "
        f"{len(rest):,} more tools are not in your list, such as: {names}",
        _parameters(
            query={"type": "string", "description": "A tool's name, or words for what it does."},
            offset={"type": "integer", "description": "How many matches to skip."},
        ),
    )
    call = Tool(
        CALL,
        f"Call a tool that you found with {FIND}.",
        _parameters(
            name={"type": "string"},
            arguments={"type": "string", "description": "A JSON object with its arguments."},
        ),
    )
    return [*listed, find, call]


def _parameters(**properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties)[:1]}


def unwrapped(call: ToolCall) -> ToolCall:
    """The call that a call of `CALL` stands for. Any other call, and a garbled one, as it is."""
    if call.name != CALL:
        return call
    try:
        given = read_arguments(call.arguments)
    except Refused:
        return call
    name = given.pop("name", None)
    arguments = given["arguments"] if given.keys() == {"arguments"} else given
    return ToolCall(call.id, name if isinstance(name, str) else CALL, arguments)


def search(tools: Sequence[Tool], arguments: Any) -> Json:
    """The answer to a call of `FIND`: one page of the best matches. Raises Refused."""
    given = read_arguments(arguments)
    query, offset = given.get("query") or "", given.get("offset") or 0
    if not isinstance(query, str) or type(offset) is not int or offset < 0:
        raise Refused('"query" must be text, and "offset" a whole number.')
    words = re.findall(r"[^\W_]+", query[:1000].casefold())[:_MAX_WORDS]

    def score(tool: Tool) -> int:
        name, description = tool.name.casefold(), tool.description.casefold()
        return sum(2 * (word in name) + (word in description) for word in words)

    found = [tool for tool in tools if tool.name == query.strip()] or sorted(
        (tool for tool in tools if not words or score(tool)), key=score, reverse=True
    )
    page = [tool._asdict() for tool in found[offset : offset + _PAGE]]
    return {"matches": len(found), "tools": page}
