"""The limits of the adapters that work on this machine: files, knowledge, command and git."""

import os
import subprocess

from reachgate import ProjectError
from reachgate.adapters.knowledge import index
from tests.fuzz.limits.scenarios import (
    FAR,
    KIB,
    MIB,
    calling,
    counted,
    scenario,
    sparse_file,
    within,
)

PAGE = 4 * MIB


def paged(result):
    return f"{len(result['content'])} characters, next {result.get('next_line')}"


def first_match(result):
    return f"{len(result['matches'][0]['text'].strip('…'))} characters"


def linked(folder, names):
    """Create many files quickly, as hard links. One file can have only a limited number."""
    folder.mkdir(parents=True)
    handle = os.open(folder, os.O_RDONLY)
    for number, name in enumerate(names):
        if number % 20_000 == 0:
            (folder / (first := name)).touch()
        else:
            os.link(first, name, src_dir_fd=handle, dst_dir_fd=handle)
    os.close(handle)


@scenario(
    f"done: {PAGE} characters, next 2",
    "is longer than 4,194,304 characters",
    *['" is larger than 64 MiB'] * 2,
    "{'count': 2, 'why': 'not UTF-8 text, unreadable, or over 64 MiB'",
)
def files_sizes(folder):
    sparse_file(folder / "work/under", 64 * MIB, b"x" * (PAGE - 1) + b"\nx\n")
    sparse_file(folder / "work/line", PAGE + 1)
    sparse_file(folder / "work/over", 64 * MIB + 1)
    sparse_file(folder / "work/far", FAR)
    with calling(folder, "files", root="work") as call:
        yield within(4 * 64, lambda: call("read", paged, path="under"))
        yield call("read", path="line")
        yield from (call("read", path=name) for name in ("over", "far"))
        yield call("search", text="needle")


@scenario(
    *("done: 10000 and more", "maximum of 10000"),
    *("done: 1000 and more", "maximum of 1000", "done: 500 characters"),
    *("done: 0 in all", "longer than 4096"),
)
def files_entries_and_matches(folder):
    linked(folder / "work/many", map(str, range(10_001)))
    (folder / "work/lines").write_text("needle\n" * 100_000)
    (folder / "work/line").write_text("needle".center(8 * MIB))
    with calling(folder, "files", root="work") as call:
        for limit in (10_000, 10**9):
            yield call("list", counted("entries"), path="many", limit=limit)
        for limit in (1000, 10**9):
            yield call("search", counted("matches"), path="lines", text="needle", limit=limit)
        yield call("search", first_match, path="line", text="needle")
        for length in (4096, MIB):
            yield call("search", counted("matches"), path="line", text="x" * length)


def passages(result):
    lengths = [len(passage["text"]) for passage in result["results"]]
    return f"{len(lengths)} of up to {max(lengths)}, skipped {sorted(result.get('skipped', []))}"


@scenario(
    "done: 50 of up to 1999, skipped ['far.txt is larger than 64 MiB', 'over.txt is larger",
    *("maximum of 50", "done: 3 of", "longer than 1000"),
)
def knowledge_files_and_queries(folder):
    """Blank space fills the largest file, for to index that many words takes many seconds."""
    sparse_file(folder / "work/over.txt", 64 * MIB + 1)
    sparse_file(folder / "work/far.txt", FAR)
    (folder / "work/under.txt").write_text(("pool " * 400_000).rjust(64 * MIB))
    with calling(folder, "knowledge", root="work") as call:
        yield from (call("query", passages, query="pool", limit=maximum) for maximum in (50, 10**9))
        words = "pool " + "".join(map(chr, range(0x4E00, 0x9E00)))
        yield from (call("query", passages, query=words[:length]) for length in (1000, None))


@scenario("done: 1 of", "or 512 MiB", "done: 1 of", "over 2,000 files")
def knowledge_roots(folder):
    """A file whose name is not UTF-8 counts, and is not read. The limit on files is lowered."""
    for number in range(8):
        sparse_file(folder / f"work/\udcff{number}.txt", 64 * MIB - 1)
    (folder / "work/a.txt").write_text("the pool")
    with calling(folder, "knowledge", root="work") as call:
        yield call("query", passages, query="pool")
        for number in range(1000):
            sparse_file(folder / f"work/{number}.txt", 64 * MIB)
        yield within(64, lambda: call("query", query="pool"))
        for number in range(1000):
            (folder / f"work/{number}.txt").unlink()
        index.MAX_FILES //= 50
        linked(folder / "work/many", (f"{number}.md" for number in range(1991)))
        yield call("query", passages, query="pool")
        (folder / "work/b.txt").touch()
        yield call("query", query="pool")


