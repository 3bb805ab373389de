"""The `hook` commands, which govern another program's own tools."""

import contextlib
import json
import os
import shlex
import sys
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from reachgate.cli import common
from reachgate.cli.remote import KEY_VARIABLE

if TYPE_CHECKING:
    from reachgate.gateway.run import Run

BLOCK = 2
"""The exit status that blocks a call. Claude Code runs the tool after any other."""
MAX_EVENT_BYTES = 64 * 1024 * 1024


@click.group()
def hook() -> None:
    """Govern another program's own tools, from its hooks."""


@hook.command("claude-code")
@click.option("--agent", default="claude", show_default=True, help="Whose policy applies.")
@click.option("--tool", default="claude_code", show_default=True, help="The registered tool.")
@click.option("--url", help=f"Ask this server, with the key in {KEY_VARIABLE}.")
@click.option("--approve", is_flag=True, help="Skip Claude Code's prompt for what is allowed.")
@click.option("--ungoverned", multiple=True, metavar="PATTERN", help="Let these tools pass.")
@click.option(
    "--timeout",
    type=click.FloatRange(0, 3600, min_open=True),
    default=20,
    show_default=True,
    help="Block after this many seconds.",
)
@click.option(
    "--install",
    "workspace",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="Set the hook up for the folder that Claude Code works in.",
)
@click.option("--owner", metavar="NAME", help="With --install: who answers for the tool.")
def claude_code(workspace: Path | None, owner: str | None, **options: Any) -> None:
    """Decide and record one of Claude Code's tool calls, read from standard input.

    On any failure of its own it exits with 2, which blocks the call. --install writes the tool, a
    first policy and Claude Code's settings, with the other options as given.

    \b
      reachgate -C ~/reach hook claude-code --install . --owner alice
    """
    if workspace:
        _install(workspace, owner, options)
        return
    with _blocking_on_failure(options.pop("timeout")), contextlib.redirect_stdout(sys.stderr):
        answer = _answer(**options)
        text = json.dumps({"hookSpecificOutput": answer}) if answer else ""
    click.echo(text, nl=bool(text))


@contextlib.contextmanager
def _blocking_on_failure(seconds: float) -> Iterator[None]:
    def give_up() -> None:
        try:
            os.write(2, f"reachgate: The hook gave no answer in {seconds:g} seconds.\n".encode())
        finally:
            os._exit(BLOCK)

    timer = threading.Timer(seconds, give_up)
    timer.daemon = True
    timer.start()
    try:
        yield
    except BaseException as error:  # A module of the project can even call sys.exit(0).
        common.print_error(f"The hook failed. {type(error).__name__}: {error}")
        sys.exit(BLOCK)
    finally:
        timer.cancel()


def _answer(
    agent: str, tool: str, url: str | None, approve: bool, ungoverned: Sequence[str]
) -> dict[str, Any]:
    from reachgate import Gateway, Misuse
    from reachgate.integrations.claude_code import Hook, make_hook_folder

    text = sys.stdin.buffer.read(MAX_EVENT_BYTES + 1)
    if len(text) > MAX_EVENT_BYTES:
        raise Misuse(f"An event has at most {MAX_EVENT_BYTES >> 20} MiB.")
    event = json.loads(text)
    if not isinstance(event, dict):
        raise Misuse("An event is a JSON object.")
    if url and not os.environ.get(KEY_VARIABLE):
        raise Misuse(f"--url needs a key in {KEY_VARIABLE}.")

    def open_run(run_id: str | None) -> "Run":
        return gateway.resume(run_id) if run_id else gateway.run(agent)

    with (
        Gateway.connect(url, os.environ[KEY_VARIABLE]) if url else common.open_gateway() as gateway
    ):
        state = make_hook_folder(common.folder())
        return Hook(open_run, state, agent, tool, approve, ungoverned).answer(event)


def _install(workspace: Path, owner: str | None, options: dict[str, Any]) -> None:
    from reachgate.integrations.claude_code_setup import add_hooks, write_project

    folder = common.folder().resolve()
    if not (owner or options["url"]):
        raise click.UsageError("--install needs --owner.")
    folder.mkdir(parents=True, exist_ok=True)
    if owner and not options["url"]:
        for path in write_project(folder, workspace, options["tool"], options["agent"], owner):
            common.print_line(f"Wrote {path}.")
    # Without -P, a file that the agent writes in its workspace could stand in for a module.
    words = [sys.executable, "-P", "-m", "reachgate", "-C", str(folder), "hook", "claude-code"]
    words += [
        f"--{name}={options[name]}" for name in ("agent", "tool", "timeout", "url") if options[name]
    ]
    words += ["--approve"] * options["approve"]
    words += [f"--ungoverned={pattern}" for pattern in options["ungoverned"]]
    settings = workspace / ".claude" / "settings.local.json"
    add_hooks(settings, shlex.join(words), options["timeout"])
    common.print_line(f"Added the hook to {settings}.")
    if folder.is_relative_to(workspace):
        common.print_error(
            "The project lies in the workspace, so a search of the whole workspace will be "
            "refused. To avoid that, keep it elsewhere with -C."
        )


COMMANDS = {"Run": [hook]}
