"""The `move` command, which copies a SQLite store to PostgreSQL."""

import sys

import click

from reachgate.base.text import count
from reachgate.cli import common


@click.command()
@click.argument("url")
@common.json_option
def move(url: str, as_json: bool) -> None:
    """Copy the SQLite store to an empty PostgreSQL database.

    Stop the project's gateways first. The copy is verified. The SQLite file keeps its rows, but is
    not opened again.

    \b
      reachgate move '${env:NEW_DATABASE}'
      reachgate move postgresql://reachgate@db.corp.example/reachgate
    """
    from reachgate.admin import maintenance

    def progress(table: str) -> None:
        if sys.stderr.isatty():
            click.echo(f"Copying {table}…" if table else "Verifying…", err=True)

    moved = maintenance.move(common.actor(), url, progress)
    findings = moved.verification.findings
    if as_json:
        common.print_json({"ok": not findings, "rows": moved.rows, **vars(moved.verification)})
    else:
        whole = f"The trace is whole: {count(moved.verification.records, 'record')}."
        lines = [
            f"Copied {count(sum(moved.rows.values()), 'row')} in {len(moved.rows)} tables.",
            *([*findings, "The trace was damaged before the move."] if findings else [whole]),
            *maintenance.AFTER_MOVE,
        ]
        common.print_line("\n".join(lines))
    sys.exit(common.EXIT_PROBLEM if findings else common.EXIT_OK)


COMMANDS = [move]
