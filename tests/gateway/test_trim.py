import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reachgate.adapters.errors import ToolError
from reachgate.gateway.pipeline.trim import Trimmer
from reachgate.policy.declarations.tools import TrimSpec
from tests.support import stored_bytes

PROJECT = """
tool:
  name: crm
  owner: support
  adapter: python
  operations:
    find: {action: read, parameters: {type: object}, trim: TRIM}
    send: {action: write, parameters: {properties: {to: {type: string}}, required: [to]}}
---
agent:
  id: a
  limits: [{operation: crm.find, budget: 1/day, on_exceeded: cache}]
  policies:
    - {effect: allow, operation: crm.find}
    - {effect: allow, operation: crm.send, constraints: {to: {from: [crm.find]}}}
"""
PEOPLE = [
    {"id": n, "name": name, "contact": {"email": f"{n}@corp.example", "city": "杭州"}}
    for n, name in enumerate(["张三", "李四", "王五"])
]


@pytest.fixture
def gateway_for(open_gateway):
    def gateway_for(result, **trim):
        def find():
            if isinstance(result, Exception):
                raise result
            return result

        functions = {"crm.find": find, "crm.send": lambda to: "sent"}
        return open_gateway(PROJECT.replace("TRIM", json.dumps(trim)), functions=functions)

    return gateway_for


@pytest.fixture
def trimmed(gateway_for):
    def trimmed(result, **trim):
        outcome = gateway_for(result, **trim).run("a").call("crm.find")
        message = outcome.message.partition("Masked: ")[0].strip()
        return outcome.result, message.removeprefix("Trimmed: left out ")

    return trimmed


CASES = {
    "fields, through lists": (
        {"people": PEOPLE[:1], "page": 1},
        {"fields": ["people[].name", "people.contact.city"]},
        {"people": [{"name": "张三", "contact": {"city": "杭州"}}]},
        "the fields people.id, people.contact.email and page.",
    ),
    "a whole field beside a part of it": (
        PEOPLE[0],
        {"fields": ["contact.city", "contact"]},
        {"contact": PEOPLE[0]["contact"]},
        "the fields id and name.",
    ),
    "a text where an object was expected": (
        [{"user": "alice, 555-0100"}, {"user": None}],
        {"fields": "user.name"},
        [{}, {"user": None}],
        "the field user.",
    ),
    "keys that hold dots": (
        {"user.name": "a", "user.email": "b", "user.age": 3},
        {"fields": ["user.name", "user.email"], "mask": "user.email"},
        {"user.name": "a", "user.email": "***"},
        "the field user.age.",
    ),
    "the top of outermost lists only": (
        {"total": 3, "data": {"rows": [[1, 2, 3], [4], [5]]}},
        {"top": 2},
        {"total": 3, "data": {"rows": [[1, 2, 3], [4]]}},
        "1 more item.",
    ),
    "a mask at any depth, in any case": (
        [{"a": {"EMAIL": ["x"], "ｅｍａｉｌ": 1, "voicemail": "y"}, "b": {"key": 1}, "key": 2}],
        {"mask": ["Email", "b.key"]},
        [
            {
                "a": {"EMAIL": "***", "ｅｍａｉｌ": "***", "voicemail": "y"},
                "b": {"key": "***"},
                "key": 2,
            }
        ],
        "",
    ),
    "a mask inside JSON text": (
        {"body": '\ufeff{"手机": "555-0100"}', "other": '{ "a":1 }', "log": "[info] up"},
        {"mask": "手机"},
        {"body": '{"手机": "***"}', "other": '{ "a":1 }', "log": "[info] up"},
        "",
    ),
    "a result that is JSON text": (
        json.dumps(PEOPLE),
        {"fields": "name", "top": 1},
        '[{"name": "张三"}]',
        "2 more items; the fields id and contact.",
    ),
    "characters, not bytes": ("连接池耗尽了", {"characters": 3}, "连接池…", "3 more characters."),
    "a long text crowds out no short field": (
        {"body": "x" * 100, "key": "OPS-1", "votes": 12345},
        {"characters": 8},
        {"body": "xxx…", "key": "OPS-1", "votes": 12345},
        "97 more characters.",
    ),
    "texts in a list": (
        ["abc", "def", "ghi"],
        {"characters": 4},
        ["abc", "d…"],
        "1 more item; 2 more characters.",
    ),
    "numbers in a list": ([1000] * 5000, {"characters": 8}, [1000, 1000], "4,998 more items."),
    "a large mapping": (
        {str(n): {} for n in range(500)},
        {"characters": 2},
        {"0": {}, "1": {}},
        "498 more items.",
    ),
    "nothing to cut": (
        PEOPLE,
        {"fields": ["id", "name", "contact"], "top": 3, "characters": 1000, "mask": "phone"},
        PEOPLE,
        "",
    ),
    "a lone number": (7, {"fields": "a", "top": 1, "characters": 1, "mask": "a"}, 7, ""),
}


