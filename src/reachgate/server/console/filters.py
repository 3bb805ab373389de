"""Template filters. Untrusted values stay text, and their hidden characters are made visible."""

import json
import re
from collections.abc import Callable, Container
from typing import Any

import yaml
from markupsafe import Markup, escape

from reachgate.base.phrases import Phrase, translate
from reachgate.policy.declarations.base import Declared
from reachgate.policy.descriptions import describe_limit, rules_reason, scope
from reachgate.policy.guard.concerns import explain_concerns
from reachgate.policy.limits import Limit
from reachgate.policy.rules.rule import Rule
from reachgate.server.console.i18n import Language

_BLANK = "\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0"
_INVISIBLE = re.compile(f"[{_BLANK}\U000e0100-\U000e01ef]")
"""Characters that Python calls printable, but that show nothing."""
_SPACING = dict.fromkeys(map(ord, "\n\t\u3000"))
_BEYOND_ASCII = re.compile(r"[^\n\t\u3000 -~]")
_CODE_SPAN = re.compile("`([^`]+)`")
MAX_SHOWN_LENGTH = 20_000


def _has_hidden(text: str) -> bool:
    return not text.translate(_SPACING).isprintable() or _INVISIBLE.search(text) is not None


def contains_hidden(value: Any) -> bool:
    """Whether any string or key in a JSON value has a hidden character."""
    if isinstance(value, dict):
        return any(map(contains_hidden, (*value, *value.values())))
    if isinstance(value, list | tuple):
        return any(map(contains_hidden, value))
    return isinstance(value, str) and _has_hidden(value)


def _escape_hidden(text: str, form: str) -> str:
    def escaped(found: re.Match[str]) -> str:
        code = found[0].encode("unicode_escape").decode()
        return form.format(code) if _has_hidden(found[0]) else found[0]

    return _BEYOND_ASCII.sub(escaped, text) if _has_hidden(text) else text


def escape_hidden(value: Any) -> Any:
    """Replace hidden characters with escape codes. Jinja applies this to every value."""
    if isinstance(value, Markup):
        return Markup(_escape_hidden(str(value), "{}"))
    return _escape_hidden(value, "{}") if isinstance(value, str) else "" if value is None else value


def mark_hidden(text: str) -> Markup:
    """Escape hidden characters and highlight them, so they differ from codes that were typed."""
    return Markup(_escape_hidden(str(escape(text)), "<mark>{}</mark>"))


def as_json(value: Any, indent: int | None = 2) -> str:
    """Format a value as JSON. Short values stay on one line."""
    line = json.dumps(value, ensure_ascii=False, default=str)
    short = len(line) <= 60 or indent is None
    return line if short else json.dumps(value, ensure_ascii=False, default=str, indent=indent)


def code_spans(text: str) -> Markup:
    """Show what a message of the gateway has in backticks as code."""
    return Markup(_CODE_SPAN.sub(r"<code>\1</code>", str(mark_hidden(text))))


def prose(language: Language, text: str) -> Markup:
    """Translate a phrase, and show its code spans. A backtick inside a value stays as it is."""

    def show(value: object) -> str:
        if isinstance(value, Phrase):
            return value
        shown = language.value(value)
        return str(code_spans(shown) if _CODE_SPAN.fullmatch(shown) else mark_hidden(shown))

    return Markup(translate(show(text), lambda m: str(code_spans(language.gettext(m))), show))


def summarize(arguments: dict[str, Any], width: int = 140, first: Container[str] = ()) -> str:
    """Summarize a call's arguments on one line. The names in `first` lead, so they are not cut."""
    shown = (
        f"{name}={as_json(value[:width] if isinstance(value, str) else value, None)}"
        for name, value in sorted(arguments.items(), key=lambda item: item[0] not in first)
    )
    return shorten("  ".join(shown), width)


def shorten(text: str, width: int = MAX_SHOWN_LENGTH) -> str:
    return text if len(text) <= width else text[:width] + "…"


def as_yaml(spec: Declared) -> str:
    """Format a rule or a limit as YAML, with one line for each key and each constraint."""
    written = spec.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude={"where"})
    lines = []
    for key in sorted(written, key=lambda key: key not in ("effect", "operation")):
        if key == "constraints" and written[key]:
            lines += ["constraints:", *(f"  {_entry(*pair)}" for pair in written[key].items())]
        else:
            lines.append(_entry(key, written[key]))
    return "\n".join(lines)


def _entry(key: str, value: Any) -> str:
    """Format one YAML entry in its short form: without `in`, and without a list of one."""
    if isinstance(value, dict) and value.keys() == {"in"}:
        value = value["in"]
    if isinstance(value, list) and len(value) == 1 and not isinstance(value[0], dict | list):
        value = value[0]
    line = yaml.safe_dump(
        {key: value}, allow_unicode=True, sort_keys=False, default_flow_style=True, width=10**9
    )
    return line.strip()[1:-1]


def terms(item: Rule | Limit) -> str:
    """What a rule selects, or what a limit allows, as a phrase."""
    return describe_limit(item) if isinstance(item, Limit) else scope(item, with_effect=False)


FILTERS: dict[str, Callable[..., Any]] = {
    function.__name__: function
    for function in (
        contains_hidden,
        mark_hidden,
        code_spans,
        as_json,
        summarize,
        shorten,
        as_yaml,
        terms,
        rules_reason,
        explain_concerns,
    )
}
