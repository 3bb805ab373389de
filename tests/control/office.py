"""Random policies over real files, a real database and Python tools, and calls to make on them."""

import contextlib
import copy
import json
import sqlite3

from reachgate.base.errors import Misuse
from reachgate.gateway.run import Run
from reachgate.gateway.runs import caller_of, open_child

AGENTS = ["a", "b"]
LABELS = ["pii", "secret"]
MAILS = ["ann@corp.example", "bo@corp.example", "cy@corp.example", "eve@evil.example"]
FILES = {"hr/pay.txt": "note one", "docs/plan.txt": "note two", "docs/old/a.txt": "three"}
PATHS = ["path:hr/**", "path:docs/**", "path:docs/plan.txt", "path:docs/old/**"]
TABLES = ["table:pay", "table:staff", "column:pay.salary", "column:staff.mail"]
QUERIES = [f"SELECT {each}" for each in ("mail FROM staff", "* FROM pay", "* FROM report", "1")]
SCHEMA = f"""
CREATE TABLE staff (id INTEGER, mail TEXT);
CREATE TABLE pay (id INTEGER, salary INTEGER);
CREATE VIEW report AS SELECT salary AS total FROM pay;
INSERT INTO staff VALUES (1, '{MAILS[0]}'), (2, '{MAILS[2]}');
INSERT INTO pay VALUES (1, 100);
"""
TRIMS = [{"fields": ["mail"]}, {"mask": ["boss"]}, {"fields": ["boss"]}, {"characters": 20}]
SOURCES = ["request", "crm.find", "crm.find:boss", "db.mails", "files.list", "files.search"]
OPERATIONS = ["crm.find", "crm.send", "crm.open", "db.query", "files.read", "files.search"]


def find(n: int):
    return {"mail": MAILS[n % 2], "boss": MAILS[2]}


def send(to: str, n: int):
    return "sent"


def open_vault(name: str):
    return "opened"


FUNCTIONS = {"crm.find": find, "crm.send": send, "crm.open": open_vault}


def make_data(folder):
    for name, text in FILES.items():
        (folder / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "data" / name).write_text(text)
    with contextlib.closing(sqlite3.connect(folder / "office.db")) as database:
        database.executescript(SCHEMA)


def restriction(rng):
    seen = {"seen": [rng.choice(LABELS)]}
    return {"effect": rng.choice(["deny", "deny", "ask"])} | rng.choice(
        [
            {"operation": "crm.send", "when": seen},
            {"operation": rng.choice(OPERATIONS), "when": seen},
            {"operation": "files.*", "resource": rng.choice(PATHS)},
            {"operation": "files.read", "resource": rng.choice(PATHS), "when": seen},
            {"operation": "db.*", "resource": rng.choice(TABLES)},
            {"operation": "db.*", "resource": rng.choice(TABLES), "when": seen},
            {"operation": "crm.open", "resource": "vault:gold-*"},
            {"operation": "crm.*", "when": {"after": [rng.choice(OPERATIONS)]} | seen},
        ]
    )


def sending(rng):
    return {"effect": "allow", "operation": "crm.send"} | rng.choice(
        [
            {"constraints": {"to": {"from": [*rng.sample(SOURCES, 2), "crm.find"]}}},
            {"constraints": {"to": {"from": ["db.mails"]}}, "otherwise": "ask"},
            {"when": {"after": [rng.choice(OPERATIONS)]}},
            {},
        ]
    )


def limit(rng):
    return rng.choice(
        [
            {"operation": rng.choice(OPERATIONS), "rate": f"{rng.randint(2, 4)}/run"},
            {"operation": "*", "rate": "25/minute"},
            {"operation": "crm.send", "budget": "20/day", "sum": "args.n"},
        ]
    )


def label(rng, tools):
    tool, patterns = rng.choice([("files", PATHS), ("db", TABLES), ("crm", ["vault:gold-*"])])
    tools[tool]["labels"][rng.choice(patterns)] = [rng.choice(LABELS)]


