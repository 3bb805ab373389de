"""A shell line, read into its commands, its redirected files and the variables that it sets."""

import functools
import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from reachgate.adapters.shell.builtins import BuiltinReader, FunctionCall
from reachgate.adapters.shell.launchers import (
    SHELLS,
    Launch,
    delegated,
    embedded,
    shell_options,
    wrapped,
)
from reachgate.adapters.shell.options import options_of
from reachgate.adapters.shell.outputs import output_of
from reachgate.adapters.shell.parser import Parser
from reachgate.adapters.shell.state import ShellState
from reachgate.adapters.shell.syntax import Unparsable
from reachgate.adapters.shell.tokens import MAX_DEPTH, MAX_WORDS, TOO_DEEP, TOO_MANY_WORDS
from reachgate.adapters.shell.walk import FUNCTION, PIPE_FILE, Surroundings
from reachgate.adapters.shell.words import (
    ANY_NUMBER,
    ANY_TEXT,
    PLACEHOLDERS,
    UNKNOWN_WORD,
    Line,
    Place,
    ShellCommand,
    Word,
    names,
)
from reachgate.base.text import quote

MAX_LINE_BYTES = 1024 * 1024
MAX_COMMANDS = 1000

# Builtins that run text, now or later, or change what a command's name means.
_EVALUATORS = names("""
    eval trap alias hash enable let fc bind shopt jobs mapfile readarray compgen complete getopts
    declare typeset local readonly
""")
_BUILT_PROGRAM = re.compile(rf"(?!.*\.\.)(\./)?(build|target|out|tests?)/[^{ANY_TEXT}]+")
"""A program of the project's own. Nothing is known of it even if its name is."""
_DOWNLOADERS = ("curl", "wget")


def parse_line(
    text: str, folder: str, *, strict: bool, variables: Mapping[str, str] | None = None
) -> Line:
    """Read a line for a shell that starts in `folder`. What cannot be told is in its `doubts`.

    With `strict`, the caller refuses a line with any doubt and needs an allow for each command.
    Then any `cd` may fail, and the commands of package runners and remote shells are left out.
    """
    # On macOS it ends in a slash, which `${TMPDIR}name` relies on.
    temporary = tempfile.gettempdir() + "/" * os.environ.get("TMPDIR", "").endswith("/")
    environment = {"HOME": str(Path.home()), "TMPDIR": temporary, **(variables or {})}
    reader = _Reader(folder, {"USER": Path.home().name, **environment}, strict)
    if len(text.encode(errors="replace")) > MAX_LINE_BYTES:
        reader.doubt(f"a line has at most {MAX_LINE_BYTES >> 20} MiB")
    elif PLACEHOLDERS.search(text) or "\0" in text:
        reader.doubt("it holds a NUL or a Unicode noncharacter")
    else:
        try:
            reader.read(text)
            reader.read_traps()
        except RecursionError:
            reader.doubt(TOO_DEEP)
    return reader.line


