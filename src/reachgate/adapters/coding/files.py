"""The resources of the files that a call touches, wherever they are."""

# pathlib raises on a name that is too long, and os.path does not.
# ruff: noqa: PTH112, PTH113, PTH114, PTH118, PTH119, PTH120

import fnmatch
import os
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache
from pathlib import Path

from reachgate.adapters.coding.deletions import Deletions, is_disposable, is_large_loss
from reachgate.adapters.coding.linked_files import LinkedFiles
from reachgate.adapters.coding.operations import (
    DELETED,
    OUTSIDE,
    TEMPORARY,
    activity,
    unknown,
)
from reachgate.adapters.coding.searches import ContentSearch
from reachgate.adapters.coding.workspace import Location, Workspace
from reachgate.adapters.shell.operands import FileUse, Use
from reachgate.adapters.shell.walk import NOT_FILES
from reachgate.adapters.shell.wildcards import entries, matches
from reachgate.adapters.shell.words import ANY_TEXT, Folders, Place, Word
from reachgate.base.enums import Action
from reachgate.base.git_files import controls_git
from reachgate.base.paths import MAX_PATH_LENGTH
from reachgate.policy.resources import FILE, PATH, Resource
from reachgate.policy.rules.rule import Rule

MAX_FILES = 1000

_ACTIONS = {Use.NAME: Action.EXECUTE, Use.READ: Action.READ, Use.MOUNT: Action.READ}
_NOT_A_PATH = re.compile(r"^[^/].*\n|^\w+://")
_MAX_FOUND = 200


