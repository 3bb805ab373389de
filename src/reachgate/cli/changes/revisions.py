"""The commands for review: `publish`, `revisions`, `shadow`, `promote`, `rollback`, `reload`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from reachgate.base.text import count, series
from reachgate.cli import common, remote

if TYPE_CHECKING:
    from reachgate.admin.review.status import ReviewStatus
    from reachgate.control.diff.difference import Diff
    from reachgate.control.shadow import ShadowReport

_reason_option = click.option(
    "--reason", default="", metavar="TEXT", help="The reason, which the trace keeps."
)


def _print_status(status: "ReviewStatus", as_json: bool, *, with_diff: bool = False) -> int:
    """Print where a publication stands. Returns the exit status: whether it waits for review."""
    from reachgate.admin import review

    is_open = status.publication.state in ("pending", "shadow")
    changes = (
        remote.admin(review.get, status.publication.id).diff if with_diff and is_open else None
    )
    if as_json:
        common.print_json(status.fields() | ({"diff": changes.fields()} if changes else {}))
    else:
        if changes:
            _print_changes(changes, status)
            click.echo()
        _print_state(status)
    return common.EXIT_HELD if status.waiting_for else common.EXIT_OK


def _print_changes(changes: "Diff", status: "ReviewStatus") -> None:
    from reachgate.control.diff.render import as_text

    click.echo(as_text(changes, status.signers_for))


def _print_state(status: "ReviewStatus") -> None:
    from reachgate.control.publishing import ANY_PEOPLE

    publication = status.publication
    name, state = f"{publication.id} (revision {publication.revision})", publication.state
    if status.overtaken_by:
        click.echo(
            f"Warning: {status.overtaken_by} went live after this began its shadow. "
            "This would undo each of its changes that this lacks."
        )
    if state == "pending":
        signed = (
            f"{each} (submitted it)" if each == publication.person else each
            for each in status.signed
        )
        common.print_line(f"Signed by {series(signed, 'and') or 'nobody yet'}.")
        needed = f"It needs {count(status.approvals_needed, 'more approval')}."
        who = series(status.next_approvers, "or", 8)
        if not who and {*status.waiting_for} <= {*ANY_PEOPLE.values()}:
            who = "anyone who sees a part of it and has not signed"
        common.print_line(f"{name} waits for {series(status.waiting_for, 'and')}.")
        common.print_line(f"{needed} The next can come from {who}." if who else needed)
        click.echo(f"To approve it: reachgate revisions approve {publication.id} --as NAME")
        click.echo("From another machine, use your own key and --url in place of --as.")
    elif state == "shadow":
        click.echo(f"{name} is in shadow. `reachgate shadow` shows what it would do.")
    else:
        click.echo(f"{name} is {state.replace('_', ' ')}.")


@click.command()
@common.candidate_argument
@remote.as_option
@click.option("--note", default="", metavar="TEXT", help="A note for the reviewers.")
@click.option(
    "--shadow",
    is_flag=True,
    help="Only record what it would decide. The live policy stays in force.",
)
@remote.url_option
@common.json_option
def publish(folder: Path | None, by: str | None, note: str, shadow: bool, as_json: bool) -> None:
    """Check and test a new policy, and submit it for review.

    FOLDER holds the new policy, which is called the candidate. The default is this project's files.
    The exit status is 3 if it waits for review.

    \b
      reachgate publish --as alice --note "Let support read refunds"
    """
    from reachgate.admin.review import actions
    from reachgate.control.publishing import FailedCases
    from reachgate.project.git import head_commit
    from reachgate.project.project import Project
    from reachgate.project.settling import load_settled

    by = remote.person(by)
    candidate = Project.from_loader(load_settled((folder or common.folder()).resolve(), {}))
    commit = head_commit(candidate.folder)
    try:
        status = remote.admin(
            actions.publish, candidate, by, note=note, commit=commit, in_shadow=shadow
        )
    except FailedCases as error:
        if as_json:
            common.print_json({"error": str(error), "failures": error.failures})
        else:
            common.print_line("\n".join([*error.failures, str(error)]))
        sys.exit(common.EXIT_PROBLEM)
    sys.exit(_print_status(status, as_json, with_diff=True))


@click.group(invoke_without_command=True)
@click.option(
    "--limit", type=click.IntRange(1), default=20, help="Show only this many of the newest."
)
@remote.url_option
@common.json_option
@click.pass_context
def revisions(ctx: click.Context, limit: int, as_json: bool) -> None:
    """List published policies, and approve or reject them.

    \b
      reachgate revisions
      reachgate revisions approve pub_19b7d2c41e0a5f3c9d8e7b6a1 --as bob
    """
    from reachgate.admin import review

    if ctx.invoked_subcommand:
        return
    listed = [status.fields() for status in remote.admin(review.listed, limit)]
    if as_json:
        common.print_json(listed)
    elif not listed:
        click.echo("Nothing has been published.")
    else:
        common.print_table(
            ("TIME", "ID", "REVISION", "STATE", "AUTHOR", "COMMIT", "WAITS FOR", "NOTE"),
            (
                (
                    *(common.format_time(p["at"]), p["id"], p["revision"], p["state"], p["author"]),
                    p["commit"] and p["commit"][:8] + "-dirty" * p["commit"].endswith("-dirty"),
                    *(", ".join(p["waiting_for"]), p["note"]),
                )
                for p in listed
            ),
        )


@revisions.command()
@click.argument("name", metavar="ID")
@click.option("--policy", is_flag=True, help="Print the whole revision instead, as JSON.")
@remote.url_option
@common.json_option
def show(name: str, policy: bool, as_json: bool) -> None:
    """Show what a publication changes, and who has approved it."""
    from reachgate.admin import review

    if policy:
        common.print_json(remote.admin(review.declarations, name), indent=2)
        return
    found = remote.admin(review.get, name)
    publication, fields, changes = found.publication, found.fields(), found.diff
    if as_json:
        common.print_json(fields | {"diff": changes.fields()})
    else:
        common.print_line(f"By {publication.author}, {common.format_time(publication.at)}")
        about = {"Commit": publication.commit, "Note": publication.note}
        about["Approved by"] = series(publication.approved_by, "and")
        common.print_line("".join(f"{label}: {text}\n" for label, text in about.items() if text))
        _print_changes(changes, found)
        if found.hidden:
            click.echo(f"\nNot shown, as others own them: {count(found.hidden, 'change')}.")
        click.echo()
        _print_state(found)


@revisions.command()
@click.argument("name", metavar="ID")
@remote.as_option
@_reason_option
@remote.url_option
@common.json_option
def approve(name: str, by: str | None, reason: str, as_json: bool) -> None:
    """Approve a publication. With the last approval, it is live."""
    from reachgate.admin.review import actions

    sys.exit(_print_status(remote.admin(actions.approve, name, remote.person(by), reason), as_json))


@revisions.command()
@click.argument("name", metavar="ID")
@remote.as_option
@_reason_option
@remote.url_option
@common.json_option
def reject(name: str, by: str | None, reason: str, as_json: bool) -> None:
    """Reject a publication, or withdraw your own."""
    from reachgate.admin.review import actions

    _print_status(remote.admin(actions.reject, name, remote.person(by), reason), as_json)


@click.command()
@remote.as_option
@_reason_option
@remote.url_option
@common.json_option
def rollback(by: str | None, reason: str, as_json: bool) -> None:
    """Go back to the previous revision of the policy.

    If that allows nothing new, it happens at once. Otherwise it waits for review, and the exit
    status is 3.

    \b
      reachgate rollback --as alice --reason "Refunds are refused"
    """
    from reachgate.admin.review import actions

    sys.exit(
        _print_status(remote.admin(actions.rollback, by=remote.person(by), reason=reason), as_json)
    )


@click.command()
@remote.url_option
@common.json_option
def reload(as_json: bool) -> None:
    """Load the policy now, and print the revision in force.

    Running gateways load changes by themselves. The exit status is 2 if they follow the files, and
    the files do not load.

    \b
      reachgate reload --json
    """
    from reachgate.admin import review

    found = remote.admin(review.in_force)
    if as_json:
        common.print_json({"revision": found.revision, "source": found.source})
    else:
        agents = count(found.agents, "agent")
        click.echo(f"In force: revision {found.revision}, with {agents} (source: {found.source}).")


@click.command()
@click.argument("name", metavar="[ID]", required=False)
@click.option("--stop", is_flag=True, help="End the shadow without promoting it. Needs --as.")
@remote.as_option
@remote.url_option
@common.json_option
def shadow(name: str | None, stop: bool, by: str | None, as_json: bool) -> None:
    """Compare the shadow policy's decisions with the live policy's.

    With an ID, it shows the report of an earlier shadow policy.

    \b
      reachgate publish --shadow --as alice
      reachgate shadow
    """
    from reachgate.admin import review
    from reachgate.admin.review import actions

    if stop and (name or (by is None and not remote.is_used())):
        raise click.UsageError("--stop takes --as NAME, and no ID.")
    if stop:
        _print_status(remote.admin(actions.stop_shadow, by=by), as_json)
        return
    report = remote.admin(review.shadow_report, name)
    if as_json:
        common.print_json(report.fields())
    else:
        _print_report(report)


def _print_report(report: "ShadowReport") -> None:
    publication = report.publication
    click.echo(
        f"{publication.id} has decided {count(report.calls, 'call')} since "
        f"{common.format_time(publication.at)}. It would block {report.blocked:,} of the "
        f"{report.passed:,} that passed ({report.blocked_share:.0%})."
    )
    if report.differences:
        click.echo()
        common.print_table(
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
        common.print_line(f"  {operation}: {series(who, 'and')}")


@click.command()
@remote.as_option
@click.option(
    "--force",
    is_flag=True,
    help="Promote it even if it would block over 20% of calls, or has seen none.",
)
@remote.url_option
@common.json_option
def promote(by: str | None, force: bool, as_json: bool) -> None:
    """Submit the shadow policy for review.

    \b
      reachgate promote --as alice
    """
    from reachgate.admin import review
    from reachgate.admin.review import actions

    by, report = remote.person(by), remote.admin(review.shadow_report)
    if not as_json:
        _print_report(report)
        click.echo()
    try:
        status = remote.admin(actions.promote, by=by, force=force)
    except actions.TooDisruptive as error:
        if as_json:
            common.print_json({"error": str(error), **report.fields()})
        common.print_error(f"{error} It stays in shadow. To promote it anyway, add --force.")
        sys.exit(common.EXIT_PROBLEM)
    sys.exit(_print_status(status, as_json, with_diff=True))


COMMANDS = [publish, revisions, shadow, promote, rollback, reload]
