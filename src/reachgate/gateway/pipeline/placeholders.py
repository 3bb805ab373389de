"""Refusing a write that would store `***` over the value that it stood for.

An agent that reads a masked value and saves the text again would destroy that value. A write to a
file on disk is refused if it adds a line with `***` and drops a masked value. For other resources
the old content is not known. There each `***` is described by the text around it, and compared
with those that earlier results showed. A token counts as a `***`.
"""

import contextlib
import itertools
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from reachgate.adapters.field_mask import FieldMask
from reachgate.base.enums import Action
from reachgate.base.errors import Refused
from reachgate.base.masking import Mask
from reachgate.base.secrets import Secrets
from reachgate.base.text import MASK
from reachgate.base.values import leaves, map_leaves
from reachgate.policy.call import Call
from reachgate.policy.operations import Operation
from reachgate.policy.personal.kinds import TOKEN
from reachgate.policy.personal.redaction import Redaction
from reachgate.policy.personal.replace import PARTIAL_MASK, tokens_as_masks, values_in
from reachgate.policy.resources import COLUMN, PATH, TABLE, Resource
from reachgate.project.project import Project
from reachgate.store.engine.transaction import Transaction
from reachgate.store.tables import placeholders
from reachgate.store.tables.placeholders import Place

MAX_PLACES = 20_000
"""The most placeholders times resources, for one result or one write."""
MAX_FILE_BYTES = 32 << 20

_EMPHASIS = re.compile(r"(?<![\w*])\*{3}(\w[^*\n]{0,500}(?<=[\w.!?:]))\*{3}(?![\w*])")
_WORD_OR_PLACEHOLDER = re.compile(r"[^\W_]+|\*{3,}|\n")
_SQL_TEXT = re.compile(r"'((?:[^']|'')*)'")
_NAME_WORD = re.compile(r"[A-Z]?[a-z]+")
_OLD_TEXT = re.compile(r"old_?(text|str|string)", re.I)
_ADDS = {"add", "append", "comment", "create", "notify", "post", "reply", "send"}
_REPLACES = {"edit", "overwrite", "replace", "save", "set", "update", "upsert", "write"}

_OVERWRITES = (
    f"They have {MASK} where a value was masked, so this write would destroy that value. Change "
    "only the parts that were not masked, or ask the user to make this change. "
    "A token is a mask too."
)


def has_placeholder(text: str) -> bool:
    return MASK in text or TOKEN.search(text) is not None


def _with_masks(value: Any) -> Any:
    return map_leaves(value, lambda each: tokens_as_masks(each) if type(each) is str else each)


def could_overwrite(call: Call) -> bool:
    """Whether the call writes a `***`, with an operation that does more than add something new."""
    if call.only_reads or call.fault or not any(map(has_placeholder, leaves(call.arguments))):
        return False
    words = {word.lower() for word in _NAME_WORD.findall(call.name.partition(".")[2])}
    return words.isdisjoint(_ADDS) or not words.isdisjoint(_REPLACES)


class OverwriteCheck:
    """The check of one write. Making it reads the disk, and `refusal` then reads the store."""

    def __init__(self, project: Project, secrets: Secrets, call: Call) -> None:
        self._refusal = _check_files(project, secrets, call)
        places = _places(call, _written(call), call.arguments)
        self._places = list(itertools.islice(places, MAX_PLACES + 1))

    def refusal(self, tx: Transaction) -> Refused | None:
        return self._refusal or _check_shown(tx, self._places)


def _check_files(project: Project, secrets: Secrets, call: Call) -> Refused | None:
    """Compare a write with the files that it would overwrite."""
    assert call.operation is not None
    root = project.sites[call.operation.tool.name].root or project.folder
    replaced = "\n".join(_replaced_texts(call.arguments))
    written = "\n".join(leaves(_without_replaced(call.arguments)))
    written = tokens_as_masks(written)
    for path in (root / (each.name or "") for each in _written(call) if each.type == PATH):
        with contextlib.suppress(OSError):  # A file that cannot be read was not shown either.
            if not path.is_file():
                continue
            with path.open("rb") as file:
                before = replaced or file.read(MAX_FILE_BYTES).decode(errors="replace")
            if _placeholder_lines(written) - _placeholder_lines(tokens_as_masks(before)) and (
                _drops_secret(secrets.widest_mask(), before, written)
                or _drops_field(_field_masks(project, path), before, written)
                or _drops_personal(_redaction(project, call, path), before, written)
            ):
                return Refused(_OVERWRITES)
    return None


