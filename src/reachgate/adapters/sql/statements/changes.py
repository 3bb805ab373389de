"""What an INSERT, UPDATE, DELETE or MERGE does to its target."""

from sqlglot import exp

from reachgate.adapters.sql.catalog import TriggerEvent
from reachgate.adapters.sql.statements.parsing import CHANGES


def events_of(change: exp.Expr) -> set[TriggerEvent]:
    """The kinds of change that a statement can make to the rows of its target."""
    if isinstance(change, exp.Delete):
        return {TriggerEvent.DELETE}
    if isinstance(change, exp.Merge):
        branches = [when.args["then"] for when in change.args["whens"].expressions]
        deletes = {TriggerEvent.DELETE for branch in branches if branch.name.upper() == "DELETE"}
        return deletes.union(*(events_of(b) for b in branches if isinstance(b, CHANGES)))
    events = {TriggerEvent.INSERT if isinstance(change, exp.Insert) else TriggerEvent.UPDATE}
    if change.text("alternative").upper() == "REPLACE":
        events.add(TriggerEvent.DELETE)
    if (conflict := change.args.get("conflict")) and conflict.expressions:
        events.add(TriggerEvent.UPDATE)
    return events


def assigned_columns(node: exp.Expr) -> list[exp.Expr]:
    """The columns that a clause sets. Any other node in the list stands for all columns."""
    if node.text("alternative").upper() == "REPLACE":
        return [exp.Star(), *(e.this for e in node.expressions if isinstance(e, exp.EQ))]
    if isinstance(node, exp.Insert):
        target = node.this
        listed = target.expressions if isinstance(target, exp.Schema | exp.Tuple) else None
        return listed or ([] if node.args.get("default") else [exp.Star()])
    if not isinstance(node, exp.Update | exp.OnConflict):
        return []
    columns = []
    for assignment in node.expressions:
        left = assignment
        while isinstance(left, exp.Binary) and not isinstance(left, exp.Dot):
            left = left.this  # `a = b OR c` is parsed as `(a = b) OR c`.
        columns += left.expressions if isinstance(left, exp.Tuple) else [left.unnest()]
    return columns
