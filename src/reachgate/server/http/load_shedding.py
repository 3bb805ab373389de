"""Limits on the load of one server process. The policy's limits are separate, and in the store."""

from collections import Counter
from collections.abc import Hashable
from time import monotonic

from reachgate.policy.declarations.server import ServerSettings
from reachgate.server.http.errors import Rejection

BODIES_HELD = 16
"""The bodies in memory together are at most this many times `max_body_mib`."""
BODIES_HELD_PER_KEY = 8


class PerSecond:
    """A count for each key, which is reset every second."""

    def __init__(self) -> None:
        self._second = 0
        self._counts = Counter[Hashable]()

    def add(self, holder: Hashable) -> int:
        if (second := int(monotonic())) != self._second:
            self._second, self._counts = second, Counter()
        self._counts[holder] += 1
        return self._counts[holder]


class Load:
    """The requests in flight. A key that sends too many is rejected before it delays others."""

    def __init__(self) -> None:
        self.requests = 0
        self._bytes = 0
        self._bytes_of = Counter[Hashable]()
        self._in_flight = Counter[Hashable]()
        self._recent = PerSecond()

    def enter(self, holder: Hashable, settings: ServerSettings) -> None:
        """Count a new request, or raise Rejection. Call `leave` when the request ends."""
        if self._recent.add(holder) > settings.requests_per_second_per_key:
            excess = f"{settings.requests_per_second_per_key} requests a second"
        elif self._in_flight[holder] >= settings.max_requests_per_key:
            excess = f"{settings.max_requests_per_key} requests at once"
        elif self.requests >= settings.max_requests:
            raise busy()
        else:
            self.requests += 1
            self._in_flight[holder] += 1
            return
        raise _rate_limited(f"make {excess}")

    def leave(self, holder: Hashable) -> None:
        self.requests -= 1
        self._in_flight[holder] -= 1
        if not self._in_flight[holder]:
            del self._in_flight[holder]

    def check_memory(self, holder: Hashable, settings: ServerSettings) -> None:
        """Raise Rejection if no more of a body may be read. Callers with no key share None."""
        if self._bytes_of[holder] > (share := BODIES_HELD_PER_KEY * settings.max_body_mib) << 20:
            raise _rate_limited(f"send {share} MiB at once")
        if self._bytes > BODIES_HELD * (settings.max_body_mib << 20):
            raise busy()

    def add_bytes(self, holder: Hashable, size: int) -> None:
        """Count a part of a body. A negative size gives it back."""
        self._bytes += size
        self._bytes_of[holder] += size
        if not self._bytes_of[holder]:
            del self._bytes_of[holder]


def _rate_limited(limit: str) -> Rejection:
    message = f"rate limit exceeded: one key can {limit}. Nothing was done. Retry in 1s."
    return Rejection(429, message, retry_after=1)


def busy() -> Rejection:
    return Rejection(503, "The server is busy. Nothing was done. Retry in 1s.", retry_after=1)
