"""The commands for suspensions: `suspend` and `resume`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from reachgate.cli import common

if TYPE_CHECKING:
    from reachgate.policy.facts import Scope


def _target_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        common.json_option,
        click.option(
            "--as", "by", metavar="NAME", help="Your name. You must be its owner or an admin."
        ),
        click.option("--all", "everything", is_flag=True, help="All agents."),
        click.option("--run", metavar="ID", help="A run, with its child runs."),
        click.option("--operation", metavar="NAME", help="Only this operation."),
        click.option("--agent", metavar="ID", help="Only this agent."),
        click.argument("name", metavar="[AGENT|OPERATION|RUN]", required=False),
    ):
        command = option(command)
    return command


def _target(name: str | None, **options: Any) -> tuple["Scope", str] | None:
    """The scope and name to suspend. Only an operation has a dot, and a run's id starts `run_`."""
    named: list[tuple[Any, str]] = [(scope, value) for scope, value in options.items() if value]
    if name:
        is_run = name.startswith("run_") and len(name) == 29
        named.append(("operation" if "." in name else "run" if is_run else "agent", name))
    if len(named) > 1:
        raise click.UsageError("Name one thing: an agent, an operation, a run, or --all.")
    return next(((scope, "*" if scope == "everything" else value) for scope, value in named), None)


def _person(by: str | None) -> str:
    """The name to record. In a project with no people, it defaults to the user's login."""
    import getpass

    if by is None and not common.actor().policy.people.takes_any_name:
        raise click.UsageError("Say who you are with --as NAME.")
    return by or getpass.getuser()


@click.command()
@_target_options
@click.option("--reason", default="", help="The reason, which the trace keeps.")
def suspend(by: str | None, reason: str, as_json: bool, **what: Any) -> None:
    """Suspend an agent, an operation, a run or everything.

    This is the kill switch. It applies from the next call. If you name nothing, it lists what is
    suspended.

    \b
      reachgate suspend helper --as alice --reason "It is looping"
      reachgate suspend --all --as alice
    """
    if target := _target(**what):
        governance = common.governance(last_good=True)
        suspensions = [governance.suspend(*target, by=_person(by), reason=reason)]
    elif by or reason or "" in what.values():  # A list would look like success.
        raise click.UsageError("Nothing was stopped. Name an agent, an operation, a run, or --all.")
    else:
        suspensions = common.governance().suspensions()
    if as_json:
        common.print_json([suspension._asdict() for suspension in suspensions])
    elif suspensions:
        rows = (
            (s.scope, s.target, common.format_time(s.since), s.by, s.reason) for s in suspensions
        )
        common.print_table(("SUSPENDED", "NAME", "SINCE", "BY", "REASON"), rows)
    else:
        click.echo("Nothing is suspended.")


@click.command()
@_target_options
def resume(by: str | None, as_json: bool, **what: Any) -> None:
    """End a suspension."""
    target = _target(**what)
    if target is None:
        raise click.UsageError("Name an agent, an operation, a run, or --all.")
    common.governance().lift(*target, by=_person(by))
    if as_json:
        common.print_json({"scope": target[0], "target": target[1]})
    else:
        common.print_line(f"Resumed {' '.join(target).removesuffix(' *')}.")


COMMANDS = [suspend, resume]
