import asyncio

from mcp import Client, StdioServerParameters

from tests.agents.fake_provider import chat
from tests.support import REACHGATE


def test_an_mcp_client_on_stdio_can_ask_another_agent(write, folder, fake_provider):
    url = f"{fake_provider.url}/openai"
    fake_provider.answer = 200, chat(False)
    write(f"""
        settings: {{agents: {{model: "local:m", providers: {{local: {{url: "{url}"}}}}}}}}
        agent: {{id: front, policies: [{{effect: allow, operation: agents.ask}}]}}
        ---
        agent: {{id: back}}
    """)
    words = [*map(str, REACHGATE), "-C", str(folder), "mcp", "--agent", "front"]

    async def ask():
        async with Client(StdioServerParameters(command=words[0], args=words[1:])) as client:
            return await client.call_tool("agents__ask", {"agent": "back", "task": "Look."})

    answer = asyncio.run(ask())
    assert not answer.is_error, answer.content
    assert "Look." in str(fake_provider.received[0].body)