def _replaced_texts(value: Any) -> Iterator[str]:
    """The texts that an edit replaces. It leaves the rest of the file as it is."""
    if isinstance(value, list):
        for item in value:
            yield from _replaced_texts(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from leaves(item) if _OLD_TEXT.fullmatch(key) else _replaced_texts(item)


def _without_replaced(value: Any) -> Any:
    if isinstance(value, dict):
        return [_without_replaced(v) for key, v in value.items() if not _OLD_TEXT.fullmatch(key)]
    return list(map(_without_replaced, value)) if isinstance(value, list) else value


def _placeholder_lines(text: str) -> Counter[str]:
    return Counter(line.strip() for line in _EMPHASIS.sub(r"\1", text).splitlines() if MASK in line)


def _drops_secret(mask: Mask, before: str, after: str) -> bool:
    old, new = (mask.text(text).count(MASK) - text.count(MASK) for text in (before, after))
    return new < old


def _drops_field(names: Sequence[str], before: str, after: str) -> bool:
    """Whether a line that `trim.mask` changes or withholds is not in the new text."""
    lines, kept = before.split("\n"), set(map(str.strip, after.split("\n")))
    shown = FieldMask(names).lines(before).split("\n")
    return any(
        line != masked and line.strip() and line.strip() not in kept
        for line, masked in zip(lines, shown, strict=False)
    )


def _drops_personal(redaction: Redaction, before: str, after: str) -> bool:
    return bool(redaction) and bool(values_in(before, redaction) - values_in(after, redaction))


def _operations_on(project: Project, path: Path) -> list[Operation]:
    """The operations of the tools whose root holds the file."""
    tools = {n for n, s in project.sites.items() if (root := s.root) and path.is_relative_to(root)}
    return [op for op in project.policy.registry.operations.values() if op.tool.name in tools]


def _field_masks(project: Project, path: Path) -> list[str]:
    trims = (operation.spec.trim for operation in _operations_on(project, path))
    return [name for trim in trims if trim for name in trim.mask]


def _redaction(project: Project, call: Call, path: Path) -> Redaction:
    """All that a read of the file could have redacted, for this agent or one that passed it on."""
    redaction = call.redaction | project.policy.redaction(project.policy.agents)
    for operation in _operations_on(project, path):
        redaction |= operation.redaction
    return redaction


def _check_shown(tx: Transaction, places: Sequence[Place]) -> Refused | None:
    """Compare a write with what earlier results showed masked, in any run."""
    if len(places) > MAX_PLACES:
        return Refused(f"They have {MASK} in too many places to check. Split the write up.")
    found = placeholders.remembered(tx, places)
    # A place is (tool, description, type, name). With no name, it stands for any of that type.
    named = {place[1:3] for place in found if len(place) == 4}
    # Another issue of the same project is another thing, though one of its resources is the same.
    elsewhere = {place[1] for place in found if len(place) == 3 and place[1:] not in named}
    is_field = any(len(place) == 2 for place in found)
    if is_field or any(description not in elsewhere for description, _ in named):
        return Refused(_OVERWRITES)
    return None


def shown_places(call: Call, original: Any, shown: Any) -> set[Place]:
    """The places to remember of a masked result: where `shown` has a `***`, and `true` has none."""
    masked, literal = (
        Counter(itertools.islice(_places(call, call.resources, result), MAX_PLACES))
        for result in (shown, original)
    )
    return set(masked - literal)


def _written(call: Call) -> list[Resource]:
    """The resources that a call writes. A program's are among its parts."""
    parts = (part for whole in call.resources if whole.type != PATH for part in whole.parts)
    return [each for each in (*call.resources, *parts) if each.action is Action.WRITE]


def _places(call: Call, resources: Sequence[Resource], value: Any) -> Iterator[Place]:
    """Each `***` in a result or in arguments, once for each resource that it may belong to."""
    assert call.operation is not None
    tool, value = call.operation.tool.name, _with_masks(value)
    if files := [resource for resource in resources if resource.type == PATH]:
        for anchor in (anchor for text in leaves(value) for anchor in _anchors(text)):
            yield from ((tool, anchor, PATH, file.name or "") for file in files)
        return
    resources = [resource for resource in resources if resource.type != COLUMN]
    is_sql = any(resource.type == TABLE for resource in resources)
    for field, text in _fields(value, "", is_sql=is_sql) if resources else ():
        if text == MASK:  # A listing shows the fields of records that its resources do not name.
            yield tool, field.casefold()
        if len(text) < 300 and PARTIAL_MASK.fullmatch(text):
            yield tool, text
        for line in _lines(text):
            for resource in resources:
                yield tool, line, resource.type
                yield tool, line, resource.type, resource.name or ""


def _fields(value: Any, field: str, *, is_sql: bool) -> Iterator[tuple[str, str]]:
    """Each text that has a `***`, with its key. JSON text and SQL literals are looked into."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _fields(item, key, is_sql=is_sql)
    elif isinstance(value, list):
        for item in value:
            yield from _fields(item, field, is_sql=is_sql)
    elif isinstance(value, str) and MASK in value:
        yield field, value
        if value.lstrip().startswith(("{", "[")):
            with contextlib.suppress(ValueError, RecursionError):
                yield from _fields(json.loads(value), field, is_sql=False)
        elif is_sql:
            literals = [text.replace("''", "'") for text in _SQL_TEXT.findall(value)]
            yield from _fields(literals, field, is_sql=False)


def _lines(text: str) -> Iterator[str]:
    """Describe each `***` by its line. If it is alone on its line, add the line before."""
    lines = filter(None, map(str.strip, _EMPHASIS.sub(r"\1", text).splitlines()))
    for before, line in itertools.pairwise(["", *lines]):
        if line == MASK and text != MASK:
            yield f"{before}\n{line}"
        elif MASK in line:
            yield line


def _anchors(text: str) -> Iterator[str]:
    """Describe each `***` by the nearest word, which stays if quotes or spaces change."""
    if MASK not in text:
        return
    word, is_on_line, waiting = "", False, 0
    for token in _WORD_OR_PLACEHOLDER.findall(_EMPHASIS.sub(r"\1", text).casefold() + "\n"):
        if token == "\n":
            yield from [f"below {word}"] * waiting
            is_on_line, waiting = False, 0
        elif not token.startswith("*"):
            yield from [f"before {token}"] * waiting
            word, is_on_line, waiting = token, True, 0
        elif is_on_line:
            yield f"after {word}"
        else:
            waiting += 1
