"""The server's log: one JSON object a line, masked, and never in the way of a call."""

import contextlib
import json
import logging
import os
import threading
import time
import traceback
from collections import deque
from collections.abc import Iterator
from contextvars import ContextVar
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from reachgate.base.secrets import Secrets

about_request: ContextVar[dict[str, Any] | None] = ContextVar("about_request", default=None)
"""What is known so far of the HTTP request that is being answered. Each line has it."""

MOST_WAITING = 20_000
_PAUSE_SECONDS = 0.1
_LAST_WRITE_SECONDS = 2


class JsonLog(logging.Handler):
    """Lines are written by a thread, in batches. If nobody reads them, the newest are dropped."""

    def __init__(self, descriptor: int) -> None:
        super().__init__()
        self._descriptor = descriptor
        self.secrets = Secrets(Path())
        """The gateway's, once it is open."""
        self._waiting: deque[dict[str, Any]] = deque()
        self._dropped = 0
        self._ending = threading.Event()
        self._writer = threading.Thread(target=self._write_until_closed, daemon=True)
        self._writer.start()

    def emit(self, record: logging.LogRecord) -> None:
        if len(self._waiting) >= MOST_WAITING:
            self._dropped += 1
            return
        try:
            message = record.getMessage().strip()
        except (TypeError, ValueError):  # A tool's faulty log call must not fail its call.
            message = str(record.msg)
        line = {
            "time": record.created,
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": message,
            **(about_request.get() or {}),
        }
        if record.exc_info:
            line["exception"] = "".join(traceback.format_exception(*record.exc_info))
        self._waiting.append(line)

    def close(self) -> None:
        self._ending.set()
        self._writer.join(_LAST_WRITE_SECONDS)
        super().close()

    def _write_until_closed(self) -> None:
        ending = False
        while not ending:
            ending = self._ending.wait(_PAUSE_SECONDS)
            lines = [self._waiting.popleft() for _ in range(len(self._waiting))]
            dropped, self._dropped = self._dropped, 0
            if dropped:
                message = f"{dropped} lines were dropped: the log is not read fast enough."
                lines.append({"time": time.time(), "level": "warning", "message": message})
            text = memoryview("".join(map(self._as_text, lines)).encode())
            with contextlib.suppress(OSError):
                while text:  # Not through sys.stderr, whose lock would hold up the exit.
                    text = text[os.write(self._descriptor, text) :]

    def _as_text(self, line: dict[str, Any]) -> str:
        at = datetime.fromtimestamp(line["time"], UTC).isoformat(timespec="milliseconds")
        masked = self.secrets.mask({**line, "time": at})
        text = json.dumps(masked, ensure_ascii=False)
        return (text if text.isprintable() else json.dumps(masked)) + "\n"


@contextlib.contextmanager
def json_logging(level: str) -> Iterator[JsonLog]:
    """To standard error. Libraries add only their warnings: below that they quote requests."""
    root, ours, handler = logging.getLogger(), logging.getLogger("reachgate"), JsonLog(2)
    ours.setLevel(level.upper())
    logging.captureWarnings(True)
    root.addHandler(handler)
    try:
        yield handler
    finally:
        ours.setLevel(logging.NOTSET)
        logging.captureWarnings(False)
        root.removeHandler(handler)
        handler.close()
