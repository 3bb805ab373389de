"""Texts that the gateway stored in English are translated. What people wrote is left alone."""

import re

import pytest

from reachgate import Project
from reachgate.base.errors import Refused
from reachgate.base.phrases import phrase
from reachgate.policy.arguments.normalise import Parameters
from reachgate.server.console.filters import prose
from reachgate.server.console.i18n import load_language

CHINESE, ENGLISH = load_language("zh"), load_language("en")
TOOLS = {
    "files": "root: .",
    "git": "config: {repos: {a: .}}",
    "knowledge": "root: .",
    "claude_code": "root: .",
    "sql": "config: {url: 'sqlite:///a.db'}",
    "github": "config: {}",
    "jira": "config: {url: 'https://jira.example'}",
}
SCHEMA = {
    "type": "object",
    "required": ["n"],
    "properties": {
        "n": {"type": "integer", "minimum": 1, "maximum": 9},
        "s": {"type": ["string", "boolean"], "minLength": 2, "maxLength": 4},
        "e": {"enum": [1]},
    },
}


def test_every_built_in_operation_is_described_in_chinese(folder, write):
    tools = (f"tool: {{name: {n}, owner: o, adapter: {n}, {keys}}}" for n, keys in TOOLS.items())
    write("\n---\n".join(tools))
    operations = Project.load(folder).policy.registry.operations.values()
    assert {operation.tool.name for operation in operations} >= TOOLS.keys()
    described = (CHINESE.recognize(operation.spec.description) for operation in operations)
    assert [text for text in described if not text.endswith("。")] == []


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"n": "a"},
        {"n": 1.5},
        {"n": 0},
        {"n": 10, "s": "x"},
        {"n": 1, "s": []},
        {"n": 1, "s": "甲. 乙 or 丙"},
        {"n": 1, "e": 2},
    ],
)
def test_what_is_wrong_with_arguments_is_said_in_chinese(arguments):
    with pytest.raises(Refused) as caught:
        Parameters(SCHEMA, {}, secret=False).normalise(arguments)
    said = CHINESE.error(f"invalid arguments for a.b: {caught.value.message}")
    assert not re.search("[a-z]{2}", re.sub('"[^"]*"', "", said)), said


@pytest.mark.parametrize(
    "text",
    [
        "Overview",
        "this or that",
        "Checked. Close an issue.",
        "100% sure",
        "invalid arguments for a.b: the tool's own words",
        "Agreed in " * 59,
        "budget exhausted: " * 33,
    ],
)
def test_other_text_stays_as_it_is(text):
    assert CHINESE.recognize(text) == text


def test_code_is_marked_and_a_value_keeps_its_backticks():
    text = phrase("`a` %(name)s %(value)s", name="`to`", value='"<b>`x`\u202e"')
    shown = "<code>a</code> <code>to</code> &#34;&lt;b&gt;`x`<mark>\\u202e</mark>&#34;"
    assert prose(ENGLISH, text) == shown
