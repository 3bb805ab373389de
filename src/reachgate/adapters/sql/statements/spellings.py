"""Other spellings of a parameter that a database can treat as the same value.

A deny on `order:2` must also fire for `" 2"`, and on MySQL for `"2abc"`. The column's type is not
known before the decision, so each conversion that some type would make is tried.
"""

import itertools
import math
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any
from uuid import UUID

from reachgate.base.errors import Refused
from reachgate.base.values import as_text
from reachgate.policy.rules.ids import collated

MAX_COMBINATIONS = 1000

_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_DATE = re.compile(r"([0-9]{4})\W?([0-9]{1,2})\W?([0-9]{1,2})(?![0-9])")

Conversion = Callable[[str], str | None]


def other_spellings(arguments: Mapping[str, Any], *, mysql: bool) -> Iterator[dict[str, Any]]:
    """The arguments in each combination of their values' spellings. Raises Refused."""
    conversions: list[Conversion] = [str.strip, _number, _uuid, _date]
    conversions += [_leading_number, collated] if mysql else []
    choices = {}
    for name, value in arguments.items():
        converted = [value, *(_convert(value, conversion) for conversion in conversions)]
        choices[name] = [v for at, v in enumerate(converted) if v not in converted[:at]]
    if math.prod(map(len, choices.values())) > MAX_COMBINATIONS:
        raise Refused("Too many values have unusual spellings. Write each as the database does.")
    for values in itertools.product(*choices.values()):
        yield dict(zip(choices, values, strict=True))


def _convert(value: Any, conversion: Conversion) -> Any:
    if isinstance(value, list):
        return [_convert(item, conversion) for item in value]
    if isinstance(value, str | int | float) and (text := conversion(as_text(value).strip())):
        return value if text == as_text(value) else text
    return value


def _number(text: str) -> str | None:
    """The text as a whole number, or as a float after the rounding that a comparison does."""
    for base in (10, 0):  # PostgreSQL 16 also reads 0x2 and 1_000.
        try:
            return str(int(text, base))
        except ValueError:
            continue
    if not _NUMBER.fullmatch(text) or not math.isfinite(number := float(text)):
        return None
    return str(int(number)) if number.is_integer() else repr(number)


def _leading_number(text: str) -> str | None:
    """The number that MySQL takes a text for: the digits at its start, or else 0."""
    digits = _NUMBER.match(text)
    return _number(digits[0]) if digits else "0"


def _uuid(text: str) -> str | None:
    try:
        return str(UUID(text))
    except ValueError:
        return None


def _date(text: str) -> str | None:
    date = _DATE.match(text)
    return date and f"{date[1]}-{date[2]:0>2}-{date[3]:0>2}"
