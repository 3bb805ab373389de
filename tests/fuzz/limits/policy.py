"""The limits of a call's arguments and result, of conditions, and of a project's files."""

import json

from reachgate import Gateway, Misuse, Project, ProjectError
from reachgate.base.masking import Mask
from reachgate.policy.provenance import value_marks
from tests.fuzz.limits.scenarios import MIB, nested, scenario
from tests.fuzz.strategies import decide, project


def answer(loaded, arguments, **run):
    decision = decide(loaded, arguments, **run)
    return f"{decision.reason}: {decision.message}"


def allowing(**constraints):
    return project([{"effect": "allow", "constraints": constraints}])


def loading(folder, text):
    (folder / "reachgate.yaml").write_text(text)
    try:
        Project.load(folder)
    except ProjectError as error:
        return str(error)
    return "loaded"


@scenario("allowed:", "larger than 8 MiB")
def argument_bytes(folder):
    return [answer(project(), {"a": "中" * (8 * MIB // 3 + more)}) for more in (-1, 1)]


@scenario("allowed:", "more than 1,000,000 values", "more than 1,000,000 values")
def argument_values(folder):
    lists = project(parameters={"additionalProperties": {"type": "array"}})
    as_text = json.dumps([0] * 500_000)
    return [
        *(answer(lists, {"a": [0] * count}) for count in (999_999, 1_000_000)),
        answer(lists, {"a": as_text, "b": as_text}),
    ]


@scenario("allowed:", *["more than 100 levels"] * 3)
def argument_levels(folder):
    tree = project(parameters={"properties": {"a": {"$ref": "#"}}, "type": "object"})
    return [
        *(answer(tree, nested(levels, {})) for levels in (99, 100)),
        answer(tree, '{"a":' * MIB),
        answer(tree, nested(60, json.dumps(nested(60, {})))),
    ]


@scenario("opened", "larger than 8 MiB", "opened", "1,000,000 values", "opened", "100 levels")
def requests_and_contexts(folder):
    (folder / "reachgate.yaml").write_text("agent: {id: a}")
    runs = [{"request": "x" * size} for size in (8 * MIB, 32 * MIB)]
    runs += [{"context": {"a": [0] * count}} for count in (999_999, 3_000_000)]
    runs += [{"context": nested(levels)} for levels in (100, 10_000)]
    with Gateway.open(folder) as gateway:
        for run in runs:
            try:
                yield gateway.run("a", **run) and "opened"
            except Misuse as error:
                yield error


@scenario("greater than the maximum", '"a" does not fit', '"a" does not fit', "allowed:", "unique")
def arguments_that_do_not_fit(folder):
    optional = {"anyOf": [{"type": "array", "items": {"maximum": 0}}, {"type": "null"}]}
    lists = project(parameters={"properties": {"a": optional, "b": {"maximum": 0}}})
    kinds = [{"properties": {"a": {"$ref": "#"}, "kind": {"const": kind}}} for kind in "xy"]
    unique = project(parameters={"properties": {"a": {"uniqueItems": True}}})
    return [
        answer(lists, {"a": [1] * 500_000, "b": 1}),
        answer(lists, {"a": [1] * 500_000}),
        answer(project(parameters={"anyOf": kinds}), nested(20, {"kind": "z"})),
        answer(unique, {"a": [10**30 + number for number in range(30_000)]}),
        answer(unique, {"a": [1, 1.0]}),
    ]


@scenario("allowed:", *["at most 10,000 resources"] * 2, "2,000,000 characters")
def resources(folder):
    two, pairs = (project(resources=each) for each in (["r:{a}", "s:{b}"], ["r:{a}/{b}"]))
    names = [f"n{number}" for number in range(5001)]
    return [
        answer(two, {"a": names[1:], "b": names[1:]}),
        answer(two, {"a": names, "b": names[1:]}),
        answer(pairs, {"a": names, "b": names}),
        answer(pairs, {"a": ["x" * 40_000] * 100, "b": ["y" * 40_000] * 100}),
    ]


@scenario("allowed:", "denied_by_rule")
def many_resources_against_many_rules(folder):
    rules = [{"effect": "allow", "resource": f"r:team{n}/*"} for n in range(3000)]
    rules += [{"effect": "deny", "resource": f"r:**/secret{n}"} for n in range(3000)]
    rules += [{"effect": "deny", "resource": [f"r:仓库{n}" for n in range(3000)]}]
    labels = {f"r:team{n}/pay*": "pii" for n in range(3000)}
    loaded = project(rules, tool={"labels": labels}, resources=["r:{a}"])
    names = [f"team{n % 3000}/文件{n}" for n in range(9999)]
    return [answer(loaded, {"a": [*names, last]}) for last in ("team1/a", "team1/SECRET2999")]


@scenario("allowed:")
def a_name_of_combining_marks(folder):
    rules = [{"effect": "allow", "resource": "r:*"}, {"effect": "deny", "resource": "r:x"}]
    return [answer(project(rules, resources=["r:{a}"]), {"a": "a" + "\u0315\u0316" * 900_000})]


@scenario("allowed:", "at most 4096 characters")
def paths(folder):
    loaded = project(folder=folder, tool={"root": "work"}, resources=["path:{a}"])
    deep = [f"{number:04}" + "/é" * 2046 for number in range(75)]
    return [answer(loaded, {"a": names}) for names in (deep, deep[0] + "x")]


@scenario("allowed:", "more than 200,000 files", "more than 200,000 files")
def folders(folder):
    """A folder of 2,000 entries is reached a hundred times."""
    (folder / "work/d").mkdir(parents=True)
    (folder / "work/d/0").touch()
    for number in range(1, 2000):
        (folder / f"work/d/{number}").hardlink_to(folder / "work/d/0")
    rules = [{"effect": "allow"}, {"effect": "deny", "resource": "path:**/secret"}]
    loaded = project(rules, folder, {"root": "work"}, resources=["path:{a}"])
    spellings = [f"{number}/../d" for number in range(10_000)]
    return [
        *(answer(loaded, {"a": names}) for names in (spellings[:100], spellings[:101])),
        answer(loaded, {"a": ["d", *(f"new{number}" for number in range(9999))]}),
    ]


@scenario("allowed:", "no_matching_allow", "no_matching_allow")
def values_from_a_long_request(folder):
    loaded = allowing(a={"from": "request"})
    people = [f"user{number}@corp.example" for number in range(100_000)]
    return [
        answer(loaded, {"a": people[:5000] * 20}, request="，".join(people[:5000])),
        answer(loaded, {"a": people}, request=" ".join(people)),
        answer(loaded, {"a": ["a" * length for length in range(1, 2000)]}, request="a" * 7 * MIB),
    ]


@scenario("allowed:", "denied_by_rule")
def values_looked_up_in_a_run(folder):
    deny = {"effect": "deny", "constraints": {"a": {"from": "t.op"}}}
    loaded = project([{"effect": "allow"}, deny])
    return [answer(loaded, {"a": list(range(count))}) for count in (19_999, 20_000)]


@scenario("gap t.op")
def echoes_in_a_large_result(folder):
    result = ["a" * length for length in range(1, 4000)]
    return [str(set(value_marks("t.op", {None}, {"a": "a" * 100_000}, result)))]


@scenario(*["allowed:"] * 2, "no_matching_allow")
def text_with_many_links(folder):
    loaded = allowing(a={"links": {"url_host": "corp.example"}})
    links = [f"https://corp.example/{number}" for number in range(100_000)]
    texts = " ".join(links), ")".join(links), "www.(a:" * 300_000
    return [answer(loaded, {"a": text}) for text in texts]


@scenario("allowed:")
def a_long_list_against_a_long_context(folder):
    ids = list(range(100_000))
    return [answer(allowing(a={"context": "ids"}), {"a": ids}, context={"ids": ids})]


@scenario("allowed:", "no_matching_allow", "loaded", "at most 4,000 characters")
def expressions(folder):
    loaded = project([{"effect": "allow", "expr": "size(args.a.filter(x, x > 0)) > 0"}])
    text = """
    tool: {name: t, owner: o, adapter: python, operations: {op: {action: read}}}
    agent: {id: a, policies: [{effect: allow, operation: t.op, expr: %s1 > 0}]}
    """
    return [
        *(answer(loaded, {"a": [1] * count, "others": [1] * 9999}) for count in (1998, 1999)),
        *(loading(folder, text % ("1+" * count)) for count in (1997, 50_000)),
    ]


@scenario("{'***'}", "allowed:", "at most 256 secret values")
def secrets(folder):
    keys = [f"secret-{number}-key" for number in range(257)]
    result = Mask(keys)([*keys, *(f"row {number}" for number in range(150_000))])
    loaded = project(secret="a")
    return [str(set(result[:257])), *(answer(loaded, {"a": each}) for each in (keys[1:], keys))]


GIVING = """
tool:
  name: t
  owner: o
  adapter: python
  operations: {op: {action: read, secret: a, parameters: {properties: {a: {}, size: {}}}}}
agent: {id: a, policies: [{effect: allow, operation: t.op}]}
"""


@scenario("done", "larger than 32 MiB", "done", "nested too deeply", "done Masked: ***")
def results(folder):
    given = ["x" * (32 * MIB - 2), "x" * 32 * MIB, nested(200), nested(202), "y" * 2 * MIB]
    (folder / "reachgate.yaml").write_text(GIVING)
    with Gateway.open(folder, functions={"t.op": lambda a, size: given[size]}) as gateway:
        secrets = ["hunter2"] * 4 + given[4:]
        run = gateway.run("a")
        outcomes = (run.call("t.op", {"a": a, "size": size}) for size, a in enumerate(secrets))
        return [f"{o.status} {o.message or str(o.result)[:9]}" for o in outcomes]


@scenario("loaded", "larger than 32 MiB", "loaded", *["more than 100 levels"] * 2)
def yaml_files(folder):
    texts = [f"x-a: {'x' * (32 * MIB - 5 + more)}" for more in (0, 1)]
    texts += [f"x-a: {'[' * levels}{']' * levels}" for levels in (99, 100, 4 * MIB)]
    return [loading(folder, text) for text in texts]


@scenario("loaded", "1,000,000 values", "loaded", "128 MiB")
def yaml_aliases(folder):
    anchors = [(f"[{'0,' * 999}]", 1000), ("x" * MIB, 128)]
    return [
        loading(folder, f"x-a: &a {anchor}\nx-b: [{'*a,' * (maximum + more)}]")
        for anchor, maximum in anchors
        for more in (0, 1)
    ]


@scenario("is not a registered operation")
def a_large_project_with_a_mistake_in_every_rule(folder):
    operations = {
        f"op{n}": {"action": "read", "parameters": {"type": "object"}} for n in range(400)
    }
    rules = [{"effect": "deny", "operation": f"t.po{n}"} for n in range(10_000)]
    tool = {"name": "t", "owner": "o", "adapter": "python", "operations": operations}
    return [loading(folder, json.dumps({"tool": tool, "agent": {"id": "a", "policies": rules}}))]
