"""The policies that recorded calls were decided under."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

from reachgate.project.project import Project
from reachgate.store.engine.transaction import Transaction
from reachgate.store.tables import revisions

PastProjects = Callable[[str], Project]


def past_projects(tx: Transaction, folder: Path = Path()) -> PastProjects:
    """A function that loads a revision's project and caches it. It runs no tool's code."""
    return lru_cache(16)(lambda id: Project.from_snapshot(folder, revisions.snapshot(tx, id)))
