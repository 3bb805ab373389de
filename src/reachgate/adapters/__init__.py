"""One adapter for each kind of system, behind the interface in `base`.

A built-in adapter is the module or package of its name, which sets `ADAPTER`. Another package
adds one through the entry point group `reachgate.adapters`.
"""

from functools import cache
from importlib import import_module
from typing import cast

from reachgate.adapters.base import Adapter
from reachgate.base.text import did_you_mean, quote, series
from reachgate.policy.call import Call

BUILT_IN = (
    "python",
    "mcp",
    "http",
    "sql",
    "files",
    "command",
    "git",
    "knowledge",
    "github",
    "gitlab",
    "jira",
    "agents",
    "claude_code",
    "coding",
)


@cache
def find_adapter(name: str) -> type[Adapter]:
    """The adapter of that name. Raises LookupError, with a hint."""
    if name in BUILT_IN:
        return cast(type[Adapter], import_module(f"{__name__}.{name}").ADAPTER)
    from importlib.metadata import entry_points  # Slow, so only for other packages' adapters.

    installed = entry_points(group=__name__)
    if name not in installed.names:
        names = [*BUILT_IN, *installed.names]
        hint = did_you_mean(name, names) or f" Use {series(names)}."
        raise LookupError(f"There is no adapter {quote(name)}.{hint}")
    what = f"The adapter {quote(name)} ({installed[name].value})"
    try:
        adapter = installed[name].load()
    except Exception as error:
        raise LookupError(f"{what} failed to load: {error!r}.") from error
    if not (isinstance(adapter, type) and issubclass(adapter, Adapter)):
        raise LookupError(f"{what} is not a subclass of Adapter.")
    return adapter


def is_filtered(call: Call) -> bool:
    """Whether the call's adapter asks the rules which items its result may show."""
    return call.operation is not None and find_adapter(call.operation.tool.adapter).filters
