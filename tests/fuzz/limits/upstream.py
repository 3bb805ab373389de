"""Servers that say as much as they are asked to. Run as a program, it is an MCP server on stdio."""

import contextlib
import json
import sys
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PIECE = b"x" * (1 << 20)
SCHEMA = {"type": "object", "properties": {"size": {"type": "integer"}}}


def filling(size):
    for start in range(0, size, len(PIECE)):
        yield PIECE[: size - start]


def mcp_answer(request, tools=1):
    """Yield the answer in pieces. A call's answer has exactly the `size` that it asks for."""
    method, params = request["method"], request.get("params", {})
    if method == "initialize":
        reply = {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}}
    elif method == "tools/list":
        start = int(params.get("cursor", 0))
        end = min(start + 1000, tools)
        page = [{"name": f"say{n or ''}", "inputSchema": SCHEMA} for n in range(start, end)]
        reply = {"result": {"tools": page, **({"nextCursor": str(end)} if end < tools else {})}}
    elif method == "tools/call" and params["arguments"]["size"]:
        reply = {"result": {"content": [{"type": "text", "text": "@"}]}}
    elif method == "tools/call":
        reply = {"result": {"resultType": "input_required", "requestState": "again"}}
    else:
        reply = {"error": {"code": -32601, "message": "Method not found"}}
    text = json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}).encode()
    head, is_filled, tail = text.partition(b"@")
    yield head
    yield from filling(params["arguments"]["size"] - len(head + tail) if is_filled else 0)
    yield tail


def gzipped(size):
    """Each flush makes a block that stands alone, so one of them can be sent again and again."""
    packer = zlib.compressobj(wbits=31)
    first, block = (packer.compress(PIECE) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    return [first, *[block] * (size // len(PIECE) - 1)]


class Handler(BaseHTTPRequestHandler):
    """No answer declares its length, so none can be refused unread."""

    def do_GET(self):
        kind, _, number = self.path[1:].partition("?")[0].partition("/")
        if kind == "hops" and int(number):
            self._answer(307, [], Location=f"/hops/{int(number) - 1}")
        elif kind == "gzip":
            self._answer(200, gzipped(int(number)), **{"Content-Encoding": "gzip"})
        elif kind == "hold":
            self.server.held.release()
            self.server.released.wait()
            self._answer(200, [b"ok"])
        elif kind in ("text", "error", "hops"):
            self._answer(400 if kind == "error" else 200, filling(int(number)))
        else:
            self._answer(405, [])

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path not in ("/json", "/events"):
            self.do_GET()
        elif "id" not in (request := json.loads(body)):
            self._answer(202, [])
        elif self.path == "/json":
            self._answer(200, mcp_answer(request), "application/json")
        else:
            self._answer(200, [b"data: "], "text/event-stream")
            self.wfile.writelines(mcp_answer(request))
            self.wfile.write(b"\n\n")

    def _answer(self, code, pieces, kind="text/plain", **headers):
        self.send_response_only(code)
        for header in {"Content-Type": kind, **headers}.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.writelines(pieces)

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()


class Server(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self):
        """Start a server that runs until the process ends."""
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.held, self.released = threading.Semaphore(0), threading.Event()
        threading.Thread(target=self.serve_forever, daemon=True).start()


if __name__ == "__main__":
    for message in map(json.loads, sys.stdin):
        if "id" in message:
            sys.stdout.buffer.writelines(mcp_answer(message, int(sys.argv[1])))
            print(flush=True)
