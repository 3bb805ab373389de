"""Reading the event stream, for auditors, admins and hosts."""

from typing import Literal

from reachgate.admin.actor import Actor
from reachgate.audit.events import stream
from reachgate.audit.events.ocsf import to_ocsf
from reachgate.audit.events.stream import EventPage
from reachgate.store.tables import expiry

EventFormat = Literal["json", "ocsf"]
MAX_PAGE = 1000


def page(
    actor: Actor, after: str | None = None, limit: int = MAX_PAGE, format: EventFormat = "json"
) -> EventPage:
    """The events after a cursor. Raises EventsGone in place of a gap."""
    actor.require_auditor()
    more_expired = expiry.record_expired(actor.store)
    found = stream.read_page(actor.store, after, limit)
    found.more |= more_expired
    if format == "ocsf":
        run_ids = {each["run_id"] for each in found.events if each["run_id"]}
        with actor.store.read() as tx:
            users = stream.users_of(tx, run_ids)
        found.events = [to_ocsf(each, users.get(each["run_id"])) for each in found.events]
    return found
