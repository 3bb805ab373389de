"""An MCP server that handles one request at a time: `sequential.py FOLDER`.

A call with the text `block` does not end while FOLDER has a file named `block`. The methods that
its file `ignore` names get no response. The last page of the list has an empty cursor, which
leads back to the same page.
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


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def respond(method, params):
    if method == "initialize":
        return {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}}
    if method == "tools/list":
        return {"result": {"tools": [{"name": "short", "inputSchema": {}}], "nextCursor": ""}}
    if method != "tools/call":
        return {"error": {"code": -32601, "message": "Method not found"}}
    text = params["arguments"]["text"]
    note(f"call {text}")
    print(text, file=sys.stderr, flush=True)
    if token := params.get("_meta", {}).get("progressToken"):
        progress = {"progressToken": token, "progress": 1, "message": text}
        send(method="notifications/progress", params=progress)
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
    ignored = (FOLDER / "ignore").read_text().split() if (FOLDER / "ignore").exists() else []
    if "id" in message and message["method"] not in ignored:
        send(id=message["id"], **respond(message["method"], message.get("params")))
