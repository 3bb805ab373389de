"""The `serve` command, which runs the HTTP and MCP server."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from reachgate.cli import common

if TYPE_CHECKING:
    import socket
    import ssl

    from reachgate.server.process.workers import WorkerContext


_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8000,
    show_default=True,
    help="The port to listen on. 0 picks a free port.",
)
@click.option(
    "--workers",
    type=click.IntRange(1, 64),
    default=1,
    show_default=True,
    help="The number of server processes. Each uses about one core.",
)
@click.option("--worker", type=(int, int, int, Path), hidden=True)
@click.option("--tls-cert", type=_FILE, help="Serve HTTPS with this PEM certificate chain.")
@click.option("--tls-key", type=_FILE, help="Its private key, if that is in a file of its own.")
@click.option(
    "--log-level",
    type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
    default="info",
    show_default=True,
    help="At info, each request is logged.",
)
def serve(
    host: str,
    port: int,
    workers: int,
    worker: tuple[int, int, int, Path] | None,
    tls_cert: Path | None,
    tls_key: Path | None,
    log_level: str,
) -> None:
    """Serve the project over HTTP and MCP, to callers with a key.

    The log is JSON lines, on standard error. SIGTERM or Ctrl-C lets the calls in flight finish.

    \b
      reachgate key create --agent helper
      reachgate serve --port 8000
      reachgate serve --host 0.0.0.0 --workers 4 --tls-cert cert.pem
    """
    import asyncio

    from uvicorn.loops.auto import auto_loop_factory

    from reachgate.server.process import serving, telemetry
    from reachgate.server.process.workers import WorkerContext, inherited

    if tls_key and not tls_cert:
        raise click.UsageError("--tls-key needs --tls-cert.")
    if workers > 1 and sys.platform == "win32":
        raise click.UsageError("--workers needs Linux or macOS. Run one server on each port.")
    tls = serving.tls_context(tls_cert, tls_key) if tls_cert else None
    serving.allow_many_files()
    common.freeze_gc()
    context = worker and WorkerContext(*worker)
    with inherited(context.listener) if context else serving.listen(host, port) as listener:
        if workers > 1:
            options = {"--log-level": log_level, "--tls-cert": tls_cert, "--tls-key": tls_key}
            arguments = [f"{name}={value}" for name, value in options.items() if value]
            sys.exit(asyncio.run(_supervise(workers, arguments, listener, tls, log_level)))
        with (
            telemetry.exporting_spans(),
            asyncio.Runner(loop_factory=auto_loop_factory()) as runner,
        ):
            runner.run(_serve(common.folder(), listener, tls, log_level, context))


async def _serve(
    folder: Path,
    listener: "socket.socket",
    tls: "ssl.SSLContext | None",
    level: str,
    context: "WorkerContext | None",
) -> None:
    import logging

    from reachgate.server.process import logs, serving

    with logs.json_logging(level) as formatter:
        async with serving.open_server(folder, listener, tls, context) as server:
            pipeline = server.app_state.pipeline
            formatter.secrets = pipeline.secrets
            formatter.redaction = lambda: pipeline.provider.project.policy.widest_redaction
            if not context:
                _announce(listener, tls)
            await server.until_stopped()
        logging.getLogger("reachgate").info("Stopped. Every call is recorded.")


async def _supervise(
    workers: int,
    options: list[str],
    listener: "socket.socket",
    tls: "ssl.SSLContext | None",
    level: str,
) -> int:
    from reachgate.server.process import logs
    from reachgate.server.process.workers import Supervisor

    # Without -P, a file in this folder, which an agent may have written, could shadow a library.
    program = [sys.executable, "-P", "-m", "reachgate", "-C", str(common.folder())]
    with logs.json_logging(level):
        supervisor = Supervisor([*program, "serve", *options, "--worker"], listener)
        return await supervisor.run(workers, lambda: _announce(listener, tls))


def _announce(listener: "socket.socket", tls: "ssl.SSLContext | None") -> None:
    import ipaddress
    import logging

    from reachgate.server.process.serving import url_of

    if not tls and not ipaddress.ip_address(listener.getsockname()[0]).is_loopback:
        log = logging.getLogger("reachgate")
        log.warning("Keys cross the network unencrypted, unless a proxy adds TLS.")
    url = url_of(listener, tls)
    click.echo(f"Serving on {url} with the API described at {url}/docs")


COMMANDS = [serve]
