"""One agent, or one operation, gets only a share of the threads and of the store's time."""

import asyncio
import hmac
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reachgate.base import large_values, tool_results, values
from reachgate.gateway.pipeline import record
from reachgate.gateway.runtime import concurrency
from reachgate.store.engine.keyring import Signer
from reachgate.store.engine.store import Store

PROJECT = """
settings: {max_retries: 0}
tool:
  name: t
  owner: o
  adapter: python
  operations:
    ping: {action: write}
    slow: {action: write, timeout: 0.05}
    text: {action: read}
    links: {action: read}
    open: {action: write}
agent: {id: quiet, policies: [{effect: allow, operation: t.*}]}
---
agent:
  id: noisy
  policies:
    - {effect: allow, operation: [t.ping, t.slow, t.text, t.links]}
    - {effect: allow, operation: t.open, constraints: {url: {from: t.links}}}
"""
HUGE = 'a "long" text, 很长\n' * 100_000
LINKS = [f"https://docs.example/{number}" for number in range(3000)]


@pytest.fixture
def runs(open_gateway):
    release = threading.Event()
    functions = {
        "t.ping": lambda: 1,
        "t.slow": lambda: release.wait(),
        "t.text": lambda: HUGE,
        "t.links": lambda: LINKS,
        "t.open": lambda url: 1,
    }
    gateway = open_gateway(PROJECT, functions=functions)
    yield gateway.run("noisy"), gateway.run("quiet")
    release.set()


def test_one_agent_cannot_take_all_threads_of_a_tool(runs, monkeypatch):
    monkeypatch.setattr(concurrency, "MAX_AGENT_TOOL_THREADS", 2)
    monkeypatch.setattr(concurrency, "MAX_TOOL_THREADS", 3)
    noisy, quiet = runs
    assert noisy.call("t.ping").status == "done"

    assert [noisy.call("t.slow").status for _ in range(4)] == ["unknown"] * 2 + ["failed"] * 2
    assert quiet.call("t.ping").status == "done"
    assert quiet.call("t.slow").status == "unknown"


def test_one_operation_cannot_take_all_threads_of_a_tool(runs, monkeypatch):
    monkeypatch.setattr(concurrency, "MAX_OPERATION_THREADS", 2)
    monkeypatch.setattr(concurrency, "MAX_TOOL_THREADS", 3)
    assert runs[0].call("t.ping").status == "done"

    assert [run.call("t.slow").status for run in runs * 2] == ["unknown"] * 2 + ["failed"] * 2
    assert [run.call("t.ping").status for run in runs] == ["done", "done"]


def test_an_agent_has_one_huge_result_in_work_and_one_in_the_write_queue(runs, monkeypatch):
    convert, submit = record.as_json_values, Store.submit
    working, writes, beside = threading.Lock(), [], []

    def converting(value):
        assert working.acquire(blocking=False)
        try:
            return convert(value)
        finally:
            working.release()

    def submitting(store, job, **options):
        if not isinstance(getattr(job, "__self__", None), record.Completion):
            return submit(store, job, **options)
        beside.append(sum(not write.done() for write in writes))
        writes.append(submit(store, job, **options))
        return writes[-1]

    async def read_all():
        return await asyncio.gather(*(runs[0].acall("t.text") for _ in range(5)))

    monkeypatch.setattr(record, "as_json_values", converting)
    monkeypatch.setattr(Store, "submit", submitting)
    assert [outcome.result == HUGE for outcome in asyncio.run(read_all())] == [True] * 5
    assert beside == [0] * 5


def test_a_large_result_and_its_marks_are_signed_before_the_write(runs, monkeypatch):
    sign, signers = record.Completion.sign, []

    def signing(completion, signer):
        signers.append(signer)
        return sign(completion, signer)

    monkeypatch.setattr(record.Completion, "sign", signing)
    noisy, _ = runs
    assert [noisy.call("t.links").status for _ in range(2)] == ["done", "done"]
    assert isinstance(signers[0], Store)
    assert noisy.call("t.open", {"url": LINKS[-1]}).status == "done"
    assert noisy.call("t.open", {"url": "https://docs.example/other"}).status == "denied"


def test_a_long_text_is_encoded_in_short_pieces_and_signed_as_a_whole():
    pieces = list(large_values.json_pieces({"pages": [HUGE, 1]}))
    assert "".join(pieces) == values.to_json({"pages": [HUGE, 1]})
    assert max(map(len, pieces)) < len(HUGE) / 4
    whole = b"1:a%d:%b" % (len(HUGE.encode()), HUGE.encode())
    assert Signer(b"key").digest("a", HUGE) == hmac.new(b"key", whole, "sha256").hexdigest()[:32]


@given(st.text(st.characters(codec="utf-8") | st.characters(max_codepoint=127), min_size=1))
def test_the_size_of_a_long_text_is_exact(text):
    size = len(values.to_json(text).encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tool_results, "SMALL", 0)
        patch.setattr(large_values, "_PIECE_SIZE", 3)
        patch.setattr(tool_results, "MAX_RESULT_BYTES", size)
        assert tool_results.as_json_values(text) == text
        with pytest.raises(tool_results.ResultTooLarge):
            tool_results.as_json_values(text + "x")
