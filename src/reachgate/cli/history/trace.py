"""The commands that read and check the trace: `trace` and `verify`."""

import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from reachgate.base.text import clip, count
from reachgate.cli import common, remote
from reachgate.cli.common import ARCHIVED_NOTE

if TYPE_CHECKING:
    from reachgate.admin.models import RecordedCall, Selection

_DEFAULT_ROWS = 50


@click.command()
@click.option("--agent", metavar="ID", help="Only this agent.")
@click.option("--run", "run_id", metavar="ID", help="A run, with its child runs.")
@click.option("--request", "request_id", metavar="ID", help="A call, with the calls it led to.")
@click.option("--operation", metavar="NAME", help="A name, or a pattern such as 'bank.*'.")
@click.option(
    "--disposition",
    type=click.Choice(["allow", "deny", "ask"], case_sensitive=False),
    help="Only calls with this decision.",
)
@click.option("--observed", is_flag=True, help="Only calls that observe_until let through.")
@common.only_user_option
@common.only_context_option
@click.option("--since", metavar="TIME", help="A time, or how long ago, such as 2h.")
@click.option("--until", metavar="TIME", help="The end of the period, written like --since.")
@click.option(
    "--limit",
    type=common.LIMIT,
    help=f"Show only this many of the newest. A table shows {_DEFAULT_ROWS}.",
)
@click.option("--json", "form", flag_value="json", help="Print every call as one JSON line.")
@click.option("--csv", "form", flag_value="csv", help="Print every call as a row of CSV.")
def trace(
    agent: str | None,
    run_id: str | None,
    request_id: str | None,
    operation: str | None,
    disposition: str | None,
    observed: bool,
    user: str | None,
    context: dict[str, Any],
    since: str | None,
    until: str | None,
    limit: int | None,
    form: str | None,
) -> None:
    """List recorded calls, oldest first.

    \b
      reachgate trace --disposition deny --since 1h
    """
    from reachgate.admin import erasure, queries
    from reachgate.admin.models import CALL_FIELDS, RunFilter, Selection
    from reachgate.base.enums import Verdict

    verdict = Verdict(disposition) if disposition else None
    times = common.time_range(since, until)
    only = RunFilter.of(user, context)
    selection = Selection(agent, run_id, request_id, operation, verdict, *times, observed, only)
    found: Iterable[RecordedCall]
    if form and limit is None:
        found = _export(selection)
    else:
        found = queries.trace_page(common.actor(), selection, limit or _DEFAULT_ROWS, newest=True)[
            0
        ][::-1]
    if form == "json":
        for call in found:
            common.print_json(call.fields())
    elif form == "csv":
        common.print_csv(CALL_FIELDS, (call.fields() for call in found))
    else:
        print_calls(list(found), cut_at=None if limit else _DEFAULT_ROWS)
    if erasure.omits_archived(common.actor(), selection.since):
        common.print_error(ARCHIVED_NOTE)


def _export(selection: "Selection") -> Iterator["RecordedCall"]:
    """Stream all the selected calls, with a progress bar."""
    from reachgate.admin import queries

    with common.progress("Export", streams=True) as progress:
        for call in queries.all_calls(common.actor(), selection):
            progress(call.position)
            yield call


def print_calls(found: list["RecordedCall"], cut_at: int | None = None) -> None:
    if not found:
        click.echo("No recorded call matches.")
        return
    users = ["USER"] * any(call.user for call in found)
    common.print_table(
        ("TIME", "REQUEST", "AGENT", *users, "OPERATION", "STATUS", "REASON", "ARGUMENTS"),
        (
            (
                *(common.format_time(call.at), call.request_id, call.agent_id),
                *(call.user.id if call.user else "" for _ in users),
                call.operation,
                *(call.status, "observed" if call.observed else call.fields()["reason"]),
                f"({call.decided.erased})"
                if call.decided.erased
                else clip(json.dumps(call.checked, ensure_ascii=False), 80),
            )
            for call in found
        ),
    )
    if len(found) == cut_at:
        click.echo(f"These are the latest {cut_at}. For more, use --limit or --json.")


@click.command()
@click.option(
    "--checkpoint",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A file from an earlier --save. It also finds records that were removed from the end.",
)
@click.option(
    "--save",
    type=click.Path(dir_okay=False, path_type=Path),
    help="If no problem is found, write a checkpoint here. Keep it away from the database.",
)
@click.option("--skip-archives", is_flag=True, help="Do not read the archives' files.")
@remote.url_option
@common.json_option
def verify(checkpoint: Path | None, save: Path | None, skip_archives: bool, as_json: bool) -> None:
    """Find any record or run that was edited or removed.

    \b
      reachgate verify --checkpoint yesterday.json --save today.json
    """
    from reachgate.admin import maintenance

    earlier = checkpoint.read_bytes() if checkpoint else None
    result = remote.admin(maintenance.verify, earlier, with_archives=not skip_archives)
    report = {"ok": not result.findings, **vars(result)}
    if save and not result.findings:
        save.write_text(json.dumps(report) + "\n")
    if as_json:
        common.print_json(report)
    elif result.findings:
        common.print_line(
            "\n".join([*result.findings, "The trace has been tampered with or damaged."])
        )
    else:
        chains = count(len(result.checkpoint), "chain")
        click.echo(f"The trace is whole: {count(result.records, 'record')} in {chains}.")
        if result.archived:
            unread = ", which were not read" if skip_archives else ""
            click.echo(f"{result.archived:,} of them are in archives{unread}.")
    sys.exit(common.EXIT_PROBLEM if result.findings else common.EXIT_OK)


COMMANDS = [trace, verify]
