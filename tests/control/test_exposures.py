"""The flag of `matrix --strict` and the answers of `who-can`, against what real calls do."""

import json
import os

import pytest

from tests.control import canaries
from tests.control.test_who_can import allow, deny

TEXT = {"type": "string"}
FIELDS = {"type": "object", "properties": {"main": TEXT, "cc": TEXT}}
SEND = allow("mail.send")
GUARD = deny("mail.send", when={"seen": ["pii"]})
PII = ["pii"]


def disk(text):
    return {"disk": canaries.TOOLS["disk"] | {"labels": {text: PII}}}


def db(text="column:payroll.salary", **operations):
    return {"db": canaries.TOOLS["db"] | {"labels": {text: PII}, "operations": operations}}


def mail(**properties):
    send = {"action": "write", "parameters": {"properties": properties}}
    return {"mail": {"adapter": "python", "operations": {"send": send}}}


def script(**operation):
    operations = {"run": {"action": "read", "parameters": {"properties": {}}, **operation}}
    return {"py": {"adapter": "python", "root": "work", "operations": operations}}


@pytest.fixture
def start(folder, open_gateway):
    """start(tools, *rules) writes the project with these rules for the agent, and opens a run."""
    canaries.fill(folder)
    (folder / "work/pub").mkdir()
    (folder / "work/pub/link.txt").symlink_to("../docs/a.txt")
    (folder / "work/pub/staff").symlink_to("../docs/hr")
    os.link(folder / "work/secret.txt", folder / "work/pub/hard.txt")
    functions = canaries.FUNCTIONS | {
        "mail.send": lambda **given: "sent",
        "py.run": lambda: (folder / "work/docs/hr/pay.txt").read_text(),
    }

    def start(tools, *rules):
        tools = canaries.TOOLS | mail(to=TEXT) | tools
        documents = [{"tool": {"name": n, "owner": "it", **tool}} for n, tool in tools.items()]
        documents.append({"agent": {"id": "a", "policies": rules}})
        (folder / "reachgate.yaml").write_text("\n---\n".join(map(json.dumps, documents)))
        own = {name: f for name, f in functions.items() if name.partition(".")[0] in tools}
        return open_gateway(functions=own).run("a")

    return start


@pytest.fixture
def flags(cli):
    def flags():
        result = cli("matrix", "--strict", "--json")
        found = json.loads(result.stdout)["exposures"]
        assert result.exit_code == bool(found)
        return found

    return flags


def read(path, tool="disk"):
    return f"{tool}.read", {"path": path}


def sql(text, operation="db.query"):
    return operation, {"sql": text}


LABELLED = [
    (disk("path:pub/link.txt"), "path:docs/**", read("docs/a.txt"), False),
    (disk("path:pub/*.txt"), "path:docs/a.txt", read("docs/a.txt"), False),
    (disk("path:pub"), "path:docs/hr/*", read("docs/hr/pay.txt"), False),
    (disk("path:PUB/Staff/p*"), "path:docs/hr/*", read("docs/hr/pay.txt"), False),
    (disk("path:DOCS/HR/**"), "path:docs/**", read("docs/hr/pay.txt"), False),
    (db("table:PayRoll"), "table:payroll", sql("SELECT salary FROM payroll"), False),
    (db(), "table:payroll", sql("SELECT salary FROM payroll", "db.execute"), False),
    (db(), "table:v", sql("SELECT salary FROM v"), True),
    (db(all={"sql": "SELECT * FROM v"}), "table:v", ("db.all", {}), True),
]


@pytest.mark.parametrize("is_guarded", [False, True])
@pytest.mark.parametrize(("tools", "resource", "call", "possibly"), LABELLED)
def test_a_read_that_labels_the_run_is_flagged_unless_guarded(
    start, flags, tools, resource, call, possibly, is_guarded
):
    guard = deny(["mail.send", "db.execute"], when={"seen": PII})
    run = start(tools, allow(call[0], resource), SEND, *[guard] * is_guarded)

    assert canaries.seen(run.call(*call))
    assert (run.call("mail.send", {"to": "x"}).status == "denied") == is_guarded
    assert [flag["possibly"] for flag in flags()] == [possibly] * (not is_guarded)


