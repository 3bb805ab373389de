"""Shells and interpreters: which of their arguments they run as code."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from reachgate.adapters.programs import is_launcher

ANY_OPTION = "-\0"
"""Stands for a word that the agent can make into any option."""


@dataclass(frozen=True)
class _Syntax:
    """How one family of interpreters reads its arguments. Short options are given as letters."""

    code: str = ""
    """The options whose value is code."""
    long_code: tuple[str, ...] = ()
    valued: str = ""
    """The other options that take a value."""
    script: str = ""
    """The options that name the script to run."""
    code_switch: str = ""
    """The options that make the first operand code."""
    stops: bool = False
    """Whether all words after the code or the script are plain arguments."""
    inline: bool = False
    """Whether the first operand is code, unless an option gave the code."""


_NODE_CODE = ("eval", "print", "require", "import", "loader", "experimental-loader", "preload")
_SYNTAXES = {
    r"(a|ba|rba|da|k|mk|pdk|z|c|tc|ya|po)?sh": _Syntax(code_switch="c", valued="oO"),
    r"fish|nu|xonsh|elvish": _Syntax("cC", ("command", "commands", "init-command")),
    r"i?python|pypy": _Syntax("c", valued="WX", script="m", stops=True),
    r"node|nodejs|bun|tsx|ts-node": _Syntax("epr", _NODE_CODE, valued="C"),
    r"perl": _Syntax("eEMm", valued="I"),
    r"ruby|jruby": _Syntax("er", valued="ICE"),
    r"php": _Syntax("rBREd", ("run", "process-begin", "process-code", "process-end"), "cz", "fF"),
    r"lua|luajit|rscript|julia|osascript|groovy": _Syntax("eE", ("eval", "print"), valued="l"),
    r"tclsh|expect|guile": _Syntax("c"),
}
# These names are also ordinary words, so they count only as the program or after a launcher.
_WORD_SYNTAXES = {
    r"[gmn]?awk": _Syntax("e", ("source",), valued="vF", script="fE", inline=True),
    r"g?sed": _Syntax("e", ("expression",), valued="l", script="f", inline=True),
}
_CODE_AFTER = {
    r"su|runuser|flock|script|npx|psql": r"-[A-Za-z]*c.*|--(session-)?comm.*|--call.*",
    r"env": r"-[A-Za-z]*S.*|--s.*",
    r"mysql|mariadb": r"-[A-Za-z]*e.*|--exec.*",
}
"""Programs that take options anywhere, and the options whose value is code."""
_CONTAINERS = ("docker", "podman", "kubectl")
_JOINS_WORDS = re.compile(r"ssh|watch|eval|parallel|cmd|pwsh|powershell")
"""Programs that join their operands into one line of shell code."""


def is_interpreter(program: str) -> bool:
    return _syntax(_name(program), _SYNTAXES) is not None


def runs_as_code(before: Sequence[str], word: str) -> bool:
    """Whether a word that follows these words would be run as code."""
    for name, arguments, is_program in _programs(before):
        syntax = _syntax(name, _SYNTAXES | _WORD_SYNTAXES if is_program else _SYNTAXES)
        if syntax and len(arguments) in _Reading(syntax, [*arguments, word]).code:
            return True
        if is_program and _is_code_of_other(name, arguments, word):
            return True
    return False


def reads_code_from_input(argv: Sequence[str]) -> bool:
    """Whether a vector starts an interpreter with no script, which then runs its input."""
    return any(
        not _Reading(syntax, arguments).has_program
        for name, arguments, is_program in _programs(argv)
        if is_program and (syntax := _syntax(name, _SYNTAXES))
    )


def _programs(words: Sequence[str]) -> Iterator[tuple[str, Sequence[str], bool]]:
    """Each word as a program's name, the words after it, and whether it is likely to be run."""
    launches = bool(words) and (is_launcher(_name(words[0])) or _name(words[0]) in _CONTAINERS)
    for index, word in enumerate(words):
        yield _name(word), words[index + 1 :], index == 0 or launches


