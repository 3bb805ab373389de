"""Reading bash's grammar: lists, pipes, compound commands and redirections."""

import re

from reachgate.adapters.shell.syntax import (
    Assignment,
    Chain,
    Compound,
    Parameter,
    Pipe,
    Redirection,
    Script,
    SimpleCommand,
    Text,
    Token,
    Unparsable,
)
from reachgate.adapters.shell.tokens import Tokenizer

DECLARATIONS = ("export", "declare", "typeset", "local", "readonly")
"""The builtins whose arguments are assignments."""

_SPACE = re.compile(r"(?:[ \t]|\\\n)*(?:#[^\n]*)?")
_KEYWORD = re.compile(
    r"(?:if|then|elif|else|fi|for|select|in|while|until|do|done|case|esac|function|coproc"
    r"|[{}!]|\[\[|\]\])(?=(?:\\\n)*(?:[ \t\n;&|()<>]|\Z))|;;&?|;&|\)"
)
_TIME = re.compile(r"time[ \t]+(?:-p[ \t]+)?(?=[({!]|(?:for|while|until|if|case)\s|\[\[)")
_REDIRECTION = re.compile(r"(?:([0-9]+|\{\w+\})?(<<<|<<-|<<|<>|<&|>&|>>|>\||[<>](?!\()))|(&>>?)")
_ASSIGNMENT = re.compile(r"([A-Za-z_][A-Za-z0-9_]*)(?:\[([^\]\n]*)\])?(\+?)=")
_INDEXED = re.compile(r"[A-Za-z_]\w*\[")
_FUNCTION = re.compile(r"([\w:.-]+)[ \t]*\([ \t]*\)")
_BRACKETS = re.compile(r"[ \t]*\([ \t]*\)")
_AND_OR = re.compile(r"&&|\|\|")
_PIPE = re.compile(r"\|(?!\|)&?")
_SEPARATOR = re.compile(r";(?![;&])|&")
_TEST_OPERATOR = re.compile(r"&&|\|\||[()|]|[<>](?!\()")
_CASE_ENDS = (";;", ";&", ";;&")


