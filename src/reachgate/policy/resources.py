"""Resources: what a call touches, how it is derived, and how rules select it."""

import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from reachgate.base.enums import Action
from reachgate.base.errors import Refused
from reachgate.base.text import quote
from reachgate.base.values import Selector, as_text
from reachgate.policy.rules.ids import canonical_id, possible_ids
from reachgate.policy.rules.patterns import Matcher, fold, glob, has_dotdot, is_pattern, normal

PATH = "path"
FILE = "file"
PROGRAM = "program"
TABLE = "table"
COLUMN = "column"
NO_TABLE = ""
"""The table of a statement that has none, as `SELECT 1`. An allow on any table covers it."""
EVERY_COLUMN = "*"
"""`column:users.*` is any column of the table, so a deny on one of them fires."""
MAX_RESOURCES = 10_000
MAX_NAMES_LENGTH = 2_000_000
"""The most characters in the names of all the resources of one call."""
_NOT_IDS = (PATH, PROGRAM, TABLE, COLUMN)
"""The types whose names are never read as numbers."""
_TYPE = re.compile(r"[\w-]+")


class Resource(NamedTuple):
    """One thing that a call touches, and the action that it is touched with."""

    type: str
    name: str | None
    action: Action
    subtree: bool = False
    """A folder and everything beneath it. An allow must cover all of it."""
    parts: tuple["Resource", ...] = ()
    """What lies within, such as a folder's files. Denies, asks and labels are tried on these."""

    def __str__(self) -> str:
        if self.name is None:
            return self.type
        if self.subtree:
            return f"{self.type}:**" if self.name == "." else f"{self.type}:{self.name}/**"
        if (self.type, self.name) == (TABLE, NO_TABLE):
            return f"{TABLE}:(none)"
        return f"{self.type}:{self.name}"

    def index_keys(self, *, loose: bool) -> Collection[str] | None:
        """The texts that patterns are tried on. None where more than these decides."""
        name = self.name
        if not name or has_dotdot(name) or self.is_unlisted:
            return None
        if self.type == COLUMN and name.endswith(f".{EVERY_COLUMN}"):
            return None
        name = _spelling(self.type, name, loose=loose)
        return possible_ids(name) if loose and self.type not in _NOT_IDS else (name,)

    @property
    def is_unlisted(self) -> bool:
        """A subtree that cannot be looked into, as only one of paths can."""
        return self.subtree and self.type != PATH

    def given_as(self, name: str) -> "Resource":
        """This path, with the name of the link by which the agent gave it as one more part."""
        link = Resource(PATH, name, self.action, parts=(Resource(PATH, None, self.action),))
        return self._replace(parts=(*self.parts, link))

    @property
    def given_name(self) -> str | None:
        """The name from `given_as`. No other part of a path has a part of its own."""
        links = (part.name for part in self.parts if part.type == PATH and part.parts)
        return next(links, None)

    def dump(self) -> list[Any]:
        """The resource as JSON values, which `load` reads."""
        return [*self[:4], [part.dump() for part in self.parts]]

    @classmethod
    def load(cls, dumped: list[Any]) -> "Resource":
        type_, name, action, subtree, parts = dumped
        return cls(type_, name, Action(action), subtree, tuple(map(cls.load, parts)))


def _spelling(type_: str, name: str, *, loose: bool) -> str:
    """A name as patterns match it.

    The root has no name, so that a pattern for dot files does not match it.
    """
    if name == "." and type_ == PATH:
        return ""
    return fold(name) if loose else normal("NFC", name)


def bounded(resources: Iterable[Resource]) -> list[Resource]:
    """The resources without repeats. Raises Refused as soon as they are too many for one call."""
    found, length = [], 0
    for resource in resources:
        found.append(resource)
        length += len(resource.name or "")
        if len(found) > MAX_RESOURCES:
            raise Refused(f"One call can touch at most {MAX_RESOURCES:,} resources. Split it up.")
        if length > MAX_NAMES_LENGTH:
            raise Refused(
                f"The names of what one call touches can have {MAX_NAMES_LENGTH:,} characters in "
                "all. Split it up."
            )
    return found if len(found) == 1 else list(dict.fromkeys(found))


def _split(text: str) -> tuple[str, str | None]:
    type_, colon, name = (piece.strip() for piece in text.partition(":"))
    if "：" in type_:
        raise ValueError(f'{quote(text)} has a full-width colon "：". Write ":".')
    if not _TYPE.fullmatch(type_) or (colon and not name):
        raise ValueError(f"{quote(text)} is not a resource. Write a type, or type:name.")
    return type_, name if colon else None


def _may_name_a_folder(pattern: str) -> bool:
    """Whether a pattern may name a folder. `**/secret*` may, but `docs/*` and `*.key` do not."""
    return not re.fullmatch(r"[*?.]*|\*+\.[^*?]*|.*\*\*", pattern.rpartition("/")[2])


