"""`who-can` on files, tables and routes through other agents."""

import json

import pytest

from tests.control import canaries

ASK = {"effect": "allow", "operation": "agents.ask"}


def allow(operation, *resources, effect="allow", **more):
    return {"effect": effect, "operation": operation, **more} | (
        {"resource": list(resources)} if resources else {}
    )


def deny(operation, *resources, **more):
    return allow(operation, *resources, effect="deny", **more)


@pytest.fixture
def declare(folder):
    """declare(a=[rules], …) writes the canaries' project with these agents."""
    canaries.fill(folder)

    def declare(lends=(), tools=None, **rules):
        agents = {id: {"policies": list(own)} for id, own in rules.items()}
        agents["a"]["lends"] = list(lends)
        canaries.loaded(folder, {"tools": canaries.TOOLS | (tools or {}), "agents": agents})
        assert [agent["policies"] for agent in agents.values()] == list(rules.values())

    return declare


@pytest.fixture
def who(report):
    """who(target) is each agent and operation. Every route must have an example."""

    def who(target):
        routes = report("who-can", target)["routes"]
        assert [route for route in routes if route["possibly"] or not route["example"]] == []
        return {f"{route['agent_id']} {route['operation']}" for route in routes}

    return who


@pytest.mark.parametrize("written", ["path:top.txt", "path:./top.txt", "path:*.txt"])
def test_a_path_is_found_however_it_is_spelt(declare, who, folder, written):
    declare(a=[allow("disk.read", written)], b=[allow("disk.read"), deny("disk.read", written)])

    for name in (
        "top.txt",
        "./top.txt",
        "docs/../top.txt",
        "work/top.txt",
        folder / "work/top.txt",
    ):
        assert who(f"path:{name}") == {"a disk.read"}


def test_a_file_is_found_under_each_root_and_each_link(declare, who):
    declare(
        a=[allow("disk.read", "path:docs/**")],
        b=[allow("docs.read", "path:a.txt")],
        c=[allow("disk.read"), deny("disk.read", "path:alias.txt", "path:docs/hr")],
    )

    for name in ("docs/a.txt", "a.txt", "alias.txt"):
        assert who(f"path:{name}") == {"a disk.read", "b docs.read"}
    for name in ("docs/hr", "hr/**", "docs/hr/*.txt"):
        assert who(f"path:{name}") == {"a disk.read"}
    assert who("path:reachgate.yaml") == set()


def test_a_listing_reaches_only_what_it_would_show(declare, who):
    lists = allow(["disk.list", "disk.search"], "path:.")
    declare(
        a=[allow("disk.*", action="read"), deny("disk.read", "path:top.txt")],
        b=[lists, allow("disk.read", "path:docs/**")],
        c=[lists, allow("disk.read")],
    )

    assert who("path:top.txt") == {"c disk.read", "c disk.list", "c disk.search"}


def test_a_program_reaches_the_files_that_it_is_given(declare, who):
    shell = {"sh": {"adapter": "command", "root": "work", "config": {"sandbox": False}}}
    cat = allow("sh.exec", "program:cat")
    declare(tools=shell, a=[cat], b=[cat, deny(["sh.*", "disk.*"], "path:top.txt")])

    assert who("path:top.txt") == {"a sh.exec"}


def test_tables_and_columns(declare, who):
    declare(
        a=[allow("db.query", "table:payroll")],
        b=[allow("db.query"), deny("db.query", "column:*.salary")],
        c=[allow(["db.pay", "db.items"])],
        d=[allow("db.pay", "staff:1"), deny("db.pay", "table:payroll")],
    )

    for name in ("payroll", "main.payroll", "PayRoll"):
        assert who(f"table:{name}") == {"a db.query", "b db.query", "c db.pay"}
        assert who(f"column:{name}.salary") == {"a db.query", "c db.pay"}
    assert who("column:payroll.name") == {"a db.query", "b db.query"}
    assert who("table:orders") == {"b db.query", "c db.items"}
    assert who("table:nowhere") == {"b db.query"}
    assert who("staff:1") == {"c db.pay"}


def test_what_only_the_catalog_knows_is_possible(declare, report, cli):
    declare(a=[allow("db.query", "table:v")], b=[allow("db.query"), deny("db.*", "table:payroll")])

    found = report("who-can", "table:payroll")

    assert found["routes"] == []
    assert [(r["agent_id"], r["possibly"]) for r in found["through_catalog"]] == [("a", True)]
    assert "Possibly through a view" in cli("who-can", "table:payroll").stdout


def test_a_deny_holds_for_other_spellings_of_an_id(declare, who):
    declare(a=[allow("crm.get"), deny("crm.get", "rec:2")], b=[allow("crm.get", "rec:02")])

    assert who("rec:2") == who("rec:02") == {"b crm.get"}


