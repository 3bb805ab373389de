"""The personal values behind a run's tokens and approvals, encrypted.

Every row is under the id of a root run, which its child runs share. Pruning and erasure delete
them by that id. Rows are only added, and so none needs a lock.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from enum import StrEnum
from typing import Any

from sqlalchemy import bindparam, select

from reachgate.base.phrases import sentences
from reachgate.policy.approvals import Approval
from reachgate.policy.descriptions import rules_reason
from reachgate.policy.guard.concerns import Concern, describe
from reachgate.policy.personal.echoes import HiddenValue
from reachgate.policy.personal.kinds import TOKEN
from reachgate.policy.personal.replace import NewToken, Signer
from reachgate.policy.personal.typed import TypedValues
from reachgate.store import unmasked
from reachgate.store.engine.prepared import Prepared, Row
from reachgate.store.engine.transaction import Digest, Transaction
from reachgate.store.schema import personal_values

_COLUMNS = personal_values.c
_OF_KIND = select(personal_values).where(
    _COLUMNS.run_id == bindparam("run"), _COLUMNS.kind == bindparam("of")
)
_ALL = Prepared(_OF_KIND)
_ONE = Prepared(_OF_KIND.where(_COLUMNS.name == bindparam("named")))


class _RowKind(StrEnum):
    FIELD = "field"
    """A token's value, as a whole field spelt it. That is the spelling which vouches in `from`."""
    TEXT = "text"
    """A token's value, as a longer text spelt it."""
    REVEALED = "revealed"
    """A token's value that a tool was given, and so could say again."""
    TYPED = "typed"
    """The values that an agent first wrote out in one call."""
    APPROVAL = "approval"
    """The fields of an approval request that are stored redacted."""


def signer(digest: Digest, run_id: str) -> Signer:
    """What makes a root run's tokens. Every process of the store gets the same ones."""
    return lambda kind, value: digest("token", run_id, kind, value)


def add_tokens(tx: Transaction, run_id: str, tokens: Mapping[str, NewToken]) -> None:
    """Store tokens' values. A token keeps its first spelling of each kind."""
    kinds = {True: _RowKind.FIELD, False: _RowKind.TEXT}
    _add(tx, run_id, {(kinds[new.is_field], token): new.value for token, new in tokens.items()})


def values_of(tx: Transaction, run_id: str, tokens: Collection[str]) -> dict[str, HiddenValue]:
    """The values of those of these tokens that are the run's."""
    named = _COLUMNS.kind.in_([_RowKind.FIELD.value, _RowKind.TEXT.value])
    query = select(personal_values).where(_COLUMNS.run_id == run_id, named)
    rows = tx.rows(query.where(_COLUMNS.name.in_(sorted(tokens))))
    return _values(tx, sorted(rows, key=lambda row: row.kind == _RowKind.FIELD))


def add_revealed(tx: Transaction, run_id: str, values: Mapping[str, HiddenValue]) -> None:
    _add(tx, run_id, {(_RowKind.REVEALED, token): value for token, value in values.items()})


def revealed(tx: Transaction, run_id: str) -> dict[str, HiddenValue]:
    """The values that tools have been given in this run, by their tokens."""
    return _values(tx, tx.rows(_ALL, run=run_id, of=_RowKind.REVEALED.value))


def add_typed(tx: Transaction, run_id: str, request_id: str, values: TypedValues) -> None:
    if values and not (known := typed(tx, run_id)).is_full and values.normals - known.normals:
        _add(tx, run_id, {(_RowKind.TYPED, request_id): sorted(values.normals - known.normals)})


def typed(tx: Transaction, run_id: str) -> TypedValues:
    """The values that this run's agents have written out in their calls."""
    rows = tx.rows(_ALL, run=run_id, of=_RowKind.TYPED.value)
    return TypedValues(frozenset(normal for row in rows for normal in _decrypted(tx, row) or ()))


def add_original_fields(tx: Transaction, approval: Approval, original: Mapping[str, Any]) -> None:
    """Keep the original form of those of an approval's fields that differ from it."""
    stored = {**vars(approval), "concern_values": [each.value for each in approval.concerns]}
    if changed := {name: value for name, value in original.items() if value != stored[name]}:
        _add(tx, approval.trace_id, {(_RowKind.APPROVAL, approval.id): changed})


def replace_original_fields(
    tx: Transaction, approval: Approval, original: Mapping[str, Any]
) -> None:
    """Replace an approval's original fields after an edit. Its agent must be locked."""
    own = (_COLUMNS.run_id == approval.trace_id) & (_COLUMNS.name == approval.id)
    tx.run(personal_values.delete().where(own))
    add_original_fields(tx, approval, original)


def with_original_fields(tx: Transaction, approval: Approval) -> Approval:
    """An approval as its approver sees it."""
    row = tx.row(_ONE, run=approval.trace_id, of=_RowKind.APPROVAL.value, named=approval.id)
    original = (row and _decrypted(tx, row)) or {}
    if values := original.pop("concern_values", None):
        concerns = list(map(_with_value, approval.concerns, values))
        why = sentences(rules_reason(approval.why, approval.concerns), describe(concerns))
        original |= {"concerns": concerns, "why": why}
    return replace(approval, **original)


def _with_value(concern: Concern, value: str) -> Concern:
    """A concern with its original value. In the excerpt, a mask could stand for any other."""
    is_token = TOKEN.fullmatch(concern.value)
    excerpt = concern.excerpt.replace(concern.value, value) if is_token else concern.excerpt
    return replace(concern, value=value, excerpt=excerpt)


def _add(tx: Transaction, run_id: str, values: Mapping[tuple[_RowKind, str], Any]) -> None:
    rows = [  # Sorted, so that two transactions take the rows' locks in the same order.
        {
            "run_id": run_id,
            "kind": kind.value,
            "name": name,
            "value": unmasked.encrypt(tx, f"{run_id} {name}", values[kind, name]),
        }
        for kind, name in sorted(values)
    ]
    if rows:
        tx.insert_new(personal_values, rows)


def _values(tx: Transaction, rows: Sequence[Row]) -> dict[str, HiddenValue]:
    return {row.name: HiddenValue(*value) for row in rows if (value := _decrypted(tx, row))}


def _decrypted(tx: Transaction, row: Row) -> Any:
    return unmasked.decrypt(tx, f"{row.run_id} {row.name}", row.value)