class _Reader(BuiltinReader):
    def __init__(self, folder: str, environment: Mapping[str, str], strict: bool) -> None:
        super().__init__(folder, environment, strict)
        self._words = 0
        self._calls: list[str] = []
        """The commands that are starting the present one."""
        self._traps: dict[Word, tuple[ShellState, Surroundings]] = {}
        self.builtins |= dict.fromkeys(("eval", "trap", "alias"), self._evaluate)

    def read(self, text: str) -> None:
        try:
            self.walk(Parser(text).script())
        except Unparsable as cause:
            if self._calls:
                raise
            self.doubt(str(cause))

    def run(self, words: Sequence[Word], *, finds_functions: bool = True) -> None:
        while words and self._calls and (found := re.match(r"([A-Za-z_]\w*)=", words[0].text)):
            value = words[0].with_text(words[0].text[found.end() :])  # As after `env`.
            if not value.is_known:
                self.doubt(f"the value of {found[1]} is known only when it runs", is_minor=True)
            self.assign(found[1], (value,), exported=True)
            words = words[1:]
        if not words:
            return
        if len(self.line.commands) >= MAX_COMMANDS:
            raise Unparsable(f"a line has at most {MAX_COMMANDS:,} commands")
        self._words += len(words)
        if self._words > 2 * MAX_WORDS:  # Expansions and launchers repeat the written ones.
            raise Unparsable(TOO_MANY_WORDS)
        if len(self._calls) >= MAX_DEPTH:
            raise Unparsable(TOO_DEEP)
        command = ShellCommand(
            words[0].text, words[1:], self.state.folders, **self.around._asdict()
        )
        self._check_program(words[0])
        self.check_arguments(command)
        self.line.commands.append(command)
        self._calls.append(command.program)
        try:
            if finds_functions and command.program + FUNCTION in self.state.variables:
                self._call_function(command)
            else:
                self._follow(command)
        finally:
            self._calls.pop()

    def _check_program(self, word: Word) -> None:
        if word.text in _EVALUATORS:
            cause = f"{quote(word.text)} can run text, or change what other commands mean"
            self.doubt(cause, is_minor=word.text not in ("enable", "fc", "bind"))
        elif word.is_pattern or not word.is_known or not re.fullmatch(r"[^\s=][^\n]*", word.text):
            has_name = re.search(r"/\w[\w.+-]*$", word.text) is not None
            is_built = _BUILT_PROGRAM.fullmatch(word.text) is not None
            cause = f"the program {quote(word.shown)} is known only when it runs"
            self.doubt(cause, is_minor=has_name or is_built or word.text.startswith("#"))
        elif word.sources:
            self.doubt(f"the program {quote(word.text)} is computed", is_minor=True)

    def _follow(self, command: ShellCommand) -> None:
        """Read what a command changes in the shell, and the commands that it starts."""
        name, count = command.name, len(self.line.commands)
        if builtin := self.builtins.get(command.program):
            builtin(command)
        elif name in SHELLS or name in ("source", "."):
            self._shell(command)
        elif name in ("break", "continue"):
            self.loop_exits.append(self.state)
        elif name == "exit" and len(self._calls) == 1 and not self.strict:
            self.state = self.state._replace(folders=frozenset())
        elif "/" in command.program and (script := self.content_of(Word(command.program))):
            self._run_file(command, script)
        else:
            self._note_files(command)
            launches = list(wrapped(command, self.line.doubts))
            for launch in launches or ([] if self.strict else list(delegated(command))):
                command.launches = name != "find"
                self._launch(launch, subshell=name not in ("command", "builtin", "time"))
            for launch in () if self.strict else embedded(command):
                self._launch(launch)
                count = len(self.line.commands)
        if len(self.line.commands) == count or name in ("find", "xargs"):
            self.output = output_of(command)
            if self.strict and self.output.text != ANY_NUMBER:
                self.output = Word(ANY_TEXT, False, self.output.sources)

    def _launch(self, launch: Launch, *, subshell: bool = True) -> None:
        around = self.around._replace(place=launch.place or self.around.place)
        with self.within(
            around if launch.has_input else around._replace(input=None), subshell=subshell
        ):
            if launch.folder:
                self.state = self.state.enter(launch.folder)
            if not launch.is_text:
                self.run(launch.words, finds_functions=self._calls[-1] == "time")
                return
            if subshell and self._calls[-1] not in self.builtins:
                self._start_new_shell()
            text = " ".join(word.text for word in launch.words)
            if PLACEHOLDERS.search(text.replace(ANY_NUMBER, "")) or launch.words[0].is_pattern:
                # An unknown value could hold commands. One that is a whole program is found below.
                self.doubt("a shell is given text that is known only when it runs", is_minor=True)
            self.read(text)

    def _start_new_shell(self) -> None:
        """Forget the variables that were not exported. The shell's own arguments stay."""
        kept = {
            name: values if name in self.exported or name[0] in "@0123456789" else (UNKNOWN_WORD,)
            for name, values in self.state.variables.items()
        }
        self.state = self.state._replace(variables=kept)

    def _call_function(self, command: ShellCommand) -> None:
        """Read each definition that the name may have here. It may also have none."""
        if command.program in self._calls[:-1]:
            raise Unparsable(f"the function {quote(command.program)} calls itself")
        caller, bodies = self.state, self.functions[command.program]
        numbers = caller.variables[command.program + FUNCTION]
        command.is_function = all(number.is_known for number in numbers)
        call = FunctionCall(set(), [])
        if command.is_function:
            bodies = [bodies[int(number.text)] for number in numbers]
        else:
            self._follow(command)
            call.returns.append(self.state)
        self.function_calls.append(call)
        for body in bodies:
            self.state = caller.with_arguments(command.arguments)
            self.walk(body)
            call.returns.append(self.state)
        self.function_calls.pop()
        end = functools.reduce(ShellState.merge, call.returns)
        self.state = end.after_function(caller, call.local_names)

    def _shell(self, command: ShellCommand) -> None:
        options = shell_options(command.arguments)
        is_source = command.name not in SHELLS
        if options.has("--version", "--help", "-n"):
            return
        for flag in (flag for flag, _ in options.flags if not re.fullmatch(r"-[celuvx]", flag)):
            self.doubt(f"the shell's option {quote(flag)} is not known here", is_minor=True)
        operands = options.operands
        if is_source and self.strict:  # The file can set any variable.
            self.state = self.state._replace(
                variables=dict.fromkeys(self.state.variables, (UNKNOWN_WORD,))
            )
        if options.has("-c"):
            command.launches = True
            with self.within(self.around, subshell=True):
                self.state = self.state.with_arguments(operands[2:])
                if operands[1:]:
                    self.state = self.state.assign("0", (operands[1],))
                self._launch(Launch(operands[:1] or [UNKNOWN_WORD], is_text=True))
        elif options.has("-s") or not operands or operands[0].text in ("-", "/dev/stdin"):
            # With no input in the line, a client can type into the shell later, unchecked.
            is_open = command.input is None and command.place is Place.HERE
            self.doubt("a shell would read its commands from its input", is_minor=not is_open)
            if command.input and command.input.sources != {"<"}:
                self._launch(Launch([command.input], True, has_input=False), subshell=not is_source)
        elif operands[0].text.startswith(PIPE_FILE):
            self.doubt("a shell would run another command's output", is_minor=True)
            command.script = self.content_of(operands[0]) or UNKNOWN_WORD
            self._launch(Launch([command.script], is_text=True), subshell=not is_source)
        elif script := self.content_of(operands[0]):
            self._run_file(command, script, subshell=not is_source)
        elif not (operands[0].is_known or is_source):
            self.doubt("the shell's argument is known only when it runs", is_minor=True)

    def _run_file(self, command: ShellCommand, script: Word, *, subshell: bool = True) -> None:
        """Read a script that the line itself has written or downloaded."""
        command.script = script
        is_other_language = re.match(r"#!(?!.*sh\b)", script.text)
        if not (self.strict or is_other_language or script.text == ANY_TEXT):
            self._launch(Launch([script], is_text=True, has_input=False), subshell=subshell)

    def _note_files(self, command: ShellCommand) -> None:
        """Remember the folders and files that a command makes, and give it those that it reads."""
        options = options_of(command.name, command.arguments)
        files: list[str] = []
        if command.name == "mkdir":
            for word in options.operands[:16]:
                self.line.made_folders += self.state.enter(word).folders
        elif command.name in _DOWNLOADERS:
            files = [word.text for word in options.values("-o", "-O", "--output")]
            if options.has("-O") if command.name == "curl" else not files:
                files += [text.rpartition("/")[2] for text in options.texts]
        elif command.name == "cat" and len(options.operands) == 1:
            command.input = self.content_of(options.operands[0]) or command.input
        elif command.name == "tee" and command.input:
            for text in options.texts:
                self.note_content(text, command.input)
        elif options.operands:
            command.script = self.content_of(options.operands[0])
        download = Word(ANY_TEXT, False, frozenset([command.name]))
        self.contents |= {name.removeprefix("./"): download for name in files}

    def _evaluate(self, command: ShellCommand) -> None:
        words = command.arguments[command.texts[:1] == ["--"] :]
        texts = [words] if words else []
        if command.program == "trap":
            texts = [[word] for word in words[:1] if not word.text.startswith("-")]
            self._traps |= {text[0]: (self.state, self.around) for text in texts}
        elif command.program == "alias":
            texts = [[word.with_text(word.text.partition("=")[2])] for word in words]
        for text in () if self.strict else texts:
            self._launch(Launch(text, is_text=True), subshell=command.program != "eval")

    def read_traps(self) -> None:
        """Read each trap again, with the variables and functions of the line's end."""
        end = self.state
        for word, (state, around) in [] if self.strict else list(self._traps.items()):
            self.state = ShellState(
                end.folders or state.folders, {**state.variables, **end.variables}
            )
            if self.state[:2] != state[:2]:
                with self.within(around):
                    self.read(word.text)
