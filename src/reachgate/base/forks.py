"""Carrying on in a forked process, which inherits no thread and may use no inherited connection."""

import functools
import os
import sys
import threading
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
    if _resets and sys.version_info < (3, 12):
        _unlock_cached_properties()
    for owner, reset in list(_resets.items()):
        _keep_for_ever(dict(vars(owner)))
        reset(owner)


def _unlock_cached_properties() -> None:
    """Give each cached property a new lock in a forked child.

    Before Python 3.12 each has a lock, which a thread of the parent may have been holding.
    """
    modules = [module for name, module in sys.modules.items() if name.startswith("reachgate.")]
    classes = {each for m in modules for each in vars(m).values() if isinstance(each, type)}
    for attribute in (each for class_ in classes for each in vars(class_).values()):
        if isinstance(attribute, functools.cached_property):
            vars(attribute)["lock"] = threading.RLock()


def _keep_for_ever(inherited: object) -> None:
    """Prevent finalizers, even at exit: they would end the parent's connections and processes."""
    import ctypes

    ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited))


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_reset_all)
