"""Masks and read rules, on the less direct ways that content can leave a tool."""

import asyncio
import base64
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reachgate.adapters.errors import ToolError
from reachgate.adapters.field_mask import WITHHELD, FieldMask
from reachgate.adapters.mcp import results
from reachgate.gateway.pipeline.trim import Trimmer
from reachgate.gateway.transport import Caller, CallRequest
from reachgate.policy.declarations.tools import TrimSpec
from tests.adapters.test_git import Repo
from tests.http.servers import Scripted, reply

RECORD = '{"id": 1, "ssn": "CANARY"}'
MASKED = '{"id": 1, "ssn": "***"}'
TEXTS = {
    "JSON Lines": (f"{RECORD}\n{RECORD}\n", f"{MASKED}\n{MASKED}\n"),
    "JSON in a log line": (f'said "hi" {RECORD} done', f'said "hi" {MASKED} done'),
    "a value that is cut": ('[{"id": 1, "SSN": "CAN', '[{"id": 1, "SSN": "***"'),
    "a start that is cut": (f'ARY"}}\n{RECORD}', f"{WITHHELD}\n{MASKED}"),
    "a nested value": ('x {"ssn": {"a": ["]", 1]}, "b": 2}', 'x {"ssn": "***", "b": 2}'),
    "an escaped key": ('x {"\\u0073sn": 12}', 'x {"\\u0073sn": "***"}'),
    "a repeated key": ('{"a": {"ssn": 1}, "a": 2}', '{"a": {"ssn": "***"}, "a": 2}'),
    "a long number": (
        '{"ssn": 1, "n": 0.12345678901234567891}',
        '{"ssn": "***", "n": 0.12345678901234567891}',
    ),
    "Python": ("KeyError: {'ssn': 'CANARY', 'id': 1}", "KeyError: {'ssn': '***', 'id': 1}"),
    "YAML": ("- ssn:\n    - CANARY\n  id: 1\n", "- ssn:***\n\n  id: 1\n"),
    "key=value": ("INFO ssn=CANARY\nINFO up", "INFO ssn=***\nINFO up"),
    "XML": ("<a><ssn>CANARY</ssn></a>", "<a><ssn>***</ssn></a>"),
    "CSV": ("id,ssn\n1,CANARY\n", f"id,ssn\n{WITHHELD}\n"),
}
PLAIN = ["[info] up :] }", "Send your name, ssn, and city.\nThen, wait.", "lessn: 1\nif ssn == 2"]


@pytest.mark.parametrize(("text", "shown"), TEXTS.values(), ids=TEXTS)
def test_a_mask_holds_in_text_that_is_not_whole_json(text, shown):
    trimmer = Trimmer(TrimSpec(mask=["ssn"]))
    assert trimmer({"stdout": text}) == {"stdout": shown}
    assert trimmer.masked and bool(trimmer.note) == (WITHHELD in shown)


@pytest.mark.parametrize("text", PLAIN)
def test_plain_text_passes_a_mask_and_fields(text):
    trimmer = Trimmer(TrimSpec(mask=["ssn"], fields=["id"]))
    assert (trimmer(text), trimmer.masked, trimmer.note) == (text, False, "")


def test_fields_hold_in_text_that_is_not_whole_json():
    trimmer = Trimmer(TrimSpec(fields=["id"]))
    assert trimmer(f"{RECORD}\nlog {RECORD}\n") == '{"id": 1}\nlog {"id": 1}\n'
    assert (
        trimmer(f"{RECORD[9:]}\n{RECORD}\n{RECORD[:-3]}") == f'{WITHHELD}\n{{"id": 1}}\n{WITHHELD}'
    )


records = st.recursive(
    st.integers(0, 9) | st.text('x{}[]"\\\n', max_size=4),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.builds(lambda rest: {"ssn": {"a": ["§", rest], "b": "§§§"}, "rest": rest}, inner)
    ),
    max_leaves=8,
)


@given(records, st.sampled_from([None, 1]), st.integers(0, 200))
def test_json_is_masked_wherever_it_is_cut(value, indent, cut):
    text = json.dumps([value], indent=indent, ensure_ascii=False)
    for part in (
        text[:cut],
        text[cut:],
        f"{text[:cut]}\n[… 9 bytes left out …]\n{text[cut + 9 :]}",
    ):
        assert "§" not in Trimmer(TrimSpec(mask=["ssn"]))(part)
    masked = FieldMask(["ssn"]).lines(text)
    assert "§" not in masked and masked.count("\n") == text.count("\n")


def project(adapter, rules, **tool):
    tool = {"name": "t", "owner": "o", "adapter": adapter, **tool}
    return json.dumps({"tool": tool, "agent": {"id": "a", "policies": rules}})


ALLOW = {"effect": "allow", "operation": "t.*"}


