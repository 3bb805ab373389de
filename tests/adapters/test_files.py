import contextlib
import os
import stat
import threading
import unicodedata

import pytest

from reachgate import Project, ProjectError
from reachgate.adapters import text
from reachgate.adapters.files import FilesAdapter, disk

TOOL = """
tool:
  name: files
  owner: platform
  adapter: files
  root: workspace
  labels: {"path:hr/**": [confidential]}
"""
ALL = "{effect: allow, operation: files.*}"


@pytest.fixture
def root(folder, write):
    write("# 计划\nRaise the pool size.\n", "workspace/docs/plan.md")
    write("pool = 5\n", "workspace/src/app/pool.py")
    write("pool password CANARY\n", "workspace/secrets/key.txt")
    write("OUTSIDE pool\n", "outside/key.txt")
    return folder / "workspace"


@pytest.fixture
def agent(root, open_gateway):
    """agent(*rules) gives call(operation, **arguments), for one run under those rules."""

    def agent(*rules, tool=TOOL):
        gateway = open_gateway(f"{tool}---\nagent: {{id: a, policies: [{', '.join(rules)}]}}")
        run = gateway.run("a")
        return lambda operation, **arguments: run.call(f"files.{operation}", arguments)

    return agent


@pytest.fixture
def call(agent):
    return agent(ALL)


def paths(outcome):
    assert outcome.status == "done", outcome.message
    return [item["path"] for item in outcome.result.get("entries", outcome.result.get("matches"))]


def test_a_file_is_written_read_moved_and_deleted(call, root):
    written = call("write", path="笔记/一月 份/a.txt", content="并发\r\n")
    assert written.result == {"path": "笔记/一月 份/a.txt", "bytes": 8, "created": True}
    assert call("write", path="笔记/一月 份/a.txt", content="新\r\n").result["created"] is False
    assert call("move", source="笔记/一月 份/a.txt", destination="old/b.txt").status == "done"
    assert call("read", path="old/b.txt").result == {
        "path": "old/b.txt",
        "content": "新\r\n",
        "total_lines": 1,
    }
    assert call("move", source="old", destination="older").status == "done"
    assert call("delete", path="older/b.txt").status == "done"
    assert call("delete", path="src").status == "done"
    assert paths(call("list")) == ["docs", "older", "secrets", "笔记"]


def test_ordinary_spellings_of_a_path_work(call, root):
    (root / "latest").symlink_to("docs")
    for path in [
        "./docs/plan.md",
        "src/../docs//plan.md",
        "latest/plan.md",
        f"{root}/docs/plan.md",
    ]:
        assert call("read", path=path).result["path"] == "docs/plan.md"
    for name in ["-rf", "a|b;c $x", ".hidden", "a..b", "*", unicodedata.normalize("NFD", "café")]:
        (root / name).write_text(name)
        assert call("read", path=unicodedata.normalize("NFC", name)).result["content"] == name
    assert paths(call("list", path="docs/")) == ["docs/plan.md"]
    assert paths(call("list", path="")) == paths(call("list"))


def test_the_root_may_be_a_link(agent, folder):
    (folder / "current").symlink_to("workspace")
    call = agent(ALL, tool=TOOL.replace("root: workspace", "root: current"))
    assert call("write", path="docs/new.md", content="x").status == "done"
    assert paths(call("list", path="docs")) == ["docs/new.md", "docs/plan.md"]


def test_a_long_file_is_read_in_pages(call, root, monkeypatch):
    (root / "log").write_text("one\ntwo\x0c\u2028\nthree\nfour")
    assert call("read", path="log", start_line=2, max_lines=2).result == {
        "path": "log",
        "content": "two\x0c\u2028\nthree\n",
        "total_lines": 4,
        "next_line": 4,
    }
    assert call("read", path="log", start_line=4).result["content"] == "four"
    assert "only 4 lines" in call("read", path="log", start_line=5).message
    monkeypatch.setattr(text, "MAX_PAGE_CHARACTERS", 5)
    assert call("read", path="log").result["next_line"] == 2
    assert "Line 3" in call("read", path="log", start_line=3).message


