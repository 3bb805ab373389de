"""Building a request from a binding and arguments. Each value stays in its placeholder."""

import html
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple
from urllib.parse import quote as percent_encode
from urllib.parse import unquote, urlencode

from reachgate.adapters.errors import Misconfigured, Unusable
from reachgate.adapters.http.declarations import FORM, SAFE_METHODS, Binding, is_json
from reachgate.base.secrets import REFERENCE
from reachgate.base.text import did_you_mean, quote
from reachgate.base.values import as_text, leaves
from reachgate.policy.arguments.shapes import Shape

Arguments = Mapping[str, Any]

# `{{name}}` is the text `{name}`. Any other brace, as in JSON or GraphQL, is text as it stands.
_PLACEHOLDER = re.compile(r"\{(\{[+%]?[\w.$-]+\})\}|\{([+%]?)([\w.$-]+)\}")
_ABSENT: Any = object()


class Unsendable(Misconfigured):
    """An argument does not fit its place in the request, so nothing was sent."""


class Request(NamedTuple):
    method: str
    target: str
    """The path and the query, encoded, to follow the tool's URL."""
    headers: Mapping[str, str] = {}
    content: bytes | None = None
    follow_redirects: bool = False


def build(binding: Binding, arguments: Arguments) -> Request:
    """Build the request for a call. Raises Unsendable."""
    joined = dict(arguments)
    for name, separator in binding.separators.items():
        if isinstance(arguments.get(name), list):
            joined[name] = _text(arguments[name], name, separator)
    placed = {name for _, name, _, _ in _placeholders(binding)}
    rest = {name: value for name, value in joined.items() if name not in placed}
    place = _default_location(binding)
    query = rest if place == "query" else _fill(binding.query or {}, joined)
    body: Any
    if _is_markup_template(binding):
        body = _PLACEHOLDER.sub(
            lambda m: m[1] or html.escape(_text(joined.get(m[3]), m[3])), str(binding.body)
        )
    elif binding.body is not None:
        body = _fill(binding.body, joined)
    else:
        body = rest if place == "body" else _ABSENT
    headers = dict(_headers(binding, joined))
    content = None
    if body is not _ABSENT:
        headers["Content-Type"], content = binding.content_type, _encode(body, binding)
    encoded = urlencode(list(_pairs(query)), quote_via=percent_encode)
    target = _path(binding.path, joined) + (f"?{encoded}" if encoded else "")
    return Request(binding.method, target, headers, content, binding.follow_redirects)


def check(binding: Binding, shape: Shape) -> None:
    """Check that each placeholder can be filled and each argument is sent. Raises Unusable."""
    for key in ("path", "query", "headers", "body"):
        if any(map(REFERENCE.search, leaves(getattr(binding, key)))):
            raise Unusable("Secrets can only be used in the tool's config.", key)
    if re.search("[{}]", _PLACEHOLDER.sub("", binding.path)):
        raise Unusable("This has an unmatched brace. Write it like /orders/{id}.", "path")
    placed = set()
    for key, name, marker, whole in _placeholders(binding):
        placed.add(name)
        if name not in shape.properties:
            hint = did_you_mean(name, shape.properties) or f" For the text, write {{{{{name}}}}}."
            raise Unusable(f"{quote(name)} is not among the parameters.{hint}", key)
        if marker and key != "path":
            raise Unusable(f"{{{marker}{name}}} is for paths. Write {{{name}}}.", key)
        if not whole and name not in shape.required and name not in shape.defaults:
            raise Unusable(f"This needs {quote(name)}: require it, or give it a default.", key)
    for name in binding.separators.keys() - shape.properties.keys():
        raise Unusable(f"{quote(name)} is not among the parameters.", "separators", name)
    if _default_location(binding) is None:
        if shape.others:
            raise Unusable("Arguments that these do not name would not be sent.", "parameters")
        for name in (name for name in shape.properties if name not in placed):
            message = f'{quote(name)} would not be sent. Put "{{{name}}}" in the query or the body.'
            raise Unusable(message, "parameters", "properties", name)
    if not _is_structured(binding) and not isinstance(binding.body, str):
        raise Unusable(f'A body of {binding.media_type} is text, such as "{{text}}".', "body")


def _is_markup_template(binding: Binding) -> bool:
    """Whether the body is XML or HTML with values inside it, which must then be escaped."""
    is_markup = binding.media_type.endswith(("/xml", "+xml", "/html"))
    return is_markup and isinstance(binding.body, str) and not _PLACEHOLDER.fullmatch(binding.body)


def _is_structured(binding: Binding) -> bool:
    return is_json(binding.media_type) or binding.media_type == FORM


