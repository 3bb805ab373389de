"""Which calls plainly only read. A hook may approve these without the client's own prompt."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from reachgate.adapters.coding.workspace import Workspace
from reachgate.adapters.shell.lines import parse_line
from reachgate.adapters.shell.options import options_of
from reachgate.adapters.shell.wildcards import fixed_part
from reachgate.adapters.shell.words import ShellCommand, names
from reachgate.base.errors import Refused
from reachgate.policy.resources import PATH

# Each program, with the only flags that it may have. None of them writes, runs or follows links.
_FLAGS = {
    program: names(flags)
    for program, flags in {
        "pwd": "",
        "true": "",
        "echo": "-n",
        "cat": "-n",
        "head": "-n -c",
        "tail": "-n -c",
        "wc": "-l -c -w -m",
        "ls": "-l -a -A -h -t -r -R -S -d -F",
        "grep": "-r -n -i -l -c -v -w -o -q -h -H -I -E -F -e -A -B -C --include --exclude"
        " --exclude-dir",
        "rg": "-n -i -l -c -v -w -o -F -S -e -g -t -A -B -C --files --glob --type --hidden",
        "find": "-name -iname -path -type -maxdepth -mindepth -not -o",
        "git": "-- -s -b -n -p --short --branch --porcelain --oneline --graph --all --stat --cached"
        " --staged --name-only --name-status --no-pager --decorate --show-toplevel --abbrev-ref",
    }.items()
}
_GIT_READS = ("status", "log", "diff", "show", "blame", "ls-files", "rev-parse")


def only_reads(operation: str, arguments: Mapping[str, Any]) -> bool:
    """Whether a call plainly only reads, inside the workspace. `operation` is the short name."""
    if "\0" in "".join(value for value in arguments.values() if isinstance(value, str)):
        return False
    try:
        workspace = Workspace(arguments)
    except Refused:
        return False
    if any(map(workspace.holds_home, workspace.folders)):
        return False
    if operation == "Read":
        return _are_inside(workspace, [arguments["file_path"]])
    if operation in ("Glob", "Grep"):
        inner = fixed_part(arguments["pattern"]) if operation == "Glob" else ""
        path = arguments.get("path") or "."
        return inner is not None and _are_inside(workspace, [path, inner, f"{path}/{inner}"])
    if operation != "Bash" or arguments.get("dangerouslyDisableSandbox"):
        return False
    line = parse_line(arguments["command"], workspace.cwd, strict=True)
    # Shells differ on expansions, so a line with one is not plain.
    if (
        line.doubts
        or line.files
        or line.variables
        or not set("$`{=(").isdisjoint(_bare(arguments["command"]))
    ):
        return False
    return bool(line.commands) and all(_reads(command, workspace) for command in line.commands)


def _bare(text: str) -> str:
    """A line without the `=` of its long flags."""
    return " ".join(w.replace("=", "", 1) if w.startswith("--") else w for w in text.split())


def _reads(command: ShellCommand, workspace: Workspace) -> bool:
    if command.program not in _FLAGS or any(word.is_pattern for word in command.arguments):
        return False
    options = options_of(command.program, command.arguments)
    flags = {flag for flag, _ in options.flags if not flag[1:].isdigit()}
    if command.program == "find":  # It does not stop at `--`.
        flags |= {text for text in command.texts if text.startswith("-")}
    if command.program == "git" and "".join(options.texts[:1]) not in _GIT_READS:
        return False
    values = [*options.texts, *(value.text for _, value in options.flags if value)]
    is_plain = flags <= _FLAGS[command.program] and not any(text[:2] == "--" for text in values)
    return is_plain and _are_inside(workspace, [".", *values])


def _are_inside(workspace: Workspace, paths: Iterable[str]) -> bool:
    real = (os.path.realpath(os.path.join(workspace.cwd, os.path.expanduser(p))) for p in paths)  # noqa: PTH111, PTH118
    return all(workspace.locate(path).type == PATH for path in real)
