import ast
import re
from pathlib import Path

import jinja2
import pytest
import yaml
from jinja2 import nodes

from reachgate.base.enums import Action, Reason, Status, Verdict
from reachgate.control.diff.compare import Direction
from reachgate.control.reach import Extent
from reachgate.policy.approvals import ApprovalState
from reachgate.policy.declarations.rules import RuleSpec
from reachgate.server.console import showing, words
from reachgate.store.tables.publications import Stage

HOME = Path(words.__file__).parent
TEMPLATES = [jinja2.Environment().parse(p.read_text("utf-8")) for p in HOME.glob("templates/*")]


def written():
    for template in TEMPLATES:
        for call in template.find_all(nodes.Call):
            if isinstance(call.node, nodes.Name) and call.node.name == "_":
                yield call.args[0].value
    for path in HOME.rglob("*.py"):
        for call in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(call, ast.Call) and re.fullmatch(r"_|.*\.words", ast.unparse(call.func)):
                yield call.args[0].value
    for terms in words.TERMS.values():
        yield from terms.values()
    yield from words.TOLD


def test_every_string_has_its_translation_and_no_translation_is_left_over():
    chinese = words.catalogue("zh")
    assert set(written()) == set(chinese)
    for english, translated in chinese.items():
        assert re.search("[一-鿿]", translated), english
        assert set(re.findall(r"{\w+}", english)) == set(re.findall(r"{\w+}", translated))


def test_no_template_has_words_outside_the_catalogue():
    for template in TEMPLATES:
        markup = " ".join(data.data for data in template.find_all(nodes.TemplateData))
        text = re.sub(r"<code>.*?</code>|<[^>]*>", " ", markup)
        assert set(re.findall(r"[A-Za-z][\w-]+", text)) <= {"Agent-Reach", "JSON", "ms"}


def test_every_fixed_word_of_the_product_has_a_label():
    kinds = {"verdict": Verdict, "effect": Verdict, "action": Action, "status": Status}
    kinds |= {"approval": ApprovalState, "reason": Reason, "stage": Stage, "direction": Direction}
    for kind, members in (kinds | {"access": Extent, "meaning": Extent}).items():
        assert set(words.TERMS[kind]) == set(members)


@pytest.mark.parametrize(
    ("chosen", "accepted", "language"),
    [
        (None, "zh-CN,zh;q=0.9,en;q=0.8", "zh"),
        (None, "fr-FR, en;q=0.8, zh;q=0.5", "en"),
        ("en", "zh-CN", "en"),
        ("../zh", "", "en"),
    ],
)
def test_the_language_is_the_chosen_one_or_the_browsers(chosen, accepted, language):
    assert words.language_for(chosen, accepted) == language


@pytest.mark.parametrize("hidden", "\u202e\u200b\u2066\xad\xa0\r\x1b\ufe0f\u3164\U000e0041\ud800")
def test_a_hidden_character_is_spelt_out(hidden):
    code = hidden.encode("unicode_escape").decode()
    assert showing.marked(f"<a{hidden}>") == f"&lt;a<mark>{code}</mark>&gt;"
    assert showing.harmless(f"a{hidden}") == f"a{code}"
    assert showing.hides_anywhere([{"a": [{hidden: 1}]}])


def test_ordinary_text_is_left_alone():
    text = "退款\u3000¥20 é 🙂\n\tשלום \\u202e"
    assert showing.marked(text) == showing.harmless(text) == text
    assert not showing.hides_anywhere({"a": text})


def test_a_rule_is_shown_as_yaml_that_means_the_same():
    constraints = {"a": "no", "b": {"in": [[1]]}, "c": {"in": [{"min": 1}]}, "d[].e": ["x\ny", 5]}
    rule = RuleSpec.model_validate(
        {"effect": "ask", "operation": "a.*", "resource": "t:1", "constraints": constraints}
    )
    assert RuleSpec.model_validate(yaml.safe_load(showing.as_yaml(rule))) == rule
