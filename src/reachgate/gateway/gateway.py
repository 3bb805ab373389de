"""The gateway, as a host program holds it."""

import asyncio
import atexit
import logging
import os
from pathlib import Path
from typing import ClassVar, Self

from reachgate.adapters.base import Functions
from reachgate.base.errors import StoreUnavailable
from reachgate.base.secrets import Secrets
from reachgate.gateway.governance import Governance
from reachgate.gateway.hosting import Hosting
from reachgate.gateway.pipeline.pipeline import Pipeline
from reachgate.gateway.run import Run
from reachgate.gateway.runs import caller_of, enter
from reachgate.gateway.runtime.loop import LoopThread
from reachgate.gateway.runtime.provider import PolicyProvider
from reachgate.gateway.runtime.storage import open_store
from reachgate.gateway.transport import Caller
from reachgate.project.project import Project
from reachgate.store.engine.transaction import Clock
from reachgate.store.tables import runs

log = logging.getLogger("reachgate")


class Gateway(Hosting, Governance):
    """Safe to share between threads and event loops. Close it, or use it in a `with`."""

    pipeline_type: ClassVar[type[Pipeline]] = Pipeline

    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline = pipeline

    @classmethod
    def open(
        cls,
        folder: str | os.PathLike[str] = ".",
        *,
        functions: Functions | None = None,
        clock: Clock | None = None,
        loop: asyncio.AbstractEventLoop | None = None,
    ) -> Self:
        """A gateway in this process. Raises ProjectError if the project does not load.

        `functions` are the bodies of `python` operations that have no module, by full name.
        `clock` stands in for the time, in tests. `loop` is an event loop to work on, instead of
        one on a thread of its own: that saves a hop, but then only the async forms work from it.
        """
        path = Path(folder).resolve()
        source, secrets = PolicyProvider(path, functions or {}), Secrets(path)
        store = open_store(path, source.project.policy.settings, secrets, clock)
        try:
            store.prepare()
        except StoreUnavailable as error:
            log.error("Calls will be refused until the store is back: %s", secrets.mask(str(error)))
        gateway = cls(cls.pipeline_type(source, store, secrets, LoopThread(loop)))
        gateway.pipeline.loop_thread.loop.call_soon_threadsafe(gateway.pipeline.dispatcher.wake)
        if loop is None:
            atexit.register(gateway.close)
        return gateway

    def resume(self, run_id: str) -> Run:
        """Take up a run that any process opened."""
        with self.pipeline.store.read() as tx:
            return Run(self.pipeline, caller_of(runs.get(tx, run_id)), run_id)

    def reload(self) -> Project:
        """Put the files in force now. Raises ProjectError if they are invalid or being written."""
        return self.pipeline.source.reload()

    def close(self) -> None:
        """Let the calls in flight finish, record them, and stop every upstream."""
        if not self.pipeline.loop_thread.closed:
            self.pipeline.loop_thread.block(self.pipeline.close())
            self._release()

    async def aclose(self) -> None:
        if not self.pipeline.loop_thread.closed:
            await self.pipeline.loop_thread.wait(self.pipeline.close())
            await asyncio.to_thread(self._release)

    def _enter(self, caller: Caller) -> Run:
        try:
            run_id = self.pipeline.store.write(
                lambda tx: enter(tx, caller, self.pipeline.secrets.credential_mask),
                locks=caller.locks,
            ).id
        except StoreUnavailable:  # Its first call opens it, or is refused for this very reason.
            run_id = caller.run_id or ""
        return Run(self.pipeline, caller, run_id)

    def _release(self) -> None:
        atexit.unregister(self.close)
        self.pipeline.loop_thread.close()
        self.pipeline.store.close()
