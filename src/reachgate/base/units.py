"""Durations, rates, hours and timestamps, in the ways that people write them."""

import math
import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from decimal import Decimal
from typing import NamedTuple

from reachgate.base.phrases import phrase
from reachgate.base.text import quote

EVER = "ever"
"""The period of a budget that never starts again."""
_SPELLINGS = {
    "millisecond": "ms msec msecs milliseconds 毫秒",
    "second": "s sec secs seconds 秒",
    "minute": "m min mins minutes 分 分钟",
    "hour": "h hr hrs hours 时 小时",
    "day": "d days 天 日",
    "week": "w wk weeks 周",
    "month": "mo months 月",
    "year": "y yr years 年",
    EVER: "forever lifetime total 永久",
    "run": "runs",
}
_UNITS = {word: unit for unit, words in _SPELLINGS.items() for word in (unit, *words.split())}
SECONDS = {
    "millisecond": 0.001,
    "second": 1,
    "minute": 60,
    "hour": 3600,
    "day": 86400,
    "week": 604800,
}
LONGEST = 100 * 366 * 86400
_FIRST, _LAST = datetime(2, 1, 1, tzinfo=UTC), datetime(9999, 1, 1, tzinfo=UTC)
_NUMBER = r"[0-9]{1,18}(?:\.[0-9]{1,18})?"
_SPAN = rf"({_NUMBER}) ?([^\W\d]+) ?"
_QUOTA = re.compile(rf"({_NUMBER}) ?(?:calls? ?|次)?(?:/|／|per |每) ?([0-9]{{1,9}})? ?([^\W\d]+)")
_HOURS = re.compile(r"([0-9]{1,2}):([0-5][0-9]) ?(?:-|–|~|to) ?([0-9]{1,2}):([0-5][0-9])")
_YEAR_FIRST = re.compile(r"^([0-9]{4})[/年]([0-9]{1,2})[/月]([0-9]{1,2})日?")


def _tidy(text: str) -> str:
    return " ".join(text.lower().split())


def parse_duration(value: object) -> float:
    """Seconds, from `20s`, `20 seconds`, `1h30m` or a bare number of seconds."""
    value = value.total_seconds() if isinstance(value, timedelta) else value
    text, seconds = _tidy(str(value)), math.nan
    if type(value) is float or re.fullmatch(_NUMBER, text):
        seconds = float(text)
    elif re.fullmatch(f"(?:{_SPAN}){{1,6}}", text):
        spans = re.findall(_SPAN, text)
        seconds = sum(float(n) * SECONDS.get(_UNITS.get(unit, ""), math.nan) for n, unit in spans)
    if math.isnan(seconds):
        raise ValueError(
            phrase(
                "%(text)s is not a duration. Write it like 20s, 5 minutes or 2h.", text=quote(value)
            )
        )
    if not 0.001 <= seconds <= LONGEST:
        raise ValueError(
            phrase(
                "%(text)s is out of range: a duration is from 1ms to 100 years.", text=quote(value)
            )
        )
    return seconds


def show_duration(seconds: float) -> str:
    """The two largest units, rounded up to a second: `45s`, `2h 5m`."""
    if 0 < seconds < 1:
        return f"{math.ceil(seconds * 1000)}ms"
    rest, parts = max(0, math.ceil(seconds)), []
    for letter, size in (("d", 86400), ("h", 3600), ("m", 60), ("s", 1)):
        count, rest = divmod(rest, size)
        if count:
            parts.append(f"{count}{letter}")
    return " ".join(parts[:2]) or "0s"


class Quota(NamedTuple):
    """An amount that is allowed in a period of time, or in one run."""

    amount: Decimal
    units: int
    unit: str

    def __str__(self) -> str:
        span = self.unit if self.units == 1 else f"{self.units} {self.unit}s"
        return f"{self.amount}/{span}"


def _parse_quota(text: str) -> Quota | None:
    match = _QUOTA.fullmatch(re.sub(r"(?<=[0-9])[,_](?=[0-9]{3}\b)", "", _tidy(text)))
    if match is None or match[3] not in _UNITS:
        return None
    return Quota(Decimal(match[1]), int(match[2] or 1), _UNITS[match[3]])


