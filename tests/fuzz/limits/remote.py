"""The limits of the adapters that speak to a server: http and mcp."""

import sys
from concurrent.futures import ThreadPoolExecutor

from reachgate.adapters.mcp import elicitation
from tests.fuzz.limits import upstream
from tests.fuzz.limits.scenarios import FAR, KIB, MIB, calling, scenario

MAX_SIZE = 32 * MIB


def over_http(folder, server, settings=None):
    sized = {"parameters": {"properties": {"size": {"type": "integer"}}, "required": ["size"]}}
    read = {"action": "read", "follow_redirects": True, **sized}
    kinds = ("text", "gzip", "error", "hops", "hold")
    operations = {kind: {**read, "path": f"/{kind}/{{size}}"} for kind in kinds}
    operations["write"] = {"action": "write", "method": "POST", "path": "/text/{size}", **sized}
    operations["find"] = {"action": "read", "path": "/text/2", "query": {"q": "{q}"}}
    operations["find"]["parameters"] = {"properties": {"q": {"type": "string"}}}
    config = {"url": server.url}
    return calling(folder, "http", settings=settings, config=config, operations=operations)


@scenario(
    f"done: {MAX_SIZE - 2}",
    *["the answer is over 32 MiB"] * 2,
    "done: {'status': 200, 'note': ",
    *("400 Bad Request: xxx", "400 Bad Request."),
)
def http_answers(folder):
    with over_http(folder, upstream.Server()) as call:
        yield call("text", len, size=MAX_SIZE - 2)  # As JSON, it has two quotes more.
        yield from (call(operation, size=FAR) for operation in ("text", "gzip", "write"))
        yield from (call("error", size=size) for size in (256 * KIB, FAR))


@scenario("done: xx", "too long", "done", "redirected more than 5 times")
def http_requests(folder):
    with over_http(folder, upstream.Server()) as call:
        yield from (call("find", q="x" * length) for length in (65_400, 4 * MIB))
        yield from (call("hops", size=hops) for hops in (5, 10**9))


@scenario("100 at once", "{'done: ok'}")
def http_connections(folder):
    """Calls past the limit wait in a queue."""
    server = upstream.Server()
    with (
        over_http(folder, server, {"max_parallel_calls": 120}) as call,
        ThreadPoolExecutor(120) as threads,
    ):
        answers = [threads.submit(call, "hold", size=0) for _ in range(120)]
        held = sum(server.held.acquire() for _ in range(100))
        yield f"{held + server.held.acquire(timeout=0.2)} at once"
        server.released.set()
        yield {answer.result() for answer in answers}


def over_mcp(folder, **config):
    say = {"action": "read", "parameters": upstream.SCHEMA}
    return calling(folder, "mcp", config=config, operations={"say": say})


def on_stdio(folder, tools=1):
    return over_mcp(folder, command=[sys.executable, "-I", "-S", upstream.__file__, str(tools)])


def said(result):
    return f"{round(len(result['content'][0]['text']) / MIB)} MiB"


@scenario("done: 32 MiB", "larger than 32 MiB", "done: 1 MiB")
def mcp_results_on_stdio(folder):
    """A line has to be read to its end before the next, so this one is not endless."""
    with on_stdio(folder) as call:
        yield from (call("say", said, size=size) for size in (MAX_SIZE, 4 * MAX_SIZE, MIB))


@scenario(*["done: 32 MiB", "its answer cannot be read", "done: 1 MiB"] * 2)
def mcp_results_over_http(folder):
    server = upstream.Server()
    for path in ("json", "events"):
        with over_mcp(folder, url=f"{server.url}/{path}") as call:
            yield from (call("say", said, size=size) for size in (MAX_SIZE - KIB, FAR, MIB))


@scenario("done", "asked for input more than 20 times", "lists more than 10,000 tools")
def mcp_lists_and_rounds(folder):
    elicitation._POLL_SECONDS = 0
    with on_stdio(folder, tools=10_000) as call:
        yield from (call("say", size=size) for size in (KIB, 0))
    with on_stdio(folder, tools=10**9) as call:
        yield call("say", size=KIB)
