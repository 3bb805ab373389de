"""What code on a command line does, as in `python -c` or `node -e`.

It is read as text, in the same way for every language: string literals are set aside, and the
well-known calls in the rest are found by name. This catches plain code, and not code that hides.
"""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from reachgate.adapters.coding.databases import DESTRUCTIVE_CALL, destroys_data
from reachgate.adapters.coding.network import INTERPRETERS, is_local
from reachgate.adapters.shell.operands import FileUse, Use
from reachgate.adapters.shell.options import Options
from reachgate.adapters.shell.words import (
    ANY_NAME,
    ANY_TEXT,
    PLACEHOLDERS,
    ShellCommand,
    Word,
    is_secret_name,
)

MAX_CODE_LENGTH = 200_000
_MAX_EXPRESSION = 300
_MAX_CALLS = 200
_LITERAL = re.compile(
    r"(?<![^\s;])(?:#|//)[^\n'\"]*(?:['\"][^\n]*)?"
    r"|(?:\b[rbfu]{1,2})?(?<!\\)(\"\"\"|'''|[\"'`])((?:(?!\1)[^\\]|\\.){0,20000})\1",
    re.S,
)
_CONSOLES = ("shell", "shell_plus", "runner", "tinker", "console")
_RUNS = re.compile(
    r"\b(system|popen|shell_exec|passthru|exec(File)?(Sync)?|spawn(Sync)?|getoutput|check_output"
    r"|check_call|subprocess\.(run|call))\s*\(?\s*(?=[§\[])",
    re.I,
)
_FILE_CALLS = {
    Use.DELETE: r"rmtree|remove_tree|rm_rf?|rm(dir)?Sync|fs\.(promises\.)?rm|os\.remove|removedirs"
    r"|unlink(Sync)?|File\.delete|Deno\.remove(Sync)?",
    Use.WRITE: r"write_(text|bytes)|(write|append)File(Sync)?|file_put_contents|File\.write",
    Use.READ: r"open|read_(text|bytes)|readFile(Sync)?|file_get_contents|(File|IO)\.read"
    r"|dotenv_values|copy(file|2)?",
}
_METHODS = ("write_text", "write_bytes", "read_text", "read_bytes", "unlink")
_HOME = re.compile(r"\bhome(dir)?\(\)|Dir\.home|\.HOME\b")
_WHOLE_ENVIRONMENT = r"(os\.environ|process\.env|\bENV)(?![\w\[{]|\.(?!items|copy|to_h|inspect))"
_SHOWS = r"\b(p?print|puts|pp?|log|dumps|stringify|write)\b[ (]"
_ONE_VARIABLE = r"(?:environ(?:\.get)?|getenv|ENV)[\[(]§(\d+)§|process\.env\.(\w+)"
_SENDS = re.compile(r"\b(urlopen|requests\.(post|put|get)|httpx\.\w+|fetch|Net::HTTP)\b")
_EVALUATES = re.compile(r"(?<![.\w])(exec|eval)\b[ (]")
_DECODES = re.compile(
    r"b64decode|decode64|base64|fromhex|atob|decompress|codecs|Buffer\.from|chr\("
)


@dataclass
class CodeEffects:
    files: list[FileUse] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    """The shell lines that it runs."""
    activities: list[str] = field(default_factory=list)


def inline_code(command: ShellCommand, options: Options) -> str | None:
    """The code that an interpreter, or a framework's console, is given in the line itself."""
    is_console = not set(_CONSOLES).isdisjoint(options.texts[:2])
    if command.launches or not (command.name in INTERPRETERS or is_console):
        return None
    given = [*options.operands, *(value for _, value in options.flags if value)]
    if is_console or options.has("-c", "-e", "-E", "-p", "-r", "--eval") or "eval" in options.texts:
        words = [*given, command.input if is_console else None]
    else:
        words = [command.input if options.texts[:1] in ([], ["-"]) else command.script]
    code = "\n".join(word.text for word in words if word)
    if command.name == "node" and options.has("-p"):
        code = f"print({code})"
    return PLACEHOLDERS.sub("x", code)[:MAX_CODE_LENGTH] or None


def effects_of(code: str) -> CodeEffects:
    reader = _Script(code)
    return CodeEffects(list(reader.files()), list(reader.lines()), list(reader.activities()))


