"""Odd inputs that each once got a wrong answer, with the right one."""

import base64
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest
from pydantic import Field

from reachgate import Misuse, Project, ProjectError
from reachgate.adapters.python import PythonAdapter
from reachgate.base.masking import Mask
from reachgate.base.units import parse_deadline, parse_duration, parse_timestamp
from reachgate.policy.provenance import value_marks
from reachgate.policy.rules.addresses import email_domain
from reachgate.policy.rules.links import links
from reachgate.project.loading import read_settings
from tests.fuzz.strategies import decide, project


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("[a](https://a.example/)https://b.example", ["https://a.example/", "https://b.example"]),
        ("https://a.example/x,www.b.example", ["https://a.example/x", "https://www.b.example"]),
        ("![a](//b.example/?d=1)", ["https://b.example/?d=1"]),
        ("[a]: //b.example", ["https://b.example"]),
        ('<img src="//b.example/x">', ["https://b.example/x"]),
        ("https://a.example/?to=https://b.example", ["https://a.example/?to=https://b.example"]),
        ("(https://a.example/Go_(game),x)", ["https://a.example/Go_(game),x"]),
        ("half = n //2  // a comment", []),
    ],
)
def test_links_are_found_where_a_page_would_find_them(text, found):
    assert list(links(text)) == found


def test_an_address_with_an_encoded_word_has_no_known_domain():
    assert email_domain("=?utf-8?q?a=40other.example=3e?=@corp.example") is None


@pytest.mark.parametrize(
    ("expr", "a", "verdict"),
    [
        ("size(args.a) == 2 && args.a.size() == 2", "中文", "allow"),
        ("size(args.a) == 1 && args.a[0] == 'size(x)'", ["size(x)"], "allow"),
        ("args.a == context.id", 10**30, "deny"),
        ("args.a == 18446744073709551615u", 2**64 - 1, "allow"),
        ("args.a.b != 'admin'", {"b": None}, "deny"),
        ("args.all(name, name != 'other')", 1, "deny"),
        ("now.getHours() == 2", 1, "allow"),
    ],
)
@pytest.mark.parametrize("zone", [None, ZoneInfo("Asia/Shanghai")])
def test_expressions(expr, a, verdict, zone):
    at = datetime(2027, 1, 4, 10 if zone else 2, tzinfo=zone)
    context = {"id": 10**30 + 1} if "context" in expr else {}
    loaded = project([{"effect": "allow", "expr": expr}])
    assert decide(loaded, {"a": a, "other": 1}, at=at, context=context).verdict == verdict


def test_the_context_of_a_decision_is_read_as_that_of_a_run():
    loaded = project([{"effect": "allow", "constraints": {"a": {"context": "orders[].id"}}}])
    context = {"orders": ({"id": 1}, {}, {"id": Decimal("2.5")})}
    verdicts = [decide(loaded, {"a": a}, context=context).verdict for a in (1, 2.5, 3)]
    assert verdicts == ["allow", "allow", "deny"]
    with pytest.raises(Misuse, match="not JSON"):
        decide(loaded, {}, context={"orders": object()})


@pytest.mark.parametrize(
    ("folder_name", "verdict"),
    [("a", "deny"), ("a/secret/x", "deny"), ("a/open", "allow"), ("ab", "allow")],
)
def test_a_deny_fires_on_a_subtree_that_cannot_be_looked_into(folder_name, verdict):
    rules = [{"effect": "allow"}, {"effect": "deny", "resource": "bucket:a/secret/**"}]
    loaded = project(rules, resources="bucket:{a}/**")
    assert decide(loaded, {"a": folder_name}).verdict == verdict


def test_a_piece_of_a_path_cannot_start_again_from_the_top(folder):
    loaded = project(folder=folder, tool={"root": "work"}, resources="path:{a}/{b}")
    assert decide(loaded, {"a": str(folder / "work"), "b": "x/y"}).verdict == "allow"
    assert "cannot start with /" in decide(loaded, {"a": "docs", "b": "/x/y"}).message


def test_a_schema_that_refers_to_itself():
    tree = {"a": {"$ref": "#", "default": {}}, "b": {"$ref": "#"}}
    lists = {"type": ["array", "object"], "items": {"$ref": "#/properties/c"}}
    loaded = project(parameters={"type": "object", "properties": {**tree, "c": lists}})
    assert decide(loaded, {}).arguments == {"a": {}}
    assert decide(loaded, {"c": 5}).reason == "invalid_arguments"
    shape = loaded.policy.registry.find("t.op").parameters.shape.field("a")
    assert shape.field("b").field("a") is shape


