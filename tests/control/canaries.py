"""Random policies over real files and a real database, in which each item holds its own canary."""

import contextlib
import copy
import json
import re
import shutil
import sqlite3

from reachgate import Project, ProjectError
from reachgate.gateway.run import Run
from reachgate.gateway.runs import caller_of, open_child

FILES = ["top.txt", "secret.txt", "docs/a.txt", "docs/secret.txt", "docs/hr/pay.txt"]
COLUMNS = ["payroll.name", "payroll.salary", "orders.item"]
TARGETS = [*(f"path:{name}" for name in FILES), *(f"column:{name}" for name in COLUMNS)]
AGENTS = ["a", "b", "c"]
_ID = {"required": ["id"], "properties": {"id": {"type": "string"}, "n": {"type": "integer"}}}
_ROOM = {"max_pending_per_run": 1000, "max_pending_per_agent": 1000}
TOOLS = {
    "disk": {"adapter": "files", "root": "work", "labels": {"path:docs/hr": ["pii"]}},
    "docs": {"adapter": "files", "root": "work/docs"},
    "db": {
        "adapter": "sql",
        "config": {"url": "sqlite:///shop.db"},
        "operations": {
            "pay": {
                "sql": "SELECT salary FROM payroll WHERE id = :id",
                "resources": ["staff:{id}"],
            },
            "items": {"sql": "SELECT item FROM orders"},
        },
    },
    "crm": {
        "adapter": "python",
        "operations": {
            "get": {"action": "read", "resources": ["rec:{id}"], "parameters": _ID},
            "put": {"action": "write", "resources": ["rec:{id}"], "parameters": _ID},
        },
    },
}
FUNCTIONS = {"crm.get": lambda id, n=0: "got", "crm.put": lambda id, n=0: "put"}
PATHS = [".", "**", "*", "docs", "docs/**", "./secret.txt", "secret.txt", "**/secret.txt", "*.txt"]
PATHS += ["*/secret.txt", "docs/*", "**/hr/**", "hr/**", "alias.txt", "docs/hr/pay.txt"]
CHOICES = {
    "path": (["disk.*", "docs.*", "disk.read", "disk.search", "docs.search", "disk.list"], PATHS),
    "table": (["db.*", "db.query", "db.execute", "db.items"], ["payroll", "orders", "*", "pay*"]),
    "column": (["db.*", "db.query"], ["payroll.salary", "*.salary", "orders.*"]),
    "staff": (["db.pay"], ["1", "2", "*"]),
    "rec": (["crm.*", "crm.get", "crm.put"], ["1", "01", "2", "1*", "x/**", "*"]),
    "agent": (["agents.ask"], [*AGENTS, "*"]),
}
CALLS = [
    *(("disk.read", {"path": name}) for name in (*FILES, "alias.txt", "docs/../secret.txt")),
    *(("docs.read", {"path": name}) for name in ("a.txt", "secret.txt", "hr/pay.txt")),
    *(("disk.search", {"path": name, "text": "canary"}) for name in (".", "docs", "secret.txt")),
    *(("docs.search", {"path": name, "text": "canary"}) for name in (".", "hr")),
    *(("disk.list", {"path": name}) for name in (".", "docs")),
    *(("db.query", {"sql": f"SELECT {what}"}) for what in ("* FROM payroll", "item FROM orders")),
    *(("db.query", {"sql": f"SELECT {what}"}) for what in ("name FROM main.payroll", "* FROM v")),
    ("db.execute", {"sql": "SELECT salary FROM payroll"}),
    *(("db.pay", {"id": id}) for id in (1, "02")),
    ("db.items", {}),
    *(("crm.get", {"id": id, "n": n}) for id, n in (("1", 1), ("01", 7), ("2", 3))),
    *(("crm.put", {"id": id, "n": n}) for id, n in (("1", 9), ("x/y", 1))),
]


def fill(folder):
    """Write the files and the tables as they are at the start."""
    shutil.rmtree(folder / "work", ignore_errors=True)
    for name in FILES:
        (folder / "work" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "work" / name).write_text(f"canary<path:{name}>")
    (folder / "work/alias.txt").symlink_to("docs/a.txt")
    name, salary, item = (f"'canary<column:{column}>'" for column in COLUMNS)
    with contextlib.closing(sqlite3.connect(folder / "shop.db")) as database:
        database.executescript(f"""
            PRAGMA synchronous = OFF;
            DROP TABLE IF EXISTS payroll; DROP TABLE IF EXISTS orders; DROP VIEW IF EXISTS v;
            CREATE TABLE payroll (id INTEGER, name, salary); CREATE TABLE orders (item);
            CREATE VIEW v AS SELECT salary FROM payroll;
            INSERT INTO payroll VALUES (1, {name}, {salary}), (2, {name}, {salary});
            INSERT INTO orders VALUES ({item});
        """)


