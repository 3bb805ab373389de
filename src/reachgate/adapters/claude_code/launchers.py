"""Commands that run other commands, such as `timeout 5 make` and `find -exec`."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from reachgate.adapters.claude_code.words import Word, cannot_check
from reachgate.base.text import quote

SHELLS = frozenset({"sh", "bash", "dash", "zsh", "ksh"})
UNKNOWN = Word("{}", None)


class _Launcher(NamedTuple):
    flags: str = ""
    valued: str = ""
    """Letters of the options that take a value."""
    operands: int = 0
    """How many words stand between its options and the command."""


_LAUNCHERS = {
    "builtin": _Launcher(),
    "command": _Launcher("p"),
    "doas": _Launcher("n", "u"),
    "env": _Launcher("i0", "u"),
    "exec": _Launcher("cl"),
    "nice": _Launcher("", "n"),
    "nohup": _Launcher(),
    "setsid": _Launcher("fw"),
    "stdbuf": _Launcher("", "ioe"),
    "sudo": _Launcher("EHn", "ug"),
    "time": _Launcher("pv"),
    "timeout": _Launcher("v", "ks", operands=1),
    "xargs": _Launcher("0rtx", "dILnPs"),
}
_FIND_RUNS = ("-exec", "-execdir", "-ok", "-okdir")


def launched(program: str, words: Sequence[Word]) -> Iterator[list[Word]]:
    """The commands that a program with these arguments starts. Raises Refused."""
    if program == "find":
        yield from _find_commands(words)
    elif program == "command" and words and words[0].text in ("-v", "-V"):
        return  # `command -v` only prints where a program is.
    elif launcher := _LAUNCHERS.get(program):
        options, command = _split(program, launcher, list(words))
        if program == "xargs" and command:
            mark = options.get("I")
            command = [_filled(w, mark) for w in command] if mark else [*command, UNKNOWN]
        if command:
            yield command


def script(words: Sequence[Word]) -> str | None:
    """The line that a shell is given with -c, or None if it is given a file. Raises Refused."""
    inline = False
    for word in words:
        text = word.literal("the shell's argument")
        if not text.startswith(("-", "+")):
            return text if inline else None
        if text == "--version":
            return None
        if not re.fullmatch(r"-[celnuvx]+", text):
            raise cannot_check(
                f"the shell's option {quote(text)} is not known here", "Leave it out"
            )
        inline |= "c" in text
    raise cannot_check(
        "a shell would read its commands from its input", "Run the commands themselves"
    )


def _split(
    program: str, launcher: _Launcher, words: list[Word]
) -> tuple[dict[str, str], list[Word]]:
    options: dict[str, str] = {}
    what = f"the argument of {program}"
    while words and (words[0].text or "").startswith("-"):
        option = words.pop(0).literal(what)
        if option == "--":
            break
        rest = option[1:].lstrip(launcher.flags)
        if rest and rest[0] not in launcher.valued:
            cause = f"the option {quote(option)} of {program} is not known here"
            raise cannot_check(cause, "Leave it out")
        if rest:
            options[rest[0]] = rest[1:] or (words.pop(0).literal(what) if words else "")
    for word in words[: launcher.operands]:
        word.literal(what)
    return options, words[launcher.operands :]


def _find_commands(words: Sequence[Word]) -> Iterator[list[Word]]:
    command: list[Word] | None = None
    for word in words:
        if command is None:
            command = [] if word.text in _FIND_RUNS else None
        elif word.text == ";" or (word.text == "+" and command[-1:] == [UNKNOWN]):
            yield command
            command = None
        else:
            command.append(_filled(word, "{}"))
    if command:
        yield command


def _filled(word: Word, mark: str) -> Word:
    return UNKNOWN if word.text is not None and mark in word.text else word
