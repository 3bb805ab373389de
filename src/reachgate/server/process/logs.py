"""The server's log: one JSON object a line, with credentials masked. Logging never blocks."""

import contextlib
import json
import logging
import os
import queue
import threading
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from datetime import UTC, datetime
from logging.handlers import QueueHandler, QueueListener
from pathlib import Path
from typing import Any

from reachgate.base.secrets import Secrets
from reachgate.policy.personal.redaction import NO_REDACTION, Redaction
from reachgate.policy.personal.replace import Replacer

about_request: ContextVar[dict[str, Any] | None] = ContextVar("about_request", default=None)
"""The fields of the current HTTP request, which are added to each log line."""

MAX_QUEUED_LINES = 20_000
_BATCH_SECONDS = 0.1
_CLOSE_SECONDS = 2


class JsonFormatter(logging.Formatter):
    secrets = Secrets(Path())
    """The credentials to mask. The server sets the gateway's once that is open."""
    redaction: Callable[[], Redaction] = staticmethod(lambda: NO_REDACTION)
    """Gives the personal data to mask in a line's text, such as an MCP server's error output."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            **vars(record)["fields"],
        }
        masked, redact = self.secrets.mask(line), Replacer(self.redaction())
        masked |= {key: redact(masked[key]) for key in masked.keys() & {"message", "exception"}}
        text = json.dumps(masked, ensure_ascii=False)
        return text if text.isprintable() else json.dumps(masked)


class JsonLog(QueueHandler):
    """Queues records for a writer thread. While the queue is full, it drops and counts them."""

    def __init__(self, descriptor: int) -> None:
        self._records = queue.SimpleQueue[logging.LogRecord]()
        super().__init__(self._records)
        self.json = JsonFormatter()
        self._writer = _LogWriter(self._records, descriptor, self.json)
        self._writer.start()

    def emit(self, record: logging.LogRecord) -> None:
        if self._records.qsize() < MAX_QUEUED_LINES:
            super().emit(record)
        else:
            self._writer.dropped += 1

    def prepare(self, record: logging.LogRecord) -> logging.LogRecord:
        """Collect the fields that the writer thread could not read later."""
        try:
            message = record.getMessage().strip()
        except (TypeError, ValueError):  # The default would print the arguments, unmasked.
            message = str(record.msg)
        record.fields = fields = {"message": message, **(about_request.get() or {})}
        if record.exc_info:
            fields["exception"] = self.json.formatException(record.exc_info)
        return record

    def stop(self) -> None:
        """Write the queued lines, but give up if nobody reads them."""
        stopping = threading.Thread(target=self._writer.stop, daemon=True)
        stopping.start()
        stopping.join(_CLOSE_SECONDS)


class _LogWriter(QueueListener):
    """Writes to the descriptor itself: a blocked `sys.stderr` holds a lock that the exit needs."""

    def __init__(
        self, records: "queue.SimpleQueue[Any]", descriptor: int, formatter: JsonFormatter
    ) -> None:
        super().__init__(records)
        self._records, self._descriptor, self._formatter = records, descriptor, formatter
        self.dropped = 0

    def dequeue(self, block: bool) -> Any:
        if self._records.empty():  # Waking this thread for every line would slow each request.
            time.sleep(_BATCH_SECONDS)
        return self._records.get(block)

    def handle(self, record: logging.LogRecord) -> None:
        text = memoryview(f"{self._formatter.format(record)}\n".encode())
        with contextlib.suppress(OSError):
            while text:
                text = text[os.write(self._descriptor, text) :]
        if self.dropped:
            message = f"{self.dropped} lines were dropped: the log is not read fast enough."
            self.dropped, fields = 0, {"message": message}
            warning = {"name": "reachgate", "levelname": "WARNING", "fields": fields}
            self.handle(logging.makeLogRecord(warning))


@contextlib.contextmanager
def json_logging(level: str) -> Iterator[JsonFormatter]:
    """Log to standard error. Libraries log only warnings, as their other lines quote requests."""
    root, ours, handler = logging.getLogger(), logging.getLogger("reachgate"), JsonLog(2)
    ours.setLevel(level.upper())
    logging.captureWarnings(True)
    root.addHandler(handler)
    try:
        yield handler.json
    finally:
        ours.setLevel(logging.NOTSET)
        logging.captureWarnings(False)
        root.removeHandler(handler)
        handler.stop()