class Parser(Tokenizer):
    def script(self, *ends: str) -> Script:
        chains: Script = []
        with self.nested():
            while True:
                self._skip_lines()
                if self._keyword() in ends:
                    return chains
                if self.at >= len(self.text):
                    if ends or self._documents:
                        raise self.unexpected()
                    return chains
                pipes = [self._pipe("")]
                while found := self.take(_AND_OR):
                    self._skip_lines()
                    pipes.append(self._pipe(found[0]))
                separator = self.take(_SEPARATOR)
                chains.append(Chain(pipes, bool(separator and separator[0] == "&")))
                is_last = self.text[self.at : self.at + 1] in "\n" or self._keyword() in ends
                if not (separator or is_last):
                    raise self.unexpected()

    def _skip_lines(self) -> None:
        while self.take(_SPACE) and self.skip("\n"):
            self.read_documents()

    def _keyword(self) -> str:
        """The keyword or closing operator that comes next, if any. It is not read."""
        self.take(_SPACE)
        found = _KEYWORD.match(self.text, self.at)
        return found[0] if found else ""

    def _accept(self, *keywords: str) -> bool:
        return (keyword := self._keyword()) in keywords and self.skip(keyword)

    def _until(self, end: str) -> Script:
        script = self.script(end)
        self.skip(end)
        return script

    def _required_token(self) -> Token:
        self.take(_SPACE)
        if (token := self.token()) is None:
            raise self.unexpected()
        return token

    def _pipe(self, operator: str) -> Pipe:
        self.take(_TIME)
        is_negated = self._accept("!")
        commands = [self._command()]
        while self.take(_PIPE):
            self._skip_lines()
            commands.append(self._command())
        return Pipe(operator, commands, is_negated)

    def _command(self) -> SimpleCommand | Compound:
        compound = self._compound()
        if compound is None:
            return self._simple_command()
        while self.take(_SPACE) and (redirection := self._redirection()):
            compound.redirections.append(redirection)
        return compound

    def _compound(self) -> Compound | None:
        keyword = self._keyword()
        if not keyword:
            if arithmetic := self.arithmetic():
                return Compound("arithmetic", words=[Token("((…))", [arithmetic])])
            if self.skip("("):
                return Compound("subshell", [self._until(")")])
            return self._function(found[1]) if (found := self.take(_FUNCTION)) else None
        if self._accept("{"):
            return Compound("group", [self._until("}")])
        if self._accept("while", "until"):
            return Compound("loop", [self._until("do"), self._until("done")])
        if self._accept("function"):
            name = self._required_token().written
            self.take(_BRACKETS)
            return self._function(name)
        readers = {"if": self._if, "for": self._for, "case": self._case, "[[": self._test}
        if not self._accept(*readers):
            raise self.unexpected()
        return readers[keyword]()

    def _function(self, name: str) -> Compound:
        self._skip_lines()
        with self.nested():
            return Compound("function", [[Chain([Pipe("", [self._command()])])]], name=name)

    def _if(self) -> Compound:
        scripts: list[Script] = []
        while not scripts or self._accept("elif"):
            scripts += [self._until("then"), self.script("elif", "else", "fi")]
        if self._accept("else"):
            scripts.append(self.script("fi"))
        self.skip("fi")
        return Compound("if", scripts)

    def _for(self) -> Compound:
        loop = Compound("loop")
        self.take(_SPACE)
        if arithmetic := self.arithmetic():
            header = Compound("arithmetic", words=[Token("((…))", [arithmetic])])
            loop.scripts.append([Chain([Pipe("", [header])])])
        else:
            loop.name = self._required_token().written
            self._skip_lines()
            if not self._accept("in"):
                loop.words.append(Token('"$@"', [Parameter("@", True)]))
            while self._keyword() != "do" and (token := self.token()):
                loop.words.append(token)
        self.take(_SPACE)
        self.skip(";")
        self._skip_lines()
        if not self._accept("do"):
            raise self.unexpected()
        loop.scripts.append(self._until("done"))
        return loop

    def _case(self) -> Compound:
        case = Compound("case", [[]], [self._required_token()])
        self._skip_lines()
        if not self._accept("in"):
            raise self.unexpected()
        while True:
            self._skip_lines()
            if self._accept("esac"):
                return case
            self.skip("(")
            case.words.append(self._required_token())
            while self.take(_SPACE) and self.skip("|"):
                case.words.append(self._required_token())
            if not self.skip(")"):
                raise self.unexpected()
            case.scripts.append(self.script(*_CASE_ENDS, "esac"))
            self._accept(*_CASE_ENDS)

    def _test(self) -> Compound:
        test = Compound("test")
        while True:
            self._skip_lines()
            if self._accept("]]"):
                return test
            if not self.take(_TEST_OPERATOR):
                test.words.append(self._required_token())
            elif self.text.startswith("#", self.at):  # In a regular expression, it is no comment.
                raise self.unexpected()

    def _simple_command(self) -> SimpleCommand:
        command = SimpleCommand()
        while self.take(_SPACE):
            declares = not command.words or command.words[0].written in DECLARATIONS
            if redirection := self._redirection():
                command.redirections.append(redirection)
            elif declares and (found := self.take(_ASSIGNMENT)):
                command.assignments.append(self._assignment(found))
                if command.words and _has_braces(command.assignments[-1]):
                    raise Unparsable("braces give a declared variable several values")
            elif not command.words and _INDEXED.match(self.text, self.at):
                raise self.unexpected()  # Bash reads an index across spaces and operators.
            elif token := self.token():
                if command.assignments and not command.words and token.written in DECLARATIONS:
                    raise Unparsable(f"an assignment stands before {token.written}")
                command.words.append(token)
            else:
                break
        if not (command.words or command.assignments or command.redirections):
            raise self.unexpected()
        return command

    def _assignment(self, found: re.Match[str]) -> Assignment:
        name, index, plus = found.groups("")
        if not self.skip("("):
            value = self.token() or Token("", [Text("", True)])
            return Assignment(name, [value], False, bool(plus), index)
        values = []
        self._skip_lines()
        while not self.skip(")"):
            values.append(self._required_token())
            self._skip_lines()
        if self.token():
            raise Unparsable("a word goes on after an array")
        return Assignment(name, values, True, bool(plus), index)

    def _redirection(self) -> Redirection | None:
        if not (found := self.take(_REDIRECTION)):
            return None
        operator = found[2] or found[3]
        closes = operator in ("<&", ">&") and self.take(_SPACE) and self.skip("-")
        target = Token("-", [Text("-", False)]) if closes else self._required_token()
        redirection = Redirection(operator, target, found[1] or "")
        if operator in ("<<", "<<-"):
            self._documents.append(redirection)
        return redirection


def _has_braces(assignment: Assignment) -> bool:
    pieces = [] if assignment.is_array else assignment.values[0].pieces
    text = "".join(piece.value for piece in pieces if isinstance(piece, Text) and not piece.quoted)
    return "{" in text and ("," in text or ".." in text)
