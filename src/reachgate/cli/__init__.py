"""The `reachgate` command.

Each folder here has the commands of one heading in the help. A module that sets `COMMANDS` adds
those commands, and `HEADINGS` places them in the help. One that sets `IMPORTS` adds to `import`.
All are imported at start, so they import nothing heavy until a command runs.

`common` has the shared options and output, and `remote` has the `--url` option.
"""

import io
import os
import pkgutil
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from reachgate.base.text import well_formed
from reachgate.base.variables import INSIDE_VARIABLE
from reachgate.cli.common import (
    EXIT_BAD_INPUT,
    defer_gc,
    is_folder_given,
    personal_or_here,
    print_error,
)
from reachgate.cli.importing import import_

HEADINGS = {
    "Start here": "demo protect init import",
    "Coding agents and MCP clients": "status unprotect hook mcp",
    "Write and test a policy": "check test explain matrix who-can risks suggest preset schema",
    "Run agents": "call team serve console key login logins logout",
    "Approve, grant and suspend": "approvals approve reject grant grants revoke suspend resume",
    "Change a policy": "diff backtest report publish revisions shadow promote rollback reload",
    "See what happened": "trace runs replay usage events verify",
    "Maintain": "doctor prune archive erase rotate-key move completion",
}
"""The commands, in the order in which the help shows them."""
_ALSO_PERSONAL = (
    *("approvals", "approve", "reject", "grants", "revoke", "runs", "suspend", "resume", "console"),
    *("check", "test", "explain", "matrix", "who-can", "risks", "suggest", "doctor"),
    *("trace", "replay", "usage", "verify", "events", "login", "logins", "logout", "prune"),
)
"""The commands that take the personal project where there is no other."""


class _Commands(click.Group):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for module in pkgutil.walk_packages(__path__, f"{__name__}."):
            found = vars(import_module(module.name))
            for command in found.get("COMMANDS", ()):
                self.add_command(command)
            for command in found.get("IMPORTS", ()):
                import_.add_command(command)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Write the commands before the options, so that a newcomer reads them first."""
        for heading, names in HEADINGS.items():
            with formatter.section(heading):
                formatter.write_dl(
                    [(f"{n:10}", self.commands[n].get_short_help_str(64)) for n in names.split()]
                )
        click.Command.format_options(self, ctx, formatter)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        for argument in args:  # Only a file's name may be invalid UTF-8.
            if argument != well_formed(argument) and not os.path.lexists(argument):
                raise click.UsageError(f"{argument!a} is not UTF-8. Set the terminal to UTF-8.")
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.NoSuchOption as error:
            if error.option_name == "-C":
                raise click.UsageError(
                    "-C goes before the command: reachgate -C FOLDER COMMAND."
                ) from None
            raise
        except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
            raise
        except Exception as error:
            if not _print_user_error(error):
                raise
            ctx.exit(EXIT_BAD_INPUT)


def _print_user_error(error: Exception) -> bool:
    """Print the error if it is one that the user can fix. Returns whether it was."""
    import reachgate

    if isinstance(error, reachgate.ProjectError):
        click.echo(str(error), err=True)
    elif isinstance(error, reachgate.Misuse):
        print_error(str(error))
    elif isinstance(error, OSError) and error.filename:
        print_error(f"{error.filename}: {error.strerror}.")
    elif isinstance(error, reachgate.StoreUnavailable):
        print_error(f"The store is unavailable: {error}")
    else:
        return False
    return True


_EPILOG = """\
`reachgate COMMAND --help` explains a command. `reachgate completion --help` sets up the Tab key.

The exit status is 0 for success, 1 for a problem such as a denied call or a failed case, 2 for
input that cannot be used, and 3 when something waits for approval."""


@click.group(
    cls=_Commands, epilog=_EPILOG, context_settings={"help_option_names": ["-h", "--help"]}
)
@click.option(
    "-C",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    default=".",
    metavar="FOLDER",
    help="The project's folder. The default is the current folder.",
)
@click.version_option(package_name="reachgate")
@click.pass_context
def main(ctx: click.Context, folder: Path) -> None:
    """Declare, check and record everything that AI agents can touch."""
    if INSIDE_VARIABLE in os.environ:
        print_error("No agent can run the gateway's own program.")
        ctx.exit(EXIT_BAD_INPUT)
    defer_gc()
    may_be_personal = ctx.invoked_subcommand in _ALSO_PERSONAL and not is_folder_given()
    ctx.obj = personal_or_here() if may_be_personal else folder
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
