"""The operations of a `sql` tool, and the statement that each call runs."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from reachgate.adapters.edits import with_edits
from reachgate.adapters.errors import Unusable
from reachgate.adapters.sql.config import ParseSettings, SqlConfig
from reachgate.adapters.sql.statements.analysis import Analysis, analyse
from reachgate.adapters.sql.statements.binding import Params, bind, list_parameters, parameter_names
from reachgate.adapters.sql.statements.pieces import Bound
from reachgate.adapters.sql.statements.scopes import SystemTable
from reachgate.adapters.sql.statements.spellings import other_spellings
from reachgate.base.enums import Action
from reachgate.base.errors import Refused
from reachgate.base.text import N_, did_you_mean, quote
from reachgate.policy.declarations.base import Declared
from reachgate.policy.declarations.tools import OperationSpec, ToolSpec
from reachgate.policy.operations import Operation
from reachgate.policy.resources import COLUMN, NO_TABLE, TABLE, Resource, bounded

QUERY, EXECUTE, DESCRIBE = "query", "execute", "describe"

_DERIVED: dict[str, Any] = {"derived": True, "resources": [TABLE, COLUMN]}
_FIXED = ("sql", "must_change", "action", "parameters", "resources", "free_form", "derived")
_TITLES = {"sqlite": "SQLite", "postgresql": "PostgreSQL", "mysql": "MySQL"}
_STATEMENT: dict[str, Any] = {
    "type": "object",
    "properties": {
        "sql": {"type": "string", "description": "One statement, with ? or :name for each value."},
        "params": {
            "type": ["array", "object"],
            "items": {},
            "additionalProperties": True,
            "description": "The values: a list for ?, or an object for :name.",
        },
    },
    "required": ["sql"],
}


class SqlBinding(Declared):
    sql: str | None = None
    must_change: bool = False


class Statement(NamedTuple):
    bound: Bound
    analysis: Analysis
    is_declared: bool
    """Whether the tool's owner wrote it, and not an agent."""


def operations(tool: ToolSpec) -> dict[str, OperationSpec]:
    config = SqlConfig.model_validate(tool.config)
    built_in = _built_in(config)
    for name in built_in.keys() & tool.operations.keys():
        edit = tool.operations[name]
        for key in _FIXED:
            if key in edit.model_fields_set and getattr(edit, key) != getattr(
                built_in[name], key, None
            ):
                message = f"{name} is built in, and its {key} is fixed. Declare another operation."
                raise Unusable(message, "operations", name, key)
    found = with_edits(built_in, tool)
    for name in found.keys() - built_in.keys():
        try:
            found[name] = _declared(name, found[name], config.parse_settings())
        except Refused as error:
            raise Unusable(error.message, "operations", name, "sql") from None
    return found


def statement(
    operation: Operation, arguments: Mapping[str, Any], candidates: Sequence[ParseSettings]
) -> Statement:
    """The bound and analysed statement of a call. Raises Refused."""
    if fixed := declared_sql(operation.spec):
        shapes = operation.parameters.shape.properties
        values = {name: arguments.get(name) for name in shapes}
        untyped = [name for name, shape in shapes.items() if "string" in shape.types]
        found = _read(fixed, values, candidates, untyped, reviewed=True)
    else:
        found = _read(arguments["sql"], arguments.get("params") or (), candidates, reviewed=False)
    if operation.action is Action.READ and found.analysis.action is not Action.READ:
        raise Refused(f"{operation.name} is read-only, and this statement changes or locks data.")
    return found


def touched(
    operation: Operation,
    arguments: Mapping[str, Any],
    analysis: Analysis,
    candidates: Sequence[ParseSettings],
) -> Sequence[Resource]:
    """The statement's tables. Under an operation's own resources they are parts, for denies."""
    tables = analysis.resources
    if own := operation.templates[len(_DERIVED["resources"]) :]:
        parts = tuple(p for table in tables for p in (table._replace(parts=()), *table.parts))
        mysql = any(settings.dialect == "mysql" for settings in candidates)
        named = bounded(r for t in own for r in t.resources(arguments, operation.action))
        exact = set(named)
        used = {selector.steps[0] for template in own for selector in template.selectors}
        naming = {name: value for name, value in arguments.items() if name in used}
        equal = bounded(
            resource
            for spelling in other_spellings(naming, mysql=mysql)
            for template in own
            for resource in template.resources(spelling, operation.action)
            if resource not in exact
        )
        first, *rest = named  # One deny refuses the whole call, so one resource carries the parts.
        return [first._replace(parts=(*parts, *equal)), *(r._replace(parts=parts) for r in rest)]
    if declared_sql(operation.spec) and operation.action is not analysis.action:
        return [*tables, Resource(TABLE, NO_TABLE, operation.action)]  # A function writes.
    return tables


