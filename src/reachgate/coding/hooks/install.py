"""Adding the hook to one folder's Claude Code settings, for `hook claude-code --install`."""

import json
from pathlib import Path
from typing import Any

from reachgate.base.errors import Misuse
from reachgate.coding.hooks.entries import is_our_hook
from reachgate.coding.hooks.events import Json


def add_settings(path: Path, ours: Json) -> None:
    """Merge the hook's settings into a file, in place of earlier ones. The rest is kept."""
    try:
        settings = json.loads(path.read_bytes()) if path.exists() else {}
        hooks = settings.setdefault("hooks", {})
        for event, groups in ours["hooks"].items():
            others = map(_without_our_hooks, hooks.get(event, []))
            hooks[event] = [*(group for group in others if group["hooks"]), *groups]
        settings |= ours | {"hooks": hooks}
    except (ValueError, TypeError, AttributeError, KeyError) as error:
        raise Misuse(f"{path} is not a settings file that can be added to: {error}") from None
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(settings, ensure_ascii=False, indent=2) + "\n", "utf-8")


def _without_our_hooks(group: Any) -> Any:
    return {**group, "hooks": [h for h in group["hooks"] if not is_our_hook(h.get("command", ""))]}
