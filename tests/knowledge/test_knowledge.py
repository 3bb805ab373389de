import json
import os

import pytest

import reachgate

PROJECT = """
tool:
  name: kb
  owner: support
  adapter: knowledge
  root: ./kb
  labels: {"path:hr/**": [confidential]}
  %s
agent:
  id: helper
  policies:
    - {effect: allow, operation: kb.query}
    %s
"""
GUIDE = """\
---
title: Runbook
votes: 7
---
# Database

Back it up daily.

## Connections

Raise the pool size when requests are timing out.

```sh
# not a heading
restart ERR-1042
```
"""
ANSWERS = [
    {"question": "高并发下如何加锁？", "answer": "使用Redis分布式锁。", "votes": 5},
    {"question": "并发 并发 并发", "answer": "并发问题很多。", "votes": 1},
    {"question": "连接池耗尽", "answer": "限制并发数，并且调大连接池。", "votes": 90},
    {"question": "线程安全", "answer": "避免并发修改。", "votes": "40"},
    {"question": "合并分支后发布", "answer": "先合并，发布在后。", "votes": 999},
]


@pytest.fixture
def ask(write, open_gateway):
    write(GUIDE, "kb/ops/guide.md")
    write("".join(json.dumps(a, ensure_ascii=False) + "\n" for a in ANSWERS), "kb/faq.jsonl")
    write("Salaries are paid from the payroll pool.", "kb/hr/pay.txt")
    runs = []

    def ask(query, tool="", rule="", **arguments):
        if not runs:
            runs.append(open_gateway(PROJECT % (tool, rule)).run("helper"))
        return runs[0].call("kb.query", {"query": query, **arguments})

    return ask


def sources(outcome):
    assert outcome.status == "done", outcome.message
    return [found["source"] for found in outcome.result["results"]]


def test_a_markdown_section_comes_with_its_headings_and_line(ask):
    (found,) = ask("request timed").result["results"]
    assert found["title"] == "Runbook > Database > Connections"
    assert (found["source"], found["votes"]) == ("ops/guide.md:11", 7)
    assert found["text"].startswith("Raise the pool") and "# not a heading" in found["text"]


def test_a_chinese_word_of_two_characters_is_found_and_not_across_punctuation(ask):
    assert sorted(sources(ask("并发", limit=9))) == [f"faq.jsonl:{n}" for n in (1, 2, 3, 4)]


def test_the_best_three_by_relevance_or_by_votes(ask):
    by_relevance = sources(ask("并发"))
    assert (len(by_relevance), by_relevance[0]) == (3, "faq.jsonl:2")
    assert sources(ask("并发", order="votes")) == ["faq.jsonl:3", "faq.jsonl:4", "faq.jsonl:1"]


def test_votes_can_be_the_default_and_never_lift_a_weak_match(ask):
    found = sources(ask("并发 连接池", tool="config: {order: votes}", limit=9))
    assert found[0] == "faq.jsonl:3"
    assert sources(ask("并发 线程"))[0] == "faq.jsonl:4"
    assert sources(ask("并发"))[:2] == ["faq.jsonl:3", "faq.jsonl:4"]


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("锁", "faq.jsonl:1"),
        ("ＲＥＤＩＳ", "faq.jsonl:1"),
        ("请问连接池耗尽了怎么办？", "faq.jsonl:3"),
        ("err-1042", "ops/guide.md:11"),
        ('daily" OR title:* NEAR( - \0', "ops/guide.md:7"),
    ],
)
def test_a_query_is_only_words(ask, query, first):
    assert sources(ask(query))[0] == first


@pytest.mark.parametrize("query", ["email", "e-mail", "E\u2011Mails", "email address"])
def test_a_word_is_found_with_or_without_its_hyphen(ask, write, query):
    forms = ("email", "e-mails", "E-Mail-Adresse", "e\u2011mail", "e\u00admail")
    for number, form in enumerate((*forms, "mail")):
        write(f"Send the {form} today.", f"kb/{number}.txt")
    assert sorted(sources(ask(query, limit=9))) == [f"{n}.txt:1" for n in range(len(forms))]


def test_the_parts_of_a_hyphenated_word_are_still_found(ask, write):
    write("A read-only sign-in takes 1-2 days.", "kb/a.txt")
    for query in ("readonly", "only", "signin", "sign", "1-2"):
        assert "a.txt:1" in sources(ask(query)), query
    assert sources(ask("12")) == []


def test_no_match_is_an_empty_list_and_no_word_is_an_error(ask):
    assert ask("kubernetes").result == {"results": []}
    assert "no word" in ask("?!").message
    assert "names no file" in ask("pool", path="nowhere").message


