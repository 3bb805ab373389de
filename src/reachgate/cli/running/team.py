"""The `team` commands, which run agents on their models."""

import contextlib
import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from reachgate.base.text import clip, visible
from reachgate.cli import common

if TYPE_CHECKING:
    from reachgate.agents.tasks import Task
    from reachgate.agents.work import Progress, ProgressCallback

model_option = click.option(
    "--model", metavar="NAME", help="Run every agent on this model, such as gpt-4o-mini."
)


@click.group()
def team() -> None:
    """Run a team of agents, or one agent, on their models."""


@team.command()
@click.argument("name", metavar="TEAM")
@click.argument("words", metavar="[REQUEST]", required=False)
@common.request_option
@common.context_option
@common.user_option
@model_option
@click.option(
    "--mode",
    type=click.Choice(["sequential", "parallel", "router"], case_sensitive=False),
    help="Use this mode instead of the team's own.",
)
@common.json_option
def run(
    name: str,
    words: str | None,
    request: str | None,
    context: dict[str, Any],
    user: Any,
    model: str | None,
    mode: str | None,
    as_json: bool,
) -> None:
    """Run a team on a request. TEAM can also be one agent's id.

    Progress goes to standard error, and the output to standard output. For REQUEST, - reads
    standard input.

    \b
      reachgate team run ticket "Why does T-1042 happen?"
    """
    if words and request:
        raise click.UsageError("Give the request once: as REQUEST, or with --request.")
    request = common.text_or_stdin(words or request)
    # What a Python tool prints must not mix with the output.
    with contextlib.redirect_stdout(sys.stderr), common.open_gateway() as gateway:
        declared = gateway.project.policy.declarations
        options: dict[str, Any] = {"context": context, "user": user, "model": model}
        with showing_progress() as options["watch"]:
            if name in declared.agents and name not in declared.teams and not mode:
                task = gateway.run_agent(name, request, **options)
            else:
                task = gateway.run_team(name, request, mode=mode, **options)
    _finish(task, as_json)


@team.command()
@click.argument("run_id", metavar="RUN")
@common.json_option
def resume(run_id: str, as_json: bool) -> None:
    """Continue a run that waited for approval, or was interrupted.

    \b
      reachgate team resume run_19b74…
    """
    with (
        contextlib.redirect_stdout(sys.stderr),
        common.open_gateway() as gateway,
        showing_progress() as watch,
    ):
        task = gateway.resume_task(run_id, watch=watch)
    _finish(task, as_json)


@team.command()
@click.argument("run_id", metavar="RUN")
@click.option("--messages", is_flag=True, help="Print what passed between the agents, as JSON.")
@common.json_option
def show(run_id: str, messages: bool, as_json: bool) -> None:
    """Show the status of a run, and which agents took part.

    \b
      reachgate team show run_19b74… --messages
    """
    from reachgate.agents.messages import task_with_messages

    task, sent = task_with_messages(common.actor(), run_id)
    for message in sent if messages else ():
        common.print_json(message)
    if not messages:
        _finish(task, as_json)


@team.command()
def schema() -> None:
    """Print the JSON Schema of a message between agents.

    \b
      reachgate team schema > message.schema.json
    """
    from reachgate.agents.messages import SCHEMA

    common.print_json(SCHEMA, indent=2)


@contextlib.contextmanager
def showing_progress() -> Iterator["ProgressCallback"]:
    """Print one line for each event of a team's run, which suits both a terminal and a log."""
    started, roots = time.monotonic(), list[str]()

    def watch(progress: "Progress") -> None:
        outcome = progress.outcome
        if not roots:
            roots.append(progress.run_id)
        state = common.coloured(outcome.status if outcome else progress.status)
        what = f"{visible(outcome.operation)} {state}" if outcome else state
        clock = click.style(f"{time.monotonic() - started:5.1f}s", dim=True)
        line = f"{clock}  {progress.agent_id:18}  {what}  {clip(progress.message, 300)}"
        click.echo(line.rstrip(), err=True)

    try:
        yield watch
    except KeyboardInterrupt:
        for run_id in roots:
            click.echo(f"\nTo go on from here: reachgate team resume {run_id}", err=True)
        raise


def _finish(task: "Task", as_json: bool) -> None:
    if as_json:
        common.print_json(task.fields())
    else:
        with contextlib.redirect_stdout(sys.stderr):
            click.echo()
            common.print_table(("AGENT", "STATUS", "SECONDS", "TOKENS", "NOTE"), _rows(task))
            click.echo()
        if task.output is not None:
            common.print_line(task.output)
        elif task.status != "done":  # Show the output of the agents that did not fail.
            for step in (step for step in task.steps if step.output):
                common.print_line(f"## {step.agent_id}\n\n{step.output}\n")
        for line in _next_steps(task):
            click.echo(line, err=True)
    sys.exit(exit_status(task))


def exit_status(task: "Task") -> int:
    return {"done": common.EXIT_OK, "pending": common.EXIT_HELD}.get(
        task.status, common.EXIT_PROBLEM
    )


def _rows(task: "Task", depth: int = 0) -> Iterator[tuple[object, ...]]:
    spent = (f"{task.seconds:.1f}", f"{task.tokens:,}") if task.run_id else ("", "")
    yield "  " * depth + task.agent_id, task.status, *spent, task.message
    for step in task.steps:
        yield from _rows(step, depth + 1)


def _next_steps(task: "Task") -> Iterator[str]:
    for approval in task.approvals:
        yield f"To approve: reachgate approve {approval} --as NAME"
    if task.status in ("pending", "interrupted"):
        yield f"To go on: reachgate team resume {task.run_id}"
    else:
        yield f"To see it all: reachgate replay {task.run_id}"


COMMANDS = [team]
