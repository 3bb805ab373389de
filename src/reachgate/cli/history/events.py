"""The `events` command."""

import time
from collections.abc import Iterator
from datetime import datetime
from typing import TYPE_CHECKING, Any

import click

from reachgate.cli import common, remote

if TYPE_CHECKING:
    from reachgate.admin.events import EventFormat

_POLL_SECONDS = 0.5
_RETRY_SECONDS = 2


@click.command()
@click.option("--after", metavar="CURSOR", help="Start after the event that has this cursor.")
@click.option("--follow", is_flag=True, help="Keep running, and print new events as they happen.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["json", "ocsf"], case_sensitive=False),
    help="Print each event as one JSON line: the gateway's own, or OCSF for a SIEM.",
)
@click.option("--json", "as_json", is_flag=True, help="The same as --format json.")
@remote.url_option
def events(after: str | None, follow: bool, form: "EventFormat | None", as_json: bool) -> None:
    """Print every record as an event, each exactly once.

    \b
      reachgate events --json --follow --after CURSOR
    """
    for event in _read(after, form or "json", follow=follow):
        if form or as_json:
            common.print_json(event)
        else:
            common.print_line(_summary(event))


def _read(after: str | None, form: "EventFormat", *, follow: bool) -> Iterator[dict[str, Any]]:
    """The events after a cursor. A follower that has reached its source once outlasts outages."""
    from reachgate.admin.events import MAX_PAGE, page
    from reachgate.base.errors import StoreUnavailable

    has_read = is_down = False
    while True:
        try:
            found = remote.admin(page, after, MAX_PAGE, form)
        except StoreUnavailable as error:
            if not (follow and has_read):
                raise
            if not is_down:
                common.print_error(f"The store is unavailable: {error} Trying again.")
            is_down = True
            time.sleep(_RETRY_SECONDS)
            continue
        has_read, is_down, after = True, False, found.next
        yield from found.events
        if not found.more:
            if not follow:
                return
            time.sleep(_POLL_SECONDS)


def _summary(event: dict[str, Any]) -> str:
    data = event["data"]
    names = ("id", "name", "target", "tool", "disposition", "status")
    about = [event["agent_id"], event["operation"], *map(data.get, names)]
    about.append(data.get("by") and f"by {data['by']}")
    when = common.format_time(datetime.fromisoformat(event["timestamp"]))
    return f"{when}  {event['cursor']:>18}  {event['type']:20}  {' '.join(filter(None, about))}"


COMMANDS = [events]
