"""The builtins that change what the shell holds: its folder, variables and arguments."""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from reachgate.adapters.shell.expansion import (
    LIST,
    MAX_VALUES,
    Values,
    as_list,
    bounded_values,
    split,
)
from reachgate.adapters.shell.options import split_options
from reachgate.adapters.shell.parser import DECLARATIONS
from reachgate.adapters.shell.state import ShellState
from reachgate.adapters.shell.walk import FUNCTION, Walker
from reachgate.adapters.shell.words import (
    ANY_NUMBER,
    ANY_TEXT,
    UNKNOWN_WORD,
    Place,
    ShellCommand,
    Word,
)
from reachgate.base.text import quote

_PLAIN_SET = re.compile(r"( ?([-+][eux]*o (pipefail|errexit|nounset|xtrace)|[-+][eux]+))*")
_NOT_FOLLOWED = {
    program: re.compile(pattern)
    for programs, pattern in {
        "compgen": r"-\w*[CFW].*",
        "declare typeset local": r"-\w*n\w*",
        "hash": r"-\w*p.*",
        "jobs": r"-\w*x\w*",
        "mapfile readarray": r"-\w*C.*",
        "set": r"-[a-z]*k[a-z]*|keyword",
        "shopt": r"lastpipe|expand_aliases",
    }.items()
    for program in programs.split()
}
"""The arguments with which a builtin runs a command, or changes what later ones mean."""


class FunctionCall(NamedTuple):
    """What a running function has done so far."""

    local_names: set[str]
    returns: list[ShellState]


class BuiltinReader(Walker):
    def __init__(self, folder: str, environment: Mapping[str, str], strict: bool) -> None:
        super().__init__(folder, environment, strict)
        self.function_calls: list[FunctionCall] = []
        self.builtins: dict[str, Callable[[ShellCommand], None]] = {
            **dict.fromkeys(("cd", "pushd", "popd"), self._change_folder),
            **dict.fromkeys(("read", "mapfile", "readarray"), self._read_input),
            **dict.fromkeys((*DECLARATIONS, "unset"), self._declare),
            **dict.fromkeys(("test", "[", "wait", "printf", "let", "getopts"), self._check_names),
            "return": self._return,
            "set": self._set,
            "shift": self._shift,
        }

    def check_arguments(self, command: ShellCommand) -> None:
        if pattern := _NOT_FOLLOWED.get(command.program):
            end = command.texts.index("--") if "--" in command.texts else None
            for text in filter(pattern.fullmatch, command.texts[:end]):
                self.doubt(f"{command.program} {quote(text)} can hide a command")

    def _change_folder(self, command: ShellCommand) -> None:
        operands = split_options(command.arguments, ()).operands
        home = self.state.variables.get("HOME", [Word(str(Path.home()))])[0]
        target = operands[0] if operands else home if command.program == "cd" else Word("-")
        is_plain = command.program == "cd" and len(command.arguments) <= 1 and target.text != "-"
        if self.strict and not (is_plain and target.is_known and not target.is_pattern):
            target = UNKNOWN_WORD
        before, self.state = self.state.folders, self.state.enter(target)
        is_sure = not self.strict and all(
            folder in self.line.made_folders
            or (folder and (os.path.isdir(folder) or ANY_NUMBER in folder))  # noqa: PTH112
            for folder in self.state.folders
        )
        if not (is_sure or command.place is not Place.HERE):
            self.stays_in = before

    def _read_input(self, command: ShellCommand) -> None:
        is_read = command.program == "read"
        options = split_options(
            command.arguments, ("-p", "-d", "-n", "-N", "-u", *["-t"] * is_read)
        )
        if options.flags and [flag for flag, _ in options.flags] != ["-r"]:
            self.doubt(f"{command.program} has options that are not known here", is_minor=True)
        given = command.input or UNKNOWN_WORD
        text = given.text if options.has("-r") or not is_read else given.text.replace("\\", "")
        lines = text.removesuffix("\n").split("\n", MAX_VALUES)
        is_cut = options.has("-n", "-N", "-u") or any(word.text for word in options.values("-d"))
        if self.strict or is_cut or len(options.operands) != 1 or len(lines) > MAX_VALUES:
            lines = [ANY_TEXT]
        values: Values = tuple(given.with_text(line.strip()) for line in lines)
        whole = () if is_read else as_list([(value,) for value in values])
        if options.has("-a"):
            whole = self.expander.with_breaks(values)
            values = bounded_values(split(whole) or values)
        for name in options.texts or ["REPLY"]:
            self.assign(name, values)
            if whole:
                self.state = self.state.assign(name + LIST, whole)

    def _declare(self, command: ShellCommand) -> None:
        program, flags = command.program, "".join(t for t in command.texts if t.startswith("-"))
        if set(flags) & set("iaA"):
            self.expander.doubt_evaluation(f"{program} evaluates its values")
        names = [*self.declared, *(text.partition("=")[0] for text in command.texts)]
        if program in ("local", "declare", "typeset") and self.function_calls:
            self.function_calls[-1].local_names.update(names)
        elif program == "local":
            self.doubt("local sets nothing outside a function")
        for word in command.arguments:
            name, equals, value = word.text.partition("=")
            if name.startswith("-") or not word.is_known:
                self.doubt(f"{program} is given {quote(word.shown)}", is_minor=True)
            elif program == "unset":
                if name in self.functions:
                    self.state = self.state.assign(name + FUNCTION, (UNKNOWN_WORD,))
                if "f" not in flags:
                    self.assign(name, (Word(""),), exported=True)
            elif equals:
                self.assign(name, (word.with_text(value),), exported=True)
            else:
                kept = self.state.variables.get(name) if program != "local" else None
                self.assign(name, kept or (UNKNOWN_WORD,), exported=True)
        if program == "readonly" or ("r" in flags and not self.function_calls):
            self.read_only.update(names)

    def _return(self, command: ShellCommand) -> None:
        for call in self.function_calls[-1:]:
            call.returns.append(self.state)

    def _set(self, command: ShellCommand) -> None:
        texts, at = command.texts, 0
        if not _PLAIN_SET.fullmatch(" ".join(texts)):
            self.doubt("set can change how the shell reads commands", is_minor=True)
        while at < len(texts) and re.fullmatch(r"[-+]\w+", texts[at]):
            at += 1 + ("o" in texts[at])
        if at < len(texts):
            at += texts[at] in ("--", "-")
            self.state = self.state.with_arguments(command.arguments[at:])

    def _shift(self, command: ShellCommand) -> None:
        if re.fullmatch(r"[0-9]{1,4}", count := "".join(command.texts) or "1"):
            self.state = self.state.shift(int(count))
        else:
            self.state = self.state.with_arguments([UNKNOWN_WORD])

    def _check_names(self, command: ShellCommand) -> None:
        """Check builtins that can take a variable's name, in which `a[$(…)]` would run."""
        program, texts = command.program, command.texts
        if program == "let":
            self.expander.evaluate(tuple(command.arguments))
        elif program == "getopts":
            for name in texts[1:2]:
                self.assign(name, (UNKNOWN_WORD,))
        elif program == "printf":
            if texts and (texts[0].startswith("-v") or not command.arguments[0].is_known):
                self.doubt("printf can set a variable", is_minor=True)
                options = split_options(command.arguments, ("-v",), only_leading=True)
                for word in options.values("-v"):
                    self.assign(word.text, (UNKNOWN_WORD,))
        elif "-v" in texts or (program == "wait" and "-p" in texts):
            self.expander.doubt_evaluation(f"{program} is given a variable's name", " ".join(texts))
