"""The store's value types that the admin functions take and return. None can reach the database."""

from reachgate.store.browsing import Counts, Period, Search
from reachgate.store.calls import FIELDS as CALL_FIELDS
from reachgate.store.calls import RecordedCall, Selection
from reachgate.store.engine.setup import WrongStore
from reachgate.store.run_filter import RunFilter
from reachgate.store.tables.keys import HostLimits, Key, KeyKind
from reachgate.store.tables.publications import Publication, Stage
from reachgate.store.tables.runs import StoredRun

__all__ = [
    "CALL_FIELDS",
    "Counts",
    "HostLimits",
    "Key",
    "KeyKind",
    "Period",
    "Publication",
    "RecordedCall",
    "RunFilter",
    "Search",
    "Selection",
    "Stage",
    "StoredRun",
    "WrongStore",
]
