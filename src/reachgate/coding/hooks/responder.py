"""Answers a client's event with an exit status and text. No failure lets a tool run.

A yes in the client's own prompt is recorded after the tool has run. A no is recorded at the user's
next message, or when the session ends.
"""

import asyncio
import contextlib
import json
import threading
from concurrent.futures import Future
from pathlib import Path

from reachgate.admin.deployment import Deployment
from reachgate.admin.periodic_pruning import prune_forever
from reachgate.api import Gateway
from reachgate.base.errors import Misuse
from reachgate.base.text import quote
from reachgate.base.values import Json
from reachgate.base.variables import KEY_VARIABLE
from reachgate.coding.hooks.control import make_hook_folder
from reachgate.coding.hooks.conversations import locked_conversation
from reachgate.coding.hooks.events import Origin, required
from reachgate.coding.hooks.hook import Hook
from reachgate.coding.hooks.options import HookOptions
from reachgate.coding.hooks.protocols import PROTOCOLS, failure, parse_event
from reachgate.project.problems import ProjectError


class Responder:
    """Serves one project's events from any thread, and keeps its gateways open between them."""

    def __init__(self, folder: Path, *, prunes: bool = False) -> None:
        """With `prunes`, it removes a personal project's expired data, as a server does."""
        self._folder, self._prunes = folder, prunes
        self._pruning: Future[None] | None = None
        self._gateways: dict[tuple[str, str], Gateway] = {}
        self._lock = threading.Lock()

    def respond(
        self, client: str, options: HookOptions, event: bytes, origin: Origin
    ) -> tuple[int, str]:
        """Return the exit status, and the text for standard output if it is 0, or else error."""
        try:
            output = self._answer(client, options, parse_event(event), origin)
            return 0, f"{json.dumps(output)}\n" if output else ""
        except ProjectError as error:
            cause = (
                f"The policy does not load, so no tool can run until the user corrects it.\n{error}"
            )
        except Misuse as error:
            cause = str(error)
        except BaseException as error:  # A module of the project can even call sys.exit(0).
            cause = f"The hook failed. {type(error).__name__}: {error}"
        return failure(client, event, cause)

    def close(self) -> None:
        if self._pruning:
            self._pruning.cancel()
        for gateway in self._gateways.values():
            gateway.close()

    def _answer(self, client: str, options: HookOptions, raw: Json, origin: Origin) -> Json:
        if "cursor_version" in raw:  # Cursor also runs Claude Code's hooks, with other events.
            return {}
        protocol, name = PROTOCOLS[client], required(raw, "hook_event_name")
        if name not in (protocol.prompt_event, protocol.end_event, *protocol.tool_events):
            raise Misuse(f"This hook is not for {protocol.title}'s event {quote(name)}.")
        event = None if name == protocol.end_event else protocol.read(raw)
        agent = options.agent or protocol.agent
        identity = agent, options.tool or "claude_code", required(raw, "session_id")
        with locked_conversation(make_hook_folder(self._folder), *identity) as conversation:
            conversation.workspace = conversation.workspace or protocol.workspace(raw, origin)
            hook = Hook(
                self._gateway(options.url, origin),
                self._folder,
                options,
                agent,
                conversation,
                protocol.title,
                lambda: protocol.can_ask(raw, origin),
                protocol.is_unattended(origin),
            )
            if event is None:
                hook.leave()
                return {}
            answer = hook.answer(event)
        return protocol.write(raw, answer) if answer else {}

    def _gateway(self, url: str | None, origin: Origin) -> Gateway:
        key = origin.environment.get(KEY_VARIABLE, "") if url else ""
        with self._lock:
            if (url or "", key) not in self._gateways:
                opened = _connect(url, key) if url else Gateway.open(self._folder)
                self._gateways[url or "", key] = opened
                if self._prunes and not url and opened.project.policy.settings.personal:
                    work = prune_forever(Deployment.of(opened.pipeline))
                    loop = opened.pipeline.loop_thread.loop
                    self._pruning = asyncio.run_coroutine_threadsafe(work, loop)
            return self._gateways[url or "", key]


def _connect(url: str, key: str) -> Gateway:
    if not key:
        raise Misuse(f"--url needs a key in {KEY_VARIABLE}.")
    with contextlib.ExitStack() as on_failure:
        gateway = on_failure.enter_context(Gateway.connect(url, key))
        holder = gateway.request("GET", "/whoami")
        # The agent's commands inherit the client's environment, and so can read the key.
        if holder.get("can_approve", holder["kind"] in ("host", "person")):
            raise Misuse(
                f"The key in {KEY_VARIABLE} can approve calls, and the agent can read it. Revoke "
                "it, and use one from `reachgate key create --host --only AGENT --no-approve`."
            )
        on_failure.pop_all()
    return gateway
