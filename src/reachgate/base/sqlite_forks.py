"""Closing SQLite's connections before the process forks.

SQLite notes in memory which file locks the process holds. A child inherits that note but not the
locks, so even its new connections would write unprotected, and their records could be lost.
The store also enters the guard on PostgreSQL, so that no fork copies a held lock of its driver.
"""

import os
import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any

WAIT_SECONDS = 5.0
"""How long a fork waits for transactions to end."""
UNSAFE = (
    "This process was forked during a SQLite transaction, so it cannot use SQLite safely. "
    "Fork at another time, or start it with the `spawn` method."
)


class ForkGuard:
    """Entered around each use of a connection, so that a fork falls between two uses."""

    def __init__(self) -> None:
        self.closers = weakref.WeakKeyDictionary[Any, Callable[[Any], None]]()
        """For each pool of connections, the function that closes its idle connections."""
        self.is_unsafe = False
        """Whether this process inherited a connection that was in use."""
        self._reset()

    def __enter__(self) -> None:
        thread = threading.get_ident()
        with self._changed:
            while self._forks and thread not in self._users:
                self._changed.wait()
            self._users.append(thread)

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._users.remove(threading.get_ident())
            if self._forks:
                self._changed.notify_all()

    def before_fork(self) -> None:
        """Keeps the lock until the fork is done."""
        self._changed.acquire()
        self._forks += 1
        if self._changed.wait_for(lambda: not self._users, WAIT_SECONDS):
            for pool, close in list(self.closers.items()):
                close(pool)

    def after_fork_in_parent(self) -> None:
        self._forks -= 1
        self._changed.notify_all()
        self._changed.release()

    def after_fork_in_child(self) -> None:
        self.is_unsafe |= bool(self._users)
        self._reset()

    def _reset(self) -> None:
        self._changed = threading.Condition()
        self._users: list[int] = []
        """The threads that use a connection, once for each nested use."""
        self._forks = 0


GUARD = ForkGuard()
if sys.platform != "win32":
    os.register_at_fork(
        before=GUARD.before_fork,
        after_in_parent=GUARD.after_fork_in_parent,
        after_in_child=GUARD.after_fork_in_child,
    )
