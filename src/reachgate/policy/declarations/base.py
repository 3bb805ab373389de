"""The base of every declaration, and the field types that they share."""

import re
from collections.abc import Callable
from datetime import UTC
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    StrictBool,
    WithJsonSchema,
)

from reachgate.base.text import quote
from reachgate.base.units import parse_budget, parse_duration, parse_rate, parse_timestamp

T = TypeVar("T")


class Declared(BaseModel):
    """Something that users write. Unknown keys are errors."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        defer_build=True,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        serialize_by_alias=True,
    )


def parsed_by(parse: Callable[[str], object]) -> AfterValidator:
    """Keep a text as it was written, once `parse` has accepted it."""

    def check(text: str) -> str:
        parse(text)
        return text

    return AfterValidator(check)


def _check_name(text: str) -> None:
    if not re.fullmatch(r"\w[\w-]{0,127}", text):
        raise ValueError(
            f"{quote(text)} cannot be a name. Use up to 128 letters, digits, _ and -, with no "
            "spaces or dots."
        )


def _flag(value: Any) -> Any:
    words = {"yes": True, "on": True, "true": True, "no": False, "off": False, "false": False}
    return words.get(value.lower(), value) if isinstance(value, str) else value


class _LoneValue:
    """A list that may be written as its only element."""

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        wrap = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])
        return wrap.__get_pydantic_core_schema__(source, handler)

    def __get_pydantic_json_schema__(self, core: Any, handler: Any) -> Any:
        schema = handler(core)
        return {"anyOf": [schema, schema["items"]]}


any_case = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)

Many = Annotated[list[T], _LoneValue()]
Name = Annotated[str, parsed_by(_check_name)]
Flag = Annotated[StrictBool, BeforeValidator(_flag)]
Duration = Annotated[
    float,
    BeforeValidator(parse_duration),
    WithJsonSchema({"type": ["string", "number"], "examples": ["20s", "5 minutes", "2h"]}),
]
Rate = Annotated[str, parsed_by(parse_rate)]
Budget = Annotated[str, parsed_by(parse_budget)]
Timestamp = Annotated[str, parsed_by(lambda text: parse_timestamp(text, UTC))]
