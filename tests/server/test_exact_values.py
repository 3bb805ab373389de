"""The HTTP API for a client whose numbers are doubles, and for one with too many tools."""

from reachgate import Gateway
from reachgate.formats import overflow

BIG = 2**53 + 1
PROJECT = """
tool:
  name: t
  owner: o
  adapter: python
  operations:
    go: {action: read, parameters: {properties: {id: {type: integer, maximum: 9007199254740999}}}}
agent: {id: a, policies: [{effect: allow, operation: t.go}]}
"""


def test_a_large_integer_leaves_as_text_and_comes_back_as_a_number(serve):
    server = serve(PROJECT, functions={"t.go": lambda id: [{"next": id + 2}, 7, "1" * 20]})
    key, sent = server.key("agent", "a"), {"id": str(BIG)}
    as_text, exact = ([{"next": form(BIG + 2)}, 7, "1" * 20] for form in (str, int))
    assert server.post("/api/v1/reach/t.go", key, sent).json()["result"] == as_text
    assert server.post("/api/v1/admit/t.go", key, sent).json()["arguments"] == sent
    numbers = {"X-Reach-Integers": "number"}
    assert server.post("/api/v1/reach/t.go", key, sent, headers=numbers).json()["result"] == exact
    rounded = server.post("/api/v1/reach/t.go", key, {"id": float(BIG)}).json()
    assert "Give the exact integer as text" in rounded["message"]
    [offer] = server.get("/api/v1/tools", key).json()
    assert offer["parameters"]["properties"]["id"]["maximum"] == BIG + 6
    with Gateway.connect(server.url, key) as gateway:
        assert gateway.run("a").call("t.go", {"id": BIG}).result == exact


def test_the_two_tools_for_a_long_list_can_be_called(serve):
    server = serve(PROJECT, functions={"t.go": lambda id: id})
    key = server.key("agent", "a")
    found = server.post(f"/api/v1/reach/{overflow.FIND}", key, {"query": "go"}).json()
    [tool] = found["result"]["tools"]
    call = {"name": tool["name"], "arguments": '{"id": 3}'}
    outcome = server.post(f"/api/v1/reach/{overflow.CALL}", key, call).json()
    assert (outcome["operation"], outcome["result"]) == ("t.go", 3)
