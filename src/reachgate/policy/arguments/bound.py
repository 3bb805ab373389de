"""Bound arguments: the run fills them, and a model neither sees nor sets them."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from reachgate.base.errors import Refused
from reachgate.base.text import quote
from reachgate.policy.arguments.shapes import Schema
from reachgate.policy.references import Resolver, missing

_LISTS_OF_SCHEMAS = ("allOf", "anyOf", "oneOf")


def without_arguments(schema: Schema, names: Collection[str]) -> Schema:
    """A copy of an object's schema that neither lists nor requires these arguments."""
    shown = dict(schema)
    if isinstance(properties := schema.get("properties"), dict):
        shown["properties"] = {k: v for k, v in properties.items() if k not in names}
    if isinstance(required := schema.get("required"), list):
        shown["required"] = [name for name in required if name not in names]
    for key in _LISTS_OF_SCHEMAS:
        if isinstance(parts := schema.get(key), list):
            shown[key] = [without_arguments(p, names) if isinstance(p, dict) else p for p in parts]
    return shown


def filled(
    arguments: dict[str, Any], bind: Mapping[str, str], known: Collection[str], resolve: Resolver
) -> dict[str, Any]:
    """Put the run's values into the arguments, in place of any that the caller gave.

    A name that is not `known` goes too if a tool could read it as a bound one: some match
    `customerId` to `customer_id`. Raises Refused if the run lacks a value.
    """
    spellings = set(map(_loosely, bind))
    for name in [name for name in arguments if name not in known and _loosely(name) in spellings]:
        del arguments[name]
    for name, reference in bind.items():
        arguments[name] = resolve(reference)
        if arguments[name] in ([], {}):  # To many tools, an empty filter means everything.
            raise missing(reference)
    return arguments


def blamed(fault: Refused, bind: Mapping[str, str]) -> Refused:
    """The refusal, reworded if it is about a bound argument, which the model cannot correct."""
    for name, reference in bind.items():
        if fault.message.startswith(quote(name)):
            return Refused(
                f"The {reference} of this run does not fit. {fault.message} Only the host can "
                "correct that."
            )
    return fault


def _loosely(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
