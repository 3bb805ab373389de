"""Reading YAML files into plain values, with the line of each.

libyaml parses; values are built here from its events, by YAML 1.2's rules. So `18:00` and `no` stay
text, a key given twice is an error, and no alias can expand past the limit.
"""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from reachgate.base.text import quote
from reachgate.project.problems import Keys, Problem, ProjectError

MAX_FILE_BYTES = 32 * 1024 * 1024
MAX_DEPTH = 100
MAX_ALIASED_VALUES = 1_000_000
MAX_ALIASED_BYTES = 4 * MAX_FILE_BYTES

Position = tuple[int, int]
_KEYWORDS = {
    spelling: value
    for word, value in {"": None, "~": None, "null": None, "true": True, "false": False}.items()
    for spelling in (word, word.title(), word.upper())
}
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,299})")  # A leading zero means text, such as a phone.
# A long exponent needs its sign. Without one it is text, such as a commit's hash.
_FRACTION = re.compile(
    r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE]([-+]?[0-9]{1,2}|[-+][0-9]{3}))?"
)
_LOOKS_LIKE_LIST = re.compile(r", |[，、]|^[“‘【].*[”’】]$")
_WIDE_SPACE = re.compile(r"^[\u3000\xa0]|[\u3000\xa0](#|$)")
_INDICATORS = {"alias": "*", "anchor": "&", "tag": "!"}
_TOO_DEEP = f"This is nested more than {MAX_DEPTH} levels deep."
_FULL_WIDTH_COLON = 'Write ": " for the full-width colon "：".'
_KEY_AS_TEXT = re.compile(r'keys to values, not "[\w.-]+ ?：')
_LOOKALIKES = {
    r"^[ -]*\t": "This line is indented with a tab, which YAML does not allow. Use spaces.",
    r"""(^|[{,-])\s*["']?[\w.\[\]-]+["']?\s*：""": _FULL_WIDTH_COLON,
    r"(^|:)[ -]*[\u3000\xa0]": "This line has a full-width or no-break space. Use plain spaces.",
    r"[\[{][^\"'#]*，": 'This line has a full-width comma "，". Write ", ", or quote the text.',
    r"[:,\[-] *[“‘]": "This line has curly quotes, which YAML reads as text. Write straight ones.",
    r"[:,\[-] *[【｛［]": "This line has full-width brackets, which are text. Write [ or {.",
}

_MARKDOWN_FENCE = "This is a Markdown fence. Delete the {} lines, and any text around them."
_FENCE = re.compile(rb"^(?:\xef\xbb\xbf)?([ \t]*)(```|~~~)", re.MULTILINE)
_BLOCK_TEXT = re.compile(rb"[:-] +[|>]")


def refuse_fence(path: Path, text: str) -> None:
    """Raise ProjectError if a JSON or TOML text, which did not parse, has a Markdown fence."""
    if fence := re.search(r"^([ \t]*)(```|~~~)", text, re.MULTILINE):
        line, column = text.count("\n", 0, fence.start()) + 1, len(fence[1]) + 1
        problem = Problem(str(path), line, column, _MARKDOWN_FENCE.format(fence[2]))
        raise ProjectError([problem]) from None


