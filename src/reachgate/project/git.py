"""Projects in a Git repository: finding one, and loading it as a commit has it."""

import contextlib
import os
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from reachgate.base.errors import Misuse, NotFound
from reachgate.base.text import quote, series
from reachgate.policy.declarations import Declarations
from reachgate.policy.policy import Policy
from reachgate.project.layout import FOLDERS, PROJECT_FILE
from reachgate.project.problems import ProjectError
from reachgate.project.project import Project

_TIMEOUT_SECONDS = 120
_SUBMODULE_MODE = "160000"


class GitError(Misuse):
    """Git cannot give what was asked for."""


def head_commit(folder: Path) -> str | None:
    """The commit that is checked out, with `-dirty` if the folder differs from it."""
    try:
        commit = _git(folder, "rev-parse", "--verify", "HEAD")
        return commit + ("-dirty" if _git(folder, "status", "--porcelain", "-z", "--", ".") else "")
    except GitError:
        return None


def find_project(start: Path) -> Path:
    """The folder of the project at or above `start` in its repository, or else of the only one.

    Returns `start` if there is none.
    """
    start = start.resolve()
    if (start / PROJECT_FILE).is_file():
        return start
    try:
        top = _top(start)
    except GitError:
        return start
    for folder in start.parents:
        if folder.is_relative_to(top) and (folder / PROJECT_FILE).is_file():
            return folder
    everything = "--cached", "--others", "--exclude-standard"
    names = _git(top, "ls-files", "-z", *everything, "--", f":(glob)**/{PROJECT_FILE}").split("\0")
    return _only_project(top, names) or start


def commit_of(folder: Path, ref: str) -> str:
    """The id of the commit that a ref names. Raises NotFound, or GitError with no repository."""
    top = _top(folder)
    try:
        return _git(top, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
    except GitError:
        hint = "In CI, fetch the whole history, and name a branch like origin/main."
        raise NotFound(f"Git knows no commit {quote(ref)}. {hint}") from None


def range_of(folder: Path, text: str) -> tuple[str, str]:
    """The two commits of `A..B`. For `A...B`, the first is where B left A, as in `git diff`."""
    dots = "..." if "..." in text else ".."
    old, new = (commit_of(folder, ref or "HEAD") for ref in text.split(dots, 1))
    if dots == "..":
        return old, new
    try:
        return _git(_top(folder), "merge-base", old, new), new
    except GitError:
        raise Misuse(
            f"The two sides of {quote(text)} have no commit in common. Fetch the whole history."
        ) from None


@contextlib.contextmanager
def checked_out(folder: Path, commit: str) -> Iterator[Path | None]:
    """A temporary copy of the project's folder as a commit has it. None if it has no project.

    The whole commit is copied, as a tool's code can be outside the folder. The repository's own
    index and files stay as they are.
    """
    top = _top(folder)
    entries = [line.split("\t", 1) for line in _git(top, "ls-tree", "-rz", commit).split("\0")[:-1]]
    markers = [name for _, name in entries if PurePosixPath(name).name == PROJECT_FILE]
    if folder.resolve() / PROJECT_FILE not in (top / name for name in markers):
        # The only project of the commit is this one, unless it is still there beside it.
        moved = (name for name in markers if not (top / name).exists())
        if (found := _only_project(top, moved)) is None:
            yield None
            return
        folder = found
    inside = folder.resolve().relative_to(top)
    for about, name in entries:
        is_policy = any(Path(name).is_relative_to(inside / each) for each in FOLDERS)
        if is_policy and about.startswith(_SUBMODULE_MODE):
            raise Misuse(f"{name} is a submodule. Check out both sides, and name their folders.")
    with tempfile.TemporaryDirectory(prefix="reachgate-") as temporary:
        copy, index = Path(temporary).resolve() / top.name, f"{temporary}/.index"
        _git(top, "read-tree", commit, GIT_INDEX_FILE=index)
        _git(top, "checkout-index", "--all", f"--prefix={copy}/", GIT_INDEX_FILE=index)
        yield copy / inside


def load_copy(copy: Path | None, commit: str) -> Project:
    """Load what `checked_out` gave. Errors name the commit. With no project, it is an empty one."""
    try:
        return Project.load(copy) if copy else Project(Path(), Policy(Declarations(tools={})))
    except ProjectError as error:
        named = [each._replace(file=f"{commit[:8]}:{each.file}") for each in error.problems]
        raise ProjectError(named) from None


def _only_project(top: Path, markers: Iterable[str]) -> Path | None:
    folders = sorted({str(PurePosixPath(name).parent) for name in markers if name})
    if len(folders) > 1:
        raise Misuse(
            f"This repository has several projects: {series(folders, 'and', 6)}. Name one with -C."
        )
    return top / folders[0] if folders else None


def _top(folder: Path) -> Path:
    return Path(_git(folder, "rev-parse", "--show-toplevel")).resolve()


def _git(folder: Path, *words: str, **variables: str) -> str:
    command = ["git", "--no-optional-locks", "-C", str(folder), *words]
    try:
        done = subprocess.run(
            command,
            capture_output=True,
            timeout=_TIMEOUT_SECONDS,
            env=os.environ | variables,
            check=False,
        )
    except (OSError, subprocess.SubprocessError) as error:
        raise GitError(f"Git cannot be run: {error}") from None
    if done.returncode:
        raise GitError(f"Git says: {done.stderr.decode(errors='replace').strip()}")
    return os.fsdecode(done.stdout).removesuffix("\n")
