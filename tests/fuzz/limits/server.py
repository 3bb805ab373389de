"""The limits of `serve`, at their defaults. The server is a thread of the capped process."""

import contextlib
import http.client
import itertools
import json
import re
import socket
from collections import Counter
from urllib.parse import urlsplit

from reachgate.server.http import load_shedding
from reachgate.server.http.routes import mcp
from reachgate.server.process.serving import allow_many_files
from tests.faults.clients import HELLO, NEWER, tool_call
from tests.fuzz.limits.scenarios import FAR, KIB, MIB, declare, scenario
from tests.fuzz.limits.store import locked
from tests.server.serving import serving
from tests.support import eventually

BODY = 20 * MIB
CALL = "POST /api/v1/reach/t.op"
CHEAP = "PUT /mcp"
"""It needs a key, and then comes to nothing."""
AS_MCP = "Accept: application/json, text/event-stream", "Content-Type: application/json"
AS_MCP_CALL = *AS_MCP, f"Mcp-Protocol-Version: {NEWER}", "Mcp-Method: tools/call", "Mcp-Name: t__op"
MCP_CALL = json.dumps(tool_call(NEWER, "t.op", "1")).encode()


class Clients:
    def __init__(self, server, stack):
        self.server, self._stack = server, stack
        self.key = server.key("agent", "a")

    def head(self, line, *headers, key=None):
        lines = [f"{line} HTTP/1.1", "Host: gate", f"Authorization: Bearer {key or self.key}"]
        return "\r\n".join([*lines, *headers, "", ""]).encode()

    def begin(self, *pieces):
        """The open connection. Once the server has closed it, no more is sent."""
        client = socket.create_connection(("127.0.0.1", urlsplit(self.server.url).port))
        self._stack.enter_context(client)
        with contextlib.suppress(ConnectionError):
            for piece in pieces:
                client.sendall(piece)
        return client

    def ask(self, line, body=b"", *headers, key=None):
        head = self.head(line, f"Content-Length: {len(body)}", *headers, key=key)
        with self.begin(head, body) as client:
            return answer(client)

    def endless(self, start, piece):
        """It goes on until there is an answer."""
        client = self.begin(start)
        with contextlib.suppress(ConnectionError):
            for _ in range(FAR // len(piece)):
                if has_answer(client):
                    break
                client.sendall(piece)
        return answer(client)

    def in_flight(self, number):
        gauge = self.server.server.app_state.metrics.in_flight
        eventually(lambda: gauge.collect()[0].samples[0].value == number, 120)


@contextlib.contextmanager
def served(folder):
    """With time enough for a client that keeps a request open while the machine is busy."""
    operations = {"op": {"action": "read", "parameters": {"additionalProperties": True}}}
    settings = {"server": {"client_timeout": "10m"}}
    declare(folder, "python", settings=settings, operations=operations)
    allow_many_files()
    with (
        serving(folder, functions={"t.op": lambda **_: "ok"}) as server,
        contextlib.ExitStack() as stack,
    ):
        yield Clients(server, stack)


def has_answer(client):
    with contextlib.suppress(BlockingIOError):
        client.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
        return True
    return False


def answer(client):
    with http.client.HTTPResponse(client) as response:
        response.begin()
        return f"{response.status} {response.read().decode()}"


TOO_LARGE = '413 {"detail":"The request is too large: a body is at most '


@scenario(
    *["200 ", *[f"{TOO_LARGE}20,971,520 bytes"] * 3] * 2,
    *["403 ", *[f"{TOO_LARGE}65,536 bytes"] * 3],
)
def server_bodies(folder):
    with served(folder) as clients:
        routes = [
            ("POST /api/v1/runs", b'{"agent": "a"}', BODY, (), clients.server.key("host")),
            ("POST /mcp", MCP_CALL, BODY, AS_MCP_CALL, None),
            ("POST /console/sign-in", b"key=wrong", 64 * KIB, (), None),
        ]
        for line, body, most, headers, key in routes:
            yield clients.ask(line, body.ljust(most), *headers, key=key)
            for declared in (most + 1, FAR):
                yield answer(clients.begin(clients.head(line, f"Content-Length: {declared}")))
            chunk = b"%x\r\n%b\r\n" % (MIB, b" " * MIB)
            yield clients.endless(clients.head(line, "Transfer-Encoding: chunked"), chunk)


@scenario("200 ", *['431 {"detail": "A request\'s line and headers are at most 64 KiB'] * 4, "200 ")
def server_heads(folder):
    with served(folder) as clients:
        room = 64 * KIB - len(clients.head(CALL, "Content-Length: 0", "Cookie: "))
        yield clients.ask(CALL, b"", f"Cookie: {'a' * room}")
        start = clients.head(CALL).removesuffix(b"\r\n")
        yield clients.endless(start + b"Cookie: ", b"a" * KIB)
        yield clients.endless(start, b"a: b\r\n" * KIB)
        yield clients.endless(b"GET /", b"a" * KIB)
        yield clients.endless(b"", b"\r\n" * KIB)
        yield clients.ask(CALL)


@scenario("200 ", '{\'503 {"detail": "The server has too many connections', "200 ")
def server_connections(folder):
    with served(folder) as clients:
        connections, idle = clients.server.server.server_state.connections, []
        for _ in range(4):  # In batches that the listener's queue can hold.
            idle.extend(clients.begin() for _ in range(1000))
            eventually(lambda: len(connections) == len(idle))
        idle[-1].sendall(clients.head(CALL))
        yield answer(idle[-1])
        yield {answer(clients.begin()) for _ in range(200)}
        for client in idle:
            client.close()
        eventually(lambda: not connections)
        yield clients.ask(CALL)


@scenario("one key can make 250 requests at once", "503 ", "200 ", "200 ")
def server_requests_at_once(folder):
    with served(folder) as clients:
        keys, begun = [clients.server.key("agent", "a") for _ in range(4)], []
        for key in keys:
            head = clients.head(CALL, "Content-Length: 2", key=key)
            begun += [clients.begin(head + b"{") for _ in range(250)]
            clients.in_flight(len(begun))
        yield from (clients.ask(CALL, key=key) for key in (keys[0], clients.key))
        begun[-1].sendall(b"}")
        yield answer(begun[-1])
        clients.in_flight(999)
        yield clients.ask(CALL)


@scenario("200 ", '503 {"detail":"The server is busy', "200 ")
def server_bodies_at_once(folder):
    """Five bodies for each key, which is within a key's own share."""
    with served(folder) as clients:
        keys = [clients.server.key("agent", "a") for _ in range(4)]
        heads = [clients.head(CALL, f"Content-Length: {BODY}", key=key) for key in keys]
        most = MCP_CALL.ljust(BODY - 1)
        begun = [clients.begin(head, most) for head in heads[:3] * 5]
        yield clients.ask("POST /mcp", most + b" ", *AS_MCP_CALL)
        begun += [clients.begin(heads[3], most) for _ in range(5)]
        yield answer(eventually(lambda: next(filter(has_answer, begun), None)))
        for client in begun:
            client.close()
        clients.in_flight(0)
        yield clients.ask(CALL)


@scenario("[('405', 2000), ('429', 500)]", "can make 2000 requests a second", "200 ", "200 ")
def server_floods(folder):
    """The clock stands still, so that any machine can send them all in one second."""
    load_shedding.monotonic = lambda: 0
    with served(folder) as clients:
        batch, codes = clients.head(CHEAP) * 99 + clients.head(CHEAP, "Connection: close"), []
        for _ in range(25):
            with clients.begin(batch).makefile() as answers:
                codes += re.findall(r"HTTP/1.1 (\d+)", answers.read())
        yield [(code, len(list(same))) for code, same in itertools.groupby(codes)]
        yield clients.ask(CALL)
        yield clients.ask(CALL, key=clients.server.key("agent", "a"))
        load_shedding.monotonic = lambda: 1
        yield clients.ask(CALL)


@scenario("{'200'}", "Too many open sessions", "200 ")
def server_sessions(folder):
    """At a tenth of the limit, for a session is slow to open."""
    mcp.MAX_SESSIONS_EACH //= 10
    with served(folder) as clients:
        hello = "POST /mcp", json.dumps(HELLO).encode(), *AS_MCP
        yield {clients.ask(*hello)[:3] for _ in range(100)}
        yield clients.ask(*hello)
        yield clients.ask(CALL)


@scenario("[('303', 104), ('503', 16)]")
def console_pages_at_once(folder):
    """To sign in is a write, so these wait for as long as the store is locked."""
    with served(folder) as clients:
        form = f"key={clients.server.key('person', 'o')}".encode()
        head = clients.head("POST /console/sign-in", f"Content-Length: {len(form)}")
        with locked(folder):
            begun = [clients.begin(head + form) for _ in range(120)]
            eventually(lambda: sum(map(has_answer, begun)) >= 16, 120)
        yield sorted(Counter(answer(client)[:3] for client in begun).items())


@scenario(*["200 ", "less than or equal to 1000"] * 2)
def server_pages(folder):
    with served(folder) as clients:
        host = clients.server.key("host")
        for route, limit in itertools.product(("trace", "runs"), (1000, 10**9)):
            yield clients.ask(f"GET /api/v1/{route}?limit={limit}", key=host)
