"""The `reachgate` command.

Each module here that sets `COMMANDS` adds its commands to the help, under a heading; one that sets
`IMPORTS` adds to `import`. All are imported at start, so they import nothing heavy until a
command runs.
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
from reachgate.cli.common import EXIT_BAD_INPUT, defer_gc, personal_or_here, print_error
from reachgate.cli.importing import import_

HEADINGS = ("Start", "Author", "Run", "Govern", "Change", "Audit")
_ALSO_PERSONAL = (
    *("approvals", "approve", "reject", "grants", "revoke", "runs", "suspend", "resume", "console"),
    *("check", "test", "explain", "matrix", "who-can", "risks", "suggest", "doctor"),
    *("trace", "replay", "usage", "verify", "events", "login", "logins", "logout"),
)
"""The commands that take the personal project where there is no other."""


class _Commands(click.Group):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.by_heading: dict[str, list[click.Command]] = {heading: [] for heading in HEADINGS}
        for module in pkgutil.iter_modules(__path__):
            found = vars(import_module(f"{__name__}.{module.name}"))
            for heading, commands in found.get("COMMANDS", {}).items():
                self.by_heading[heading] += commands
                self.commands.update({command.name: command for command in commands})
            for command in found.get("IMPORTS", ()):
                import_.add_command(command)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, commands in self.by_heading.items():
            if commands:
                with formatter.section(heading):
                    formatter.write_dl(
                        [(f"{c.name:10}", c.get_short_help_str(66)) for c in commands]
                    )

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


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "-C",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    default=".",
    metavar="FOLDER",
    help="The project's folder. By default, this one.",
)
@click.version_option(package_name="reachgate")
@click.pass_context
def main(ctx: click.Context, folder: Path) -> None:
    """Declare, check and record everything that AI agents can touch.

    Exit status: 0 fine, 1 a problem (such as a denied call or a failed case), 2 unusable input,
    3 held for approval.
    """
    if "REACHGATE_INSIDE_COMMAND" in os.environ:  # Set by the command adapter.
        print_error("No agent can run the gateway's own program.")
        ctx.exit(EXIT_BAD_INPUT)
    defer_gc()
    is_given = ctx.get_parameter_source("folder") is not click.core.ParameterSource.DEFAULT
    may_be_personal = ctx.invoked_subcommand in _ALSO_PERSONAL and not is_given
    ctx.obj = personal_or_here() if may_be_personal else folder
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
