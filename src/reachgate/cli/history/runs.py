"""The commands for runs: `runs` and `runs close`."""

from typing import Any

import click

from reachgate.base.text import clip, count
from reachgate.cli import common


@click.group(invoke_without_command=True)
@click.option("--agent", metavar="ID", help="Only this agent.")
@common.only_user_option
@common.only_context_option
@click.option(
    "--limit",
    type=common.LIMIT,
    default=50,
    show_default=True,
    help="Show only this many of the newest.",
)
@common.json_option
@click.pass_context
def runs(ctx: click.Context, /, agent: str | None, limit: int, as_json: bool, **only: Any) -> None:
    """List the latest runs, or close one."""
    from reachgate.base.values import to_json

    if ctx.invoked_subcommand:
        return
    found = common.governance().runs(agent, limit=limit, **only)[::-1]
    if as_json:
        common.print_json([run.fields() for run in found])
    elif found:
        common.print_table(
            ("OPENED", "RUN", "AGENT", "STATE", "USER", "CONTEXT", "LABELS", "REQUEST"),
            (
                (
                    *(common.format_time(run.opened_at), run.id, run.agent_id, run.state),
                    run.user.id if run.user else "",
                    clip(to_json(run.context), 40) if run.context else "",
                    *(", ".join(sorted(run.labels)), clip(" / ".join(run.request), 60)),
                )
                for run in found
            ),
        )
    else:
        click.echo("No run matches." if any(only.values()) else "There are no runs yet.")


@runs.command()
@click.argument("run_id", metavar="[RUN]", required=False)
@click.option("--agent", metavar="ID", help="Close this agent's standing runs instead.")
@click.option(
    "--as", "by", metavar="NAME", help="Your name. You must be the agent's owner or an admin."
)
@common.json_option
def close(run_id: str | None, agent: str | None, by: str | None, as_json: bool) -> None:
    """Close a run permanently.

    The agent's next standing run starts with no labels. So close a standing run only when the model
    no longer has what it read in that run.
    """
    if (run_id is None) == (agent is None):
        raise click.UsageError("Name a run, or an agent with --agent.")
    if run_id:
        common.governance().close_run(run_id, by=by)
    closed = [run_id] if run_id else common.governance().close_standing_runs(agent or "", by=by)
    if as_json:
        common.print_json({"closed": closed})
    else:
        click.echo(f"Closed {count(len(closed), 'run')}.")


COMMANDS = [runs]
