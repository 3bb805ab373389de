"""Repairs the content blocks of a tool's result.

A client refuses a whole result for one invalid block, and `trim` looks only into valid ones.
"""

import json
import re
from typing import Any

from mcp import types
from pydantic import ValidationError

from reachgate.adapters.mcp.results import STRUCTURED
from reachgate.adapters.threads import in_thread
from reachgate.base.values import Json
from reachgate.formats.images import image_type

_REQUIRED: dict[str, dict[str, type]] = {
    "text": {"text": str},
    "image": {"data": str, "mimeType": str},
    "audio": {"data": str, "mimeType": str},
    "resource": {"resource": dict},
    "resource_link": {"uri": str, "name": str},
}
_MANY_BLOCKS = 128
_DATA_URL = re.compile(r"data:([\w.+/-]+);base64,")


async def with_valid_blocks(result: Json) -> Json:
    """Return a result with no null fields, in which each invalid block has become text."""
    result = {key: item for key, item in result.items() if item is not None or key == STRUCTURED}
    if "content" not in result:
        return result
    given = result["content"] if isinstance(result["content"], list) else [result["content"]]
    blocks = map(_block, given)
    is_small = len(given) <= _MANY_BLOCKS
    return result | {"content": list(blocks) if is_small else await in_thread(list, blocks)}


def _block(given: Any) -> Json:
    if not isinstance(given, dict):
        return _text(given)
    block = _without_nulls(given)
    kind = str(block.get("type", "text" if "text" in block else ""))
    if kind == "text":
        block |= _text(block.get("text", ""))
    elif kind in ("image", "audio") and isinstance(block.get("data"), str):
        block |= _media(block)
    elif kind == "resource" and isinstance(block.get("resource"), dict):
        block["resource"] = _without_nulls(block["resource"])
    required = _REQUIRED.get(kind)
    if not required or not all(isinstance(block.get(key), required[key]) for key in required):
        return _text(given)
    if "annotations" in block:
        try:
            types.Annotations.model_validate(block["annotations"], strict=True)
            block["annotations"] = _without_nulls(block["annotations"])
        except ValidationError:
            del block["annotations"]
    return block


def _media(block: Json) -> Json:
    """Return a block's data as plain base64, and the type that the data really has."""
    data, declared = block["data"], block.get("mimeType")
    if url := _DATA_URL.match(data):
        data, declared = data[url.end() :], declared or url[1]
    size = len(data) - data.count("\n") - data.count("\r")
    padding = "" if "=" in data[-4:] or " " in data else "=" * (-size % 4)
    return {"data": data + padding, "mimeType": image_type(data) or declared}


def _text(value: Any) -> Json:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return {"type": "text", "text": text}


def _without_nulls(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value is not None}
