"""A `sql` tool's settings, and how they make the database read a statement."""

import re
import string
from typing import Annotated, Literal, NamedTuple, Self
from urllib.parse import unquote, urlsplit

from pydantic import BeforeValidator, Field, model_validator

from reachgate.adapters.errors import Misconfigured
from reachgate.base.credentials import HOW_TO_ESCAPE, has_unescaped_password
from reachgate.base.secrets import REFERENCE
from reachgate.policy.declarations.base import Declared, Many
from reachgate.policy.references import Reference

DialectName = Literal["postgresql", "sqlite", "mysql"]

_DIALECTS: dict[str, DialectName] = {
    "postgresql": "postgresql",
    "postgres": "postgresql",
    "sqlite": "sqlite",
    "mysql": "mysql",
    "mariadb": "mysql",
}
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_POSTGRESQL_NAME_BYTES = 63
INVALID_URL = f"its url cannot be read. {HOW_TO_ESCAPE}"


class ParseSettings(NamedTuple):
    """The settings that the meaning of a statement's text depends on."""

    dialect: DialectName
    schema: str | None
    """The schema of an unqualified name. None while a secret hides it."""
    functions: frozenset[str] = frozenset()
    """The extra functions that the tool's owner allows."""

    def fold(self, name: str, *, quoted: bool) -> str:
        """The name of a table or schema, as the database looks it up."""
        if self.dialect == "sqlite" or (self.dialect == "postgresql" and not quoted):
            name = name.translate(_ASCII_LOWER)
        if self.dialect == "postgresql":
            return name.encode()[:_POSTGRESQL_NAME_BYTES].decode(errors="ignore")
        return name


def driver_url(dialect: DialectName, url: str) -> str:
    """The url in the form that the driver takes. Raises Misconfigured."""
    url = f"{dialect}://{url.partition('://')[2]}"
    if has_unescaped_password(url):
        raise Misconfigured(INVALID_URL)
    return url


def _standard_dialect(value: object) -> object:
    return _DIALECTS.get(value.lower(), value) if isinstance(value, str) else value


class SqlConfig(Declared):
    url: str
    dialect: Annotated[DialectName, BeforeValidator(_standard_dialect)] | None = None
    default_schema: Annotated[str, Field(min_length=1)] | None = None
    functions: Many[str] = []
    row_filters: dict[str, Annotated[str, Field(min_length=1)]] = {}
    session: dict[str, Reference] = {}
    shared_tables: Many[str] = []
    max_rows: Annotated[int, Field(ge=1, le=1_000_000)] = 1000
    max_connections: Annotated[int, Field(ge=1, le=100)] = 5

    @model_validator(mode="after")
    def _check(self) -> Self:
        if REFERENCE.search(" ".join([self.default_schema or "", *self.functions])):
            raise ValueError("Decisions depend on default_schema and functions: write them out.")
        self._check_rows()
        scheme = self._scheme
        if scheme is None and not REFERENCE.match(self.url):
            raise ValueError("The url must start with sqlite:///, postgresql:// or mysql://.")
        if scheme and self.dialect not in (None, scheme):
            raise ValueError(f"The dialect is {self.dialect}, but the url is for {scheme}.")
        if scheme == "sqlite" and self.file in (None, "", ":memory:"):
            raise ValueError("Name the database's file, as in sqlite:///data/shop.db.")
        if (scheme or self.dialect) == "sqlite" and self.default_schema:
            raise ValueError("SQLite has no schemas. Leave default_schema out.")
        try:
            self.parse_settings()
        except ValueError:
            raise ValueError(f"The url cannot be read. {HOW_TO_ESCAPE}.") from None
        return self

    def _check_rows(self) -> None:
        if REFERENCE.search(" ".join(self.row_filters.values())):
            raise ValueError("A row filter takes its values from the run, as in :tenant.")
        if self.shared_tables and not (self.row_filters or self.session):
            raise ValueError("Without row_filters or session, every table is shared. Add one.")
        for name in self.shared_tables:
            if re.search(r"""[*?"`]|^table:""", name) or REFERENCE.search(name):
                raise ValueError(f"shared_tables names each table in full, without quotes: {name}")
            if name.lower() in map(str.lower, self.row_filters):
                raise ValueError(f"{name} has a row filter. Take it out of shared_tables.")
        dialect = self._scheme or self.dialect
        if self.session and dialect not in (None, "postgresql"):
            raise ValueError("session is for PostgreSQL. Use row_filters.")
        for name in self.session:
            if not re.fullmatch(r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)+", name, re.ASCII):
                raise ValueError(f"session sets only names with a dot, such as app.tenant: {name}")
        if self.session and any(name.lower().endswith("set_config") for name in self.functions):
            raise ValueError(
                "set_config could change the session values. Take it out of functions."
            )

    @property
    def _scheme(self) -> DialectName | None:
        """The url's dialect. A driver's name, as in `mysql+pymysql://`, is ignored."""
        scheme, found, _ = self.url.partition("://")
        return _DIALECTS.get(scheme.partition("+")[0].lower()) if found else None

    @property
    def file(self) -> str | None:
        """A SQLite database's path."""
        rest = self.url.partition("://")[2]
        return rest[1:].partition("?")[0] if self._scheme == "sqlite" and rest[:1] == "/" else None

    def parse_settings(self) -> list[ParseSettings]:
        """The settings for the tool's dialect, or for each dialect if a secret hides it."""
        known = self._scheme or self.dialect
        functions = frozenset(name.lower() for name in self.functions)
        return [
            ParseSettings(dialect, self.default_schema or self._default_schema(dialect), functions)
            for dialect in ([known] if known else dict.fromkeys(_DIALECTS.values()))
        ]

    def _default_schema(self, dialect: DialectName) -> str | None:
        if dialect != "mysql":
            return "main" if dialect == "sqlite" else "public"
        database = unquote(urlsplit(REFERENCE.sub("\0", self.url)).path[1:]) if self._scheme else ""
        return database if database and "\0" not in database else None
