"""Whether a search of a folder could show a line of one of its files."""

import fnmatch
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from reachgate.adapters.coding.workspace import files_in_git
from reachgate.adapters.shell.options import Options
from reachgate.adapters.shell.words import PLACEHOLDERS
from reachgate.policy.rules.patterns import regex

_MAX_FILE_BYTES = 1 << 20


class ContentSearch(NamedTuple):
    expression: str | None
    """In RE2's syntax. None if any line may be shown."""
    included: Sequence[str]
    excluded: Sequence[str]
    skips_hidden: bool
    skips_ignored: bool

    def could_show(self, path: str, folder: str) -> bool:
        """Whether the search of `folder` could print a part of the file at `path`."""
        relative = path[len(folder) :].lstrip("/")
        steps = relative.split("/")
        if _any_match([relative, *steps], self.excluded):
            return False
        if self.included:
            return _any_match([relative, steps[-1]], self.included) and self.finds(path)
        if self.skips_hidden and any(step.startswith(".") for step in steps):
            return False
        return self.finds(path) and not (self.skips_ignored and files_in_git(folder, [path]) == {})

    def finds(self, path: str) -> bool:
        if self.expression is None or not os.path.isfile(path):  # noqa: PTH113
            return True
        try:
            found = regex(f"(?s:.*)(?m:{self.expression})(?s:.*)")
            with Path(path).open("rb") as file:
                content = file.read(_MAX_FILE_BYTES + 1)
        except (ValueError, OSError):
            return True
        return len(content) > _MAX_FILE_BYTES or found(content.decode(errors="replace"))


def search_of_command(name: str, options: Options) -> ContentSearch:
    """The search that `grep -r`, `rg` or the like makes."""
    given = [word.text for word in options.values("-e", "--regexp") or options.operands[:1]]
    patterns = [line for text in given for line in text.split("\n")]
    if options.has("-F", "--fixed-strings") or name == "fgrep":
        patterns = [re.sub(r"[!-/:-@\[-^`{-~]", r"\\\g<0>", text) for text in patterns]
    elif name == "grep" and not options.has("-E", "-P", "--extended-regexp", "--perl-regexp"):
        patterns = [re.sub(r"\\?[|(){}+?]", _other_meaning, text) for text in patterns]
    expression = re.sub(r"\\[<>]", r"\\b", "(?i:" + "|".join(patterns) + ")")
    shows_all = options.has("-v", "-f", "--invert-match", "--file", "--passthru")
    globs = [word.text for word in options.values("-g", "--glob", "--iglob", "--include")]
    excluded = [word.text for word in options.values("--exclude", "--exclude-dir")]
    is_choosy = name in ("rg", "ag") and not options.has("-u", "--unrestricted")
    return ContentSearch(
        None if shows_all or PLACEHOLDERS.search(expression) else expression,
        _included(globs, [word.text for word in options.values("-t", "--type")]),
        [*excluded, *(text[1:] for text in globs if text.startswith("!"))],
        skips_hidden=is_choosy and not options.has("--hidden", "-."),
        skips_ignored=is_choosy and not any(f.startswith("--no-ignore") for f, _ in options.flags),
    )


def search_of_tool(arguments: Mapping[str, Any]) -> ContentSearch:
    """The search that a client's `Grep` makes. It is ripgrep's, with hidden files."""
    globs = arguments.get("glob", "").split()
    return ContentSearch(
        f"(?i:{arguments['pattern']})",
        _included(globs, [str(arguments["type"])] if arguments.get("type") else []),
        [text[1:] for text in globs if text.startswith("!")],
        skips_hidden=False,
        skips_ignored=True,
    )


def _included(globs: Sequence[str], types: Sequence[str]) -> list[str]:
    """A type such as `py` or `rust` is taken for the extensions that start with its letter."""
    return [*(text for text in globs if text[:1] != "!"), *(f"?*.{text[:1]}*" for text in types)]


def _other_meaning(found: re.Match[str]) -> str:
    """Add or remove a sign's backslash, which a basic regular expression reads the other way."""
    return found[0][1:] or "\\" + found[0]


def _any_match(names: Sequence[str], globs: Iterable[str]) -> bool:
    for text in globs:
        found = re.search(r"\{([^{}]*)\}", text := text.removeprefix("**/").removesuffix("/**"))
        options = (
            [text.replace(found[0], each) for each in found[1].split(",")] if found else [text]
        )
        if any(fnmatch.fnmatchcase(name, option) for name in names for option in options):
            return True
    return False
