"""Write the stores that `test_released.py` opens. Run it with a released version installed.

    python tests/store/released/write.py FOLDER

FOLDER, named after the store's schema, gets a dump of each database and what that version printed.
"""

import contextlib
import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from reachgate import Gateway, ToolCall, Turn

HERE = Path(__file__).parent
NOW = datetime(2027, 1, 4, 10, 0, tzinfo=UTC)
CHAIN_KEY = "a-chain-key-for-these-test-stores-only"


def copy_project(folder):
    for name in "reachgate.yaml", "shop.py":
        shutil.copy(HERE / name, folder)


def work(gateway):
    """One of each thing that a store keeps. Returns the ids that the tests need."""
    run = gateway.run("support", request="给张三退款", context={"tier": "gold"})
    run.add_request("Copy li@corp.example too")
    run.add_event({"text": "Let me look."}, tokens=12)
    run.call("shop.fetch", {"url": "https://corp.example"})
    run.call("shop.customer", {"id": 1})
    run.call("shop.fetch", {"url": "https://corp.example"})
    run.call("shop.nothing")
    run.call("shop.refund", {"amount": "many"})
    first = run.call("shop.refund", {"amount": 100}, idempotency_key="k1")
    run.call("shop.refund", {"amount": 100}, idempotency_key="k1")
    held, approved, rejected = (run.call("shop.refund", {"amount": n}) for n in (150, 160, 170))
    gateway.approve(approved.approval_id, by="bob", reason="Checked")
    gateway.reject(rejected.approval_id, by="bob", reason="Too much")
    for _ in range(2):
        run.call("shop.login", {"password": "canary-password"})
    ticket = run.admit("shop.mail", {"to": "zhang@corp.example"})
    terms = {"duration": "1d", "by": "alice", "reason": "Incident"}
    gateway.grant("support", "shop.close", uses=2, **terms)
    run.call("shop.close", {"ticket": 1})
    gateway.revoke(gateway.grant("support", "shop.export", **terms).id, by="alice")
    gateway.suspend("agent", "stopped", by="alice", reason="Looping")
    gateway.suspend("operation", "shop.mail", by="alice")
    gateway.lift("operation", "shop.mail", by="alice")
    gateway.standing_run("support").call("shop.customer", {"id": 2})
    observed = gateway.run("newcomer")
    observed.call("shop.export")
    gateway.close_run(observed.id)
    turns = [Turn(calls=[ToolCall("c1", "shop__customer", {"id": 3})]), Turn(text="Done.")]

    async def model(prompt):
        return turns.pop(0)

    gateway.add_model("script", model)
    task = gateway.run_team("desk", "Look up 3", model="host:script")
    return {
        "run": run.id,
        "closed": observed.id,
        "team": task.run_id,
        "first": first.request_id,
        "held": held.approval_id,
        "ticket": ticket.request_id,
    }


def write(folder):
    def cli(*words):
        command = [sys.executable, "-m", "reachgate", "-C", folder, *words]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    copy_project(folder)
    with Gateway.open(folder, clock=lambda: NOW) as gateway:
        known = work(gateway)
    (folder / "candidate").mkdir()
    copy_project(folder / "candidate")
    with (folder / "candidate/reachgate.yaml").open("a") as file:
        file.write("---\nagent: {id: another}\n")
    cli("publish", "--shadow", folder / "candidate", "--as", "alice", "--note", "First")
    known["keys"] = {
        kind[-1]: re.search(r"rgk_\w+", cli("key", "create", *kind, "--expires", "never"))[0]
        for kind in (["--agent", "support"], ["--person", "bob"])
    }
    known["trace"] = [json.loads(line) for line in cli("trace", "--json").splitlines()]
    known["replays"] = {known[id]: cli("replay", known[id], "--json") for id in ("run", "team")}
    known["verification"] = json.loads(cli("verify", "--json"))
    return known


def sqlite_dump(folder):
    with contextlib.closing(sqlite3.connect(folder / ".reachgate/reach.db")) as connection:
        return "\n".join(connection.iterdump()) + "\n"


def postgresql_dump(url):
    """Without its schema's name, so that it loads into any schema."""
    command = ["pg_dump", "--no-owner", "--no-privileges", "--inserts", url]
    dump = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    lines = (line for line in dump.splitlines() if not re.match(r"$|--|\\|SET |.*set_config", line))
    return "\n".join(lines).replace("public.", "") + "\n"


def main(target):
    sys.path.append(str(HERE.parents[2]))
    from tests import databases

    target.mkdir(exist_ok=True)
    os.environ["REACHGATE_CHAIN_KEY"] = CHAIN_KEY
    with databases.postgresql() as server:
        for name, url in ("sqlite", ""), ("postgresql", server.new_database()):
            os.environ["REACHGATE_DATABASE"] = url
            with tempfile.TemporaryDirectory() as folder:
                known = write(Path(folder))
                dump = postgresql_dump(url) if url else sqlite_dump(Path(folder))
            (target / f"{name}.sql").write_text(dump, "utf-8")
            (target / f"{name}.json").write_text(json.dumps(known, ensure_ascii=False), "utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
