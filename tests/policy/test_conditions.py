from datetime import UTC, datetime

import pytest

ABSENT = ...
CORP_MAIL = {"email_domain": ["corp.example"]}
CORP_WEB = {"url_host": ["*.corp.example"]}


@pytest.mark.parametrize(
    ("condition", "value", "expected"),
    [
        ("main", "main", True),
        ("main", "ai", False),
        ("main", 5, None),
        (["main", "release"], "release", True),
        ({"in": [1, 2]}, 2.0, True),
        (1, True, None),
        (True, 1, None),
        ({"in": [{"a": 1}]}, {"a": True}, False),
        ({"min": 1, "max": 100}, 100, True),
        ({"min": 1, "max": 100}, 100.01, False),
        ({"min": 0}, False, None),
        ({"max": 5}, "3", None),
        ({"regex": ".*密码.*"}, "你好\n我的密码", None),
        ({"not": {"regex": ".*密码.*"}}, "你好\n我的密码", None),
        ({"regex": ".*密码.*"}, "你好\n再见", False),
        ({"regex": "(?s).*密码.*"}, "你好\n我的密码", True),
        ({"regex": r"[a-z\n]+"}, "a\nb", True),
        ({"glob": "**密码**"}, "账号/\n密码", True),
        ({"glob": "feature/*"}, "feature/x", True),
        ({"glob": "feature/*"}, "feature/x/y", False),
        ({"glob": "docs/**"}, "docs", True),
        ({"glob": "docs/**"}, "docs/.a/b\nc", True),
        ({"glob": "docs/**"}, "docs2", False),
        ({"glob": "docs/**"}, "docs/../secret", None),
        ({"glob": "**/*.md"}, "a.md", True),
        ({"glob": "a/**/b"}, "a/b", True),
        ({"glob": "报告?[1].*"}, "报告一[1].txt", True),
        ({"regex": "[A-Z]+-[0-9]+"}, "AB-1", True),
        ({"regex": "[A-Z]+-[0-9]+"}, "AB-1\n", False),
        ({"regex": "a|b"}, "ab", False),
        ({"regex": "(a+)+$"}, "a" * 100_000 + "!", False),
        ({"regex": ".{2}"}, "并发", True),
        ({"max_length": 2}, "并发", True),
        ({"max_length": 2}, "abc", False),
        ({"max_items": 2}, ["a", "b"], True),
        ({"max_items": 2}, ["a", "b", "c"], False),
        ({"max_items": 2}, "a", None),
        ({"not": {"max_items": 1}}, ["a", "b"], True),
        ({"not": "main"}, "dev", True),
        ({"not": "main"}, 5, None),
        ({"not": "main"}, ABSENT, None),
        ("main", None, None),
        ("main", [], None),
        ({"in": ["main"], "if_absent": True}, ABSENT, True),
        ({"in": ["main"], "if_absent": False}, [], False),
        ({"absent": True}, ABSENT, True),
        ({"absent": True}, "x", False),
        ({"min": 1, "glob": "*"}, 0, False),
        (CORP_MAIL, "a.b+c@CORP.example", True),
        (CORP_MAIL, "张三@corp.example", True),
        (CORP_MAIL, "Bob Li <bob@corp.example>", True),
        (CORP_MAIL, "a@sub.corp.example", False),
        (CORP_MAIL, "a@corp.example.other.example", False),
        (CORP_MAIL, "a@cοrp.example", False),
        (CORP_MAIL, "a@other.example,a@corp.example", None),
        (CORP_MAIL, "a@other.example <a@corp.example>", None),
        (CORP_MAIL, "a%other.example@corp.example", None),
        (CORP_MAIL, "a@corp.example\nBcc: b@other.example", None),
        (CORP_WEB, "HTTPS://a.b.corp.example.:8443/x y?z#w", True),
        (CORP_WEB, "https://corp.example", False),
        (CORP_WEB, "https://xcorp.example", False),
        (CORP_WEB, "https://a.corp.example@other.example", False),
        (CORP_WEB, "https://other.example#.corp.example", False),
        (CORP_WEB, "https://other.example\\@a.corp.example", None),
        (CORP_WEB, "https://other.example%2f.corp.example", None),
        (CORP_WEB, "https://a.corp.example。other.example", False),
        (CORP_WEB, "ftp://a.corp.example", None),
        (CORP_WEB, "a.corp.example", None),
        ({"url_host": ["例子.example"]}, "https://xn--fsqu00a.example/", True),
        ({"url_host": ["127.0.0.1"]}, "http://2130706433/", None),
        ({"url_host": ["127.0.0.1"]}, "http://[::ffff:127.0.0.1]/", True),
        ({"links": CORP_WEB}, "no link at all", True),
        ({"links": CORP_WEB}, "见https://a.corp.example/x，以及 (www.corp.example).", True),
        ({"links": CORP_WEB}, "[https://a.corp.example](https://other.example)", False),
        ({"links": CORP_WEB}, '<a href="https://a.corp.example">x</a>', True),
        ({"links": CORP_WEB}, "https://a.corp.example，@other.example", False),
        ({"links": CORP_WEB}, "https://a.corp.example。other.example", False),
        ({"links": CORP_WEB}, "![x](HTTP://other.example/?d=1)", False),
        ({"links": CORP_WEB}, "ftp://other.example", None),
        ({"links": CORP_WEB}, "https:other.example", None),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_condition_is_true_false_or_unknown(truth, condition, value, expected):
    assert truth(condition, value) is expected


@pytest.mark.parametrize(
    ("context", "value", "expected"),
    [
        ({"id": "c-1"}, "c-1", True),
        ({"id": "c-1"}, "c-2", False),
        ({"id": ["c-1", "c-2"]}, "c-2", True),
        ({"id": 1}, True, None),
        ({}, "c-1", None),
        ({"id": None}, None, None),
    ],
)
def test_equal_to_the_context(truth, context, value, expected):
    assert truth({"context": "id"}, value, context=context) is expected


def test_on_a_list_an_allow_needs_every_element_and_a_deny_any(decide):
    allow = [{"effect": "allow", "constraints": {"x": {"not": "b"}}}]
    deny = [{"effect": "allow"}, {"effect": "deny", "constraints": {"x": {"not": "a"}}}]
    for rules in (allow, deny):
        assert decide(rules, {"x": ["a", "a"]}).verdict == "allow"
        assert decide(rules, {"x": ["a", "b"]}).verdict == "deny"
        assert decide(rules, {"x": ["a", None]}).verdict == "deny"


@pytest.mark.parametrize(
    ("name", "arguments", "verdict"),
    [
        ("a.b", {"a": {"b": 1}}, "allow"),
        ("a.b", {"a": {"b": 2}}, "deny"),
        ("a.b", {"a": {}}, "allow"),
        ("a.b", {"a": [{"b": 2}]}, "deny"),
        ("a.b", {"a.b": 1, "a": {"b": 2}}, "deny"),
        ("a.b", {"a.b": 2}, "deny"),
        ("a[].b", {"a": [{"b": 1}, {}]}, "allow"),
        ("a[].b", {"a": [{"b": 1}, {"b": 2}]}, "deny"),
        ("a[].b", {"a[].b": 1, "a": [{"b": 2}]}, "deny"),
        ("a[].b", {"a": "text"}, "deny"),
    ],
)
def test_a_constraint_goes_into_objects_and_lists(decide, name, arguments, verdict):
    rule = {"effect": "allow", "constraints": {name: {"in": [1], "if_absent": True}}}
    assert decide([rule], arguments).verdict == verdict


@pytest.mark.parametrize(
    ("expr", "allows", "denies"),
    [
        ("args.a < args.b && context.tier == 'gold'", True, True),
        ("args.a > args.b", False, False),
        ("args.missing > 1", False, True),
        ("args.none == context.none", False, True),
        ("args.a", False, True),
        ("1 / (args.a - 1) == 1", False, True),
        ("now > timestamp('2027-01-01T00:00:00Z')", True, True),
    ],
)
def test_an_expression_that_fails_is_unknown(decide, expr, allows, denies):
    arguments, context = {"a": 1, "b": 2.5, "none": None}, {"tier": "gold", "none": None}
    allow = decide([{"effect": "allow", "expr": expr}], arguments, context=context)
    deny = decide(
        [{"effect": "allow"}, {"effect": "deny", "expr": expr}], arguments, context=context
    )
    assert (allow.verdict == "allow", deny.verdict == "deny") == (allows, denies)


@pytest.mark.parametrize(
    ("when", "utc", "verdict"),
    [
        ({"hours": "09:00-18:00"}, "01:00", "allow"),
        ({"hours": "09:00-18:00"}, "10:00", "deny"),
        ({"hours": "22:00-06:00"}, "16:00", "allow"),
        ({"hours": "22:00-06:00"}, "04:00", "deny"),
        ({"until": "2027-01-04"}, "15:59", "allow"),
        ({"until": "2027-01-04"}, "16:00", "deny"),
        ({"until": "2027-01-04T12:00:00Z"}, "12:00", "deny"),
        ({"until": "2027-01-04 12:00"}, "03:59", "allow"),
        ({"context": {"tier": "gold"}}, "00:00", "deny"),
    ],
)
def test_when_looks_at_the_time_in_the_projects_zone(decide, when, utc, verdict):
    at = datetime.fromisoformat(f"2027-01-04T{utc}").replace(tzinfo=UTC)
    rules = [{"effect": "allow", "when": when}]
    assert decide(rules, {}, at=at, settings={"timezone": "Asia/Shanghai"}).verdict == verdict


@pytest.mark.parametrize(
    ("said", "value", "expected"),
    [
        ("Write to Bob@a.example.", "bob@a.example", True),
        ("Write to <bob@a.example>, thanks", "bob@a.example", True),
        ("mail:bob@a.example", "bob@a.example", True),
        ("Write to 'bob@a.example'", "bob@a.example", True),
        ("请发给bob@a.example，谢谢", "bob@a.example", True),
        ("请发给张三。", "张三", True),
        ("退款２０元", 20, True),
        ("订单A-1001退款", "A-1001", True),
        ("Refund $20.", 20.0, True),
        ("Refund 20.50 please", 20.5, True),
        ("Refund 1,200 please", 1200, True),
        ("Open https://a.example/doc now", "https://A.example/doc", True),
        ("Open a.example/doc", "https://a.example/doc", True),
        ("Write to bob@a.example", "ob@a.example", False),
        ("Write to first.bob@a.example", "bob@a.example", False),
        ("Write to o'bob@a.example", "bob@a.example", False),
        ("Write to bob@a.example.cn", "bob@a.example", False),
        ("Write to bob@a.example", "a.example", False),
        ("Write to bob@a.example", "ｂob@a.example", False),
        ("Write to a@strasse.example", "a@straße.example", False),
        ("Open a.example/doc", "a.example/doc/more", False),
        ("Open a.example/doc?x=1", "a.example/doc", False),
        ("Refund 20.5", 20, False),
        ("Refund 1,200", 200, False),
        ("Refund 1,200", 1, False),
        ("Refund 20.50", "20.5", False),
        ("anything", "", False),
        ("a, b", ",", False),
        ("true", True, None),
    ],
)
def test_from_the_request_means_as_whole_words(truth, said, value, expected):
    assert truth({"from": ["request"]}, value, request=said) is expected
