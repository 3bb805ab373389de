"""Git's history of denied files, and the Git commands that cannot show a file's content."""

import os
import re
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from reachgate.adapters.command.sandbox import bubblewrap
from reachgate.base.git_files import git_folders_of
from reachgate.base.paths import GIT, scan

_TIMEOUT_SECONDS = 60
_SUBMODULE = "160000"
_OPERAND = r"|--|[^-].*"
_WITHOUT_CONTENT = {
    "status": r"-[sbz]+|-u\w*|--(short|branch|long|ignored|(porcelain|untracked-files)(=\w+)?)"
    + _OPERAND,
    "log": r"-\d+|-n\d*|--(oneline|all|graph|decorate|reverse|no-merges|name-only|name-status)"
    r"|--(max-count|since|until|author|grep|format|pretty|date)=.*" + _OPERAND,
    "branch": r"-[arv]+|--(all|list|remotes|show-current)",
    "rev-parse": r"--(abbrev-ref|short|verify|show-toplevel|is-inside-work-tree)" + _OPERAND,
    "ls-files": r"-[coz]+|--(cached|others|exclude-standard)" + _OPERAND,
    "add": r"-[Auv]+|--(all|update)" + _OPERAND,
    "commit": r"-[qs]+|--(allow-empty|quiet|signoff|message=.*)",
}
"""Each Git command that shows no file's content, with the words that may follow it."""

_known: dict[Path, tuple[frozenset[str], frozenset[str]]] = {}
"""For each Git folder, the commits that have been read, and the names in their history."""


class GitHistory(NamedTuple):
    names: frozenset[str]
    """Each file that is staged, or is in any commit that a ref or a reflog leads to."""
    has_submodules: bool


def work_trees(top: Path) -> Iterator[Path]:
    """Each folder with a `.git` in a folder, or above it."""
    yield from (above for above in top.parents if os.path.lexists(above / GIT))
    waiting = [str(top)]
    while waiting:
        found = scan(folder := waiting.pop())
        if found.has_git:
            yield Path(folder)
        waiting += (f"{folder}/{name}" for name in found.folders if name != GIT)


def read_history(work_tree: Path) -> GitHistory | None:
    """The names of the files that a repository holds. None if Git cannot tell."""
    folder = git_folders_of(work_tree)[0]
    seen, names = _known.get(folder, (frozenset(), frozenset()))
    try:
        staged = _git(work_tree, folder, ["ls-files", "--stage", "-z"]).split("\0")[:-1]
        tips = _git(work_tree, folder, ["rev-list", "--no-walk", "--all", "--reflog"]).split()
        if new := set(tips) - seen:
            log = ["log", "--format=", "--name-only", "-z", "--no-renames", "-m", "--root"]
            log += ["--no-show-signature", "--diff-merges=separate", "--ignore-missing", "--stdin"]
            commits = "".join(f"{line}\n" for line in (*new, *(f"^{tip}" for tip in seen)))
            names |= set(_git(work_tree, folder, log, commits).split("\0")) - {""}
            _known[folder] = seen | new, names
    except subprocess.SubprocessError:
        return None
    tracked = [line.partition("\t")[2] for line in staged]
    has_submodules = any(line.startswith(_SUBMODULE) for line in staged)
    return GitHistory(names.union(tracked), has_submodules)


def _git(work_tree: Path, folder: Path, words: Sequence[str], stdin: str = "") -> str:
    """Run Git where it can change nothing, since an agent may have made the repository."""
    argv = [bubblewrap(), "--unshare-all", "--die-with-parent", "--cap-drop", "ALL"]
    argv += ["--ro-bind", "/", "/", "--dev", "/dev", "--chdir", str(work_tree), "--", "git"]
    argv += ["--no-replace-objects", f"--git-dir={folder}", "-c", "core.fsmonitor=false", *words]
    done = subprocess.run(
        argv,
        input=stdin.encode(),
        env={"PATH": os.environ.get("PATH", os.defpath), "GIT_ALLOW_PROTOCOL": ""},
        capture_output=True,
        timeout=_TIMEOUT_SECONDS,
        check=True,
    )
    return os.fsdecode(done.stdout)


def command_without_content(argv: Sequence[str]) -> str | None:
    """The name of the Git command in `argv`, if with these options it shows no file's content."""
    program, *words = argv
    while words[:1] == ["-c"] and re.match(r"user\.(name|email)=", "".join(words[1:2])):
        del words[:2]
    words = words[1:] if words[:1] == ["--no-pager"] else words
    if program != "git" or not words or words[0] not in _WITHOUT_CONTENT or words == ["add"]:
        return None
    name, rest = words[0], iter(words[1:])
    for word in rest:
        if name == "commit" and word in ("-m", "-qm", "--message"):
            next(rest, None)
        elif not re.fullmatch(_WITHOUT_CONTENT[name], word, re.S):
            return None
    return name
