"""What the store shows masked: which fields those are, and their true form, encrypted."""

import base64
import json
from collections.abc import Mapping, Sequence
from typing import Any

from reachgate.base.secrets import MASK
from reachgate.base.values import leaves
from reachgate.store.engine.transaction import Transaction


def redacted_in(call: Mapping[str, Any]) -> list[str]:
    """The fields that a `call` record lists as redacted, such as `arguments.pin` or `resources`."""
    if "redacted" in call or "masked" not in call:
        return list(call.get("redacted", ()))
    # A record of schema 0005 says only that something was masked.
    fields = {f"arguments.{name}": value for name, value in call["arguments"].items()}
    fields["resources"] = call["resources"]
    return [name for name, value in fields.items() if any(MASK in text for text in leaves(value))]


def is_redacted(redacted: Sequence[str], argument: str) -> bool:
    """Whether one of the redacted fields is this argument, lies within it, or holds it."""
    wanted = f"arguments.{argument}.".replace("[]", "")
    paths = (f"{field}.".replace("[]", "") for field in redacted)
    return any(path.startswith(wanted) or wanted.startswith(path) for path in paths)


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
