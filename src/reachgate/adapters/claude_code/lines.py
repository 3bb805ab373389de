"""A shell line, parsed into its commands, the files that it redirects, and the variables it sets.

Only forms that are known here pass. The parser leaves some substitutions as plain text, so any
text that the shell would still expand is refused too.
"""

import itertools
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from reachgate.adapters.claude_code.launchers import SHELLS, launched, script
from reachgate.adapters.claude_code.words import Word, cannot_check, text_of, unescaped, words_of
from reachgate.base.enums import Action
from reachgate.base.errors import Refused
from reachgate.base.text import quote

MAX_LINE_BYTES = 1024 * 1024
MAX_DEPTH = 100
MAX_COMMANDS = 1000
_MAX_FOLDERS = 16

_BASH = Language(tree_sitter_bash.language())
_GROUPS = frozenset(
    {"program", "list", "pipeline", "subshell", "compound_statement", "negated_command"}
    | {"if_statement", "elif_clause", "else_clause", "case_statement", "case_item", "do_group"}
    | {"while_statement", "for_statement", "variable_assignments", "herestring_redirect"}
    | {"command_substitution", "process_substitution", "command_name", "concatenation", "string"}
    | {"array", "brace_expression", "simple_expansion", "expansion", "test_command"}
    | {"unary_expression", "binary_expression", "parenthesized_expression"}
)
_EXPANDED = frozenset({"word", "string_content", "regex", "extglob_pattern", "number"})
_INERT = frozenset(
    {"comment", "raw_string", "ansi_c_string", "variable_name", "special_variable_name"}
    | {"test_operator", "file_descriptor", "heredoc_start", "heredoc_end"}
)
_ONE_WORD = frozenset({"concatenation", "variable_assignment", "simple_expansion"})
_ONE_LINE = frozenset(
    {"command", "declaration_command", "unset_command", "variable_assignments"}
    | {"redirected_statement", "file_redirect", "herestring_redirect"}
)
# Builtins that run text, now or later, or change what a command's name means.
_EVALUATORS = frozenset(
    {"eval", "trap", "alias", "hash", "enable", "let", "coproc", "fc", "bind", "shopt", "jobs"}
    | {"mapfile", "readarray", "compgen", "complete", "getopts", "declare", "typeset", "local"}
    | {"export", "readonly", "unset"}
)
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_PLAIN_EXPANSION = re.compile(r"\$\{#?(\w+(\[([@*]|\d+)\])?|[@*#?$])(\}|:?[-+?]|[#%/^,]|[:\d]+\})")
_STILL_EXPANDS = re.compile(r"`|\$[({\[]")
_NOT_FILES = frozenset({"/dev/null", "/dev/stdin", "/dev/stdout", "/dev/stderr"})

Folders = frozenset[str | None]
"""The shell's possible working folders at one point of the line. None is an unknown folder."""


class ShellCommand(NamedTuple):
    program: str
    arguments: Sequence[Word]
    folders: Folders


@dataclass
class Line:
    commands: list[ShellCommand] = field(default_factory=list)
    files: list[tuple[str, Action]] = field(default_factory=list)
    """The redirected files, as absolute paths."""
    variables: list[str] = field(default_factory=list)
    """The variables that the line sets and that a program could see."""


def parse_line(text: str, folder: str) -> Line:
    """Parse a line for a shell that starts in `folder`. Raises Refused."""
    reader = _Reader(folder)
    reader.read(text)
    return reader.line


