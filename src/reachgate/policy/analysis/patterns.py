"""Comparing resource patterns, in the normalised spellings that a decision matches on.

Every question is one search: for a name that matches some globs and none of some others.
"""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from reachgate.base.enums import Action
from reachgate.policy.resources import COLUMN, PATH, TABLE, Resource, ResourcePattern
from reachgate.policy.rules.patterns import glob, glob_pieces, is_pattern

MAX_STATES = 5000
"""A search gives up past this many states. The answer is then the cautious one."""
_MAX_EXCLUDED = 20
"""With more patterns to avoid, only the plain example of a pattern is tried."""
_OPTIONAL = "(?"
"""A step that lets a match skip the next two steps."""
_STEPS = {"/**": [_OPTIONAL, "/", "**"], "**/": [_OPTIONAL, "**", "/"], "**": ["**"]}

_State = frozenset[tuple[int, int]]
"""How far each glob can have got: its index, and the index of its next step."""


class _TooComplex(Exception):
    """The search passed `MAX_STATES`."""


def pattern_within(inner: ResourcePattern, outer: ResourcePattern, *, loose: bool = False) -> bool:
    """Whether the outer pattern surely selects all that the inner one does.

    They are compared as allows match, or with `loose` as denies and asks match.
    """
    if inner.type != outer.type or inner.everything or outer.everything:
        return inner.type == outer.type and outer.everything
    if not loose:
        folders = _exact(outer).endswith("/**") or not _exact(inner).endswith("/**")
        return folders and _glob_within(_exact(inner), _exact(outer))
    own, other = inner.index_key(loose=True), outer.index_key(loose=True)
    if inner.type == COLUMN and not _glob_within(_table_of(own), _table_of(other)):
        return False  # `SELECT *` fires every rule on a column of its table.
    # A wildcard is also tried on the name before folding, where `ß` is still one letter.
    unfolded = not is_pattern(own) or _glob_within(_exact(inner).lower(), _exact(outer).lower())
    return unfolded and _glob_within(own, other)


def may_overlap(
    patterns: Sequence[ResourcePattern], excluded: Sequence[ResourcePattern] = ()
) -> bool:
    """Whether some resource may match all the patterns, and no deny or ask on `excluded`."""
    if len({pattern.type for pattern in patterns}) > 1:
        return False
    excluded = [pattern for pattern in excluded if pattern.type == patterns[0].type]
    if literals := [resource for pattern in patterns if (resource := literal(pattern))]:
        # The tool may read two spellings of an id as one. A path or a table has one spelling.
        is_id = patterns[0].type not in (PATH, TABLE)
        return any(
            all(p.covers(resource) or (is_id and p.touches(resource)) for p in patterns)
            and not any(pattern.touches(resource) for pattern in excluded)
            for resource in literals
        )
    try:
        return _search(_globs(patterns), _globs(excluded), False) is not None
    except _TooComplex:
        return True


def example_names(
    patterns: Sequence[ResourcePattern], excluded: Sequence[ResourcePattern] = ()
) -> Iterator[str]:
    """A few plain names that match all the patterns, and none of `excluded`."""
    type_ = patterns[0].type
    if any(pattern.type != type_ for pattern in patterns):
        return
    inside, outside = _globs(patterns), _globs(p for p in excluded if p.type == type_)
    # A deny on a path also covers what lies beneath it, but the path itself is the plainer name.
    written = (_exact(ResourcePattern(pattern.text)) for pattern in patterns)
    filled = (re.sub(r"\*+|\?", "x", text.replace("**/", "")) for text in written)
    for name in filled:
        if all(glob(text)(name) for text in inside) and not any(glob(t)(name) for t in outside):
            yield name or "."
    try:
        if len(outside) <= _MAX_EXCLUDED and (found := _search(inside, outside, True)):
            yield found
    except _TooComplex:
        return


def literal(pattern: ResourcePattern) -> Resource | None:
    """The one resource that a pattern names, if it has no wildcard."""
    name = _exact(pattern)
    return None if is_pattern(name) else Resource(pattern.type, name or ".", Action.READ)


def folded(pattern: ResourcePattern) -> ResourcePattern:
    """The pattern as a deny or an ask reads it, without letter case."""
    return ResourcePattern(f"{pattern.type}:{pattern.index_key(loose=True) or '.'}")


def _exact(pattern: ResourcePattern) -> str:
    return pattern.index_key(loose=False)


def _globs(patterns: Iterable[ResourcePattern]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(_exact, patterns)))


def _table_of(column: str) -> str:
    return column.rpartition(".")[0] or "**"


def _glob_within(inner: str, outer: str) -> bool:
    if inner == outer or not is_pattern(inner):
        return inner == outer or glob(outer)(inner)
    if not glob(outer)(re.sub(r"\*+|\?", "x", inner)):  # One name settles most comparisons.
        return False
    try:
        return _search((inner,), (outer,), False) is None
    except _TooComplex:
        return False


@lru_cache(maxsize=4096)
def _search(inside: tuple[str, ...], outside: tuple[str, ...], plain: bool) -> str | None:
    """The shortest name that matches all of `inside` and none of `outside`. Raises _TooComplex.

    A `plain` name has no empty segment.
    """
    globs = [_steps(text) for text in (*inside, *outside)]
    needed = set(range(len(inside)))
    start = _closure(globs, ((index, 0) for index in range(len(globs))))
    queue, seen = deque([(start, "")]), {(start, True)}
    while queue:
        state, name = queue.popleft()
        in_segment = not plain or name[-1:] not in ("", "/")
        if in_segment and {index for index, at in state if at == len(globs[index])} == needed:
            return name
        waiting = [(index, at, globs[index][at]) for index, at in state if at < len(globs[index])]
        named = {step for _, _, step in waiting if len(step) == 1} - {"*", "?", "/"}
        # All the characters that no glob names here behave alike, so one stands for them.
        other = next(
            c for c in map(chr, range(ord("x"), 0x110000)) if c.isalpha() and c not in named
        )
        for character in (other, *sorted(named), *"/" * in_segment):
            following = _closure(globs, _advance(waiting, character))
            key = following, character == "/"
            if key not in seen and needed <= {index for index, _ in following}:
                seen.add(key)
                queue.append((following, name + character))
        if len(seen) > MAX_STATES:
            raise _TooComplex
    return None


def _steps(pattern: str) -> list[str]:
    return [step for piece in glob_pieces(pattern) for step in _STEPS.get(piece, piece)]


def _advance(waiting: Iterable[tuple[int, int, str]], character: str) -> Iterator[tuple[int, int]]:
    for index, at, step in waiting:
        if step == "**" or (step == "*" and character != "/"):
            yield index, at
        elif step == character or (step == "?" and character != "/"):
            yield index, at + 1


def _closure(globs: Sequence[list[str]], places: Iterable[tuple[int, int]]) -> _State:
    """These places, and all that they lead to without reading a character."""
    found, waiting = set[tuple[int, int]](), list(places)
    while waiting:
        if (place := waiting.pop()) in found:
            continue
        found.add(place)
        index, at = place
        step = globs[index][at] if at < len(globs[index]) else ""
        if step in ("*", "**", _OPTIONAL):
            waiting.append((index, at + 1))
        if step == _OPTIONAL:
            waiting.append((index, at + 3))
    return frozenset(found)
