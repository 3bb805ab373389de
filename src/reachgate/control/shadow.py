"""What a candidate in shadow would have done."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from reachgate.base.enums import Reason, Verdict
from reachgate.base.errors import NotFound
from reachgate.base.text import count
from reachgate.store.engine.transaction import Transaction
from reachgate.store.tables import publications, shadows
from reachgate.store.tables.publications import Publication
from reachgate.store.tables.shadows import Tally

MAX_BLOCKED_SHARE = 0.2
_STRICTNESS = [Verdict.ALLOW, Verdict.ASK, Verdict.DENY]


@dataclass(frozen=True)
class ShadowReport:
    publication: Publication
    calls: int
    passed: int
    """The calls that the live policy allowed or held."""
    blocked: int
    """The passed calls on which the candidate is stricter."""
    differences: list[Tally]
    """The changed verdicts by agent, the most frequent first."""
    unregistered: dict[str, dict[str, int]]
    """The operations that the candidate does not know: how often each agent tried each."""

    @property
    def blocked_share(self) -> float:
        return self.blocked / self.passed if self.passed else 0.0

    @property
    def objection(self) -> str | None:
        """Why the candidate should not be promoted, if it is not known to let agents work."""
        if not self.calls:
            return "The candidate has decided no call yet."
        if self.blocked_share > MAX_BLOCKED_SHARE:
            return (
                f"The candidate would block {self.blocked:,} of the {count(self.passed, 'call')} "
                f"that passed, which is more than {MAX_BLOCKED_SHARE:.0%}."
            )
        return None

    def fields(self) -> dict[str, Any]:
        differences = [tally._asdict() for tally in self.differences]
        return {**vars(self), "differences": differences, "blocked_share": self.blocked_share}


def report(tx: Transaction, name: str | None = None) -> ShadowReport:
    """Report on the candidate in shadow now, or on a publication that once was."""
    publication = publications.get(tx, name) if name else running(tx)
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


def running(tx: Transaction) -> Publication:
    if (candidate := publications.in_use(tx)[1]) is None:
        raise NotFound("No candidate is in shadow. Start one with `reachgate publish --shadow`.")
    return candidate


def _is_stricter(tally: Tally) -> bool:
    return _STRICTNESS.index(Verdict(tally.after)) > _STRICTNESS.index(Verdict(tally.before))
