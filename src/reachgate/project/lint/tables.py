"""Rules on the tables and columns of a `sql` tool must spell them as calls will."""

from collections.abc import Iterator, Sequence

from reachgate.base.enums import Verdict
from reachgate.policy.operations import Operation
from reachgate.policy.resources import COLUMN, TABLE, ResourcePattern
from reachgate.policy.rules.rule import Rule
from reachgate.project.lint.findings import LintProblem


def lint_tables(rule: Rule, operations: Sequence[Operation]) -> Iterator[LintProblem]:
    databases = [operation for operation in operations if operation.tool.adapter == "sql"]
    for index, pattern in enumerate(rule.patterns if databases else ()):
        if pattern.type in (TABLE, COLUMN):
            errors = [_problem(rule, pattern, operation) for operation in databases]
            if errors[0] and all(errors):
                yield LintProblem(("resource", index), errors[0])


def _problem(rule: Rule, pattern: ResourcePattern, operation: Operation) -> str | None:
    from reachgate.adapters.sql.config import SqlConfig  # Only a project with SQL pays for it.

    name, candidates = pattern.pattern or "", SqlConfig(**operation.tool.config).parse_settings()
    if pattern.type == COLUMN and rule.effect is Verdict.ALLOW:
        return "An allow on a column never matches. Allow its table, and deny the other columns."
    if pattern.type == COLUMN and "." not in name and name.strip("*"):
        return f"A column is named with its table. Write column:TABLE.{name}, or column:*.{name}."
    schema, _, rest = name.partition(".")
    if name.count(".") == (2 if pattern.type == COLUMN else 1) and any(
        schema.lower() == (settings.schema or "").lower() for settings in candidates
    ):
        return f"Tables are named without the default schema. Write {pattern.type}:{rest}."
    if rule.effect is Verdict.ALLOW and all(r.fold(name, quoted=True) != name for r in candidates):
        folded = candidates[0].fold(name, quoted=True)
        return (
            f"This database changes the name's case, so this never matches. Write {TABLE}:{folded}."
        )
    return None
