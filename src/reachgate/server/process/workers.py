"""`serve --workers`: whole gateways, each a process, that answer on one socket.

Each worker has a line to its supervisor. It sends one byte when it is ready, and the end of the
line tells either of them that the other has gone.
"""

import asyncio
import contextlib
import itertools
import logging
import signal
import socket
import subprocess
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import prometheus_client as prometheus
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.registry import Collector

log = logging.getLogger("reachgate")

_PAUSE_SECONDS = 1
_METRICS_SECONDS = 2


class Post(NamedTuple):
    """What a worker is handed."""

    number: int
    listener: int
    line: int
    meeting: Path
    """A private folder, where the workers reach each other."""


class Supervisor:
    def __init__(self, command: Sequence[str], listener: socket.socket) -> None:
        """The fields of a `Post` are added to the command."""
        self._command = command
        self._listener = listener
        self._running: set[asyncio.subprocess.Process] = set()
        self._stopping = asyncio.Event()
        self._status = 0

    async def run(self, workers: int, announce: Callable[[], None]) -> int:
        """Until a signal. Returns the exit status, which is a worker's if it could not start."""
        loop = asyncio.get_running_loop()
        for number in signal.SIGTERM, signal.SIGINT:
            loop.add_signal_handler(number, self._stop)
        with tempfile.TemporaryDirectory(prefix="reachgate-") as meeting:
            async with asyncio.TaskGroup() as group:
                # The first goes alone, so that a project that does not load is told of once.
                for numbers in range(1), range(1, workers):
                    ready = [asyncio.Event() for _ in numbers]
                    for n, event in zip(numbers, ready, strict=True):
                        group.create_task(self._employ(n + 1, meeting, event))
                    await asyncio.gather(*(event.wait() for event in ready))
                if not self._stopping.is_set():
                    announce()
        return self._status

    def _stop(self) -> None:
        """Each signal is passed on, so that a second one cuts the calls off."""
        self._stopping.set()
        self._listener.close()
        for process in self._running:
            with contextlib.suppress(ProcessLookupError):
                process.terminate()

    async def _employ(self, number: int, meeting: str, ready: asyncio.Event) -> None:
        while not self._stopping.is_set():
            status = await self._work(number, meeting, ready)
            if self._stopping.is_set():
                break
            if not ready.is_set():
                self._status = max(status, 1)
                self._stop()
                break
            log.error("Worker %d ended with status %d. Another takes its place.", number, status)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._stopping.wait(), _PAUSE_SECONDS)
        ready.set()

    async def _work(self, number: int, meeting: str, ready: asyncio.Event) -> int:
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                handed = self._listener.fileno(), theirs.fileno()
                process = await asyncio.create_subprocess_exec(
                    *self._command,
                    *map(str, (number, *handed, meeting)),
                    pass_fds=handed,
                    stdin=subprocess.DEVNULL,
                    start_new_session=True,  # Or Ctrl-C would reach it twice.
                )
            self._running.add(process)
            if self._stopping.is_set():
                process.terminate()
            ours.setblocking(False)
            if await asyncio.get_running_loop().sock_recv(ours, 1):
                ready.set()
            status = await process.wait()
            self._running.discard(process)
            return status


def inherited(descriptor: int) -> socket.socket:
    """No tool's process must get it in turn."""
    found = socket.socket(fileno=descriptor)
    found.set_inheritable(False)
    return found


@contextlib.asynccontextmanager
async def on_duty(
    post: Post, metrics: prometheus.CollectorRegistry, stop: Callable[[], None]
) -> AsyncIterator[Collector]:
    """In a worker, which is told to `stop` if its supervisor dies. Gives all workers' metrics."""

    def offer(_: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        writer.write(prometheus.generate_latest(metrics))
        writer.close()

    def orphaned() -> None:
        loop.remove_reader(line)
        stop()

    loop = asyncio.get_running_loop()
    with inherited(post.line) as line:
        async with await asyncio.start_unix_server(offer, post.meeting / f"{post.number}.metrics"):
            loop.add_reader(line, orphaned)
            with contextlib.suppress(OSError):
                line.send(b".")
            try:
                yield _AllWorkers(post.meeting)
            finally:
                loop.remove_reader(line)


class _AllWorkers(Collector):
    """A scrape reaches any one worker. Each series has the label `worker`. It blocks."""

    def __init__(self, meeting: Path) -> None:
        self._meeting = meeting

    def collect(self) -> Iterator[prometheus.Metric]:
        families: dict[str, prometheus.Metric] = {}
        offered = (self._of(path) for path in sorted(self._meeting.glob("*.metrics")))
        for family in itertools.chain.from_iterable(offered):
            if families.setdefault(family.name, family) is not family:
                families[family.name].samples += family.samples
        return iter(families.values())

    def _of(self, path: Path) -> Iterator[prometheus.Metric]:
        """Nothing, from one that has died or hangs."""
        with contextlib.suppress(OSError, ValueError), socket.socket(socket.AF_UNIX) as peer:
            peer.settimeout(_METRICS_SECONDS)
            peer.connect(str(path))
            with peer.makefile(encoding="utf-8") as stream:
                text = stream.read()
            for family in text_string_to_metric_families(text):
                for sample in family.samples:
                    sample.labels["worker"] = path.stem
                yield family
