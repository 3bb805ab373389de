"""The commands that import MCP servers: `import mcp` and `import mcp-config`."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from reachgate.cli import common, importing
from reachgate.cli.clients.mcp import set_up_mcp_logs
from reachgate.cli.running.login import offer_login

if TYPE_CHECKING:
    from reachgate.importers.mcp.importing import ServerImport


@click.command("mcp")
@click.argument("name")
@click.argument("command", nargs=-1, metavar="[-- COMMAND…]")
@click.option("--owner", help="The tool's owner.")
@click.option(
    "--url", help="The address of an HTTP or HTTP+SSE server. Use it instead of a command."
)
@click.option("--root", metavar="FOLDER", help="Keep its path arguments within this folder.")
@click.option(
    "--env",
    multiple=True,
    metavar="NAME[=VALUE]",
    help="Give the server this environment variable.",
)
@click.option(
    "--header", multiple=True, metavar="'NAME: VALUE'", help="Send the server this header."
)
@click.option("--login", type=click.Choice(["shared", "per_user"]), help="Log in with a browser.")
@click.option("--user", metavar="ID", help="Whose login to use, if each user has their own.")
@click.option("--resources", is_flag=True, help="Register its resources too.")
@click.option("--prompts", is_flag=True, help="Register its prompts too.")
@click.option("--prefix/--no-prefix", default=None, help="Show NAME in front of its tools' names.")
@common.json_option
def import_mcp(
    name: str,
    command: Sequence[str],
    owner: str | None,
    url: str | None,
    root: str | None,
    env: Sequence[str],
    header: Sequence[str],
    login: str | None,
    user: str | None,
    resources: bool,
    prompts: bool,
    prefix: bool | None,
    as_json: bool,
) -> None:
    """Pin an MCP server's definitions in tools/NAME.yaml.

    Paths in the command, and a relative root, start at the project's folder. The server runs
    outside it. With only NAME, it imports again: it shows what has changed, and keeps your edits.

    \b
      reachgate import mcp files --owner alice --root ~/work -- \\
          npx -y @modelcontextprotocol/server-filesystem ~/work
      reachgate import mcp wiki --owner alice --url https://wiki.example/mcp \\
          --header 'Authorization: Bearer ${env:WIKI_TOKEN}'
    """
    from reachgate.importers.mcp.importing import ImportOptions, import_server

    if any(":" not in text.partition("${")[0] for text in header):
        raise click.UsageError("Write a header as 'NAME: VALUE'.")
    variables = (text.partition("=") for text in env)
    config = {
        "command": list(command),
        "env": {key: value if given else f"${{env:{key}}}" for key, given, value in variables},
        "url": url,
        "login": login,
        "headers": {k.strip(): v.strip() for k, _, v in (text.partition(":") for text in header)},
    }
    more = ["resources"] * resources + ["prompts"] * prompts
    given = {key: value for key, value in config.items() if value}
    set_up_mcp_logs(verbose=False)
    offer = (lambda _: True) if login else offer_login
    options = ImportOptions(name, given, owner, root, more, prefix, offer_login=offer, user=user)
    is_again = not (command or url or common.is_folder_given())
    folder = common.personal_or_here() if is_again else common.folder()
    done = import_server(folder.resolve(), options)
    if as_json:
        common.print_json(_fields(done))
    else:
        _report(done)
        if done.imported.is_new:
            common.print_line(
                "Review the file. No agent can use any of it until a rule allows that."
            )


@click.command("mcp-config")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--owner", help="The owner of these tools. By default, you.")
@click.option(
    "--agent", default="assistant", show_default=True, help="The agent that the client acts as."
)
@common.json_option
def import_mcp_config(file: Path, owner: str | None, agent: str, as_json: bool) -> None:
    """Import every server in an MCP client's config.

    The file is left as it is. The one entry that replaces its servers goes to standard output.
    For your own clients, `reachgate protect` also makes the edits.

    \b
      reachgate import mcp-config ~/.cursor/mcp.json --owner alice
    """
    import contextlib

    import tomlkit

    from reachgate.importers.mcp.client_import import import_client_config

    set_up_mcp_logs(verbose=False)
    report = import_client_config(common.folder().resolve(), file, owner, agent)
    if as_json:
        imports = {key: _fields(done) for key, done in report.imports.items()}
        rest = {"failed": report.failures, "skipped": report.skipped, "entry": report.entry}
        common.print_json({"imported": imports, **rest})
    else:
        with contextlib.redirect_stdout(sys.stderr):
            for done in report.imports.values():
                _report(done)
            for key, cause in report.failures.items():
                common.print_line(f"Not imported, so keep its entry: {key}. {cause}")
            if report.skipped:
                common.print_line(f"Skipped, as disabled: {', '.join(report.skipped)}.")
            if report.agent_file:
                common.print_line(
                    f"Wrote {report.agent_file}. It allows nothing until you edit it."
                )
            if report.entry:
                common.print_line(f"In {file}, replace the imported servers with:")
        if report.entry and file.suffix == ".toml":
            click.echo(tomlkit.dumps(report.entry), nl=False)
        elif report.entry:
            common.print_json(report.entry, indent=2)
    sys.exit(common.EXIT_PROBLEM if report.failures else common.EXIT_OK)


def _report(done: "ServerImport") -> None:
    importing.report(done.imported)
    for note in done.notes:
        common.print_line(f"  {note}")


def _fields(done: "ServerImport") -> dict[str, Any]:
    return {**done.imported._asdict(), "notes": done.notes}


IMPORTS = [import_mcp, import_mcp_config]
