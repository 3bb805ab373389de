"""`import`, and how each of its sources reports."""

from typing import TYPE_CHECKING

import click

from reachgate.base.text import count, series
from reachgate.cli import shell

if TYPE_CHECKING:
    from reachgate.importers.toolfile import Imported


@click.group("import")
def import_() -> None:
    """Register tools from their own definitions, in a file to review."""


def report(imported: "Imported") -> None:
    if imported.is_new:
        shell.say(f"Wrote {count(len(imported.added), 'operation')} to {imported.path}.")
    elif not imported.diff:
        shell.say(f"{imported.path} is up to date.")
    else:
        shell.say(f"{imported.diff}\nUpdated {imported.path}.")
        news = {
            "New, so disabled until you review": imported.added,
            "Changed": imported.changed,
            "Gone, so disabled": imported.gone,
        }
        for heading, names in news.items():
            if names:
                shell.say(f"{heading}: {series(names, 'and')}.")


COMMANDS = {"Start": [import_]}
