"""An MCP client that signs you in and asks: what are my deals and my repositories?

It makes the two calls that a model would. Neither says who you are.
"""

import asyncio

import httpx2
from mcp import Client
from mcp.client.oauth import BrowserAuth
from mcp.client.streamable_http import streamable_http_client

GATEWAY = "http://127.0.0.1:8000/mcp"
CALLS = {
    "sales__query": {"sql": "SELECT customer, amount FROM deals ORDER BY customer"},
    "gitea__repositories": {},
}


async def ask(auth):
    async with (
        httpx2.AsyncClient(auth=auth, timeout=60) as http,
        Client(streamable_http_client(GATEWAY, http_client=http)) as client,
    ):
        results = [await client.call_tool(name, arguments) for name, arguments in CALLS.items()]
    return [result.content[0].text for result in results]


if __name__ == "__main__":
    print(*asyncio.run(ask(BrowserAuth("Signed-in users example"))), sep="\n")
