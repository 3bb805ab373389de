"""The `console` command, and the server of `demo --serve`."""

import sys
from collections.abc import Awaitable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from reachgate.base.text import visible
from reachgate.base.units import parse_duration
from reachgate.cli import common

if TYPE_CHECKING:
    import socket


@click.command()
@click.option("--person", required=True, metavar="NAME", help="The person who signs in.")
@click.option(
    "--expires",
    default="15m",
    show_default=True,
    metavar="DURATION",
    help="How long the link is valid, up to 7d.",
)
@click.option(
    "--url", help="The server's address. By default settings.server.url, or 127.0.0.1:8000."
)
@common.json_option
def console(person: str, expires: str, url: str | None, as_json: bool) -> None:
    """Print a one-time link that signs a person in to the console.

    `reachgate serve` serves the console. To end the link or its session early, revoke the key that
    `reachgate key list` shows for it.

    \b
      reachgate console --person alice
    """
    from datetime import timedelta

    from reachgate.admin import keys

    try:
        life = timedelta(seconds=parse_duration(expires))
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--expires") from None
    if url and not url.startswith(("http://", "https://")):
        raise click.BadParameter("Write it like https://gate.example.", param_hint="--url")
    actor = common.actor()
    address = url or actor.policy.settings.server.url or "http://127.0.0.1:8000"
    key, link = keys.create_link(actor, person, life, address)
    if as_json:
        fields = {"link": link, "person": person, "key_id": key.id}
        common.print_json({**fields, "expires_at": key.created_at + life})
    else:
        click.echo(link)


def serve_demo(folder: Path, port: int, as_json: bool) -> None:
    """Serve the console's demo, a separate project that follows published revisions."""
    import asyncio

    from reachgate.demo import building, history
    from reachgate.server.process import serving

    with serving.listen("127.0.0.1", port) as listener:
        building.build(folder)
        is_new = history.build(folder / "console")
        if not as_json:
            click.secho(
                f"Agent-Reach demo, in {visible(str(folder / 'console'))}", bold=True, nl=False
            )
            click.echo("" if is_new else " (as you left it)")
            click.secho("A script made a day of real calls, with the clock set back.", dim=True)
        asyncio.run(_serve(folder / "console", listener, as_json))


async def _serve(folder: Path, listener: "socket.socket", as_json: bool) -> None:
    import asyncio
    import webbrowser
    from datetime import timedelta

    from reachgate.adapters.threads import in_thread
    from reachgate.admin import keys
    from reachgate.admin.actor import Actor
    from reachgate.demo import history
    from reachgate.server.process import serving

    common.freeze_gc()
    async with serving.open_server(folder, listener) as server:
        actor, life = Actor(server.app_state.deployment), timedelta(hours=1)
        _, link = await in_thread(keys.create_link, actor, history.ADMIN, life, server.url)
        jobs: list[Awaitable[object]] = [history.resume_approved(server.app_state.gateway)]
        if as_json:
            common.print_json({"folder": folder, "url": server.url, "link": link})
            sys.stdout.flush()
        else:
            click.echo(f"\nSign in as {history.ADMIN}. The link works once:\n\n  {link}\n")
            click.echo("Ctrl-C stops the server.")
            if sys.stdout.isatty() and _has_display():
                jobs.append(in_thread(webbrowser.open, link))
        tasks = [asyncio.ensure_future(job) for job in jobs]
        try:
            await server.until_stopped()
        finally:
            for task in tasks:
                task.cancel()


def _has_display() -> bool:
    """Whether there is a display. Without one, `webbrowser` starts a text browser over the link."""
    import os

    windows = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    return sys.platform in ("darwin", "win32") or bool(windows)


COMMANDS = [console]
