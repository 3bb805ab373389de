"""The `doctor` command, which tries each tool and the store."""

import sys

import click

from reachgate.base.text import count
from reachgate.base.units import parse_duration
from reachgate.cli import common


@click.command()
@click.option(
    "--timeout",
    type=parse_duration,
    metavar="DURATION",
    help="How long each tool may take. By default, settings.function_timeout.",
)
@click.option("--test-webhooks", is_flag=True, help="Send a test message to each webhook.")
@common.json_option
def doctor(timeout: float | None, test_webhooks: bool, as_json: bool) -> None:
    """Test the connections to tools, webhooks and the store.

    It tests connections and credentials, and runs no operation. It also lists owners who are no
    longer in `people`, schemas that have changed at their source, and grants for agents or
    operations that no longer exist. If the project does not load, it tests the parts that do.

    \b
      reachgate doctor --timeout 5s
    """
    import asyncio
    import contextlib

    from reachgate.control.doctor import examine

    with contextlib.redirect_stdout(sys.stderr):  # What a Python tool prints is not the report.
        report = asyncio.run(examine(common.folder(), timeout=timeout, test_webhooks=test_webhooks))
    if as_json:
        common.print_json({"ok": report.ok, "loads": report.loads, "symptoms": report.symptoms})
    else:
        rows = ((s.status, s.kind, s.subject, " ".join(s.message.split())) for s in report.symptoms)
        common.print_table(["STATUS", "KIND", "SUBJECT", "DETAIL"], rows)
        failed = sum(check.status == "failed" for check in report.symptoms)
        note = (
            "" if report.loads else " The project does not load: only its valid parts were tested."
        )
        click.echo(f"\n{count(failed, 'problem')} found.{note}")
    sys.exit(
        common.EXIT_OK
        if report.ok
        else common.EXIT_PROBLEM
        if report.loads
        else common.EXIT_BAD_INPUT
    )


COMMANDS = [doctor]
