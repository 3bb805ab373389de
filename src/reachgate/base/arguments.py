"""Checking the arguments of a public method against its annotations."""

import functools
import inspect
import re
from collections.abc import Callable
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError

from reachgate.base.errors import Misuse, NotFound
from reachgate.base.text import quote, well_formed

MAX_NAME_LENGTH = 500
MAX_REASON_LENGTH = 20_000
MAX_LISTED = 10**6
_CHECKED_ELSEWHERE = {"request", "context", "duration", "expires_in", "path"}
_LONG_TEXTS = {"reason", "token", "session", "redirect_uri", "callback_url"}
_NOT_FOUND = {
    "run_id": "There is no run {}.",
    "approval_id": "There is no approval request {}.",
    "grant_id": "There is no grant {}.",
    "request_id": "There is no call {} in the trace.",
}
_ID = re.compile(rf"[^/\0\ud800-\udfff]{{1,{MAX_NAME_LENGTH}}}")
_STRICT = ConfigDict(strict=True, arbitrary_types_allowed=True)


def check_arguments(function: Callable[..., object], /, *args: object, **kwargs: object) -> None:
    """Raise Misuse for a value of the wrong type, or one that a server or a store would refuse.

    A parameter whose annotation is in quotes is not checked.
    """
    signature = _signature(function)
    for name, value in signature.bind(*args, **kwargs).arguments.items():
        parameter = signature.parameters[name]
        is_typed = parameter.annotation not in (parameter.empty, Any)
        if name in _CHECKED_ELSEWHERE or not is_typed or isinstance(parameter.annotation, str):
            continue
        if value is not parameter.default and (problem := _problem(parameter, value)):
            raise Misuse(f"`{name}` cannot be used: {problem}.")
        if name in _NOT_FOUND and value is not parameter.default:
            require_id(name, value)


def require_id(name: str, value: object) -> None:
    """Raise NotFound for a value that cannot be an id. In a URL, it would name another route."""
    if not (isinstance(value, str) and _ID.fullmatch(value)):
        raise NotFound(_NOT_FOUND[name].format(quote(well_formed(str(value)))))


def _problem(parameter: inspect.Parameter, value: object) -> str | None:
    try:
        _validator(parameter.annotation).validate_python(value)
    except ValidationError as error:
        return error.errors()[0]["msg"].replace("Input should", "it must")
    if parameter.name == "limit" and isinstance(value, int) and not 1 <= value <= MAX_LISTED:
        return f"it must be from 1 to {MAX_LISTED:,}"
    if isinstance(value, str):
        is_name = parameter.name not in _LONG_TEXTS
        if len(value) > (maximum := MAX_NAME_LENGTH if is_name else MAX_REASON_LENGTH):
            return f"it must have at most {maximum:,} characters"
        if value != well_formed(value) or (is_name and "\0" in value):
            return "it has a NUL character or a lone surrogate"
    return None


_signature = functools.cache(inspect.signature)


@functools.cache
def _validator(annotation: Any) -> TypeAdapter[Any]:
    return TypeAdapter(annotation, config=_STRICT)
