"""What `who-can` is asked about, as each operation's calls would name it.

A SQLite file stands for all its tables, and a `DELETE` counts for every column. A listing or a
search counts only for the files that it would show. The answer is `possibly` for a file that does
not exist yet, and for a Python or MCP tool that has a root but maps its paths to no resource.
"""

import os
import re
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from pathlib import Path, PurePosixPath

from reachgate.adapters import find_adapter
from reachgate.base.enums import Action
from reachgate.base.errors import Refused
from reachgate.base.paths import is_path_argument
from reachgate.control.places import Contents, PathPattern
from reachgate.policy.analysis.access import Footprint, Touch, template_touch
from reachgate.policy.analysis.patterns import folded, literal, may_overlap, pattern_within
from reachgate.policy.call import Call
from reachgate.policy.operations import Operation
from reachgate.policy.policy import Policy
from reachgate.policy.resources import (
    COLUMN,
    PATH,
    PROGRAM,
    TABLE,
    Resource,
    ResourcePattern,
    Template,
)
from reachgate.policy.rules.patterns import is_pattern
from reachgate.project.project import Project

_FILTERED_BY = {("files", "list"): "read", ("sql", "execute"): "query"}
"""Beside each adapter's `direct_reads`: operations that show only what another one may read."""
_DEFAULT_SCHEMAS = ("main", "public")


def filtering_read(policy: Policy, operation: Operation) -> Operation | None:
    """The operation whose rules also decide what this one may show, as `read` does for `search`."""
    adapter, name = operation.tool.adapter, operation.short_name
    read = _FILTERED_BY.get((adapter, name)) or find_adapter(adapter).direct_reads.get(name)
    return policy.registry.find(f"{operation.tool.name}.{read}") if read else None