def test_an_error_message_is_masked(open_gateway):
    def find():
        raise ToolError(f"CANARY clashes with {RECORD}", result=json.loads(RECORD))

    operations = {"find": {"action": "read", "trim": {"mask": "ssn"}}}
    gateway = open_gateway(
        project("python", [ALLOW], operations=operations), functions={"t.find": find}
    )
    assert f"*** clashes with {MASKED}" in gateway.run("a").call("t.find").message


def test_a_progress_message_is_masked(open_gateway, monkeypatch):
    async def call(self, invocation):
        await invocation.progress(1, 2, f"at {RECORD}")

    async def progress(*report):
        reports.append(report)

    monkeypatch.setattr("reachgate.adapters.python.ADAPTER.call", call)
    reports, operations = [], {"find": {"action": "read", "trim": {"mask": "ssn"}}}
    pipeline = open_gateway(
        project("python", [ALLOW], operations=operations), functions={"t.find": lambda: None}
    ).pipeline
    calling = pipeline.call(CallRequest(Caller("a"), "t.find", {}, progress=progress))
    asyncio.run_coroutine_threadsafe(calling, pipeline.loop_thread.loop).result()
    assert reports == [(1, 2, f"at {MASKED}")]


def test_an_mcp_error_and_blob_are_masked():
    trimmer = Trimmer(TrimSpec(mask=["ssn"]))
    error = results.trimmed({"error": {"code": 1, "message": f"bad {RECORD}"}}, trimmer)
    assert error["error"]["message"] == f"bad {MASKED}"
    blob = {"contents": [{"blob": base64.b64encode(RECORD.encode()).decode()}]}
    assert (
        base64.b64decode(results.trimmed(blob, trimmer)["contents"][0]["blob"]) == MASKED.encode()
    )


def test_an_http_answer_that_cannot_be_masked_is_withheld(open_gateway):
    with Scripted() as server:
        server.says(reply(b"\xff" + RECORD.encode(), Content_Type="application/octet-stream"))
        operations = {"get": {"action": "read", "path": "/", "trim": {"mask": "ssn"}}}
        text = project("http", [ALLOW], config={"url": server.url}, operations=operations)
        outcome = open_gateway(text).run("a").call("t.get")
    assert outcome.result is None and "withheld" in outcome.message


def test_a_page_of_a_file_is_masked_and_keeps_its_other_lines(write, open_gateway):
    write('{\n"ssn": [\n"CANARY"\n],\n"id": 1\n}\n', "ws/a.json")
    operations = {"read": {"trim": {"mask": "ssn"}}}
    run = open_gateway(project("files", [ALLOW], root="ws", operations=operations)).run("a")
    page = run.call("t.read", {"path": "a.json", "start_line": 3}).result
    assert page["content"] == '\n,\n"id": 1\n}\n'
    assert run.call("t.search", {"text": "CANARY"}).result["matches"] == []
    assert run.call("t.search", {"text": "id"}).result["matches"][0]["line"] == 5


def test_a_masked_value_cannot_be_found_in_a_knowledge_base(write, open_gateway):
    write('{"name": "alice", "ssn": "CANARY"}', "ws/a.jsonl")
    operations = {"query": {"trim": {"mask": "ssn"}}}
    run = open_gateway(project("knowledge", [ALLOW], root="ws", operations=operations)).run("a")
    assert run.call("t.query", {"query": "CANARY"}).result["results"] == []
    assert run.call("t.query", {"query": "alice"}).result["results"][0]["ssn"] == "***"


def test_an_allow_on_exactly_one_folder_shows_its_files(write, open_gateway):
    write("needle", "ws/pub/deep/a.txt")
    rules = [ALLOW | {"constraints": {"path": "pub"}}]
    run = open_gateway(project("knowledge", rules, root="ws")).run("a")
    assert len(run.call("t.query", {"query": "needle", "path": "pub"}).result["results"]) == 1


def test_a_listing_uses_the_runs_history(write, open_gateway):
    for name in ("rules.txt", "a.txt"):
        write("needle", f"ws/{name}")
    rules = [
        {"effect": "allow", "operation": "t.read", "resource": "path:rules.txt"},
        ALLOW | {"when": {"after": {"operation": "t.read"}}},
    ]
    run = open_gateway(project("files", rules, root="ws")).run("a")
    assert run.call("t.list").status == "denied"
    run.call("t.read", {"path": "rules.txt"})
    assert len(run.call("t.list").result["entries"]) == 2
    assert len(run.call("t.search", {"text": "needle"}).result["matches"]) == 2


