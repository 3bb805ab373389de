"""`doctor`."""

import sys

import click

from reachgate.base.text import count
from reachgate.base.units import parse_duration
from reachgate.cli import shell


@click.command()
@click.option(
    "--timeout",
    type=parse_duration,
    metavar="DURATION",
    help="How long each tool may take. By default, settings.function_timeout.",
)
@shell.json_option
def doctor(timeout: float | None, as_json: bool) -> None:
    """Try each tool and the store, and find what has gone stale.

    Connections and credentials are tried outside any agent, and no operation runs. It also lists
    owners who are no longer among the people, schemas that have drifted, and grants that point at
    nothing. Of a project that does not load, it tries the parts that do.

    \b
      reachgate doctor --timeout 5s
    """
    import asyncio
    import contextlib

    from reachgate.control.doctor import examine

    with contextlib.redirect_stdout(sys.stderr):  # What a Python tool prints is not the report.
        checkup = asyncio.run(examine(shell.folder(), timeout=timeout))
    if as_json:
        shell.print_json({"ok": checkup.ok, "loads": checkup.loads, "symptoms": checkup.symptoms})
    else:
        rows = (
            (s.status, s.kind, s.subject, " ".join(s.message.split())) for s in checkup.symptoms
        )
        shell.print_table(["STATUS", "KIND", "SUBJECT", "DETAIL"], rows)
        failed = sum(symptom.status == "failed" for symptom in checkup.symptoms)
        ending = (
            "" if checkup.loads else " The project does not load: only its sound parts were tried."
        )
        click.echo(f"\n{count(failed, 'problem')} found.{ending}")
    sys.exit(shell.FINE if checkup.ok else shell.FINDING if checkup.loads else shell.UNUSABLE)


COMMANDS = {"Audit": [doctor]}
