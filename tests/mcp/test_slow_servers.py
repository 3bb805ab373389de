"""The adapter with a server that handles one request at a time, and may be slow or hung."""

import asyncio
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from reachgate.adapters.mcp import watchdog
from tests.mcp.support import (
    allow,
    events,
    is_alive,
    is_listening,
    over_http,
    via_gateway,
    wait_until,
)
from tests.support import REACHGATE, eventually, free_port

SEQUENTIAL = [sys.executable, "-S", str(Path(__file__).parent / "servers" / "sequential.py")]
PHONE = "13800138000"


@pytest.fixture
def start(folder, write, open_gateway, monkeypatch):
    """Start the sequential server. Its operations differ only in their timeouts."""
    monkeypatch.setattr(watchdog, "PROBE_SECONDS", 0.1)

    def start():
        operation = {"action": "write", "parameters": {"properties": {"text": {}}}}
        operations = {
            "short": {**operation, "timeout": "0.3s"},
            "long": {**operation, "timeout": "60s"},
            "masked": {**operation, "timeout": "60s", "trim": {"mask": "ssn"}},
            "secret": {**operation, "timeout": "60s", "secret": ["text"]},
            "personal": {**operation, "timeout": "60s", "redact": "phone"},
        }
        config = {"command": [*SEQUENTIAL, str(folder)]}
        tool = {"name": "seq", "owner": "alice", "adapter": "mcp", "config": config}
        write(json.dumps({"tool": {**tool, "operations": operations}}))
        write("", "block")
        allow(folder, "seq.*")
        gateway = open_gateway()
        assert gateway.run("helper").call("seq.long", {"text": "first"}).status == "done"
        return gateway.run("helper"), gateway.run("helper")

    return start


def time_out(run, text):
    """Make a call that is sent and then times out. A slow machine may need several tries."""
    eventually(lambda: run.call("seq.short", {"text": text}).status == "unknown")


def time_out_three_times(run):
    """Keep calling for several times as long as the watchdog waits for its probes."""
    for _ in range(3):
        time_out(run, "queued")


def test_a_hung_server_is_restarted_and_no_write_is_repeated(start, folder):
    one, other = start()
    time_out(one, "block")
    eventually(lambda: not is_alive(events(folder, "start")[0]))
    assert other.call("seq.long", {"text": "after"}).status == "done"
    assert events(folder, "call") == ["first", "block", "after"]


def test_a_call_that_waits_behind_a_hung_one_is_told_at_the_restart(start, folder, monkeypatch):
    one, other = start()
    monkeypatch.setattr(watchdog, "PROBE_SECONDS", 2)
    time_out(one, "block")
    waiting = other.call("seq.long", {"text": "queued"})
    assert (waiting.status, "stopped responding" in waiting.message) == ("unknown", True)
    assert other.call("seq.long", {"text": "after"}).status == "done"
    assert events(folder, "call") == ["first", "block", "after"]


def test_a_server_is_left_to_finish_a_slow_call(start, folder):
    one, other = start()
    with ThreadPoolExecutor() as threads:
        slow = threads.submit(one.call, "seq.long", {"text": "block"})
        eventually(lambda: "block" in events(folder, "call"))
        time_out_three_times(other)
        (folder / "block").unlink()
        assert slow.result().status == "done"
    assert len(events(folder, "start")) == 1


@pytest.mark.anyio
async def test_a_cancelled_call_still_has_its_whole_timeout(start, folder):
    one, other = await asyncio.to_thread(start)
    slow = asyncio.ensure_future(one.acall("seq.long", {"text": "block"}))
    await wait_until(lambda: "block" in events(folder, "call"))
    slow.cancel()
    await asyncio.to_thread(time_out_three_times, other)
    (folder / "block").unlink()
    assert (await other.acall("seq.long", {"text": "after"})).status == "done"
    assert len(events(folder, "start")) == 1


@pytest.mark.parametrize("ignored", ["ping", "tools/list"])
def test_a_server_that_answers_either_probe_is_kept(start, folder, monkeypatch, ignored):
    one, other = start()
    monkeypatch.setattr(watchdog, "PROBE_SECONDS", 0.5)
    (folder / "ignore").write_text(f"{ignored} tools/call")
    time_out(one, "lost")
    time_out_three_times(other)
    time_out_three_times(other)
    (folder / "ignore").unlink()
    assert other.call("seq.long", {"text": "after"}).status == "done"
    assert len(events(folder, "start")) == 1


@pytest.mark.anyio
async def test_progress_hides_what_the_result_would_hide(start, folder):
    steps = []

    async def report(*step):
        steps.append(step)

    await asyncio.to_thread(start)
    async with via_gateway(folder) as client:
        for name in ("long", "masked", "secret", "personal"):
            await client.call_tool(f"seq__{name}", {"text": PHONE}, progress_callback=report)
        await wait_until(lambda: len(steps) == 4)
    assert steps == [(1, None, message) for message in (PHONE, None, "***", "***")]


def test_what_a_server_prints_is_logged_without_personal_data(start, caplog):
    caplog.set_level("INFO", "reachgate")
    start()[0].call("seq.long", {"text": f"Ring {PHONE}"})
    eventually(lambda: "seq: Ring" in caplog.text)
    assert "seq: Ring ***" in caplog.text


@pytest.mark.anyio
async def test_a_call_in_a_session_is_finished_at_sigterm(start, folder, cli):
    await asyncio.to_thread(start)
    key, port = cli("key", "create", "--agent", "helper").stdout.strip(), free_port()
    with subprocess.Popen([*REACHGATE, "-C", folder, "serve", "--port", str(port)]) as server:
        try:
            await wait_until(lambda: is_listening(port))
            async with over_http(f"http://127.0.0.1:{port}/mcp", key, "legacy") as client:
                await client.list_tools()
                slow = asyncio.ensure_future(client.call_tool("seq__long", {"text": "block"}))
                await wait_until(lambda: "block" in events(folder, "call"))
                server.terminate()
                await asyncio.wait([slow], timeout=1.5)  # Long enough to be cut off, if it is.
                (folder / "block").unlink()
                assert not (await slow).is_error
        finally:
            server.kill()


def test_a_large_result_is_parsed_to_the_same_values(start):
    rows = start()[0].call("seq.long", {"text": "rows"}).result["structuredContent"]["rows"]
    assert rows == [{"n": n, "half": n / 2, "name": "计划"} for n in range(20_000)]


def test_the_sdks_spans_hold_no_error_text_and_baggage_stays_here(start, folder):
    start()
    host = """if True:
        import reachgate
        from opentelemetry import baggage, context, trace
        from opentelemetry.sdk.trace import TracerProvider, export

        provider = TracerProvider()
        provider.add_span_processor(export.SimpleSpanProcessor(export.ConsoleSpanExporter()))
        trace.set_tracer_provider(provider)
        context.attach(baggage.set_baggage("user", "ada"))
        with reachgate.Gateway.open() as gateway:
            run = gateway.run("helper")
            assert "canary" in run.call("seq.long", {"text": "reject canary"}).message
            meta = run.call("seq.long", {"text": "meta"}).result["structuredContent"]
            assert list(meta) == ["traceparent"], meta
    """
    spans = subprocess.check_output([sys.executable, "-c", host], cwd=folder, text=True)
    assert "tools/call" in spans
    assert "canary" not in spans
