"""The `program` resource: the program that a command runs, under each of its names.

If a command's script starts `reachgate`, that sees `REACHGATE_INSIDE_COMMAND` and exits.
"""

import itertools
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from reachgate.base.enums import Action, Reason
from reachgate.base.errors import Refused
from reachgate.policy.resources import PROGRAM, Resource
from reachgate.policy.rules.patterns import fold

OWN_PROGRAM = "reachgate"
MAX_LAUNCHED_WORDS = 1000

# Programs that run their arguments. Their options differ, so any later word may be a program.
_LAUNCHERS = re.compile(
    r"env|nice|ionice|nohup|setsid|stdbuf|time|timeout|watch|xargs|parallel|flock|chroot|chrt"
    r"|taskset|unshare|nsenter|setpriv|prlimit|strace|ltrace|script|su|sudo|doas|runuser|busybox"
    r"|command|builtin|exec|eval|uvx|npx|(a|ba|da|k|z|c|tc|fi)?sh|ld(-.*)?\.so.*"
)
_LAUNCH_AFTER = {
    "find": {"-exec", "-execdir", "-ok", "-okdir"},
    **{name: {"run"} for name in ("uv", "pipx", "poetry", "pdm", "hatch", "pipenv", "pixi")},
    **{name: {"run"} for name in ("conda", "mamba", "micromamba")},
}
_PYTHON = re.compile(r"(python|pypy)[\d.]*[tdw]?")
_OWN_IMPORT = re.compile(rf"\b(import|from|__import__|import_module|run_module)\W+{OWN_PROGRAM}\b")
_OWN_MODULE = re.compile(rf"{OWN_PROGRAM}(\..*)?")
_PACKAGE = Path(__file__).resolve().parents[1]
_SHELL_WORD = re.compile(r"[^\s;&|()<>`=]+")


def locate(word: str, folder: Path, search_path: str | None = None) -> str | None:
    """The file that a command's first word runs. Relative entries of the PATH are not used."""
    if "/" in word:
        return str(folder / word)
    places = (os.environ.get("PATH", "") if search_path is None else search_path).split(os.pathsep)
    return shutil.which(word, path=os.pathsep.join(filter(os.path.isabs, places)))


def is_launcher(name: str) -> bool:
    """Whether a program can run another that its arguments name."""
    return name in _LAUNCH_AFTER or _LAUNCHERS.fullmatch(name) is not None


def program_resource(argv: Sequence[str], folder: Path, search_path: str | None = None) -> Resource:
    """What `argv` runs when it is started in `folder`. Raises Refused for the gateway's own.

    Only the program that the PATH has under a name gets that name: any other is named by where it
    is, so an allow on `git` does not cover `./git`. The parts are all else that it may be or
    launch, so a deny on `rm` fires on `/bin/rm`, on a link to it and on `env rm`.
    """
    if not argv or not argv[0] or any("\0" in word for word in argv):
        raise Refused("A command starts with the name of a program, and holds no NUL.")
    folder = folder.resolve()
    aliases = list(_aliases(argv[0], folder, search_path))
    words = [argv[0], *_launched(aliases, argv[1:])]
    if len(set(words)) > MAX_LAUNCHED_WORDS:
        raise Refused(f"A program that runs others takes at most {MAX_LAUNCHED_WORDS:,} words.")
    for word in dict.fromkeys(words[1:]):
        if "/" not in word or not os.path.isdir(folder / word):  # noqa: PTH112
            aliases += _aliases(word, folder, search_path)
    is_python = any(_PYTHON.fullmatch(fold(alias)) for alias in aliases)
    if any(map(_is_own, aliases)) or (is_python and _python_runs_own(argv, words, folder)):
        raise Refused("No agent can run the gateway's own program.", Reason.PROTECTED)
    name = _name(argv[0], folder, search_path)
    others = (alias for alias in dict.fromkeys(aliases) if alias != name)
    parts = tuple(Resource(PROGRAM, alias, Action.EXECUTE) for alias in others)
    return Resource(PROGRAM, name, Action.EXECUTE, parts=parts)


def _name(word: str, folder: Path, search_path: str | None) -> str:
    if "/" not in word:
        return word
    path = folder / word
    path = Path(os.path.realpath(path.parent), path.name)
    known = locate(path.name, folder, search_path)
    # A link to that file does not count, because the link could change after the check.
    if known and os.path.realpath(Path(known).parent) == str(path.parent):
        return path.name
    return f"./{path.relative_to(folder)}" if path.is_relative_to(folder) else str(path)


def _aliases(word: str, folder: Path, search_path: str | None) -> Iterator[str]:
    """Each name and path of a program, and of each link on the way to its file."""
    if (name := word.rpartition("/")[2]).strip("."):
        yield name
    file = locate(word, folder, search_path)
    for _ in range(40):
        if file is None or not os.path.isfile(file):  # noqa: PTH113  Path raises on a long name.
            return
        path = Path(os.path.realpath(Path(file).parent), Path(file).name)
        yield from (path.name, str(path))
        if ".." not in Path(file).parts:
            yield file
        if path.is_relative_to(folder):
            yield f"./{path.relative_to(folder)}"
        file = str(path.parent / path.readlink()) if path.is_symlink() else None


def _launched(names: Sequence[str], arguments: Sequence[str]) -> list[str]:
    folded = [fold(name) for name in names]
    if not any(map(_LAUNCHERS.fullmatch, folded)):
        marks = {mark for name in folded for mark in _LAUNCH_AFTER.get(name, ())}
        first = next((i for i, word in enumerate(arguments) if word in marks), len(arguments))
        arguments = arguments[first + 1 :]
    unquoted = (re.sub(r"""["'\\]""", "", re.sub(r"^-\w*S", "", word)) for word in arguments)
    return [word for text in unquoted for word in _SHELL_WORD.findall(text)]


def _is_own(alias: str) -> bool:
    """Whether a program is the gateway's own, by its name or, for a copy, by its content."""
    if not alias.startswith("/"):
        return fold(alias).removesuffix(".exe") == OWN_PROGRAM
    try:
        if not Path(alias).stat().st_size:  # Pipes, devices and /proc are not even opened.
            return False
        with os.fdopen(os.open(alias, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            start = file.read(1024) or b""
    except OSError:
        return False
    return start.startswith(b"#!") and f"from {OWN_PROGRAM}.cli import main".encode() in start


def _python_runs_own(argv: Sequence[str], launched: Sequence[str], folder: Path) -> bool:
    if any(map(_OWN_IMPORT.search, argv)):
        return True
    for words in (argv, launched):
        for before, word in itertools.pairwise(words):
            joined = re.fullmatch(r"-[A-Za-z]*?m(.+)", word)
            module = joined[1] if joined else word if re.fullmatch(r"-\w*m", before) else ""
            if _OWN_MODULE.fullmatch(fold(module)):
                return True
    # The script is the first word that names a file.
    for word in argv[1:]:
        if re.fullmatch(r"-[A-Za-z]*[cm].*", word, re.S):
            break
        if os.path.exists(folder / word):  # noqa: PTH110
            script = Path(os.path.realpath(folder / word))
            return _is_own(str(script)) or script.is_relative_to(_PACKAGE)
    return False