def parse_rate(text: str) -> Quota:
    """Calls in a sliding window or a run: `10/min`, `10 per minute`, `5/30s`, `2/run`."""
    quota = _parse_quota(text)
    if quota and (days := {"month": 30, "year": 365}.get(quota.unit)):
        raise ValueError(
            f"A {quota.unit} has no fixed length. Use a budget, or a rate per {days} days."
        )
    if quota and quota.unit == EVER:
        raise ValueError(f"A rate starts again. Write `budget: {quota}`.")
    if quota and quota.amount == int(quota.amount):
        per_run = quota.unit == "run" and quota.units == 1
        if per_run or 0 < quota.units * SECONDS.get(quota.unit, 0) <= LONGEST:
            return quota
    raise ValueError(f"{quote(text)} is not a rate. Write it like 10/minute, 5 per 30s or 2/run.")


def parse_budget(text: str) -> Quota:
    """An amount in a calendar period, in a run or in all: `500/day`, `3000 per month`, `5/ever`."""
    quota = _parse_quota(text)
    if quota and quota.units == 1 and quota.unit in ("hour", "day", "month", "year", "run", EVER):
        return quota
    raise ValueError(
        f"{quote(text)} is not a budget. Write it like 500/day, per hour, day, month, year or run, "
        "or 500/ever for one that never starts again."
    )


def parse_hours(text: str) -> tuple[int, int]:
    """The first minute of the day inside `09:00-18:00`, and the first one past it."""
    if match := _HOURS.fullmatch(_tidy(text).replace("：", ":")):
        start, end = int(match[1]) * 60 + int(match[2]), int(match[3]) * 60 + int(match[4])
        if start != end and start < 1440 and end <= 1440:
            return start, end
    raise ValueError(f'{quote(text)} is not a range of hours. Write it like "09:00-18:00".')


def _as_iso(text: str) -> str:
    """Write a date such as `2027/1/31` or `2027年1月31日` in ISO 8601."""
    return _YEAR_FIRST.sub(lambda day: f"{day[1]}-{day[2]:0>2}-{day[3]:0>2}", text.strip())


def parse_timestamp(text: str, zone: tzinfo) -> datetime:
    """An ISO 8601 date or time, taken to be in `zone` unless it names its own."""
    try:
        timestamp = datetime.fromisoformat(_as_iso(text))
    except ValueError:
        raise ValueError(
            phrase(
                "%(text)s is not a date or time. Write it like 2027-01-31 or 2027-01-31T18:00Z.",
                text=quote(text),
            )
        ) from None
    # 9999-12-31 stands for "never", and could not be moved to another zone or month.
    return min(
        max(timestamp if timestamp.tzinfo else timestamp.replace(tzinfo=zone), _FIRST), _LAST
    )


def show_timestamp(timestamp: datetime, precision: str = "microseconds") -> str:
    """A time as ISO 8601 text, in UTC."""
    return timestamp.astimezone(UTC).isoformat(timespec=precision).replace("+00:00", "Z")


def parse_deadline(text: str, zone: tzinfo) -> datetime:
    """Like `parse_timestamp`, but a bare date lasts to the end of that day."""
    try:
        day = date.fromisoformat(_as_iso(text))
    except ValueError:
        return parse_timestamp(text, zone)
    return datetime.combine(day, time.max, zone)


def calendar_period(now: datetime, unit: str, zone: tzinfo) -> tuple[str, datetime]:
    """The name of the hour, day, month or year that `now` lies in, and when it ends."""
    local = now.astimezone(zone)
    if unit == "hour":  # The offset tells apart the two 01:00s of a night when clocks go back.
        past = timedelta(minutes=local.minute, seconds=local.second, microseconds=local.microsecond)
        return f"{local:%Y-%m-%dT%H%z}", now - past + timedelta(hours=1)
    if unit == "day":
        return f"{local:%Y-%m-%d}", datetime.combine(local.date() + timedelta(1), time.min, zone)
    if unit == "year":
        return f"{local:%Y}", datetime(local.year + 1, 1, 1, tzinfo=zone)
    following = (local.date().replace(day=28) + timedelta(4)).replace(day=1)
    return f"{local:%Y-%m}", datetime.combine(following, time.min, zone)
