"""The `replay` command, which shows a run as it happened."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from reachgate.base.text import count, visible
from reachgate.cli import common, remote

if TYPE_CHECKING:
    from reachgate.admin.models import StoredRun
    from reachgate.audit.timeline import Step

_MAX_VALUE_LENGTH = 600


@click.command()
@click.argument("run")
@click.option("--step", "stepping", is_flag=True, help="Wait for Enter after each step.")
@click.option(
    "--full", is_flag=True, help=f"Print values longer than {_MAX_VALUE_LENGTH} characters whole."
)
@click.option(
    "--html",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Write one page that needs no other file.",
)
@remote.url_option
@common.json_option
def replay(run: str, stepping: bool, full: bool, html: Path | None, as_json: bool) -> None:
    """Show a run as it happened, across its agents. No tool runs.

    RUN is the id of a run, of one of its child runs, or of any call in them.

    \b
      reachgate replay run_19b7d2c41e0a5f3c9d8e7b6a1 --html incident.html
    """
    from reachgate.admin import queries

    if stepping + as_json + bool(html) > 1:
        raise click.UsageError("Choose one of --step, --json and --html.")
    root = remote.admin(queries.root_run, run)
    if html:
        lines = remote.admin(queries.replay_html, root)
        with open(html, "w", encoding="utf-8", opener=_open_owner_only) as page:
            page.writelines(lines)
        common.print_line(f"Wrote {html}. It holds the run's arguments and results.")
    elif as_json:
        steps = [step.fields() for step in remote.admin(queries.replay, root)]
        common.print_json({"run": root.fields(), "steps": steps})
    else:
        common.print_line(f"Run {root.id} of {root.agent_id}, {common.format_time(root.opened_at)}")
        for step in remote.admin(queries.replay, root):
            _print_step(step, root, full)
            if stepping and not _wait_for_enter():
                break


def _open_owner_only(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _wait_for_enter() -> bool:
    click.secho("Enter for the next step, q to stop: ", dim=True, nl=False, err=True)
    answer = sys.stdin.readline()
    return bool(answer) and answer.strip().lower() != "q"


def _print_step(step: "Step", root: "StoredRun", full: bool) -> None:
    from reachgate.audit.timeline import format_value

    offset, margin = f"+{(step.at - root.opened_at).total_seconds():.3f}s", "  " * step.depth
    title = click.style(visible(step.title), bold=True)
    status = f"  {common.coloured(step.status)}" if step.status else ""
    request = f"  {step.request_id}" if step.call else ""
    click.echo(f"\n{offset:>9}  {margin}{visible(step.agent_id)}: {title}{status}{request}")
    for label, value in step.parts:
        text = format_value(value)
        if len(text) > _MAX_VALUE_LENGTH and not full:
            text = f"{text[:_MAX_VALUE_LENGTH]}… ({count(len(text), 'character')}; see --full)"
        # Every line is indented, so that no text can look like a step of its own.
        start = f"{'':13}{margin}{visible(label):12} "
        common.print_line(start + text.replace("\n", "\n" + " " * len(start)))


COMMANDS = [replay]
