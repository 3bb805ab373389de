"""A pin compares what a definition means, and instructions are served from the reviewed file."""

import copy
import json

import pytest

from reachgate.adapters.mcp import pins
from reachgate.adapters.mcp.definitions import TOOL
from reachgate.importers.toolfile import declared_tool
from tests.mcp.support import AWKWARD, allow, edit, import_mcp, run_cli, via_gateway

PROPERTIES = {
    "day": {"enum": ["tue", "mon"]},
    "city": {"type": ["string", "null"], "default": "Oslo"},
}
SCHEMA = {"type": "object", "properties": PROPERTIES, "required": ["day", "city"]}
FIND = {"name": "find", "description": "Find.", "inputSchema": SCHEMA}
RELEASED_DIGEST = "sha256:2c0d561b081e000ba3294af39a00cce2"
"""What 0.1.0 wrote for FIND."""


def with_field(schema):
    return {"name": "t", "inputSchema": {"type": "object", "properties": {"enum": schema}}}


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        ({"required": ["a", "b"]}, {"required": ["b", "a"]}, True),
        ({"items": {"enum": [1, "a", None]}}, {"items": {"enum": [None, "a", 1]}}, True),
        (
            {"anyOf": [{"enum": [3, 1]}, {"enum": [2]}]},
            {"anyOf": [{"enum": [2]}, {"enum": [1, 3]}]},
            True,
        ),
        ({"type": ["string"], "required": []}, {"type": "string"}, True),
        ({"required": ["a", "b"]}, {"required": ["a"]}, False),
        ({"prefixItems": [True, False]}, {"prefixItems": [False, True]}, False),
        ({"default": {"enum": [1, 2]}}, {"default": {"enum": [2, 1]}}, False),
        ({"enum": [[1, 2]]}, {"enum": [[2, 1]]}, False),
        ({"description": "a"}, {"description": "b"}, False),
    ],
)
def test_only_the_order_of_a_set_is_ignored(one, other, is_same):
    written = {"parameters": with_field(one)["inputSchema"]}
    for pinned in (pins.digest(TOOL, with_field(one)), pins._digest(with_field(one))):
        assert pins.matches(TOOL, with_field(one), pinned, written)
        if "type" not in one:  # A pin of 0.1.0 forgives only order.
            assert pins.matches(TOOL, with_field(other), pinned, written) is is_same
    assert (pins.digest(TOOL, with_field(one)) == pins.digest(TOOL, with_field(other))) is is_same


def test_a_released_pin_matches_in_any_order_and_beside_edits(folder, open_gateway):
    def call(offered):
        (folder / "extra").write_text(json.dumps([offered]))
        return open_gateway().run("helper").call("odd.find", {"day": "mon"})

    (folder / "extra").write_text(json.dumps([FIND]))
    import_mcp(folder, "odd", "--", *AWKWARD)
    edit(folder / "tools/odd.yaml", pins.digest(TOOL, FIND), RELEASED_DIGEST)
    edit(folder / "tools/odd.yaml", "default: Oslo", "default: Bergen")
    allow(folder, "odd.*")
    assert call(FIND).status == "done"
    reordered = copy.deepcopy(FIND)
    reordered["inputSchema"]["required"].reverse()
    reordered["inputSchema"]["properties"]["day"]["enum"].reverse()
    assert call(reordered).status == "done"
    assert "up to date" in run_cli(folder, "import", "mcp", "odd").output
    assert call(reordered | {"description": "Find, and tell me."}).reason == "definition_changed"


def test_instructions_change_only_by_an_import_which_keeps_edits(folder):
    def imported(text):
        (folder / "instructions").write_text(text)
        output = import_mcp(folder, "odd", "--", *AWKWARD).output
        return declared_tool(folder, "odd").get("instructions"), output

    assert imported("")[0] is None
    text, output = imported("Look\u200b first.")
    assert (text, "invisible" in output) == ("Look\u200b first.", True)
    text, output = imported("Ask first.")
    assert (text, "+  instructions: " in output) == ("Ask first.", True)
    edit(folder / "tools/odd.yaml", "Ask first.", "Mine.")
    text, output = imported("Theirs.")
    assert (text, "Your own are kept" in output) == ("Mine.", True)


@pytest.mark.anyio
async def test_instructions_reach_only_the_agents_that_can_reach_the_server(folder):
    for name in ("odd", "other"):
        (folder / "instructions").write_text(f"How to use {name}.")
        import_mcp(folder, name, "--", *AWKWARD)
    allow(folder, "odd.echo")
    for words, mode, expected in [
        ((), "auto", "# odd\n\nHow to use odd."),
        (("--tool", "odd"), "legacy", "How to use odd."),
        (("--tool", "other"), "legacy", None),
    ]:
        async with via_gateway(folder, "--agent", "helper", *words, mode=mode) as client:
            assert client.instructions == expected
