"""The process that answers a project's hook events, so that no event waits for Python's imports.

The relay starts it in the hook's folder. It exits when it is idle, when the package or the
project's settings change, when its socket is deleted, and when an event takes far too long. The
next event starts another.
"""

import contextlib
import fcntl
import json
import os
import signal
import socket
import sys
import threading
import time
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING

import reachgate
from reachgate.base.variables import KEY_VARIABLE

if TYPE_CHECKING:
    from reachgate.coding.hooks.responder import Responder

IDLE_SECONDS = 30 * 60.0
_CHECK_SECONDS = 2.0
_READ_SECONDS = 10.0
_DRAIN_SECONDS = 3.0
_MAX_LOG_BYTES = 1 << 20


class Resident:
    def __init__(self, project: Path, listener: socket.socket, responder: "Responder") -> None:
        from reachgate.project import layout

        self._listener, self._responder = listener, responder
        ours = (m for name, m in list(sys.modules.items()) if name.startswith("reachgate."))
        code = layout.stamps(filter(None, (module.__file__ for module in ours)))
        self._is_code_edited = partial(layout.have_changed, code)
        """Checked between events. An upgrade also replaces the one file that each event checks."""
        watched = reachgate.__file__, project / layout.PROJECT_FILE, listener.getsockname()
        self._is_outdated = partial(layout.have_changed, layout.stamps(watched))
        self._last_event = time.monotonic()
        self._deadlines: dict[threading.Thread, float] = {}
        """For each event in flight, the time after which the process counts as stuck."""

    def serve(self, idle_seconds: float = IDLE_SECONDS) -> None:
        """Answer events until it is time to exit. The relay sends an unanswered one again."""
        self._listener.settimeout(min(_CHECK_SECONDS, idle_seconds))
        while self._is_useful(idle_seconds):
            try:
                connection, _ = self._listener.accept()
            except TimeoutError:
                if self._is_outdated() or self._is_code_edited():
                    return
                continue
            if self._is_outdated():
                connection.close()
                return
            self._last_event = time.monotonic()
            thread = threading.Thread(target=self._answer, args=(connection,), daemon=True)
            self._deadlines[thread] = self._last_event + 2 * _READ_SECONDS
            thread.start()

    def drain(self) -> bool:
        """Wait a little for the events in flight, and return whether all have ended."""
        deadline = time.monotonic() + _DRAIN_SECONDS
        for thread in list(self._deadlines):
            thread.join(max(0, deadline - time.monotonic()))
        return not self._deadlines

    def _is_useful(self, idle_seconds: float) -> bool:
        now, deadlines = time.monotonic(), list(self._deadlines.values())
        is_idle = not deadlines and now - self._last_event >= idle_seconds
        return not (is_idle or any(now > each for each in deadlines))

    def _answer(self, connection: socket.socket) -> None:
        try:
            with connection, contextlib.suppress(OSError):  # The relay may have given up.
                connection.settimeout(_READ_SECONDS)
                with connection.makefile("rb") as stream:
                    request = stream.read()
                status, text = self._respond(request)
                connection.sendall(f"{text}\0{status}".encode(errors="backslashreplace"))
        finally:
            del self._deadlines[threading.current_thread()]

    def _respond(self, request: bytes) -> tuple[int, str]:
        from reachgate.coding.hooks.events import Origin
        from reachgate.coding.hooks.options import HookOptions

        header, _, event = request.partition(b"\0\0")
        try:
            parent, *fields = os.fsdecode(header).split("\0")
            start = next(index for index, field in enumerate(fields) if "=" not in field)
            environment = dict(field.split("=", 1) for field in fields[:start])
            origin, (client, *words) = Origin(environment, int(parent)), fields[start:]
            options = HookOptions.from_words(words)
        except (ValueError, TypeError, StopIteration) as error:
            return 2, f"reachgate: The hook's command is not valid: {error}\n"
        self._deadlines[threading.current_thread()] = time.monotonic() + 2 * options.timeout
        return self._responder.respond(client, options, event, origin)


def main(name: str) -> None:
    project = Path.cwd().parent.parent
    os.umask(0o077)
    os.environ.pop(KEY_VARIABLE, None)  # Each event brings its own.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with Path(f"{name}.pid").open("a") as lock, socket.socket(socket.AF_UNIX) as listener:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return
        lock.truncate(0)
        json.dump([os.getpid(), metadata.version("reachgate"), time.time()], lock)
        lock.flush()
        if os.fstat(2).st_size > _MAX_LOG_BYTES:
            os.ftruncate(2, 0)
        address = Path(f"{name}.sock")
        address.unlink(missing_ok=True)
        listener.bind(str(address))
        listener.listen(128)  # Events wait here during the imports.

        from reachgate.coding.hooks.control import install_relay
        from reachgate.coding.hooks.responder import Responder

        install_relay(project)
        responder = Responder(project, prunes=True)
        resident = Resident(project, listener, responder)
        try:
            resident.serve()
        finally:
            listener.close()
            if not resident.drain():
                os._exit(0)  # Closing the gateway would wait for the event that is stuck.
            responder.close()


if __name__ == "__main__":
    main(sys.argv[1])
