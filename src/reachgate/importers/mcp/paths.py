"""Proposes resources for an operation's path arguments. In doubt, it proposes a whole folder."""

import re
from collections.abc import Iterable, Iterator

from reachgate.policy.arguments.shapes import Shape
from reachgate.policy.resources import Template
from reachgate.project.lint.tools import path_arguments

# Verbs of operations that touch only the given path. A write to a folder always covers all of it.
_SHALLOW_VERBS = {
    *("read", "get", "stat", "cat", "head", "tail", "view", "open", "list", "ls", "write", "edit"),
    *("append", "create", "mkdir", "move", "rename", "delete", "remove"),
}
_FILE_WORDS = {"file", "files", "directory", "dir", "folder", "text", "ls", "cat", "stat", "mkdir"}
_RECURSIVE_WORDS = {
    *("tree", "search", "find", "grep", "glob", "walk", "all", "recursive", "recursively"),
    *("depth", "deep", "pattern", "recurse"),
}
# Words for an argument that names a folder, any part of which the operation may touch.
_BASE_FOLDER_WORDS = {"repo", "repository", "cwd", "workspace", "project", "root", "working"}


def proposed(name: str, shape: Shape, resources: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each path-like argument that `resources` leaves out, and the resource for it."""
    mapped = {s.text.removesuffix("[]") for text in resources for s in Template(text).selectors}
    arguments = list(path_arguments(shape))
    base = next((argument for argument in arguments if _words(argument) & _BASE_FOLDER_WORDS), None)
    words = _words(name)
    is_shallow = (
        words & _SHALLOW_VERBS
        and words & _FILE_WORDS
        and not _RECURSIVE_WORDS & words.union(*map(_words, shape.properties))
    )
    for argument in arguments:
        if argument in mapped:
            continue
        if base and argument != base and name.lower().startswith("git"):
            # The argument is sent unchanged. That is safe because Git stays within the repository.
            yield argument, f"path:{{{base}}}/{{{argument}}}"
        else:
            yield argument, f"path:{{{argument}}}" + ("" if is_shallow and not base else "/**")


def proposed_files(name: str, shape: Shape, resources: Iterable[str]) -> Iterator[str]:
    """The `file` resources for a tool with no root. Only an argument of every call can be one."""
    only_lists = _words(name) & {"list", "ls"}
    for argument, resource in () if only_lists else proposed(name, shape, resources):
        names_one_file = not resource.endswith("/**") or "file" in _words(argument)
        if names_one_file and "." not in argument and is_always_given(argument, shape):
            yield f"file:{{{argument}}}"


def is_always_given(argument: str, shape: Shape) -> bool:
    name = re.split(r"[.\[]", argument)[0]
    return name in shape.required or bool(shape.defaults.get(name))


def _words(name: str) -> set[str]:
    return set(re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()))
