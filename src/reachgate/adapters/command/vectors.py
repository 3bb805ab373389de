"""A declared argument vector: where its placeholders may stand, and how they are filled."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any

from pydantic import Field

from reachgate.adapters.command.interpreters import ANY_OPTION, reads_code_from_input, runs_as_code
from reachgate.adapters.errors import Unusable
from reachgate.base.errors import Refused
from reachgate.base.text import did_you_mean, quote
from reachgate.base.values import as_text
from reachgate.policy.arguments.shapes import Shape
from reachgate.policy.declarations.base import Declared, Many

MAX_WORD_BYTES = 128 * 1024 - 1
MAX_VECTOR_BYTES = 1024 * 1024

# Other braces are text: `find`'s {}, a shell's ${HOME}, a Go template's {{.Name}}.
_PLACEHOLDER = re.compile(r"(?<![${])\{([^\W\d][\w-]*)\}")
_ESCAPED = re.compile(r"\{(\{[^\W\d][\w-]*\})\}")


class Optional(Declared):
    """Words that are left out unless an argument is given, and is not false or an empty list."""

    if_: str = Field(alias="if")
    then: Many[str]


class Command(Declared):
    """The keys that a `command` tool adds to an operation."""

    argv: Annotated[list[str | Optional], Field(min_length=1)] | None = None
    stdin: str = ""
    success: Many[int] = [0]
    """The exit codes that mean that it worked."""
    dashes: Many[str] = []
    """Arguments that may start with `-`, because the program never takes them for options."""
    text: Many[str] = []
    """Arguments that the program never takes for files, so that they may look like any path."""

    def words(self) -> Iterator[tuple[int, str, str | None]]:
        """Each word as written, with its place in `argv` and the argument that it depends on."""
        for index, item in enumerate(self.argv or ()):
            if isinstance(item, str):
                yield index, item, None
            else:
                yield from ((index, word, item.if_) for word in item.then)

    def parameters(self) -> dict[str, Any]:
        """The default schema: text for each placeholder, and a boolean for each other `if`."""
        types = {given: "boolean" for _, _, given in self.words() if given}
        optional = set(types)
        for text in (*(word for _, word, _ in self.words()), self.stdin):
            types |= dict.fromkeys(_PLACEHOLDER.findall(text), "string")
        return {
            "type": "object",
            "properties": {name: {"type": type_} for name, type_ in types.items()},
            "required": [name for name in types if name not in optional],
        }

    def fixed_words(self) -> list[str]:
        return [_filled(word, {}) for _, word, _ in self.words() if not _PLACEHOLDER.search(word)]

    def check(self, shape: Shape) -> None:
        """Check the declaration. Raises Unusable with the keys that lead to the problem."""
        assert self.argv
        if not isinstance(self.argv[0], str) or _PLACEHOLDER.search(self.argv[0]):
            raise Unusable(
                "The program must be written out. To let agents choose, use exec.", "argv", 0
            )
        if len(self.argv) == 1 and " " in self.argv[0] and "/" not in self.argv[0].split()[0]:
            raise Unusable("There is no shell to split this. List each word: [ls, -l].", "argv", 0)
        always_given = {
            *shape.required,
            *(k for k, value in shape.defaults.items() if value is not None),
        }
        for index, word, given in self.words():
            _check_names([given] if given else [], shape, always_given | {given}, "argv", index)
            _check_names(_PLACEHOLDER.findall(word), shape, always_given | {given}, "argv", index)
        _check_names(_PLACEHOLDER.findall(self.stdin), shape, set(shape.properties), "stdin")
        self._check_code(shape)
        for index, word, _ in self.words():
            if problem := _misplaced(word, shape):
                raise Unusable(problem, "argv", index)
        _check_names(self.text, shape, set(shape.properties), "text")
        _check_names(self.dashes, shape, set(shape.properties), "dashes")

    def vector(self, arguments: Mapping[str, Any], shape: Shape) -> list[str]:
        """The program and its arguments, with the placeholders filled. Raises Refused."""
        return checked_size([word for word, _ in self.filled(arguments, shape)])

    def filled(self, arguments: Mapping[str, Any], shape: Shape) -> Iterator[tuple[str, list[str]]]:
        """Each word of the vector, with the arguments that put free text in it. Raises Refused."""
        for _, word, given in self.words():
            value = arguments.get(given) if given else True
            if value is None or value is False or value == []:
                continue
            names = _PLACEHOLDER.findall(word)
            if missing := [name for name in names if arguments.get(name) is None]:
                raise Refused(f"{quote(missing[0])} needs a value.")
            many = next((name for name in names if isinstance(arguments[name], list)), None)
            for element in arguments[many] if many else [None]:
                values = {**arguments, many: element} if many else arguments
                text = _filled(word, values)
                if text.startswith("-") and not word.startswith("-"):
                    self._refuse_option(next(n for n in names if _text(values[n])), shape)
                yield text, _free_names(word, shape)

    def input(self, arguments: Mapping[str, Any]) -> bytes:
        return _filled(self.stdin, arguments).encode()

    def _check_code(self, shape: Shape) -> None:
        """Refuse free text that an interpreter would run, with or without the optional words."""
        optional = {given for _, _, given in self.words() if given}
        choices = [set(), optional, *({o} for o in optional), *(optional - {o} for o in optional)]
        for chosen in choices:
            before: list[str] = []
            for index, word, given in self.words():
                if given and given not in chosen:
                    continue
                free = _free_names(word, shape)
                if free and runs_as_code(before, word):
                    raise Unusable(_run_as_code(free[0]), "argv", index)
                before.append(ANY_OPTION if self._may_be_option(word, shape) else word)
            if (free := _free_names(self.stdin, shape)) and reads_code_from_input(before):
                raise Unusable(_run_as_code(free[0]), "stdin")

    def _may_be_option(self, word: str, shape: Shape) -> bool:
        """Whether the agent can choose which option a word is, from an `enum` or by `dashes`."""
        if not (found := _PLACEHOLDER.match(word.lstrip("-"))):
            return False
        field = shape.properties[found[1]]
        choices = (field.items if field.types == {"array"} else field).choices or ()
        return found[1] in self.dashes or any(str(v).startswith("-") for v in (word, *choices))

    def _refuse_option(self, name: str, shape: Shape) -> None:
        """Refuse a value that starts with a dash, even after `--`, which `find` ignores."""
        if name not in self.dashes and not _is_enum(shape.properties[name]):
            raise Refused(f'{quote(name)} cannot start with "-": it would be read as an option.')


def checked_size(argv: list[str]) -> list[str]:
    if any("\0" in word for word in argv):
        raise Refused("A command's argument cannot hold a NUL character.")
    sizes = [len(word.encode(errors="surrogateescape")) for word in argv]
    if max(sizes) > MAX_WORD_BYTES or sum(sizes) + 9 * len(sizes) > MAX_VECTOR_BYTES:
        raise Refused("A command takes at most 128 KiB in one argument, and 1 MiB in all.")
    return argv


def _text(value: Any) -> str:
    if value is None:
        return ""
    return (
        as_text(value)
        if type(value) in (str, int, float)
        else json.dumps(value, ensure_ascii=False)
    )


def _filled(template: str, values: Mapping[str, Any]) -> str:
    """Fill the placeholders in one pass, so that braces in a value stay text."""
    pieces = _PLACEHOLDER.split(template)
    return "".join(
        _text(values.get(piece)) if index % 2 else _ESCAPED.sub(r"\1", piece)
        for index, piece in enumerate(pieces)
    )


def _is_enum(field: Shape) -> bool:
    """Whether the tool's owner has written out every value of a parameter."""
    return (field.items if field.types == {"array"} else field).choices is not None


