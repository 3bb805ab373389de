"""The manual mentions all that there is, and nothing that there is not."""

import ast
import re
import shlex

import click
import pytest

from reachgate import Reason
from reachgate.cli import main
from reachgate.policy.declarations.agents import LimitSpec
from reachgate.policy.declarations.rules import RuleSpec
from reachgate.project.documents import Document, editor_schema
from reachgate.project.reading import YamlFile
from tests.docs.pages import PAGES, blocks
from tests.support import ROOT

MANUAL = "\n".join(page.read_text("utf-8") for page in PAGES)
CODE = "\n".join(re.findall(r"^```.*?^```|`[^`\n]+`", MANUAL, re.S | re.M))
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def verbs(group=main, above=()):
    for name, command in group.commands.items():
        yield (*above, name), command
        if isinstance(command, click.Group):
            yield from verbs(command, (*above, name))


def is_shown(param):
    return isinstance(param, click.Option) and not param.hidden


def unmentioned(names):
    return sorted({n for n in names if not re.search(rf"(?<![\w-]){re.escape(n)}(?![\w-])", CODE)})


def test_every_verb_and_option_is_mentioned():
    called = [" ".join(words) for words, _ in verbs()]
    assert [
        verb for verb in called if not re.search(rf"(reachgate (-C \S+ )?|`|: ){verb}\b", CODE)
    ] == []
    options = (param for _, verb in verbs() for param in verb.params if is_shown(param))
    assert unmentioned(max(option.opts, key=len) for option in options) == []


def test_every_setting_and_key_is_mentioned():
    schema = editor_schema()
    models = [schema, *schema["$defs"].values()]
    forms = [form for model in models for form in model.get("anyOf", [model])]
    assert unmentioned(key for form in forms for key in form.get("properties", ())) == []


def test_every_reason_is_in_the_policy_reference():
    reference = (ROOT / "docs/policy.md").read_text("utf-8")
    assert [reason for reason in Reason if f"`{reason}`" not in reference] == []


def test_every_variable_is_mentioned():
    source = "".join(path.read_text("utf-8") for path in (ROOT / "src").rglob("*.py"))
    assert unmentioned(re.findall(r'"(REACHGATE_[A-Z_]+)"', source)) == []


@each_page
def test_links_lead_somewhere(page):
    text = re.sub(r"^```.*?^```|`[^`\n]+`", "", page.read_text("utf-8"), flags=re.S | re.M)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.M)
            slugs = [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
            assert anchor in slugs, f"{target}#{anchor}"


@each_page
def test_every_example_is_well_formed(page):
    """Those that can run on their own are also run, here or beside their part's tests."""
    for block in blocks(page, "python"):
        compile(block, page.name, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    for block in blocks(page, "yaml"):
        source = YamlFile(page.name, block.encode())
        assert source.problems == []
        for document, _ in source.documents:
            check_yaml(document)
    for block in blocks(page, "sh|console"):
        for line in re.findall(r"^(?:\$ )?reachgate (.*)", block.replace("\\\n", ""), re.M):
            check_command(shlex.split(line, comments=True))


def check_yaml(written):
    if isinstance(written, list):
        for entry in written:
            (RuleSpec if "effect" in entry else LimitSpec).model_validate(entry)
    elif written.keys() <= Document.model_fields.keys():
        Document.model_validate(written)
    elif "limits" in written:
        check_yaml(written["limits"])


def check_command(words):
    command, words = main, words[2:] if words[0] == "-C" else words
    while isinstance(command, click.Group) and words and words[0] in command.commands:
        command, words = command.commands[words[0]], words[1:]
    assert command is not main, words
    known = {option for param in command.params for option in (*param.opts, *param.secondary_opts)}
    for word in words:
        if word in ("--", "|", "&&"):
            break
        assert not word.startswith("--") or word.partition("=")[0] in known, (command.name, word)
