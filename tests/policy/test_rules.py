import pytest

from reachgate.policy.declarations.tools import ToolSpec
from reachgate.policy.operations import Registry

REPO = {"resources": ["repo:{repo}"]}
ALLOW = {"effect": "allow"}


@pytest.mark.parametrize(
    "name", ["payroll", "PayRoll", "ｐａｙｒｏｌｌ", "payroll ", "x/../payroll"]
)
def test_a_deny_does_not_miss_another_spelling(decide, name):
    rules = [ALLOW, {"effect": "deny", "resource": "repo:payroll"}]
    assert decide(rules, {"repo": name}, operation=REPO).reason == "denied_by_rule"


def test_an_allow_takes_either_unicode_form_but_no_other_case(decide):
    rules = [{**ALLOW, "resource": "repo:café"}]
    assert decide(rules, {"repo": "cafe\u0301"}, operation=REPO).verdict == "allow"
    assert decide(rules, {"repo": "Café"}, operation=REPO).verdict == "deny"


def test_an_unnamed_resource_fires_a_named_deny_and_meets_no_named_allow(decide):
    unnamed = {"resources": ["repo"]}
    deny = [ALLOW, {"effect": "deny", "resource": "repo:payroll"}]
    assert decide(deny, {}, operation=unnamed).reason == "denied_by_rule"
    assert decide([{**ALLOW, "resource": "repo:*"}], {}, operation=unnamed).verdict == "deny"


def test_a_template_makes_one_resource_for_each_combination(decide):
    operation = {"resources": ["repo:{org}/{repo}"]}
    rules = [{**ALLOW, "resource": "repo:acme/*"}]
    assert decide(rules, {"org": "acme", "repo": ["a", 7]}, operation=operation).verdict == "allow"
    refusal = decide(rules, {"org": ["acme", "b"], "repo": "a"}, operation=operation)
    assert str(refusal.resource) == "repo:b/a"


@pytest.mark.parametrize(
    "repo", [None, "", [], [None], True, {"a": 1}, list(range(10_001))], ids=range(7)
)
def test_a_resource_needs_its_name(decide, repo):
    assert decide([ALLOW], {"repo": repo}, operation=REPO).reason == "invalid_arguments"


def test_an_owners_ask_holds_what_is_allowed_and_opens_nothing(decide):
    operation = {"policies": [{"effect": "ask", "constraints": {"n": {"min": 10}}}]}
    rules = [{**ALLOW, "constraints": {"n": {"max": 20}}}]
    verdicts = [decide(rules, {"n": n}, operation=operation).verdict for n in (5, 15, 25)]
    assert verdicts == ["allow", "ask", "deny"]
    assert decide([], {"n": 15}, operation=operation).reason == "no_matching_allow"


def test_an_owners_deny_binds_every_agent(decide):
    operation = {"policies": [{"effect": "deny", "constraints": {"n": 1}, "hint": "Not one."}]}
    decision = decide([ALLOW], {"n": 1}, operation=operation)
    assert (decision.reason, decision.rule) == ("denied_by_rule", "t.op#1")
    assert decision.message.endswith("Not one.")


def test_otherwise_ask_does_not_stand_in_for_when(decide):
    rule = {**ALLOW, "constraints": {"n": 1}, "when": {"context": {"on": True}}, "otherwise": "ask"}
    assert decide([rule], {"n": 2}, context={"on": True}).verdict == "ask"
    assert decide([rule], {"n": 2}, context={"on": False}).verdict == "deny"


@pytest.mark.parametrize("arguments", [{}, {"hidden_name": "x"}, {"hiden_name": 1}])
def test_an_agent_with_no_way_in_learns_nothing_of_the_schema(decide, arguments):
    schema = {"required": ["hidden_name"], "properties": {"hidden_name": {"type": "string"}}}
    for rules in ([], [{"effect": "deny", "constraints": {"hidden_name": "x"}}]):
        decision = decide(rules, arguments, operation={"parameters": schema})
        assert decision.reason in ("no_matching_allow", "denied_by_rule")
        assert "hidden" not in decision.message


def test_names_for_models_are_short_plain_and_distinct():
    names = ["a.b", "a__b", "查询", "搜索", "x" * 70 + "1", "x" * 70 + "2", "plain.name"]
    operations = {name: {"action": "read"} for name in names}
    registry = Registry([ToolSpec(name="t", owner="o", adapter="python", operations=operations)])
    wire = {operation.wire_name: operation for operation in registry.operations.values()}
    assert len(wire) == len(names)
    assert "t__plain__name" in wire
    for name, operation in wire.items():
        assert len(name) <= 64
        assert name.isascii()
        assert registry.find(name) is registry.find(operation.name) is operation


@pytest.mark.parametrize(
    ("pattern", "path", "fires"),
    [
        ("private", "private/deep/a.txt", True),
        ("./a/private", "a/private/a.txt", True),
        ("**/.ssh", "home/.ssh/id", True),
        ("secret*", "secrets/a.txt", True),
        ("private", "private.txt", False),
        ("private", "privates/a.txt", False),
        ("docs/*", "docs/a/b.txt", False),
        (".", "a.txt", False),
    ],
)
def test_a_deny_or_an_ask_on_a_folder_s_name_covers_what_it_holds(decide, pattern, path, fires):
    def verdict(*rules):
        return decide(rules, {"path": path}, operation={"resources": ["path:{path}"]}).verdict

    for effect in "deny", "ask":
        found = verdict({"effect": "allow"}, {"effect": effect, "resource": f"path:{pattern}"})
        assert found == (effect if fires else "allow")
    assert verdict({"effect": "allow", "resource": f"path:{pattern}"}) == "deny"
