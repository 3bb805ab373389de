"""What a few well-known commands print, so that a pipe or a `$(…)` can be followed."""

import os
import re
import tempfile
from collections.abc import Iterable, Sequence

from reachgate.adapters.shell.options import options_of
from reachgate.adapters.shell.tokens import unescape
from reachgate.adapters.shell.words import (
    ANY_NAME,
    ANY_NUMBER,
    ANY_TEXT,
    ShellCommand,
    Word,
    names,
)
from reachgate.base.git_files import work_tree_of

SET_UP = "# Sets the shell up for a tool."
_MAX_ITEMS = 64
_NUMBERS = names("seq nproc expr pgrep pidof id lsof")
_LINE_FILTERS = names("cat sort uniq head tail tee tac grep egrep")
_SETS_UP = names("""
    ssh-agent pyenv rbenv nodenv goenv jenv direnv fnm mise conda mamba micromamba brew opam
    minikube starship zoxide luarocks poetry pdm pixi
""")
_FIND_NAMES = ("-name", "-iname", "-path", "-ipath", "-wholename")


def output_of(command: ShellCommand) -> Word:
    """What a command prints, with placeholders for all that is not known."""
    given = [*command.arguments, *filter(None, [command.input])]
    sources = frozenset({command.name}).union(*(word.sources for word in given))
    printed = _printed(command)
    return printed._replace(sources=sources) if printed else Word(ANY_TEXT, False, sources)


def unknown_output(parts: Iterable[Word | None]) -> Word:
    """An output that is made of some of these."""
    return Word(ANY_TEXT, False, frozenset().union(*(part.sources for part in parts if part)))


def items_of(output: Word) -> list[Word]:
    """The words in an output, as `xargs` or `read` takes them."""
    items = output.text.split(maxsplit=_MAX_ITEMS)
    return [output.with_text(item) for item in (items if len(items) <= _MAX_ITEMS else [ANY_TEXT])]


def found_files(words: Sequence[Word]) -> list[Word]:
    """Patterns for the files that `find` finds with these arguments."""
    words = [word for word in words if word.text not in ("-L", "-H", "-P", "-E")]
    texts = [word.text for word in words]
    first_test = next((i for i, text in enumerate(texts) if text[:1] in "-(!"), len(texts))
    patterns: list[str] = []
    for index, text in enumerate(texts[:-1]):
        if text in _FIND_NAMES and not (index and texts[index - 1] in ("!", "-not")):
            patterns.append(texts[index + 1].lstrip("*/") if "path" in text else texts[index + 1])
        elif text == "-prune" and texts[index + 1] == "-o":
            patterns.clear()
    depth = "" if "-maxdepth 1 " in " ".join([*texts, ""]) else "**/"
    endings = [depth + pattern.removeprefix("./") for pattern in patterns if pattern.strip("*")]
    return [
        Word(f"{start.text.rstrip('/')}/{ending}", start.is_pattern or bool(endings), start.sources)
        for start in words[:first_test] or [Word(".")]
        for ending in endings or [ANY_NAME]
    ][:_MAX_ITEMS]


