"""Walking a line's syntax tree in the order of the shell, up to each simple command."""

import contextlib
import functools
import itertools
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from reachgate.adapters.shell.assignments import assigned_values
from reachgate.adapters.shell.expansion import (
    LIST,
    MAX_VALUES,
    NO_WORD,
    Expander,
    Values,
    bounded_values,
    concatenated,
    has_code,
    split,
)
from reachgate.adapters.shell.outputs import unknown_output
from reachgate.adapters.shell.parser import DECLARATIONS
from reachgate.adapters.shell.state import ShellState
from reachgate.adapters.shell.syntax import (
    Chain,
    Compound,
    Pipe,
    Redirection,
    Script,
    SimpleCommand,
    Substitution,
    Token,
    Unparsable,
)
from reachgate.adapters.shell.words import (
    ANY_TEXT,
    UNKNOWN_WORD,
    Destination,
    Doubt,
    Folders,
    Line,
    Place,
    RedirectedFile,
    ShellCommand,
    Word,
    names,
)
from reachgate.base.enums import Action
from reachgate.base.text import quote

PIPE_FILE = "/dev/fd/"
"""How the name of a `<(…)` starts."""
FUNCTION = "()"
"""The variable `NAME()` holds the number of the definition that the function NAME has."""
_MAX_STEPS = 10_000
NOT_FILES = re.compile(r"/dev/(null|stdin|stdout|stderr|tty|zero|u?random|fd/\d+)")
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_PROGRAM_VARIABLE = re.compile(r'("?)\$\{?([A-Z]+3?)(?:_BIN|_CMD|_EXE)?\}?\1')
_USUAL_PROGRAMS = names("""
    py python python3 pip pytest uv poetry node npm npx pnpm yarn bun go cargo rustc make cmake cc
    cxx gcc clang java javac mvn gradle dotnet ruby php git docker kubectl
""")
_COMPARISONS = ("-eq", "-ne", "-lt", "-le", "-gt", "-ge")


class Surroundings(NamedTuple):
    """What a command takes from the commands around it."""

    place: Place = Place.HERE
    input: Word | None = None
    destination: Destination = Destination.SHOWN
    input_file: str = ""


