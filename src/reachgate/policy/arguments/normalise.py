"""Normalising: arguments are brought to their schema once, and only where nothing is lost."""

import contextlib
import itertools
import math
import re
from collections.abc import Mapping, Set
from decimal import Decimal
from typing import Any

import jsonschema_rs

from reachgate.base.errors import Refused
from reachgate.base.phrases import phrase
from reachgate.base.text import N_, clip, did_you_mean, quote, series
from reachgate.base.values import (
    MAX_DEPTH,
    MAX_VALUES,
    ROUND_IT,
    InexactNumber,
    exact_float,
    kind,
    parse_json,
    plain,
    same,
)
from reachgate.policy.arguments import bound
from reachgate.policy.arguments.shapes import Schema, Shape
from reachgate.policy.arguments.validation import is_valid, validator
from reachgate.policy.arguments.wire_names import rename
from reachgate.policy.references import Resolver, in_empty_run

_TYPE_OF = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}
_TYPE_WORDS = {
    "string": N_("text"),
    "integer": N_("an integer"),
    "number": N_("a number"),
    "boolean": N_("true or false"),
    "array": N_("a list"),
    "object": N_("an object"),
    "null": "null",
}
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,299})(\.[0-9]{1,300})?([eE][+-]?[0-9]{1,3})?")
_EXACT_INTEGERS = 2**53
_EXPLAINED_VALUES = 2000
_EXPLAINED_LEVELS = 6


def type_words(types: frozenset[str]) -> str:
    """JSON types in words, such as `text or a number`."""
    named = types - {"integer"} if "number" in types else types
    return series(word for name, word in _TYPE_WORDS.items() if name in named)


class _ParsedArguments(dict[str, Any]):
    """Arguments that came as JSON text, and so still know how their numbers were written."""

    respelt: Set[float]


def _parse(text: str, respelt: set[float]) -> Any:
    """Parse JSON, and add to `respelt` each number that prints differently, as 1.10 does."""

    def read_float(written: str) -> float:
        number = exact_float(written)
        if repr(number) != written:
            respelt.add(number)
        return number

    return parse_json(text, read_float)


def read_arguments(given: object) -> dict[str, Any]:
    """A private, plain copy of what a caller sent: a mapping, JSON text, or nothing."""
    respelt: set[float] = set()
    try:
        if isinstance(given, str):
            arguments = _parse(plain(given), respelt) if given.strip() else None
        else:
            arguments = plain(given)
    except InexactNumber as error:
        raise Refused(f"The arguments are {error}. {error.advice}") from None
    except ValueError as error:
        if type(error) is ValueError:
            raise Refused(f"The arguments are {error}.") from None
        raise Refused(phrase("The arguments are not valid JSON: %(error)s.", error=error)) from None
    if arguments is None:
        return {}
    if not isinstance(arguments, dict):
        raise Refused(N_("The arguments must be an object, with a name for each."))
    if respelt:
        arguments = _ParsedArguments(arguments)
        arguments.respelt = respelt
    return arguments