class Target:
    """A resource or a pattern of resources. With no text, it is all that an operation touches."""

    _is_loose = False

    def __init__(self, project: Project, text: str | None = None) -> None:
        """Raises ValueError."""
        self._project = project
        self.type, _, self._name = (piece.strip() for piece in (text or "").partition(":"))
        self.is_resource = text is not None
        if text is not None and not (self.type == PATH and self._name and "\\" not in text):
            ResourcePattern(text)
        self.footprints = cache(self._footprints)
        self.patterns = cache(self._patterns)
        self.files = cache(self._files)

    def is_reached_by(self, call: Call) -> bool:
        """Whether a prepared call touches the target."""
        assert call.operation is not None
        touched = [part for whole in call.resources for part in (whole, *whole.parts)]
        patterns = self.patterns(call.operation.tool.name)
        if self.type == COLUMN:
            rows = (r for r in call.resources if r.name and _changes_rows(r.action, r.parts))
            touched += [Resource(COLUMN, f"{r.name}.*", r.action) for r in rows if r.type == TABLE]
        return not self.is_resource or any(_names(p, r) for r in touched for p in patterns)

    def _footprints(self, operation: Operation) -> list[Footprint]:
        """The kinds of call of an operation that touch the target."""
        kinds = _kinds_of_call(self._project, operation)
        if not self.is_resource:
            return kinds
        found: list[Footprint] = []
        for wanted in self.patterns(operation.tool.name):
            if wanted.type == PATH and opens_unmapped_paths(self._project, operation):
                return kinds
            for kind in kinds:
                found += self._narrowed(operation, kind, wanted)
        return found

    def _narrowed(
        self, operation: Operation, kind: Footprint, wanted: ResourcePattern
    ) -> Iterator[Footprint]:
        if any(_names(wanted, part) for touch in kind for part in touch.parts):
            yield kind
            return
        for index, touch in enumerate(kind):
            for narrowed in self._touching(operation, touch, wanted):
                yield [*kind[:index], narrowed, *kind[index + 1 :]]

    def _touching(self, operation: Operation, touch: Touch, wanted: ResourcePattern) -> list[Touch]:
        own, links = touch.names[0], self._link_names(operation, wanted, touch.action)
        if touch.is_no_table:
            return []
        if self._is_loose:
            own = folded(own)
        narrowed = touch._replace(is_loose=self._is_loose)
        if wanted.type == COLUMN and own.type == TABLE:
            narrowed = narrowed._replace(names=(own, table_of(wanted)))
            if not may_overlap(narrowed.names):
                return []
            if _changes_rows(touch.action, touch.parts):  # No rule on a column fires on a DELETE.
                return [narrowed]
            return [] if touch.is_exact else [narrowed._replace(holds=wanted)]
        if may_overlap([own, wanted]):
            return [narrowed._replace(names=(own, wanted), parts=(*touch.parts, *links))]
        takes_files = own.type == PROGRAM or find_adapter(operation.tool.adapter).takes_files
        if wanted.type == PATH and takes_files and operation.parameters.shape.properties:
            return [touch._replace(parts=links, holds=wanted)]
        return []

    def _link_names(
        self, operation: Operation, wanted: ResourcePattern, action: Action
    ) -> tuple[Resource, ...]:
        """The other names that links give to a path. Denies and asks fire on these too."""
        if wanted.type != PATH or not (file := literal(wanted)):
            return ()
        root = self._project.root(operation.tool.name)
        return root.with_link_names(file._replace(action=action)).parts

    def _patterns(self, tool: str) -> Sequence[ResourcePattern]:
        """The target under each name that the tool's calls can have for it."""
        if not self.is_resource:
            return []
        is_sql, names = self._project.sites[tool].tool.adapter == "sql", [self._name or "**"]
        if self.type == PATH and self._name and is_sql:
            files = _database_files(self._project, tool)
            is_held = any(place.holds(file) for place in self._places for file in files)
            return [ResourcePattern(TABLE)] * is_held
        if self.type == PATH and self._name:
            found = self._contents
            return self._from_root(tool, [*self._places, *found.linked, *found.hard_linked])
        if self.type in (TABLE, COLUMN) and is_sql:
            names = list(_table_spellings(self._project, tool, self.type, names[0]))
        elif self.type in (TABLE, COLUMN):
            names += _usual_spellings(self.type, names[0])
        return [ResourcePattern(f"{self.type}:{name}") for name in dict.fromkeys(names)]

    def _files(self, tool: str) -> Sequence[Resource]:
        """The files that a path target stands for now, as the tool names them."""
        files = self._contents.files if self.type == PATH and self._name else ()
        prefix = str(self._root(tool)).rstrip("/") + "/"
        names = (file.removeprefix(prefix) for file in files if file.startswith(prefix))
        return [Resource(PATH, name, Action.READ) for name in names if _is_plain(name)]

    def _root(self, tool: str) -> Path:
        return self._project.sites[tool].root or self._project.folder.resolve()

    def _from_root(self, tool: str, places: Sequence[PathPattern]) -> list[ResourcePattern]:
        open_ = (place for place in places if not self._project.protection.covers(place.path))
        names = (place.from_root(self._root(tool), loose=self._is_loose) for place in open_)
        # A pattern has no way to write a backslash, or `~` as a whole name.
        names = (re.sub(r"\\|(?<![^/])~(?![^/])", "?", name) for name in names if name)
        return [ResourcePattern(f"{PATH}:{name}") for name in dict.fromkeys(names)]

    @cached_property
    def _roots(self) -> set[Path]:
        operations = self._project.policy.registry.operations.values()
        tools = {op.tool.name for op in operations if op.tool.root or _takes_paths(op)}
        return set(map(self._root, tools))

    @cached_property
    def _contents(self) -> Contents:
        return Contents(self._places, self._roots, loose=self._is_loose)

    @cached_property
    def _places(self) -> list[PathPattern]:
        """Where a path target is: a real path, and the segments from its first wildcard on.

        A relative path starts at any tool's root or at the project's folder. If it exists under
        some of them, it means only those.
        """
        project, segments = self._project, PurePosixPath(self._name).parts
        fixed = next((at for at, part in enumerate(segments) if is_pattern(part)), len(segments))
        head, rest = Path(*segments[:fixed]), segments[fixed:]
        # `realpath` does not raise on a loop of links, or on a name that is too long.
        paths = {Path(os.path.realpath(root / head)) for root in self._roots}
        beside = {Path(os.path.realpath(project.folder / head))} if fixed or not paths else set()
        existing = set(filter(os.path.exists, paths)) or set(filter(os.path.exists, beside))
        return [
            PathPattern(path, rest or ("**",) * (os.path.isdir(path) or self._name.endswith("/")))  # noqa: PTH112
            for path in sorted(existing or paths)
        ]


