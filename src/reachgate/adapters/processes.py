"""Run a program with no shell, keep a bounded part of its output, and kill what it leaves."""

import asyncio
import contextlib
import os
import selectors
import signal
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from reachgate.adapters.errors import Interrupted, Misconfigured
from reachgate.adapters.threads import in_thread

REAPER = [sys.executable, "-I", "-S", str(Path(__file__).with_name("reaper.py"))]
_GRACE_SECONDS = 5
_CHUNK = 1 << 16


@dataclass
class Output:
    """The start and the end of a stream. What lies between them is only counted."""

    head_limit: int
    tail_limit: int = 0
    head: bytearray = field(default_factory=bytearray)
    tail: bytearray = field(default_factory=bytearray)
    cut: int = 0

    def add(self, data: bytes) -> None:
        remaining = self.head_limit - len(self.head)
        self.head += data[:remaining]
        self.tail += data[remaining:]
        excess = max(0, len(self.tail) - self.tail_limit)
        del self.tail[:excess]
        self.cut += excess


@dataclass
class Process:
    file: str
    """The file to execute. `argv[0]` is only the name that the program sees."""
    argv: Sequence[str]
    folder: Path
    environment: Mapping[str, str]
    stdout: Output
    stderr: Output
    stdin: bytes = b""
    stop_when_full: bool = False
    """Whether to stop the program when its output passes the limit. Only for read-only ones."""

    async def run(self) -> int:
        """Return the exit code, negative for a signal. A cancel waits for the processes to end."""
        ours, theirs = socket.socketpair()
        running = asyncio.ensure_future(in_thread(self._run, ours, theirs))
        try:
            return await asyncio.shield(running)
        except asyncio.CancelledError:
            with contextlib.suppress(OSError):
                ours.shutdown(socket.SHUT_WR)
            running.add_done_callback(lambda done: done.cancelled() or done.exception())
            await asyncio.wait([running], timeout=_GRACE_SECONDS)
            raise

    def _run(self, ours: socket.socket, theirs: socket.socket) -> int:
        with ours:
            with theirs:
                reaper = self._start(theirs)
            with reaper:
                try:
                    answer = self._exchange(reaper, ours)
                finally:  # The reaper is not yet waited for, so its group id is not reused.
                    with contextlib.suppress(ProcessLookupError, PermissionError):
                        os.killpg(reaper.pid, signal.SIGKILL)
        match answer.split():
            case [b"exit", code]:
                return int(code)
            case [b"error", number]:
                raise Misconfigured(f"{self.argv[0]} cannot be run: {os.strerror(int(number))}.")
        if self.stop_when_full and self.stdout.cut:
            return 0
        raise Interrupted(f"{self.argv[0]} was killed")

    def _start(self, control: socket.socket) -> "subprocess.Popen[bytes]":
        try:
            return subprocess.Popen(
                [*REAPER, str(control.fileno()), self.file, *self.argv],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                cwd=self.folder,
                env=self.environment,
                pass_fds=[control.fileno()],
                start_new_session=True,
            )
        except OSError as error:
            where = f" in {self.folder.name}" if error.filename == self.folder else ""
            raise Misconfigured(f"{self.argv[0]} cannot be run{where}: {error.strerror}.") from None

    def _exchange(self, reaper: "subprocess.Popen[bytes]", control: socket.socket) -> bytes:
        """Feed and read the program until the reaper has gone, and return the reaper's answer."""
        assert reaper.stdin and reaper.stdout and reaper.stderr
        answer, unsent = Output(64), memoryview(self.stdin)
        os.set_blocking(reaper.stdin.fileno(), False)
        with selectors.DefaultSelector() as streams:
            streams.register(reaper.stdin, selectors.EVENT_WRITE)
            streams.register(reaper.stdout, selectors.EVENT_READ, self.stdout)
            streams.register(reaper.stderr, selectors.EVENT_READ, self.stderr)
            streams.register(control, selectors.EVENT_READ, answer)
            # Afterwards only what is already in the pipes is read: an orphan may keep them open.
            while ready := streams.select(None if control in streams.get_map() else 0):
                for key, _ in ready:
                    if key.data is None:
                        if not (unsent := _send(key.fd, unsent)):
                            streams.unregister(reaper.stdin)
                            reaper.stdin.close()
                    elif data := os.read(key.fd, _CHUNK):
                        key.data.add(data)
                    else:
                        streams.unregister(key.fileobj)
                        if key.data is answer:
                            with contextlib.suppress(ProcessLookupError, PermissionError):
                                os.killpg(reaper.pid, signal.SIGKILL)
                if self.stop_when_full and self.stdout.cut:
                    with contextlib.suppress(OSError):
                        control.shutdown(socket.SHUT_WR)
        return bytes(answer.head)


def _send(pipe: int, data: memoryview) -> memoryview:
    """Write to a pipe without blocking, and return the data that is still unsent."""
    try:
        return data[os.write(pipe, data[:_CHUNK]) :]
    except BlockingIOError:
        return data
    except BrokenPipeError:
        return data[:0]