def is_sent_as_json(binding: Binding, argument: str) -> bool:
    """Whether an argument goes into a JSON body. A URL, a header and a form have no null."""
    places = {key for key, name, _, _ in _placeholders(binding) if name == argument}
    is_in_body = "body" in places if places else _default_location(binding) == "body"
    return is_in_body and is_json(binding.media_type)


def null_paths(value: Any, path: str) -> Iterator[str]:
    if value is None:
        yield path
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from null_paths(item, f"{path}.{key}")
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from null_paths(item, f"{path}[{index}]")


def _default_location(binding: Binding) -> str | None:
    """Where arguments with no placeholder go. They never join fixed values to override them."""
    if binding.method in (*SAFE_METHODS, "DELETE"):
        return "query" if binding.query is None else None
    return "body" if binding.body is None else None


def _placeholders(binding: Binding) -> Iterator[tuple[str, str, str, bool]]:
    """Each placeholder's key, argument and marker, and whether it can be left out."""
    for key in ("path", "query", "headers", "body"):
        for text in leaves(getattr(binding, key)):
            for found in _PLACEHOLDER.finditer(text):
                if found[3]:
                    yield key, found[3], found[2], key != "path" and found[0] == text


def _fill(template: Any, arguments: Arguments) -> Any:
    """Fill a template. A lone placeholder keeps its value's type, or is left out if absent."""
    if isinstance(template, dict):
        entries = ((key, _fill(item, arguments)) for key, item in template.items())
        return {key: item for key, item in entries if item is not _ABSENT}
    if isinstance(template, list):
        return [item for part in template if (item := _fill(part, arguments)) is not _ABSENT]
    if not isinstance(template, str):
        return template
    if (whole := _PLACEHOLDER.fullmatch(template)) and whole[3]:
        return arguments.get(whole[3], _ABSENT)
    return _PLACEHOLDER.sub(lambda m: m[1] or _text(arguments.get(m[3]), m[3]), template)


def _text(value: Any, name: str, separator: str = ",") -> str:
    if isinstance(value, list):
        items = [_text(item, name) for item in value]
        if any(separator in item for item in items):  # One checked item would arrive as two.
            raise Unsendable(f"an item of {quote(name)} cannot hold {quote(separator)}.")
        return separator.join(items)
    if value is None or isinstance(value, dict):
        raise Unsendable(f"{quote(name)} must be text, a number, or true or false.")
    return json.dumps(value) if isinstance(value, bool) else as_text(value)


def _path(template: str, arguments: Arguments) -> str:
    def fill(found: re.Match[str]) -> str:
        literal, marker, name = found.groups()
        if literal:
            return literal
        value = _text(arguments.get(name), name)
        # Many servers decode before they route, so an encoded slash is a slash to them.
        if not marker and re.search(r"[/\\]", value):
            raise Unsendable(f"{quote(name)} is one step of a path, and cannot hold a slash.")
        if any(map(_is_unsafe_segment, re.split(r"[/\\]", unquote(value)))):
            raise Unsendable(
                f'{quote(name)} cannot be, or have a step that is, empty, "." or "..".'
            )
        return percent_encode(value, safe="/" if marker == "+" else "")

    return _PLACEHOLDER.sub(fill, template)


def _is_unsafe_segment(step: str) -> bool:
    """Whether a path segment is empty, `.` or `..`. Java servers read `..;` as `..`."""
    return not step or step.partition(";")[0].strip() in (".", "..")


def _pairs(values: Mapping[str, Any], outer: str = "") -> Iterator[tuple[str, str]]:
    """A query's pairs. A list repeats its name, and an object's entries are `name[key]`."""
    for key, value in values.items():
        if outer and re.search(r"[\[\]]", key):
            raise Unsendable(f"a key in {quote(outer)} cannot hold a square bracket.")
        name = f"{outer}[{key}]" if outer else key
        if isinstance(value, dict):
            yield from _pairs(value, name)
        elif isinstance(value, list) and any(isinstance(item, dict | list) for item in value):
            yield from _pairs({str(index): item for index, item in enumerate(value)}, name)
        else:
            items = value if isinstance(value, list) else [value]
            yield from ((name, _text(item, name)) for item in items if item is not None)


def _headers(binding: Binding, arguments: Arguments) -> Iterator[tuple[str, str]]:
    for name, value in _fill(binding.headers, arguments).items():
        if value is not None:
            text = _text(value, name)
            if re.search(r"[\x00-\x1f\x7f]|^ | $", text):
                raise Unsendable(f"the header {name} must be one line, with no spaces around it.")
            yield name, text


def _encode(body: Any, binding: Binding) -> bytes:
    if is_json(binding.media_type):
        return json.dumps(body, ensure_ascii=False).encode()
    if binding.media_type == FORM and isinstance(body, dict):
        return urlencode(list(_pairs(body))).encode()
    return _text(body, "body").encode()
