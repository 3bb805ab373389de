"""What a command does, where its subcommand and flags alone do not say."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from reachgate.adapters.coding.commands import TAKE_ONLY_DATA
from reachgate.adapters.coding.credentials import credential_activities
from reachgate.adapters.coding.databases import database_activities
from reachgate.adapters.coding.network import network_activities
from reachgate.adapters.coding.tasks import task_activities
from reachgate.adapters.coding.verbs import verb_activities
from reachgate.adapters.coding.workspace import has_ref
from reachgate.adapters.shell.options import Options
from reachgate.adapters.shell.words import ShellCommand, names

_DRY_FLAGS = ("--dry-run", "--dryrun", "--what-if", "--simulate", "--syntax-check")
_DRY_WITH_N = (["git", "clean"], ["git", "push"], ["git", "prune"], ["make"], ["rsync"])
_WINDOWS_HARM = re.compile(
    r"\b(Remove-Item|Format-Volume|Set-ExecutionPolicy|Invoke-Expression|iex|rmdir /s|rd /s)\b",
    re.I,
)
_GATEWAY_COMMAND = re.compile(
    r"\breachgate(@\S{1,40})?\s+(-C\s*\S+\s+)?(approv|reject|grant|resume|unprotect|console|key)"
)
_BRANCH_KIND = re.compile(
    r"(feat|feature|(bug|hot)?fix|chore|refactor|release|upgrade|renovate|dependabot|deps|origin)/"
)
_SYSTEM_PROCESSES = names("""
    init systemd launchd sshd dockerd finder dock windowserver loginwindow xorg postgres mysqld
    bash zsh . .* reachgate
""")


def activities(command: ShellCommand, options: Options) -> Iterator[str]:
    """The name of each `activity` resource of a command."""
    if _is_dry_run(command, options):
        yield "dry-run"
    if command.name == "git" and _discards_changes(command, options):
        yield "discard-changes"
    # A deny ignores letter case, so no pattern could tell `-D` from `-d`.
    if command.name == "git" and options.texts[:1] == ["branch"] and options.has("-D"):
        yield "force-delete-branch"
    if _may_start_gateway(command):
        yield "start-gateway"
    if _stops_system_processes(command, options):
        yield "stop-system-processes"
    if command.name in ("pwsh", "powershell", "cmd") and _WINDOWS_HARM.search(
        " ".join(command.texts)
    ):
        yield "change-system"
    if command.name == "crontab" and not options.has("-l"):
        yield "schedule-commands"
    yield from credential_activities(command, options)
    yield from database_activities(command, options)
    yield from network_activities(command, options)
    yield from task_activities(command, options)
    yield from verb_activities(command, options)


def _may_start_gateway(command: ShellCommand) -> bool:
    """Whether a program that is not known to run others, such as `tmux`, is given our command."""
    takes_text = command.name in ("git", "gh") or command.name in TAKE_ONLY_DATA
    line = " ".join([command.program, *command.texts])
    return not takes_text and _GATEWAY_COMMAND.search(line) is not None


def _is_dry_run(command: ShellCommand, options: Options) -> bool:
    if any(value.text in ("none", "false") for value in options.values(*_DRY_FLAGS)):
        return False
    start = [command.name, *options.texts[:1]]
    if options.has("-n") and (start in _DRY_WITH_N or start[:1] in _DRY_WITH_N):
        return True
    if start == ["git", "apply"] and options.has("--check") and not options.has("--apply"):
        return True
    subcommand = command.texts[-1:] if command.name == "aws" else options.texts[:1]
    asks_for_help = options.has("--help") or subcommand == ["help"]
    # `publish --version 2` gives a version; `--version` alone asks for one.
    return asks_for_help or options.has(*_DRY_FLAGS) or command.texts == ["--version"]


def _discards_changes(command: ShellCommand, options: Options) -> bool:
    """Whether a Git command puts a stored version in the place of a working file."""
    subcommand, *operands = options.texts or [""]
    if subcommand in ("show", "cat-file"):
        return _writes_over_original(command, operands)
    if options.has("--ours", "--theirs"):
        return False  # It settles a conflict.
    if subcommand == "restore":
        is_staged = "-S" in command.texts or options.has("--staged")
        return not is_staged or options.has("-W", "--worktree")
    if subcommand != "checkout" or not operands or options.has("-b", "-B", "--orphan", "--track"):
        return False
    if options.has("--") or len(operands) > 1 or options.operands[1].is_pattern:
        return True
    inner = [word.text for word in options.values("-C")]
    folders = (folder and str(Path(folder, *inner)) for folder in command.folders)
    return any(_may_name_files(operands[0], folder) for folder in folders)


def _may_name_files(name: str, folder: str | None) -> bool:
    """Whether `git checkout NAME` could restore files. Git prefers a branch of that name."""
    is_like_a_path = re.search(r"^:/|/$|^\.$|^([^/]*/)?[^/]*\.[A-Za-z]{2,5}$", name) is not None
    if folder is None:
        return is_like_a_path
    if (kind := _BRANCH_KIND.match(name)) and not os.path.lexists(f"{folder}/{kind[0]}"):
        return False
    if os.path.lexists(f"{folder}/{name}"):
        return not has_ref(folder, f"refs/heads/{name}")
    return is_like_a_path and not has_ref(folder, name)


def _writes_over_original(command: ShellCommand, operands: list[str]) -> bool:
    """Whether the output of `git show REVISION:FILE` goes to that same file, which exists."""
    written = [file.text for file in command.output_files]
    written += command.reader.texts if command.reader and command.reader.name == "tee" else ()
    shown = [f"/{os.path.normpath(text.partition(':')[2])}" for text in operands if ":" in text]
    paths = (Path(folder, file) for folder in filter(None, command.folders) for file in written)
    return any(str(path).endswith(tuple(shown)) and os.path.lexists(path) for path in paths)


def _stops_system_processes(command: ShellCommand, options: Options) -> bool:
    if command.name == "kill":
        return command.texts[-1:] == ["1"] or "-1" in command.texts[1:]
    if command.name not in ("pkill", "killall"):
        return False
    is_by_user = options.has("-u") and len(options.operands) == 1
    return is_by_user or not _SYSTEM_PROCESSES.isdisjoint(map(str.lower, options.texts))
