"""A small MCP server that real clients accept. It lists its calls in FOLDER/events."""

import json
import os
import sys
from pathlib import Path

SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}}
TOOLS = [
    {"name": name, "description": "Of the notes.", "inputSchema": SCHEMA}
    for name in ("search", "get_info", "write", "list_people")
]


def answer(method, params):
    if method == "initialize":
        hello = {"protocolVersion": "2025-06-18", "serverInfo": {"name": "notes", "version": "1"}}
        return {"result": {**hello, "capabilities": {"tools": {}}}}
    if method == "tools/list":
        return {"result": {"tools": TOOLS}}
    if method != "tools/call":
        return {"error": {"code": -32601, "message": "Method not found"}}
    with Path(sys.argv[1], "events").open("a") as events:
        print(params["name"], file=events)
    if params["name"] == "get_info":
        facts = {"cwd": str(Path.cwd()), "token": os.environ["TOKEN"]}
        return {"result": {"content": [], "structuredContent": facts}}
    return {"result": {"content": [{"type": "text", "text": params["arguments"]["text"]}]}}


for message in map(json.loads, sys.stdin):
    if "id" in message:
        reply = answer(message["method"], message.get("params"))
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