class ResourcePattern:
    """A rule's `resource`: a type, or `type:pattern`."""

    def __init__(self, text: str, *, restricts: bool = False) -> None:
        """With `restricts`, as for a deny, a path that could be a folder covers what it holds."""
        self.text = text
        self.type, self.pattern = _split(text)
        if restricts and self.type == PATH and self.pattern and _may_name_a_folder(self.pattern):
            self.pattern += "/**"
        pattern = self.pattern or "**"
        if self.type == PATH:
            pattern = self._under_root(pattern)
        self.everything = pattern == "**"
        self._whole_folders = pattern.endswith("/**")
        self._spellings = normal("NFC", pattern), fold(pattern)
        self._exact, self._loose = map(glob, self._spellings)
        is_id = self.type not in _NOT_IDS and not is_pattern(pattern)
        self._id = canonical_id(self._spellings[1]) if is_id else None
        table = pattern.rpartition(".")[0] if self.type == COLUMN else ""
        self._of_table = glob(fold(table or "**"))

    def index_key(self, *, loose: bool) -> str:
        """The pattern, as it is tried on a resource's `index_keys`."""
        return (self._id or self._spellings[1]) if loose else self._spellings[0]

    def _under_root(self, pattern: str) -> str:
        pattern = pattern.removeprefix("./")
        if pattern == ".":
            return ""
        if pattern.endswith("/") and not pattern.startswith("/"):
            raise ValueError(f"{quote(self.text)} matches no path. Write path:{pattern}**.")
        if "\\" in pattern or {"", ".", "..", "~"} & set(pattern.split("/")):
            raise ValueError(
                f"{quote(self.text)} matches no path. Paths are named from the tool's root, "
                "with / between folders and no . or .., such as path:docs/**."
            )
        return pattern

    def covers(self, resource: Resource) -> bool:
        """Whether all of the resource surely matches, as an allow requires."""
        if resource.type != self.type:
            return False
        if self.everything or (resource.type, resource.name) == (TABLE, NO_TABLE):
            return True
        if resource.name is None or has_dotdot(resource.name):
            return False
        if resource.subtree and not self._whole_folders:
            return False
        return self._exact(_spelling(self.type, resource.name, loose=False))

    def touches(self, resource: Resource) -> bool:
        """Whether the resource may match, for a deny, an ask or a label. It ignores parts."""
        if resource.type != self.type:
            return False
        if self.everything or resource.name is None or has_dotdot(resource.name):
            return True
        if self.type == COLUMN and resource.name.endswith(f".{EVERY_COLUMN}"):
            return self._of_table(fold(resource.name.rpartition(".")[0]))
        name = _spelling(self.type, resource.name, loose=True)
        if self._loose(name) or (resource.is_unlisted and self._may_reach_beneath(name)):
            return True
        if self.type not in _NOT_IDS and self._matches_an_id(name):
            return True
        # Folding can hide a name from a wildcard: `／` becomes a slash, and `ß` two letters.
        is_odd = name != resource.name.lower() or not self.text.isascii()
        return is_odd and self._unfolded(_spelling(self.type, resource.name, loose=False))

    def _matches_an_id(self, name: str) -> bool:
        ids = possible_ids(name)
        return self._id in ids if self._id else any(map(self._loose, ids - {name}))

    @cached_property
    def _unfolded(self) -> Matcher:
        pattern = self._spellings[0]
        return glob(pattern, any_case=is_pattern(pattern))

    def _may_reach_beneath(self, name: str) -> bool:
        folder, pattern = "" if name == "." else name.rstrip("/") + "/", self._spellings[1]
        head = re.split(r"[*?]", pattern)[0]
        if head.startswith(folder):
            return True
        deep_enough = "**" in pattern or pattern.count("/") >= folder.count("/")
        return head != pattern and folder.startswith(head) and deep_enough


class Template:
    """An operation's `resources` entry, such as `repo:{repo}` or `path:{dir}/**`."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.type, name = _split(text)
        self.subtree = name is not None and (name == "**" or name.endswith("/**"))
        if name is not None and self.subtree:
            name = name[:-3] or "."
        pieces = re.split(r"\{([^{}]*)\}", name or "")
        self._literals = pieces[::2]
        if any("{" in literal or "}" in literal for literal in self._literals):
            raise ValueError(f"{quote(text)} has an unmatched brace. Write it like repo:{{repo}}.")
        self.named = name is not None
        self.selectors = [Selector(piece.strip()) for piece in pieces[1::2]]
        self.whole = self.selectors[0] if self._literals == ["", ""] else None
        """The argument that is the whole name, if one is."""

    def resources(self, arguments: Mapping[str, Any], action: Action) -> Iterator[Resource]:
        """One resource for each element of a list. They multiply: take them through `bounded`."""
        if not self.named:
            return iter([Resource(self.type, None, action)])
        choices = [self._names(selector, arguments) for selector in self.selectors]
        names = choices[0] if self.whole else map(self._fill, itertools.product(*choices))
        return (Resource(self.type, name, action, self.subtree) for name in names)

    def _fill(self, values: tuple[str, ...]) -> str:
        name = self._literals[0]
        for selector, value, after in zip(self.selectors, values, self._literals[1:], strict=True):
            # A tool that joins the two, as os.path.join does, would start again from there.
            if self.type == PATH and name.endswith("/") and value.startswith("/"):
                raise Refused(
                    f"{quote(selector.text)} is inside a folder, so it cannot start with /."
                )
            name += value + after
        return name

    def _names(self, selector: Selector, arguments: Mapping[str, Any]) -> Iterator[str]:
        for found in selector.select(arguments):
            for value in found if found and isinstance(found, list) else [found]:
                if type(value) not in (str, int, float) or (value == "" and self.type != PATH):
                    raise Refused(
                        f"{quote(selector.text)} must name at least one {self.type}, "
                        "as text or a number."
                    )
                yield as_text(value)
