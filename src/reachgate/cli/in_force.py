"""For the verbs that work on the store and the policy together, and start no tool."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from reachgate.cli import shell

if TYPE_CHECKING:
    from reachgate.gateway.runtime.provider import PolicyProvider
    from reachgate.policy.facts import Grant
    from reachgate.store.engine.store import Store
    from reachgate.store.engine.transaction import Transaction

candidate_argument = click.argument(
    "folder", required=False, type=click.Path(exists=True, file_okay=False, path_type=Path)
)


@contextlib.contextmanager
def open_source() -> Iterator[tuple["PolicyProvider", "Store"]]:
    """The source's project is the one that gateways follow."""
    from reachgate.base.secrets import Secrets
    from reachgate.gateway.runtime.provider import PolicyProvider
    from reachgate.gateway.runtime.storage import open_store

    path = shell.folder().resolve()
    source = PolicyProvider(path, {})
    with contextlib.closing(
        open_store(path, source.project.policy.settings, Secrets(path))
    ) as store:
        store.prepare()
        source.attach(store)
        yield source, store


def live_grants() -> list["Grant"]:
    """None where the store is out of reach, as in a fresh checkout in CI. That is said."""
    import os

    from reachgate.base.errors import Misuse, StoreUnavailable
    from reachgate.project.layout import STATE
    from reachgate.store.engine.setup import KEY_VARIABLE
    from reachgate.store.tables import grants

    if not (shell.folder() / STATE).exists() and KEY_VARIABLE not in os.environ:
        return []
    try:
        with shell.read_store() as tx:
            return grants.live(tx)
    except (Misuse, StoreUnavailable) as error:
        shell.complain(f"Grants are left out, as the store cannot be read: {error}")
        return []


@contextlib.contextmanager
def progress(
    tx: "Transaction", label: str, *, streams: bool = False
) -> Iterator[Callable[[int], None]]:
    """A bar on a terminal, to be told positions in the trace. Output that `streams` to the same
    terminal shows its own progress."""
    from reachgate.store import records

    end = records.end(tx)
    hidden = end < 10_000 or not sys.stderr.isatty() or (streams and sys.stdout.isatty())
    with click.progressbar(length=end, label=label, file=sys.stderr, hidden=hidden) as bar:

        def reach(position: int) -> None:
            if position - bar.pos >= 1000:
                bar.update(position - bar.pos)

        yield reach
        bar.update(end - bar.pos)