@pytest.mark.parametrize("before", ["", "\ufeffa"])
def test_an_empty_file(call, root, before):
    (root / "empty").write_text(before, "utf-8")
    assert call("write", path="empty", content="").status == "done"
    assert call("read", path="empty").result == {"path": "empty", "content": "", "total_lines": 0}


def test_a_file_from_windows_survives_being_read_and_written_back(call, root):
    saved = "\ufeff姓名,部门\r\n张三,支付\r\n".encode()
    (root / "staff.csv").write_bytes(saved)
    content = call("read", path="staff.csv").result["content"]
    assert content.startswith("姓名")
    call("write", path="staff.csv", content=content)
    assert (root / "staff.csv").read_bytes() == saved
    assert call("search", text="姓名").result["matches"][0]["text"] == "姓名,部门"


def test_what_is_not_utf8_text_is_named_as_such(call, root):
    (root / "gbk.txt").write_bytes("连接池 pool".encode("gbk"))
    with (root / "huge").open("wb") as file:
        file.truncate(text.MAX_FILE_BYTES + 1)
    assert "not UTF-8" in call("read", path="gbk.txt").message
    assert "larger than 64 MiB" in call("read", path="huge").message
    assert call("search", text="pool").result["not_searched"]["first"] == ["gbk.txt", "huge"]


def test_a_name_that_is_not_utf8_does_not_spoil_a_listing(call, root):
    (root / "docs" / os.fsdecode(b"\xb1\xed.txt")).write_text("pool")
    assert len(paths(call("list", path="docs"))) == 2
    assert len(paths(call("search", path="docs", text="pool"))) == 2


def test_faults_name_the_path_as_the_agent_knows_it(call, root):
    for operation, arguments, cause in [
        ("read", {"path": "nope.md"}, '"nope.md": No such file'),
        ("read", {"path": "docs"}, "It is a folder"),
        ("read", {"path": "x" * 300}, "too long"),
        ("list", {"path": "docs/plan.md"}, "Not a directory"),
        ("search", {"path": "nope", "text": "x"}, "No such file"),
        ("write", {"path": "docs", "content": ""}, "It is a folder"),
        ("write", {"path": "docs/plan.md/x", "content": ""}, "Not a directory"),
        ("delete", {"path": "nope"}, "No such file"),
        ("delete", {"path": "."}, "top folder"),
        ("move", {"source": "nope", "destination": "made/x"}, "No such file"),
        ("move", {"source": "docs", "destination": "docs/in/x"}, "inside it"),
    ]:
        outcome = call(operation, **arguments)
        assert (outcome.status, cause in outcome.message) == ("failed", True), outcome.message
        assert str(root) not in outcome.message
    assert paths(call("list")) == ["docs", "secrets", "src"]
    assert call("delete", path="a\0b").reason == "invalid_arguments"


def test_pipes_do_not_hang_a_call(call, root):
    os.mkfifo(root / "docs/pipe")
    assert "pipe, socket or device" in call("read", path="docs/pipe").message
    assert "pipe, socket or device" in call("write", path="docs/pipe", content="x").message
    assert call("list", path="docs/pipe").status == "failed"
    assert paths(call("search", path="docs", text="pool")) == ["docs/plan.md"]
    assert paths(call("search", path="docs/pipe", text="pool")) == []
    assert call("list", path="docs").result["entries"][0] == {"path": "docs/pipe", "type": "other"}


def test_a_write_keeps_the_mode_and_respects_read_only(call, root):
    script = root / "docs/plan.md"
    script.chmod(0o4750)
    call("write", path="docs/plan.md", content="new")
    assert stat.S_IMODE(script.stat().st_mode) == 0o750
    script.chmod(0o444)
    assert "read-only" in call("write", path="docs/plan.md", content="newer").message
    assert script.read_text() == "new"
    call("write", path="fresh", content="")
    (root / "plain").touch()
    assert (root / "fresh").stat().st_mode == (root / "plain").stat().st_mode


def test_a_reader_never_sees_half_a_write(call, root):
    versions, seen, done = ["a" * 300_000, "b" * 200_000], set(), threading.Event()
    call("write", path="big", content=versions[0])

    def read():
        while True:
            seen.add((root / "big").read_text())
            if done.is_set():
                return

    reader = threading.Thread(target=read)
    reader.start()
    try:
        for turn in range(6):
            assert call("write", path="big", content=versions[turn % 2]).status == "done"
    finally:
        done.set()
        reader.join()
    assert seen and seen <= set(versions)


