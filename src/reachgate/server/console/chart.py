"""The geometry of the chart of calls. Heights are percentages, so it fits any width."""

import itertools
from datetime import datetime
from typing import NamedTuple

from reachgate.admin.models import Counts, Period
from reachgate.audit.activity import Slot


class Bar(NamedTuple):
    start: datetime
    period: Period
    counts: Counts
    pieces: list[tuple[str, float, float]]
    """Each verdict, with its top and its height. Refusals stand on the axis, to be compared."""


class Chart(NamedTuple):
    top: int
    bars: list[Bar]


def chart(slots: list[Slot]) -> Chart:
    highest = max(slot.counts.total for slot in slots)
    rounds = (step * 10**power for power in itertools.count() for step in (2, 4, 6, 8, 10))
    top = next(value for value in rounds if value >= highest)
    bars = []
    for start, period, counts in slots:
        pieces, floor = [], 100.0
        for verdict, count in (
            ("deny", counts.refused),
            ("ask", counts.held),
            ("allow", counts.allowed),
        ):
            if count:
                height = max(1.0, 100 * count / top)  # One refusal among thousands still shows.
                floor -= height
                pieces.append((verdict, round(floor, 2), round(height, 2)))
        bars.append(Bar(start, period, counts, pieces))
    return Chart(top, bars)
