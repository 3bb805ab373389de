"""Whether a condition can say anything of the values that an argument takes."""

from collections.abc import Iterator, Set
from typing import Any

from reachgate.base.text import did_you_mean, quote, series
from reachgate.base.values import kind, same
from reachgate.policy.arguments.normalise import type_words
from reachgate.policy.arguments.shapes import Shape
from reachgate.policy.declarations.rules import ConditionSpec
from reachgate.policy.policy import Policy
from reachgate.policy.provenance import REQUEST

_NUMBERS, _TEXT = frozenset({"integer", "number"}), frozenset({"string"})
_NEEDS = {
    "min": _NUMBERS,
    "max": _NUMBERS,
    "from_": _NUMBERS | _TEXT,
    **dict.fromkeys(("glob", "regex", "max_length", "email_domain", "url_host", "links"), _TEXT),
}
_LINK = Shape({"type": "string"})
_HINTS = {
    ("max", "string"): " For its length, write max_length.",
    ("max", "array"): " For its length, write max_items.",
    ("max_length", "array"): " For the length of the list, write max_items.",
}


def type_problems(name: str, condition: ConditionSpec, shape: Shape) -> Iterator[str]:
    is_list = "array" in shape.types
    types = shape.types - {"array", "null"} | (shape.items.types if is_list else set())
    what = f"{quote(name)} is {type_words(shape.types - {'null'})}"
    for key, needed in _NEEDS.items():
        if getattr(condition, key) is not None and not types & needed:
            other = "".join(_HINTS.get((key, type_), "") for type_ in sorted(shape.types))
            yield f"{what}, and {key.rstrip('_')} is for {type_words(needed)}.{other}"
    if condition.max_items is not None and not is_list:
        yield f"{what}, and max_items is for a list."
    if condition.equals is not None and not _has_type(condition.equals, shape.types):
        yield f"{what}, so it is never {quote(condition.equals)}."
    choices = shape.items.choices if is_list else shape.choices
    for option in condition.in_ or ():
        if not _has_type(option, types):
            quoted = " Put it in quotes." if "string" in types else ""
            yield f"{what}, so it is never {quote(option)}.{quoted}"
        elif choices is not None and not any(same(option, choice) for choice in choices):
            near = did_you_mean(str(option), map(str, choices))
            yield f"{quote(name)} is {series(map(quote, choices))}, never {quote(option)}.{near}"
    if condition.not_:
        yield from type_problems(name, condition.not_, shape)
    if condition.links:
        yield from type_problems("a link", condition.links, _LINK)


def _has_type(value: Any, types: Set[str]) -> bool:
    is_integer = kind(value) == "number" and value == int(value)
    return ("integer" if is_integer else kind(value)) in types


def bad_sources(policy: Policy, condition: ConditionSpec) -> Iterator[str]:
    operations = policy.registry.operations
    for source in condition.from_ or ():
        name = source.partition(":")[0]
        if source != REQUEST and name not in operations:
            hint = did_you_mean(name, [REQUEST, *operations])
            yield f"{quote(name)} is neither request nor a registered operation.{hint}"
        elif source != REQUEST and operations[name].spec.free_form:
            yield f"{name} is not a trusted source of values: the agent controls what it returns."
    for inner in filter(None, (condition.not_, condition.links)):
        yield from bad_sources(policy, inner)
