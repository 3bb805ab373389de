"""One local repository, reached through Git's plumbing commands.

Nothing that an agent writes is ever read by Git as an option or a revision: a branch is looked up
by its exact name, and only the commit's id goes further.
"""

import contextlib
import os
import shutil
from pathlib import Path
from typing import NamedTuple

from reachgate.adapters.errors import Misconfigured, ToolError
from reachgate.adapters.processes import Output, Process
from reachgate.adapters.text import MAX_FILE_BYTES, Escaper
from reachgate.base.text import clip, quote

MAX_OUTPUT_BYTES = 16 * 1024 * 1024
HEADS = "refs/heads/"
_NO_FILES = Path("/dev")
"""A folder that every system has, and where no user can put a .gitattributes."""

# A repository's config can name programs. Plumbing would start only these: hooks, a file system
# monitor, a pager, and the transport that fetches what a partial clone lacks.
_OPTIONS = (
    *("--no-pager", "--no-replace-objects"),
    *("-c", f"core.hooksPath={os.devnull}"),
    *("-c", "core.fsmonitor="),
    *("-c", "core.quotePath=false"),
    *("-c", f"core.attributesFile={os.devnull}"),
)
_ENVIRONMENT = {
    "GIT_ALLOW_PROTOCOL": "none",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_INDEX_FILE": "",
    "GIT_COMMITTER_NAME": "reachgate",
    "GIT_COMMITTER_EMAIL": "reachgate@localhost",
    "LC_ALL": "C.UTF-8",
}


class Branch(NamedTuple):
    name: str
    commit: str
    checked_out: bool


class GitOutput(NamedTuple):
    output: bytes
    code: int
    truncated: bool


def git_folder(path: Path) -> Path:
    """A repository's Git folder. It is passed to Git, so that Git searches no parent folder."""
    return path / ".git" if os.path.lexists(path / ".git") else path


def git_folders(path: Path) -> list[Path]:
    """Every place that Git reads for a repository.

    In a linked worktree or a submodule, `.git` is a file that names the real folder. That folder
    can share another's refs and objects (`commondir`), and borrow more objects (`alternates`).
    """
    own = git_folder(path)
    found = [own, *_named_in(own, path, "gitdir: ")]
    found += _named_in(found[-1] / "commondir", found[-1])
    stores = [found[-1] / "objects"]
    for store in stores:
        stores += (new for new in _named_in(store / "info/alternates", store) if new not in stores)
    return [*found, *stores[1:]]


def _named_in(file: Path, base: Path, prefix: str = "") -> list[Path]:
    """The paths that one of Git's pointer files lists, one on each line."""
    with contextlib.suppress(OSError, ValueError):
        lines = os.fsdecode(file.read_bytes()).splitlines() if file.is_file() else []
        names = (line.removeprefix(prefix) for line in lines if line and line[0] != "#")
        return [Path(os.path.realpath(base / name)) for name in names]
    return []


