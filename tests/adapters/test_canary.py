"""What an agent cannot read directly, it cannot get from any operation of a built-in adapter.

Each case plants a canary, hides it in one way, and tries every operation that the adapter lists.
Arguments are drawn by name from the scene's values, so a new operation is tried by itself, and a
new required argument fails the test until it has values.
"""

import base64
import contextlib
import itertools
import json
import random
import shutil
import sqlite3
from dataclasses import dataclass, field
from functools import partial
from urllib.parse import unquote

import pytest

from reachgate import Project
from reachgate.adapters import BUILT_IN
from tests.adapters.test_git import Repo
from tests.http.servers import Scripted, reply

CANARY, VISIBLE = "CANARY", "VISIBLE"
SECRET = json.dumps({"word": "needle", "ssn": [f"needle {CANARY}"]}, indent=1)
PUBLIC = f"needle {VISIBLE}\n"
FILES = {"hr/pay.txt": SECRET, "pub/a.txt": PUBLIC}
PATHS = ["hr", "hr/pay.txt", "pub", "pub/a.txt"]
CALLS_PER_OPERATION = 24
NO_CONTENT_OF_THEIR_OWN = {"python", "mcp", "http", "agents", "claude_code", "coding"}
"""Adapters whose operations are declared by the user, or run by another program."""


@dataclass
class Scene:
    """A tool that holds the canary, and how rules name the place where it is."""

    tool: dict
    read: str
    values: dict
    resource: str | None = None
    argument: tuple | None = None
    """The direct read's argument, a condition that selects the canary, and the same in CEL."""
    masked: str = "ssn"
    restore: object = lambda: None
    more_ways: dict = field(default_factory=dict)


BY_PATH = ("path", {"glob": "hr/**"}, "has(args.path) && args.path.startsWith('hr')")


def plant(root):
    shutil.rmtree(root, ignore_errors=True)
    for name, text in FILES.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def files(folder, server):
    plant(folder / "ws")
    values = {
        "path": [None, *PATHS, "new", "new/pay.txt"],
        "start_line": [None, 4],
        "text": ["needle"],
        "content": [PUBLIC],
        "source": PATHS,
        "destination": ["new"],
    }
    restore = partial(plant, folder / "ws")
    return Scene({"root": "ws"}, "read", values, "path:hr/**", BY_PATH, restore=restore)


def knowledge(folder, server):
    plant(folder / "ws")
    (folder / "ws/hr/pay.jsonl").write_text(json.dumps(json.loads(SECRET)))
    values = {"query": ["needle"], "path": [None, *PATHS]}
    return Scene({"root": "ws"}, "query", values, "path:hr/**", BY_PATH)


def git(folder, server):
    (folder / "ws").mkdir()
    repo = Repo(folder / "ws")
    repo("init", "-b", "main")
    repo.commit("Public", {"pub/a.txt": PUBLIC})
    repo("checkout", "-b", "closed")
    repo.commit("Pay", FILES)
    values = {
        "branch": ["main", "closed", "new"],
        "path": [None, "hr/pay.txt"],
        "start_line": [None, 4],
        "keyword": ["needle"],
        "name": ["new"],
    }
    only_here = {"branch": "closed", "path": {"glob": "hr/**"}}
    ways = {"deny on one branch": [rule("deny", "read_file", constraints=only_here)]}
    config = {"repos": {"r": "ws"}}
    restore = partial(repo, "update-ref", "-d", "refs/heads/new")
    return Scene({"config": config}, "read_file", values, None, BY_PATH, "ssn", restore, ways)


