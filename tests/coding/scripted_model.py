"""Runs a coding agent beside a scripted model, in a network namespace that holds nothing else.

    unshare --net python scripted_model.py FOLDER COMMAND...

The model speaks Anthropic Messages, OpenAI Responses and Gemini. FOLDER/script.json maps a marker
to steps. A conversation that holds the marker gets those steps as tool calls, one in each turn.
FOLDER/seen.json gets the tools that were offered, and what the model was told about each call.
"""

import fcntl
import json
import socket
import struct
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PORT = 8300
SET_INTERFACE_FLAGS, UP = 0x8914, 1


class Script:
    def __init__(self, folder):
        self.steps = json.loads((folder / "script.json").read_text())
        self.offered, self.calls, self.results = {}, [], {}

    def next_call(self, conversation, tools):
        """The next call as (id, name, input), or None. A step may give the end of a tool's name."""
        marker = next((m for m in self.steps if m in json.dumps(conversation)), None)
        if not (tools and self.steps.get(marker)):
            return None
        self.offered |= tools
        step = self.steps[marker].pop(0)
        if step.get("before"):
            subprocess.run(step["before"], shell=True, check=True, stdout=sys.stderr)
        ends = (name for name in tools if name.endswith(step["name"]))
        name = step["name"] if step["name"] in tools else next(ends, step["name"])
        self.calls.append(f"call_{len(self.calls)}")
        return self.calls[-1], name, step["input"]

    def seen(self):
        return {"tools": self.offered, "results": [self.results.get(id) for id in self.calls]}


def as_text(content):
    if isinstance(content, list):
        return "\n".join(part.get("text") or json.dumps(part) for part in content)
    return content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)


def anthropic(script, request):
    for message in request["messages"]:
        for part in message["content"] if isinstance(message["content"], list) else ():
            if part["type"] == "tool_result":
                script.results.setdefault(part["tool_use_id"], as_text(part.get("content")))
    tools = {tool["name"]: tool for tool in request.get("tools", ())}
    if call := script.next_call(request["messages"][0], tools):
        block = {"type": "tool_use", "id": call[0], "name": call[1], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call[2])}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."}
    usage, stop = {"input_tokens": 1, "output_tokens": 1}, "tool_use" if call else "end_turn"
    message = {"id": f"msg_{len(script.calls)}_{stop}", "type": "message", "role": "assistant"}
    message |= {"model": request["model"], "content": [], "usage": usage}
    return [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage},
        {"type": "message_stop"},
    ]


def openai(script, request):
    groups, tools = list(request.get("tools", ())), {}
    for item in request["input"]:
        if item.get("type", "").endswith("_output"):
            groups += item.get("tools", ())  # What a `tool_search` found.
            script.results.setdefault(item["call_id"], as_text(item.get("output", "")))
    for group in groups:
        namespace = {"namespace": group["name"]} if group["type"] == "namespace" else {}
        for tool in group.get("tools", [group]):
            tools[tool.get("name", tool["type"])] = tool | namespace
    if call := script.next_call(request["input"], tools):
        id, name, arguments = call
        item = {"call_id": id, "name": name, "namespace": tools.get(name, {}).get("namespace")}
        if name == "tool_search":
            item |= {"type": "tool_search_call", "execution": "client", "arguments": arguments}
        elif isinstance(arguments, str):  # A tool that takes plain text, such as apply_patch.
            item |= {"type": "custom_tool_call", "input": arguments}
        else:
            item |= {"type": "function_call", "arguments": json.dumps(arguments)}
    else:
        text = {"type": "output_text", "text": "Done."}
        item = {"type": "message", "role": "assistant", "content": [text]}
    response = {"id": f"response_{len(script.calls)}"}
    return [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": response},
    ]


def gemini(script, request):
    parts = [part for content in request["contents"] for part in content.get("parts", ())]
    answers = [part["functionResponse"] for part in parts if "functionResponse" in part]
    if answers and script.calls:  # The client makes up ids of its own.
        told = answers[-1]["response"]
        script.results.setdefault(script.calls[-1], as_text(told.get("output", told)))
    groups = request.get("tools", ())
    tools = {tool["name"]: tool for g in groups for tool in g.get("functionDeclarations", ())}
    call = script.next_call(request["contents"], tools)
    part = {"functionCall": {"name": call[1], "args": call[2]}} if call else {"text": "Done."}
    return [
        {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}
    ]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        path = self.path.partition("?")[0]
        apis = {"/messages": anthropic, "/responses": openai, ":streamGenerateContent": gemini}
        api = next((api for end, api in apis.items() if path.endswith(end)), None)
        if api is None:
            self.send_error(404)
            return
        with self.server.lock:
            events = api(self.server.script, request)
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for event in events:
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

    def log_message(self, *_):
        pass


def main(folder, command):
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", UP))
    server = ThreadingHTTPServer(("127.0.0.1", PORT), Handler)
    server.script, server.lock = Script(folder), threading.Lock()
    threading.Thread(target=server.serve_forever, daemon=True).start()
    status = subprocess.call(command)
    (folder / "seen.json").write_text(json.dumps(server.script.seen()))
    return status


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
