"""A server as a child process, which never outlives the gateway."""

import asyncio
import collections
import contextlib
import os
import shutil
import signal
import socket
import subprocess
from collections.abc import AsyncIterator
from pathlib import Path
from typing import IO

from mcp.client.stdio import get_default_environment

from reachgate.adapters.base import tool_log
from reachgate.adapters.errors import Misconfigured
from reachgate.adapters.mcp.config import McpConfig
from reachgate.adapters.mcp.pipes import (
    MessageReader,
    MessageWriter,
    open_streams,
    read_line,
    read_pipe,
)
from reachgate.adapters.mcp.programs import inherited_variables, launch
from reachgate.adapters.processes import REAPER
from reachgate.adapters.threads import in_thread
from reachgate.base.credentials import is_credential
from reachgate.base.secrets import Secrets
from reachgate.base.text import N_, clip, quote

GRACE_SECONDS = 1
_MAX_STDERR_LINE = 64 * 1024
_SHORTEST_SECRET_LINE = 16


class ServerProcess:
    def __init__(self, name: str, config: McpConfig, folder: Path, secrets: Secrets) -> None:
        self.stderr_tail = collections.deque[str](maxlen=10)
        """The last lines that the server wrote to standard error, masked."""
        self._name, self._config, self._secrets = name, config, secrets
        self._project = folder
        for value in config.env.values():  # Standard error is masked by line, and a key has many.
            if "\n" in value:
                secrets.add(*(s for s in value.splitlines() if len(s) >= _SHORTEST_SECRET_LINE))
        for variable, value in inherited_variables().items() if config.inherit else ():
            # Both the name and the value must suggest it: PWD and XDG_SESSION_ID hold no secret.
            if is_credential(variable, "x") and is_credential("", value) and value[0] != os.sep:
                secrets.add(value)

    @contextlib.asynccontextmanager
    async def connect(self) -> AsyncIterator[tuple[MessageReader, MessageWriter]]:
        """Start the server. When `line` closes, the reaper ends it. Raises Misconfigured."""
        self.stderr_tail.clear()
        line, theirs = socket.socketpair()
        with line:
            with theirs:
                reaper = self._start(theirs)
            assert reaper.stdin and reaper.stdout and reaper.stderr
            ended = asyncio.ensure_future(in_thread(reaper.wait))
            errors = asyncio.ensure_future(self._read_errors(reaper.stderr))
            async with open_streams(reaper.stdout, reaper.stdin, is_server=False) as (
                reader,
                writer,
            ):
                try:
                    yield reader, writer
                finally:  # As the protocol asks: close its input, send SIGTERM, then kill it.
                    await writer.aclose()
                    await asyncio.wait([ended], timeout=GRACE_SECONDS)
                    with contextlib.suppress(OSError):
                        if reaper.returncode is None:
                            os.killpg(reaper.pid, signal.SIGTERM)
                            await asyncio.wait([ended], timeout=GRACE_SECONDS)
                            line.shutdown(socket.SHUT_WR)
                    await asyncio.wait([ended, errors], timeout=GRACE_SECONDS * 3)
                    errors.cancel()
            with contextlib.suppress(OSError):
                word, _, number = line.recv(64, socket.MSG_DONTWAIT).partition(b" ")
                if word == b"error":
                    raise self._cannot_start(os.strerror(int(number)))

    def _start(self, line: socket.socket) -> "subprocess.Popen[bytes]":
        folder, command, env = launch(self._project, self._name, self._config)
        environment = get_default_environment() | env
        program = str(folder / command[0]) if os.sep in command[0] else command[0]
        file = shutil.which(program, path=environment.get("PATH"))
        if file is None:
            raise self._cannot_start("there is no such program")
        try:
            if not self._config.cwd:
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            return subprocess.Popen(
                [*REAPER, str(line.fileno()), file, file, *command[1:]],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                cwd=folder,
                env=environment,
                pass_fds=[line.fileno()],
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise self._cannot_start(str(error)) from None

    def _cannot_start(self, cause: str) -> Misconfigured:
        program = quote(self._secrets.mask(self._config.command[0]))
        return Misconfigured(
            N_("its server %(program)s cannot be started: %(error)s.")
            % {"program": program, "error": cause}
        )

    async def _read_errors(self, pipe: IO[bytes]) -> None:
        reader, transport = await read_pipe(pipe, _MAX_STDERR_LINE)
        with contextlib.closing(transport):
            while True:
                line, whole = await read_line(reader)
                if not line:
                    return
                # Half a secret would get past the mask.
                text = line.decode(errors="replace").rstrip() if whole else "(a very long line)"
                if text:
                    self.stderr_tail.append(clip(self._secrets.mask(text), 2000))
                    tool_log.info("%s: %s", self._name, self.stderr_tail[-1])