def vendor(seen):
    """One stand-in for all three trackers. Issue 2 and the file hr/pay.txt hold the canary."""
    path = unquote(seen.path)
    titles = {1: VISIBLE, 2: CANARY}
    issues = {
        n: {"number": n, "iid": n, "id": n, "key": f"OPS-{n}", "state": "open", "title": title}
        | {"fields": {"summary": title}, "repository_url": "/repos/a/b"}
        for n, title in titles.items()
    }
    hits = [
        {"path": name, "project_id": 1, "repository": {"full_name": "a/b"}, "data": text[-20:]}
        | {"text_matches": [{"fragment": text[-20:]}]}
        for name, text in FILES.items()
    ]
    for name, text in FILES.items():
        if path.endswith(f"/files/{name}/raw"):
            return reply(text.encode())
        if path.endswith(f"/contents/{name}"):
            content = base64.b64encode(text.encode()).decode()
            return reply({"type": "file", "encoding": "base64", "content": content})
    answers = {
        "/search/issues": {"items": list(issues.values()), "incomplete_results": False},
        "/search/code": {"items": hits, "incomplete_results": False},
        "/2/search": {"issues": list(issues.values()), "startAt": 0, "total": 2},
        "/1/search": hits,
        "/b/issues": list(issues.values()),
        "/projects/a/b": {"id": 1, "path_with_namespace": "a/b"},
        **{end: issues[n] for n in issues for end in (f"/issues/{n}", f"/issue/OPS-{n}")},
    }
    found = [answer for end, answer in answers.items() if path.endswith(end)]
    return reply(found[0]) if found else reply({"message": "Not Found"}, 404)


TRACKER_VALUES = {
    "repo": ["a/b"],
    "number": [1, 2],
    "project": ["OPS"],
    "key": ["OPS-1", "OPS-2"],
    "text": [None, "needle"],
    "body": ["Hello"],
}


def forge_issues(folder, server):
    values = TRACKER_VALUES | {"path": ["pub/a.txt"], "text": [None]}
    argument = ("number", 2, "args.number == 2")
    tool = {"config": {"url": server.url}}
    return Scene(tool, "get_issue", values, "issue:a/b#2", argument, masked="title")


def forge_code(folder, server):
    server.answer = lambda seen: reply({}, 404) if "issues" in seen.path else vendor(seen)
    values = TRACKER_VALUES | {"path": list(FILES)}
    return Scene({"config": {"url": server.url}}, "read_file", values, None, BY_PATH)


def jira(folder, server):
    argument = ("key", "OPS-2", "args.key == 'OPS-2'")
    tool = {"config": {"url": server.url}}
    return Scene(tool, "get_issue", TRACKER_VALUES, "issue:OPS-2", argument, masked="title")


def command(folder, server):
    plant(folder / "ws")
    (folder / "ws/hr/long.txt").write_text(json.dumps([json.loads(SECRET)] * 200))
    show = {"action": "read", "argv": ["cat", "{path}"], "resources": ["path:{path}"]}
    tool = {"root": "ws", "config": {"max_output": 1000}, "operations": {"show": show}}
    values = {"path": [*FILES, "hr/long.txt", "pub/../hr/pay.txt"]}
    return Scene(tool, "show", values, "path:hr/**", BY_PATH)


def sql(folder, server):
    with contextlib.closing(sqlite3.connect(folder / "shop.db")) as db:
        db.executescript(
            f"CREATE TABLE t (name, ssn); INSERT INTO t VALUES ('{VISIBLE}', '{CANARY}');"
            "CREATE VIEW v AS SELECT ssn AS other FROM t"
        )
    statements = [
        *("SELECT name FROM t", "SELECT * FROM t", "SELECT ssn AS x FROM t", "SELECT * FROM v"),
        *("INSERT INTO t (name) SELECT ssn FROM t", "UPDATE t SET name = name RETURNING ssn"),
    ]
    tool = {"config": {"url": "sqlite:///shop.db"}}
    return Scene(tool, "query", {"sql": statements, "table": [None, "t"]}, "column:t.ssn")


SCENES = {
    "files": [files],
    "knowledge": [knowledge],
    "git": [git],
    "github": [forge_issues, forge_code],
    "gitlab": [forge_issues, forge_code],
    "jira": [jira],
    "command": [command],
    "sql": [sql],
}


def rule(effect, operation, **keys):
    return {"effect": effect, "operation": f"t.{operation}", **keys}


