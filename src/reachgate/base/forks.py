"""Carrying on in a forked process, which inherits no thread and may use no inherited connection."""

import os
import sys
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

_resets = weakref.WeakKeyDictionary[Any, Callable[[Any], None]]()
_is_forked = False


def reset_after_fork(owner: T, reset: Callable[[T], None]) -> None:
    """Call `reset(owner)` in each forked child. It must start no thread and must not block."""
    _resets[owner] = reset


def is_forked() -> bool:
    """Whether this process is a forked child. Those often end without running `atexit`."""
    return _is_forked


def _reset_all() -> None:
    global _is_forked
    _is_forked = True
    for owner, reset in list(_resets.items()):
        _keep_for_ever(dict(vars(owner)))
        reset(owner)


def _keep_for_ever(inherited: object) -> None:
    """Prevent finalizers, even at exit: they would end the parent's connections and processes."""
    import ctypes

    ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited))


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_reset_all)
