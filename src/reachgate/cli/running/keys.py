"""The commands for the server's keys: `key create`, `key list` and `key revoke`."""

from dataclasses import asdict
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import click

from reachgate.base.units import parse_duration
from reachgate.cli import common, remote

if TYPE_CHECKING:
    from reachgate.admin.models import Key


@click.group()
def key() -> None:
    """Create, list and revoke the server's keys."""


@key.command()
@click.option("--agent", metavar="ID", help="The key can only act as this agent.")
@click.option("--person", metavar="NAME", help="The key sees and decides what this person owns.")
@click.option("--host", is_flag=True, help="For a trusted program, which opens runs for any agent.")
@click.option(
    "--only", multiple=True, metavar="ID", help="Limit a host to this agent. Can be repeated."
)
@click.option("--no-approve", is_flag=True, help="The host cannot approve, grant or publish.")
@click.option("--metrics", is_flag=True, help="The key can only read /metrics.")
@click.option("--ci", is_flag=True, help="The key can only publish for review, diff and backtest.")
@click.option(
    "--expires",
    default="90d",
    show_default=True,
    metavar="DURATION",
    help="How long the key is valid, or `never`.",
)
@click.option("--note", default="", metavar="TEXT", help="What it is for, to show in the list.")
@remote.url_option
@common.json_option
def create(
    agent: str | None,
    person: str | None,
    host: bool,
    only: tuple[str, ...],
    no_approve: bool,
    metrics: bool,
    ci: bool,
    expires: str,
    note: str,
    as_json: bool,
) -> None:
    """Print a new key. It is stored hashed, and cannot be shown again.

    \b
      KEY=$(reachgate key create --agent helper --expires 30d)
      KEY=$(reachgate key create --host --only helper --no-approve)
    """
    from reachgate.admin import keys
    from reachgate.admin.models import HostLimits, KeyKind

    holders = {"agent": agent, "person": person, "host": host and "host"}
    holders |= {"metrics": metrics and "metrics", "ci": ci and "ci"}
    chosen = [(KeyKind(kind), name) for kind, name in holders.items() if name]
    if len(chosen) != 1:
        raise click.UsageError("Give one of --agent ID, --person NAME, --host, --metrics and --ci.")
    try:
        seconds = None if expires.lower() == "never" else parse_duration(expires)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--expires") from None
    limits = HostLimits.of(only, can_approve=not no_approve)
    new_key, secret = remote.admin(keys.create, *chosen[0], seconds, note, limits)
    if as_json:
        common.print_json({**asdict(new_key), "key": secret})
    else:
        click.echo(secret)


@key.command("list")
@click.option(
    "--all",
    "everything",
    is_flag=True,
    help="Include revoked keys, expired keys and the keys of runs.",
)
@remote.url_option
@common.json_option
def list_(everything: bool, as_json: bool) -> None:
    """List the live keys, without their secrets.

    \b
      reachgate key list --all
    """
    from reachgate.admin import keys

    found = remote.admin(keys.listed, everything=everything)
    if as_json:
        common.print_json([_fields(one) for one in found])
    elif found:
        headings = ("ID", "KIND", "FOR", "STATE", "EXPIRES", "NOTE")
        common.print_table(headings, (_row(one) for one in found))
    else:
        click.echo("There are no keys. Make one with: reachgate key create --agent ID")


@key.command()
@click.argument("which", metavar="ID|KEY")
@remote.url_option
@common.json_option
def revoke(which: str, as_json: bool) -> None:
    """Revoke a key at once, on every server.

    Revoking a host's key also revokes the keys of its runs. Give the key's id or the key itself, or
    - to read it from standard input. This works even while the project has an error.

    \b
      reachgate key revoke key_1a2b3c4d5e6f7a8b9c0d1e2f3
    """
    from reachgate.admin import keys

    revoked = remote.admin(keys.revoke, (common.text_or_stdin(which) or "").strip())
    if as_json:
        common.print_json(_fields(revoked))
    else:
        common.print_line(f"Revoked {revoked.id}, the {revoked.kind} key of {revoked.name}.")


def _fields(one: "Key") -> dict[str, Any]:
    return {**asdict(one), "state": one.state(datetime.now(UTC))}


def _row(one: "Key") -> tuple[str, ...]:
    expires = common.format_time(one.expires_at) if one.expires_at else "never"
    holder = str(one.limits or one.name)
    return one.id, one.kind, holder, one.state(datetime.now(UTC)), expires, one.run_id or one.note


COMMANDS = [key]