def printed(result):
    return f"{result['stdout'].count('Y')} {'and more' if result['truncated'] else 'in all'}"


@scenario(f"done: {MIB} in all", f"done: {MIB} and more", "unknown: ", "2097152")
def command_output(folder):
    config = {"max_output": 2 * MIB}
    operations = {
        "some": {"action": "read", "argv": ["head", "-c", "{size}", "work/lines"]},
        "endless": {"action": "write", "argv": ["yes"], "timeout": "300ms"},
    }
    sparse_file(folder / "work/lines", FAR, b"Y\n" * MIB)
    with (folder / "work/lines").open("r+b") as file:
        file.seek(255 * MIB)
        file.write(b"Y\n" * (MIB // 2))
    with calling(folder, "command", config=config, operations=operations) as call:
        yield from (call("some", printed, size=size) for size in (2 * MIB, 256 * MIB))
        yield call("endless")
    try:
        with calling(folder, "command", config={"max_output": FAR}, operations=operations):
            yield "loaded"
    except ProjectError as error:
        yield error


@scenario(*["done", "128 KiB in one argument", "done", "1 MiB in all", "done", "1,000 words"])
def command_arguments(folder):
    word, words = "x" * (128 * KIB - 1), [f"w{number}" for number in range(50_000)]
    with calling(folder, "command", operations={"exec": {}}) as call:
        for rest in ([word], [word + "x"], [word[:-20]] * 8, [word] * 60):
            yield call("exec", argv=["true", *rest])
        for count in (998, None):
            yield call("exec", argv=["env", "true", *words[:count]])


def repository(folder, *commits, branches=0):
    """Each commit gives the files that it adds. They are packed as they come, with no work tree."""
    stream = []
    for number, files in enumerate(commits, 1):
        stream.append(b"commit refs/heads/main\nmark :%d\n" % number)
        stream.append(b"committer alice <alice@corp.example> 0 +0000\ndata 0\n")
        for name, data in files.items():
            stream += b"M 644 inline %b\ndata %d\n" % (name.encode(), len(data)), data, b"\n"
    git = ["git", "-c", "core.compression=1", f"--git-dir={folder / 'r.git'}"]
    subprocess.run([*git, "init", "-q", "-b", "main"], check=True)
    subprocess.run(
        [*git, "fast-import", "--quiet", "--depth=0"], input=b"".join(stream), check=True
    )
    head = subprocess.check_output([*git, "rev-parse", "main"], text=True).strip()
    refs = (f"{head} refs/heads/b{number:05}\n" for number in range(branches))
    (folder / "r.git/packed-refs").write_text("".join(refs))
    return {"repos": {"r": "r.git"}, "default_branch": "main"}


@scenario(f"done: {PAGE} characters, next 2", '"over" is larger than 64 MiB')
def git_files(folder):
    text = (b"x" * (PAGE - 1) + b"\n") * 16
    config = repository(folder, {"under": text, "over": text + b"x" * KIB})
    with calling(folder, "git", config=config) as call:
        yield from (call("read_file", paged, path=name) for name in ("under", "over"))


@scenario(
    *("done: 1000 and more", "done: 10000 and more", "done: 1000 and more"),
    *("maximum of 1000", "maximum of 10000", "maximum of 1000"),
    *("done: 500 characters", "done: 15 and more"),
)
def git_lists(folder):
    files = {"lines": b"needle\n" * 1_000_000, "wide": (b"pin".center(MIB) + b"\n") * 20}
    config = repository(folder, *[{}] * 1000, files, branches=10_000)
    with calling(folder, "git", config=config) as call:
        for more in (0, 10**9):
            yield call("log", counted("commits"), limit=1000 + more)
            yield call("list_branches", counted("branches"), limit=10_000 + more)
            yield call("search_code", counted("matches"), keyword="needle", limit=1000 + more)
        yield from (
            call("search_code", s, keyword="pin") for s in (first_match, counted("matches"))
        )


@scenario("done: 1000 in all", "done: 1023 and more", "done: 1 in all", "Too many files")
def git_diffs(folder):
    line = b"y" * (KIB - 2) + b"\n"
    files = {"under": line * 1000, "over": line * 8000, "a/b/shown": line}
    files |= {f"a/b/hidden{number}": b"" for number in range(5000)} | {"a/hidden": b""}
    deny = {"effect": "deny", "operation": "t.read_file"}
    deny["constraints"] = {"path": {"glob": "**/hidden*"}}

    def lines(result):
        return counted("added")({**result, "added": result["diff"].split("\n+y")[1:]})

    with calling(folder, "git", [deny], config=repository(folder, files)) as call:
        yield from (call("diff", lines, path=path) for path in ("under", "over", "a/b", "a"))
