"""The original form of values that the store shows masked, encrypted."""

import base64
import json
from typing import Any

from reachgate.store.engine.transaction import Transaction


def encrypt(tx: Transaction, owner_id: str, values: Any) -> str:
    """JSON values as text for a column or a record. `owner_id` is their run's or their call's."""
    return base64.b64encode(tx.encrypt(f"unmasked {owner_id}", json.dumps(values))).decode()


def decrypt(tx: Transaction, owner_id: str, encrypted: str | None) -> Any:
    """The values. None if none were kept, or if they were tampered with."""
    try:
        text = encrypted and tx.decrypt(f"unmasked {owner_id}", base64.b64decode(encrypted))
    except ValueError:
        return None
    return json.loads(text) if text else None
