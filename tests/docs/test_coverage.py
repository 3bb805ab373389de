"""The manual names nothing that does not exist, and every reason and variable that does.

Generated pages list every command, option, setting and route: see test_generated.py.
"""

import json
import re

import click
import pytest

from reachgate import Reason
from reachgate.cli import main
from scripts import reference
from tests.docs.pages import PAGES, text_of
from tests.support import ROOT

MANUAL = "\n".join(map(text_of, PAGES))
CODE = "\n".join(re.findall(r"^```.*?^```|`[^`\n]+`", MANUAL, re.S | re.M))
ROUTES = [re.sub(r"\{\w+\}", "[^/]+", f"{row[1]} {row[2]}") for row in reference.api_routes()]
each_page = pytest.mark.parametrize("path", PAGES)


def all_commands(group=main, above=()):
    for name, command in group.commands.items():
        yield (*above, name), command
        if isinstance(command, click.Group):
            yield from all_commands(command, (*above, name))


def unmentioned(names):
    return sorted({n for n in names if not re.search(rf"(?<![\w-]){re.escape(n)}(?![\w-])", CODE)})


def test_every_command_and_option_is_in_the_table():
    rows = re.findall(r"^\|`([a-z -]+?)(?: [^a-z].*?)?`\|(.*)", text_of("docs/commands.md"), re.M)
    for words, command in all_commands():
        if not isinstance(command, click.Group):
            shown = [p for p in command.params if isinstance(p, click.Option) and not p.hidden]
            row = dict(rows)[" ".join(words)]
            assert all(f"`{max(option.opts, key=len)}`" in row for option in shown)


@each_page
def test_settings_in_the_text_exist(path):
    for name in re.findall(r"`(settings(?!\.json|\.local)(?:\.[a-z_]+)+)[`:.]", text_of(path)):
        models = ["Document"]
        for key in name.split("."):
            keys = [reference.long_form(model).get("properties", {}) for model in models]
            found = [one[key] for one in keys if key in one]
            assert found, name
            if '"additionalProperties"' in json.dumps(found):
                break  # The user chooses the next name.
            models = re.findall(r"#/\$defs/(\w+)", json.dumps(found))


@each_page
def test_routes_in_the_text_exist(path):
    for method, url in re.findall(r"`(GET|POST|DELETE) (/api/v1/[^`? ]*)", text_of(path)):
        assert any(re.fullmatch(route, f"{method} {url}") for route in ROUTES), (method, url)


def test_every_reason_is_in_the_policy_reference():
    page = text_of("docs/policy.md")
    assert [reason for reason in Reason if f"`{reason}`" not in page] == []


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
        if word in ("--", "|", "&&", "--help"):
            break
        assert not word.startswith("--") or word.partition("=")[0] in known, (command.name, word)
