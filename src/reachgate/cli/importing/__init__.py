"""The `import` group of commands, and the report that they share."""

from typing import TYPE_CHECKING

import click

from reachgate.base.text import count, series
from reachgate.cli import common

if TYPE_CHECKING:
    from reachgate.importers.toolfile import Imported


@click.group("import")
def import_() -> None:
    """Register tools from MCP servers, OpenAPI or Python code.

    Each tool is written to a file for you to review.
    """


def report(imported: "Imported") -> None:
    if imported.is_new:
        added = count(len(imported.added), "operation")
        common.print_line(f"{imported.diff}Wrote {added} to {imported.path}.")
    elif not imported.diff:
        common.print_line(f"{imported.path} is up to date.")
    else:
        common.print_line(f"{imported.diff}\nUpdated {imported.path}.")
        changes = {
            "New, so disabled until you review": imported.added,
            "Changed": imported.changed,
            "Gone, so disabled": imported.gone,
        }
        for heading, names in changes.items():
            if names:
                common.print_line(f"{heading}: {series(names, 'and')}.")


COMMANDS = [import_]