def declared_sql(spec: OperationSpec) -> str | None:
    return (spec.model_extra or {}).get("sql")


def must_change(spec: OperationSpec) -> bool:
    return bool((spec.model_extra or {}).get("must_change"))


def _read(
    sql: str,
    params: Params,
    candidates: Sequence[ParseSettings],
    untyped: Collection[str] = (),
    *,
    reviewed: bool,
) -> Statement:
    """Analyse with the first dialect that can. Any dialect's system table is refused."""
    found, errors = [], []
    for settings in candidates:
        try:
            bound = bind(sql, params, settings.dialect, untyped)
            analysis = analyse(bound.outline, settings, reviewed=reviewed)
            found.append(Statement(bound, analysis, reviewed))
        except SystemTable:
            raise
        except Refused as error:
            errors.append(error)
    if not found:
        raise errors[0]
    return found[0]


def _built_in(config: SqlConfig) -> dict[str, OperationSpec]:
    candidates = config.parse_settings()
    title = _TITLES[candidates[0].dialect] if len(candidates) == 1 else "SQL"
    free = {**_DERIVED, "parameters": _STATEMENT, "free_form": True}
    only = {"type": "string", "description": "Show this table alone."}
    return {
        QUERY: OperationSpec(
            action=Action.READ,
            description=N_("Run one read-only %(dialect)s query. Gives up to %(num)s rows.")
            % {"dialect": title, "num": f"{config.max_rows:,}"},
            **free,
        ),
        EXECUTE: OperationSpec(
            action=Action.WRITE,
            description=N_("Run one %(dialect)s statement that changes data, and commit it.")
            % {"dialect": title},
            **free,
        ),
        DESCRIBE: OperationSpec(
            action=Action.READ,
            description=N_("List the tables and columns that you may query."),
            parameters={"type": "object", "properties": {"table": dict(only)}},
            **_DERIVED,
        ),
    }


def _declared(name: str, spec: OperationSpec, candidates: Sequence[ParseSettings]) -> OperationSpec:
    sql = declared_sql(spec)
    if not isinstance(sql, str):
        hint = did_you_mean(name, (QUERY, EXECUTE, DESCRIBE))
        raise Unusable(f'{name} is not built in, so it needs its "sql".{hint}', "operations", name)
    names, lists = _names(sql, candidates)
    scalar = {"type": ["string", "number"]}
    scalar_or_list = {"type": ["string", "number", "array"], "items": scalar}
    parameters: Any = spec.parameters or {
        "type": "object",
        "properties": {name: scalar_or_list if name in lists else scalar for name in names},
        "required": names,
    }
    declared = list(parameters.get("properties", ()))
    for used in names:
        if used not in declared:
            raise Refused(f"{quote(used)} is not a parameter.{did_you_mean(used, declared)}")
    for unused in (parameter for parameter in declared if parameter not in names):
        raise Refused(f"The statement never uses :{unused}, so a rule on it would have no effect.")
    analysis = _read(sql, dict.fromkeys(names), candidates, reviewed=True).analysis
    if must_change(spec) and not analysis.counts_changes:
        message = "must_change needs an INSERT, UPDATE, DELETE or MERGE as the main statement."
        raise Unusable(message, "operations", name, "must_change")
    needed = analysis.action
    if spec.action and list(Action).index(spec.action) < list(Action).index(needed):
        message = f"This statement needs action: {needed}."
        raise Unusable(message, "operations", name, "action")
    changes = {"action": spec.action or needed, "parameters": parameters, "derived": True}
    return spec.model_copy(update={**changes, "resources": [TABLE, COLUMN, *spec.resources]})


def _names(sql: str, candidates: Sequence[ParseSettings]) -> tuple[list[str], set[str | None]]:
    """The statement's parameters, and those among them that can take a list."""
    try:
        return parameter_names(sql, candidates[0].dialect), list_parameters(
            sql, candidates[0].dialect
        )
    except Refused:
        if len(candidates) == 1:
            raise
        return _names(sql, candidates[1:])