class YamlFile:
    """A parsed file: its documents, and the position of each key and list element."""

    def __init__(self, name: str, content: bytes) -> None:
        self.name = name
        self.documents: list[tuple[Any, Position]] = []
        self.problems: list[Problem] = []
        self._content = content
        self._lines: list[bytes] | None = None
        self._positions: dict[int, dict[Any, Position]] = {}
        self._anchors: dict[str, tuple[Any, int, int, int]] = {}
        # The containers are kept alive, because their positions are indexed by `id()`.
        self._containers: list[Any] = []
        self._values = self._bytes = self._deepest = 0
        self._aliased = [0, 0]
        self._keys: list[str] = []
        try:
            self._read()
        except yaml.MarkedYAMLError as error:
            self._fail_on(error)
        except yaml.reader.ReaderError as error:
            self._fail_to_decode(error)

    @classmethod
    def read(cls, path: Path, name: str) -> "YamlFile":
        """Parse a file. Raises ProjectError if it is not YAML. Other errors are in `problems`."""
        return cls(name, read_file(path, name))

    def locate(self, value: Any, position: Position, keys: Keys) -> Position:
        """Find the position of the path `keys`, or of the longest part of it that exists."""
        for key in keys:
            inside = self._positions.get(id(value), {})
            if key in inside:
                value, position = value[key], inside[key]
        return position

    def remove(self, container: Any, key: Any) -> None:
        """Take out an entry, and keep the positions of the others right."""
        del container[key]
        positions = self._positions[id(container)]
        del positions[key]
        if isinstance(container, list):
            self._positions[id(container)] = dict(enumerate(positions.values()))

    def problem(self, position: Position, message: str, warning: bool = False) -> Problem:
        """Make a problem. A lookalike character on its line is named first, as the likely cause."""
        lookalike = None if warning else self._lookalike(position[0])
        if not lookalike and _KEY_AS_TEXT.search(message):  # That colon is on a later line.
            lookalike = _FULL_WIDTH_COLON
        text = f"{lookalike} {message}" if lookalike and lookalike != message else message
        return Problem(self.name, *position, text, warning)

    def _lookalike(self, line: int) -> str | None:
        if self._lines is None:
            self._lines = self._content.splitlines()
        text = b"".join(self._lines[line - 1 : line])[:2000].decode("utf-8-sig", "replace")
        return next((m for pattern, m in _LOOKALIKES.items() if re.search(pattern, text)), None)

    def _read(self) -> None:
        events = yaml.parse(self._content, yaml.CSafeLoader)
        for event in events:
            if isinstance(event, yaml.DocumentStartEvent):
                first = next(events)
                self.documents.append((self._value(first, events, 1), _position(first)))

    def _value(self, event: Any, events: Iterator[Any], depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, depth)
        if depth > MAX_DEPTH:
            self._fail(_position(event), _TOO_DEEP)
        if event.tag not in (None, "!", "tag:yaml.org,2002:str"):
            self._report(
                event, f"{quote(event.tag)} reads as a YAML tag. Quote text that starts with !."
            )
        values, size, deepest = self._values, self._bytes, self._deepest
        self._values += 1
        self._deepest = depth
        if isinstance(event, yaml.ScalarEvent):
            self._bytes += len(event.value)
            value = _scalar(event)
            if self._is_in_rule() and _is_plain(event):
                self._check_punctuation(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self._sequence(events, depth)
        else:
            value = self._mapping(events, depth)
        if event.anchor:
            measures = self._values - values, self._bytes - size, self._deepest - depth
            self._anchors[event.anchor] = value, *measures
        self._deepest = max(deepest, self._deepest)
        return value

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            self._fail(
                _position(event), f"No anchor &{event.anchor} is complete before this alias."
            )
        value, values, size, height = self._anchors[event.anchor]
        self._values += values
        self._bytes += size
        self._aliased = [self._aliased[0] + values, self._aliased[1] + size]
        self._deepest = max(self._deepest, depth + height)
        if self._aliased[0] > MAX_ALIASED_VALUES or self._aliased[1] > MAX_ALIASED_BYTES:
            limit = f"{MAX_ALIASED_VALUES:,} values or {MAX_ALIASED_BYTES >> 20} MiB"
            self._fail(_position(event), f"The aliases in this file expand to more than {limit}.")
        if depth + height > MAX_DEPTH:
            self._fail(_position(event), _TOO_DEEP)
        return value

    def _sequence(self, events: Iterator[Any], depth: int) -> list[Any]:
        items: list[Any] = []
        positions = self._register(items)
        while not isinstance(event := next(events), yaml.SequenceEndEvent):
            positions[len(items)] = _position(event)
            items.append(self._value(event, events, depth + 1))
        return items

    def _mapping(self, events: Iterator[Any], depth: int) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        positions = self._register(entries)
        merged: list[Any] = []
        while not isinstance(key := next(events), yaml.MappingEndEvent):
            if not isinstance(key, yaml.ScalarEvent):
                self._fail(_position(key), "A key must be text. Quote a value that starts with {.")
            event = next(events)
            self._keys.append(key.value)
            value = self._value(event, events, depth + 1)
            self._keys.pop()
            if ":" in key.value and _is_plain(key) and _is_plain(event) and not event.value:
                self._report(
                    key, f"{quote(key.value)} is read as a key. Put a space after the colon."
                )
            elif key.value == "<<" and _is_plain(key):
                others = value if isinstance(value, list) else [value]
                if not all(isinstance(other, dict) for other in others):
                    self._fail(_position(key), "<< merges mappings only.")
                merged += others
            elif key.value in entries:
                first = positions[key.value][0]
                self._report(
                    key, f"{quote(key.value)} is given twice, first on line {first}. Keep one."
                )
            else:
                as_written = key.value == "version" and type(value) is float and _is_plain(event)
                entries[key.value] = event.value if as_written else value  # 1.10 is not 1.1.
                positions[key.value] = _position(key)
        for other in merged:
            for name in [name for name in other if name not in entries]:
                entries[name], positions[name] = other[name], self._positions[id(other)][name]
        return entries

    def _is_in_rule(self) -> bool:
        """Whether the current value says what a rule covers, where a typo would go unnoticed."""
        keys = self._keys
        in_rules = "policies" in keys or "labels" in keys[:4] or self.name.startswith("--")
        return in_rules and keys[-1:] not in (["hint"], ["expr"], ["regex"], ["id"])

    def _check_punctuation(self, event: Any) -> None:
        if _WIDE_SPACE.search(event.value):
            self._report(
                event, f"{quote(event.value)} has a full-width or no-break space, which is text."
            )
        elif _LOOKS_LIKE_LIST.search(event.value):
            hint = "Write a list as [a, b]. If it is one value, put straight quotes around it."
            self._report(event, f"{quote(event.value)} is read as one value. {hint}")

    def _register(self, container: Any) -> dict[Any, Position]:
        self._containers.append(container)
        return self._positions.setdefault(id(container), {})

    def _report(self, event: Any, message: str) -> None:
        self.problems.append(self.problem(_position(event), message))

    def _fail(self, position: Position, message: str) -> Any:
        raise ProjectError([*self.problems, self.problem(position, message)]) from None

    def _fail_on(self, error: yaml.MarkedYAMLError) -> None:
        marks = [(m.line + 1, m.column + 1) for m in (error.problem_mark, error.context_mark) if m]
        block = _BLOCK_TEXT.search(self._content)
        for fence in _FENCE.finditer(self._content):
            # An indented fence can be a part of a block of text.
            if not (fence[1] and block and block.start() < fence.start()):
                line = self._content.count(b"\n", 0, fence.start()) + 1
                self._fail((line, 1), _MARKDOWN_FENCE.format(fence[2].decode()))
        # The parser often reports an error a line or two after the character that caused it.
        earlier = [(line, 1) for line in range(marks[0][0] - 1, max(0, marks[-1][0] - 3), -1)]
        for position in (*marks, *earlier[:50]):
            if lookalike := self._lookalike(position[0]):
                self._fail(position, lookalike)
        hint = ""
        if "nesting" in (error.problem or ""):
            self._fail(marks[0], _TOO_DEEP)
        elif sign := re.search("alias|anchor|tag", error.context or ""):
            hint = f" Quote a value that starts with {_INDICATORS[sign[0]]}."
        elif "flow" in (error.context or ""):
            hint = " Inside { } or [ ], quote a value that holds a bracket, a brace or a comma."
        elif "mapping values" in (error.problem or ""):
            hint = ' Check the indentation, and quote a value that holds ": ".'
        unclosed = "could not find" in (error.problem or "") or "quoted" in (error.context or "")
        self._fail(marks[-1 if unclosed else 0], f"This is not YAML: {error.problem}.{hint}")

    def _fail_to_decode(self, error: yaml.reader.ReaderError) -> None:
        before = self._content[: error.position]
        position = before.count(b"\n") + 1, len(before) - before.rfind(b"\n")
        if "control characters" in error.reason and error.character != 0:
            code = error.character if isinstance(error.character, int) else ord(error.character)
            self._fail(position, f"YAML does not allow the control character U+{code:04X}.")
        self._fail(
            position,
            "This file's encoding is not UTF-8 (it may be GBK, Big5 or Windows-1252). "
            "Save it as UTF-8.",
        )


def read_file(path: Path, name: str) -> bytes:
    """Read a file, up to the size limit. Raises ProjectError."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ProjectError([Problem(name, 1, 1, f"Cannot read: {error.strerror}.")]) from None
    if len(content) > MAX_FILE_BYTES:
        message = f"This file is larger than {MAX_FILE_BYTES >> 20} MiB. Split it."
        raise ProjectError([Problem(name, 1, 1, message)])
    return content


def read_value(text: str, name: str) -> Any:
    """Parse one value from a line of YAML or JSON. Raises ProjectError."""
    source = YamlFile(name, text.encode(errors="surrogateescape"))
    if source.problems:
        raise ProjectError(source.problems)
    return source.documents[0][0] if source.documents else None


def _position(event: Any) -> Position:
    return event.start_mark.line + 1, event.start_mark.column + 1


def _is_plain(event: Any) -> bool:
    return isinstance(event, yaml.ScalarEvent) and not event.style and event.tag is None


def _scalar(event: Any) -> Any:
    text: str = event.value
    if not _is_plain(event):
        return text
    if text in _KEYWORDS:
        return _KEYWORDS[text]
    if _INTEGER.fullmatch(text):
        return int(text)
    is_number = len(text) < 100 and _FRACTION.fullmatch(text) and math.isfinite(float(text))
    return float(text) if is_number else text
