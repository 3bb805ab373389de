import re
from pathlib import Path

import jinja2
import pytest
from babel.messages.frontend import ExtractMessages
from babel.messages.pofile import read_po
from jinja2 import nodes

from reachgate.base.enums import Action, Reason, Status, Verdict
from reachgate.control.diff.difference import Direction
from reachgate.policy.analysis.access import Extent
from reachgate.policy.approvals import ApprovalState
from reachgate.server.console import i18n
from reachgate.store.tables.publications import Stage

HOME = Path(i18n.__file__).parent
TEMPLATES = [jinja2.Environment().parse(p.read_text("utf-8")) for p in HOME.glob("templates/*")]


def by_key(catalog):
    return {(message.context, message.id): message for message in catalog if message.id}


def placeholders(text):
    return set(re.findall(r"%\((\w+)\)s", text))


@pytest.fixture(scope="module")
def chinese():
    with (HOME.parents[1] / "base/locales/zh_Hans.po").open("rb") as source:
        return by_key(read_po(source, abort_invalid=True))


@pytest.fixture(scope="module")
def extracted(tmp_path_factory):
    tmp_path = tmp_path_factory.mktemp("messages")
    command = ExtractMessages()
    command.mapping_file = str(Path(__file__).parents[2] / "pyproject.toml")
    command.input_paths, command.output_file = [str(HOME.parents[1])], str(tmp_path / "all.pot")
    command.keywords = ["phrase"]
    command.ensure_finalized()
    command.run()
    with (tmp_path / "all.pot").open("rb") as source:
        return by_key(read_po(source))


def test_every_message_has_a_translation_and_every_translation_is_used(chinese, extracted):
    assert extracted.keys() == chinese.keys(), "Run `make messages`."
    for message in chinese.values():
        translated = message.string[0] if message.pluralizable else message.string
        has_words = re.search("[A-Za-z]", re.sub(r"%\(\w+\)s", "", translated))
        assert translated and translated != message.id and not message.fuzzy, message.id
        assert re.search("[一-鿿]", translated) or not has_words, message.id


def test_messages_are_plain_text_and_translations_keep_their_placeholders(chinese, extracted):
    """Jinja trusts a template's message as HTML. Every message is formatted with `%`."""
    for key, message in chinese.items():
        is_html = any(file.endswith(".html") for file, _ in extracted[key].locations)
        plural = message.pluralizable
        texts = [*message.id, *message.string] if plural else [message.id, message.string]
        for text in texts:
            assert placeholders(text) == placeholders(texts[0]), text
            forbidden = '[<>&"%]' if is_html else "%"
            assert not re.search(forbidden, re.sub(r"%%|%\(\w+\)s", "", text)), text


def test_no_template_has_words_outside_the_catalog():
    for template in TEMPLATES:
        markup = " ".join(data.data for data in template.find_all(nodes.TemplateData))
        text = re.sub(r"<code>.*?</code>|<[^>]*>", " ", markup)
        assert set(re.findall(r"[A-Za-z][\w-]+", text)) <= {"Agent-Reach", "JSON", "ms"}


def test_every_fixed_word_of_the_product_has_a_label():
    kinds = {"verdict": Verdict, "effect": Verdict, "action": Action, "status": Status}
    kinds |= {"approval": ApprovalState, "reason": Reason, "stage": Stage, "direction": Direction}
    kinds |= {"cause": set(Reason) - {Reason.ALLOWED}}
    for kind, members in (kinds | {"access": Extent, "meaning": Extent}).items():
        assert set(i18n.load_language("en").labels[kind]) == set(members)


@pytest.mark.parametrize(
    ("chosen", "accepted", "language"),
    [
        (None, "zh-CN,zh;q=0.9,en;q=0.8", "zh"),
        (None, "fr-FR, en;q=0.8, zh;q=0.5", "en"),
        ("en", "zh-CN", "en"),
        ("../zh", "", "en"),
        ("fr", "ZH-Hans-CN", "zh"),
        (None, "*, ;, -", "en"),
    ],
)
def test_the_language_is_the_chosen_one_or_the_browsers(chosen, accepted, language):
    assert i18n.negotiate_language(chosen, accepted) == language


def test_the_catalog_gives_plurals_and_contexts():
    english, chinese = i18n.load_language("en"), i18n.load_language("zh")
    forms = "%(num)s call", "%(num)s calls"
    assert tuple(english.translations.ngettext(*forms, n) for n in (1, 2)) == forms
    assert {chinese.translations.ngettext(*forms, n) for n in (1, 2)} == {"%(num)s 次调用"}
    assert chinese.label("verdict", "ask") == "转审批"
    assert chinese.label("part", "Overview") == "Overview"


@pytest.mark.parametrize(
    ("seconds", "english", "chinese"),
    [
        (0, "just now", "刚刚"),
        (-50, "1 minute ago", "1分钟前"),
        (1.5, "in 1 minute", "1分钟后"),
        (-36 * 3600, "36 hours ago", "36小时前"),
        (31 * 86400, "in 31 days", "31天后"),
    ],
)
def test_relative_times(seconds, english, chinese):
    assert i18n.load_language("en").relative_time(seconds) == english
    assert i18n.load_language("zh").relative_time(seconds) == chinese


@pytest.mark.parametrize("language", i18n.LOCALES)
def test_values_in_a_translated_message_stay_text(serve, language):
    server, name = serve(), "<b>%(name)s %s{x}\u202e"
    run = server.gateway.run("helper", request="Overview")
    run.call("notes.read", {"name": "a"})
    server.gateway.grant("helper", "bank.balance", duration="1h", reason=name, by="root")
    root, headers = server.person("root"), {"accept-language": language}

    page = root.get("/grants", headers=headers).text
    assert "&lt;b&gt;%(name)s %s{x}\\u202e" in page
    page = root.get(f"/runs/{run.id}", headers=headers).text
    assert "<h1>Overview</h1>" in page
    assert {"en": "The user asks", "zh": "用户发起请求"}[language] in page
