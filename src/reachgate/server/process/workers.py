"""`serve --workers`: several gateway processes that accept connections on one socket.

Each worker has a control socket to its supervisor, and sends one byte on it when it is ready.
When that socket closes, either side knows that the other has exited.
"""

import asyncio
import contextlib
import logging
import os
import signal
import socket
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import prometheus_client as prometheus
from prometheus_client import multiprocess
from prometheus_client.registry import Collector

log = logging.getLogger("reachgate")

_RESTART_SECONDS = 1


class WorkerContext(NamedTuple):
    """The values that the supervisor passes to a worker on its command line."""

    number: int
    listener: int
    control: int
    shared_folder: Path
    """A private folder for the workers' sockets and metrics."""


class Supervisor:
    def __init__(self, command: Sequence[str], listener: socket.socket) -> None:
        """`command` starts a worker. The fields of a `WorkerContext` are appended to it."""
        self._command = command
        self._listener = listener
        self._running: set[asyncio.subprocess.Process] = set()
        self._stopping = asyncio.Event()
        self._status = 0

    async def run(self, workers: int, announce: Callable[[], None]) -> int:
        """Run the workers until a signal. Returns 0, or the status of one that failed to start."""
        loop = asyncio.get_running_loop()
        for number in signal.SIGTERM, signal.SIGINT:
            loop.add_signal_handler(number, self._stop)
        with tempfile.TemporaryDirectory(prefix="reachgate-") as shared_folder:
            async with asyncio.TaskGroup() as group:
                # The first starts alone, so that an error in the project is reported once.
                for numbers in range(1), range(1, workers):
                    ready = [asyncio.Event() for _ in numbers]
                    for n, event in zip(numbers, ready, strict=True):
                        group.create_task(self._keep_running(n + 1, shared_folder, event))
                    await asyncio.gather(*(event.wait() for event in ready))
                if not self._stopping.is_set():
                    announce()
        return self._status

    def _stop(self) -> None:
        """Forward a stop signal to the workers. A second signal makes them cancel their calls."""
        self._stopping.set()
        self._listener.close()
        for process in self._running:
            with contextlib.suppress(ProcessLookupError):
                process.terminate()

    async def _keep_running(self, number: int, shared_folder: str, ready: asyncio.Event) -> None:
        while not self._stopping.is_set():
            status = await self._run_once(number, shared_folder, ready)
            if self._stopping.is_set():
                break
            if not ready.is_set():
                self._status = max(status, 1)
                self._stop()
                break
            log.error("Worker %d ended with status %d. Another takes its place.", number, status)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._stopping.wait(), _RESTART_SECONDS)
        ready.set()

    async def _run_once(self, number: int, shared_folder: str, ready: asyncio.Event) -> int:
        (metrics := Path(shared_folder, str(number))).mkdir(exist_ok=True)
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                descriptors = self._listener.fileno(), theirs.fileno()
                process = await asyncio.create_subprocess_exec(
                    *self._command,
                    *map(str, (number, *descriptors, shared_folder)),
                    pass_fds=descriptors,
                    env={**os.environ, "PROMETHEUS_MULTIPROC_DIR": str(metrics)},
                    stdin=subprocess.DEVNULL,
                    start_new_session=True,  # Or Ctrl-C would reach it twice.
                )
            self._running.add(process)
            (draft := metrics / "pid.new").write_text(str(process.pid))
            draft.replace(metrics / "pid")
            if self._stopping.is_set():
                process.terminate()
            ours.setblocking(False)
            if await asyncio.get_running_loop().sock_recv(ours, 1):
                ready.set()
            status = await process.wait()
            self._running.discard(process)
            multiprocess.mark_process_dead(process.pid, str(metrics))
            return status


def inherited(descriptor: int) -> socket.socket:
    """The socket for an inherited descriptor. Tools' processes do not inherit it."""
    found = socket.socket(fileno=descriptor)
    found.set_inheritable(False)
    return found


@contextlib.contextmanager
def supervised(worker: WorkerContext, stop: Callable[[], None]) -> Iterator[None]:
    """Tell the supervisor that this worker is ready, and call `stop` if the supervisor exits."""

    def on_supervisor_exit() -> None:
        loop.remove_reader(control)
        stop()

    loop = asyncio.get_running_loop()
    with inherited(worker.control) as control:
        loop.add_reader(control, on_supervisor_exit)
        with contextlib.suppress(OSError):
            control.send(b".")
        try:
            yield
        finally:
            loop.remove_reader(control)


class WorkerMetrics(Collector):
    """The metrics of all workers, each series with the label `worker`.

    Each worker writes its values to a folder of its own, in prometheus_client's multiprocess mode.
    """

    def __init__(self, shared_folder: Path) -> None:
        self._shared_folder = shared_folder

    def collect(self) -> Iterator[prometheus.Metric]:
        families: dict[str, prometheus.Metric] = {}
        for pid_file in sorted(self._shared_folder.glob("*/pid")):
            process = prometheus.ProcessCollector(pid=pid_file.read_text, registry=None)
            shared = multiprocess.MultiProcessCollector(None, str(pid_file.parent)).collect()
            # A Python tool that uses prometheus_client writes there too.
            ours = (family for family in shared if family.name.startswith("reachgate_"))
            for family in (*process.collect(), *ours):
                for sample in family.samples:
                    sample.labels["worker"] = pid_file.parent.name
                if families.setdefault(family.name, family) is not family:
                    families[family.name].samples += family.samples
        return iter(families.values())
