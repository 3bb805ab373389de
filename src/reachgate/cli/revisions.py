"""`publish`, `revisions`, `rollback` and `reload`; `shadow` and `promote`."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from reachgate.base.text import count, series
from reachgate.cli import in_force, shell
from reachgate.cli.previews import print_diff

if TYPE_CHECKING:
    from reachgate.control.shadow import ShadowReport
    from reachgate.store.engine.transaction import Transaction
    from reachgate.store.tables.publications import Publication

_reason_option = click.option("--reason", default="", metavar="TEXT", help="Kept in the trace.")


def _fields(tx: "Transaction", publication: "Publication") -> dict[str, Any]:
    from reachgate.control import publishing

    pending = publication.state == "pending"
    waiting = (
        publishing.waiting_for(publishing.judge(tx, publication), publication) if pending else []
    )
    return {**vars(publication), "waiting_for": waiting}


def _act(
    action: Callable[["Transaction"], "Publication"], as_json: bool, *, diff: bool = False
) -> bool:
    """Do it, say where the publication stands, and return whether that waits for review."""
    from reachgate.control import publishing

    with in_force.open_source() as (source, store):
        publication = store.write(action)
        source.refresh()  # Leaves the mark of a published project, if no gateway has yet.
        with store.read() as tx:
            fields = _fields(tx, publication)
            changes = publishing.changes(tx, publication, shell.load_project) if diff else None
    if as_json:
        shell.print_json(fields | ({"diff": changes.fields()} if changes else {}))
    else:
        if changes:
            print_diff(changes)
            click.echo()
        _print_standing(fields)
    return bool(fields["waiting_for"])


def _print_standing(fields: dict[str, Any]) -> None:
    name, state = f"{fields['id']} (revision {fields['revision']})", fields["state"]
    if state == "pending":
        shell.say(f"{name} waits for {series(fields['waiting_for'], 'and')}.")
        click.echo(f"To approve it: reachgate revisions approve {fields['id']} --as NAME")
    elif state == "shadow":
        click.echo(f"{name} is in shadow. `reachgate shadow` shows what it would do.")
    else:
        click.echo(f"{name} is {state.replace('_', ' ')}.")


@click.command()
@in_force.candidate_argument
@shell.as_option
@click.option("--note", default="", metavar="TEXT", help="Why, for the reviewers.")
@click.option("--shadow", is_flag=True, help="Only have it decide beside the live policy.")
@shell.json_option
def publish(folder: Path | None, by: str, note: str, shadow: bool, as_json: bool) -> None:
    """Check a candidate, run its cases, and put it up for review.

    FOLDER holds the candidate; by default, this project's files. Exits 3 while it waits.

    \b
      reachgate publish --as alice --note "Let support read refunds"
    """
    from reachgate.control import publishing
    from reachgate.project.project import Project
    from reachgate.project.settling import load_settled

    candidate = Project.from_loader(load_settled((folder or shell.folder()).resolve(), {}))
    try:
        publishing.vet(candidate)
    except publishing.FailedCases as error:
        if as_json:
            shell.print_json({"error": str(error), "failures": error.failures})
        else:
            shell.say("\n".join([*error.failures, str(error)]))
        sys.exit(shell.FINDING)
    commit = publishing.git_commit(candidate.folder)
    waits = _act(
        lambda tx: publishing.publish(tx, candidate, by, note=note, commit=commit, shadow=shadow),
        as_json,
        diff=True,
    )
    sys.exit(shell.PENDING if waits else shell.FINE)


@click.group(invoke_without_command=True)
@click.option("--limit", type=click.IntRange(1), default=20, help="How many of the latest.")
@shell.json_option
@click.pass_context
def revisions(ctx: click.Context, limit: int, as_json: bool) -> None:
    """List what was published, and review what waits.

    \b
      reachgate revisions
      reachgate revisions approve pub_19b7d2c41e0a5f3c9d8e7b6a1 --as bob
    """
    from reachgate.store.tables import publications

    if ctx.invoked_subcommand:
        return
    with shell.read_store() as tx:
        listed = [_fields(tx, publication) for publication in publications.newest(tx, limit)]
    if as_json:
        shell.print_json(listed)
    elif not listed:
        click.echo("Nothing has been published.")
    else:
        shell.print_table(
            ("TIME", "ID", "REVISION", "STATE", "AUTHOR", "COMMIT", "WAITS FOR", "NOTE"),
            (
                (
                    *(shell.local_time(p["at"]), p["id"], p["revision"], p["state"], p["author"]),
                    p["commit"] and p["commit"][:8] + "-dirty" * p["commit"].endswith("-dirty"),
                    *(", ".join(p["waiting_for"]), p["note"]),
                )
                for p in listed
            ),
        )


@revisions.command()
@click.argument("name", metavar="ID")
@click.option("--policy", is_flag=True, help="Print the whole revision instead, as JSON.")
@shell.json_option
def show(name: str, policy: bool, as_json: bool) -> None:
    """Show what a publication changes, and who has approved it."""
    from reachgate.control import publishing
    from reachgate.store.tables import publications

    with shell.read_store() as tx:
        publication = publications.get(tx, name)
        fields, changes = (
            _fields(tx, publication),
            publishing.changes(tx, publication, shell.load_project),
        )
        declarations = publishing.project_of(tx, publication).policy.declarations
    if policy:
        shell.print_json(declarations, indent=2)
    elif as_json:
        shell.print_json(fields | {"diff": changes.fields()})
    else:
        shell.say(f"By {publication.author}, {shell.local_time(publication.at)}")
        about = {"Commit": publication.commit, "Note": publication.note}
        about["Approved by"] = series(publication.approved_by, "and")
        shell.say("".join(f"{label}: {text}\n" for label, text in about.items() if text))
        print_diff(changes)
        click.echo()
        _print_standing(fields)


@revisions.command()
@click.argument("name", metavar="ID")
@shell.as_option
@_reason_option
@shell.json_option
def approve(name: str, by: str, reason: str, as_json: bool) -> None:
    """Agree to a publication. With the last approval, it is live."""
    from reachgate.control import publishing

    waits = _act(lambda tx: publishing.approve(tx, name, by, reason), as_json)
    sys.exit(shell.PENDING if waits else shell.FINE)


@revisions.command()
@click.argument("name", metavar="ID")
@shell.as_option
@_reason_option
@shell.json_option
def reject(name: str, by: str, reason: str, as_json: bool) -> None:
    """Turn a publication down, or withdraw your own."""
    from reachgate.control import publishing

    _act(lambda tx: publishing.reject(tx, name, by, reason), as_json)


@click.command()
@shell.as_option
@_reason_option
@shell.json_option
def rollback(by: str, reason: str, as_json: bool) -> None:
    """Make the revision before the live one live again.

    If that widens nothing, it happens at once. Otherwise it waits for review, and exits 3.

    \b
      reachgate rollback --as alice --reason "Refunds are refused"
    """
    from reachgate.control import publishing

    waits = _act(lambda tx: publishing.rollback(tx, by, reason), as_json)
    sys.exit(shell.PENDING if waits else shell.FINE)


@click.command()
@shell.json_option
def reload(as_json: bool) -> None:
    """Load what gateways follow, and name the revision in force.

    Running gateways take it up by themselves. Exits 2 if the files are followed and do not load.

    \b
      reachgate reload --json
    """
    with in_force.open_source() as (source, _):
        project, origin = source.project, "published" if source.published else "files"
    if as_json:
        shell.print_json({"revision": project.revision, "source": origin})
    else:
        agents = count(len(project.policy.agents), "agent")
        click.echo(f"In force: revision {project.revision}, with {agents} (source: {origin}).")


@click.command()
@click.argument("name", metavar="[ID]", required=False)
@click.option("--stop", is_flag=True, help="End the shadow without promoting it. Needs --as.")
@click.option("--as", "by", metavar="NAME", help="Who you are.")
@shell.json_option
def shadow(name: str | None, stop: bool, by: str | None, as_json: bool) -> None:
    """Show where the candidate in shadow differs from the live policy.

    With an ID, the report of one that was in shadow earlier.

    \b
      reachgate publish --shadow --as alice
      reachgate shadow
    """
    from reachgate.control import shadow as shadows

    if stop and (by is None or name):
        raise click.UsageError("--stop takes --as NAME, and no ID.")
    if stop and by:
        _act(lambda tx: shadows.stop(tx, by), as_json)
        return
    with shell.read_store() as tx:
        report = shadows.report(tx, name)
    if as_json:
        shell.print_json(report.fields())
    else:
        _print_report(report)


def _print_report(report: "ShadowReport") -> None:
    publication = report.publication
    click.echo(
        f"{publication.id} has decided {count(report.calls, 'call')} since "
        f"{shell.local_time(publication.at)}. It would block {report.blocked:,} of the "
        f"{report.passed:,} that passed ({report.blocked_share:.0%})."
    )
    if report.differences:
        click.echo()
        shell.print_table(
            ("AGENT", "RULE", "OPERATION", "LIVE", "CANDIDATE", "CALLS", "LATEST"),
            (
                (t.agent_id, t.rule or t.reason, t.operation, t.before, t.after, t.calls, t.example)
                for t in report.differences
            ),
        )
    if report.unregistered:
        click.echo("\nOperations that agents tried, and that the candidate does not register:")
    for operation, tries in report.unregistered.items():
        who = (f"{agent} ({count(number, 'call')})" for agent, number in tries.items())
        shell.say(f"  {operation}: {series(who, 'and')}")


@click.command()
@shell.as_option
@click.option("--force", is_flag=True, help="Even if it would block over 20%, or has seen no call.")
@shell.json_option
def promote(by: str, force: bool, as_json: bool) -> None:
    """Put the candidate in shadow up for review, if it did well.

    \b
      reachgate promote --as alice
    """
    from reachgate.control import shadow as shadows

    with shell.read_store() as tx:
        report = shadows.report(tx)
    if not as_json:
        _print_report(report)
        click.echo()
    try:
        waits = _act(lambda tx: shadows.promote(tx, by, force=force), as_json, diff=True)
    except shadows.TooDisruptive as error:
        if as_json:
            shell.print_json({"error": str(error), **report.fields()})
        shell.complain(f"{error} It stays in shadow. To promote it all the same, add --force.")
        sys.exit(shell.FINDING)
    sys.exit(shell.PENDING if waits else shell.FINE)


COMMANDS = {"Change": [publish, revisions, shadow, promote, rollback, reload]}
