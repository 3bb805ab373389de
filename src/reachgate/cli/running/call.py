"""The `call` command, which makes one call as an agent."""

import sys
from typing import Any

import click

from reachgate.cli import common


@click.command()
@click.argument("agent")
@click.argument("operation")
@click.argument("arguments", metavar="[JSON]", required=False)
@click.option(
    "--run", "run_id", metavar="ID", help="Continue this run instead of starting a new one."
)
@common.request_option
@common.context_option
@common.user_option
@click.option(
    "--wait", metavar="DURATION", help="If the call is held, wait this long for an answer."
)
@common.json_option
def call(
    agent: str,
    operation: str,
    arguments: str | None,
    run_id: str | None,
    request: str | None,
    context: dict[str, Any],
    user: Any,
    wait: str | None,
    as_json: bool,
) -> None:
    """Make one call as an agent.

    The gateway decides the call, runs it if it is allowed, and records it. The result goes to
    standard output, and everything else to standard error. Write - in place of JSON to read
    standard input. With --run, --request adds the user's next message.

    \b
      reachgate call helper notes.read '{"path": "welcome.md"}'
    """
    import contextlib

    from reachgate.base.enums import Status
    from reachgate.base.errors import Misuse
    from reachgate.base.text import visible

    arguments = common.text_or_stdin(arguments)
    # What a Python tool prints must not mix with the result.
    with contextlib.redirect_stdout(sys.stderr), common.open_gateway() as gateway:
        if run_id is None:
            run = gateway.run(agent, request=request, context=context, user=user)
        else:
            run = gateway.resume(run_id)
            if run.agent_id != agent or context or user:
                raise Misuse(
                    f"That run is {run.agent_id}'s, and keeps the context and user it began with."
                )
            if request:
                run.add_request(request)
        outcome = run.call(operation, arguments, wait=wait)
    if as_json:
        common.print_json(outcome.fields())
    else:
        if isinstance(outcome.result, str):
            common.print_text(outcome.result)
        elif outcome.result is not None:
            common.print_json(outcome.result, indent=2)
        ids = [f"request {outcome.request_id}", f"run {outcome.run_id}"]
        ids += [f"approval {outcome.approval_id}"] if outcome.approval_id else []
        if outcome.message:
            click.echo(visible(outcome.message), err=True)
        click.echo(
            f"{common.coloured(outcome.status)} ({outcome.reason}): {', '.join(ids)}", err=True
        )
    statuses = {Status.DONE: common.EXIT_OK, Status.PENDING: common.EXIT_HELD}
    sys.exit(statuses.get(outcome.status, common.EXIT_PROBLEM))


COMMANDS = [call]
