"""Limits on the load of one server process. The policy's limits are separate, and in the store."""

from collections import Counter
from collections.abc import Hashable
from time import monotonic

from reachgate.policy.declarations.server import ServerSettings
from reachgate.server.http.errors import Rejection

BODIES_HELD = 16
"""The bodies in memory together are at most this many times `max_body_mib`."""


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
        self.bytes = 0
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
        message = f"rate limit exceeded: one key can make {excess}. Nothing was done. Retry in 1s."
        raise Rejection(429, message, retry_after=1)

    def leave(self, holder: Hashable) -> None:
        self.requests -= 1
        self._in_flight[holder] -= 1
        if not self._in_flight[holder]:
            del self._in_flight[holder]


def busy() -> Rejection:
    return Rejection(503, "The server is busy. Nothing was done. Retry in 1s.", retry_after=1)