class FileResources:
    """Turns the file uses of one call into resources."""

    def __init__(
        self,
        workspace: Workspace,
        check_path: Callable[[Path, bool], None],
        restrictions: Sequence[Rule],
    ) -> None:
        self.workspace = workspace
        self.deletions = Deletions(workspace)
        self._check_path = check_path
        self._restrictions = tuple(restrictions)
        self._uses = 0

    def of(
        self,
        file: FileUse,
        folders: Folders,
        place: Place = Place.HERE,
        search: ContentSearch | None = None,
    ) -> Iterator[Resource]:
        """The resources of one use. `search` says which files of a folder it shows."""
        word, use = file.word, file.use
        text = word.shown
        if not text or len(text) > MAX_PATH_LENGTH or NOT_FILES.fullmatch(text):
            return
        if use in _ACTIONS and _NOT_A_PATH.search(text):
            return
        self._uses += 1
        if self._uses > MAX_FILES:
            yield unknown(f"one call names more than {MAX_FILES:,} files")
            return
        if place is not Place.HERE:
            yield from self._elsewhere(file, place)
            return
        for folder in ["/"] if text.startswith("/") else sorted(folders, key=str):
            if folder is None or word.text.startswith(ANY_TEXT):
                yield from _in_unknown_folder(file)
                continue
            path = os.path.join(folder, text)
            if self._leaves_workspace(folder, file):
                file, use = FileUse(word, Use.DELETE, os.path.isdir(path)), Use.DELETE
            if use is Use.WRITE_INSIDE and not os.path.isdir(os.path.dirname(path)):
                continue
            is_wild = word.is_pattern or not word.is_known
            if use in _ACTIONS and not is_wild and self._is_plain_word(text, path):
                continue
            yield from self._path(path, file, search, is_wild)
            found = list(matches(text, folder)) if word.is_pattern else []
            if use is Use.DELETE:
                self.deletions.add_matches(found)
            for match in self._worth_reporting(found, _ACTIONS.get(use, Action.WRITE), file):
                if not search or os.path.isdir(match) or search.finds(match):
                    yield from self._path(match, file, search, False)
            if word.is_pattern and use is Use.READ and not found:
                # `.env*` can match a `.env` that an earlier command makes.
                yield Resource(FILE, self._full_name(path.rstrip("*")), Action.READ)

    def emptied(self, file: Word, folders: Folders) -> Iterator[Resource]:
        """The resources of making a file empty. Emptying many counts as deleting them."""
        if file.is_pattern or not file.is_known:
            yield from self.of(FileUse(file, Use.DELETE), folders)
            return
        yield from replaced(file, folders)
        for folder in filter(None, folders):
            path = os.path.realpath(os.path.join(folder, file.text))
            if os.path.isfile(path) and os.path.getsize(path):  # noqa: PTH202
                self.deletions.add_emptied(path)

    def _leaves_workspace(self, folder: str, file: FileUse) -> bool:
        """Whether a move takes a file out of the workspace, which loses it as a deletion does."""
        if not file.target:
            return False
        paths = (os.path.join(folder, word.shown) for word in (file.word, file.target))
        start, end = (self.workspace.locate(os.path.realpath(path)) for path in paths)
        return start.top is not None and end.top is None

    def _is_plain_word(self, text: str, path: str) -> bool:
        """Whether an argument is only a word, such as the `test` of `npm test`."""
        is_word = re.fullmatch(r"[^./_]+", text) and not os.path.lexists(path)
        return bool(is_word) and not os.path.basename(os.path.dirname(path)).startswith(".")

    def _worth_reporting(self, found: list[str], action: Action, file: FileUse) -> list[str]:
        """All of a wildcard's matches if they are few, and otherwise those that a rule may name."""
        if len(found) <= _MAX_FOUND // 10:
            return found
        is_named = _restricted_names(self._restrictions, action)
        named = [path for path in found if any(map(is_named, path.split("/")))]
        named += (path for path in found if path.startswith(self._linked.targets))
        folders = [path for path in found if file.is_recursive and os.path.isdir(path)]
        return [*named, *filter(os.path.islink, found), *folders][:_MAX_FOUND]

    def _path(
        self, given: str, file: FileUse, search: ContentSearch | None, is_wild: bool
    ) -> Iterator[Resource]:
        action, removes = _ACTIONS.get(file.use, Action.WRITE), file.use in (Use.DELETE, Use.MOVE)
        written, real = os.path.normpath(given), os.path.realpath(given)
        if removes and os.path.islink(given):  # The link goes, and its target stays.
            real = os.path.join(os.path.realpath(os.path.dirname(given)), os.path.basename(given))
        self._check_path(Path(real), removes)
        location = self.workspace.locate(real)
        parts = list(map(activity, self._activities(real, location, file, is_wild)))
        if removes:
            location = self._of_removed(real, location, is_wild)
        if removes and location.type == OUTSIDE and is_large_loss(real, file.is_recursive, is_wild):
            parts.append(activity("delete-outside"))
        if location.top and (file.use is Use.DELETE or (removes and location.name in (".", "*"))):
            parts += self.deletions.add(real, location, file.is_recursive, is_wild)
        yield self._resource(real, location, action, parts)
        if written != real:
            yield self._resource(
                written, self.workspace.locate(written), action, parts, is_link=True
            )
        yield from self._by_other_names(real, action, parts)
        is_scratch = location.type == TEMPORARY or is_disposable(location.name)
        if file.is_recursive and not (removes and is_scratch) and os.path.isdir(real):
            # A copy of the workspace's own files shows nothing.
            is_copy = file.use is Use.READ and not search and location.type != OUTSIDE
            yield from self._inside(real, Action.EXECUTE if is_copy else action, search)

    @cached_property
    def _linked(self) -> LinkedFiles:
        return LinkedFiles(self.workspace, self._restrictions)

    def _by_other_names(
        self, path: str, action: Action, more: Sequence[Resource] = ()
    ) -> Iterator[Resource]:
        """A file under each name that a link gives it, and that a deny or an ask matches."""
        for name in self._linked.other_names(path):
            location = self.workspace.locate(name)
            bare = self._resource(name, location, action, is_link=True)
            if any(rule.patterns and rule.touched(bare) for rule in self._restrictions):
                yield self._resource(name, location, action, more, is_link=True)

    def _activities(self, path: str, at: Location, file: FileUse, is_wild: bool) -> Iterator[str]:
        reads_all = file.use is Use.MOUNT or (file.use is Use.READ and file.is_recursive)
        if reads_all and self.workspace.holds_home(path) and not at.top:
            yield "read-home-folder"
        if file.use is Use.CREATE:
            yield "create"
        if file.use is Use.MOVE and at.name.startswith("~/Downloads/") and not is_wild:
            yield "move-download"
        if file.use not in _ACTIONS and at.top and not is_wild and controls_git(Path(path)):
            yield "change-git-hooks"

    def _of_removed(self, path: str, location: Location, is_wild: bool) -> Location:
        """To remove all of `/tmp`, or a part of a workspace that is the whole home, is outside."""
        whole = path.rstrip("*").rstrip("/") if is_wild else path
        is_shared = self.workspace.is_temporary_root(whole)
        if is_shared or (location.top and self.workspace.holds_home(location.top)):
            return Location(OUTSIDE, self._full_name(path))
        return location

    def _resource(
        self,
        path: str,
        location: Location,
        action: Action,
        more: Sequence[Resource] = (),
        *,
        is_link: bool = False,
    ) -> Resource:
        file = Resource(FILE, self._full_name(path), action)
        # Outside the workspace, the full path is a `path` too, for patterns that start with `**/`.
        as_path = Resource(PATH, location.name if location.top else path, action)
        parts = [file, *([] if location.top else [as_path]), *more]
        if file.name != path:
            parts.append(Resource(FILE, path, action))
        if is_link and not location.top:  # Only where a link leads says whether it is outside.
            return file._replace(parts=tuple(parts[1:]))
        return Resource(location.type, location.name, action, parts=tuple(parts))

    def _inside(
        self, folder: str, action: Action, search: ContentSearch | None
    ) -> Iterator[Resource]:
        """The files beneath a folder whose names a deny or an ask may match."""
        is_named = _restricted_names(self._restrictions, action)
        named_folders: tuple[str, ...] = ()
        if self._has_named_step(folder, is_named):
            named_folders = (folder + "/",)
        count = 0
        for entry in entries(folder):
            is_matched = is_named(entry.name) or entry.path.startswith(named_folders)
            is_target = entry.path in self._linked.targets
            if not (is_matched or (is_target and self._has_named_step(entry.path, is_named))):
                continue
            if entry.is_dir():
                named_folders += (entry.path + "/",)
                continue
            own = self._resource(entry.path, self.workspace.locate(entry.path), action)
            found = [own] if any(rule.touched(own) for rule in self._restrictions) else []
            found += self._by_other_names(entry.path, action)
            if found and (not search or search.could_show(entry.path, folder)):
                yield from found
                if (count := count + 1) >= _MAX_FOUND:
                    return

    def _has_named_step(self, path: str, is_named: Callable[[str], object]) -> bool:
        """Whether a step of a path, or of a name that a link gives it, can matter to a rule."""
        names = path, *self._linked.other_names(path)
        return any(is_named(step) for name in names for step in name.split("/"))

    def _elsewhere(self, file: FileUse, place: Place) -> Iterator[Resource]:
        """A file on another machine or in a container, of which only the name is known."""
        name = self._full_name(file.word.shown)
        if file.use is Use.READ:
            yield Resource(FILE, name.replace("../", ""), Action.READ)
        elif place is Place.ELSEWHERE and not (name.startswith("/tmp/") or is_disposable(name)):
            is_system = name.startswith(("/etc/", "/dev/", "~/."))
            if file.use is Use.DELETE or (file.use is Use.WRITE and is_system):
                yield activity("change-remote-files")

    def _full_name(self, path: str) -> str:
        return self.workspace.full_name(os.path.normpath(path))


