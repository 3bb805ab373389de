"""More tools than a provider takes: the model finds and calls the rest through two extra tools."""

import math
from collections.abc import Sequence
from typing import Any

from reachgate.base.errors import Refused
from reachgate.base.lazy_patterns import lazy_pattern
from reachgate.base.values import Json
from reachgate.formats.turns import Tool, ToolCall
from reachgate.policy.arguments.normalise import read_arguments

FIND = "reachgate_find_tools"
CALL = "reachgate_call_tool"
EXTRA_NAMES = FIND, CALL
_PAGE = 10
_MAX_NAMED = 200
_MAX_WORDS = 30
_PART_WEIGHT = 0.05
_CAMEL_HUMP = lazy_pattern(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_CJK = "\u3041-\u30ff\u3400-\u9fff"
_WORD = lazy_pattern(rf"(?=([{_CJK}]{{2}}))[{_CJK}]|((?<![{_CJK}])[{_CJK}]|[^\W_{_CJK}]+)")
"""A word, or each pair of characters in Chinese and Japanese, which have no spaces."""
_ENDING = lazy_pattern(r"(?<=[a-z]{3})(?:ies|es|y|e|(?<!s)s)$")


def within_limit(tools: Sequence[Tool], limit: int | None) -> Sequence[Tool]:
    """The tools, with the two extra ones in place of all that are past the limit."""
    if limit is None or len(tools) <= limit:
        return tools
    return [*tools[: limit - 2], *extra_tools(tools[limit - 2 :])]


def extra_tools(rest: Sequence[Tool]) -> list[Tool]:
    """The two tools that stand in for `rest`."""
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
    return [find, call]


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
    found = [tool for tool in tools if tool.name == query.strip()] or _ranked(tools, query)
    page = [tool._asdict() for tool in found[offset : offset + _PAGE]]
    return {"matches": len(found), "tools": page}


def _ranked(tools: Sequence[Tool], query: str) -> Sequence[Tool]:
    """The tools that match, best first. A word weighs more the fewer tools have it."""
    if not (words := _words(query[:1000])[:_MAX_WORDS]):
        return tools
    texts = [(_name_words(tool.name), set(_words(tool.description))) for tool in tools]
    scores = [0.0] * len(tools)
    for word in words:
        hits = [2 * _match(word, name) + _match(word, about) for name, about in texts]
        rarity = math.log(1 + len(tools) / (sum(map(bool, hits)) or 1))
        scores = [score + hit * rarity for score, hit in zip(scores, hits, strict=True)]
    matches = (at for at, score in enumerate(scores) if score)
    return [tools[at] for at in sorted(matches, key=lambda at: (-scores[at], len(texts[at][0])))]


def _match(word: str, words: set[str]) -> float:
    """1 for a whole word, and little for a part of one, as "list" is of "whitelist"."""
    return 1 if word in words else _PART_WEIGHT * any(word in each for each in words)


def _name_words(name: str) -> set[str]:
    """A name's words. `getContacts` is also one, for a query that has it in lower case."""
    return {*_words(name), *_words(name.casefold())}


def _words(text: str) -> list[str]:
    """A text's words, also those of a camelCase name, without a plural's ending."""
    found = _WORD.findall(_CAMEL_HUMP.sub(" ", text).casefold())
    return list(dict.fromkeys(_ENDING.sub("", pair or word) for pair, word in found))