class LabelledTarget(Target):
    """The resources that bring one of a tool's labels: in any spelling, and through links."""

    _is_loose = True

    def __init__(self, project: Project, text: str, tool: str) -> None:
        super().__init__(project, text)
        self._tool, self._pattern = tool, folded(ResourcePattern(text, restricts=True))

    def _footprints(self, operation: Operation) -> list[Footprint]:
        """The kinds of call that may show the data. A write to a file or a table shows none."""
        kinds = super()._footprints(operation)
        if operation.tool.adapter not in ("files", "sql") or operation.short_name == "move":
            return kinds
        return [kind for kind in kinds if any(map(_reads, kind))]

    def _patterns(self, tool: str) -> Sequence[ResourcePattern]:
        if tool != self._tool:
            return []
        if self.type == PATH:
            return [self._pattern, *map(folded, self._from_root(tool, self._contents.linked))]
        return [self._pattern, *map(folded, super()._patterns(tool))]

    @cached_property
    def _places(self) -> list[PathPattern]:
        rest = self._pattern.index_key(loose=True).split("/")
        return [PathPattern(self._root(self._tool), tuple(filter(None, rest)))]


class UnlabelledTarget(LabelledTarget):
    """Labelled data where a call gets no label for it: in another tool, or by a hard link."""

    def __init__(self, project: Project, text: str, tool: str, label: str) -> None:
        super().__init__(project, text, tool)
        self._label = label

    def _patterns(self, tool: str) -> Sequence[ResourcePattern]:
        site, found = self._project.sites[tool], list[ResourcePattern]()
        if self.type == PATH:
            elsewhere = [*self._places, *self._contents.linked] if tool != self._tool else []
            found = self._from_root(tool, [*elsewhere, *self._contents.hard_linked])
        elif tool != self._tool and _share_database(self._project, tool, self._tool):
            found = list(Target._patterns(self, tool))
        if not found:
            return []
        texts = (text for text, labels in site.tool.labels.items() if self._label in labels)
        labelled = [ResourcePattern(text, restricts=True) for text in texts]
        return [
            pattern
            for pattern in map(folded, found)
            if not any(pattern_within(pattern, each, loose=True) for each in labelled)
        ]


def opens_unmapped_paths(project: Project, operation: Operation) -> bool:
    """Whether a tool with a root may open a path that is not among the call's resources."""
    tool = operation.tool
    if not tool.root or not find_adapter(tool.adapter).local_folders(project.sites[tool.name]):
        return False
    templates = [template for template in operation.templates if template.type == PATH]
    mapped = {selector.steps[0] for template in templates for selector in template.selectors}
    others = operation.parameters.shape.properties.keys() - mapped
    return not _takes_paths(operation) or any(map(is_path_argument, others))


def table_of(pattern: ResourcePattern) -> ResourcePattern:
    """The tables that a pattern of columns, or of tables, names."""
    if pattern.type != COLUMN:
        return pattern
    return ResourcePattern(f"{TABLE}:{pattern.index_key(loose=False).rpartition('.')[0] or '**'}")


def _reads(touch: Touch) -> bool:
    return Action.READ in (touch.action, *(part.action for part in touch.parts))


def _changes_rows(action: Action, parts: Sequence[Resource]) -> bool:
    """Whether a use of a table changes whole rows, as DELETE and DROP do, and so every column."""
    return action is not Action.READ and all(part.action is Action.READ for part in parts)


def _is_plain(name: str) -> bool:
    """Whether a file's name can be written as a pattern that means only that file."""
    return not is_pattern(name) and "\\" not in name and "~" not in name and name == name.strip()


def _database_files(project: Project, tool: str) -> list[Path]:
    files = find_adapter("sql").guarded(project.sites[tool])
    return [Path(os.path.realpath(project.folder / file)) for file in files]


def _share_database(project: Project, *tools: str) -> bool:
    """Whether two tools are `sql` tools with the same file or the same URL."""
    if any(project.sites[tool].tool.adapter != "sql" for tool in tools):
        return False
    one, other = (_database_files(project, t) or project.sites[t].tool.config["url"] for t in tools)
    return one == other


def _takes_paths(operation: Operation) -> bool:
    has_template = any(template.type == PATH for template in operation.templates)
    return has_template or find_adapter(operation.tool.adapter).takes_files