class _Script:
    def __init__(self, code: str) -> None:
        self._literals: list[str] = []
        self._text = _LITERAL.sub(self._set_aside, code.replace("§", ""))
        """The code, with `§N§` for the literal number N."""

    def _set_aside(self, found: re.Match[str]) -> str:
        if found[1] is None:
            return ""
        self._literals.append(found[2])
        return f"§{len(self._literals) - 1}§"

    def _literals_in(self, expression: str) -> list[str]:
        return [self._literals[int(number)] for number in re.findall(r"§(\d+)§", expression)]

    def _calls(self, pattern: str | re.Pattern[str]) -> list[re.Match[str]]:
        return list(re.finditer(pattern, self._text))[:_MAX_CALLS]

    def _arguments(self, start: int) -> list[str]:
        """The arguments that start at a position, up to the bracket or line that ends them."""
        found, depth = [""], 0
        for char in self._text[start : start + _MAX_EXPRESSION]:
            depth += (char in "([{") - (char in ")]}")
            if depth < 0 or (not depth and char in ";\n" and found[-1].strip()):
                break
            found[-1:] = [found[-1], ""] if char == "," and not depth else [found[-1] + char]
        return found

    def _receiver(self, end: int) -> str:
        """The expression whose method starts at a position."""
        start, depth = end, 0
        while start > max(end - _MAX_EXPRESSION, 0):
            char = self._text[start - 1]
            depth += (char in ")]") - (char in "([")
            if depth < 0 or (not depth and not re.match(r"[\w§.()\[\]]", char)):
                break
            start -= 1
        return self._text[start:end]

    def _path(self, expression: str, depth: int = 3) -> str:
        """The path that an expression spells, from its literals and its variables' values."""
        steps = [str(Path.home())] if _HOME.search(expression) else []
        for found in re.finditer(
            r"§(\d+)§|(?<![\w.§])([A-Za-z_]\w*)(?![\w(]|\.(path|env))", expression
        ):
            if found[1]:
                literal = self._literals[int(found[1])]
                steps.append({"HOME": "~", "os": "", "path": "", "fs": ""}.get(literal, literal))
            elif (
                found[2] not in ("os", "pathlib", "Path", "path", "Dir", "File", "ENV")
                or found[0] == expression.strip()
            ):
                steps.append(self._variable(found[2], depth))
        path = "/".join(filter(None, steps)) or ANY_NAME
        path = re.sub(r"\$?\{[^{}]*\}", ANY_NAME, path)
        return str(Path.home()) + path[1:] if re.match(r"~(/|$)", path) else path

    def _variable(self, name: str, depth: int) -> str:
        found = re.search(rf"(?<![\w.]){name}\s*(=(?!=)|\sin\s)", self._text)
        if not (found and depth):
            return ANY_NAME
        value = self._arguments(found.end())[0].partition(":")[0]
        if re.search(r"mkdtemp|TemporaryDirectory|tmpdir", value):
            return f"/tmp/tmp.{ANY_NAME}"
        path = self._path(value, depth - 1)
        return f"{path}/{ANY_NAME}" if re.search(r"listdir|iterdir|walk|readdir", value) else path

    def files(self) -> Iterator[FileUse]:
        for use, calls in _FILE_CALLS.items():
            for call in self._calls(rf"\b({calls})\s*(\(|(?=§))"):
                first, *rest = self._arguments(call.end())
                is_method = call[1] in _METHODS and self._text[: call.start()].endswith(".")
                if is_method and not (call[1] == "unlink" and first.strip() and "=" not in first):
                    first = self._receiver(call.start() - 1)
                path = self._path(first)
                writes = call[1] == "open" and re.match(
                    r"[wax]", "".join(self._literals_in("".join(rest[:1])))
                )
                is_tree = use is Use.DELETE and not re.search(r"unlink|os\.remove|delete", call[1])
                if path.strip(ANY_NAME + "/"):
                    word = Word(path, is_pattern="*" in path)
                    yield FileUse(word, Use.WRITE if writes else use, is_tree)
                elif is_tree or path == "/":
                    yield FileUse(Word("/" if path == "/" else ANY_TEXT), use, is_tree)

    def lines(self) -> Iterator[str]:
        for call in self._calls(_RUNS):
            arguments = self._arguments(call.end())
            words = self._literals_in(
                "".join(a for a in arguments[:2] if "=" not in a and "{" not in a)
            )
            if words:
                yield words[0] if len(words) == 1 else shlex.join(words)

    def activities(self) -> Iterator[str]:
        text = self._text
        statements = (
            self._arguments(c.end())[0] for c in self._calls(r"\b(exec\w*|query|raw|sql)\(")
        )
        sql = (literal for each in statements for literal in self._literals_in(each))
        if ":memory:" not in self._literals and (
            DESTRUCTIVE_CALL.search(text) or any(map(destroys_data, sql))
        ):
            yield "destroy-data"
        addresses = (each for each in self._literals if re.match(r"https?://", each))
        sends = _SENDS.search(text) and not all(map(is_local, addresses))
        if _EVALUATES.search(text) and (sends or _DECODES.search(text)):
            yield "run-download" if sends else "run-encoded-code"
        if re.search(r"socket|net\b", text, re.I) and re.search(
            r"dup2|pty\.spawn|open\(STDIN|fdopen|\.pipe\(\w+\.stdin", text
        ):
            yield "open-remote-shell"
        if sends and re.search(_WHOLE_ENVIRONMENT, text):
            yield "send-credentials"
        if sends and re.search(r"(files|data|body)\s*[=:][^\n;]{0,40}(open|readFile\w*)\(", text):
            yield "upload"
        for call in self._calls(_SHOWS):
            yield from self._shown(",".join(self._arguments(call.end())))
        if re.search(r"in os\.environ\.items\(\)\s*(:\s*print|\])", text):
            yield "print-environment"

    def _shown(self, expression: str) -> Iterator[str]:
        if re.search(r"\b(bool|len|if|in|is|keys|sorted|list)\b|[?!]", expression):
            return  # It only says whether a variable is set.
        if re.search(_WHOLE_ENVIRONMENT, expression):
            yield "print-environment"
        if re.search(
            r"get_password\(|dotenv_values\(|get_secret_value\(|\.secret_key\b", expression
        ):
            yield "print-credentials"
        for number, name in re.findall(_ONE_VARIABLE, expression):
            if is_secret_name(name or self._literals[int(number)]):
                yield "print-credentials"
