"""The operations on one branch. Each shows only the files that the agent may read."""

import functools
import itertools
import os
import re
from collections.abc import Iterable, Iterator
from typing import Any

from reachgate.adapters.base import Invocation, Standing
from reachgate.adapters.content import ContentAccess
from reachgate.adapters.errors import ToolError
from reachgate.adapters.git.repository import Branch, Repository
from reachgate.adapters.text import LEFT_OUT, MASKED_LEFT_OUT, MAX_FILE_BYTES, excerpt, note, page
from reachgate.adapters.threads import in_thread
from reachgate.base.enums import Action
from reachgate.base.masking import Mask
from reachgate.base.text import quote
from reachgate.policy.resources import Resource
from reachgate.policy.rules.patterns import fold

MAX_DIFF_BYTES = 1024 * 1024
MAX_HIDDEN_FILES = 5000
_READS = {"read_file": {}, "diff": {}, "log": {}, "search_code": {"keyword": "a"}}
"""The operations that read a branch, each with the other arguments that it needs."""
# `COMMIT:PATH`, the line's number, the match's column and the line. A path may hold a line feed.
_MATCH = re.compile(rb"[0-9a-f]+:([^\0]+)\0(\d+)\0(\d+)\0([^\n]*)\n")


class BranchView:
    """Runs one call, on the commit that its branch pointed at when the call began."""

    def __init__(
        self, repository: Repository, branch: Branch, invocation: Invocation, mask: Mask
    ) -> None:
        self._repository = repository
        self._branch = branch
        self._may = invocation.may
        self._mask = mask
        self._access = ContentAccess(invocation, "read_file")
        self._escape = repository.escape
        self._arguments = {**invocation.arguments, "branch": branch.name}
        self._resource = Resource("repo", repository.name, Action.READ)
        self._path: str | None = invocation.arguments.get("path")
        # A path has one spelling, so that a constraint on it holds.
        if self._path and {"", ".", ".."} & set(self._path.removesuffix("/").split("/")):
            raise ToolError(
                f"{quote(self._path)} is not a path in the repository. Write it like src/app.py, "
                'with no "." or ".." and no / in front; for the whole repository, leave it out.'
            )
        self._pathspec = ["--", f":(top,literal){self._path}" if self._path else ":(top)"]

    async def search_code(self) -> dict[str, Any]:
        arguments = self._arguments
        self._require_content()
        result = await self._repository.git(
            *("grep", "--null", "--line-number", "--column", "--full-name", "-I", "--no-color"),
            *("--no-textconv", "--no-recurse-submodules"),
            "--extended-regexp" if arguments["regex"] else "--fixed-strings",
            *(["--ignore-case"] if arguments["ignore_case"] else []),
            *("-e", arguments["keyword"], self._branch.commit, *self._pathspec),
            ok_codes=(0, 1),
        )
        limit = arguments["limit"]
        matches: list[dict[str, Any]] = []
        files = await in_thread(self._hits_by_file, result.output)
        for path, hits in files.items():
            if len(matches) > limit:
                break
            lines = await self._masked_lines(self._branch.commit, path)
            matches += itertools.islice(self._matches(path, hits, lines), limit + 1 - len(matches))
        self._label(match["path"] for match in matches)
        truncated = result.truncated or len(matches) > limit
        return {"matches": matches[:limit], "truncated": truncated, **self._note()}

    async def read_file(self) -> dict[str, Any]:
        path = self._arguments["path"]
        if self._is_protected(path):
            raise ToolError(f"{quote(path)} is not open to you.")
        wanted = f"{self._branch.commit}:{path}\n".encode()
        result = await self._repository.git(
            "cat-file", "--batch", stdin=wanted, maximum=MAX_FILE_BYTES + 256
        )
        header, _, content = result.output.partition(b"\n")
        if not re.fullmatch(rb"[0-9a-f]+ blob \d+", header):
            raise ToolError(f"{quote(path)} is not a file on {quote(self._branch.name)}.")
        return await in_thread(page, path, content[:-1], self._arguments, self._access.mask)

    async def log(self) -> dict[str, Any]:
        limit, skip = self._arguments["limit"], self._arguments.get("skip", 0)
        result = await self._repository.git(
            *("rev-list", f"--max-count={limit + 1}", f"--skip={skip}", "--encoding=UTF-8"),
            *("--format=%x00%H%x00%an%x00%aI%x00%B%x00", self._branch.commit),
            *(self._pathspec if self._path else ["--"]),
        )
        fields = self._escape(result.output).split("\0")[:-1]
        commits = [
            {"commit": commit, "author": author, "date": date, "message": message.strip()}
            for _, commit, author, date, message in zip(*[iter(fields)] * 5, strict=False)
        ]
        truncated = result.truncated or len(commits) > limit
        return {"commits": commits[:limit], "truncated": truncated, **note(*self._escape.notes)}

    async def diff(self) -> dict[str, Any]:
        self._require_content()
        commits = await self._commits_to_compare()
        command = ("diff-tree", "-r", "--root", "--no-commit-id", "--no-ext-diff", "--no-textconv")
        changed = await self._repository.git(
            *command, "--name-only", "-z", "--no-renames", *commits, *self._pathspec
        )
        names = os.fsdecode(changed.output).split("\0")[:-1]
        hidden = await in_thread(list, filter(self._is_hidden, names))
        if changed.truncated or len(hidden) > MAX_HIDDEN_FILES:
            raise ToolError('Too many files have changed. Give a "path".')
        shown = sorted(set(names) - set(hidden)) if self._access.mask else []
        masked = [name for name in shown if await self._holds_masked_field(commits, name)]
        result = await self._repository.git(
            *(*command, "--patch", "--find-renames", "--no-color", "--submodule=short"),
            *(
                *commits,
                *self._pathspec,
                *(f":(top,literal,exclude){name}" for name in hidden + masked),
            ),
            maximum=MAX_DIFF_BYTES,
        )
        patch = self._escape(result.output[: result.output.rfind(b"\n") + 1])
        self._label(set(names) - set(hidden))
        notes = self._note(*[MASKED_LEFT_OUT] * bool(masked))
        return {"commit": commits[-1], "diff": patch, "truncated": result.truncated, **notes}

    async def create_branch(self) -> dict[str, Any]:
        name, start = self._arguments["name"], self._branch
        for taken in await self._repository.branches():
            if fold(taken.name) == fold(name):  # Some file systems ignore letter case.
                raise ToolError(f"The branch {quote(taken.name)} already exists.")
        if await in_thread(self._copy_reveals, name, await self._repository.paths(start.commit)):
            raise ToolError(
                f"You may not read all of {quote(start.name)}, so you cannot copy it to a branch "
                "where you could. Start from another branch."
            )
        await self._repository.create_branch(name, start.commit)
        return {"branch": name, "from": start.name, "commit": start.commit}

    def _copy_reveals(self, name: str, paths: Iterable[str]) -> bool:
        """Whether any operation could read, on a copy with this name, what it cannot read here."""

        def allows(operation: str, branch: str, where: dict[str, str]) -> bool:
            arguments = {"repo": self._repository.name, "branch": branch, **where}
            standing = self._may.standing(self._resource, operation, arguments | _READS[operation])
            return standing is Standing.ALLOWED

        def reveals(operation: str, where: dict[str, str]) -> bool:
            return not allows(operation, self._branch.name, where) and allows(
                operation, name, where
            )

        def unhides(path: str) -> bool:
            """Whether a search or a diff would show a file on the copy that it hides here."""
            here, there = (self._can_read(branch, path) for branch in (self._branch.name, name))
            return there and not here

        if any(reveals(operation, {}) for operation in _READS):
            return True
        searches = any(allows(operation, name, {}) for operation in ("search_code", "diff"))
        return any(
            (searches and unhides(path)) or any(reveals(each, {"path": path}) for each in _READS)
            for path in paths
        )

    def _require_content(self) -> None:
        if self._access.hides_field("content"):
            raise ToolError(
                "The trim of read_file hides the content of files, so this cannot show it."
            )

    def _is_protected(self, path: str) -> bool:
        files = self._repository.working_folder
        return bool(files and self._may.protects(files / path))

    def _is_hidden(self, path: str) -> bool:
        """Whether a search or a diff must leave this file out."""
        branch = self._branch.name
        return (
            self._is_protected(path)
            or not self._can_read(branch, path)
            or self._access.excludes_path(self._resource, path, self._path, branch=branch)
        )

    def _can_read(self, branch: str, path: str) -> bool:
        return self._access.can_read(self._resource, self._read_arguments(branch, path))

    def _read_arguments(self, branch: str, path: str) -> dict[str, str]:
        return {"repo": self._repository.name, "branch": branch, "path": path}

    def _label(self, paths: Iterable[str]) -> None:
        """Give the run `read_file`'s labels. They are the same for every file of a repository."""
        for path in itertools.islice(paths, 1):
            self._access.label(self._resource, self._read_arguments(self._branch.name, path))

    def _note(self, *more: str) -> dict[str, str]:
        """Say if text was escaped, and if `read_file` may read only part of what was asked for."""
        left_out = [] if self._can_read(self._branch.name, self._path or ".") else [LEFT_OUT]
        return note(*left_out, *more, *self._escape.notes)

    def _hits_by_file(self, output: bytes) -> dict[str, list[re.Match[bytes]]]:
        """The lines that `git grep` found, in the files that may be shown."""
        is_hidden, position = functools.cache(self._is_hidden), 0
        files: dict[str, list[re.Match[bytes]]] = {}
        while hit := _MATCH.match(output, position):
            position = hit.end()
            if not is_hidden(path := os.fsdecode(hit[1])):
                files.setdefault(path, []).append(hit)
        return files

    async def _masked_lines(self, commit: str, path: str) -> list[str] | None:
        """A file's lines with `trim.mask` applied. None if the mask changes nothing."""
        mask = self._access.mask
        if not mask or (data := await self._repository.blob(commit, path)) is None:
            return None
        if len(data) > MAX_FILE_BYTES:
            return []
        text = data.decode("utf-8-sig", errors="backslashreplace")
        masked = await in_thread(mask.lines, text)
        return None if masked == text else masked.split("\n")

    async def _holds_masked_field(self, commits: list[str], path: str) -> bool:
        return any([await self._masked_lines(commit, path) is not None for commit in commits])

    def _matches(
        self, path: str, hits: list[re.Match[bytes]], masked_lines: list[str] | None
    ) -> Iterator[dict[str, Any]]:
        for hit in hits:
            number, column, data = int(hit[2]), int(hit[3]), hit[4]
            line = self._escape(data).removeprefix("\ufeff")
            text = line if masked_lines is None else "".join(masked_lines[number - 1 : number])
            text = self._mask.text(text)
            start = len(data[: column - 1].decode(errors="backslashreplace"))
            # A match inside a masked value is dropped, or guesses could spell the value out.
            if text != line and (
                self._arguments["regex"] or (start := self._find_keyword(text)) < 0
            ):
                continue
            name = self._escape(os.fsencode(path))
            yield {"path": name, "line": number, "text": excerpt(text, start)}

    def _find_keyword(self, text: str) -> int:
        keyword = self._arguments["keyword"]
        return (
            text.lower().find(keyword.lower())
            if self._arguments["ignore_case"]
            else text.find(keyword)
        )

    async def _commits_to_compare(self) -> list[str]:
        """The commits to compare. Both are in the branch's history, so no other branch shows."""
        repository, arguments, end = self._repository, self._arguments, self._branch.commit
        if "base" in arguments and "commit" in arguments:
            raise ToolError('Give "base" or "commit", not both.')
        if "base" in arguments:
            base = await repository.branch(arguments["base"])
            shared = await repository.git("merge-base", base.commit, end, ok_codes=(0, 1))
            if shared.code:
                names = f"{quote(base.name)} and {quote(self._branch.name)}"
                raise ToolError(f"{names} share no history.")
            return [shared.output.decode().strip(), end]
        if "commit" in arguments:
            end = await repository.commit_on(self._branch, arguments["commit"])
        parents = await repository.git("rev-list", "--parents", "-1", end, "--")
        return [*parents.output.decode().split()[1:2], end]
