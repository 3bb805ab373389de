"""Redis, as something that can fail at any moment: then each method gives None, or does nothing."""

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
"""After a failure it is left alone this long, so that a slow one does not slow every call."""
_CHANNEL = "reachgate:news"
_MARGIN = 120_000_000
"""Microseconds for which a call stays after it has left its window, for admissions that began
earlier and so count from an earlier moment."""
_CHUNK = 2000

# A window is a sorted set of calls, by when they leave it. Its member of score -1 names its epoch
# and its server. So one that was flushed, evicted, restored or replicated is known as such.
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
    def __init__(self, url: str) -> None:
        """Raises ValueError. Nothing is sent until it is used."""
        self._client = redis.Redis.from_url(
            url,
            socket_timeout=TIMEOUT_SECONDS,
            socket_connect_timeout=TIMEOUT_SECONDS,
            retry=Retry(NoBackoff(), 0),
        )
        self._open = self._client.register_script(_OPEN)
        self._try = self._client.register_script(_TRY)
        self._news = self._client.pubsub(ignore_subscribe_messages=True)
        self._back_at = 0.0
        self.fault = ""
        """Why it failed, until it works again."""

    @property
    def is_up(self) -> bool:
        return time.monotonic() >= self._back_at

    def ping(self) -> bool:
        with self._failing():
            return bool(self._client.ping())
        return False

    def fill(self, window: str, epoch: str, calls: Iterable[tuple[str, int]], span: int) -> bool:
        """Make a window of calls, each with the moment at which it leaves."""
        key, calls, life = f"reachgate:window:{window}", iter(calls), (span + _MARGIN) // 1000
        with self._failing():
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
        """0 if there is room; the call then takes its place, if `take` says for how long.

        None if the window is not there, whole.
        """
        taking = [now + take, now - _MARGIN, (take + _MARGIN) // 1000] if take else []
        if self.is_up:
            with self._failing():
                key = f"reachgate:window:{window}"
                answer = self._try([key], [epoch, call, maximum, now, *taking])
                return None if answer is None else int(float(answer))
        return None

    def give_back(self, window: str, call: str) -> bool:
        if self.is_up:
            with self._failing():
                return self._client.zrem(f"reachgate:window:{window}", call) is not None
        return False

    def get(self, name: str) -> bytes | None:
        if self.is_up:
            with self._failing():
                return cast(bytes | None, self._client.get(f"reachgate:kept:{name}"))
        return None

    def keep(self, name: str, value: bytes, seconds: int) -> None:
        if self.is_up:
            with self._failing():
                self._client.set(f"reachgate:kept:{name}", value, ex=seconds)

    def announce(self) -> None:
        if self.is_up:
            with self._failing():
                self._client.publish(_CHANNEL, "")

    def listen(self, seconds: float, stop: threading.Event) -> None:
        """Wait that long, or until something is announced. For one thread only."""
        if self.is_up:
            with self._failing():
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
    def _failing(self) -> Iterator[None]:
        try:
            yield
        except (redis.RedisError, OSError) as error:
            self._back_at = time.monotonic() + PAUSE_SECONDS
            if not self.fault:
                log.warning("Redis failed, so PostgreSQL does its work: %s", error)
            self.fault = str(error) or type(error).__name__
        else:
            self.fault = ""
