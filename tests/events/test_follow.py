"""The stream over HTTP, and a follower that is killed while three gateways write."""

import contextlib
import itertools
import json
import os
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.server.serving import serving
from tests.support import REACHGATE, eventually, json_lines

AGENTS = ("a", "b", "c", "d")
PROJECT = """
people: {olga: {auditor: true}, bob: {}}
tool: {name: lab, owner: bob, adapter: python, operations: {put: {action: write}}}
""" + "".join(
    f"---\nagent: {{id: {id}, owner: bob, policies: [{{effect: allow, operation: lab.put}}]}}\n"
    for id in AGENTS
)
FUNCTIONS = {"lab.put": lambda: "ok"}
MAX_CALLS = 900


def test_an_auditors_key_reads_the_stream_and_an_owners_does_not(folder, write, cli, monkeypatch):
    write(PROJECT)
    with serving(folder, functions=FUNCTIONS) as server:
        auditor = server.key("person", "olga")
        server.gateway.run("a").call("lab.put")
        first = server.get("/api/v1/events?limit=2", auditor).json()
        rest = server.get(f"/api/v1/events?after={first['next']}", auditor).json()
        assert (len(first["events"]), first["more"], rest["more"]) == (2, True, False)
        idle = server.get(f"/api/v1/events?after={rest['next']}", auditor).json()
        assert idle == {"events": [], "next": rest["events"][-1]["cursor"], "more": False}

        monkeypatch.setenv("REACHGATE_KEY", auditor)
        for form in "json", "ocsf":
            here = cli("events", "--format", form).stdout
            assert cli("events", "--format", form, "--url", server.url).stdout == here
        assert json_lines(cli("events", "--json").stdout) == first["events"] + rest["events"]
        assert "call.outcome" in cli("events", "--url", server.url).stdout

        for query, code in [("after=x", 422), ("after=1-00000000-0", 410), ("format=cef", 422)]:
            assert server.get(f"/api/v1/events?{query}", auditor).status_code == code
        assert server.get("/api/v1/events", server.key("person", "bob")).status_code == 403


@contextlib.contextmanager
def follower(folder, output, *options, key):
    """Follow from the file's last whole line, as the manual says, until it is killed."""
    whole = output.read_bytes().rpartition(b"\n")[0]
    output.write_bytes(whole + b"\n" * bool(whole))
    after = ["--after", json.loads(whole.splitlines()[-1])["cursor"]] if whole else []
    words = [*REACHGATE, "-C", folder, "events", "--json", "--follow", *after, *options]
    env = os.environ | {"REACHGATE_KEY": key}
    with output.open("ab") as sink, subprocess.Popen(words, stdout=sink, env=env) as process:
        try:
            yield process
        finally:
            process.kill()


def lines_in(output):
    return output.read_bytes().count(b"\n")


@pytest.mark.databases("postgresql")
def test_a_follower_that_is_killed_under_load_sees_each_event_once(folder, write, in_store):
    write(PROJECT)
    output, stop = folder.parent / "events.jsonl", threading.Event()
    output.touch()
    allowance = threading.Semaphore(0)

    def load(server, agent):
        run = server.gateway.run(agent)
        while allowance.acquire() and not stop.is_set():
            assert run.call("lab.put").status == "done"

    def poll(server):
        """Another reader, which competes for the numbering."""
        seen, query = [], {}
        while True:
            is_last = stop.is_set() and all(job.done() for job in loads)
            page = server.get("/api/v1/events", key, params=query).json()
            seen, query = seen + page["events"], {"after": page["next"]}
            if is_last and not page["more"]:
                return seen
            stop.wait(0.03)

    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(serving(folder, functions=FUNCTIONS)) for _ in range(3)]
        key = servers[0].key("person", "olga")
        pool = stack.enter_context(ThreadPoolExecutor(16))
        loads = [pool.submit(load, *each) for each in itertools.product(servers, AGENTS)]
        other_reader = pool.submit(poll, servers[2])
        try:
            for options in ["--url", servers[0].url], [], ["--url", servers[1].url]:
                before = lines_in(output)
                with follower(folder, output, *options, key=key):
                    allowance.release(30)
                    eventually(lambda before=before: lines_in(output) > before, 60)
                    allowance.release(MAX_CALLS // 3)
                    eventually(lambda before=before: lines_in(output) > before + 300, 60)
        finally:
            stop.set()
            allowance.release(len(loads))
        for job in loads:
            job.result()

        stored = [f"{name}:{seq}" for name, seq in in_store("SELECT chain, seq FROM records")]
        with follower(folder, output, "--url", servers[2].url, key=key):
            eventually(lambda: lines_in(output) >= len(stored), 60)
        followed = json_lines(output.read_text("utf-8"))
        assert sorted(event["id"] for event in followed) == sorted(stored)
        assert followed == other_reader.result()

    for agent in AGENTS:
        own = [event["id"] for event in followed if event["agent_id"] == agent]
        assert own == [f"agent:{agent}:{seq}" for seq in range(1, len(own) + 1)]