def test_a_write_is_flushed_before_its_rename_and_its_folder_after(root, monkeypatch):
    steps, fsync = [], os.fsync

    def watch(descriptor):
        is_folder = stat.S_ISDIR(os.fstat(descriptor).st_mode)
        steps.append(("folder" if is_folder else "file", (root / "new").exists()))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", watch)
    disk.write(root / "new", b"x")
    assert steps == [("file", False), ("folder", True)]


def test_a_write_that_fails_leaves_the_old_file_and_nothing_else(root, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        disk.write(root / "docs/plan.md", b"new")
    assert [path.name for path in (root / "docs").iterdir()] == ["plan.md"]
    assert "pool size" in (root / "docs/plan.md").read_text()


def test_a_move_never_overwrites(call, root):
    (root / "empty").mkdir()
    for source, destination in [
        ("docs/plan.md", "src/app/pool.py"),
        ("docs/plan.md", "src"),
        ("docs", "empty"),
    ]:
        assert "destination exists" in call("move", source=source, destination=destination).message
    assert (root / "src/app/pool.py").read_text() == "pool = 5\n"
    assert (root / "docs/plan.md").exists()


def test_deleting_or_moving_a_link_never_takes_what_it_leads_to(call, root):
    (root / "latest").symlink_to("docs")
    (root / "src/out").symlink_to("../../outside")
    for path in ("latest", "latest/"):
        assert "is a link" in call("delete", path=path).message
    assert "is a link" in call("move", source="latest", destination="x").message
    assert call("delete", path="src/out").reason == "outside_root"
    assert call("delete", path="src").status == "done"
    assert (root / "docs/plan.md").exists() and (root / "../outside/key.txt").exists()


def test_links_are_listed_only_if_they_lead_to_what_may_be_read(agent, root):
    call = agent(ALL, "{effect: deny, operation: files.read, resource: 'path:secrets/**'}")
    links = {"good": "plan.md", "key": "../secrets/key.txt", "out": "../../outside"}
    for name, target in {**links, "broken": "nope", "loop": "loop", "self": "."}.items():
        (root / "docs" / name).symlink_to(target)
    listed = call("list", path="docs")
    assert paths(listed) == ["docs/good", "docs/plan.md", "docs/self"]
    assert listed.result["entries"][0]["link_to"] == "docs/plan.md"
    assert paths(call("search", path="docs", text="pool")) == ["docs/plan.md"]
    assert call("read", path="docs/out/key.txt").reason == "outside_root"


@pytest.fixture
def after_the_check(monkeypatch):
    """after_the_check(change) makes a change between the next decision and its call."""
    changes, call = [], FilesAdapter.call

    async def late(self, invocation):
        changes.pop()()
        return await call(self, invocation)

    monkeypatch.setattr(FilesAdapter, "call", late)
    return changes.append


@pytest.mark.parametrize("target", ["../outside", "secrets"])
def test_a_link_swapped_in_after_the_check_neither_escapes_nor_redirects(
    call, root, after_the_check, target
):
    (root / "docs/key.txt").write_text("harmless")
    before = (root / target / "key.txt").read_text()
    for operation, arguments in [
        ("read", {"path": "docs/key.txt"}),
        ("list", {"path": "docs"}),
        ("search", {"path": "docs", "text": "pool"}),
        ("write", {"path": "docs/key.txt", "content": "x"}),
        ("write", {"path": "docs/new/file", "content": "x"}),
        ("delete", {"path": "docs/key.txt"}),
        ("move", {"source": "docs/key.txt", "destination": "taken"}),
        ("move", {"source": "src/app/pool.py", "destination": "docs/pool.py"}),
    ]:
        is_last = arguments.get("path", arguments.get("source")) == "docs/key.txt"
        for name in ["docs", "docs/key.txt"] if is_last else ["docs"]:
            place, leads_to = root / name, root / name.replace("docs", target)

            def swap(place=place, leads_to=leads_to):
                place.rename(root / "aside")
                place.symlink_to(leads_to)

            after_the_check(swap)
            outcome = call(operation, **arguments)
            assert "changed while" in outcome.message, (operation, name)
            assert outcome.result is None
            place.unlink()
            (root / "aside").rename(place)
    assert [path.read_text() for path in (root / target).iterdir()] == [before]


def test_a_folder_swapped_in_for_a_file_is_not_deleted(call, root, after_the_check):
    def swap():
        (root / "docs/plan.md").unlink()
        (root / "secrets").rename(root / "docs/plan.md")

    after_the_check(swap)
    assert "changed while" in call("delete", path="docs/plan.md").message
    assert (root / "docs/plan.md/key.txt").exists()


@pytest.mark.parametrize(
    "rule",
    [
        "{effect: deny, operation: files.read, resource: 'path:secrets/**'}",
        "{effect: deny, operation: files.*, resource: 'path:SECRETS/**'}",
        "{effect: deny, operation: [files.list, files.search], resource: 'path:secrets/**'}",
        "{effect: ask, operation: files.read, resource: 'path:secrets/**'}",
        "{effect: deny, operation: files.read, constraints: {path: {glob: 'secrets/**'}}}",
    ],
)
def test_list_and_search_leave_out_what_may_not_be_read(agent, rule):
    call = agent(ALL, rule)
    assert paths(call("list")) == ["docs", "src"]
    assert paths(call("search", text="pool")) == ["docs/plan.md", "src/app/pool.py"]
    assert "key.txt" not in str(call("list", path="secrets").result)
    assert "CANARY" not in str(call("search", path="secrets/key.txt", text="pool").result)


def test_a_denied_file_leaves_no_trace_in_a_search(agent, root):
    (root / "docs/x.env").write_bytes(b"\xff")
    (root / "docs/y.env").write_text("pool")
    call = agent(ALL, "{effect: deny, operation: files.read, resource: 'path:**/*.env'}")
    assert call("search", path="docs", text="pool", limit=1).result == {
        "matches": [{"path": "docs/plan.md", "line": 2, "text": "Raise the pool size."}],
        "truncated": False,
    }


@pytest.mark.parametrize("pattern", ["src/app/**", "**/*.py", "src/app/pool.py"])
def test_an_agent_finds_its_way_to_the_little_that_it_may_read(agent, pattern):
    call = agent(
        "{effect: allow, operation: [files.list, files.search]}",
        f"{{effect: allow, operation: files.read, resource: 'path:{pattern}'}}",
    )
    assert paths(call("list")) == ["src"]
    assert paths(call("list", path="src")) == ["src/app"]
    assert paths(call("list", path="src/app")) == ["src/app/pool.py"]
    assert paths(call("search", text="pool")) == ["src/app/pool.py"]


def test_an_agent_that_is_kept_to_one_folder_is_told_which(agent):
    call = agent("{effect: allow, operation: files.*, resource: 'path:docs/**'}")
    refused = call("list")
    assert refused.status == "denied" and "docs/**" in refused.message
    assert paths(call("list", path="docs")) == ["docs/plan.md"]
    assert paths(call("search", path="docs", text="pool")) == ["docs/plan.md"]


def test_an_agent_with_no_rule_on_read_lists_by_its_rules_on_list(agent):
    call = agent(
        "{effect: allow, operation: files.list}",
        "{effect: deny, operation: files.read, resource: 'path:secrets/**'}",
    )
    assert paths(call("list")) == ["docs", "src"]


def test_a_listing_that_rules_have_emptied_says_so(agent):
    result = agent(ALL, "{effect: deny, operation: files.read}")("list").result
    assert (result["entries"], result["note"]) == ([], "Files that you may not read are left out.")


def test_a_move_does_not_uncover_what_may_not_be_read(agent, root):
    call = agent(ALL, "{effect: deny, operation: files.read, resource: 'path:**/key.txt'}")
    assert "may not read" in call("move", source="secrets/key.txt", destination="k").message
    assert call("move", source="secrets", destination="vault").status == "done"
    call = agent(ALL, "{effect: deny, operation: files.read, resource: 'path:vault/**'}")
    assert "may not read" in call("move", source="vault", destination="open").message
    assert call("move", source="docs/plan.md", destination="vault/plan.md").status == "done"


def test_the_projects_own_files_are_never_shown(agent):
    call = agent(ALL, tool=TOOL.replace("root: workspace", "root: ."))
    assert paths(call("list")) == ["outside", "workspace"]
    assert paths(call("search", text="adapter")) == []
    assert call("write", path="agents/me.yaml", content="").reason == "protected"


def test_only_content_that_is_shown_labels_the_run(agent, write):
    write("salary pool\n", "workspace/hr/pay.txt")
    call = agent(ALL, "{effect: deny, operation: files.write, when: {seen: [confidential]}}")
    assert "hr" in paths(call("list"))
    assert paths(call("search", text="Raise")) == ["docs/plan.md"]
    assert call("write", path="a", content="").status == "done"
    assert paths(call("search", text="salary")) == ["hr/pay.txt"]
    assert call("write", path="a", content="").status == "denied"


def test_search_is_literal_bounded_and_skips_gits_own_files(call, root, write):
    write("a.c (x)\nabc\nA.C\n" + "y" * 3000 + "a.c" + "z" * 3000, "workspace/docs/t.txt")
    write("a.c", "workspace/.git/config")
    first, long = call("search", text="a.c").result["matches"]
    assert (first["line"], long["line"]) == (1, 4)
    assert "ya.cz" in long["text"] and len(long["text"]) == 502
    assert len(paths(call("search", text="a.c", ignore_case=True))) == 3
    assert call("search", text="a.c", limit=1).result["truncated"] is True
    assert call("search", text="a.c", limit=2).result["truncated"] is False
    assert call("search", text="").reason == "invalid_arguments"


def test_a_search_cannot_spell_out_a_secret(agent, write, monkeypatch):
    monkeypatch.setenv("TOKEN", "tok-0123456789")
    other = "---\ntool: {name: c, owner: o, adapter: command, config: {env: {T: '${env:TOKEN}'}}}\n"
    write("token: tok-0123456789\n", "workspace/leak.txt")
    call = agent(ALL, tool=TOOL + other)
    assert call("search", text="token:").result["matches"][0]["text"] == "token: ***"
    assert paths(call("search", text="tok-01")) == []


def test_a_listing_comes_in_pages(call):
    first = call("list", limit=2)
    assert (paths(first), first.result["truncated"]) == (["docs", "secrets"], True)
    rest = call("list", limit=2, skip=2)
    assert (paths(rest), rest.result["truncated"]) == (["src"], False)


def test_no_descriptor_is_left_open(root):
    before = len(os.listdir("/dev/fd"))  # noqa: PTH208
    for path in ("docs", "docs/plan.md", "docs/plan.md/x", "nope/x"):
        for act in (disk.entries, lambda p: disk.read(p, 9), lambda p: disk.write(p, b"")):
            with contextlib.suppress(OSError):
                act(root / path)
    assert len(os.listdir("/dev/fd")) <= before  # noqa: PTH208


def test_a_missing_root_is_not_made(agent, folder):
    call = agent(ALL, tool=TOOL.replace("root: workspace", "root: typo"))
    assert "its root, typo, is not a folder" in call("write", path="a", content="").message
    assert not (folder / "typo").exists()


@pytest.mark.parametrize(
    ("operations", "problem"),
    [
        ("{reed: {}}", 'Did you mean "read"'),
        ("{read: {resources: [doc]}}", "brings its own resources"),
    ],
)
def test_an_edit_that_cannot_work_does_not_load(folder, write, operations, problem):
    write(f"{TOOL}  operations: {operations}")
    with pytest.raises(ProjectError, match=problem):
        Project.load(folder)


def test_an_operation_can_be_turned_off(agent):
    call = agent(ALL, tool=TOOL + "  operations: {delete: {status: disabled}}\n")
    assert call("delete", path="docs").reason == "disabled"


def test_a_folder_is_not_half_deleted(call, root, monkeypatch):
    (root / "src/main.py").write_text("")
    shut, access = (root / "src/app").stat(), os.access

    def but_for_one_folder(name, mode, *, dir_fd=None):  # No mode stops root, which may run this.
        is_shut = dir_fd is not None and os.path.samestat(os.fstat(dir_fd), shut)
        return not is_shut and access(name, mode, dir_fd=dir_fd)

    monkeypatch.setattr(os, "access", but_for_one_folder)
    assert "so nothing was" in call("delete", path="src").message
    assert (root / "src/main.py").exists() and (root / "src/app/pool.py").exists()


def finder(condition):
    operations = "[files.list, files.search]"
    return f"{{effect: allow, operation: {operations}, constraints: {{path: {condition}}}}}"


@pytest.mark.parametrize("condition", ["[., src]", "{in: [., src], if_absent: true}"])
def test_an_allow_on_an_exact_folder_shows_what_it_holds(agent, condition):
    call = agent(finder(condition))
    assert paths(call("list", path="src")) == ["src/app"]
    assert paths(call("list")) == ["docs", "secrets", "src"]
    found = call("search", path="src", text="pool")
    assert paths(found) == ["src/app/pool.py"] and "note" not in found.result
    assert call("list", path="docs").status == "denied"


@pytest.mark.parametrize(
    "rule",
    [
        "{effect: deny, operation: files.*, resource: 'path:secrets/**'}",
        "{effect: deny, operation: files.read, resource: 'path:secrets/**'}",
        "{effect: ask, operation: [files.list, files.search], constraints: {path: [secrets]}}",
    ],
)
def test_denies_hold_beneath_an_exact_folder(agent, rule):
    call = agent(finder("[.]"), rule)
    assert paths(call("list")) == ["docs", "src"]
    assert paths(call("search", text="pool")) == ["docs/plan.md", "src/app/pool.py"]


def test_an_exact_folder_shows_no_link_out_of_it_and_labels_the_run(agent, root, write):
    (root / "docs/key").symlink_to("../secrets/key.txt")
    write("pool\n", "workspace/hr/pay.txt")
    guard = "{effect: deny, operation: files.list, when: {seen: [confidential]}}"
    call = agent(finder("[docs, .]"), guard)
    assert paths(call("list", path="docs")) == ["docs/plan.md"]
    assert "hr/pay.txt" in paths(call("search", text="pool"))
    assert call("list", path="docs").status == "denied"


def test_a_pattern_on_the_path_still_chooses_the_files(agent, write):
    write("pool\n", "workspace/docs/private.txt")
    found = agent(finder("{glob: [docs, 'docs/*.md']}"))("search", path="docs", text="pool")
    assert paths(found) == ["docs/plan.md"] and found.result["note"]


def test_a_file_is_not_moved_into_an_exact_folder_to_be_searched(agent):
    call = agent(finder("[docs]"), "{effect: allow, operation: files.move}")
    assert call("move", source="secrets/key.txt", destination="docs/a/key.txt").status == "failed"
    assert call("move", source="docs/plan.md", destination="docs/a/plan.md").status == "done"


@pytest.mark.parametrize("effect", ["ask", "deny"])
@pytest.mark.parametrize("source", ["secrets/key.txt", "secrets"])
def test_a_file_is_not_moved_to_where_only_others_can_read_it(agent, effect, source):
    call = agent(
        ALL,
        f"{{effect: {effect}, operation: files.read, resource: 'path:secrets/**'}}",
        "{effect: deny, operation: files.read, resource: 'path:docs/**'}",
    )
    assert call("move", source=source, destination="docs/key").status == "failed"
    assert call("move", source="secrets/key.txt", destination="secrets/old").status == "done"
    assert call("move", source="src/app", destination="docs/app").status == "done"


def test_a_person_can_approve_a_move_out_from_under_an_ask(root, open_gateway):
    ask = "{effect: ask, operation: files.*, resource: 'path:secrets/**'}"
    people = "people: {platform: {}}"
    gateway = open_gateway(f"{TOOL}---\n{people}\nagent: {{id: a, policies: [{ALL}, {ask}]}}")
    run, arguments = gateway.run("a"), {"source": "secrets/key.txt", "destination": "docs/key"}
    gateway.approve(run.call("files.move", arguments).approval_id, by="platform")
    assert run.call("files.move", arguments).status == "done"