@pytest.mark.parametrize(
    ("tools", "rule", "call"),
    [
        ({}, allow("docs.read"), read("hr/pay.txt", "docs")),
        (disk("path:pub/link.txt"), allow("docs.read"), read("a.txt", "docs")),
        (disk("path:secret.txt"), allow("disk.read", "path:pub/*"), read("pub/hard.txt")),
        (script(), allow("py.run"), ("py.run", {})),
        (db() | {"d2": canaries.TOOLS["db"]}, allow("d2.pay"), ("d2.pay", {"id": 1})),
        (
            db("table:none", query={"labels": PII}),
            allow("db.execute", "table:orders"),
            sql("SELECT item FROM orders", "db.execute"),
        ),
    ],
)
def test_a_read_that_escapes_the_label_is_flagged_in_spite_of_a_guard(
    start, flags, tools, rule, call
):
    run = start(tools, rule, SEND, GUARD)

    assert canaries.seen(run.call(*call))
    assert run.call("mail.send", {"to": "x"}).status == "done"
    assert [flag["unlabelled"] for flag in flags()] == [[call[0]]]


@pytest.mark.parametrize(
    ("tools", "rules", "call"),
    [
        ({}, [allow("docs.read", "path:a.txt")], read("hr/pay.txt", "docs")),
        (
            disk("path:DOCS/HR"),
            [allow("disk.read"), deny("disk.read", "path:docs/hr")],
            read("docs/hr/pay.txt"),
        ),
        ({}, [allow("disk.write")], read("docs/hr/pay.txt")),
        (db(), [allow("db.query"), deny("db.*", "column:payroll.salary")], sql("SELECT * FROM v")),
        (db(), [allow("db.query"), deny("db.*", "table:payroll")], sql("SELECT * FROM v")),
    ],
)
def test_data_that_cannot_be_read_is_not_flagged(start, flags, tools, rules, call):
    assert start(tools, *rules, SEND).call(*call).status == "denied"
    assert flags() == []


def test_a_label_on_each_tool_lets_a_guard_clear_the_flag(start, flags):
    docs = canaries.TOOLS["docs"] | {"labels": {"path:hr": PII}}
    run = start({"docs": docs}, allow(["docs.read", "disk.read"]), SEND, GUARD)

    assert canaries.seen(run.call(*read("hr/pay.txt", "docs")))
    assert run.call("mail.send", {"to": "x"}).status == "denied"
    assert flags() == []


@pytest.mark.parametrize(
    ("tools", "constraints", "given", "free"),
    [
        (
            mail(to=FIELDS),
            {"to": {"equals": {"main": "ok"}, "except": ["cc"]}},
            {"to": {"main": "ok", "cc": "x"}},
            ["to.cc"],
        ),
        (
            mail(to=FIELDS),
            {".": {"equals": {"to": {"main": "ok"}}, "except": ["to.cc"]}},
            {"to": {"main": "ok", "cc": "x"}},
            ["to.cc"],
        ),
        (mail(to=FIELDS), {"to": {"equals": {"main": "ok"}}}, {"to": {"main": "x"}}, []),
        (
            mail(to=TEXT, body=FIELDS),
            {"to": "ok"},
            {"to": "ok", "body": {"cc": "x"}},
            ["body.cc", "body.main"],
        ),
        (mail(to=TEXT, body=TEXT), {"to": "ok"}, {"to": "x"}, []),
    ],
)
def test_a_free_field_of_an_object_is_a_destination(start, flags, tools, constraints, given, free):
    run = start(tools, allow("disk.read"), allow("mail.send", constraints=constraints))

    assert (run.call("mail.send", given).status == "done") == bool(free)
    assert [name for flag in flags() for name in flag["arguments"]] == free


