"""Text from a folder or from Git, prepared for a model: a page of lines, or one match."""

import itertools
import re
from collections.abc import Iterator, Mapping
from typing import Any

from reachgate.adapters.errors import ToolError
from reachgate.adapters.field_mask import FieldMask
from reachgate.base.text import count, quote

MAX_FILE_BYTES = 64 * 1024 * 1024
MAX_PAGE_CHARACTERS = 4 * 1024 * 1024
MAX_MATCH_CHARACTERS = 500

LEFT_OUT = "Files that you may not read are left out."
MASKED_LEFT_OUT = "Files that hold a masked field are left out."
NOT_UTF8 = "Each byte that is not UTF-8 is shown as an escape, such as \\xff."
ONE_LINE = r"^[^\x00\r\n]+$"
PAGE_PARAMETERS: dict[str, Any] = {
    "start_line": {"type": "integer", "minimum": 1, "description": "The first line to read."},
    "max_lines": {"type": "integer", "minimum": 1, "description": "How many lines to read."},
}


def limit_parameter(default: int, maximum: int) -> dict[str, Any]:
    return {"type": "integer", "minimum": 1, "maximum": maximum, "default": default}


def decoded(name: str, data: bytes) -> str:
    """A file's text. Raises ToolError if it is too large or is not UTF-8."""
    if len(data) > MAX_FILE_BYTES:
        raise ToolError(f"{quote(name)} is larger than {MAX_FILE_BYTES >> 20} MiB.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ToolError(
            f"{quote(name)} is not UTF-8 text: it is binary, or in another encoding."
        ) from None


class Escaper:
    """Decodes names and lines that may not be UTF-8, and remembers whether any was not."""

    def __init__(self) -> None:
        self.notes: list[str] = []

    def __call__(self, data: bytes) -> str:
        try:
            return data.decode()
        except UnicodeDecodeError:
            self.notes = [NOT_UTF8]
            return data.decode(errors="backslashreplace")


def note(*sentences: str) -> dict[str, str]:
    """A result's `note`, if there is anything to say."""
    return {"note": " ".join(sentences)} if sentences else {}


def lines_of(text: str) -> Iterator[str]:
    """A text's lines. They end at `\\n` only, as editors and Git count them."""
    return (line[0] for line in re.finditer(r".*\n|.+", text))


def page(name: str, data: bytes, arguments: Mapping[str, Any], mask: FieldMask) -> dict[str, Any]:
    """The requested lines of a file. If more follow, `next_line` is the next one's number."""
    text = decoded(name, data)
    total = text.count("\n") + (text[-1:] not in ("", "\n"))
    start = arguments.get("start_line", 1)
    if start > 1 or arguments.get("max_lines", total) < total or len(text) > MAX_PAGE_CHARACTERS:
        text = mask.lines(text)  # A page may hold a value without its field's name.
    lines = lines_of(text)
    if start > max(total, 1):
        raise ToolError(f"{quote(name)} has only {count(total, 'line')}.")
    end = min(total, start - 1 + arguments.get("max_lines", total))
    kept, remaining = [], MAX_PAGE_CHARACTERS
    for line in itertools.islice(lines, start - 1, end):
        if (remaining := remaining - len(line)) < 0:
            break
        kept.append(line)
    if total and not kept:
        maximum = f"{MAX_PAGE_CHARACTERS:,} characters"
        raise ToolError(f"Line {start} of {quote(name)} is longer than {maximum}.")
    following = start + len(kept)
    result = {"path": name, "content": "".join(kept), "total_lines": total}
    return result | ({"next_line": following} if following <= total else {})


def excerpt(line: str, position: int = 0) -> str:
    """A matching line, cut to the part around the match if it is very long."""
    line = line.rstrip("\r\n")
    start = max(0, min(position - MAX_MATCH_CHARACTERS // 4, len(line) - MAX_MATCH_CHARACTERS))
    end = start + MAX_MATCH_CHARACTERS
    return "…" * (start > 0) + line[start:end] + "…" * (end < len(line))
