"""Risk profiles: what harm a call of an operation can do, and through which arguments."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

ANY_TEXT = "free_text"
"""In `RiskProfile.untrusted`: free text, wherever it is in the result."""
WHOLE_RESULT = "all"
"""In `RiskProfile.untrusted`: the result is a document, and none of it is a structured field."""


class Risk(StrEnum):
    SENDS = "sends"
    """It sends data out, to other people or to a public place."""
    FETCHES = "fetches"
    """It contacts a host that an argument names, even as a read."""
    SPENDS = "spends"
    DESTROYS = "destroys"
    ACCESS = "access"
    """It changes credentials, keys, members, sharing or permissions."""
    RUNS = "runs"
    """It runs code or commands that its arguments dictate."""
    UNKNOWN = "unknown"
    """It is a write that could not be classified."""


class Evidence(NamedTuple):
    """One reason for a part of a profile."""

    finding: str
    """`reads`, `writes`, a `Risk`, `destinations`, `targets` or `untrusted`."""
    source: str
    """Where it was seen, such as `name`, `description`, `argument` or `declared`."""
    text: str
    """What was seen there."""


@dataclass(frozen=True)
class RiskProfile:
    """An operation's risks. Paths are written as `Selector` reads them, and can lead to a list."""

    writes: bool
    """Whether it changes or sends something. A read that fetches a URL does not."""
    risks: frozenset[Risk] = frozenset()
    """Empty for a plain read, and for an ordinary write such as making a note or a draft."""
    destinations: tuple[str, ...] = ()
    """The arguments that say where data or money goes, or who gets access."""
    targets: tuple[str, ...] = ()
    """The arguments that name the thing that is acted on."""
    untrusted: tuple[str, ...] = (ANY_TEXT,)
    """The paths in the result that an outsider can write, or `ANY_TEXT` or `WHOLE_RESULT`."""
    reasons: tuple[Evidence, ...] = ()
    any_address: bool = False
    """Whether a URL, or a write's mail address, is a destination in any argument."""

    def lost_from(self, old: "RiskProfile") -> Iterator[str]:
        """What an older profile has that this one lacks, in the words of `risk:`."""
        if old.writes and not self.writes:
            yield "writes: true"
        yield from (f"risks: {risk}" for risk in sorted(old.risks - self.risks))
        yield from (f"destinations: {p}" for p in old.destinations if p not in self.destinations)
        if old.any_address and not self.any_address:
            yield "destinations: any address"
        checked = (*self.destinations, *self.targets)
        yield from (f"targets: {path}" for path in old.targets if path not in checked)
        if WHOLE_RESULT not in self.untrusted:
            yield from (f"untrusted: {p}" for p in old.untrusted if p not in self.untrusted)
