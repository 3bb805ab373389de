"""Repairs a server's JSON message where the SDK's parser would refuse it or round a number.

Invalid Unicode becomes U+FFFD, and the result then gets `_meta["reachgate/repaired"]`.
"""

import codecs
import json
import re
from typing import Any

from reachgate.adapters.threads import in_thread
from reachgate.base.large_values import parse_cooperatively
from reachgate.base.values import float_or_text, without_half_characters

LARGE_MESSAGE_BYTES = 256 * 1024
MAYBE_INEXACT = re.compile(rb"[\d.]{16}|\d[eE][-+]?\d{3}")
REPAIRED_KEY = "reachgate/repaired"
NOT_UTF8_NOTE = "[The server sent bytes that are not UTF-8. They are shown as \ufffd.]"
_INTERNAL_ERROR = -32603


async def repaired(message: bytes) -> bytes:
    """Return a message with U+FFFD for broken Unicode, and long decimals as text."""
    if len(message) < LARGE_MESSAGE_BYTES:
        return _repaired(message)
    return await in_thread(_repaired, message)


def _repaired(message: bytes) -> bytes:
    message = message.removeprefix(codecs.BOM_UTF8)
    decoded = message.decode(errors="replace")
    is_utf8 = decoded.count("\ufffd") == message.count("\ufffd".encode())
    text = without_half_characters(decoded)
    is_broken = not is_utf8 or text != decoded
    may_round = b'"structuredContent"' in message and MAYBE_INEXACT.search(message)
    if len(message) < LARGE_MESSAGE_BYTES and b'"error"' in message:
        message = (text := _with_valid_error(text)).encode()
    if not (is_broken or may_round):
        return message
    try:
        fields = parse_cooperatively(text)
        result = fields["result"]
        if may_round and "structuredContent" in result:
            exact = parse_cooperatively(text, float_or_text)["result"]
            result["structuredContent"] = exact["structuredContent"]
        if is_broken:
            _mark(result, is_utf8)
        return json.dumps(fields, ensure_ascii=False).encode()
    except (ValueError, TypeError, KeyError, RecursionError):  # It is not a whole result.
        return text.encode()


def _with_valid_error(text: str) -> str:
    """Give an error the code and the message that JSON-RPC requires, and keep all that it said."""
    try:
        fields = json.loads(text)
        error = fields["error"]
    except (ValueError, TypeError, KeyError, RecursionError):
        return text
    given = error if isinstance(error, dict) else {"message": error}
    code, words = given.get("code"), given.get("message")
    if not error or "jsonrpc" not in fields or (type(code) is int and isinstance(words, str)):
        return text
    fields["error"] = {
        "code": code if type(code) is int else _INTERNAL_ERROR,
        "message": words if isinstance(words, str) else json.dumps(error, ensure_ascii=False),
        "data": error,
    }
    return json.dumps(fields, ensure_ascii=False)


def _mark(result: dict[str, Any], is_utf8: bool) -> None:
    """Say in a result that it was repaired. The model is told too if whole words may be lost."""
    result["_meta"] = {**(dict(result).get("_meta") or {}), REPAIRED_KEY: True}
    if not is_utf8 and isinstance(result.get("content"), list):
        result["content"].append({"type": "text", "text": NOT_UTF8_NOTE})
