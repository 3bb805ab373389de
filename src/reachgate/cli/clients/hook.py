"""The `hook` commands, which govern a coding agent's own tools."""

import contextlib
import os
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from reachgate.base.variables import KEY_VARIABLE
from reachgate.cli import common

if TYPE_CHECKING:
    from reachgate.coding.hooks.options import HookOptions

_OPTIONS = (
    click.option("--agent", help="Whose policy applies. By default claude, codex or gemini."),
    click.option("--tool", help="The registered tool. By default claude_code, or else coding."),
    click.option("--url", help=f"Ask this server, with the key in {KEY_VARIABLE}."),
    click.option(
        "--ungoverned", multiple=True, metavar="PATTERN", help="Do not check these tools."
    ),
    click.option(
        "--timeout",
        type=click.FloatRange(0, 3600, min_open=True),
        default=20,
        show_default=True,
        help="Block after this many seconds.",
    ),
)


def _with_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


@click.group()
def hook() -> None:
    """Check a coding agent's own tool calls, from its hooks.

    Each command reads one event from standard input, then decides and records it. If the command
    itself fails, it exits with 2, which blocks the call. It never blocks the user's prompt.
    """


@hook.command("claude-code")
@_with_options
@click.option("--approve", is_flag=True, help="Skip Claude Code's prompt for what only reads.")
@click.option(
    "--install",
    "workspace",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="Set the hook up for the folder that Claude Code works in.",
)
@click.option("--owner", metavar="NAME", help="With --install: the tool's owner.")
def claude_code(workspace: Path | None, owner: str | None, **given: Any) -> None:
    """Answer one of Claude Code's events.

    --install writes the tool, a first policy and one folder's settings, with the other options as
    given. For all folders at once, use `reachgate protect`.

    \b
      reachgate -C ~/reach hook claude-code --install . --owner alice
    """
    from reachgate.coding.hooks.options import HookOptions

    if workspace:
        _install(workspace, owner, HookOptions(**given))
    else:
        _respond("claude-code", given)


@hook.command()
@_with_options
def codex(**given: Any) -> None:
    """Answer one of Codex's events."""
    _respond("codex", given)


@hook.command()
@_with_options
def gemini(**given: Any) -> None:
    """Answer one of Gemini CLI's events."""
    _respond("gemini", given)


def _respond(client: str, given: dict[str, Any]) -> None:
    from reachgate.coding.hooks.events import Origin
    from reachgate.coding.hooks.options import HookOptions
    from reachgate.coding.hooks.protocols import MAX_EVENT_BYTES, failure

    options, event = HookOptions(**given), b""

    def give_up() -> None:
        cause = f"The hook gave no answer in {options.timeout:g} seconds."
        status, text = failure(client, event, cause)
        try:
            os.write(2 if status else 1, text.encode())
        finally:
            os._exit(status)

    timer = threading.Timer(options.timeout, give_up)
    timer.daemon = True
    timer.start()
    try:
        event = sys.stdin.buffer.read(MAX_EVENT_BYTES + 1)
        from reachgate.coding.hooks.responder import Responder

        common.freeze_gc()
        responder = Responder(common.folder().resolve())
        with contextlib.redirect_stdout(sys.stderr), contextlib.closing(responder):
            origin = Origin(os.environ, os.getppid())
            status, text = responder.respond(client, options, event, origin)
    except BaseException as error:
        status, text = failure(client, event, f"The hook failed. {type(error).__name__}: {error}")
    finally:
        timer.cancel()
    click.echo(text, nl=False, err=bool(status))
    sys.exit(status)


def _install(workspace: Path, owner: str | None, options: "HookOptions") -> None:
    import dataclasses

    from reachgate.coding.hooks.entries import hook_settings
    from reachgate.coding.hooks.install import add_settings, write_project

    folder = common.folder().resolve()
    if not (owner or options.url):
        raise click.UsageError("--install needs --owner.")
    folder.mkdir(parents=True, exist_ok=True)
    if owner and not options.url:
        tool, agent = options.tool or "claude_code", options.agent or "claude"
        options = dataclasses.replace(options, tool=tool, agent=agent)
        for path in write_project(folder, workspace, tool, agent, owner):
            common.print_line(f"Wrote {path}.")
    settings = workspace / ".claude" / "settings.local.json"
    add_settings(settings, hook_settings("claude-code", folder, options))
    common.print_line(f"Added the hook to {settings}. It also turns off skills' inline commands.")
    if folder.is_relative_to(workspace):
        common.print_error(
            "The project is inside the workspace, so a search of the whole workspace will be "
            "refused. To avoid that, keep it elsewhere with -C."
        )


COMMANDS = [hook]
