"""Search finds words in any script, with or without their accents."""

import unicodedata

import pytest

PROJECT = """
tool: {name: kb, owner: support, adapter: knowledge, root: ./kb}
---
tool: {name: files, owner: support, adapter: files, root: ./kb}
---
agent: {id: helper, policies: [{effect: allow, operation: [kb.query, files.search]}]}
"""
TEXTS = {
    "Tiếng Việt ở Đà Nẵng": ["viet", "da nang", "VIỆT"],
    "Η Ελλάδα και ο δρόμος": ["ελλαδα", "ΔΡΟΜΟΣ"],
    "Łódź, Tromsø, Straße, cœur": ["lodz", "tromso", "strasse", "coeur"],
    "İstanbul ve Diyarbakır": ["istanbul", "DIYARBAKIR"],
    "Новогодняя ёлка": ["елка"],
    "مُحَمَّد في الإسكندريـة": ["محمد", "الاسكندرية"],
    "שָׁלוֹם עולם": ["שלום"],
    "یک کتاب": ["كتاب"],
    "Rück\u00aderstattung ＡＢＣ": ["ruckerstattung", "abc"],
    "यह किताब ज़रूरी है": ["किताब", "जरूरी"],
    "ภาษาไทยง่ายมากและน้ำดี": ["ไทย", "ง่าย", "น้ำ", "ดี", "ภาษาไทย"],
    "ຂ້ອຍຮັກປະເທດລາວ": ["ລາວ", "ຮັກ"],
    "ខ្ញុំស្រឡាញ់ភាសាខ្មែរ": ["ខ្មែរ", "ភាសា"],
    "မြန်မာစကားပြောတယ်": ["စကား"],
    "བོད་སྐད་ཤེས": ["སྐད"],
    "人々はデータを見る": ["人々", "データ", "ﾃﾞｰﾀ"],
    "ภายใน๓๐วัน": ["30", "๓๐"],
    "رقم ٤٥ or 67": ["45", "۴۵", "६७"],
    "한국어를 배웁니다": ["한국어"],
}
NOWHERE = ["कातिब", "कि ताब", "ไทม์", "แมว", "น้า", "テータベ"]


@pytest.fixture(params=["NFC", "NFD"])
def run(request, write, open_gateway):
    for number, text in enumerate(TEXTS):
        write(unicodedata.normalize(request.param, text), f"kb/{number}.txt")
    return open_gateway(PROJECT).run("helper")


def found(run, words):
    return [each["source"] for each in run.call("kb.query", {"query": words}).result["results"]]


def matches(run, text, **options):
    return run.call("files.search", {"text": text, **options}).result["matches"]


def test_words_are_found_and_others_are_not(run):
    for number, queries in enumerate(TEXTS.values()):
        for words in queries:
            assert found(run, words) == [f"{number}.txt:1"], words
            paths = [match["path"] for match in matches(run, words, ignore_case=True)]
            assert paths == [f"{number}.txt"], words
    for words in NOWHERE[:-1]:
        assert found(run, words) == [], words
    assert not any(matches(run, words, ignore_case=True) for words in NOWHERE)


def test_an_exact_search_of_files_ignores_only_the_unicode_form(run, write):
    for form in ("NFC", "NFD"):
        assert len(matches(run, unicodedata.normalize(form, "Việt"))) == 1
    assert matches(run, "Viet") == matches(run, "việt") == []
    write("e\u0301" * 3000 + " Käse " + "ß" * 3000, "kb/long.txt")
    assert " Käse " in matches(run, "kase", ignore_case=True)[0]["text"]


def test_a_heading_without_text_is_found_once(run, write):
    write("# Refunds\n\n# Shipping\n## Abroad\nTen days.\n## Pickup", "kb/help.md")
    for words, line in (("refund", 1), ("abroad", 5), ("pickup", 6)):
        assert found(run, words) == [f"help.md:{line}"]
    assert "help.md:3" not in found(run, "shipping")


def test_a_record_is_found_despite_an_odd_number_or_half_an_emoji(write, open_gateway):
    write(r'{"text": "refund \ud83d", "rate": 0.12345678901234567890123, "n": NaN}', "kb/a.jsonl")
    result = open_gateway(PROJECT).run("helper").call("kb.query", {"query": "refund"}).result
    record = {"text": "refund \ufffd", "rate": "0.12345678901234567890123", "n": None}
    assert result == {"results": [record | {"source": "a.jsonl:1"}]}
