"""The entries in a client's settings that run the hook."""

import shlex
import sys
from pathlib import Path

from reachgate.base.values import Json
from reachgate.coding.hooks.control import RELAY, hook_folder, install_relay
from reachgate.coding.hooks.options import HookOptions
from reachgate.coding.hooks.protocols import PROTOCOLS

_SPARE_SECONDS = 30
"""How much longer the client waits than the hook, as a client's own timeout allows the call."""


def hook_settings(client: str, folder: Path, options: HookOptions, *, write: bool = True) -> Json:
    """The settings to merge into a client's own. With `write`, the script that they run is made."""
    protocol, folder = PROTOCOLS[client], folder.resolve()
    if write:
        install_relay(folder)
    # Without -I, a file that the agent writes in its workspace could stand in for a module.
    relay = [sys.executable, "-I", "-S", str(hook_folder(folder) / RELAY), client]
    command = shlex.join([*relay, *options.words()])
    seconds = int(options.timeout) + _SPARE_SECONDS
    # Only the status 2 blocks. A tool must not run after a failure, but a prompt must go through.
    prompt = protocol.handler(f"{command} || exit 1", seconds, blocks=False)
    tool = protocol.handler(f"{command} || exit 2", seconds, blocks=True)
    handlers = {protocol.prompt_event: prompt, **dict.fromkeys(protocol.tool_events, tool)}
    if protocol.end_event:
        handlers[protocol.end_event] = prompt
    hooks = {event: [{"hooks": [dict(handler)]}] for event, handler in handlers.items()}
    return {"hooks": hooks, **protocol.settings}


def is_our_hook(command: str) -> bool:
    """Whether a command in a client's settings runs this hook, by the relay or by `reachgate`."""
    is_direct = "reachgate" in command and any(
        f" hook {name} " in f"{command} " for name in PROTOCOLS
    )
    return is_direct or str(hook_folder(Path()) / RELAY) in command
