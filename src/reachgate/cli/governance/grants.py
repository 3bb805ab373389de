"""The commands for grants: `grant`, `grants` and `revoke`."""

import json
import shlex
from typing import TYPE_CHECKING, Any

import click

from reachgate.base.text import quote, series
from reachgate.cli import common

if TYPE_CHECKING:
    from reachgate.policy.facts import Grant


@click.command()
@click.argument("agent", required=False)
@click.argument("operation", required=False)
@click.option("--for", "duration", metavar="DURATION", help="How long it lasts, such as 2h.")
@click.option(
    "--as", "by", metavar="NAME", help="Your name. You must be the operation's owner or an admin."
)
@click.option("--reason", help="The reason, which the trace keeps.")
@click.option("--resource", multiple=True, help="Only on this resource. Can be repeated.")
@click.option("--action", multiple=True, help="Only with this action. Can be repeated.")
@click.option(
    "--constraints",
    metavar="YAML|JSON",
    help="Conditions on the arguments, as in a rule: '{branch: dev}'.",
)
@click.option("--uses", type=common.LIMIT, help="Only for this many calls.")
@click.option("--user", metavar="ID", help="Only in this user's runs.")
@click.option("--run", "run_id", metavar="ID", help="Only in this run and its child runs.")
@click.option(
    "--from", "request_id", metavar="REQUEST_ID", help="Make the grant match this denied call."
)
@click.option(
    "--free",
    metavar="ARGUMENT",
    multiple=True,
    help="With --from, allow any value for this argument.",
)
@common.json_option
def grant(request_id: str | None, free: tuple[str, ...], as_json: bool, **given: Any) -> None:
    """Allow an agent to use an operation for a limited time.

    A grant never overrides a deny. With --from alone, this only prints the narrowest grant that
    would have allowed that call.

    \b
      reachgate grant helper repo.search --for 2h --as alice --reason "Incident 4711"
      reachgate grant --from req_1a2cbd47438472ce552264ff2
    """
    from reachgate.project.reading import read_value

    terms = {name: value for name, value in given.items() if value not in (None, ())}
    if "constraints" in terms:
        terms["constraints"] = read_value(terms["constraints"], "--constraints")
        if terms["constraints"] is None:  # An unset shell variable must not widen the grant.
            raise click.UsageError("--constraints is empty. To allow any arguments, leave it out.")
    if free and not request_id:
        raise click.UsageError("--free goes with --from.")
    if request_id and terms.keys() & {"agent", "operation"}:
        raise click.UsageError("--from names the agent and the operation itself.")
    governance = common.governance()
    if request_id:
        proposal = governance.propose_grant(request_id, free=free)
        if "constraints" in terms and isinstance(terms["constraints"], dict):
            terms["constraints"] = proposal.constraints | terms["constraints"]
        terms = vars(proposal) | terms
        if not terms.keys() & {"duration", "by", "reason"}:
            return _print_proposal(terms, proposal.open, as_json)
    needed = {"agent": "AGENT", "operation": "OPERATION", "duration": "--for", "by": "--as"}
    missing = [flag for name, flag in {**needed, "reason": "--reason"}.items() if name not in terms]
    if missing:
        raise click.UsageError(f"A grant needs {', '.join(missing)}.")
    given_grant = governance.grant(**terms)
    return common.print_json(given_grant) if as_json else _print_grants([given_grant])


def _print_proposal(terms: dict[str, Any], left_open: list[str], as_json: bool) -> None:
    if as_json:
        return common.print_json(terms)
    words = ["reachgate", "grant", terms["agent"], terms["operation"]]
    words += [
        word for name in ("resource", "action") for v in terms[name] for word in (f"--{name}", v)
    ]
    constraints = json.dumps(terms["constraints"], ensure_ascii=False)
    words += ["--constraints", constraints, "--uses", str(terms["uses"])]
    for flag, name in (("--user", "user"), ("--run", "run_id")):
        words += [flag, terms[name]] if terms.get(name) else []
    common.print_line("This is the narrowest grant that would have admitted the call.")
    names = series(map(quote, left_open), "and")
    common.print_line(
        f"It leaves {names} open to any value:\n" if names else "It leaves nothing open:\n"
    )
    return common.print_line(f"  {shlex.join(words)} --for 1h --as OWNER --reason WHY")


def _print_grants(found: list["Grant"]) -> None:
    from reachgate.policy.descriptions import scope

    policy = common.actor().policy
    common.print_table(
        ("GRANT", "AGENT", "OPERATION", "UNTIL", "USES", "BY", "REASON", "USER", "RUN", "ONLY"),
        (
            (
                *(g.id, g.agent_id, g.operation, common.format_time(g.expires_at)),
                *("any" if g.uses_left is None else g.uses_left, g.given_by, g.reason),
                *(g.user or "", g.run_id or ""),
                f"no approval for {series(g.waives.values(), 'and')}"
                if g.waives
                else scope(policy.compile_rule(g.id, g.rule)),
            )
            for g in found
        ),
    )


@click.command()
@common.json_option
def grants(as_json: bool) -> None:
    """List the grants that are in force."""
    governance = common.governance(last_good=True)
    found = governance.grants()
    if as_json:
        common.print_json(found)
    elif found:
        _print_grants(found)
    else:
        click.echo("No grant is in force.")


@click.command()
@click.argument("grant_id", metavar="ID")
@common.as_option
@common.json_option
def revoke(grant_id: str, by: str, as_json: bool) -> None:
    """End a grant at once."""
    revoked = common.governance(last_good=True).revoke(grant_id, by=by)
    if as_json:
        common.print_json(revoked)
    else:
        common.print_line(
            f"Revoked: the grant of {revoked.operation} to {revoked.agent_id} has ended."
        )


COMMANDS = [grant, grants, revoke]
