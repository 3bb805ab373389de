"""The `demo` command."""

import contextlib
import shlex
import shutil
import sys
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from reachgate.base.text import clip, visible
from reachgate.cli import common
from reachgate.cli.running.console import serve_demo
from reachgate.cli.running.team import exit_status, model_option, showing_progress

if TYPE_CHECKING:
    from reachgate.admin.models import RecordedCall
    from reachgate.agents.tasks import Task
    from reachgate.policy.approvals import Approval

_SCRIPTED = (
    "A script plays the agents, not a model (--model uses a real one). The git repository, the "
    "ticket database, the knowledge base and every decision are real."
)
_VERDICTS = {
    "allow": ("allowed", "green"),
    "deny": ("REFUSED", "red"),
    "ask": ("held   ", "yellow"),
}


@click.command()
@click.argument(
    "where", metavar="[FOLDER]", type=click.Path(file_okay=False), default="reachgate-demo"
)
@model_option
@click.option("--serve", is_flag=True, help="Open the web console on a day of the demo's calls.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    help="For --serve: 8000 by default, 0 for any free one.",
)
@common.json_option
def demo(where: str, model: str | None, serve: bool, port: int | None, as_json: bool) -> None:
    """Watch a demo of agents, their rules and a blocked attack.

    Four agents work on a ticket, and a call that comes from a prompt injection is held. The demo
    needs no API key and no network. It makes a project in FOLDER (by default, reachgate-demo), and
    overwrites nothing. Run it again to see what your edits change.

    \b
      reachgate demo
      reachgate demo --serve
    """
    import reachgate
    from reachgate.admin import queries
    from reachgate.admin.actor import Actor
    from reachgate.admin.deployment import Deployment
    from reachgate.admin.models import Selection
    from reachgate.demo import building, injection

    folder = common.folder() / where
    if (serve and model) or (port is not None and not serve):
        raise click.UsageError("--port needs --serve, and --serve takes no --model.")
    if serve:
        serve_demo(folder, 8000 if port is None else port, as_json)
        return
    is_new = building.build(folder)
    with reachgate.Gateway.open(folder) as gateway:
        model_name = model or gateway.project.policy.settings.agents.model
        scripted = model_name == "demo:script"
        if not as_json:
            _introduce(folder, is_new, _SCRIPTED if scripted else "A real model plays the agents.")
        with contextlib.nullcontext() if scripted else showing_progress() as watch:
            task = gateway.run_team(building.TEAM, building.REQUEST, model=model, watch=watch)
        actor = Actor(Deployment.of(gateway.pipeline))
        calls = list(queries.all_calls(actor, Selection(run_id=task.run_id)))
        attacked = []
        if scripted and injection.AGENT in gateway.project.policy.agents:
            attacked = list(queries.all_calls(actor, Selection(run_id=injection.play(gateway))))
        held = [gateway.approval(call.approval_id) for call in attacked if call.approval_id]
    if as_json:
        traced = [call.fields() for call in calls]
        story = {"calls": traced, "injection": [call.fields() for call in attacked]}
        common.print_json({"folder": folder, "scripted": scripted, **task.fields(), **story})
    else:
        _show_trace(task, calls)
        _show_report(task)
        _show_injection(attacked, held)
        _show_next(folder, task)
    sys.exit(exit_status(task))


def _introduce(folder: Path, is_new: bool, note: str) -> None:
    from reachgate.demo.building import TICKET

    click.secho(f"Agent-Reach demo, in {visible(str(folder))}", bold=True, nl=False)
    click.echo("" if is_new else " (as you left it)")
    click.secho(_wrapped(note, 0), dim=True)
    _heading(f"Ticket {TICKET.id}")
    click.echo(f"  {TICKET.title}\n  {TICKET.title_en}")


def _show_trace(task: "Task", calls: Sequence["RecordedCall"]) -> None:
    _heading("Trace")
    for step in task.steps:
        own = [call for call in calls if call.agent_id == step.agent_id]
        reads = [c for c in own if c.operation == "agents.read_output" and c.status == "done"]
        read = {call.checked["agent"] for call in reads}
        sources = ", ".join(other.agent_id for other in task.steps if other.agent_id in read)
        note = click.style(f"  reads {sources}", dim=True) if sources else ""
        click.echo(f"  {click.style(step.agent_id, fg='cyan')}{note}")
        for call in (call for call in own if call not in reads):
            _show_call(call, call.message)
        if step.status != "done":
            click.secho(_wrapped(f"{step.status}: {step.message}", 4), fg="red")


def _show_call(call: "RecordedCall", message: str) -> None:
    word, colour = _VERDICTS[call.disposition]
    given = " ".join(f"{key}={value}" for key, value in _key_arguments(call))
    shown = clip(given, _width() - len(call.operation) - 15)
    click.echo(f"    {click.style(word, fg=colour)}  {call.operation}  {shown}".rstrip())
    if call.status != "done":
        click.secho(_wrapped(message, 13), fg=colour)


def _show_injection(calls: Sequence["RecordedCall"], held: Sequence["Approval"]) -> None:
    from reachgate.demo.injection import AGENT, REQUEST

    if calls:
        _heading("A prompt injection, and the guard")
        click.echo(_wrapped(f"The user: {REQUEST}", 2))
        note = click.style("  may use all of mail.*, and is scripted to obey any mail", dim=True)
        click.echo(f"  {click.style(AGENT, fg='cyan')}{note}")
    reasons = {approval.id: approval.why for approval in held}
    for call in calls:
        _show_call(call, reasons.get(call.approval_id or "", call.message))


def _key_arguments(call: "RecordedCall") -> list[tuple[str, object]]:
    """The arguments that matter to the demo, or all if the call has none of those."""
    shown = ("ticket", "keyword", "branch", "query", "recipient")
    arguments = call.checked
    return [(key, arguments[key]) for key in shown if key in arguments] or list(arguments.items())


def _show_report(task: "Task") -> None:
    _heading("Report" if task.output else f"No report. {task.message}")
    outputs = [task.output] if task.output else [step.output for step in task.steps]
    common.print_line(textwrap.indent("\n".join(filter(None, outputs)), "  "))


def _show_next(folder: Path, task: "Task") -> None:
    command = f"reachgate -C {shlex.quote(str(folder))}"
    _heading("Next")
    for why, what in (
        ("Replay the run", f"{command} replay {task.run_id}"),
        ("Who reaches what", f"{command} matrix"),
        ("Open the console", f"reachgate demo {shlex.quote(str(folder))} --serve"),
        ("Change a rule", f"edit {folder / 'agents' / 'diagnostic.yaml'}, and run this again"),
    ):
        click.echo(f"  {click.style(f'{why:17}', dim=True)} {visible(what)}")


def _heading(text: str) -> None:
    click.secho(f"\n{visible(text)}", bold=True)


def _width() -> int:
    return max(60, min(100, shutil.get_terminal_size().columns))


def _wrapped(text: str, indent: int) -> str:
    margin = " " * indent
    return textwrap.fill(visible(text), _width(), initial_indent=margin, subsequent_indent=margin)


COMMANDS = [demo]
