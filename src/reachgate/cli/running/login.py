"""The commands for tools' logins: `login`, `logins` and `logout`."""

import sys
from typing import TYPE_CHECKING

import click

from reachgate.cli import common, remote

if TYPE_CHECKING:
    from reachgate.admin.logins import Login, Logins
    from reachgate.client.logins import RemoteLogins

_user_option = click.option("--user", metavar="ID", help="Whose login, if each user has their own.")


@click.command()
@click.argument("tool")
@_user_option
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    help="The port in the redirect URI, http://127.0.0.1:PORT/callback. By default, any free port.",
)
def login(tool: str, user: str | None, port: int) -> None:
    """Connect a tool that needs OAuth, in a browser.

    On a server, people connect at /console/connect/TOOL instead.

    \b
      reachgate login wiki
    """
    from reachgate.admin.logins import Logins

    Logins(common.actor()).connect_locally(tool, user, port)
    common.print_line(f"{tool} is connected for {user or 'all users'}.")


@click.command()
@click.argument("tool", required=False)
@click.option("--user", metavar="ID", help="Only this user's.")
@remote.url_option
@common.json_option
def logins(tool: str | None, user: str | None, as_json: bool) -> None:
    """List the accounts that are connected to tools.

    \b
      reachgate logins --user alice
    """
    found = _logins().logins(tool, user=user)
    if as_json:
        common.print_json(found)
    elif found:
        common.print_table(("TOOL", "USER", "STATE", "UPDATED", "SCOPES"), map(_row, found))
    else:
        click.echo("No account is connected.")


@click.command()
@click.argument("tool")
@_user_option
@remote.url_option
@common.json_option
def logout(tool: str, user: str | None, as_json: bool) -> None:
    """Delete a login's tokens, and ask its provider to revoke them.

    \b
      reachgate logout wiki --user alice
    """
    done = _logins().revoke_login(tool, user=user)
    if as_json:
        common.print_json(done)
        return
    common.print_line(f"{tool} is disconnected for {user or 'all users'}.")
    if not done.at_provider:
        click.echo(
            "The provider did not revoke the tokens. Revoke them in the provider's own settings."
        )


def offer_login(tool: str) -> bool:
    """Ask whether to log in to a server that wants it. Without a terminal, the answer is no."""
    question = f"The server of {tool} asks for a login. Open a browser?"
    return sys.stdin.isatty() and click.confirm(question, default=True, err=True)


def _row(one: "Login") -> tuple[str, ...]:
    updated = common.format_time(one.updated_at)
    return one.tool, one.user or "(shared)", one.state, updated, " ".join(one.scopes)


def _logins() -> "Logins | RemoteLogins":
    if remote.is_used():
        from reachgate.client.logins import RemoteLogins

        return RemoteLogins(remote.host())
    from reachgate.admin.logins import Logins

    return Logins(common.actor(last_good=True))


COMMANDS = [login, logins, logout]
