"""Serving a project: listening, and a shutdown that finishes and records the calls in flight."""

import asyncio
import contextlib
import functools
import math
import os
import socket
import ssl
import sys
from collections.abc import AsyncIterator
from pathlib import Path
from types import FrameType
from typing import Any, cast

import uvicorn

from reachgate.api import Gateway
from reachgate.base.errors import Misuse
from reachgate.server.http.app import create_app
from reachgate.server.http.connections import BoundedConnection
from reachgate.server.http.state import AppState
from reachgate.server.process.relay import Relay, address
from reachgate.server.process.telemetry import Metrics
from reachgate.server.process.workers import WorkerContext, WorkerMetrics, supervised

KEEP_ALIVE_SECONDS = 75
"""The idle timeout. It is longer than that of clients and load balancers, so they close first."""
_GRACE_SECONDS = 5
_OPEN_FILES = 10_240


def listen(host: str, port: int) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        return socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        number = getattr(error, "errno", None) or 0
        cause = os.strerror(number) if number > 0 else "there is no such address"
        raise Misuse(f"Cannot listen on {host} port {port}: {cause}.") from None


def allow_many_files() -> None:
    """Raise the limit on open files. At the usual 1024, connections could use them all."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
        if 0 <= soft < wanted:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def tls_context(certificate: Path, key: Path | None) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key, password="")
    except ssl.SSLError as error:
        raise Misuse(
            f"{certificate} cannot be used for TLS ({error.reason or 'not PEM'}). It needs a PEM "
            "certificate and its private key, without a passphrase."
        ) from None
    return context


def url_of(listener: socket.socket, tls: ssl.SSLContext | None) -> str:
    host, port = listener.getsockname()[:2]
    return f"http{'s' if tls else ''}://{f'[{host}]' if ':' in host else host}:{port}"


class Server(uvicorn.Server):
    def __init__(
        self,
        state: AppState,
        listener: socket.socket,
        tls: ssl.SSLContext | None,
        worker: WorkerContext | None,
    ) -> None:
        source = state.pipeline.provider
        connection = functools.partial(
            BoundedConnection, lambda: source.project.policy.settings.server
        )
        relay = worker and functools.partial(
            Relay, shared_folder=worker.shared_folder, tls=tls is not None
        )
        config = uvicorn.Config(
            create_app(state, relay),
            http=cast(Any, connection),
            ws="none",
            lifespan="on",
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            ssl_context_factory=(lambda *_: tls) if tls else None,
        )
        super().__init__(config)
        self.app_state = state
        self._listener = listener
        self._worker = worker
        self.url = url_of(listener, tls)

    async def until_stopped(self) -> None:
        if self._worker is None:
            await self.serve([self._listener])
            return
        own = address(self._worker.shared_folder, os.getpid())
        own.unlink(missing_ok=True)  # An earlier worker may have had this id.
        with socket.socket(socket.AF_UNIX) as inner:
            inner.bind(str(own))
            stop = functools.partial(setattr, self, "should_exit", True)
            self.app_state.metrics.shown = WorkerMetrics(self._worker.shared_folder)
            with supervised(self._worker, stop):
                await self.serve([self._listener, inner])

    async def on_tick(self, counter: int) -> bool:
        """Save a worker's gauges. uvicorn calls this ten times a second."""
        if self._worker:
            self.app_state.metrics.store_gauges()
        return await super().on_tick(counter)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Begin the shutdown. The signal is not raised again, as the gateway must still close."""
        self.force_exit = self.should_exit
        self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self.app_state.stopping.set()
        self.server_state.lame_duck = True  # For a connection whose TLS handshake ends only later.
        policy = self.app_state.pipeline.provider.project.policy
        timeouts = [op.spec.timeout or 0 for op in policy.registry.operations.values()]
        longest = max([policy.settings.function_timeout, *timeouts])
        self.config.timeout_graceful_shutdown = math.ceil(longest) + _GRACE_SECONDS
        await super().shutdown(sockets)
        if self.force_exit:  # A second signal. A call that is cancelled records that it was.
            for task in self.server_state.tasks:
                task.cancel()
            await self.lifespan.shutdown()


@contextlib.asynccontextmanager
async def open_server(
    folder: Path,
    listener: socket.socket,
    tls: ssl.SSLContext | None = None,
    worker: WorkerContext | None = None,
    **options: Any,
) -> AsyncIterator[Server]:
    """Open a server and its gateway on the running loop. `options` are those of `Gateway.open`."""
    loop, metrics = asyncio.get_running_loop(), Metrics()
    async with Gateway.open(folder, loop=loop, observers=[metrics.observe], **options) as gateway:
        metrics.project_loads.set_function(lambda: gateway.pipeline.provider.error is None)
        state = AppState(gateway, metrics)
        with contextlib.closing(state.identities):
            yield Server(state, listener, tls, worker)
