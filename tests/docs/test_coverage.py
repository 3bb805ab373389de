"""The manual mentions every command, option and setting, and none that does not exist."""

import re

import click
import pytest

from reachgate import Reason
from reachgate.cli import main
from reachgate.project.documents import editor_schema
from tests.docs.pages import PAGES, text_of
from tests.support import ROOT

MANUAL = "\n".join(map(text_of, PAGES))
CODE = "\n".join(re.findall(r"^```.*?^```|`[^`\n]+`", MANUAL, re.S | re.M))
each_page = pytest.mark.parametrize("path", PAGES)


def all_commands(group=main, above=()):
    for name, command in group.commands.items():
        yield (*above, name), command
        if isinstance(command, click.Group):
            yield from all_commands(command, (*above, name))


def is_shown(param):
    return isinstance(param, click.Option) and not param.hidden


def unmentioned(names):
    return sorted({n for n in names if not re.search(rf"(?<![\w-]){re.escape(n)}(?![\w-])", CODE)})


def test_every_command_and_option_is_mentioned():
    called = [" ".join(words) for words, _ in all_commands()]
    assert [
        command
        for command in called
        if not re.search(rf"(reachgate (-C \S+ )?|`|: ){command}\b", CODE)
    ] == []
    options = (
        param for _, command in all_commands() for param in command.params if is_shown(param)
    )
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
def test_links_lead_somewhere(path):
    page = ROOT / path
    text = re.sub(r"^```.*?^```|`[^`\n]+`", "", page.read_text("utf-8"), flags=re.S | re.M)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.M)
            slugs = [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
            assert anchor in slugs, f"{target}#{anchor}"


@each_page
def test_commands_in_the_text_exist(path):
    """Check the commands in prose. Those in code blocks are run by test_examples.py."""
    for line in re.findall(r"`reachgate ([^`]*)`", text_of(path)):
        if "COMMAND" not in line and line != "--help":
            check_command(line.split())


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