class Walker(ABC):
    """Follows lists, pipes, loops, variables and redirections. A subclass reads the commands."""

    def __init__(self, folder: str, environment: Mapping[str, str], strict: bool) -> None:
        self.line = Line()
        self.strict = strict
        self.state = ShellState(frozenset([folder]), {})
        self.around = Surroundings()
        self.output: Word | None = None
        """What the last command printed."""
        self.stays_in: Folders = frozenset()
        """Where the shell still is if the last command was a `cd` that failed."""
        self.loop_exits: list[ShellState] = []
        """The states in which a round of the present loop may end."""
        self.exported: set[str] = set()
        self.read_only: set[str] = set()
        self.declared: list[str] = []
        """The variables that the last simple command assigned."""
        self.functions: dict[str, list[Script]] = {}
        """Each definition that the line gives a name."""
        self.contents: dict[str, Word] = {}
        """The text that the line itself puts in a file, by the file's name as it is written."""
        self.expander = Expander(
            self._variable, self._substitute, self.assign, self.line.doubts, strict
        )
        self._environment = environment
        self._steps = 0

    @abstractmethod
    def run(self, words: Sequence[Word]) -> None:
        """Read one command."""

    def doubt(self, cause: str, *, is_minor: bool = False) -> None:
        self.line.doubts.append(Doubt(cause, is_minor))

    def walk(self, script: Script) -> list[Word]:
        """Read a script, and return what each of its pipes prints."""
        outputs: list[Word] = []
        for chain in script:
            before = self.state
            outputs += self._chain(chain)
            if chain.in_background:
                self.state = before
        if len(outputs) != 1:
            self.output = unknown_output(outputs) if outputs else Word("")
        return outputs

    @contextlib.contextmanager
    def within(self, around: Surroundings, *, subshell: bool = False) -> Iterator[None]:
        state, outer = self.state, self.around
        self.around = around
        try:
            yield
        finally:
            self.around = outer
            if subshell:
                self.state, self.stays_in = state, frozenset()

    def assign(self, name: str, values: Values, *, exported: bool = False) -> None:
        """Set a variable. A lower-case one is not reported, unless programs or zsh use it."""
        if not _NAME.fullmatch(name):
            self.doubt(f"{quote(name)} is not a plain variable")
        elif exported or not name.islower() or re.fullmatch(r"(cd|f)?path|.*_proxy|npm_.*", name):
            self.line.variables.append(name)
        if name == "PS4" and any(has_code(value.text) for value in values):
            self.doubt("PS4 holds a command")
        self.expander.note_values(values)
        self.exported |= {name} if exported else set()
        if name in self.read_only:
            values = bounded_values([*self.state.variables.get(name, ()), *values])
        self.state = self.state.assign(name, values)

    def note_content(self, name: str, text: Word) -> None:
        """Note text that goes into a file. Earlier text stays, as this write may not happen."""
        name = name.removeprefix("./")
        earlier = self.contents.get(name, text)
        if text.text in earlier.text:
            self.contents[name] = earlier._replace(sources=earlier.sources | text.sources)
        else:
            self.contents[name] = concatenated([earlier, text], "\n")

    def content_of(self, file: Word) -> Word | None:
        if file.text == "/dev/null":
            return Word("")
        return self.contents.get(file.text.removeprefix("./"))

    def _variable(self, name: str) -> Values | None:
        if name in self.state.variables:
            return self.state.variables[name]
        if name in ("PWD", "OLDPWD"):
            folders = self.state.folders if name == "PWD" else self.state.earlier_folders
            return tuple(Word(folder or ANY_TEXT) for folder in sorted(folders, key=str))
        return (Word(self._environment[name]),) if name in self._environment else None

    def _substitute(self, piece: Substitution) -> Values:
        with self.within(self.around, subshell=True):
            outputs = self.walk(piece.script)
        output = self.output or UNKNOWN_WORD
        if not piece.is_file:
            values = outputs if _is_fallback(piece.script) and not self.strict else [output]
            return bounded_values([value.with_text(value.text.rstrip("\n")) for value in values])
        name = f"{PIPE_FILE}{len(self.contents)}"
        self.contents[name] = output
        return (Word(name, False, output.sources),)

    def _chain(self, chain: Chain) -> list[Word]:
        """Read `a && b || c`. Each pipe starts from the states in which the shell would run it."""
        exited = self.state._replace(folders=frozenset())
        succeeded, failed, outputs = self.state, exited, []
        for pipe in chain.pipes:
            self.state = failed if pipe.operator == "||" else succeeded
            if not self.state.folders:  # What follows an `exit` is read all the same.
                self.state = self.state._replace(folders=frozenset([None]))
            self.stays_in = frozenset()
            self._pipe(pipe)
            outputs.append(self.output or UNKNOWN_WORD)
            good = self.state
            bad = good._replace(folders=self.stays_in) if self.stays_in else good
            good, bad = (bad, good) if pipe.is_negated else (good, bad)
            succeeded = succeeded.merge(good) if pipe.operator == "||" else good
            failed = failed.merge(bad) if pipe.operator == "&&" else bad
        self.state, self.stays_in = succeeded.merge(failed), frozenset()
        return outputs

    def _pipe(self, pipe: Pipe) -> None:
        around, writers = self.around, list[ShellCommand]()
        for command in pipe.commands:
            start = len(self.line.commands)
            with self.within(around, subshell=len(pipe.commands) > 1):
                self._command(command)
            own = self.line.commands[start:]
            for writer in writers if own else ():
                writer.reader = writer.reader or own[-1]
            around, writers = around._replace(input=self.output or UNKNOWN_WORD), own

    def _command(self, command: SimpleCommand | Compound) -> None:
        self._steps += 1
        if self._steps > _MAX_STEPS:
            raise Unparsable("its loops and functions are too many to follow")
        start, before = len(self.line.commands), self.state.variables
        written = self._redirect(command.redirections)
        if isinstance(command, Compound):
            self._compound(command)
        else:
            self._simple_command(command)
            used = {source[1:] for file in written for source in file.sources if source[0] == "$"}
            if any(before.get(name) != self.state.variables.get(name) for name in used):
                self.doubt("a command changes the variable that names its output file")
        for file in written:
            if not NOT_FILES.fullmatch(file.text):
                self.note_content(file.text, self.output or UNKNOWN_WORD)
        if isinstance(command, SimpleCommand):
            is_silent = not command.words or (self.output and not self.output.text.strip())
            self.line.empty_outputs += written if is_silent else ()
        if self.output and any(each.takes_output for each in command.redirections):
            self.output = Word(ANY_TEXT, False, self.output.sources)
        for each in self.line.commands[start:]:
            each.output_files += written

    def _simple_command(self, command: SimpleCommand) -> None:
        before, declares = self.state.variables, command.words and command.words[0].written
        fields: list[Values] = []
        for token in command.words:
            is_list = (
                declares in ("export", "env") and len(fields) == 1 and token.written[:2] == "$("
            )
            destination = Destination.ENVIRONMENT if is_list else self.around.destination
            with self.within(self.around._replace(destination=destination)):
                fields += (not fields and self._usual_program(token)) or self.expander.fields(token)
        self._assignments(command)
        self.output = self.around.input
        # A word with several values, such as a loop's variable, gives a command for each.
        ends, outputs = None, []
        start = self.state
        own = {a.name: start.variables[a.name][0] for a in command.assignments}
        for words in _combinations(fields):
            self.state = start
            count = len(self.line.commands)
            self.run(split(words))
            for started in self.line.commands[count:]:
                started.environment = {**own, **started.environment}
            ends = ends.merge(self.state) if ends else self.state
            outputs.append(self.output or UNKNOWN_WORD)
        self.state = ends or start
        if len(set(outputs)) > 1:
            text = "\n".join(output.text for output in outputs)
            self.output = Word(text, *outputs[0][1:])
        if fields and command.assignments and declares not in DECLARATIONS:
            kept = {k: v for k, v in self.state.variables.items() if k not in own}
            self.state = self.state._replace(variables={**before, **kept})

    def _usual_program(self, token: Token) -> list[Values]:
        """The program that a variable such as `$PYTHON` names, unless the line itself sets it.

        The environment is trusted for this as it is for `PATH`. The variable may also be empty.
        """
        found = None if self.strict else _PROGRAM_VARIABLE.fullmatch(token.written)
        if not found or token.written.strip('"${}') in self.state.variables:
            return []
        if (name := found[2].lower()) not in _USUAL_PROGRAMS:
            return []
        program = (Word("python" if name == "py" else name),)
        return [program if found[1] else (*program, NO_WORD)]

    def _assignments(self, command: SimpleCommand) -> None:
        """A builtin such as `export` expands all its values before it assigns any."""
        program = command.words[0].written if command.words else ""
        expanded = (assigned_values(each, self.expander) for each in command.assignments)
        with self.within(self.around._replace(destination=Destination.VARIABLE)):
            for name, values, whole in list(expanded) if program in DECLARATIONS else expanded:
                self.assign(name, values or (Word(""),), exported=bool(program))
                if whole:
                    self.state = self.state.assign(name + LIST, whole)
        self.declared = [assignment.name for assignment in command.assignments]

    def _all_values(self, tokens: Sequence[Token]) -> Values:
        fields = (values for token in tokens for values in self.expander.fields(token))
        return bounded_values(split(value for values in fields for value in values))

    def _define(self, name: str, body: Script) -> None:
        self.doubt(f"{quote(name)} is defined as a function", is_minor=True)
        bodies = self.functions.setdefault(name, [])
        if body not in bodies:
            bodies.append(body)
        self.state = self.state.assign(name + FUNCTION, (Word(str(bodies.index(body))),))
        if name.startswith("command_not_found_handle"):  # Any later command could call it.
            with self.within(self.around, subshell=True):
                self.walk(body)

    def _compound(self, compound: Compound) -> None:
        if compound.kind == "function":
            self._define(compound.name, compound.scripts[0])
        elif compound.kind in ("subshell", "group"):
            with self.within(self.around, subshell=compound.kind == "subshell"):
                self.walk(compound.scripts[0])
        elif compound.kind == "loop":
            self._loop(compound)
        elif compound.kind == "if":
            self._if(compound.scripts)
        else:
            self._test(compound.words)
            for index, script in enumerate(compound.scripts):
                before = self.state
                self.walk(script)
                self.state = self.state.merge(before) if index else self.state
            self.output = unknown_output([self.output])

    def _if(self, scripts: Sequence[Script]) -> None:
        """Read each condition and then its branch. A last script without a branch is `else`."""
        ends, outputs = [], []
        for index, script in enumerate(scripts):
            before = self.state
            self.walk(script)
            outputs.append(self.output)
            if index % 2:
                ends.append(self.state)
                self.state = before
        self.state = functools.reduce(ShellState.merge, ends, self.state)
        self.output = unknown_output(outputs)

    def _test(self, tokens: Sequence[Token]) -> None:
        texts = ["", *(token.written for token in tokens), ""]
        for index, token in enumerate(tokens):
            values = self.expander.values(token.pieces)
            if texts[index] in _COMPARISONS or texts[index + 2] in _COMPARISONS:
                self.expander.evaluate(values)
            elif texts[index] == "-v" and not _NAME.fullmatch(token.written):
                self.doubt("-v evaluates text")

    def _loop(self, loop: Compound) -> None:
        """Read a loop again until its variables and folders are those of any round."""
        values = self._all_values(loop.words) or (Word(""),)
        lists: list[list[Any]] = list(vars(self.line).values())
        sizes, start, outer_exits = list(map(len, lists)), self.state, self.loop_exits
        while True:
            self.state, self.loop_exits = start, []
            if loop.name:
                self.assign(loop.name, values)
            for script in loop.scripts:
                self.walk(script)
                self.loop_exits.append(self.state)
            end = functools.reduce(ShellState.merge, self.loop_exits)
            if (wider := start.widen(end)) == start:
                self.state, self.loop_exits = end.merge(start), [*outer_exits, end]
                return
            start = wider
            for found, size in zip(lists, sizes, strict=True):
                del found[size:]

    def _redirect(self, redirections: Sequence[Redirection]) -> list[Word]:
        """Read a command's redirections, and return the files that its output goes to."""
        written = []
        for redirection in redirections:
            operator, target = redirection.operator, redirection.target
            if redirection.descriptor.startswith("{"):
                self.doubt("a redirection sets a variable", is_minor=True)
            if operator.startswith("<<"):
                values = self.expander.values(target.pieces)
                text = values[0].with_text("\n".join(value.text for value in values))
                text = text if values[-1].text else text.with_text(text.text + "\n")
                self.around = self.around._replace(input=text)
                continue
            for file in self._all_values([target]):
                if operator == "<":
                    content = self.content_of(file) or Word(ANY_TEXT, False, frozenset("<"))
                    self.around = self.around._replace(input=content, input_file=file.text)
                if operator.endswith("&") and re.fullmatch(r"[0-9]*-?", file.text):
                    continue
                if operator == ">&" and re.search(r"[^\w./-]", file.text):
                    self.doubt("bash expands the file after >& twice")
                if redirection.takes_output:
                    written.append(file)
                if not NOT_FILES.fullmatch(file.text):
                    action = Action.WRITE if ">" in operator else Action.READ
                    where = self.state.folders, self.around.place
                    replaces = operator in (">", ">|", "&>")
                    self.line.files.append(RedirectedFile(file, action, *where, replaces))
        return written


def _is_fallback(script: Script) -> bool:
    """Whether a script is `a || b`, which prints what one of its commands prints."""
    pipes = script[0].pipes if len(script) == 1 else []
    return bool(pipes) and not any(pipe.operator == "&&" or pipe.is_negated for pipe in pipes)


def _combinations(fields: Sequence[Values]) -> Iterator[Sequence[Word]]:
    """The commands that words with several values can make. If many, only one for each value."""
    if not fields:
        return
    if math.prod(map(len, fields)) <= MAX_VALUES:
        yield from itertools.product(*fields)
        return
    for index in range(max(map(len, fields))):
        yield [values[index % len(values)] for values in fields]
