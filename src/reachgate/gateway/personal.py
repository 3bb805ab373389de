"""Redacting what people and agents say in a run, as opposed to what its tools return."""

from typing import Any

from reachgate.policy.personal.redaction import Redaction
from reachgate.policy.personal.replace import Replacer
from reachgate.store.engine.transaction import Transaction
from reachgate.store.tables import personal


def redact_in_run(tx: Transaction, redaction: Redaction, root_id: str, value: Any) -> Any:
    """JSON values as a model may see them. The values of new tokens are stored for the root run."""
    replacer = Replacer(redaction, sign=personal.signer(tx.digest, root_id))
    shown = replacer(value)
    personal.add_tokens(tx, root_id, replacer.tokens)
    return shown
