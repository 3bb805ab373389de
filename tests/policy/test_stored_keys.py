"""Counter keys and marks keep the spelling that existing stores hold."""

import pytest

from reachgate.policy.counter_key import CounterKey
from reachgate.policy.provenance import success_mark, value_marks


@pytest.mark.parametrize(
    ("fields", "stored"),
    [
        (("*", "calls", "60s"), '["*", "calls", "60s", null, null]'),
        (
            ("a", "cost", CounterKey.run_period("r"), "context.c", '张 "null]'),
            r'["a", "cost", "run r", "context.c", "\u5f20 \"null]"]',
        ),
        (
            ("a", "calls", "2027-01", None, None, "p"),
            'shadow p ["a", "calls", "2027-01", null, null]',
        ),
    ],
)
def test_a_counter_key_is_spelt_as_stored_and_parses_back(fields, stored):
    key, parsed = CounterKey.of(*fields), CounterKey.parse(stored)
    assert key == parsed == stored
    assert all(getattr(key, name) == getattr(parsed, name) for name in CounterKey.__slots__)
    assert CounterKey.of(*fields[:4], shadow=key.shadow).entries_prefix == key.entries_prefix


def test_marks_are_spelt_as_stored_and_know_their_operation():
    marks = [
        success_mark("crm.find", ["id"], {"id": 1.0}),
        *value_marks("crm.find", {"home page"}, {}, {"home page": "https://A.example/B"}),
    ]
    assert marks == [
        'after crm.find {"id":1}',
        "from crm.find:home page a.example/b",
        "linked crm.find:home page a.example/b",
        "https crm.find:home page a.example/b /B",
    ]
    assert {mark.operation for mark in marks} == {"crm.find"}
