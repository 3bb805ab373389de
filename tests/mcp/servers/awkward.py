"""A server of MCP 2025-06-18 that misbehaves on request. It needs no SDK, so it starts fast.

Its tools' description is what the file `description` holds, in the folder of `--files`.
"""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

NAMES = ["echo", "about", "crash", "hang", "fail", "reject", "huge", "broken", "change", "ask"]
NAMES += ["roots", "print", "people", "write"]
FLAGS = sys.argv[1:]
FILES = Path(FLAGS[0].removeprefix("--files="))
writing = threading.Lock()
waiting = {}
capabilities = {}


def send(**message):
    with writing:
        print(json.dumps({**message, "jsonrpc": "2.0"}), flush=True)


def note(what):
    with (FILES / "events").open("a") as events:
        print(what, file=events)


def tools():
    description = (
        (FILES / "description").read_text() if (FILES / "description").exists() else "Plain."
    )
    extra = json.loads((FILES / "extra").read_text()) if (FILES / "extra").exists() else []
    return [
        {
            "name": name,
            "description": description if name == "echo" else "Other.",
            "inputSchema": {"type": "object", "properties": {"text": {"type": "string"}}},
            "annotations": {"readOnlyHint": name != "write"},
        }
        for name in NAMES
    ] + extra


def request(method, params):
    key = f"q{time.monotonic_ns()}"
    waiting[key] = answer = [threading.Event()]
    send(id=key, method=method, params=params)
    answer[0].wait()
    return answer[1]


def text(value):
    return {"content": [{"type": "text", "text": value}]}


def call(id, name, given, meta):
    note(f"call {name}")
    name = given if name == "write" else name
    result = text(given)
    if name == "about":
        facts = {"pid": os.getpid(), "cwd": str(Path.cwd()), "env": dict(os.environ), "meta": meta}
        result = {"content": [], "structuredContent": {**facts, "capabilities": capabilities}}
    elif name == "crash":
        os._exit(1)
    elif name == "hang":
        return time.sleep(60)
    elif name == "fail":
        result = {**text("No such row."), "isError": True, "_meta": {"x/y": 1}}
    elif name == "session":
        return send(id=id, error={"code": -32000, "message": "Invalid session id"})
    elif name == "reject":
        return send(id=id, error={"code": -32602, "message": "Not so.", "data": {"why": 1}})
    elif name == "huge":
        return send(result=text("x" * (33 << 20)), id=id)
    elif name == "broken":
        result = "not an object"
    elif name == "torn":
        result = text("cut \ud83d")
    elif name == "change":
        (FILES / "description").write_text(given)
        send(method="notifications/tools/list_changed")
    elif name == "ask":
        schema = {"type": "object", "properties": {"name": {"type": "string"}}}
        answer = request("elicitation/create", {"message": given, "requestedSchema": schema})
        result = text(json.dumps(answer))
    elif name == "roots":
        result = text(json.dumps(request("roots/list", {})))
    elif name == "print":
        print(f"my token is {os.environ['TOKEN']}", file=sys.stderr, flush=True)
        print("this is not JSON", flush=True)
    elif name == "people":
        people = {"people": [{"mail": f"p{n}@a.example", "ssn": f"55-{n}"} for n in range(3)]}
        result = {**text(json.dumps(people)), "structuredContent": people}
    return send(id=id, result=result)


def main():
    note(f"start {os.getpid()}")
    if "--stubborn" in FLAGS:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        note(f"start {subprocess.Popen(['sleep', '100'], start_new_session=True).pid}")
    for line in sys.stdin:
        message = json.loads(line)
        id, method, params = message.get("id"), message.get("method"), message.get("params", {})
        if method is None:
            waiting[id].append(message.get("result") or message["error"])
            waiting[id][0].set()
        elif method == "initialize":
            capabilities.update(params["capabilities"])
            mine = {"capabilities": {"tools": {"listChanged": True}}}
            if (FILES / "instructions").exists():
                mine["instructions"] = (FILES / "instructions").read_text()
            send(id=id, result={"protocolVersion": "2025-06-18", **mine})
        elif method == "tools/list":  # The second page's cursor is empty.
            first = {"tools": tools()[:3], "nextCursor": ""}
            send(id=id, result={"tools": tools()[3:]} if "cursor" in params else first)
        elif method == "tools/call":
            given = id, params["name"], params["arguments"].get("text", ""), params.get("_meta")
            threading.Thread(target=call, args=given, daemon=True).start()
        elif method == "notifications/cancelled":
            note("cancelled")
        elif id is not None:
            if "--brittle" in FLAGS:
                sys.exit(1)
            send(id=id, error={"code": -32601, "message": "Method not found"})
    if "--stubborn" in FLAGS:
        time.sleep(100)


main()