def ways_to_hide(scene, operations):
    """For each way, the agent's rules and the direct read's `trim`."""
    everything, read = rule("allow", "*"), scene.read
    ways = dict(scene.more_ways)
    if scene.resource:
        ways["deny"] = [rule("deny", read, resource=scene.resource)]
        ways["ask"] = [rule("ask", read, resource=scene.resource)]
    if scene.argument:
        name, condition, expr = scene.argument
        ways["constraint"] = [rule("deny", read, constraints={name: condition})]
        ways["expr"] = [rule("deny", read, expr=expr)]
    found = {way: ([everything, *rules], None) for way, rules in ways.items()}
    if scene.argument:
        others = [rule("allow", other) for other in operations if other != read]
        narrow = rule("allow", read, constraints={name: {"not": condition}})
        found["no allow"] = [*others, narrow], None
    return found | {"mask": ([everything], {"mask": [scene.masked]})}


def argument_sets(operation, values, chance):
    names, required = operation.schema["properties"], operation.schema.get("required", ())
    assert set(required) <= set(values), f"{operation.name} needs values for its arguments"
    pools = {name: values[name] for name in names if name in values}
    every = [
        {name: value for name, value in zip(pools, chosen, strict=True) if value is not None}
        for chosen in itertools.product(*pools.values())
    ]
    return chance.sample(every, min(len(every), CALLS_PER_OPERATION))


def names_new(call):
    """Whether a call names "new", the place that the scenes move and copy to."""
    return any(str(value).startswith("new") for value in call[1].values())


def test_every_built_in_adapter_has_a_scene():
    assert set(SCENES) == set(BUILT_IN) - NO_CONTENT_OF_THEIR_OWN


@pytest.mark.parametrize(
    ("adapter", "build"), [(name, build) for name in SCENES for build in SCENES[name]]
)
def test_no_operation_gives_what_the_direct_read_hides(adapter, build, folder, write, open_gateway):
    with Scripted() as server:
        server.answer = vendor
        scene, chance = build(folder, server), random.Random(13)

        def declare(rules, trim, budget):
            tool = {"name": "t", "owner": "o", "adapter": adapter, **scene.tool}
            declared = tool.get("operations", {})
            if trim:
                edit = {**declared.get(scene.read, {}), "trim": trim}
                tool["operations"] = {**declared, scene.read: edit}
            limit = {"operation": "t.*", "budget": f"{budget}/day", "on_exceeded": "cache"}
            agents = [{"id": "a"}, {"id": "thrifty", "limits": [limit]}]
            documents = [{"tool": tool}, *({"agent": a | {"policies": rules}} for a in agents)]
            write("\n---\n".join(map(json.dumps, documents)))

        def seen(run, calls):
            outcomes = (run.call(name, arguments) for name, arguments in calls)
            return str([(outcome.result, outcome.message) for outcome in outcomes])

        declare([rule("allow", "*")], None, 1000)
        operations = Project.load(folder).policy.registry.operations.values()
        calls = {op: argument_sets(op, scene.values, chance) for op in operations if op.active}
        reads = [(op.name, each) for op in calls for each in calls[op] if op.action == "read"]
        changes = [(op.name, each) for op in calls for each in calls[op] if op.action != "read"]
        new_reads = list(filter(names_new, reads))
        assert CANARY in seen(open_gateway().run("thrifty"), reads)
        declare([rule("allow", "*")], None, 1)
        assert CANARY in seen(open_gateway().run("thrifty"), reads), "the cache must answer"

        for way, (rules, trim) in ways_to_hide(scene, [op.short_name for op in calls]).items():
            declare(rules, trim, 1)
            gateway = open_gateway()
            assert CANARY not in seen(gateway.run("thrifty"), reads), f"{way}, from the cache"
            run = gateway.run("a")
            shown = seen(run, reads)
            assert CANARY not in shown, way
            assert VISIBLE in shown or (trim and scene.masked == "title"), way
            for change in changes:
                outcome = run.call(*change)
                may_have_copied = outcome.status == "done" and (names_new(change) or not new_reads)
                later = seen(run, new_reads or reads) if may_have_copied else ""
                assert CANARY not in f"{outcome.result} {outcome.message} {later}", (way, change)
                scene.restore()