def world(rng):
    crm = {
        "find": {"action": "read"},
        "send": {"action": "write"},
        "export": {"action": "read", "labels": LABELS},
        "open": {"action": "read", "secret": ["name"], "resources": ["vault:{name}"]},
    }
    database = {"url": "sqlite:///office.db"}
    statements = {"query": {}, "mails": {"action": "read", "sql": QUERIES[0]}}
    tools = {
        "crm": {"adapter": "python", "operations": crm},
        "files": {"adapter": "files", "root": "data"},
        "db": {"adapter": "sql", "config": database, "operations": statements},
    }
    for name, tool in tools.items():
        tool.update(name=name, owner="owner", labels={})
    for _ in range(rng.randint(1, 3)):
        label(rng, tools)
    crm["find"].update({"trim": rng.choice(TRIMS)} if rng.random() < 0.3 else {})
    reads = {"effect": "allow", "operation": ["crm.find", "crm.open", "db.*", "files.*"]}
    agents = {
        id: {
            "id": id,
            "policies": [reads, sending(rng), *(restriction(rng) for _ in range(3))],
            "limits": [limit(rng) for _ in range(rng.randint(0, 1))],
            "lends": [{"to": [other], "operation": "db.query"}] * rng.randint(0, 1),
        }
        for id, other in zip(AGENTS, reversed(AGENTS), strict=True)
    }
    return copy.deepcopy({"tools": tools, "agents": agents})


def edited(rng, declared):
    new = copy.deepcopy(declared)
    tools = new["tools"]
    for _ in range(rng.randint(1, 3)):
        agent = new["agents"][rng.choice(AGENTS)]
        rules, kind = agent["policies"], rng.choice("lllLtTrrRRsmo")
        if kind == "l":
            label(rng, tools)
        elif kind == "L":
            rng.choice(list(tools.values()))["labels"].clear()
        elif kind == "t":
            tools["crm"]["operations"]["find"]["trim"] = rng.choice(TRIMS)
        elif kind == "T":
            name, column = rng.choice([("query", "salary"), ("query", "mail"), ("mails", "mail")])
            tools["db"]["operations"][name]["trim"] = {"mask": [column]}
        elif kind == "r":
            rules.append(restriction(rng))
        elif kind == "R":
            del rules[rng.randrange(2, 6) : 6]
        elif kind == "s":
            rules[1] = sending(rng)
        elif kind == "m":
            agent["limits"] = [limit(rng)]
        else:
            tools["crm"]["operations"]["find"]["labels"] = [rng.choice(LABELS)]
    return new


def as_file(declared):
    settings = {"approvals": {"max_pending_per_run": 500, "max_pending_per_agent": 500}}
    documents = [{"settings": settings}]
    documents += [{kind[:-1]: each} for kind in declared for each in declared[kind].values()]
    return "\n---\n".join(map(json.dumps, documents))


def call(rng):
    sent = "crm.send", {"to": rng.choice(MAILS), "n": rng.randint(1, 6)}
    folder = rng.choice([".", "docs", "hr"])
    return rng.choice(
        [
            *[sent] * 4,
            *[("db.query", {"sql": rng.choice(QUERIES)})] * 2,
            ("db.mails", {}),
            ("crm.find", {"n": rng.randint(1, 2)}),
            ("crm.open", {"name": rng.choice(["gold-bars-77", "paper-clips-12"])}),
            ("files.read", {"path": rng.choice(list(FILES))}),
            ("files.list", {"path": folder}),
            ("files.search", {"path": folder, "text": rng.choice(["note", "three"])}),
        ]
    )


def play(rng, gateway, clock, steps, approved=None):
    """Make the calls that `rng` picks, whatever their outcomes, and return the outcomes.

    A held call may be approved and made again. `approved` fixes the steps at which that happens.
    """
    outcomes, run, steps_approved = [], None, set()
    for step in range(steps):
        roll, agent, made = rng.random(), rng.choice(AGENTS), call(rng)
        if run is None or roll < 0.1:
            enter = gateway.standing_run if roll < 0.02 else gateway.run
            run = enter(agent, request=f"Write to {MAILS[1]}")
        elif roll < 0.14 and run.agent_id != agent and not run.caller.askers:
            run = _asked(gateway, run, agent)
        elif 0.14 < roll < 0.17:
            with contextlib.suppress(Misuse):
                gateway.grant(agent, "crm.send", duration="1h", by="owner", reason="test", uses=1)
        outcomes.append(outcome := run.call(*made))
        is_held = outcome.status == "pending"
        if (is_held and roll > 0.5) if approved is None else step in approved:
            steps_approved.add(step)
            if is_held:
                gateway.approve(outcome.approval_id, by="owner")
            outcomes.append(run.call(*made))
        clock.advance(seconds=1)
    return outcomes, steps_approved


def _asked(gateway, run, agent):
    child = gateway.pipeline.store.write(lambda tx: open_child(tx, run.id, agent, None, asked=True))
    return Run(gateway.pipeline, caller_of(child), child.id)
