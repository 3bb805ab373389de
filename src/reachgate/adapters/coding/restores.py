"""Whether `git restore` or `git checkout` would find nothing to discard."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from reachgate.adapters.coding.workspace import git_entries
from reachgate.adapters.shell.options import options_of
from reachgate.adapters.shell.words import Place, ShellCommand

_MAX_FILES = 20
_MAX_BYTES = 4 * 1024 * 1024
_ONLY_LOOK = ("status", "diff", "log", "show")


def restores_unchanged_files(commands: Sequence[ShellCommand]) -> bool:
    """Whether a line only restores named files from the index, and each is the same there.

    Any other command of the line, such as `git stash pop`, could change a file first.
    """
    others = [c for c in commands if c.name != "cd" and not _only_looks(c)]
    return len(others) == 1 and _restores_unchanged(others[0])


def _only_looks(command: ShellCommand) -> bool:
    return command.name == "git" and any(text in _ONLY_LOOK for text in command.texts[:1])


def _restores_unchanged(command: ShellCommand) -> bool:
    if command.name != "git" or command.place is not Place.HERE or command.environment:
        return False
    options = options_of("git", command.arguments)
    files = options.operands[1:]
    return (
        options.texts[:1] in (["restore"], ["checkout"])
        and all(flag in ("--", "-q", "--quiet", "-W", "--worktree") for flag, _ in options.flags)
        and 0 < len(files) <= _MAX_FILES
        and all(file.is_known and not file.is_pattern for file in files)
        # The first of several words of `checkout` can be a commit, even if a file has its name.
        and (command.texts[0] == "restore" or len(files) == 1 or command.texts[1] == "--")
        and all(f and _are_as_in_index(f, options.texts[1:]) for f in command.folders)
    )


def _are_as_in_index(folder: str, names: Sequence[str]) -> bool:
    """Compare hashes here, as `git diff` would start the filters that the repository names."""
    entries = git_entries(folder, "--stage", "--", *names) or ()
    hashes = {name: facts.split()[1] for facts, _, name in (e.partition("\t") for e in entries)}
    for name in names:
        path, known = Path(folder, name), hashes.get(Path(name).as_posix())
        try:
            if not (known and path.is_file() and path.stat().st_size <= _MAX_BYTES):
                return False
            content = path.read_bytes()
        except OSError:
            return False
        blob = b"blob %d\0%s" % (len(content), content)
        if hashlib.new("sha1" if len(known) == 40 else "sha256", blob).hexdigest() != known:
            return False
    return True