@pytest.mark.parametrize(("result", "trim", "shown", "note"), CASES.values(), ids=CASES)
def test_a_result_is_trimmed_and_the_message_says_how(trimmed, result, trim, shown, note):
    assert trimmed(result, **trim) == (shown, note)


def test_the_tools_own_data_is_not_changed(trimmed):
    before = json.dumps(PEOPLE)
    trimmed(PEOPLE, mask="email", top=1, characters=3)
    assert json.dumps(PEOPLE) == before


def test_a_failures_result_is_trimmed_too(trimmed):
    result, message = trimmed(ToolError("It clashes.", result=PEOPLE[0]), mask="contact")
    assert result["contact"] == "***" and "It clashes." in message


def test_a_cut_leaves_no_half_of_a_secret(gateway_for):
    gateway = gateway_for("key: canary-0123456789 and more", characters=12)
    gateway.pipeline.secrets.add("canary-0123456789")
    assert gateway.run("a").call("crm.find").result == "key: *** and…"


def test_what_is_cut_is_neither_stored_nor_vouched_for(gateway_for, folder):
    gateway = gateway_for(PEOPLE, top=2, mask="email")
    run = gateway.run("a")
    run.call("crm.find")
    sent = [run.call("crm.send", {"to": to}).status for to in ("李四", "王五")]
    assert sent == ["done", "denied"]
    gateway.close()
    assert b"@corp.example" not in stored_bytes(folder)


def test_a_cached_result_is_not_trimmed_twice(gateway_for):
    run = gateway_for(["abc", "def"], characters=4).run("a")
    first, second = run.call("crm.find"), run.call("crm.find")
    assert second.cached and second.result == first.result == ["abc", "d…"]


def test_the_pieces_of_one_result_share_the_room():
    trim = Trimmer(TrimSpec(characters=4))
    assert [trim("abc"), trim("def")] == ["abc", "d…"]


def test_json_text_too_deep_to_look_through_is_not_shown():
    deep = "[" * 100_000 + '{"pin": 1}' + "]" * 100_000
    assert Trimmer(TrimSpec(mask=["pin"]))({"body": deep}) == {"body": "***"}


values = st.recursive(
    st.none() | st.integers(0, 99) | st.text("x", max_size=20),
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.dictionaries(st.sampled_from("abc"), inner, max_size=3)
        | st.builds(lambda rest: {"Pin": "CANARY", "rest": rest}, inner)
        | inner.map(json.dumps)
    ),
    max_leaves=15,
)


@given(values, st.integers(1, 60))
def test_masks_never_miss_and_texts_never_exceed_the_room(value, room):
    assert "CANARY" not in json.dumps(Trimmer(TrimSpec(mask=["pin"]))(value))
    trim = Trimmer(TrimSpec(characters=room))
    shown = trim(value)
    assert json.dumps(shown).count("x") <= room
    assert bool(trim.note) == (shown != value)
