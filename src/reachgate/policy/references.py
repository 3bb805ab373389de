"""References to what the host said of a run, such as `context.tenant` and `user.id`."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Annotated, Any

from pydantic import AfterValidator

from reachgate.base.enums import Reason
from reachgate.base.errors import Refused
from reachgate.base.text import quote, series
from reachgate.base.values import Selector
from reachgate.policy.users import FIELDS, User

CONTEXT, USER = "context.", "user."
USER_REFERENCES = tuple(USER + name for name in FIELDS)


def check_reference(text: str) -> str:
    """Raises ValueError unless the text names one entry of the context or a field of the user."""
    if text not in USER_REFERENCES:
        entry = text.removeprefix(CONTEXT)
        if entry == text or not all(entry.split(".")) or "[" in entry or "]" in entry:
            choices = series(["context.NAME", *USER_REFERENCES])
            raise ValueError(
                f"{quote(text)} does not name an entry of the context or the user. Write {choices}."
            )
    return text


Reference = Annotated[str, AfterValidator(check_reference)]
"""The type of a declared field that holds a reference."""

Resolver = Callable[[str], Any]
"""`resolve`, for one run."""


def resolve(reference: str, context: Mapping[str, Any], user: User | None) -> Any:
    """The JSON value that a reference has in a run. Raises Refused if the run has none.

    A null and an empty text count as missing, as neither can identify anyone.
    """
    if reference.startswith(USER):
        value = user.fields().get(reference.removeprefix(USER)) if user else None
    else:
        value = _entry(reference).select(context)[0]
    if value is None or value is ... or value == "":
        raise missing(reference, lacks_user=not user and reference.startswith(USER))
    return value


def in_empty_run(reference: str) -> Any:
    """The `Resolver` of a run with no context and no user."""
    return resolve(reference, {}, None)


def missing(reference: str, *, lacks_user: bool = False) -> Refused:
    """The refusal of a call in a run that lacks this reference."""
    advice = "Only the host can give it, when it opens a run."
    return Refused(
        f"It needs {reference}, and this run has no user. {advice}"
        if lacks_user
        else f"It needs {reference}, and this run has none. {advice}",
        Reason.DENIED_BY_RULE,
    )


@lru_cache(maxsize=1024)
def _entry(reference: str) -> Selector:
    return Selector(reference.removeprefix(CONTEXT))