class _Reader:
    def __init__(self, folder: str) -> None:
        self.line = Line()
        self._folders: Folders = frozenset([folder])
        self._entered: list[str | None] = []
        self._depth = self._loops = 0

    def read(self, text: str) -> None:
        source = text.encode()
        if len(source) > MAX_LINE_BYTES:
            raise Refused(f"A shell line has at most {MAX_LINE_BYTES >> 20} MiB.")
        root = Parser(_BASH).parse(source).root_node
        if root.has_error:
            raise cannot_check(
                "it does not parse as bash", "Fix it, or split it into simpler lines"
            )
        if source[: root.start_byte].strip(b" \t\n") or source[root.end_byte :].strip(b" \t\n"):
            raise cannot_check("it starts or ends with a character that is not plain space")
        self._visit(root)

    def _visit(self, node: Node, redirects: Sequence[Node] = ()) -> None:
        """Read a node. `redirects` were parsed on a whole list, but belong to its last command."""
        self._increase_depth()
        kind = node.type
        _check_spelling(node)
        if kind == "redirected_statement":
            body = node.child_by_field_name("body")
            own = [child for child in node.named_children if child != body]
            if body is None:
                self._refuse_words(self._redirect([*own, *redirects]))
            else:
                self._visit(body, [*own, *redirects])
        elif kind == "command":
            self._command(node, redirects)
        elif kind in ("list", "pipeline", "negated_command"):
            self._group(node, redirects)
        else:
            self._refuse_words(self._redirect(redirects))
            self._other(node)
        self._depth -= 1

    def _increase_depth(self) -> None:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise Refused(f"A shell line nests or chains at most {MAX_DEPTH} deep. Split it up.")

    def _other(self, node: Node) -> None:
        kind, text = node.type, text_of(node)
        if kind == "variable_assignment":
            self._assignment(node, exported=False)
        elif kind in ("declaration_command", "unset_command"):
            self._declaration(node)
        elif kind == "file_redirect":
            self._refuse_words(self._redirect([node]))
        elif kind in _GROUPS:
            _check_group(node)
            if variable := node.child_by_field_name("variable"):
                self._set(text_of(variable), exported=False)
            self._group(node)
        elif kind in _EXPANDED:
            _check_text(text, bare=kind != "string_content")
        elif kind not in _INERT and not re.fullmatch(r"\$\(\([-+*/% \d()]*\)\)", text):
            raise cannot_check(f"it holds {quote(text)}, a {kind.replace('_', ' ')}")

    def _group(self, node: Node, redirects: Sequence[Node] = ()) -> None:
        """Read a group of commands. Except in `a && b`, an earlier `cd` may have failed."""
        before, mark = self._folders, len(self._entered)
        sure = node.type == "list" and any(child.type == "&&" for child in node.children)
        is_loop = node.type in ("for_statement", "while_statement")
        self._loops += is_loop
        if is_loop and re.search(r"\b(cd|pushd|popd)\b", text_of(node)):
            before = self._folders = before | {None}
        children = [child for child in node.named_children if child.type != "comment"]
        for child in children:
            self._visit(child, redirects if child == children[-1] else ())
            if not sure:
                self._folders = before.union(self._entered[mark:])
        self._loops -= is_loop

    def _command(self, node: Node, redirects: Sequence[Node]) -> None:
        nodes, own = [], []
        for child in node.children:
            if child.type == "variable_assignment":
                self._assignment(child, exported=True)
            elif child.type.endswith("_redirect"):
                own.append(child)
            else:
                nodes.append(child)
        words, before = self._words(nodes), self._folders
        # What follows a here-document's marker on its line is parsed as a part of it.
        later: list[Node] = []
        self._run([*words, *self._redirect([*own, *redirects], later)])
        for statement in later:
            self._folders |= before
            self._visit(statement)
            self._folders |= before

    def _words(self, nodes: Sequence[Node]) -> list[Word]:
        for node in nodes:
            if node.is_named:
                self._visit(node)
        return words_of(nodes)

    def _run(self, words: Sequence[Word]) -> None:
        while words and re.match(r"[A-Za-z_]\w*=", words[0].written):  # As after `env`.
            self._set(words[0].written.partition("=")[0], exported=True)
            words[0].literal("the assignment")
            words = words[1:]
        if not words:
            return
        self._increase_depth()
        program, arguments = words[0].literal("the program"), words[1:]
        name = program.rpartition("/")[2]
        if program in _EVALUATORS or not re.fullmatch(r"[^\s!{}=][^\n]*", program):
            raise cannot_check(f"{quote(program)} can run text, or change what other commands mean")
        if len(self.line.commands) >= MAX_COMMANDS:
            raise Refused(f"A shell line has at most {MAX_COMMANDS:,} commands. Split it up.")
        self.line.commands.append(ShellCommand(program, arguments, self._folders))
        self._builtin(program, arguments)
        before, mark = self._folders, len(self._entered)
        if name == "find" and any(word.text in ("-execdir", "-okdir") for word in arguments):
            self._folders = frozenset([None])
        for command in launched(name, arguments):
            self._run(command)
        if name in SHELLS and (inner := script(arguments)) is not None:
            self.read(inner)
        self._folders = before.union(self._entered[mark:])
        self._depth -= 1

    def _builtin(self, program: str, arguments: Sequence[Word]) -> None:
        """Check builtins that change folder, or take a variable's name, where a[$(…)] would run."""
        texts = [word.text for word in arguments]
        if program in ("cd", "pushd", "popd"):
            plain = program == "cd" and len(texts) == 1 and not arguments[0].is_pattern
            self._enter(texts[0] if plain and not self._loops else None)
        elif program == "read":
            for word in arguments:
                if word.text != "-r":
                    self._set(word.literal("the variable"), exported=False)
        elif program == "printf" and arguments:
            if arguments[0].literal("the format").startswith("-v"):
                raise cannot_check("printf -v sets a variable")
        elif program in ("test", "wait") and not {"-v", "-p"}.isdisjoint(texts):
            raise cannot_check(f"{program} is given a variable's name")
        elif program == "set" and not re.fullmatch(
            r"( ?([-+][eux]*o (pipefail|errexit|nounset|xtrace)|[-+][eux]+))*",
            " ".join(word.literal("the option") for word in arguments),
        ):
            raise cannot_check(
                "set can change how the shell reads commands", "Use only -e, -u and -x"
            )

    def _enter(self, target: str | None) -> None:
        found: set[str | None] = set()
        for folder in self._folders:
            if not target or target.startswith("-") or not (folder or target.startswith("/")):
                found.add(None)
            else:  # The shell folds `..` first, and follows links only if that fails.
                path = os.path.join(folder or "/", target)  # noqa: PTH118
                found |= {os.path.realpath(os.path.normpath(path)), os.path.realpath(path)}
                found.add(os.path.normpath(path))
        self._folders = frozenset(found if len(found) <= _MAX_FOLDERS else [None])
        self._entered += self._folders

    def _redirect(self, redirects: Sequence[Node], later: list[Node] | None = None) -> list[Word]:
        """Read redirections, and return the command's own words that stand among them."""
        words: list[Word] = []
        for node in redirects:
            _check_spelling(node)
            if node.type == "file_redirect":
                targets = self._words(node.children_by_field_name("destination"))
                operator = next(child.type for child in node.children if not child.is_named)
                if not operator.endswith("-"):
                    self._open(operator, targets.pop(0))
                words += targets
            elif node.type == "heredoc_redirect":
                words += self._here_document(node, later)
            else:
                self._visit(node)
        return words

    def _open(self, operator: str, target: Word) -> None:
        if target.written.startswith(("<(", ">(")) and target.written.endswith(")"):
            return
        name = target.literal("the file")
        if name in _NOT_FILES or (operator[-1] == "&" and re.fullmatch(r"[0-9]*-?", name)):
            return
        for folder in sorted(self._folders, key=str):
            if folder is None and not name.startswith("/"):
                raise cannot_check(
                    f"the folder of {quote(name)} is not known", "Give its full path"
                )
            action = Action.WRITE if ">" in operator else Action.READ
            self.line.files.append((os.path.join(folder or "/", name), action))  # noqa: PTH118

    def _here_document(self, node: Node, later: list[Node] | None) -> list[Word]:
        words = self._words(node.children_by_field_name("argument"))
        marker = next(text_of(c) for c in node.children if c.type == "heredoc_start")
        name = re.fullmatch(r"""([\w-]+)|'([\w -]+)'|"([\w -]+)"|\\(\w+)""", marker)
        if name is None:
            raise cannot_check(
                f"{quote(marker)} is an unusual end for a here-document", "Use 'EOF'"
            )
        # The parser and the shell must agree on the line at which the text ends.
        lines = text_of(node).split("\n")[1:]
        lines = [line.lstrip("\t") for line in lines] if "<<-" in text_of(node)[:8] else lines
        end = name[name.lastindex or 0]
        if end not in lines or lines.index(end) != len(lines) - 1:
            raise cannot_check(f"the here-document does not end at a line {end}")
        for index, child in enumerate(node.children):
            if child.type == "heredoc_body":
                if name[1] and re.search(r"`|\$[(\[]|\$\{(?!\w+\})|\\\n", text_of(child)):
                    raise cannot_check(
                        "the here-document is expanded", f"Quote its marker: <<'{end}'"
                    )
            elif child.type.endswith("_redirect"):
                words += self._redirect([child], later)
            elif child.type == "pipeline" or node.field_name_for_child(index) == "right":
                if later is None:
                    raise cannot_check("a command follows the marker of a block's here-document")
                later.append(child)
        return words

    def _refuse_words(self, words: Sequence[Word]) -> None:
        if words:
            raise cannot_check(f"{quote(words[0].written)} follows a redirection")

    def _declaration(self, node: Node) -> None:
        if node.children[0].type not in ("export", "unset"):
            raise cannot_check(f"{node.children[0].type} can change how a variable is read")
        for child in node.named_children:
            if child.type == "variable_assignment":
                self._assignment(child, exported=True)
            else:
                self._set(text_of(child), exported=True)

    def _assignment(self, node: Node, *, exported: bool) -> None:
        _check_spelling(node)
        name, *values = node.named_children
        self._set(text_of(name), exported=exported)
        for value in values:
            if value.type == "array" and "[" in text_of(value):
                raise cannot_check("an array's index is evaluated")
        self._words(values)

    def _set(self, name: str, *, exported: bool) -> None:
        """Record a variable. A lower-case one is skipped, unless programs or zsh use it."""
        if not _NAME.fullmatch(name):
            raise cannot_check(f"{quote(name)} is not a plain variable")
        if exported or not name.islower() or re.fullmatch(r"(cd|f)?path|.*_proxy|npm_.*", name):
            self.line.variables.append(name)


