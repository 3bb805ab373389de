"""`reveal`: the arguments in which a token becomes the value that it stands for.

A token must be the whole value. Inside a longer text, an agent could send the value anywhere, as
in `TOKEN@example.com`.
"""

import contextlib
import copy
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from reachgate.base.errors import Refused
from reachgate.base.text import quote
from reachgate.base.values import Selector, leaves
from reachgate.policy.arguments.shapes import Schema, referenced
from reachgate.policy.personal.echoes import HiddenValue
from reachgate.policy.personal.kinds import PHONE, TOKEN, kind_of
from reachgate.policy.personal.numbers import national_digits
from reachgate.policy.references import Resolver

if TYPE_CHECKING:
    from reachgate.policy.operations import Operation

MAX_REVEALED = 256
"""The most different tokens in one call."""
_FORMS = 4
_MAX_SCHEMA_DEPTH = 8
_VALUE_KEYWORDS = {
    *("format", "pattern", "minLength", "maxLength", "enum", "const", "multipleOf"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
}
_TAKES_TOKEN = "You can pass a token (tok_…) in place of the value."


def tokens_in(operation: "Operation", arguments: Mapping[str, Any]) -> set[str]:
    """The tokens that fill an argument which the operation reveals."""
    texts = leaves([selector.select(arguments) for selector in _selectors(operation)])
    return {text.strip() for text in texts if TOKEN.fullmatch(text.strip())}


def normalise_revealed(
    operation: "Operation",
    arguments: dict[str, Any],
    resolve: Resolver,
    values: Mapping[str, HiddenValue],
    dropped_nulls: list[str],
) -> dict[str, Any]:
    """The normalised arguments, with `values` in place of their tokens. Raises Refused.

    The model cannot respell a value that it does not see. So if the schema refuses the value as it
    was written, its standard forms are tried.
    """
    normalise = operation.parameters.normalise
    if not (tokens := tokens_in(operation, arguments)):
        return _without_tokens(operation, normalise(arguments, resolve, dropped_nulls))
    if len(tokens) > MAX_REVEALED:
        raise Refused(f"One call can hold at most {MAX_REVEALED} tokens.")
    if unknown := tokens - values.keys():
        raise Refused(f"{min(unknown)} is not a token of this run. Read the value again.")
    forms = {token: _forms(token, values[token]) for token in tokens}
    refusals = []
    for index in range(_FORMS):
        filled = _filled(operation, arguments, {t: each[index] for t, each in forms.items()})
        try:
            return _without_tokens(operation, normalise(filled, resolve, dropped_nulls))
        except Refused as refusal:
            refusals.append(refusal)
    raise refusals[0]


def _filled(
    operation: "Operation", arguments: dict[str, Any], values: Mapping[str, str]
) -> dict[str, Any]:
    def fill(value: Any) -> Any:
        return values.get(value.strip(), value) if isinstance(value, str) else value

    filled = copy.copy(arguments)  # Parsed arguments also know how their numbers were written.
    for selector in _selectors(operation):
        filled.update(selector.rewrite(filled, fill))
    return filled


def _forms(token: str, value: HiddenValue) -> tuple[str, str, str, str]:
    national = national_digits(value.normal) if kind_of(token) == PHONE else value.normal
    return value.written, value.normal, national, value.normal.removeprefix("+")


def _without_tokens(operation: "Operation", arguments: dict[str, Any]) -> dict[str, Any]:
    for selector in _selectors(operation):
        if any(map(TOKEN.search, leaves(selector.select(arguments)))):
            raise Refused(f"A token in {quote(selector.text)} must be the whole value.")
    return arguments


def _selectors(operation: "Operation") -> Iterator[Selector]:
    for selector in map(Selector, operation.spec.reveal):
        yield selector
        for wrong, right in operation.spec.parameter_aliases.items():
            if right == selector.steps[0]:
                with contextlib.suppress(ValueError):
                    yield Selector(wrong + selector.text.removeprefix(right))


def schema_with_tokens(schema: Schema, paths: list[str]) -> Schema:
    """The schema for a model, in which a token fits each of these arguments."""
    shown = schema
    for path in paths:
        is_name = path in schema.get("properties", ())
        shown = _loosened(shown, [path] if is_name else Selector(path).steps, schema, 0)
    return shown


def _loosened(schema: Any, steps: list[str], root: Schema, depth: int) -> Any:
    if not isinstance(schema, dict) or depth > _MAX_SCHEMA_DEPTH:
        return schema
    part, below = dict(schema), depth + 1
    with contextlib.suppress(LookupError):  # A copy, as other arguments may share the definition.
        if isinstance(target := referenced(root, part["$ref"]), dict):
            del part["$ref"]
            return _loosened(target | part, steps, root, below)
    for keyword in part.keys() & {"allOf", "anyOf", "oneOf"}:
        options = [_loosened(each, steps, root, below) for each in part.pop(keyword)]
        part["allOf" if keyword == "allOf" else "anyOf"] = options  # A token may fit several.
    if "items" in part and steps[:1] in ([], [Selector.EACH]):
        part["items"] = _loosened(part["items"], steps[1:], root, below)
    if isinstance(properties := part.get("properties"), dict):
        part["properties"] = {
            name: _loosened(each, steps[1:], root, below) if steps[:1] in ([], [name]) else each
            for name, each in properties.items()
        }
    return part if steps else _taking_tokens(part)


def _taking_tokens(part: Schema) -> Schema:
    part = {key: value for key, value in part.items() if key not in _VALUE_KEYWORDS}
    types = part.get("type")
    types = [types] if isinstance(types, str) else types or []
    if {"integer", "number"} & set(types) and "string" not in types:
        part["type"] = types = [*types, "string"]
    if "string" in types:
        part["description"] = f"{part.get('description', '')} {_TAKES_TOKEN}".strip()
    return part
