"""The commands for held calls: `approvals`, `approve` and `reject`."""

import json
from typing import TYPE_CHECKING, Any

import click

from reachgate.base.text import series, visible
from reachgate.cli import common
from reachgate.cli.governance.watch import watch_approvals

if TYPE_CHECKING:
    from reachgate.policy.approvals import Approval


@click.command()
@click.argument("approval_id", metavar="[ID]", required=False)
@click.option("--all", "answered", is_flag=True, help="Include answered and expired requests.")
@click.option("--as", "by", metavar="NAME", help="Only those that this person can answer.")
@common.only_user_option
@common.only_context_option
@click.option("--limit", type=click.IntRange(1), help="Show only this many of the newest.")
@click.option("--watch", is_flag=True, help="Stay open, and answer each with one key press.")
@common.json_option
def approvals(
    approval_id: str | None,
    answered: bool,
    by: str | None,
    limit: int | None,
    watch: bool,
    as_json: bool,
    **only: Any,
) -> None:
    """Show the held calls, each with its exact arguments."""
    from reachgate.admin.approvals.answers import may_answer

    if watch and (approval_id or answered or limit or as_json or any(only.values())):
        raise click.UsageError("--watch takes no other option than --as.")
    if watch:
        watch_approvals(by, _describe)
        return
    governance = common.governance(last_good=True)
    people = governance.actor.policy.people
    found = (
        [governance.approval(approval_id)]
        if approval_id
        else governance.approvals(answered=answered, **only)
    )
    found = [one for one in found if by is None or may_answer(people, one, by)][:limit]
    if as_json:
        common.print_json(found[0] if approval_id and found else found)
    elif found:
        click.echo("\n\n".join(map(_describe, found)))
    else:
        click.echo("No request waits for an answer.")


def _describe(approval: "Approval") -> str:
    """Describe a request, one line for each field, so that an agent's text cannot forge a line."""
    lines = [
        *(("Request", message) for message in approval.request),
        ("User", approval.user),
        ("Context", approval.context and json.dumps(approval.context, ensure_ascii=False)),
        ("Arguments", json.dumps(approval.arguments, ensure_ascii=False)),
        ("Edited", approval.edited and _edit(approval)),
        ("Touches", series(approval.resources, "and")),
        ("Rule", f"{approval.rule}: {approval.why}"),
        ("Earlier", approval.earlier_arguments and _earlier(approval)),
        ("For", series((series(group) for group in approval.approvers), "and")),
        ("Agreed", series(approval.approved_by, "and")),
        ("Rejected", approval.rejected_by),
        ("Reason", approval.reason),
        ("Expires", common.format_time(approval.expires_at)),
    ]
    title = f"{approval.id} {common.coloured(approval.state)}: "
    title += visible(f"{approval.agent_id} asks to use {approval.operation}")
    return "\n".join([title, *(f"  {name:10}{visible(str(text))}" for name, text in lines if text)])


def _as_typed(value: Any, typed: Any, held: Any) -> Any:
    """An edit in which a text stays as it was typed. YAML reads 1.10 and +8610… as numbers."""
    if isinstance(value, dict):
        held = held if isinstance(held, dict) else {}
        given = (name for name in value if name in typed)  # Not one that `<<` merged in.
        return value | {name: _as_typed(value[name], typed[name], held.get(name)) for name in given}
    if isinstance(value, list):
        first = held[0] if isinstance(held, list) and held else None
        return [_as_typed(*pair, first) for pair in zip(value, typed, strict=True)]
    if type(value) not in (int, float):
        return value
    return typed if type(held) is str or (held is None and typed.startswith("+")) else value


def _earlier(approval: "Approval") -> str:
    asked = json.dumps(approval.earlier_arguments, ensure_ascii=False)
    said = approval.earlier_reason and f" The approver said: {approval.earlier_reason}"
    return f"The agent asked for {asked}.{said}"


def _edit(approval: "Approval") -> str:
    asked = json.dumps(approval.edited, ensure_ascii=False)
    return f"by {approval.edited_by}, to version {approval.version}. The agent asked for {asked}"


@click.command()
@click.argument("approval_id", metavar="ID")
@common.as_option
@click.option("--reason", default="", help="For the record. With --arguments, the model reads it.")
@click.option("--always", is_flag=True, help="Keep the approval as a grant, for 30 days.")
@click.option(
    "--for", "duration", metavar="DURATION", help="Keep it as a grant for this long, such as 8h."
)
@click.option(
    "--arguments", metavar="YAML|JSON", help="Change these arguments first: '{amount: 50}'."
)
@click.option("--version", type=click.IntRange(0), help="The edit that you have read.")
@common.json_option
def approve(
    approval_id: str,
    always: bool,
    duration: str | None,
    arguments: str | None,
    as_json: bool,
    **answer: Any,
) -> None:
    """Approve a held call, so that it can run once.

    \b
      reachgate approve apr_1a2cbd47442350ddb00506fb8 --as alice
    """
    import yaml

    from reachgate.project.reading import read_value

    changes = None if arguments is None else read_value(arguments, "--arguments")
    if arguments is not None and not (changes and isinstance(changes, dict)):
        raise click.UsageError("--arguments takes names with their values: '{amount: 50}'.")
    governance = common.governance()
    if arguments:
        typed = yaml.load(arguments, yaml.CBaseLoader)  # Each value as text.
        changes = _as_typed(changes, typed, governance.approval(approval_id).arguments)
    approval = governance.approve(
        approval_id, always=duration or always, arguments=changes, **answer
    )
    if approval.edited and not as_json:
        shown = json.dumps(approval.arguments, ensure_ascii=False)
        common.print_line(f"As {approval.edited_by} edited it, its arguments are {shown}.")
    others = approval.still_needed(governance.actor.policy.people)
    if as_json:
        common.print_json(approval)
    elif others:
        common.print_line(f"Noted. It still waits for {series(map(series, others), 'and')}.")
    else:
        common.print_line(f"Approved: {approval.agent_id} can make this call once.")
        if always or duration:
            kept = [*(each.subject for each in approval.concerns), *approval.waives.values()]
            common.print_line(
                f"For {duration or '30 days'}, {approval.operation} needs no approval for "
                f"{series(dict.fromkeys(kept), 'and')}. `reachgate grants` lists this grant."
            )
    if approval.warning and not as_json:
        common.print_line(f"Warning: {approval.warning}")


@click.command()
@click.argument("approval_id", metavar="ID")
@common.as_option
@click.option("--reason", default="", help="The reason, which the model reads.")
@common.json_option
def reject(approval_id: str, by: str, reason: str, as_json: bool) -> None:
    """Reject a held call, and tell the model why."""
    approval = common.governance(last_good=True).reject(approval_id, by=by, reason=reason)
    if as_json:
        common.print_json(approval)
    else:
        common.print_line(f"Rejected: {approval.agent_id} is told so if it makes this call again.")


COMMANDS = [approvals, approve, reject]