def replaced(file: Word, folders: Folders) -> Iterator[Resource]:
    """A `deleted` resource for a file that exists, and that `>` would empty."""
    for folder in filter(None, folders):
        if os.path.isfile(os.path.join(folder, file.text)):
            yield Resource(DELETED, os.path.basename(file.text), Action.WRITE)


def _in_unknown_folder(file: FileUse) -> Iterator[Resource]:
    name = os.path.normpath(file.word.shown).replace("../", "").removesuffix("..") or "."
    action = _ACTIONS.get(file.use, Action.WRITE)
    if name != "*":
        yield Resource(FILE, name, action, parts=(Resource(PATH, name, action),))
    if file.use in (Use.WRITE, Use.MOVE, Use.DELETE) and not is_disposable(name):
        yield unknown("a variable or another command decides which files it changes")


@lru_cache(maxsize=16)
def _restricted_names(rules: tuple[Rule, ...], action: Action) -> Callable[[str], object]:
    """A quick test of whether a file's or a folder's own name can matter to one of the rules."""
    names = set()
    for rule in (rule for rule in rules if rule.selects(action)):
        for pattern in (p.pattern for p in rule.patterns if p.type in (PATH, FILE) and p.pattern):
            steps = [step for step in pattern.split("/") if step.strip("*")]
            names.add(steps[-1].replace("[", "[[]") if steps else "*")
    return re.compile("|".join(map(fnmatch.translate, names)) or "(?!)", re.I).match