def test_a_search_gives_the_labels_of_read_and_the_cache_obeys_them(write, open_gateway):
    write("CANARY", "ws/hr/a.txt")
    write("other", "ws/b.txt")
    deny = {"effect": "deny", "operation": "t.read", "resource": "path:hr/**"}
    rules = [ALLOW, deny | {"when": {"seen": "pii"}}]
    declared = json.loads(
        project("files", rules, root="ws", operations={"read": {"labels": "pii"}})
    )
    declared["agent"]["limits"] = [
        {"operation": "t.search", "budget": "1/day", "on_exceeded": "cache"}
    ]
    gateway = open_gateway(json.dumps(declared))
    run = gateway.run("a")
    assert run.call("t.search", {"text": "CANARY"}).result["matches"]
    assert run.call("t.read", {"path": "hr/a.txt"}).status == "denied"
    assert run.call("t.search", {"text": "CANARY"}).reason == "budget_exhausted"
    assert gateway.run("a").call("t.search", {"text": "CANARY"}).cached


def test_an_agent_that_only_searches_cannot_move_a_file_into_view(write, open_gateway):
    write("CANARY", "ws/hr/a.txt")
    rules = [
        {"effect": "allow", "operation": ["t.search", "t.move"]},
        {"effect": "deny", "operation": "t.search", "resource": "path:hr/**"},
    ]
    run = open_gateway(project("files", rules, root="ws")).run("a")
    assert "may not read" in run.call("t.move", {"source": "hr", "destination": "pub"}).message


@pytest.fixture
def repo(folder):
    (folder / "ws").mkdir()
    repo = Repo(folder / "ws")
    repo("init", "-b", "main")
    return repo


def test_bytes_that_are_not_utf8_are_escaped_with_a_note(repo, open_gateway):
    repo.commit("GBK", {"a\udcd6.txt": b"needle \xd6\xd0\n"})
    run = open_gateway(project("git", [ALLOW], config={"repos": {"r": "ws"}})).run("a")
    search, diff = run.call("t.search_code", {"keyword": "needle"}), run.call("t.diff")
    assert search.result["matches"] == [
        {"path": r"a\xd6.txt", "line": 1, "text": r"needle \xd6\xd0"}
    ]
    assert r"+needle \xd6\xd0" in diff.result["diff"]
    listing = open_gateway(project("files", [ALLOW], root="ws")).run("a").call("t.list")
    assert r"a\xd6.txt" in [entry["path"] for entry in listing.result["entries"]]
    assert all("not UTF-8" in outcome.result["note"] for outcome in (search, diff, listing))


def test_attributes_outside_a_commit_change_no_git_result(repo, open_gateway):
    repo.commit("Start", {"q.sql": "select 1\n"})
    run = open_gateway(project("git", [ALLOW], config={"repos": {"r": "ws"}})).run("a")
    (repo.path / ".gitattributes").write_text("*.sql -diff\n")
    repo("add", ".gitattributes")
    assert run.call("t.search_code", {"keyword": "select"}).result["matches"]
    assert "+select 1" in run.call("t.diff").result["diff"]


@pytest.mark.parametrize(
    "how", [("worktree", "add", "../linked"), ("clone", "-s", ".", "../linked")]
)
def test_the_git_folder_that_a_repository_shares_is_protected(repo, how, open_gateway):
    repo.commit("Start", {"a.txt": "a"})
    repo(*how)
    git = {"name": "g", "owner": "o", "adapter": "git", "config": {"repos": {"r": "linked"}}}
    text = project("files", [ALLOW], root=".") + "\n---\n" + json.dumps({"tool": git})
    run = open_gateway(text).run("a")
    assert run.call("t.delete", {"path": "ws/.git/objects/info"}).reason == "protected"
    assert run.call("t.read", {"path": "ws/a.txt"}).status == "done"


def test_a_denied_branch_is_not_listed(repo, open_gateway):
    repo.commit("Start", {"a.txt": "a"})
    repo("branch", "embargo")
    deny = {"effect": "deny", "operation": "t.read_file"}
    rules = [ALLOW, *(deny | {"constraints": on} for on in ({"branch": "embargo"}, {"path": "b"}))]
    run = open_gateway(project("git", rules, config={"repos": {"r": "ws"}})).run("a")
    assert [branch["name"] for branch in run.call("t.list_branches").result["branches"]] == ["main"]


def test_an_allow_on_exactly_one_folder_of_a_repository_shows_its_files(repo, open_gateway):
    repo.commit("Start", {"pub/deep/a.txt": "needle", "pub/key": "needle", "b.txt": "needle"})
    rules = [
        {"effect": "allow", "operation": "t.search_code", "constraints": {"path": ["pub"]}},
        {"effect": "deny", "operation": "t.search_code", "constraints": {"path": ["pub/key"]}},
    ]
    run = open_gateway(project("git", rules, config={"repos": {"r": "ws"}})).run("a")
    found = run.call("t.search_code", {"repo": "r", "path": "pub", "keyword": "needle"})
    assert [match["path"] for match in found.result["matches"]] == ["pub/deep/a.txt"]