def _name(program: str) -> str:
    """A program's name without its folder, its version and `.exe`."""
    return re.sub(r"(-?\d[\d.]*[a-z]?)?(\.exe)?$", "", program.rpartition("/")[2].lower(), count=1)


def _syntax(name: str, syntaxes: dict[str, _Syntax]) -> _Syntax | None:
    return next((syntax for names, syntax in syntaxes.items() if re.fullmatch(names, name)), None)


def _is_code_of_other(name: str, arguments: Sequence[str], word: str) -> bool:
    operands = [argument for argument in arguments if not argument.startswith("-")]
    if name in ("ssh", "sqlite"):  # The first operand is the host, or the database.
        return bool(operands)
    if name == "deno":
        return operands == ["eval"]
    if _JOINS_WORDS.fullmatch(name):
        return "-file" not in map(str.lower, arguments)
    return any(
        re.fullmatch(option, word, re.S) or (arguments and re.fullmatch(option, arguments[-1]))
        for names, option in _CODE_AFTER.items()
        if re.fullmatch(names, name)
    )


class _Reading:
    """An interpreter's arguments, read in order. In doubt, a word counts as code."""

    def __init__(self, syntax: _Syntax, words: Sequence[str]) -> None:
        self.code: set[int] = set()
        """The positions of the words that are code."""
        self.has_program = False
        """Whether the arguments give the code or the script."""
        self._syntax = syntax
        self._operand_is_code = self._reads_input = self._is_after_long_option = False
        self._next: str | None = None
        """What the last option makes of the next word: "code", "script" or "value"."""
        for index, word in enumerate(words):
            if not self._read(index, word):
                break

    def _read(self, index: int, word: str) -> bool:
        """Read one word. False if all later words are plain arguments."""
        syntax, role, self._next = self._syntax, self._next, None
        if word == ANY_OPTION:
            self._operand_is_code = True
        elif word.startswith(("-", "+")) and role != "script":
            self._option(index, word)
        elif role == "value":
            # The option before may take no value after all, and then this is the first operand.
            if self._operand_is_code or (syntax.inline and self._is_after_long_option):
                self.code.add(index)
        elif role:
            self._give(index, role)
        else:
            if self._operand_is_code or (syntax.inline and not self.has_program):
                self.code.add(index)
            self.has_program |= not self._reads_input and word != "/dev/stdin"
            return syntax.inline and not self._reads_input  # sed takes options after operands.
        self._is_after_long_option = word.startswith("--")
        return not (syntax.stops and self.has_program)

    def _give(self, index: int, role: str) -> None:
        self.has_program |= role != "value"
        if role == "code":
            self.code.add(index)

    def _option(self, index: int, word: str) -> None:
        syntax = self._syntax
        if word.startswith("--"):
            name, equals, _ = word[2:].partition("=")
            is_code = bool(name) and any(option.startswith(name) for option in syntax.long_code)
            if equals:
                self._give(index, "code" if is_code else "value")
            elif name:
                self._next = "code" if is_code else "value"
            return
        self._reads_input |= word == "-" and not syntax.code_switch
        roles = {"code": syntax.code, "script": syntax.script, "value": syntax.valued}
        for position, letter in enumerate(word[1:], 2):
            self._operand_is_code |= letter in syntax.code_switch
            self._reads_input |= letter == "s" and bool(syntax.code_switch)
            if role := next((role for role, letters in roles.items() if letter in letters), None):
                rest = word[position:]
                if not rest or syntax.code_switch:  # A shell's -o always takes the next word.
                    self._next = role
                    continue
                self._give(index, role)
                # The rest may be more options, as in node's -pe.
                if rest.isalpha() and rest[-1] in syntax.code and not syntax.stops:
                    self._next = "code"
                return
