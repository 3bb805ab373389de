import pytest
import yaml

from reachgate.policy.declarations.rules import RuleSpec
from reachgate.server.console import filters


@pytest.mark.parametrize("hidden", "\u202e\u200b\u2066\xad\xa0\r\x1b\ufe0f\u3164\U000e0041\ud800")
def test_a_hidden_character_is_spelt_out(hidden):
    code = hidden.encode("unicode_escape").decode()
    assert filters.mark_hidden(f"<a{hidden}>") == f"&lt;a<mark>{code}</mark>&gt;"
    assert filters.escape_hidden(f"a{hidden}") == f"a{code}"
    assert filters.contains_hidden([{"a": [{hidden: 1}]}])


def test_ordinary_text_is_left_alone():
    text = "退款\u3000¥20 é 🙂\n\tשלום \\u202e"
    assert filters.mark_hidden(text) == filters.escape_hidden(text) == text
    assert not filters.contains_hidden({"a": text})


def test_a_rule_is_shown_as_yaml_that_means_the_same():
    constraints = {"a": "no", "b": {"in": [[1]]}, "c": {"in": [{"min": 1}]}, "d[].e": ["x\ny", 5]}
    rule = RuleSpec.model_validate(
        {"effect": "ask", "operation": "a.*", "resource": "t:1", "constraints": constraints}
    )
    assert RuleSpec.model_validate(yaml.safe_load(filters.as_yaml(rule))) == rule
