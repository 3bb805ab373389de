"""Clients that write the protocols by hand, so that they can leave at any moment."""

import http.client
import json
import os
import socket
import struct
import subprocess

from tests.support import REACHGATE

OLDER, NEWER = "2025-11-25", "2026-07-28"
PLAIN_JSON, UNUSUAL_JSON = "application/json", "application/json; charset=utf-8"
"""Two content types that must be served alike."""
HELLO = {
    "jsonrpc": "2.0",
    "id": 0,
    "method": "initialize",
    "params": {
        "protocolVersion": OLDER,
        "capabilities": {},
        "clientInfo": {"name": "leaver", "version": "1"},
    },
}
READY = {"jsonrpc": "2.0", "method": "notifications/initialized"}


def tool_call(version, operation, token):
    params = {"name": operation.replace(".", "__"), "arguments": {"token": token}}
    if version == NEWER:
        params["_meta"] = {
            "io.modelcontextprotocol/protocolVersion": version,
            "io.modelcontextprotocol/clientCapabilities": {},
        }
    return {"jsonrpc": "2.0", "id": token, "method": "tools/call", "params": params}


class OverHttp:
    def __init__(self, cluster, gateway):
        self._port = cluster.gateways[gateway % 3].port
        self._headers = {"Host": "127.0.0.1", "Authorization": f"Bearer {cluster.keys['east']}"}

    def _send(self, method, path, headers, message, *, cut=None, resets=False):
        """Send a request, and return the open socket. With `resets`, closing it sends a reset."""
        body = json.dumps(message) if message else ""
        headers = {**self._headers, **headers, "Content-Length": len(body)}
        lines = [f"{method} {path} HTTP/1.1", *(f"{n}: {v}" for n, v in headers.items()), "", body]
        client = socket.create_connection(("127.0.0.1", self._port), timeout=90)
        if resets:
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        client.sendall("\r\n".join(lines).encode()[:cut])
        return client


class Api(OverHttp):
    def start(self, operation, token, **leaving):
        path, headers = f"/api/v1/reach/{operation}", {"Idempotency-Key": token}
        return self._send("POST", path, headers, {"token": token}, **leaving)


class Mcp(OverHttp):
    def __init__(self, cluster, gateway, version, content_type=PLAIN_JSON):
        super().__init__(cluster, gateway)
        self.version = version
        self._headers["Accept"] = "application/json, text/event-stream"
        self._headers |= {"Content-Type": content_type, "Mcp-Protocol-Version": version}
        if version == OLDER:
            response, _ = _answer(self._send("POST", "/mcp", {}, HELLO))
            self._headers["Mcp-Session-Id"] = response.headers["Mcp-Session-Id"]
            _answer(self._send("POST", "/mcp", {}, READY))

    def start(self, operation, token, **leaving):
        call = tool_call(self.version, operation, token)
        routing = {"Mcp-Method": call["method"], "Mcp-Name": call["params"]["name"]}
        return self._send("POST", "/mcp", routing if self.version == NEWER else {}, call, **leaving)

    def is_served(self, operation, token):
        _, text = _answer(self.start(operation, token))
        result = json.loads(text[text.index("{") :])["result"]  # It may be a stream's one event.
        return result["content"][0]["text"] == "ok" and not result.get("isError")

    def end_session(self):
        _answer(self._send("DELETE", "/mcp", {}, None))


def _answer(client):
    with client, http.client.HTTPResponse(client) as response:
        response.begin()
        text = response.read().decode()
    assert response.status in (200, 202), text
    return response, text


class Stdio:
    """The client of a `reachgate mcp`, which serves both MCP versions on one pair of pipes."""

    def __init__(self, cluster, stack, *options):
        words = [*REACHGATE, "-C", cluster.folder, "mcp", *options]
        env = os.environ | cluster.env | {"REACHGATE_KEY": cluster.keys["west"]}
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self.process = stack.enter_context(subprocess.Popen(words, env=env, bufsize=0, **pipes))
        stack.callback(self.process.kill)
        self._write(HELLO)

    def greet(self):
        assert b'"result"' in self.process.stdout.readline(), self.process.stderr.read()
        self._write(READY)

    def start(self, version, operation, token):
        self._write(tool_call(version, operation, token))

    def disconnect(self, last_message):
        """Act like a killed client: stop in the middle of a line, and close every pipe."""
        self.process.stdin.write(json.dumps(last_message).encode()[:-1])
        for pipe in (self.process.stdout, self.process.stderr, self.process.stdin):
            pipe.close()

    def _write(self, message):
        self.process.stdin.write(json.dumps(message).encode() + b"\n")