def _printed(command: ShellCommand) -> Word | None:
    name, texts = command.name, command.texts
    options = options_of(name, command.arguments)
    operands = options.operands
    if name in ("echo", "printf"):
        return _echoed(name, command.arguments)
    if name in (":", "true", "false"):
        return Word("")
    if name in _NUMBERS or (name == "wc" and not operands) or (name, texts) == ("date", ["+%s"]):
        return Word(ANY_NUMBER)
    if name in ("whoami", "hostname", "uname", "uuidgen") or (name == "date" and texts):
        return Word(ANY_NAME if not re.search(r"\.\.|\+/", " ".join(texts)) else ANY_TEXT)
    if name == "uv" and texts[:2] == ["python", "find"]:
        return Word(f"{ANY_TEXT}/python")
    if name in _SETS_UP and texts[:1] == ["which"]:
        return Word(f"{ANY_TEXT}/{texts[-1]}")
    if name in _SETS_UP or "completion" in texts[:1]:
        is_set_up = re.search(r"\b(init|env|hook|activate|shellenv|completion)\b", " ".join(texts))
        return Word(SET_UP) if is_set_up or name == "ssh-agent" else None
    if name in ("grep", "rg") and options.has("-l", "-L", "--files-with-matches", "--files"):
        folders = options.texts[0 if options.has("--files", "-e") else 1 :] or ["."]
        return Word("\n".join(f"{folder}/{ANY_NAME}" for folder in folders))
    if name == "cat" and texts == ["/dev/null"]:
        return Word("")
    if name in _LINE_FILTERS and len(operands) == int("grep" in name):
        return None if options.has("-c", "-o", "-n") and "grep" in name else command.input
    if name == "find" and not options.has("-exec", "-printf"):
        return _lines(found_files(command.arguments))
    if name == "ls":
        files = (w if w.is_pattern else Word(ANY_NAME) for w in operands or [Word(".")])
        return None if options.has("-l") else _lines(list(files))
    if name == "git" and (options.texts[:1] == ["ls-files"] or options.has("--name-only")):
        return Word(ANY_NAME)
    return _path(command, operands)


def _path(command: ShellCommand, operands: Sequence[Word]) -> Word | None:
    """The output of a command that prints one path."""
    name = command.name
    folder = next(iter(command.folders)) if len(command.folders) == 1 else None
    if name == "mktemp":
        is_plain = not operands or "-t" in command.texts
        return Word(f"{tempfile.gettempdir()}/tmp.{ANY_NUMBER}") if is_plain else operands[-1]
    if name == "pwd" and folder:
        return Word(folder)
    if (name, *command.texts) == ("git", "rev-parse", "--show-toplevel") and folder:
        return Word(work_tree_of(folder) or folder)
    if not operands:
        return None
    first = operands[0]
    if name == "basename":
        last = first.text.rstrip("/").rpartition("/")[2].replace(ANY_TEXT, ANY_NAME)
        return first.with_text(last.removesuffix(operands[1].text if operands[1:] else ""))
    if name == "dirname" and ANY_TEXT not in first.text:
        return first.with_text(os.path.dirname(first.text.rstrip("/")) or ".")  # noqa: PTH120
    if name == "which" or (name == "command" and "-v" in command.texts):
        return first.with_text(f"{ANY_TEXT}/{first.text}")
    if name in ("realpath", "readlink") and folder and ANY_TEXT not in first.text:
        return first.with_text(os.path.join(folder, first.text))  # noqa: PTH118
    return None


def _echoed(name: str, words: Sequence[Word]) -> Word | None:
    texts = [word.text for word in words]
    is_pattern = any(word.is_pattern for word in words)
    if name == "echo":
        flags = ""
        while texts and re.fullmatch(r"-[neE]+", texts[0]):
            flags += texts.pop(0)
        text = " ".join(texts)
        # Without `-e`, bash prints escapes as they are, and zsh and dash replace them.
        forms = [_unescaped(text)] if "e" in flags else dict.fromkeys([text, _unescaped(text)])
        return Word("\n".join(forms), is_pattern)
    if not texts:
        return None
    pieces = re.split(r"%[-\d.]*[sdb]", _unescaped(texts[0]))
    if len(pieces) == len(texts):
        return Word(
            "".join(a + b for a, b in zip(pieces, [*texts[1:], ""], strict=True)), is_pattern
        )
    return Word("\n".join(texts[1:]), is_pattern) if texts[0] == "%s\\n" else None


def _unescaped(text: str) -> str:
    """A NUL separates items, as a line break does."""
    return unescape(text).replace("\0", "\n")


def _lines(words: Sequence[Word]) -> Word:
    return Word("\n".join(word.text for word in words), any(word.is_pattern for word in words))
