"""How values are shown. What others wrote stays text, and nothing in it is hidden from the eye."""

import json
import re
from collections.abc import Callable
from typing import Any

import yaml
from markupsafe import Markup, escape

from reachgate.policy.declarations.base import Declared

_BLANK = "\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0"
_UNSEEN = re.compile(f"[{_BLANK}\U000e0100-\U000e01ef]")
"""These count as printable, and print nothing."""
_SPACING = dict.fromkeys(map(ord, "\n\t\u3000"))
_BEYOND_ASCII = re.compile(r"[^\n\t\u3000 -~]")
MOST_SHOWN = 20_000


def _hides(text: str) -> bool:
    return not text.translate(_SPACING).isprintable() or _UNSEEN.search(text) is not None


def hides_anywhere(value: Any) -> bool:
    """In any text of a JSON value, its keys too."""
    if isinstance(value, dict):
        return any(map(hides_anywhere, (*value, *value.values())))
    if isinstance(value, list | tuple):
        return any(map(hides_anywhere, value))
    return isinstance(value, str) and _hides(value)


def _spell_out(text: str, form: str) -> str:
    def spelt(found: re.Match[str]) -> str:
        code = found[0].encode("unicode_escape").decode()
        return form.format(code) if _hides(found[0]) else found[0]

    return _BEYOND_ASCII.sub(spelt, text) if _hides(text) else text


def harmless(value: Any) -> Any:
    """Every value in every template passes through here, so that none can be forgotten."""
    if isinstance(value, Markup):
        return Markup(_spell_out(str(value), "{}"))
    return _spell_out(value, "{}") if isinstance(value, str) else "" if value is None else value


def marked(text: str) -> Markup:
    """With each hidden character marked, so that it differs from a code that was typed out."""
    return Markup(_spell_out(str(escape(text)), "<mark>{}</mark>"))


def as_json(value: Any, indent: int | None = 2) -> str:
    """Short values stay on one line."""
    line = json.dumps(value, ensure_ascii=False, default=str)
    short = len(line) <= 60 or indent is None
    return line if short else json.dumps(value, ensure_ascii=False, default=str, indent=indent)


def gist(arguments: dict[str, Any], width: int = 140) -> str:
    """One line, for a list."""
    shown = (
        f"{name}={as_json(value[:width] if isinstance(value, str) else value, None)}"
        for name, value in arguments.items()
    )
    return cut("  ".join(shown), width)


def cut(text: str, width: int = MOST_SHOWN) -> str:
    return text if len(text) <= width else text[:width] + "…"


def as_yaml(spec: Declared) -> str:
    """A rule or a limit, as one would write it: a line for each key, and for each constraint."""
    written = spec.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude={"where"})
    lines = []
    for key in sorted(written, key=lambda key: key not in ("effect", "operation")):
        if key == "constraints" and written[key]:
            lines += ["constraints:", *(f"  {_entry(*pair)}" for pair in written[key].items())]
        else:
            lines.append(_entry(key, written[key]))
    return "\n".join(lines)


def _entry(key: str, value: Any) -> str:
    """A lone value is short for a list of one, and a list for `in`."""
    if isinstance(value, dict) and value.keys() == {"in"}:
        value = value["in"]
    if isinstance(value, list) and len(value) == 1 and not isinstance(value[0], dict | list):
        value = value[0]
    line = yaml.safe_dump(
        {key: value}, allow_unicode=True, sort_keys=False, default_flow_style=True, width=10**9
    )
    return line.strip()[1:-1]


FILTERS: dict[str, Callable[..., Any]] = {
    function.__name__: function
    for function in (hides_anywhere, marked, as_json, gist, cut, as_yaml)
}