def rule(rng):
    type_ = rng.choice(["path"] * 5 + ["table", "table", "column", "staff", "rec", "rec", "agent"])
    operations, names = CHOICES[type_]
    effect = rng.choice(["allow"] * 4 * (type_ != "column") + ["deny", "deny", "ask"])
    made = {"effect": effect, "operation": rng.choice(operations)}
    if effect != "allow" or rng.random() < 0.6:
        made["resource"] = [f"{type_}:{name}" for name in rng.sample(names, rng.choice([1, 1, 2]))]
    if rng.random() < 0.15:
        made["action"] = "read"
    if rng.random() < 0.1:
        made["when"] = rng.choice([{"seen": ["pii"]}, {"context": {"tier": ["gold"]}}])
    if type_ == "rec" and rng.random() < 0.6:
        made["constraints"] = {"n": {rng.choice(["min", "max"]): rng.randint(2, 8)}}
        made |= {"otherwise": "ask"} if effect == "allow" and rng.random() < 0.4 else {}
    return made


def world(rng):
    ask = {"effect": "allow", "operation": "agents.ask"}
    agents = {id: {"policies": [ask, *(rule(rng) for _ in range(9))]} for id in AGENTS}
    agents["a"]["lends"] = [{"to": ["b"], "operation": rng.choice(["disk.*", "db.*", "crm.*"])}]
    return copy.deepcopy({"tools": TOOLS, "agents": agents})


def edited(rng, declared):
    new = copy.deepcopy(declared)
    rules = new["agents"][rng.choice(AGENTS)]["policies"]
    one = rng.choice(rules[1:])
    type_ = one.get("resource", ["rec"])[0].partition(":")[0]
    other = [f"{type_}:{rng.choice(CHOICES[type_][1])}"]
    tool, read = rng.choice([("disk", "read"), ("db", "query")])
    trim = {"trim": {"mask": ["content" if tool == "disk" else "salary"]}}
    on_rules = [
        lambda: rules.remove(one),
        lambda: rules.append(rule(rng)),
        lambda: one.update(resource=other),
        lambda: one.update(resource=one.get("resource", []) + other),
        lambda: one.pop(rng.choice(["when", "action", "constraints", "resource"]), None),
    ]
    on_others = [
        lambda: new["tools"][tool].setdefault("operations", {}).update({read: trim}),
        lambda: new["tools"]["disk"].pop("labels"),
        lambda: new["agents"]["a"].pop("lends"),
    ]
    rng.choice(on_rules * 3 + on_others)()
    return new


def loaded(folder, declared):
    """Write the project and load it. A rule that does not load is taken out of `declared`."""
    while True:
        tools = [{"name": name, "owner": "it", **tool} for name, tool in declared["tools"].items()]
        lines, places = [f"tool: {json.dumps(tool)}\n---" for tool in tools], {}
        lines[0] = f"settings: {{approvals: {json.dumps(_ROOM)}}}\n{lines[0]}"
        for id, agent in declared["agents"].items():
            lines += ["agent:", f"  id: {id}", f"  lends: {json.dumps(agent.get('lends', []))}"]
            lines.append("  policies:")
            for one in agent["policies"]:
                lines.append(f"    - {json.dumps(one)}")
                places[len(lines) + len(tools) + 1] = agent, one
            lines.append("---")
        (folder / "reachgate.yaml").write_text("\n".join(lines[:-1]))
        try:
            return Project.load(folder, FUNCTIONS)
        except ProjectError as error:
            bad = {int(line) for line in re.findall(r"yaml:(\d+)", str(error))} & places.keys()
            assert bad, str(error)
            for agent, one in map(places.get, bad):
                agent["policies"].remove(one)


def open_run(gateway, chain, **opening):
    """The run of the last agent, whom the others ask. None if asking is not allowed."""
    run, store = gateway.run(chain[0], **opening), gateway.pipeline.store
    for other in chain[1:]:
        if run.admit("agents.ask", {"agent": other, "task": "x"}).outcome:
            return None
        child = store.write(lambda tx, r=run, o=other: open_child(tx, r.id, o, None, asked=True))
        run = Run(gateway.pipeline, caller_of(child), child.id)
    return run


def verdict(outcome):
    return {"allowed": "allow", "needs_approval": "ask"}.get(outcome.reason, "deny")


def seen(outcome):
    """The files and the columns whose content, or whose name in a listing, a call has shown."""
    found = set(re.findall(r"canary<([^>]+)>", json.dumps(outcome.result)))
    entries = outcome.result.get("entries", ()) if isinstance(outcome.result, dict) else ()
    names = ("docs/" * (outcome.operation == "docs.list") + entry["path"] for entry in entries)
    return found | {f"path:{name}" for name in names if name in FILES}
