"""The `usage` command, which reports calls and cost against the budgets."""

import dataclasses
from typing import TYPE_CHECKING

import click

from reachgate.cli import common
from reachgate.cli.common import ARCHIVED_NOTE

if TYPE_CHECKING:
    from reachgate.audit.usage import Usage

_GROUPS = ("agent", "operation", "owner")


@click.command()
@click.option(
    "--by",
    type=click.Choice(_GROUPS),
    multiple=True,
    help="What to group by. By default, all three.",
)
@click.option("--agent", metavar="ID", help="Only this agent.")
@click.option("--since", metavar="TIME", help="A time, or how long ago. By default, this month.")
@click.option("--until", metavar="TIME", help="The end of the period, written like --since.")
@click.option("--json", "form", flag_value="json", help="Print JSON.")
@click.option("--csv", "form", flag_value="csv", help="Print CSV: uses, then budgets.")
def usage(
    by: tuple[str, ...], agent: str | None, since: str | None, until: str | None, form: str | None
) -> None:
    """Report calls, time, bytes and cost, and the use of budgets.

    \b
      reachgate usage --by owner --since 7d --csv
    """
    from reachgate.admin import queries
    from reachgate.audit import usage as audit

    groups = [group for group in _GROUPS if group in (by or _GROUPS)]
    times = common.time_range(since, until)
    report = queries.usage(common.actor(last_good=True), *times, groups, agent)
    if form == "json":
        common.print_json(report)
    elif form == "csv":
        fields = (*dataclasses.fields(audit.GroupUsage), *dataclasses.fields(audit.BudgetUse))
        rows = [{"kind": "use", **vars(use)} for use in report.uses]
        rows += [{"kind": "budget", **vars(budget)} for budget in report.budgets]
        common.print_csv(["kind", *dict.fromkeys(field.name for field in fields)], rows)
    else:
        _print_tables(report, groups)
    if report.omits_archived:
        common.print_error(ARCHIVED_NOTE)


def _print_tables(report: "Usage", groups: list[str]) -> None:
    span = f"Since {common.format_time(report.since)}"
    span += f", until {common.format_time(report.until)}" if report.until else ""
    click.echo(f"{span}:" + ("" if report.uses else " no calls."))
    if report.uses:
        common.print_table(
            (*map(str.upper, groups), "CALLS", "DENIED", "HELD", "SECONDS", "BYTES", "COST"),
            (
                (
                    *(getattr(use, group) for group in groups),
                    *(use.calls, use.denied, use.held, f"{use.time_ms / 1000:.2f}"),
                    *(use.result_bytes, f"{use.cost:f}"),
                )
                for use in report.uses
            ),
        )
    if report.budgets:
        click.echo()
        common.print_table(
            ("AGENT", "OPERATION", "MEASURE", "PER", "PERIOD", "USED", "BUDGET", "SHARE"),
            (
                (
                    *(b.agent, b.operation, b.measure, b.per, b.period, f"{b.used:f}", b.budget),
                    f"{b.used / b.budget:.0%}" if b.budget else "",
                )
                for b in report.budgets
            ),
        )


COMMANDS = [usage]