class Repository:
    def __init__(self, name: str, path: Path) -> None:
        self.name = name
        self.path = path
        self.escape = Escaper()
        self.working_folder = None if git_folder(path) == path else path

    async def git(
        self,
        *words: str,
        stdin: bytes = b"",
        maximum: int = MAX_OUTPUT_BYTES,
        ok_codes: tuple[int, ...] = (0,),
    ) -> GitOutput:
        """Run a Git command. Raises ToolError unless its exit code is in `ok_codes`."""
        program = shutil.which("git")
        if program is None:
            raise Misconfigured("git is not installed, or not on the gateway's PATH.")
        not_a_repository = Misconfigured(
            f"the folder of {quote(self.name)} is not a Git repository."
        )
        if not self.path.is_dir():
            raise not_a_repository
        # With an empty working tree and no index, no uncommitted .gitattributes changes a result.
        places = f"--git-dir={git_folder(self.path)}", f"--work-tree={_NO_FILES}"
        argv = ["git", *places, *_OPTIONS, *words]
        out, err = Output(maximum), Output(4096)
        process = Process(
            program, argv, _NO_FILES, _ENVIRONMENT, out, err, stdin, stop_when_full=True
        )
        code = await process.run()
        cause = (
            err.head.decode(errors="backslashreplace").strip().replace(str(self.path), self.name)
        )
        if "not a git repository" in cause:
            raise not_a_repository
        if code not in ok_codes and not out.cut:
            raise ToolError(clip(cause.rpartition("fatal: ")[2], 500) or f"git ended with {code}.")
        return GitOutput(bytes(out.head), code, out.cut > 0)

    async def branches(self, prefix: str = "") -> list[Branch]:
        """The local branches. Symbolic refs are left out, since they could bypass a rule."""
        fields = "--format=%(HEAD)%00%(objectname)%00%(symref)%00%(refname)"
        result = await self.git("for-each-ref", fields, HEADS + prefix)
        rows = (row.split("\0") for row in self.escape(result.output).split("\n")[:-1])
        return [
            Branch(ref.removeprefix(HEADS), commit, head == "*")
            for head, commit, target, ref in rows
            if not target
        ]

    async def branch(self, name: str | None) -> Branch:
        """The branch of exactly this name, or the one that is checked out."""
        for branch in await self.branches(name or ""):
            if branch.name == name or (name is None and branch.checked_out):
                return branch
        if name is None:
            raise ToolError(f'{quote(self.name)} has no current branch. Give "branch".')
        raise ToolError(
            f"{quote(self.name)} has no branch {quote(name)}. Give the exact name of a local "
            "branch: a tag, a commit or an expression is not one."
        )

    async def blob(self, commit: str, path: str) -> bytes | None:
        """A file's content at a commit, or None. A file that is over the size limit is cut."""
        name = f"{commit}:{path}"
        result = await self.git(
            "cat-file", "blob", name, maximum=MAX_FILE_BYTES + 1, ok_codes=(0, 128)
        )
        return result.output if result.code == 0 or result.truncated else None

    async def paths(self, commit: str) -> set[str]:
        """The path of every file at a commit, and in the commits before it."""
        listed = await self.git(
            "ls-tree", "-r", "-z", "--name-only", commit, maximum=MAX_FILE_BYTES
        )
        history = await self.git("rev-list", "--objects", commit, "--", maximum=MAX_FILE_BYTES)
        if listed.truncated or history.truncated:
            raise ToolError(f"{quote(self.name)} has too many files to check against the rules.")
        earlier = (line.partition(" ")[2] for line in os.fsdecode(history.output).split("\n"))
        return {*os.fsdecode(listed.output).split("\0"), *earlier} - {""}

    async def commit_on(self, branch: Branch, given: str) -> str:
        """The full id of a commit in the branch's history. Any other is reported as missing."""
        # Unlike a plain `rev-parse`, this never takes the digits for the name of a ref.
        found = await self.git("rev-parse", f"--disambiguate={given}")
        for commit in found.output.decode().split():
            within = await self.git(
                "merge-base", "--is-ancestor", commit, branch.commit, ok_codes=(0, 1, 128)
            )
            if within.code == 0:
                return commit
        raise ToolError(f"There is no commit {given} on {quote(branch.name)}.")

    async def create_branch(self, name: str, commit: str) -> None:
        valid = await self.git("check-ref-format", HEADS + name, ok_codes=(0, 1))
        if valid.code or name in ("HEAD", "@") or name.startswith(("-", "refs/")):
            raise ToolError(f"{quote(name)} cannot name a branch. Try one like fix/login-timeout.")
        # Newer versions of Git also take hooks from the config. An empty event clears a hook's.
        hooks = await self.git(
            "config", "--null", "--name-only", "--get-regexp", r"^hook\..*\.event$", ok_codes=(0, 1)
        )
        keys = os.fsdecode(hooks.output).split("\0")[:-1]
        if any("=" in key for key in keys):
            raise Misconfigured("the repository's config has a hook that cannot be turned off.")
        unhooked = [word for key in keys for word in ("-c", f"{key}=")]
        # The empty old value means that the branch must not exist yet.
        await self.git(*unhooked, "update-ref", "--no-deref", HEADS + name, commit, "")
