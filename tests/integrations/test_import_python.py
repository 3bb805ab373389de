import asyncio
import sys

import pytest

from reachgate import Project
from reachgate.importers.python import import_functions
from reachgate.importers.toolfile import declared_tool
from tests.integrations.frameworks import DRIVERS

FUNCTION = '''
def refund(amount: int, note: str = "") -> str:
    """退款给客户。"""
    return f"refunded {amount}"
'''
APPS = {
    "openai-agents": """
import agents
till = agents.Agent(name="till", tools=[agents.function_tool(refund), agents.WebSearchTool()])
agent = agents.Agent(name="front", handoffs=[agents.handoff(till)])
till.handoffs = [agent]
""",
    "langchain": """
from langchain.agents import create_agent
from tests.integrations.frameworks import ChatModel
agent = create_agent(ChatModel(messages=iter([])), [refund])
""",
    "pydantic-ai": "import pydantic_ai\nagent = pydantic_ai.Agent(tools=[refund])",
    "langgraph": "agent = [refund]",
}


@pytest.fixture
def imported(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])

    def imported(code, name="agent"):
        (tmp_path / "app.py").write_text(code, "utf-8")
        return cli("import", "python", "shop", f"{tmp_path}/app.py:{name}", "--owner", "alice")

    return imported


@pytest.mark.parametrize("framework", APPS)
def test_what_is_imported_governs_the_framework(framework, imported, open_gateway, folder):
    def refund(amount: int, note: str = "") -> str:
        return f"refunded {amount}"

    result = imported(FUNCTION + APPS[framework])
    assert "Wrote 1 operation" in result.stdout
    assert ("web_search" in result.stderr) == (framework == "openai-agents")
    assert "退款给客户。" in (folder / "tools/shop.yaml").read_text("utf-8")
    gateway = open_gateway("""
        agent:
          id: clerk
          policies: [{effect: allow, operation: shop.refund, constraints: {amount: {max: 9}}}]
    """)
    calls = [("refund", {"amount": n, "note": ""}) for n in (5, 10)]
    small, large = asyncio.run(DRIVERS[framework](gateway.run("clerk"), [refund], calls))
    assert small == "refunded 5"
    assert "permission denied" in large


def test_importing_again_keeps_edits(imported, folder):
    imported(FUNCTION, "refund")
    file = folder / "tools/shop.yaml"
    file.write_text(file.read_text("utf-8").replace("action: write", "action: read"), "utf-8")
    assert "Changed: refund" in imported(FUNCTION.replace("note", "why"), "refund").stdout
    operation = Project.load(folder).policy.registry.find("shop.refund")
    assert (operation.action, list(operation.schema["properties"])) == ("read", ["amount", "why"])


def test_importing_again_keeps_a_bound_and_disables_a_new_tool(imported, folder):
    imported(FUNCTION + "agent = [refund]")
    file = folder / "tools/shop.yaml"
    bounded = file.read_text("utf-8").replace(
        "type: integer", "type: integer\n            maximum: 9"
    )
    file.write_text(bounded, "utf-8")
    imported(FUNCTION.replace("note", "why") + "def wipe(id: int): ...\nagent = [refund, wipe]")
    operations = declared_tool(folder, "shop")["operations"]
    fields = operations["refund"]["parameters"]["properties"]
    assert (list(fields), fields["amount"]["maximum"]) == (["amount", "why"], 9)
    assert [operation.get("status") for operation in operations.values()] == ["disabled"] * 2


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("agnet = []", 'Did you mean "agnet"?'),
        ("import absent_module", "ModuleNotFoundError"),
        ("raise SystemExit(0)", "SystemExit"),
        ("agent = 5", "has no tools"),
        ("agent = []", "has no tools"),
    ],
)
def test_what_cannot_be_imported_names_the_cause(imported, folder, code, message):
    result = imported(code)
    assert result.exit_code == 2
    assert message in result.stderr
    assert not (folder / "tools").exists()


def test_a_function_that_gains_an_argument_arrives_disabled(folder):
    def status(**arguments):
        spec = {"action": "write", "parameters": {"type": "object", "properties": arguments}}
        import_functions(folder, "shop", "alice", "app.py", {"refund": spec})
        return declared_tool(folder, "shop")["operations"]["refund"].get("status")

    assert [status(a={}, b={}), status(a={}), status(a={}, to={})] == [None, None, "disabled"]
