"""Editing a client's settings in place."""

import json
import re
from pathlib import Path

import pytest
import tomlkit
from hypothesis import given, settings
from hypothesis import strategies as st

from reachgate.base.errors import Misuse
from reachgate.coding.clients.config_file import ConfigFile, with_value

KEYS = st.sampled_from(["a", "b", "名", 'c "//,}'])
LEAVES = st.sampled_from([7, "x", "/* y */", "\\", ["p", "q"], []])
OBJECTS = st.recursive(
    st.dictionaries(KEYS, LEAVES, max_size=3),
    lambda inner: st.dictionaries(KEYS, LEAVES | inner | st.lists(inner, max_size=2), max_size=3),
    max_leaves=4,
)


@settings(max_examples=80)
@given(OBJECTS, OBJECTS, st.sampled_from([None, 2, "\t"]), st.booleans())
def test_any_json_edit_gives_the_value_and_keeps_every_comment(old, new, indent, has_last_commas):
    text = json.dumps(old, indent=indent)
    if has_last_commas:
        text = re.sub(r"(?<![\[{,])(\n\s*[}\]])", r",\1", text)
    lines = text.split("\n")
    text = "".join(f"{line} // <{number}>\n" for number, line in enumerate(lines))
    edited = ConfigFile.parse(Path("a.json"), text).holding(new)
    assert edited.value == new
    assert sorted(map(int, re.findall(r"<(\d+)>", edited.text))) == list(range(len(lines)))


@pytest.mark.parametrize(
    "text",
    [
        'mcp_servers = {a = {url = "u", http_headers = {A = "b"}}}  # kept\n',
        '[mcp_servers]\na = {url = "u"}  # kept\n',
        'mcp_servers.a.url = "u"\n# kept\nmcp_servers.b.url = "v"',
        '[mcp_servers."a"]\r\nurl = "u#x"  # kept\r\n',
        '[mcp_servers.a]\nurl = "u"\n[mcp_servers.a.http_headers]\nA = "b"\n# kept\n[x]\n',
        '[mcp_servers.a]\nurl = "u"\n# kept\n[x]\n[mcp_servers.a.http_headers]\nA = "b"\n',
        '[mcp_servers.a]\nurl = "u"\n[x]\n# kept\n[mcp_servers.b]\nurl = "v"\n',
    ],
)
def test_each_way_to_write_a_toml_table_can_be_edited(text):
    file = ConfigFile.parse(Path("a.toml"), text)
    value = with_value(file.value, ("mcp_servers", "a"), {"command": "c", "args": ["d"]})
    edited = file.holding(with_value(value, ("hooks", "state", "/a.json:b", "hash"), "e"))
    assert tomlkit.parse(edited.text)["mcp_servers"]["a"] == {"command": "c", "args": ["d"]}
    assert re.findall("#.*?(?=\r?$)", edited.text, re.M) == ["# kept"]


def test_an_edit_that_would_give_another_value_is_refused():
    file = ConfigFile.parse(Path("a.json"), '{"a": 1, "a": 2}')
    with pytest.raises(Misuse, match="cannot be edited safely"):
        file.holding({})


def test_a_comment_in_a_toml_list_stays_in_it():
    file = ConfigFile.parse(Path("a.toml"), 'args = [\n  "a", # mine\n]\nb = 1\n')
    text = file.holding({"args": ["b", "c"], "b": 1}).text
    assert text == 'args = [\n  # mine\n  "b", "c"\n]\nb = 1\n'


@pytest.mark.parametrize("variables", ['env.A = "1"\n', 'env.A = "1"\nenv.B = "2"\n'])
def test_a_table_of_dotted_keys_can_be_emptied(variables):
    file = ConfigFile.parse(Path("a.toml"), f'[s.n]\n{variables}command = "a"\n\n[tui]\nx = 1\n')
    edited = file.holding(with_value(file.value, ("s", "n", "env"), {}))
    assert edited.value == {"s": {"n": {"command": "a", "env": {}}}, "tui": {"x": 1}}
