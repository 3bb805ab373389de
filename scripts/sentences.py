"""The Babel extractor for Python. It also finds the errors that are plain strings and f-strings.

The trace, the health checks and the loader keep errors as English text, and the console finds
their sentences in the catalog (`server/console/recognition.py`). So each sentence is a message
of the context `error`, with a placeholder for each value.
"""

import ast
import io
import re
from collections import defaultdict
from collections.abc import Iterator
from string import ascii_lowercase
from typing import Any, BinaryIO

from babel.messages.extract import extract_python

REFUSALS = {"Refused", "Denied", "NotConnected", "LoginUnavailable"}
FAILURES = {"Interrupted", "Misconfigured", "MissingSecret", "Unreachable"}
ERRORS = REFUSALS | FAILURES
VALUE = "\0"
_BETWEEN_SENTENCES = re.compile(f"(?<=[.?]){VALUE}*(?: (?![a-z])|$)")
_LEADING_VALUE = re.compile(f"^{VALUE} ?(?=[A-Z])")
"""A value just after a sentence, or just before one, holds other sentences."""
Variables = dict[str, list[ast.expr]]


def extract(source: BinaryIO, keywords: Any, tags: Any, options: dict[str, Any]) -> Iterator[Any]:
    """Yield a module's marked messages, and the sentences of the `ERRORS` that it makes.

    With the option `every_sentence`, the sentences of all its other strings follow.
    """
    code = source.read()
    yield from extract_python(io.BytesIO(code), keywords, tags, options)
    module = ast.parse(code)
    variables = _variables(module)
    errors = _error_messages(module, variables)
    found = [(string, True) for message in errors for string in _strings(message)]
    if options.get("every_sentence"):
        found += [(string, False) for string in _strings(module)]
    for string, is_error in found:
        for sentence in _sentences(_text(string, variables)):
            if is_error or re.search(r"\S[.?]$", sentence):  # A cause can be a clause.
                yield string.lineno, "pgettext", ("error", sentence), []


def _variables(module: ast.Module) -> Variables:
    variables = defaultdict(list)
    for node in ast.walk(module):
        if isinstance(node, ast.Assign):
            variables[ast.unparse(node.targets[0])].append(node.value)
    return variables


def _error_messages(module: ast.Module, variables: Variables) -> Iterator[ast.expr]:
    """The first argument of each error. For a variable, each value that it is given."""
    for node in ast.walk(module):
        if isinstance(node, ast.Call) and node.args and ast.unparse(node.func) in ERRORS:
            yield from variables.get(ast.unparse(node.args[0]), node.args[:1])


def _strings(node: ast.AST) -> Iterator[ast.Constant | ast.JoinedStr]:
    """The string literals, apart from docstrings, descriptions, logs and marked messages."""
    match node:
        case ast.JoinedStr() | ast.Constant(value=str()):
            yield node
        case ast.Expr(value=ast.Constant()) | ast.keyword(arg="description"):
            pass
        case ast.Call(func=ast.Name(id="N_" | "phrase") | ast.Attribute(value=ast.Name(id="log"))):
            pass
        case _:
            for child in ast.iter_child_nodes(node):
                yield from _strings(child)


def _text(node: ast.expr, variables: Variables) -> str:
    """A string's text, with VALUE for each value. A variable that has one text is filled in."""
    match node:
        case ast.Constant(value=str(text)) if " " in text:
            return text.replace("{}", VALUE)
        case ast.JoinedStr(values=parts):
            return "".join(
                str(part.value) if isinstance(part, ast.Constant) else _text(part, variables)
                for part in parts
            )
        case ast.FormattedValue(value=ast.Name(id=name)) if len(variables.get(name, ())) == 1:
            return _text(variables[name][0], variables | {name: []})
    return VALUE


def _sentences(text: str) -> Iterator[str]:
    """A text's sentences. The values are a, b and c, so that renaming changes no message."""
    for sentence in _BETWEEN_SENTENCES.split(text.strip().replace("%", "%%")):
        if " " in sentence and len(re.findall("[A-Za-z]+", sentence)) > 1:
            first, *rest = re.split(f"{VALUE}+", _LEADING_VALUE.sub("", sentence))
            yield first + "".join(map("%({})s{}".format, ascii_lowercase, rest))
