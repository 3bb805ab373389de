"""Output that waits for its reader, as in a pager, holds no snapshot of the store."""

import sys

import pytest

from reachgate.cli import main
from reachgate.store import calls

PROJECT = """
tool: {name: t, owner: o, adapter: python, operations: {pay: {action: write}}}
agent: {id: a, policies: [{effect: allow, operation: t.pay}]}
"""


@pytest.mark.parametrize("words", ["trace --json", "trace --csv", "replay RUN", "runs"])
def test_the_log_can_be_emptied_during_each_write(
    open_gateway, folder, in_store, monkeypatch, capsys, words
):
    monkeypatch.setattr(calls, "_PAGE", 2)
    gateway = open_gateway(PROJECT, functions={"t.pay": lambda: 1})
    run, blocked, write = gateway.run("a"), [], sys.stdout.write
    ids = [run.call("t.pay").request_id for _ in range(5)]

    def write_slowly(text):
        gateway.run("a").call("t.pay")
        [(_, pages, moved)] = in_store("PRAGMA wal_checkpoint(PASSIVE)")
        blocked.append(pages - moved)
        return write(text)

    gateway.pipeline.provider.close()  # Its own short reads would block a checkpoint too.
    monkeypatch.setattr(sys.stdout, "write", write_slowly)
    main(["-C", str(folder), *words.replace("RUN", run.id).split()], standalone_mode=False)
    assert set(blocked) == {0}
    shown = capsys.readouterr().out
    assert all(id in shown for id in ([run.id] if words == "runs" else ids))