def _check_names(
    names: Sequence[str], shape: Shape, always_given: set[Any], *at: str | int
) -> None:
    for name in names:
        if name not in shape.properties:
            hint = did_you_mean(name, shape.properties) or f" For braces, write {{{{{name}}}}}."
            raise Unusable(f"{quote(name)} is not among the parameters.{hint}", *at)
        if name not in always_given:
            raise Unusable(
                f"{quote(name)} can be left out, and the words after it would then shift. Make it "
                f'required, give it a default, or write {{if: {name}, then: ["{{{name}}}"]}}.',
                *at,
            )


def _free_names(word: str, shape: Shape) -> list[str]:
    """The placeholders in a word that can hold any text."""
    fields = ((name, shape.properties[name]) for name in _PLACEHOLDER.findall(word))
    return [name for name, field in fields if not _is_enum(field) and field.types != {"integer"}]


def _run_as_code(name: str) -> str:
    return (
        f"{quote(name)} would be run as code. Pass it as an argument of its own, like "
        f"""[sh, -c, 'echo "$1"', sh, "{{{name}}}"]."""
    )


def _misplaced(word: str, shape: Shape) -> str | None:
    """Why a placeholder in this word is unsafe, or None if it is safe."""
    fields = {name: shape.properties[name] for name in _PLACEHOLDER.findall(word)}
    if sum("array" in field.types for field in fields.values()) > 1:
        return "One word can hold only one list. Give each argument a type."
    free = _free_names(word, shape)
    for found in _PLACEHOLDER.finditer(word) if word.startswith("-") else ():
        start = word[: found.start()]
        if "=" not in start and (
            found[1] in free or not (start.strip("-") or _is_enum(fields[found[1]]))
        ):
            return (
                f"{quote(found[1])} could spell an option. Write --name={found[0]}, make it a word "
                "of its own, or list its values with enum."
            )
    return None
