"""What to redact by value, as written."""

import re
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from reachgate.base.text import did_you_mean, quote, series
from reachgate.policy.declarations.base import Declared, Many, any_case, parsed_by
from reachgate.policy.personal.folding import folded_pattern
from reachgate.policy.personal.kinds import BUILT_IN_KINDS, KIND_NAME, RedactStyle
from reachgate.policy.rules.patterns import regex


def _check_kind(text: str) -> None:
    if text not in BUILT_IN_KINDS:
        hint = did_you_mean(text, BUILT_IN_KINDS) or (
            f" Write {series(BUILT_IN_KINDS)}, or put your own under patterns."
        )
        raise ValueError(f"{quote(text)} is not a kind of data to redact.{hint}")


def _check_pattern_name(text: str) -> None:
    if text in BUILT_IN_KINDS or not re.fullmatch(KIND_NAME, text):
        raise ValueError(
            f"{quote(text)} cannot name a pattern. Use up to 32 small letters, digits and _, and "
            "not the name of a built-in kind."
        )


def _check_pattern(text: str) -> None:
    if regex(text)("") or regex(folded_pattern(text))(""):
        raise ValueError(f"{quote(text)} matches an empty text. Write + in place of *.")


class RedactSpec(Declared):
    """Kinds of values to hide, and how. A lone name is short for `kinds`."""

    kinds: Many[Annotated[str, any_case, parsed_by(_check_kind)]] = []
    patterns: dict[
        Annotated[str, parsed_by(_check_pattern_name)], Annotated[str, parsed_by(_check_pattern)]
    ] = {}
    as_: Annotated[RedactStyle, any_case] = Field(RedactStyle.MASK, alias="as")
    labels: Many[str] = []
    except_: Many[Annotated[str, Field(min_length=1)]] = Field([], alias="except")

    @model_validator(mode="before")
    @classmethod
    def _shorthand(cls, written: Any) -> Any:
        if isinstance(written, str):
            _check_kind(written.strip().lower())
            return {"kinds": [written]}
        return written

    @model_validator(mode="after")
    def _names_something(self) -> Self:
        if not (self.kinds or self.patterns):
            raise ValueError("Say what to redact: kinds, patterns or both.")
        return self

    @classmethod
    def __get_pydantic_json_schema__(cls, core: Any, handler: Any) -> Any:
        return {"anyOf": [handler(core), {"enum": list(BUILT_IN_KINDS)}]}