def test_edits_take_effect_at_the_next_query(ask, write, folder):
    assert sources(ask("zebra")) == []
    write("A zebra.", "kb/new.md")
    assert sources(ask("zebra")) == ["new.md:1"]
    write("A giraffe.", "kb/new.md")
    assert (sources(ask("zebra")), sources(ask("giraffe"))) == ([], ["new.md:1"])
    (folder / "kb/new.md").unlink()
    assert sources(ask("giraffe")) == []


def test_a_denied_file_takes_no_place_and_is_not_named(ask, write):
    write(b"\xff", "kb/hr/broken.txt")
    deny = '- {effect: deny, operation: kb.query, resource: "path:hr/**"}'
    outcome = ask("payroll pool", rule=deny, limit=1)
    assert sources(outcome) == ["ops/guide.md:11"] and "skipped" not in outcome.result
    assert ask("pool", path="hr").status == "denied"
    assert ask("pool", path="..").reason == "outside_root"


def test_only_what_is_shown_labels_the_run(ask):
    deny = "- {effect: deny, operation: kb.query, when: {seen: [confidential]}}"
    assert sources(ask("pool size", rule=deny, limit=1)) == ["ops/guide.md:11"]
    assert sources(ask("pool", path="ops")) == ["ops/guide.md:11"]
    assert sources(ask("payroll")) == ["hr/pay.txt:1"]
    assert ask("pool").status == "denied"


def test_links_hidden_folders_and_pipes_are_left_alone(ask, write, folder):
    outside = write("zebra", "outside/note.md")
    write("zebra", "kb/.git/note.md")
    (folder / "kb/link.md").symlink_to(outside)
    (folder / "kb/linked").symlink_to(outside.parent)
    os.mkfifo(folder / "kb/pipe.txt")
    assert ask("zebra").result == {"results": []}


def test_a_bom_and_crlf_change_nothing(ask, write):
    before = ask("pool size").result, ask("并发").result
    for name, text in (("ops/guide.md", GUIDE), ("faq.jsonl", "\n".join(map(json.dumps, ANSWERS)))):
        write(text.replace("\n", "\r\n").encode("utf-8-sig"), f"kb/{name}")
    assert (ask("pool size").result, ask("并发").result) == before


def test_what_cannot_be_read_is_named_and_the_rest_still_works(ask, write, folder):
    write("并发".encode("gbk"), "kb/old.txt")
    write('{"text": "zebra"}\n{"text": \n\n"a zebra too"\n', "kb/torn.jsonl")
    (folder / "kb" / os.fsdecode("旧.md".encode("gbk"))).write_text("zebra")
    outcome = ask("zebra")
    assert sources(outcome) == ["torn.jsonl:1", "torn.jsonl:4"]
    assert sorted(outcome.result["skipped"]) == [
        "??.md has a name that is not UTF-8",
        "old.txt cannot be read: it is not UTF-8",
        "torn.jsonl:2 is not valid JSON: Expecting value",
    ]


def test_a_long_text_is_cut_into_passages(ask, write):
    write("Filler words here.\n\n" * 500 + "The zebra.\n", "kb/long.txt")
    (found,) = ask("zebra").result["results"]
    assert found["text"].endswith("The zebra.") and len(found["text"]) <= 2000
    line = int(found["source"].partition(":")[2])
    assert line + found["text"].count("\n") == 1001


def test_trim_works_on_the_passages(ask):
    trim = "operations: {query: {trim: {fields: [answer], top: 1}}}"
    assert ask("并发", tool=trim, order="votes").result == {
        "results": [{"answer": ANSWERS[2]["answer"]}]
    }


def test_a_missing_root_is_named(write, open_gateway, folder):
    outcome = open_gateway(PROJECT % ("", "")).run("helper").call("kb.query", {"query": "a"})
    assert "root is not a folder" in outcome.message
    write(PROJECT % ("operations: {search: {}}", ""))
    with pytest.raises(reachgate.ProjectError, match="It has query"):
        reachgate.Project.load(folder)


def test_a_folder_that_cannot_be_entered_is_named(ask, write, monkeypatch):
    write("A zebra.", "kb/shut/a.md")
    write("A zebra.", "kb/open.md")
    access = os.access  # No mode shuts out root, which may be running this.
    with monkeypatch.context() as patch:
        patch.setattr(os, "access", lambda name, *a, **k: name != "shut" and access(name, *a, **k))
        outcome = ask("zebra")
    assert sources(outcome) == ["open.md:1"]
    assert outcome.result["skipped"] == ["the folder shut cannot be read: Permission denied"]
    outcome = ask("zebra")
    assert (len(sources(outcome)), "skipped" in outcome.result) == (2, False)
