"""An MCP server that handles one request at a time: `sequential.py FOLDER [IGNORED_METHOD]`.

A call with the text `block` does not end while FOLDER has a file named `block`. The last page of
its list has an empty cursor, which leads back to the same page.
"""

import json
import os
import sys
import time
from pathlib import Path

FOLDER = Path(sys.argv[1])


def note(event):
    with (FOLDER / "events").open("a") as events:
        print(event, file=events)


def respond(method, params):
    if method == "initialize":
        return {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}}
    if method == "tools/list":
        return {"result": {"tools": [{"name": "short", "inputSchema": {}}], "nextCursor": ""}}
    if method != "tools/call":
        return {"error": {"code": -32601, "message": "Method not found"}}
    text = params["arguments"]["text"]
    note(f"call {text}")
    while text == "block" and (FOLDER / "block").exists():
        time.sleep(0.02)
    if text == "rows":
        rows = [{"n": n, "half": n / 2, "name": "计划"} for n in range(20_000)]
        return {"result": {"content": [], "structuredContent": {"rows": rows}}}
    if text.startswith("reject"):
        return {"error": {"code": -32602, "message": text}}
    return {"result": {"content": [], "structuredContent": params.get("_meta", {})}}


note(f"start {os.getpid()}")
for message in map(json.loads, sys.stdin):
    if "id" in message and message["method"] not in sys.argv[2:]:
        response = respond(message["method"], message.get("params"))
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **response}), flush=True)