def _names(pattern: ResourcePattern, resource: Resource) -> bool:
    """Whether a resource is one that the pattern names. `SELECT *` names every column."""
    if pattern.type in (PATH, TABLE):
        return bool(resource.name) and pattern.covers(resource._replace(subtree=False))
    return pattern.touches(resource)


def _usual_spellings(type_: str, name: str) -> list[str]:
    """A table's or a column's names in a tool whose database is unknown."""
    words = [word.strip('"`') for word in name.split(".")]
    has_default = len(words) == 2 + (type_ == COLUMN) and words[0].lower() in _DEFAULT_SCHEMAS
    bare = ".".join(words[has_default:])
    names = [bare, *(f"{schema}.{bare}" for schema in _DEFAULT_SCHEMAS)]
    return [spell(each) for spell in (str, str.lower, str.upper) for each in names if bare]


def _table_spellings(project: Project, tool: str, type_: str, name: str) -> Iterator[str]:
    """A table's or a column's names in rules: folded, and without the default schema."""
    from reachgate.adapters.sql.config import SqlConfig  # Only a project with SQL pays for it.

    words = [word.strip('"`') for word in name.split(".")]
    column = [words.pop().lower()] if type_ == COLUMN else []
    for settings in SqlConfig.model_validate(project.sites[tool].tool.config).parse_settings():
        is_default = len(words) == 2 and words[0].lower() == (settings.schema or words[0]).lower()
        for quoted in (False, True):
            table = [settings.fold(word, quoted=quoted) for word in words[is_default:]]
            yield ".".join([*(table or ["*"]), *column])
        if settings.schema is None:  # A secret hides which schema is the default.
            yield ".".join([*(words or ["*"]), *column])


def _kinds_of_call(project: Project, operation: Operation) -> list[Footprint]:
    """What each kind of call of an operation touches."""
    action, adapter = operation.action, operation.tool.adapter
    if not operation.spec.derived:
        return [[_declared_touch(project, operation, t) for t in operation.templates]]
    if adapter == "sql" and (kind := _statement_touches(operation)):
        return [kind]
    types = dict.fromkeys(t.type for t in operation.templates if t.type != COLUMN)
    # These built-in operations derive only resources with their own action.
    is_fixed = adapter in ("sql", "claude_code", "coding", "command") and (
        action is Action.READ or len(operation.templates) == 1
    )
    actions = [action] if is_fixed else operation.actions
    return [[Touch((ResourcePattern(type_),), each)] for type_ in types for each in actions]


def _declared_touch(project: Project, operation: Operation, template: Template) -> Touch:
    if template.type != PATH or template.selectors or not template.named:
        return template_touch(template, operation.action)
    root, (fixed,) = project.root(operation.tool.name), template.resources({}, operation.action)
    try:
        name, is_folder = root.name(fixed.name or "."), root.resolve(fixed.name or ".").is_dir()
    except Refused:
        return template_touch(template, operation.action)
    name = PurePosixPath(name, "**" * (is_folder or template.subtree)).as_posix()
    return Touch((ResourcePattern(f"{PATH}:{name}"),), operation.action)


def _statement_touches(operation: Operation) -> Footprint:
    """What a declared statement, or `describe`, touches. Empty if the agent writes the SQL."""
    from reachgate.adapters.sql.config import SqlConfig
    from reachgate.adapters.sql.operations import DESCRIBE, declared_sql, statement, touched

    if operation.short_name == DESCRIBE:
        return [Touch((ResourcePattern(TABLE),), Action.READ, is_exact=True)]
    if not declared_sql(operation.spec):
        return []
    candidates = SqlConfig.model_validate(operation.tool.config).parse_settings()
    analysis = statement(operation, {}, candidates).analysis
    if own := operation.templates[2:]:  # The first two are the types `table` and `column`.
        parts = tuple(p for table in analysis.resources for p in (table, *table.parts))
        return [
            template_touch(template, operation.action)._replace(parts=parts, is_exact=True)
            for template in own
        ]
    return [
        Touch(
            (ResourcePattern(f"{TABLE}:{table.name or '**'}"),),
            table.action,
            table.parts,
            is_exact=table.name is not None,
        )
        for table in touched(operation, {}, analysis, candidates)
    ]