def _check_spelling(node: Node) -> None:
    """Check that only space separates a node's parts, and that no continued line splits a word."""
    if node.type in ("string", "expansion"):
        return
    source, start, parts = node.text or b"", node.start_byte, node.children
    for left, right in itertools.pairwise(parts):
        gap = source[left.end_byte - start : right.start_byte - start]
        joined = gap.replace(b"\\\n", b"")
        space = b"" if node.type in _ONE_WORD else b" \t" if node.type in _ONE_LINE else b" \t\n"
        # After an assignment or a redirection, the parser can end a word that goes on.
        cut = not gap and left.type.endswith(("_assignment", "_redirect")) and right.is_named
        if joined.strip(space) or (gap and not joined) or (cut and "redirect" not in right.type):
            raise cannot_check(f"{quote(text_of(node))} is not split into words as the shell would")


def _check_group(node: Node) -> None:
    kind, text = node.type, text_of(node)
    if kind == "expansion" and not _PLAIN_EXPANSION.match(text):
        raise cannot_check(f"{quote(text)} evaluates text")
    if kind == "expansion" and "'" in text:  # Within double quotes, these quote nothing.
        _check_text(text[2:], bare=False)
    if kind == "command_substitution" and text.lstrip("$").startswith("`"):
        if re.search(r"[\\`#]", text.lstrip("$")[1:-1]):
            raise cannot_check("backquotes are nested or hold an escape", "Use $(…)")
    elif text.startswith(("((", "$((")) and kind in ("compound_statement", "command_substitution"):
        raise cannot_check("arithmetic evaluates text")
    if kind == "test_command":
        compares = text.startswith("[[") and re.search(r"\s-(eq|ne|[lg][te])\s", text)
        if compares or re.search(r"""\s["']?-v["']?\s""", text):
            raise cannot_check(f"{quote(text)} evaluates text", "Compare numbers with [ … ]")
        if not text.startswith("[[") and re.search(r"[<>;&|\n]", _unquoted(text)):
            raise cannot_check(f"{quote(text)} holds an operator of the shell", "Use [[ … ]]")


def _check_text(text: str, *, bare: bool) -> None:
    live = unescaped(text)
    if _STILL_EXPANDS.search(live) or (bare and (re.search(r"[<>]\(", live) or "\n" in text)):
        raise cannot_check(f"{quote(text)} is not plain text")


def _unquoted(text: str) -> str:
    return re.sub(r"""\\.|'[^']*'|"(?:[^"\\]|\\.)*\"""", "_", text, flags=re.S)
