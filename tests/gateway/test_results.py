"""A tool's result becomes JSON values, and then JSON text."""

import dataclasses
import datetime
import enum
import itertools
import json
from collections import OrderedDict
from decimal import Decimal
from pathlib import PurePosixPath

import pydantic
import pydantic_core
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reachgate.base import large_values, tool_results
from reachgate.base.large_values import is_small, to_json_in_pieces
from reachgate.base.tool_results import as_json_values
from reachgate.base.values import to_json

BYTES, BASE64 = b"\xfb\xff\xfe", "+//+"
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-9, 9) | st.text(max_size=30),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=20,
)


class Colour(enum.Enum):
    RED = "red"


class Text(str):
    pass


@dataclasses.dataclass
class Box:
    content: object


class Model(pydantic.BaseModel):
    content: object = pydantic.Field(serialization_alias="inside")
    password: pydantic.SecretStr = pydantic.SecretStr("hidden")


def test_bytes_are_standard_base64_at_any_depth():
    result = [BYTES, {BYTES: (bytearray(BYTES),)}, Box({BYTES}), Model(content=[Box(BYTES)])]
    assert as_json_values(result) == [
        BASE64,
        {BASE64: [BASE64]},
        {"content": [BASE64]},
        {"inside": [{"content": BASE64}], "password": "**********"},
    ]


@pytest.mark.parametrize(
    "value",
    [
        {None: 3, True: 4, 1.5: 5, Colour.RED: 6, (1, 2): 7, datetime.date(2027, 1, 4): 8, 9: 2},
        [Decimal("1.10"), datetime.timedelta(1), PurePosixPath("a/b"), float("inf"), 10**30],
        [Colour.RED, Text("a"), OrderedDict(a=1), frozenset([1]), range(3), Box, Model],
        Box(Model(content=datetime.datetime(2027, 1, 4, tzinfo=datetime.UTC))),
    ],
)
def test_other_types_take_the_form_that_pydantic_gives_them(value):
    expected = json.loads(pydantic_core.to_json(value, inf_nan_mode="null", fallback=str))
    assert as_json_values(value) == expected


def test_what_cannot_be_passed_on_is_refused(monkeypatch):
    monkeypatch.setattr(tool_results, "MAX_RESULT_BYTES", 10_000)
    circle = []
    circle.append(circle)
    for value in (circle, "\ud800"):
        with pytest.raises(ValueError, match="cannot be written as JSON"):
            as_json_values(value)
    for value in (itertools.count(), "\0" * 2000, "x" * 9999):
        with pytest.raises(ValueError, match="larger than"):
            as_json_values(value)
    assert as_json_values("x" * 9998) == "x" * 9998
    assert not is_small(circle)


@given(JSON)
def test_encoding_in_pieces_gives_the_same_text(value):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(large_values, "_PIECE_SIZE", 70)
        patch.setattr(large_values, "_PIECE_ITEMS", 2)
        assert to_json_in_pieces(as_json_values(value)) == to_json(value)
