"""Validating values against a declaration, with plain messages in place of Pydantic's."""

import typing
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from reachgate.base.errors import Misuse
from reachgate.base.text import N_, did_you_mean, nearest, quote, series
from reachgate.project.problems import Keys

M = TypeVar("M", bound=BaseModel)

_TYPE_NAMES = {
    "string": "text",
    "int": N_("a whole number"),
    "float": "a number",
    "decimal": "a number",
    "finite": "a number",
    "bool": "true or false",
    "list": "a list",
    "dict": N_("a mapping of keys to values"),
    "model": N_("a mapping of keys to values"),
}
_FILLED_IN = ("where", "derived", "code")


def keys_of(model: type[BaseModel]) -> list[str]:
    fields = model.model_fields.items()
    return [field.alias or name for name, field in fields if name not in _FILLED_IN]


def unknown_key(key: str, known: Sequence[str]) -> str:
    hint = did_you_mean(key, known) or (
        f" The keys are {series(known, 'and', 40)}." if known else ""
    )
    return f"{quote(key)} is not a key here.{hint}"


def validation_messages(
    model: type[BaseModel], error: ValidationError
) -> Iterator[tuple[Keys, str]]:
    """Yield each error's path and message, without duplicates."""
    errors = error.errors(include_url=False)
    misspelt = {
        (*e["loc"][:-1], nearest(str(e["loc"][-1]), _keys_at(model, e["loc"][:-1])))
        for e in errors
        if e["type"] == "extra_forbidden"
    }
    for details in errors:
        keys = tuple(key for key in details["loc"] if key not in ("[key]", "float"))
        is_duplicate = keys[-1:] == ("int",) or (details["type"] == "missing" and keys in misspelt)
        # A number fails as an int and as a float; a misspelt key is also missing.
        if not is_duplicate:
            yield keys, _message(model, keys, details)


def validated(model: type[M], values: Any) -> M:
    """Validate input that does not come from a file. Raises Misuse with every error."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise Misuse(
            " ".join(message for _, message in validation_messages(model, error))
        ) from None


def _message(model: type[BaseModel], keys: Keys, details: ErrorDetails) -> str:
    name = next((key for key in reversed(keys) if isinstance(key, str)), None)
    subject = quote(name) if name else N_("This")
    if keys and isinstance(keys[-1], int) and name:
        subject = N_("Each entry of %(name)s") % {"name": subject}
    kind, given, context = details["type"], details["input"], details.get("ctx", {})
    if kind == "value_error":
        return str(context["error"])
    if kind == "missing":
        return f"{subject} is missing. Add it."
    if kind == "extra_forbidden":
        return unknown_key(str(name), _keys_at(model, keys[:-1]))
    if given is None:
        return f"{subject} has no value. Give it one, or leave it out."
    if kind in ("enum", "literal_error"):
        choices = context["expected"].replace("'", "").replace(" or ", ", ").split(", ")
        hint = did_you_mean(str(given), choices)
        return f"{quote(name)} is {series(choices)}, not {quote(given)}.{hint}"
    if kind.endswith(("_type", "_parsing", "_from_float", "_number")):
        wanted = _TYPE_NAMES.get(kind.partition("_")[0], N_("something else"))
        return f"{subject} must be {wanted}, not {quote(given)}."
    return f"{subject} {details['msg'].partition(' ')[2]}."


def _keys_at(model: type[BaseModel], keys: Keys) -> list[str]:
    for key in keys:
        for name, field in model.model_fields.items():
            if key == (field.alias or name):
                model = next(_models_in(field.annotation), model)
                break
    return keys_of(model)


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for inner in typing.get_args(annotation):
        yield from _models_in(inner)
