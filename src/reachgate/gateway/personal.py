"""Redacting what people and agents say in a run, as opposed to what its tools return."""

from typing import Any

from reachgate.base.errors import Misuse
from reachgate.base.values import to_json
from reachgate.policy.personal.redaction import Redaction
from reachgate.policy.personal.replace import Replacer
from reachgate.store.engine.transaction import Transaction
from reachgate.store.tables import personal

MAX_REDACTED_INPUT = 250_000
"""The most characters in one message or a run's opening. They are redacted in the write lock."""


def redact_input(tx: Transaction, redaction: Redaction, root_id: str, value: Any) -> Any:
    """Like `redact_in_run`, for what a host gives a run. Raises Misuse if that is too large."""
    if redaction and len(to_json(value)) > MAX_REDACTED_INPUT:
        raise Misuse(
            f"For an agent with redact, a message and its context are at most "
            f"{MAX_REDACTED_INPUT:,} characters. Let the agent read a longer text with a tool."
        )
    return redact_in_run(tx, redaction, root_id, value)


def redact_in_run(tx: Transaction, redaction: Redaction, root_id: str, value: Any) -> Any:
    """JSON values as a model may see them. The values of new tokens are stored for the root run."""
    typed = personal.typed(tx, root_id) if redaction.has_tokens else ()
    replacer = Replacer(redaction, sign=personal.signer(tx.digest, root_id), typed=typed)
    shown = replacer(value)
    personal.add_tokens(tx, root_id, replacer.tokens)
    return shown
