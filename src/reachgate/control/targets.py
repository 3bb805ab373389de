"""What `who-can` is asked about, as each operation's calls would name it."""

import os
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from pathlib import Path, PurePosixPath

from reachgate.adapters import find_adapter
from reachgate.base.enums import Action
from reachgate.base.errors import Refused
from reachgate.policy.analysis.access import Footprint, Touch, template_touch
from reachgate.policy.analysis.patterns import literal, may_overlap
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
from reachgate.policy.rules.patterns import glob, is_pattern
from reachgate.project.project import Project

_FILTERED_BY = {("files", "list"): "read", ("sql", "execute"): "query"}
"""Beside each adapter's `direct_reads`: operations that show only what another one may read."""


def filtering_read(policy: Policy, operation: Operation) -> Operation | None:
    """The operation whose rules also decide what this one may show, as `read` does for `search`."""
    adapter, name = operation.tool.adapter, operation.short_name
    read = _FILTERED_BY.get((adapter, name)) or find_adapter(adapter).direct_reads.get(name)
    return policy.registry.find(f"{operation.tool.name}.{read}") if read else None


class Target:
    """A resource or a pattern of resources. With no text, it is all that an operation touches."""

    def __init__(self, project: Project, text: str | None = None, tool: str | None = None) -> None:
        """With `tool`, the text is in that tool's own names. Raises ValueError."""
        self._project, self._tool = project, tool
        self.type, _, self._name = (piece.strip() for piece in (text or "").partition(":"))
        self.is_resource = text is not None
        if text is not None and not (self.type == PATH and self._name):
            ResourcePattern(text)
        self.footprints = cache(self._footprints)
        self.patterns = cache(self._patterns)

    def is_reached_by(self, call: Call) -> bool:
        """Whether a prepared call touches the target."""
        assert call.operation is not None
        touched = (part for whole in call.resources for part in (whole, *whole.parts))
        patterns = self.patterns(call.operation.tool.name)
        return not self.is_resource or any(_names(p, r) for r in touched for p in patterns)

    def _footprints(self, operation: Operation) -> list[Footprint]:
        """The kinds of call of an operation that touch the target."""
        kinds = _kinds_of_call(self._project, operation)
        if not self.is_resource:
            return kinds
        found: list[Footprint] = []
        for wanted in self.patterns(operation.tool.name):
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
        if wanted.type == COLUMN and own.type == TABLE and not touch.is_exact:
            table = wanted.index_key(loose=False).rpartition(".")[0] or "**"
            return [touch._replace(names=(own, ResourcePattern(f"{TABLE}:{table}")), holds=wanted)]
        if may_overlap([own, wanted]):
            return [touch._replace(names=(own, wanted), parts=(*touch.parts, *links))]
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
        if not self.is_resource or self._tool not in (None, tool):
            return []
        site, names = self._project.sites[tool], [self._name or "**"]
        if self.type == PATH and self._tool:
            return [ResourcePattern(f"{PATH}:{names[0]}", restricts=True)]
        if self.type == PATH and self._name:
            root = site.root or self._project.folder.resolve()
            names = [name for place in self._places if (name := _from_root(root, *place))]
        elif self.type in (TABLE, COLUMN) and site.tool.adapter == "sql":
            names = list(_table_spellings(self._project, tool, self.type, names[0]))
        return [ResourcePattern(f"{self.type}:{name}") for name in dict.fromkeys(names)]

    @cached_property
    def _places(self) -> list[tuple[Path, tuple[str, ...]]]:
        """Where a path target is: a real path, and the segments from its first wildcard on.

        A relative path starts at any tool's root or at the project's folder. If it exists under
        some of them, it means only those.
        """
        project, segments = self._project, PurePosixPath(self._name).parts
        fixed = next((at for at, part in enumerate(segments) if is_pattern(part)), len(segments))
        head, rest = Path(*segments[:fixed]), segments[fixed:]
        takes_paths = (op for op in project.policy.registry.operations.values() if _takes_paths(op))
        roots = {project.sites[op.tool.name].root or project.folder for op in takes_paths}
        # `realpath` does not raise on a loop of links, or on a name that is too long.
        paths = {Path(os.path.realpath(root / head)) for root in roots}
        beside = {Path(os.path.realpath(project.folder / head))} if fixed else set()
        existing = set(filter(os.path.exists, paths)) or set(filter(os.path.exists, beside))
        return [
            (path, rest or ("**",) * (os.path.isdir(path) or self._name.endswith("/")))  # noqa: PTH112
            for path in sorted(existing or paths)
            if not project.protection.covers(path)
        ]


def _takes_paths(operation: Operation) -> bool:
    has_template = any(template.type == PATH for template in operation.templates)
    return has_template or find_adapter(operation.tool.adapter).takes_files


def _names(pattern: ResourcePattern, resource: Resource) -> bool:
    """Whether a resource is one that the pattern names. `SELECT *` names every column."""
    if pattern.type in (PATH, TABLE):
        return bool(resource.name) and pattern.covers(resource._replace(subtree=False))
    return pattern.touches(resource)


def _from_root(root: Path, path: Path, rest: tuple[str, ...]) -> str | None:
    """A place as a pattern from a root, or None if nothing in it is under the root."""
    if path.is_relative_to(root):
        return PurePosixPath(path.relative_to(root), *rest).as_posix()
    if not rest or not root.is_relative_to(path):
        return None
    for folder in root.relative_to(path).parts:
        if rest and "**" in rest[0]:
            return "**" if "**" in rest[-1] else f"**/{rest[-1]}"
        if not rest or not glob(rest[0])(folder):
            return None
        rest = rest[1:]
    return "/".join(rest) or "."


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
    if adapter == "sql" and (kind := _statement_touches(project, operation)):
        return [kind]
    types = dict.fromkeys(t.type for t in operation.templates if t.type != COLUMN)
    # These built-in operations derive only resources with their own action.
    is_fixed = adapter in ("sql", "claude_code", "command") and (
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


def _statement_touches(project: Project, operation: Operation) -> Footprint:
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
