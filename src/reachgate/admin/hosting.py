"""Starting and stopping an embedded gateway, and what its host does apart from making calls."""

import asyncio
import contextlib
import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from reachgate.adapters.base import Functions
from reachgate.admin import callers
from reachgate.admin.actor import Actor
from reachgate.admin.deployment import Deployment
from reachgate.base.errors import Misuse, StoreUnavailable
from reachgate.base.secrets import Secrets
from reachgate.base.units import parse_duration
from reachgate.gateway.pipeline.pipeline import Pipeline
from reachgate.gateway.run import Run
from reachgate.gateway.runs import enter
from reachgate.gateway.runtime.loop import LoopThread
from reachgate.gateway.runtime.provider import PolicyProvider
from reachgate.gateway.runtime.storage import open_store
from reachgate.gateway.transport import Caller
from reachgate.store.engine.transaction import Clock, Transaction
from reachgate.store.tables.keys import KeyKind
from reachgate.store.tables.runs import StoredRun

log = logging.getLogger("reachgate")


class KeyIdentity(NamedTuple):
    """Whom a key stands for."""

    kind: KeyKind
    name: str
    run_id: str | None


def open_pipeline(
    folder: str | os.PathLike[str],
    functions: Functions,
    clock: Clock | None,
    loop: asyncio.AbstractEventLoop | None,
) -> Pipeline:
    """Load a project and open its store. Raises ProjectError or Misuse."""
    try:
        path = Path(folder).resolve()
    except (TypeError, ValueError, OSError, RuntimeError) as error:
        raise Misuse(f"`folder` cannot be used: {error}.") from None
    if not isinstance(functions, Mapping) or not all(map(callable, functions.values())):
        raise Misuse("`functions` must map the full names of operations to functions.")
    source, secrets = PolicyProvider(path, functions), Secrets(path)
    store = open_store(path, source.project.policy.settings, secrets, clock)
    try:
        store.prepare()
    except StoreUnavailable as error:
        log.error("Calls will be refused until the store is back: %s", secrets.mask(str(error)))
    pipeline = Pipeline(source, store, secrets, LoopThread(loop))
    pipeline.loop_thread.loop.call_soon_threadsafe(pipeline.dispatcher.wake)
    return pipeline


class EmbeddedHost:
    """The host part of `Gateway.open`.

    A run that cannot be stored now is still returned: its first call opens it, or is refused.
    """

    def __init__(self, transport: Pipeline) -> None:
        self.transport = transport

    def open_run(self, caller: Caller) -> Run:
        run_id, store = caller.run_id, self.transport.store
        with contextlib.suppress(StoreUnavailable):
            run_id = store.write(lambda tx: self._enter(tx, caller), locks=caller.locks).id
        return Run(self.transport, caller, run_id or "")

    async def aopen_run(self, caller: Caller) -> Run:
        run_id, store = caller.run_id, self.transport.store
        with contextlib.suppress(StoreUnavailable):
            run_id = (await store.awrite(lambda tx: self._enter(tx, caller), locks=caller.locks)).id
        return Run(self.transport, caller, run_id or "")

    def run_key(self, caller: Caller, expires_in: float | str | None) -> str:
        try:
            seconds = None if expires_in is None else parse_duration(expires_in)
        except ValueError as error:
            raise Misuse(str(error)) from None
        actor = Actor(Deployment.of(self.transport))
        _, new = callers.open_run(actor, caller, with_key=True, seconds=seconds)
        assert new is not None
        return new.secret

    def identity(self) -> KeyIdentity:
        return KeyIdentity(KeyKind.HOST, "host", None)

    def reload(self) -> str:
        return self.transport.provider.reload().revision

    def request(self, *_: Any, **__: Any) -> NoReturn:
        raise Misuse("`request` needs a gateway from Gateway.connect: only a server has routes.")

    def close(self) -> None:
        self.transport.loop_thread.block(self.transport.close())
        self.transport.loop_thread.close()
        self.transport.store.close()

    def _enter(self, tx: Transaction, caller: Caller) -> StoredRun:
        policy = self.transport.provider.project.policy
        return enter(tx, caller, self.transport.secrets.credential_mask, policy)