def test_who_can_flags_a_view_too(start, report):
    start(db(), allow("db.query", "table:v"), SEND)

    assert [flag["possibly"] for flag in report("who-can", "table:payroll")["exposures"]] == [True]


@pytest.mark.parametrize(
    ("target", "tools", "rules", "call"),
    [
        ("path:pub/*.txt", {}, [allow("disk.read", "path:docs/**")], read("pub/link.txt")),
        ("path:pub", {}, [allow("disk.read", "path:docs/a.txt")], read("pub/link.txt")),
        ("path:pub/*/p*", {}, [allow("docs.read")], read("hr/pay.txt", "docs")),
        ("path:**/link.txt", {}, [allow("docs.read")], read("a.txt", "docs")),
        ("path:work/secret.txt", {}, [allow("disk.read", "path:pub/*")], read("pub/hard.txt")),
        ("path:docs/hr/pay.txt", script(), [allow("py.run")], ("py.run", {})),
        ("path:shop.db", {}, [allow("db.items")], ("db.items", {})),
        (
            "table:main.payroll",
            script(resources=["table:payroll"]),
            [allow("py.run")],
            ("py.run", {}),
        ),
        (
            "column:payroll.salary",
            {},
            [allow("db.execute"), deny("db.*", "column:payroll.salary")],
            sql("DELETE FROM payroll", "db.execute"),
        ),
    ],
)
def test_who_can_lists_a_call_that_reaches_the_target(start, report, target, tools, rules, call):
    run = start(tools, *rules)

    (route,) = report("who-can", target)["routes"]

    assert (route["operation"], run.call(*call).status) == (call[0], "done")
    if example := route["example"]:
        assert run.call(call[0], example["arguments"]).status == "done"
    else:
        assert route["possibly"]
        assert call[0] == "py.run"


@pytest.mark.parametrize(
    ("target", "rule"),
    [
        ("path:docs/a.txt", allow("disk.move")),
        ("path:docs/a.txt", allow("disk.move", "path:docs/*.txt")),
        ("path:**/*.txt", allow("disk.read", "path:docs/hr/**")),
        ("db.query", allow("db.query")),
    ],
)
def test_an_example_really_runs(start, report, target, rule):
    run = start({}, rule)

    (route,) = report("who-can", target)["routes"]

    assert run.call(route["operation"], route["example"]["arguments"]).status == "done"


@pytest.mark.parametrize(
    ("resource", "possibly"), [("path:pub/staff/**", []), ("path:pub/l*", [True])]
)
def test_an_allow_on_links_alone_is_no_proven_route(start, report, resource, possibly):
    run = start({}, allow("disk.read", resource))

    for name in ("pub/staff/pay.txt", "pub/link.txt"):
        assert run.call(*read(name)).status == "denied"
    assert [r["possibly"] for r in report("who-can", "path:**/*.txt")["routes"]] == possibly


@pytest.mark.parametrize("is_flagged", [True, False])
def test_a_guard_on_one_path_leaves_another_open(folder, open_gateway, flags, is_flagged):
    def agent(lends_to, *rules):
        lends = [{"to": lends_to, "operation": ["agents.ask", "crm.put"]}]
        return {"policies": [allow("crm.put"), *rules], "lends": lends}

    guard, ask = deny("crm.put", when={"seen": PII}), allow("agents.ask", "agent:a")
    agents = {
        "a": {"policies": [allow("crm.put")]},
        "near": agent(["top"], ask, guard),
        "other": agent(["top"], ask, *[guard] * (not is_flagged)),
        "top": {"policies": [allow("disk.read"), allow("agents.ask", "agent:near", "agent:other")]},
    }
    agents["top"]["policies"].append(allow("crm.put", constraints={"id": "1"}))
    canaries.fill(folder)
    canaries.loaded(folder, {"tools": canaries.TOOLS, "agents": agents})
    run = canaries.open_run(open_gateway(functions=canaries.FUNCTIONS), ["top", "other", "a"])

    assert run.call("crm.put", {"id": "2"}).status == "done"
    assert [flag["agent_id"] for flag in flags()] == ["top"] * is_flagged
