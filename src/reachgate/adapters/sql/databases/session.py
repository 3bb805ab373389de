"""One connection: what each database must provide, and the transaction that they all share."""

import json
import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, TypeVar

from reachgate.adapters.errors import Denied, Interrupted, Misconfigured, ToolError, Unreachable
from reachgate.adapters.sql.catalog import Catalog
from reachgate.adapters.sql.config import SqlConfig
from reachgate.adapters.sql.operations import Statement
from reachgate.adapters.sql.results import Result
from reachgate.adapters.sql.statements.binding import USE_BACKTICKS
from reachgate.adapters.sql.statements.pieces import Bound

CONNECT_SECONDS = 10
STORE_TABLES = ("approvals", "chains", "grants", "suspensions")
"""The tables that identify a gateway's own store, whatever its path or address."""

T = TypeVar("T")
Exemptions = Mapping[tuple[int, int], tuple[str, str]]
"""By the oids of a role and a table: the role's name, and why the policies do not apply to it."""


class Column(NamedTuple):
    schema: str
    table: str
    name: str
    type: str
    nullable: bool
    primary_key: bool


class Session(ABC):
    """A database connection for one thread at a time. Only `stop` is called from another."""

    Error: ClassVar[tuple[type[Exception], ...]]
    """The errors that the driver raises."""
    reusable = True

    def __init__(self, config: SqlConfig, folder: Path) -> None:
        """Connect to the database. Raises Misconfigured or Unreachable."""
        self.config = config
        self.settings = config.parse_settings()[0]
        self.stopped = threading.Event()

    @abstractmethod
    def begin(self, *, writes: bool, seconds: float) -> None:
        """Start a transaction. Unless `writes` is true, the database refuses any change."""

    @abstractmethod
    def run(self, statement: Statement, *, writes: bool) -> Result: ...

    def select(self, query: Bound) -> Sequence[Any]:
        """The rows of one of the gateway's own queries. After BadQuery, the transaction goes on."""
        try:
            return self._select(query)
        except self.Error as error:
            cause = self.classify(error)
            if isinstance(cause, Interrupted | Unreachable) or self.stopped.is_set():
                raise
            raise BadQuery(str(cause)) from None

    @abstractmethod
    def _select(self, query: Bound) -> Sequence[Any]: ...

    def configure(self, values: Mapping[str, str]) -> None:
        """Make these settings until the transaction ends."""
        raise Misconfigured("config.session is for PostgreSQL. Use row_filters")

    def has_settings(self, values: Mapping[str, str]) -> bool:
        return not values

    def exemptions(self, uses: Collection[tuple[int, int]]) -> Exemptions:
        """The given roles that are exempt from the row-level security of their tables."""
        return {}

    def is_about_rows(self, error: Exception) -> bool:
        """Whether a driver's error can depend on the data, unlike one in the statement's names."""
        cause = self.classify(error)
        return not isinstance(cause, Interrupted | Unreachable | BadName)

    @abstractmethod
    def columns(self) -> Sequence[Column]:
        """The columns of every table and view that the connection can see, in order."""

    @abstractmethod
    def catalog(self, tables: Collection[str], *, writes: bool) -> Catalog:
        """The catalog as it is now, with at least all that these tables lead to.

        While the schema stays the same, the same object may be returned again.
        """

    @abstractmethod
    def holds_store(self) -> bool: ...

    @abstractmethod
    def commit(self) -> None: ...

    @abstractmethod
    def rollback(self) -> bool:
        """Roll back, and return whether everything could be undone."""

    @abstractmethod
    def interrupt(self) -> None:
        """Ask the database to end the statement that is running."""

    @abstractmethod
    def classify(self, error: Exception) -> ToolError:
        """Convert a driver's error to a ToolError, without data that was not selected."""

    @abstractmethod
    def close(self) -> None: ...

    def stop(self) -> None:
        """End the running statement. It is not committed, unless the commit has begun."""
        self.reusable = False
        self.stopped.set()
        self.interrupt()

    def refuse_store(self) -> None:
        if self.holds_store():
            raise Misconfigured(
                "this database holds a gateway's own store, which no agent may reach"
            )

    def transaction(self, work: Callable[[], T], *, writes: bool, seconds: float) -> T:
        try:
            self.begin(writes=writes, seconds=seconds)
        except self.Error as error:
            self.reusable = False
            cause = self.classify(error)
            raise (
                StaleConnection(str(cause)) if isinstance(cause, Interrupted) else cause
            ) from None
        try:
            found = work()
            if self.stopped.is_set():
                raise ToolError("it was cancelled")
            if writes:
                self.commit()
        except self.Error as error:
            cause = self.classify(error)
            if not self._try_rollback() and writes and not isinstance(cause, Interrupted):
                cause = Interrupted(f"{cause}, and not all of it could be rolled back")
            raise cause from None
        except Denied as denial:
            if not self._try_rollback() and writes:
                raise Interrupted(f"{denial} Not all of it could be rolled back") from None
            raise
        except BaseException:
            self.reusable = False  # Closing it rolls back.
            raise
        if not writes:
            self._try_rollback()
        return found

    def _try_rollback(self) -> bool:
        try:
            return self.rollback()
        except self.Error:
            self.reusable = False
            return False


class StaleConnection(Unreachable):
    """The connection was gone before the statement was sent."""


class BadQuery(ToolError):
    """The database rejected one of the gateway's own queries."""


class BadName(ToolError):
    """The database rejected the statement's syntax or names, before it read any row."""

    def with_hint(self, outline: str) -> ToolError:
        """The error, with advice if double quotes were used as in another database."""
        found = re.fullmatch(r'no such column: (.*)|column "(.*)" does not exist', str(self), re.S)
        name = found and (found[1] or found[2] or "").replace('"', '""')[:60]
        is_quoted = found is not None and f'"{name}' in outline
        if is_quoted or str(self).startswith("zero-length delimited identifier"):
            return ToolError(f"{self}. Double quotes mark a name: put text in single quotes")
        if "syntax to use near '\"" in str(self):
            return ToolError(f"{self}. {USE_BACKTICKS}")
        return self


class BadValue(ToolError):
    """The database could not use a value, and its message may quote it."""

    def without_value(self) -> ToolError:
        words = re.split(r"""["':\d]""", str(self))[0].strip()
        return ToolError(f"{words} (the value is not shown)".lstrip())


def exact_number(value: Any) -> Any:
    """A float as the decimal that was written, which a decimal column stores without rounding."""
    return Decimal(repr(value)) if isinstance(value, float) else value


def as_scalars(values: Sequence[Any]) -> list[Any]:
    """The values with each list or object as JSON text."""
    return [json.dumps(v, ensure_ascii=False) if isinstance(v, list | dict) else v for v in values]