def test_a_url_within_a_url_is_still_said_or_echoed():
    url = "https://a.example/?to=https://b.example"
    loaded = project([{"effect": "allow", "constraints": {"a": {"from": "request"}}}])
    assert decide(loaded, {"a": url}, request=f"Open {url} now").verdict == "allow"
    assert not list(value_marks("t.op", {None}, {"q": f"find {url}"}, [url]))


def test_secrets_that_overlap_or_lie_within_base64_are_hidden_whole():
    assert Mask(["abcdefgh12", "gh12345678"]).text("<abcdefgh12345678>") == "<***>"
    for user in ("a", "al", "ali"):
        header = base64.b64encode(f"{user}:correct-horse-battery!".encode()).decode()
        assert len(Mask(["correct-horse-battery"]).text(header)) <= 13 < len(header)


TOOL = """
tool:
  name: t
  owner: o
  adapter: python
  %s
  operations:
    op: {action: write, %s parameters: {properties: {a: {}}}}
agent:
  id: a
  policies: [{effect: allow, operation: t.op, %s}]
  limits: [{budget: 5/run, sum: args.a}]
"""


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (("", "", "constraints: {a: {context: a..b}}"), "does not name an argument"),
        (("", "", "expr: 'args[\"\"] == 1'"), "has no argument"),
        (("", "parameter_aliases: {b: 'a]'},", ""), "has no argument"),
        (("root: ~nobody-here/x", "resources: 'path:{a}',", ""), "names no folder"),
        (("", "", f"constraints: {{a: {{glob: '{'?' * 200_000}'}}}}"), "too long for a pattern"),
        (('config: {module: "a\\0.py"}', "", ""), "cannot be used"),
    ],
    ids=range(6),
)
def test_a_mistake_is_a_problem_with_a_place(folder, write, mistake, message):
    write(TOOL % mistake)
    with pytest.raises(ProjectError, match=rf"reachgate.yaml:\d+:\d+: .*{message}"):
        Project.load(folder)


def test_a_file_that_cannot_be_read_may_hold_the_settings(folder, write):
    write("", "tools/b.yaml").with_name("a.yaml").symlink_to("gone")
    write("")
    with pytest.raises(ProjectError, match=r"a\.yaml:1:1: Cannot read"):
        read_settings(folder)


def test_an_empty_list_is_no_amount(folder, write):
    write(TOOL % ("", "", ""))
    reasons = [decide(Project.load(folder), {"a": a}).reason for a in ([], [0], [3, 3])]
    assert reasons == ["invalid_arguments", "allowed", "budget_exhausted"]


def test_a_fault_in_an_adapter_s_check_is_a_recorded_refusal(open_gateway, monkeypatch, cli):
    monkeypatch.setattr(PythonAdapter, "vet", lambda *_: {}["hunter2"])
    outcome = open_gateway(TOOL % ("", "", "")).run("a").call("t.op", {"a": 1})
    assert outcome.reason == "invalid_arguments"
    assert outcome.message.endswith("could not be checked (KeyError).")
    assert outcome.request_id in cli("trace", "--json").stdout


def test_a_field_as_a_default_describes_its_argument(open_gateway):
    def op(a: int = Field(le=3), top: int = Field(7), tags: list = Field(default_factory=list)):  # noqa: B008
        return [a, top, tags]

    text = (TOOL % ("", "", "")).replace("parameters: {properties: {a: {}}}", "")
    run = open_gateway(text, functions={"t.op": op}).run("a")
    assert run.call("t.op", {"a": 1}).result == [1, 7, []]
    assert "greater than the maximum" in run.call("t.op", {"a": 4}).message
    assert '"a" is required' in run.call("t.op", {}).message


@pytest.mark.databases()
def test_a_limit_is_kept_for_each_long_entry_of_the_context(open_gateway, clock):
    text = (TOOL % ("", "", "")).replace("5/run", "5/month, per: context.id")
    gateway = open_gateway(text, functions={"t.op": lambda a: a}, clock=clock)
    long = "".join(map(chr, range(0x4E00, 0x6000)))
    runs = [gateway.run("a", context={"id": long + end}) for end in "aba"]
    reasons = [run.call("t.op", {"a": 3}).reason for run in runs]
    assert reasons == ["allowed", "allowed", "budget_exhausted"]


def test_an_ask_is_not_compared_with_an_allow_for_another_action(folder, write):
    write("""
        tool: {name: files, owner: o, adapter: files, root: work}
        agent:
          id: a
          policies:
            - {effect: allow, operation: files.*, action: read, resource: "path:docs/**"}
            - {effect: ask, operation: files.write, resource: "path:docs/**"}
    """)
    assert Project.load(folder).warnings == []


