"""The Redis client. Redis can fail at any time: each method then returns None or does nothing.

Keys, grants, approvals and suspensions are never in Redis. A gateway that dies can leave one place
in a window taken until that place expires.
"""

import contextlib
import itertools
import logging
import threading
import time
from collections.abc import Iterable, Iterator
from typing import cast

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

log = logging.getLogger("reachgate")

TIMEOUT_SECONDS = 0.25
PAUSE_SECONDS = 5.0
"""How long Redis is not used after a failure, so that a slow server does not slow every call."""
_CHANNEL = "reachgate:news"
_MARGIN = 120_000_000
"""Microseconds for which a call stays after it has left its window, for admissions that began
earlier and so count from an earlier time."""
_CHUNK = 2000

# A window is a sorted set of calls, by when they leave it. Its member of score -1 names its epoch
# and its server. So a window that was flushed, evicted, restored or replicated is not used.
_MARK = """
local mark = ARGV[1] .. string.match(redis.call('INFO', 'server'), 'run_id:%x+')
  .. string.match(redis.call('INFO', 'replication'), 'master_replid:%x+')
"""
_OPEN = f"""{_MARK}
redis.call('UNLINK', KEYS[1])
redis.call('ZADD', KEYS[1], -1, mark)
redis.call('PEXPIRE', KEYS[1], ARGV[2])
"""
_TRY = f"""{_MARK}
local window, call, most, now = KEYS[1], ARGV[2], tonumber(ARGV[3]), ARGV[4]
if not redis.call('ZSCORE', window, mark) then return false end
local others = redis.call('ZCOUNT', window, '(' .. now, '+inf')
if tonumber(redis.call('ZSCORE', window, call) or 0) > tonumber(now) then others = others - 1 end
if others >= most then
  return redis.call('ZREVRANGE', window, most - 1, most - 1, 'WITHSCORES')[2]
end
if ARGV[5] then
  redis.call('ZADD', window, ARGV[5], call)
  redis.call('ZREMRANGEBYSCORE', window, 0, ARGV[6])
  redis.call('PEXPIRE', window, ARGV[7])
end
return 0
"""


class Redis:
    """A client for the rate windows, cached results and announcements in Redis."""

    def __init__(self, url: str) -> None:
        """Raises ValueError for a bad URL. No connection is made until the first use."""
        self._client = redis.Redis.from_url(
            url,
            socket_timeout=TIMEOUT_SECONDS,
            socket_connect_timeout=TIMEOUT_SECONDS,
            retry=Retry(NoBackoff(), 0),
        )
        self._open = self._client.register_script(_OPEN)
        self._try = self._client.register_script(_TRY)
        self._news = self._client.pubsub(ignore_subscribe_messages=True)
        self._retry_at = 0.0
        self.fault = ""
        """The last failure's message, until Redis works again."""

    @property
    def is_up(self) -> bool:
        return time.monotonic() >= self._retry_at

    def ping(self) -> bool:
        with self._catching_errors():
            return bool(self._client.ping())
        return False

    def fill(self, window: str, epoch: str, calls: Iterable[tuple[str, int]], span: int) -> bool:
        """Make a window of calls, each with the time when it expires."""
        key, calls, life = f"reachgate:window:{window}", iter(calls), (span + _MARGIN) // 1000
        with self._catching_errors():
            self._open([key], [epoch, life])
            while chunk := dict(itertools.islice(calls, _CHUNK)):
                both = self._client.pipeline()
                both.zadd(key, chunk)
                both.pexpire(key, life)
                both.execute()
            return True
        return False

    def full_until(
        self, window: str, epoch: str, call: str, maximum: int, now: int, *, take: int | None = None
    ) -> int | None:
        """When the window next has room: 0 if it has room now, or None if it is not in Redis.

        If there is room and `take` is given, the call is added for that many microseconds.
        """
        taking = [now + take, now - _MARGIN, (take + _MARGIN) // 1000] if take else []
        if self.is_up:
            with self._catching_errors():
                key = f"reachgate:window:{window}"
                answer = self._try([key], [epoch, call, maximum, now, *taking])
                return None if answer is None else int(float(answer))
        return None

    def remove(self, window: str, call: str) -> bool:
        if self.is_up:
            with self._catching_errors():
                return self._client.zrem(f"reachgate:window:{window}", call) is not None
        return False

    def get(self, name: str) -> bytes | None:
        if self.is_up:
            with self._catching_errors():
                return cast(bytes | None, self._client.get(f"reachgate:kept:{name}"))
        return None

    def put(self, name: str, value: bytes, seconds: int) -> None:
        if self.is_up:
            with self._catching_errors():
                self._client.set(f"reachgate:kept:{name}", value, ex=seconds)

    def forget(self, names: Iterable[str]) -> None:
        """Delete what `put` stored. If that fails, it still expires."""
        if self.is_up:
            with self._catching_errors():
                self._client.unlink(*(f"reachgate:kept:{name}" for name in names))

    def announce(self) -> None:
        if self.is_up:
            with self._catching_errors():
                self._client.publish(_CHANNEL, "")

    def listen(self, seconds: float, stop: threading.Event) -> None:
        """Wait for `seconds`, or until something is announced. Only one thread may call this."""
        if self.is_up:
            with self._catching_errors():
                if not self._news.subscribed:
                    self._news.subscribe(_CHANNEL)
                self._news.get_message(timeout=seconds)
                return
        self._news.reset()
        stop.wait(seconds)

    def close(self) -> None:
        self._news.close()
        self._client.close()

    @contextlib.contextmanager
    def _catching_errors(self) -> Iterator[None]:
        try:
            yield
        except (redis.RedisError, OSError) as error:
            self._retry_at = time.monotonic() + PAUSE_SECONDS
            if not self.fault:
                log.warning("Redis failed, so PostgreSQL does its work: %s", error)
            self.fault = str(error) or type(error).__name__
        else:
            self.fault = ""
