"""Codex runs a hook only while its config holds the hook's digest. This computes that setting."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

from reachgate.importers.mcp.client_files import KeyPath

_HASHED_KEYS = ("type", "command", "timeout", "statusMessage")


def trust_setting(file: Path, event: str, index: int, group: Any) -> tuple[KeyPath, str]:
    """The keys and the value in config.toml that trust a group of one hook, with no matcher."""
    label = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", event).lower()
    [written] = group["hooks"]
    handler = {key: written[key] for key in _HASHED_KEYS if key in written} | {"async": False}
    identity = {"event_name": label, "hooks": [handler]}
    text = json.dumps(identity, ensure_ascii=False, sort_keys=True, separators=(",", ":"))
    keys = ("hooks", "state", f"{file}:{label}:{index}:0", "trusted_hash")
    return keys, f"sha256:{hashlib.sha256(text.encode()).hexdigest()}"
