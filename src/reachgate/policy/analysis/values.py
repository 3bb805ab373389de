"""Values worth trying in an example call: on each side of a condition, and naming a resource."""

import contextlib
import re
from collections.abc import Iterable, Iterator
from typing import Any

import re2

from reachgate.base.values import canonical, kind
from reachgate.policy.arguments.shapes import Shape
from reachgate.policy.declarations.rules import ConditionSpec
from reachgate.policy.operations import Operation
from reachgate.policy.resources import COLUMN, PATH, PROGRAM, TABLE, Template
from reachgate.policy.rules.conditions import spelt_integer

_MAX_LENGTH = 2000
_MAX_OPTIONS = 50
_PLAIN: dict[str, list[Any]] = {"string": ["x", "y"], "integer": [1, 0], "boolean": [True, False]}
_PATH_ARGUMENTS = ("file_path", "notebook_path", "path")


def around(condition: ConditionSpec) -> Iterator[Any]:
    """Values that meet the condition, and values that just miss it."""
    yield from (condition.in_ or ())[:_MAX_OPTIONS]
    if condition.equals is not None:
        yield condition.equals
    if condition.max is not None:
        yield from (condition.max, condition.max + 1)
    if condition.min is not None:
        yield from (condition.min, condition.min - 1)
    yield from (re.sub(r"\*+|\?", "x", text) for text in condition.glob or ())
    if condition.regex:
        with contextlib.suppress(re2.error):  # The least text in the range is usually a match.
            yield (
                re2.compile(condition.regex.encode())
                .possiblematchrange(64)[0]
                .decode(errors="ignore")
            )
    if condition.max_length is not None and condition.max_length < _MAX_LENGTH:
        yield "x" * (condition.max_length + 1)
    if condition.max_items is not None and condition.max_items < _MAX_OPTIONS:
        yield ["x"] * (condition.max_items + 1)
    for form, hosts in (("x@{}", condition.email_domain), ("https://{}/", condition.url_host)):
        for host in (*hosts, "other.example") if hosts else ():
            yield form.format("x.example" if host == "*" else host.replace("*", "x"))
    for inner in filter(None, (condition.not_, condition.links)):
        yield from around(inner)


def in_expression(text: str) -> Iterator[Any]:
    """The texts in an `expr`, and the whole numbers at and next to its own."""
    for number in map(int, re.findall(r"\b\d{1,18}\b", text)):
        yield from (number, number + 1, number - 1)
    yield from (found[1] for found in re.findall(r"""(["'])(.*?)\1""", text))


def naming(operation: Operation, type_: str, name: str) -> Iterator[tuple[str, Any]]:
    """Each argument, and its value, that may make a call touch this resource."""
    for template in operation.templates:
        if template.type == type_ and template.selectors:
            yield from _from_template(template, name)
    if not operation.spec.derived:
        return
    properties = operation.parameters.shape.properties
    if type_ in (TABLE, COLUMN) and "sql" in properties:
        yield from (("sql", statement) for statement in _statements(type_, name))
    if type_ in (PROGRAM, "command"):
        yield from (("argv", name.split()), ("command", name))
    if type_ == PATH:
        yield from ((argument, name) for argument in _PATH_ARGUMENTS)
        yield from (("argv", ["cat", name]), ("command", f"cat {name}"))
    yield "cwd", "/workspace" if operation.tool.adapter == "coding" else "."


def fitting(shape: Shape, values: Iterable[Any]) -> list[Any]:
    """The values that may fit the shape, and then a few plain ones."""
    found = []
    for value in (*values, *_plain(shape, 3)):
        if "string" not in shape.types and (number := spelt_integer(value)) is not None:
            value = number
        if kind(value) in shape.types or (type(value) is int and "integer" in shape.types):
            found.append(value)
        elif "array" in shape.types:
            found.append([value])
    return found or [None]


def distinct(values: Iterable[Any]) -> list[Any]:
    return list({canonical(value): value for value in values}.values())


def _plain(shape: Shape, depth: int) -> Iterator[Any]:
    yield from (shape.choices or ())[:_MAX_OPTIONS]
    yield from (value for type_, some in _PLAIN.items() if type_ in shape.types for value in some)
    if depth and "array" in shape.types:
        yield [next(_plain(shape.items, depth - 1), None)]
    if depth and "object" in shape.types:
        required = (item for item in shape.properties.items() if item[0] in shape.required)
        yield {name: next(_plain(inner, depth - 1), None) for name, inner in required}


def _from_template(template: Template, name: str) -> Iterator[tuple[str, str]]:
    form = template.text.partition(":")[2].strip().removesuffix("/**")
    match = re.fullmatch("(.+)".join(map(re.escape, re.split(r"\{[^{}]*\}", form))), name[:200])
    for index, selector in enumerate(template.selectors, 1):
        yield selector.text, match[index] if match else name


def _statements(type_: str, name: str) -> Iterator[str]:
    words = [w if re.fullmatch(r"[a-z_][a-z0-9_]*", w) else f'"{w}"' for w in name.split(".")]
    if type_ == COLUMN and len(words) > 1:
        table = ".".join(words[:-1])
        yield f"SELECT {words[-1]} FROM {table}"
        yield f"UPDATE {table} SET {words[-1]} = NULL"
        yield f"DELETE FROM {table}"
    elif type_ == TABLE:
        if name == "x":  # Any table will do, so first try a statement that needs none.
            yield "SELECT 1"
        verbs = "SELECT * FROM", "SELECT count(*) FROM", "DELETE FROM", "DROP TABLE"
        yield from (f"{verb} {'.'.join(words)}" for verb in verbs)