@pytest.mark.parametrize("text", ["2027-01-04", "2027/1/4", "2027/01/04", "2027年1月4日"])
def test_a_date_with_its_year_first(text):
    assert parse_deadline(text, UTC) == datetime(2027, 1, 4, 23, 59, 59, 999999, UTC)
    assert parse_deadline(f"{text} 10:00", UTC) == datetime(2027, 1, 4, 10, tzinfo=UTC)


@pytest.mark.parametrize("name", ["secret/a／b", "SECRET/℀", "straße", "stra e "])
def test_folding_hides_no_name_from_a_deny(name):
    others = [f"r:other{number}" for number in range(10)]
    rules = [{"effect": "deny", "resource": ["r:secret/*", "r:stra?e", *others]}]
    loaded = project([{"effect": "allow"}, *rules], resources="r:{a}")
    assert decide(loaded, {"a": name}).reason == "denied_by_rule"


def test_an_operation_that_no_allow_can_select_is_not_offered(open_gateway):
    run = open_gateway("""
        tool: {name: files, owner: o, adapter: files, root: work}
        agent: {id: a, policies: [{effect: allow, operation: files.*, action: read}]}
    """).run("a")
    assert {offer.name for offer in run.offers()} == {"files.read", "files.list", "files.search"}
    assert run.call("files.write", {}).reason == "no_matching_allow"


def test_a_star_in_the_plain_value_of_a_deny_fails_to_load(folder, write):
    write((TOOL % ("", "", "constraints: {a: 'hr*'}")).replace("allow", "deny"))
    with pytest.raises(ProjectError, match=r'glob: "hr\*"'):
        Project.load(folder)


def test_a_full_width_colon_in_the_only_line_under_a_key_is_named(folder, write):
    write("agent:\n  id：a\n")
    with pytest.raises(ProjectError, match="full-width colon"):
        Project.load(folder)


def test_a_misspelt_function_is_named(open_gateway):
    run = open_gateway(TOOL % ("", "", ""), functions={"t.opp": print}).run("a")
    assert 'but one for "t.opp"' in run.call("t.op", {"a": 1}).message


@pytest.mark.parametrize(
    ("context", "said"), [({"id": "07"}, "is text, not a number"), ({}, "This run has no id")]
)
def test_a_refusal_says_why_the_context_cannot_be_compared(context, said):
    loaded = project([{"effect": "allow", "constraints": {"a": {"context": "id"}}}])
    assert said in decide(loaded, {"a": 7}, context=context).message


def test_python_s_own_dates_spans_and_ids_are_taken():
    arguments = decide(project(), {"a": date(2027, 1, 4), "b": UUID(int=0)}).arguments
    assert arguments == {"a": "2027-01-04", "b": "00000000-0000-0000-0000-000000000000"}
    assert parse_duration(timedelta(hours=2)) == 7200


@pytest.mark.parametrize(("end", "verdict"), [("文档", "allow"), ("文", "deny")])
def test_a_link_in_chinese_does_not_vouch_for_a_shorter_one(end, verdict):
    loaded = project([{"effect": "allow", "constraints": {"a": {"links": {"from": "request"}}}}])
    arguments, request = {"a": f"见https://a.example/{end}"}, "请看https://a.example/文档。"
    assert decide(loaded, arguments, request=request).verdict == verdict


@pytest.mark.parametrize(
    ("text", "verdict"), [("0001-01-01", "allow"), ("9999-12-31T23:59", "deny")]
)
def test_a_decision_at_either_end_of_the_calendar(text, verdict):
    loaded = project([{"effect": "allow", "when": {"hours": "00:00-24:00", "until": "2027-01-31"}}])
    for zone in ("Asia/Shanghai", "America/New_York"):
        assert decide(loaded, {}, at=parse_timestamp(text, ZoneInfo(zone))).verdict == verdict


def test_a_closed_run_is_not_called_suspended(open_gateway):
    gateway = open_gateway(TOOL % ("", "", ""), functions={"t.op": lambda a: a})
    run = gateway.run("a")
    run.call("t.op", {"a": 1})
    gateway.close_run(run.id)
    assert "this run is closed" in run.call("t.op", {"a": 1}).message


def test_a_fault_deep_in_a_small_argument_is_explained():
    schema, arguments = {"$ref": "#/$defs/small"}, 9
    for _ in range(12):
        schema, arguments = {"properties": {"a": schema}}, {"a": arguments}
    loaded = project(parameters={**schema, "$defs": {"small": {"maximum": 5}}})
    assert "9 is greater than the maximum of 5" in decide(loaded, arguments).message