class Parameters:
    """An operation's schema, compiled. With `secret` arguments, no message quotes a value."""

    def __init__(
        self,
        schema: Schema,
        aliases: Mapping[str, str],
        *,
        secret: bool,
        bind: Mapping[str, str] | None = None,
        wire_names: Mapping[str, str] | None = None,
        identifiers: Mapping[str, str] | None = None,
    ) -> None:
        self._wire_names = wire_names or {}
        spellings = (*self._wire_names.items(), *(identifiers or {}).items())
        self._own_names = {wire: own for own, wire in spellings}
        self._bind = bind or {}
        self.shape = Shape(schema)
        self._aliases = aliases
        self._validator = validator(schema, "The value" if secret else None)

    def with_own_names(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The arguments with the schema's own name for each wire name. Raises Refused."""
        return rename(arguments, self.shape, self._own_names) if self._own_names else arguments

    def normalise(
        self,
        arguments: dict[str, Any],
        resolve: Resolver = in_empty_run,
        dropped_nulls: list[str] | None = None,
    ) -> dict[str, Any]:
        """The arguments that are checked, and then run. Raises Refused.

        `resolve` gives the run's values for the bound arguments. The path of each null that the
        schema does not allow, and that is left out, is added to `dropped_nulls`.
        """
        respelt = set(getattr(arguments, "respelt", ()))
        fitting = _Fitting(respelt, self._bind.keys(), self._wire_names, self._own_names)
        if self._aliases and not self._aliases.keys().isdisjoint(arguments):
            arguments = self._rename(arguments)
        if self._own_names:
            arguments = self.with_own_names(arguments)
        if self._bind:
            arguments = bound.filled(dict(arguments), self._bind, self.shape.properties, resolve)
        try:
            arguments = self._fit(fitting, arguments)
        except Refused as fault:
            raise bound.blamed(fault, self._bind) from None
        if dropped_nulls is not None:
            dropped_nulls += fitting.dropped_nulls
        return arguments

    def _fit(self, fitting: "_Fitting", arguments: dict[str, Any]) -> dict[str, Any]:
        arguments = fitting.object(arguments, self.shape, "", MAX_DEPTH)
        if not is_valid(self._validator, arguments):
            raise Refused(self._explain(arguments))
        return arguments

    def _explain(self, arguments: dict[str, Any]) -> str:
        """Say why the arguments do not fit the schema.

        Large arguments are left out, since explaining them can take exponential time.
        """
        remaining, light = float(_EXPLAINED_VALUES), {}
        levels = _EXPLAINED_LEVELS if self.shape.may_recur else MAX_DEPTH
        for name, value in arguments.items():
            if remaining >= (weight := _weight(value, levels)):
                light[name], remaining = value, remaining - weight
        heavy = [quote(name) for name in arguments if name not in light]
        errors = (e for e in self._validator.iter_errors(light) if e.instance_path or not heavy)
        causes = " ".join(map(_describe, itertools.islice(errors, 3)))
        return (
            causes
            or f"{series(heavy, maximum=5)} does not fit the schema. Send less to get the details."
        )

    def _rename(self, arguments: dict[str, Any]) -> dict[str, Any]:
        renamed: dict[str, Any] = {}
        for given, value in arguments.items():
            name = self._aliases.get(given, given)
            if not same(renamed.setdefault(name, value), value):
                raise Refused(
                    phrase(
                        "%(name)s is given twice, under two names. Give it once.", name=quote(name)
                    )
                )
        return renamed


def _describe(error: jsonschema_rs.ValidationError) -> str:
    where = ".".join(map(str, error.instance_path))
    cause = error.message if len(error.message) < 300 else "…" + error.message[-200:]
    return f"{quote(where)}: {clip(cause, 300)}." if where else f"{clip(cause, 300)}."


def _weight(value: Any, levels: int) -> float:
    if not isinstance(value, dict | list):
        return 1
    if levels == 0:
        return math.inf
    items = value.values() if isinstance(value, dict) else value
    return 1 + sum(_weight(item, levels - 1) for item in items)


class _Fitting:
    """One call's arguments, brought to their shape.

    JSON text and defaults make them grow, so the limits on values and levels are kept here again.
    """

    _room = MAX_VALUES
    _filling: tuple[Shape, ...] = ()

    def __init__(
        self,
        respelt: set[float],
        hidden: Set[str],
        wire_names: Mapping[str, str],
        own_names: Mapping[str, str],
    ) -> None:
        self._wire_names, self._own_names = wire_names, own_names
        self._respelt = respelt
        self._hidden = hidden
        self.dropped_nulls: list[str] = []

    def object(
        self, given: dict[str, Any], shape: Shape, prefix: str, depth: int
    ) -> dict[str, Any]:
        fitted, properties = {}, shape.properties
        for name, value in given.items():
            field = properties.get(name) or shape.others
            if field is None:
                shown = [each for each in properties if prefix or each not in self._hidden]
                shown = [self._wire_names.get(each, each) for each in shown]
                known = series(map(quote, shown), "and", maximum=40) or "no arguments"
                unknown = phrase("%(name)s is not an argument.", name=quote(prefix + name))
                takes = phrase("It takes %(names)s.", names=known)
                raise Refused(f"{unknown}{did_you_mean(name, shown)} {takes}")
            if _TYPE_OF.get(type(value)) in field.types:
                fitted[name] = value
            elif value is not None:
                fitted[name] = self._value(value, field, prefix + name[:120], depth - 1)
            elif not self._filling:
                self.dropped_nulls.append(prefix + name[:120])
        for name in shape.defaults:
            if name not in fitted:
                self._fill(fitted, shape, name, depth - 1)
        for name in shape.required:
            if name not in fitted:
                raise _required(prefix + name, shape.field(name))
        self._room -= len(fitted)
        if self._room < 0:
            raise Refused(f"The arguments come to more than {MAX_VALUES:,} values.")
        return fitted

    def _fill(self, fitted: dict[str, Any], shape: Shape, name: str, depth: int) -> None:
        outer, field = self._filling, shape.properties[name]
        if _TYPE_OF.get(type(shape.defaults[name])) in field.types:
            fitted[name] = shape.defaults[name]
            return
        if field in outer or self._room < 0:
            return  # A default can hold itself.
        self._filling = (*outer, field)
        # Imported schemas have defaults such as null for text: not a value.
        with contextlib.suppress(Refused):
            fitted[name] = self._value(shape.defaults[name], field, name, depth)
        self._filling = outer

    def _value(self, value: Any, shape: Shape, where: str, depth: int) -> Any:
        types = shape.types
        if _TYPE_OF.get(type(value)) in types:
            return value
        if kind(value) not in types:
            value = rename(_convert(value, shape, where, self._respelt), shape, self._own_names)
        if not isinstance(value, dict | list):
            return value
        if depth == 0:
            raise Refused(f"The arguments are nested more than {MAX_DEPTH} levels deep.")
        if isinstance(value, dict):
            return self.object(value, shape, where + ".", depth)
        self._room -= len(value)
        if self._room < 0:
            raise Refused(f"The arguments come to more than {MAX_VALUES:,} values.")
        items, inner = shape.items, depth - 1
        return [
            item
            if _TYPE_OF.get(type(item)) in items.types
            else self._value(item, items, f"{where}[{index}]", inner)
            for index, item in enumerate(value)
        ]


def _required(where: str, field: Shape | None) -> Refused:
    if field is None:
        return Refused(phrase("%(name)s is required.", name=quote(where)))
    expected = type_words(field.types)
    return Refused(
        phrase("%(name)s is required: give %(expected)s.", name=quote(where), expected=expected)
    )


def _convert(value: Any, shape: Shape, where: str, respelt: set[float]) -> Any:
    """The same value as another type that the schema takes."""
    types = shape.types
    meant = _read_text(value, respelt) if isinstance(value, str) else value
    if type(meant) is float and "number" not in types and "integer" in types:
        meant = int(meant) if meant.is_integer() and abs(meant) < _EXACT_INTEGERS else meant
    if meant is not None and _TYPE_OF.get(type(meant), kind(meant)) in types:
        return meant
    if kind(value) == "number" and "string" in types:
        if type(value) is float and value in respelt:
            raise Refused(f"{quote(where)} must be text. Put the number in quotes, to keep it.")
        return str(value)
    if value is not None and "array" in types and shape.items.types - {"array", "null"}:
        return [value]
    names = {"name": quote(where), "expected": type_words(types)}
    if type(meant) is float and meant.is_integer() and "integer" in types:
        raise Refused(
            phrase(
                "%(name)s must be %(expected)s. This may have been rounded. "
                "Give the exact integer as text.",
                **names,
            )
        )
    if meant is None and "number" in types and _NUMBER.fullmatch(str(value).strip()):
        raise Refused(f"{quote(where)} has more digits than a number keeps. {ROUND_IT}")
    given = N_("a fraction") if type(meant) is float else type_words(frozenset([kind(value)]))
    raise Refused(phrase("%(name)s must be %(expected)s, not %(given)s.", **names, given=given))


def _read_text(text: str, respelt: set[float]) -> Any:
    """The number, boolean, list or object that a text spells exactly, or else None."""
    text = text.strip()
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    try:
        if text.startswith(("[", "{")):
            return _parse(text, respelt)
        if number := _NUMBER.fullmatch(text):
            return plain(Decimal(text)) if number[2] or number[3] else int(text)
    except ValueError:
        pass
    return None
