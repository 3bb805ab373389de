"""The operations on one branch. Each shows only the files that the agent's rules leave open."""

import functools
import itertools
import os
import re
from collections.abc import Iterator
from typing import Any

from reachgate.adapters.base import Invocation, Standing
from reachgate.adapters.errors import ToolError
from reachgate.adapters.git.repository import Branch, Repository
from reachgate.adapters.text import LEFT_OUT, MAX_FILE_BYTES, excerpt, page
from reachgate.adapters.threads import in_thread
from reachgate.base.enums import Action
from reachgate.base.secrets import Mask
from reachgate.base.text import quote
from reachgate.policy.resources import Resource
from reachgate.policy.rules.patterns import fold

MAX_DIFF_BYTES = 1024 * 1024
MAX_HIDDEN_FILES = 5000
_READS = ("search_code", "read_file", "log", "diff")
# `COMMIT:PATH`, the line's number, the match's column and the line. A path may hold a line feed.
_MATCH = re.compile(rb"[0-9a-f]+:([^\0]+)\0(\d+)\0(\d+)\0([^\n]*)\n")


class BranchView:
    """One call, on the commit that its branch was at when the call began."""

    def __init__(
        self, repository: Repository, branch: Branch, invocation: Invocation, mask: Mask
    ) -> None:
        self._repository = repository
        self._branch = branch
        self._may = invocation.may
        self._mask = mask
        self._arguments = {**invocation.arguments, "branch": branch.name}
        self._resource = Resource("repo", repository.name, Action.READ)
        self._path: str | None = invocation.arguments.get("path")
        # A path has one spelling, so that a constraint on it holds.
        if self._path and {"", ".", ".."} & set(self._path.removesuffix("/").split("/")):
            raise ToolError(
                f"{quote(self._path)} is not a path in the repository. Write it like src/app.py, "
                'with no "." or ".." and no / in front; for the whole repository, leave it out.'
            )
        self._within = ["--", f":(top,literal){self._path}" if self._path else ":(top)"]

    async def search_code(self) -> dict[str, Any]:
        arguments = self._arguments
        answer = await self._repository.git(
            *("grep", "--null", "--line-number", "--column", "--full-name", "-I", "--no-color"),
            *("--no-textconv", "--no-recurse-submodules"),
            "--extended-regexp" if arguments["regex"] else "--fixed-strings",
            *(["--ignore-case"] if arguments["ignore_case"] else []),
            *("-e", arguments["keyword"], self._branch.commit, *self._within),
            fine=(0, 1),
        )
        limit = arguments["limit"]
        matches = await in_thread(list, itertools.islice(self._matches(answer.output), limit + 1))
        truncated = answer.truncated or len(matches) > limit
        return {"matches": matches[:limit], "truncated": truncated, **self._note()}

    async def read_file(self) -> dict[str, Any]:
        path = self._arguments["path"]
        if self._is_hidden(path):
            raise ToolError(f"{quote(path)} is not open to you.")
        wanted = f"{self._branch.commit}:{path}\n".encode()
        answer = await self._repository.git(
            "cat-file", "--batch", stdin=wanted, maximum=MAX_FILE_BYTES + 256
        )
        header, _, content = answer.output.partition(b"\n")
        if not re.fullmatch(rb"[0-9a-f]+ blob \d+", header):
            raise ToolError(f"{quote(path)} is not a file on {quote(self._branch.name)}.")
        return await in_thread(page, path, content[:-1], self._arguments)

    async def log(self) -> dict[str, Any]:
        limit, skip = self._arguments["limit"], self._arguments.get("skip", 0)
        answer = await self._repository.git(
            *("rev-list", f"--max-count={limit + 1}", f"--skip={skip}", "--encoding=UTF-8"),
            *("--format=%x00%H%x00%an%x00%aI%x00%B%x00", self._branch.commit),
            *(self._within if self._path else ["--"]),
        )
        fields = answer.output.decode(errors="replace").split("\0")[:-1]
        commits = [
            {"commit": commit, "author": author, "date": date, "message": message.strip()}
            for _, commit, author, date, message in zip(*[iter(fields)] * 5, strict=False)
        ]
        return {"commits": commits[:limit], "truncated": answer.truncated or len(commits) > limit}

    async def diff(self) -> dict[str, Any]:
        ends = await self._ends()
        command = ("diff-tree", "-r", "--root", "--no-commit-id", "--no-ext-diff", "--no-textconv")
        changed = await self._repository.git(
            *command, "--name-only", "-z", "--no-renames", *ends, *self._within
        )
        names = os.fsdecode(changed.output).split("\0")[:-1]
        hidden = await in_thread(list, filter(self._is_hidden, names))
        if changed.truncated or len(hidden) > MAX_HIDDEN_FILES:
            raise ToolError('Too many files have changed. Give a "path".')
        answer = await self._repository.git(
            *(*command, "--patch", "--find-renames", "--no-color", "--submodule=short"),
            *(*ends, *self._within, *(f":(top,literal,exclude){name}" for name in hidden)),
            maximum=MAX_DIFF_BYTES,
        )
        patch = answer.output[: answer.output.rfind(b"\n") + 1].decode(errors="replace")
        return {"commit": ends[-1], "diff": patch, "truncated": answer.truncated, **self._note()}

    async def create_branch(self) -> dict[str, Any]:
        name, start = self._arguments["name"], self._branch
        for taken in await self._repository.branches():
            if fold(taken.name) == fold(name):  # One file, where the file system ignores case.
                raise ToolError(f"The branch {quote(taken.name)} already exists.")
        if any(self._reads(op, name) and not self._reads(op, start.name) for op in _READS):
            raise ToolError(
                f"You may not read {quote(start.name)}, so you cannot copy it to a branch that "
                "you may read. Start from another branch."
            )
        await self._repository.create_branch(name, start.commit)
        return {"branch": name, "from": start.name, "commit": start.commit}

    def _reads(self, operation: str, branch: str) -> bool:
        arguments = {"repo": self._repository.name, "branch": branch}
        return self._may.standing(self._resource, operation, arguments) is Standing.ALLOWED

    def _is_hidden(self, path: str) -> bool:
        """A file of the gateway's own, or one that a deny or an ask would fire on if it were
        named: to `read_file`, or to the running operation."""
        files = self._repository.working_folder
        return bool(files and self._may.protects(files / path)) or Standing.BARRED in (
            self._to_read(path),
            self._may.standing(self._resource, None, {**self._arguments, "path": path}),
        )

    def _to_read(self, path: str) -> Standing:
        arguments = {"repo": self._repository.name, "branch": self._branch.name, "path": path}
        return self._may.standing(self._resource, "read_file", arguments)

    def _note(self) -> dict[str, str]:
        """Where `read_file` is barred broadly, an empty result must not pass for the truth."""
        return {"note": LEFT_OUT} if self._to_read(self._path or ".") is Standing.BARRED else {}

    def _matches(self, output: bytes) -> Iterator[dict[str, Any]]:
        is_hidden, position = functools.cache(self._is_hidden), 0
        while found := _MATCH.match(output, position):
            position = found.end()
            path, line, column, data = found.groups()
            text = self._mask.text(whole := data.decode("utf-8-sig", errors="replace"))
            # A match inside a secret is none: else a search could spell one out, guess by guess.
            if text != whole and self._arguments["keyword"].lower() not in text.lower():
                continue
            if not is_hidden(os.fsdecode(path)):
                start = len(data[: int(column) - 1].decode(errors="replace"))
                name = path.decode(errors="replace")
                yield {"path": name, "line": int(line), "text": excerpt(text, start)}

    async def _ends(self) -> list[str]:
        """What a diff compares. Both are in the branch's own history, so it shows no other's."""
        repository, arguments, end = self._repository, self._arguments, self._branch.commit
        if "base" in arguments and "commit" in arguments:
            raise ToolError('Give "base" or "commit", not both.')
        if "base" in arguments:
            base = await repository.branch(arguments["base"])
            shared = await repository.git("merge-base", base.commit, end, fine=(0, 1))
            if shared.code:
                names = f"{quote(base.name)} and {quote(self._branch.name)}"
                raise ToolError(f"{names} share no history.")
            return [shared.output.decode().strip(), end]
        if "commit" in arguments:
            end = await repository.commit_on(self._branch, arguments["commit"])
        parents = await repository.git("rev-list", "--parents", "-1", end, "--")
        return [*parents.output.decode().split()[1:2], end]
