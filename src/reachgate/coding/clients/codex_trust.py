"""Codex runs a hook only while its config holds the hook's digest. This computes that setting."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from reachgate.importers.mcp.client_files import KeyPath

TRUST = ("hooks", "state")
"""Where config.toml has each hook's digest, under the hook's file and its position there."""
_HASHED_KEYS = ("type", "command", "timeout", "statusMessage")


def trust_setting(file: Path, event: str, index: int, group: Any) -> tuple[KeyPath, str]:
    """The keys and the value in config.toml that trust a group of one hook, with no matcher."""
    label = _label(event)
    [written] = group["hooks"]
    handler = {key: written[key] for key in _HASHED_KEYS if key in written} | {"async": False}
    identity = {"event_name": label, "hooks": [handler]}
    text = json.dumps(identity, ensure_ascii=False, sort_keys=True, separators=(",", ":"))
    keys = (*TRUST, f"{file}:{label}:{index}:0", "trusted_hash")
    return keys, f"sha256:{hashlib.sha256(text.encode()).hexdigest()}"


def moved_groups(
    file: Path, before: Mapping[str, Any], after: Mapping[str, Any]
) -> Iterator[tuple[str, str]]:
    """For each group that an edit moved up, how the names of its hooks started and now start."""
    for event, groups in before.items():
        kept = after.get(event)
        if isinstance(groups, list) and isinstance(kept, list):
            start = f"{file}:{_label(event)}"
            indexes = (index for index, group in enumerate(groups) if group in kept)
            for new, old in enumerate(indexes):
                if new != old and groups[old] == kept[new]:
                    yield f"{start}:{old}:", f"{start}:{new}:"


def _label(event: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", event).lower()
