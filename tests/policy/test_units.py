from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from reachgate.base import units


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        *[(text, 20) for text in ("20s", "20 seconds", "20 Sec", 20, "20", "20秒")],
        *[("2h", 7200), ("1h30m", 5400), ("1 hour 30 minutes", 5400), ("1.5d", 129600)],
        ("250ms", 0.25),
    ],
)
def test_durations(text, seconds):
    assert units.parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "soon", "-5s", "0s", "1 month", "1,5h", True, "9" * 18 + "d"])
def test_not_durations(text):
    with pytest.raises(ValueError, match="duration"):
        units.parse_duration(text)


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        *[(t, "10/minute") for t in ("10/min", "10 per minute", "10 / Minute", "10次/分钟")],
        *[("5/30s", "5/30 seconds"), ("1,000 calls per hour", "1000/hour"), ("2/run", "2/run")],
    ],
)
def test_rates(text, meaning):
    assert str(units.parse_rate(text)) == meaning


@pytest.mark.parametrize("text", ["10", "1.5/min", "10/month", "10/0s", "2/3 runs", "1,5/min"])
def test_not_rates(text):
    with pytest.raises(ValueError, match="rate"):
        units.parse_rate(text)


def test_a_budget_is_for_a_calendar_period():
    assert str(units.parse_budget("0.30 per day")) == "0.30/day"
    with pytest.raises(ValueError, match="hour, day, month, year or run"):
        units.parse_budget("5/minute")


@pytest.mark.parametrize(
    ("now", "unit", "zone", "name", "end"),
    [
        ("2026-12-31T16:00", "month", "Asia/Shanghai", "2027-01", "2027-01-31T16:00"),
        ("2027-03-14T06:00", "day", "America/New_York", "2027-03-14", "2027-03-15T04:00"),
        ("2027-11-07T05:30", "hour", "America/New_York", "2027-11-07T01-0400", "2027-11-07T06:00"),
        ("2027-11-07T06:30", "hour", "America/New_York", "2027-11-07T01-0500", "2027-11-07T07:00"),
        ("2027-01-01T00:00", "hour", "Asia/Kolkata", "2027-01-01T05+0530", "2027-01-01T00:30"),
    ],
)
def test_calendar_periods(now, unit, zone, name, end):
    now, end = (datetime.fromisoformat(text).replace(tzinfo=UTC) for text in (now, end))
    found, ends = units.calendar_period(now, unit, ZoneInfo(zone))
    assert (found, ends.astimezone(UTC)) == (name, end)