@pytest.mark.parametrize(
    ("asker", "access"),
    [
        ([ASK, allow("crm.get")], "allow"),
        ([ASK, allow("crm.get", effect="ask")], "ask"),
        ([ASK | {"effect": "ask"}, allow("crm.get")], "ask"),
        ([ASK, allow("crm.get", "rec:1")], "some"),
    ],
)
@pytest.mark.parametrize("lends", [[], [{"to": ["b"], "operation": "crm.put"}]])
def test_an_indirect_route_has_the_askers_access(declare, report, asker, access, lends):
    declare(lends, a=[allow("crm.*")], b=asker)

    (route,) = [r for r in report("who-can", "crm.get")["routes"] if r["path"] == ["b", "a"]]

    assert route["access"] == access
    assert route["example"]["verdict"] == ("ask" if access == "ask" else "allow")


@pytest.mark.parametrize(
    ("resource", "call"),
    [
        ("column:payroll.salary", ("db.query", {"sql": "SELECT salary FROM payroll"})),
        ("path:alias.txt", ("disk.read", {"path": "docs/a.txt"})),
    ],
)
def test_lending_does_not_skip_the_askers_ask_on_a_part(
    declare, report, open_gateway, resource, call
):
    lends = [{"to": ["b"], "operation": call[0]}]
    declare(lends, a=[allow(call[0])], b=[ASK, allow(call[0], resource, effect="ask")])

    run = canaries.open_run(open_gateway(functions=canaries.FUNCTIONS), ["b", "a"])

    assert run.call(*call).status == "pending"
    routes = report("who-can", resource)["routes"]
    assert [r["access"] for r in routes if r["path"] == ["b", "a"]] == ["ask"]


def test_an_example_brings_the_run_that_it_needs(declare, report, cli):
    when = {"after": [{"operation": "crm.get", "same": ["id"]}], "context": {"tier": ["gold"]}}
    constraints = {"n": {"min": 5, "from": ["request"]}, "id": {"regex": "[a-c]{2}-\\d"}}
    declare(
        a=[allow("crm.get"), allow("crm.put", when=when, constraints=constraints)],
        b=[allow("crm.put", when={"seen": ["pii"]})],
    )

    sure, unsure = report("who-can", "crm.put")["routes"]

    example = sure["example"]
    assert example["arguments"] == {"id": "aa-0", "n": 5}
    assert (example["context"], example["request"]) == ({"tier": "gold"}, "Use 5")
    assert example["earlier"] == [{"operation": "crm.get", "arguments": {"id": "aa-0"}}]
    assert (unsure["example"], unsure["possibly"]) == (None, True)
    said = cli("who-can", "crm.put").stdout
    assert 'a: crm.put {id: "aa-0", n: 5} (with the request "Use 5"' in said
    assert "possibly some" in said


@pytest.mark.parametrize("target", ["path:a\\b", "path：a", "rec:", "path:" + "a" * 5000 + "/*"])
def test_an_odd_target_gets_an_answer_or_an_error(declare, cli, target):
    declare(a=[allow("disk.read", "path:docs/**")])

    result = cli("who-can", target, "--json")

    assert result.stderr or all(route["possibly"] for route in json.loads(result.stdout)["routes"])


@pytest.mark.parametrize(("limit", "possibly"), [(200, False), (1, True)])
def test_an_asker_that_cannot_use_the_shortest_path_is_listed(
    folder, report, open_gateway, monkeypatch, limit, possibly
):
    def agent(asks, lends_to, *more):
        rules = [allow("crm.get"), allow("agents.ask", *(f"agent:{id}" for id in asks)), *more]
        return {"policies": rules, "lends": [{"to": lends_to, "operation": "agents.ask"}]}

    agents = {
        "a": {"policies": [allow("crm.get")]},
        "near": agent(["a"], ["hub"]),
        "other": agent(["a"], ["hub"]),
        "hub": agent(["near", "other"], ["top"]),
        "top": agent(["hub"], ["a"], deny("agents.ask", "agent:near")),
    }
    canaries.fill(folder)
    canaries.loaded(folder, {"tools": canaries.TOOLS, "agents": agents})
    monkeypatch.setattr("reachgate.control.reach._MAX_PATHS", limit)
    gateway = open_gateway(functions=canaries.FUNCTIONS)

    assert canaries.open_run(gateway, ["top", "hub", "near", "a"]) is None
    run = canaries.open_run(gateway, ["top", "hub", "other", "a"])
    assert run.call("crm.get", {"id": "1"}).status == "done"
    routes = report("who-can", "crm.get")["routes"]
    (route,) = [r for r in routes if (r["agent_id"], r["path"][-1]) == ("top", "a")]
    assert (route["possibly"], "near" in route["path"]) == (possibly, possibly)
