"""What a candidate in shadow would have done, and promoting it."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from reachgate.base.enums import Reason, Verdict
from reachgate.base.errors import Misuse, NotFound
from reachgate.base.text import count
from reachgate.control import publishing
from reachgate.store import chain
from reachgate.store.engine.transaction import Transaction
from reachgate.store.tables import publications, shadows
from reachgate.store.tables.publications import Publication, Stage
from reachgate.store.tables.shadows import Tally

MAX_BLOCKED_SHARE = 0.2
_STRICTNESS = [Verdict.ALLOW, Verdict.ASK, Verdict.DENY]


class TooDisruptive(Misuse):
    """The candidate is not known to let the agents go on working."""


@dataclass(frozen=True)
class ShadowReport:
    publication: Publication
    calls: int
    passed: int
    """Those that the live policy allowed or held."""
    blocked: int
    """Those of them on which the candidate is stricter."""
    differences: list[Tally]
    """By agent, and then the most frequent first."""
    unregistered: dict[str, dict[str, int]]
    """The operations that the candidate does not know: how often each agent tried each."""

    @property
    def blocked_share(self) -> float:
        return self.blocked / self.passed if self.passed else 0.0

    def fields(self) -> dict[str, Any]:
        differences = [tally._asdict() for tally in self.differences]
        return {**vars(self), "differences": differences, "blocked_share": self.blocked_share}


def report(tx: Transaction, name: str | None = None) -> ShadowReport:
    """Of the candidate in shadow now, or of a publication that once was."""
    publication = publications.get(tx, name) if name else _running(tx)
    tallies = shadows.tallies(tx, publication.id)
    differences = [tally for tally in tallies if tally.before != tally.after]
    unregistered = defaultdict[str, dict[str, int]](dict)
    for tally in sorted(tallies, key=lambda tally: -tally.calls):
        if tally.reason == Reason.NOT_REGISTERED:
            tries = unregistered[tally.operation]
            tries[tally.agent_id] = tries.get(tally.agent_id, 0) + tally.calls
    return ShadowReport(
        publication,
        sum(tally.calls for tally in tallies),
        sum(tally.calls for tally in tallies if tally.before != Verdict.DENY),
        sum(tally.calls for tally in differences if _is_stricter(tally)),
        sorted(differences, key=lambda tally: (tally.agent_id, -tally.calls, tally.rule)),
        dict(unregistered),
    )


def promote(tx: Transaction, by: str, *, force: bool = False) -> Publication:
    """End the shadow, and put the candidate up for review. Raises TooDisruptive or Misuse."""
    tx.lock(chain.CONTROL)
    found = report(tx)
    if not force and not found.calls:
        raise TooDisruptive("The candidate has decided no call yet.")
    if not force and found.blocked_share > MAX_BLOCKED_SHARE:
        raise TooDisruptive(
            f"The candidate would block {found.blocked:,} of the {count(found.passed, 'call')} "
            f"that passed, which is more than {MAX_BLOCKED_SHARE:.0%}."
        )
    forced = "forced" if force else ""
    return publishing.submit(
        tx, publications.save(tx, found.publication, "promote", by, forced), by
    )


def stop(tx: Transaction, by: str) -> Publication:
    tx.lock(chain.CONTROL)
    running = _running(tx)
    publishing.require_person(publishing.judge(tx, running), by)
    return publications.save(tx, running, "stop", by, state=Stage.STOPPED)


def _running(tx: Transaction) -> Publication:
    if (running := publications.in_use(tx)[1]) is None:
        raise NotFound("No candidate is in shadow. Start one with `reachgate publish --shadow`.")
    return running


def _is_stricter(tally: Tally) -> bool:
    return _STRICTNESS.index(Verdict(tally.after)) > _STRICTNESS.index(Verdict(tally.before))
