"""What the verbs share: exit statuses, common options, opening the project, and printing."""

import contextlib
import csv
import dataclasses
import gc
import json
import re
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from reachgate.base.text import visible
from reachgate.base.units import parse_deadline, parse_duration, parse_timestamp

if TYPE_CHECKING:
    import reachgate
    from reachgate.api import Gateway
    from reachgate.project.project import Project
    from reachgate.store.engine.transaction import Transaction

FINE, FINDING, UNUSABLE, PENDING = 0, 1, 2, 3
_COLOURS = {
    **dict.fromkeys(("allow", "done", "approved", "ok"), "green"),
    **dict.fromkeys(("deny", "denied", "failed", "rejected"), "red"),
    **dict.fromkeys(("ask", "pending", "unknown"), "yellow"),
}
# Controls but for tabs and line ends, and what changes the direction of text.
_STEERING = re.compile(r"[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]|\r(?!\n)")
_NO_ZONE = timezone(timedelta(), "none given")
LIMIT = click.IntRange(1, 10**9)


class _Context(click.ParamType[dict[str, Any]]):
    name = "json|key=value"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        from reachgate.base.values import parse_json

        key, equals, text = value.partition("=")
        if equals and not value.lstrip().startswith("{"):
            return {key: text}
        if "＝" in value and not value.lstrip().startswith("{"):
            self.fail('Write "=" for the full-width "＝".')
        try:
            entries = parse_json(value)
        except ValueError as error:
            self.fail(f"This is neither KEY=VALUE nor JSON: {error}")
        return entries if isinstance(entries, dict) else self.fail("The JSON must be an object.")


def _merged(ctx: click.Context, param: click.Parameter, parts: Sequence[Any]) -> dict[str, Any]:
    return {key: value for part in parts for key, value in part.items()}


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
as_option = click.option("--as", "by", required=True, metavar="NAME", help="Who you are.")
request_option = click.option("--request", metavar="TEXT", help="What the user asked for.")
context_option = click.option(
    "--context",
    type=_Context(),
    multiple=True,
    callback=_merged,
    help="The run's trusted context. A VALUE is text: for a number, give JSON. Can be repeated.",
)


def folder() -> Path:
    """The one that -C names."""
    path: Path = click.get_current_context().find_root().obj
    return path


def load_project() -> "Project":
    from reachgate.project.project import Project

    return Project.load(folder())


def starting() -> None:
    """Imports make much that lasts and little garbage, so the collector can wait."""
    gc.set_threshold(100_000)


def started() -> None:
    """Keep all that is loaded out of later collections, which cost a third of a short verb's time.

    Call it before the project loads: a file that a tool's module leaves open must still be flushed.
    """
    gc.freeze()
    gc.set_threshold(2000)


def open_gateway() -> "reachgate.Gateway":
    from reachgate.api import Gateway

    started()
    return Gateway.open(folder())


def open_to_restrain() -> "Gateway":
    """For verbs that only look, or take reach away. They work while the project has an error."""
    from reachgate.api import embedded
    from reachgate.gateway.last_good import open_last_good
    from reachgate.project.problems import ProjectError

    try:
        return open_gateway()
    except ProjectError:
        pipeline = open_last_good(folder().resolve())
        if pipeline is None:
            raise
    complain("The project does not load (see `reachgate check`). Going by the last call's policy.")
    return embedded(pipeline)


@contextlib.contextmanager
def read_store(*, must_exist: bool = False, snapshot: bool = False) -> Iterator["Transaction"]:
    """Read the store. It opens even while the project has an error.

    With `snapshot`, all statements see one state. Then print nothing inside: a pager can block.
    """
    from reachgate.base.errors import Misuse
    from reachgate.gateway.runtime.storage import project_store
    from reachgate.project.layout import DATABASE_VARIABLE

    with project_store(folder().resolve()) as store:
        if must_exist and not store.exists():
            raise Misuse(
                "There is no store in this database. Either no gateway has run yet, or "
                f"settings.database or {DATABASE_VARIABLE} names the wrong one."
            )
        with store.read(patient=True) if snapshot else store.browse() as tx:
            yield tx


def given_text(argument: str | None) -> str | None:
    """An argument that holds JSON; `-` stands for standard input."""
    if argument != "-":
        return argument
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise click.UsageError("Standard input is not UTF-8. Save it as UTF-8.") from None


def moment_or_ago(text: str | None, *, is_end: bool = False) -> datetime | None:
    """`2h` is two hours ago. A time with no zone is local, as the verbs print times.

    As the end of a span, a bare date lasts to the end of its day.
    """
    if text is None:
        return None
    try:
        # With no zone given, `astimezone` takes the offset of that day, which may not be today's.
        timestamp = (parse_deadline if is_end else parse_timestamp)(text, _NO_ZONE)
        return (
            timestamp.replace(tzinfo=None).astimezone()
            if timestamp.tzinfo is _NO_ZONE
            else timestamp
        )
    except (ValueError, OverflowError) as error:
        try:
            return datetime.now(UTC) - timedelta(seconds=parse_duration(text))
        except ValueError:
            raise click.UsageError(f"{error} Or say how long ago, like 2h.") from None


def complain(message: str) -> None:
    click.echo(f"reachgate: {visible(message)}", err=True)


def say(text: str = "") -> None:
    """Print text that may hold an agent's or a tool's words: nothing in it steers the terminal."""
    click.echo("\n".join(map(visible, text.split("\n"))))


def print_text(text: str) -> None:
    """A tool's text with its own tabs, spaces and line ends. It cannot steer a terminal."""
    click.echo(_STEERING.sub(lambda found: visible(found[0]), text), nl=not text.endswith("\n"))


def coloured(word: str) -> str:
    return click.style(word, fg=_COLOURS[word]) if word in _COLOURS else word


def local_time(timestamp: datetime) -> str:
    return f"{timestamp.astimezone():%Y-%m-%d %H:%M:%S}"


def print_json(value: Any, *, indent: int | None = None) -> None:
    text = json.dumps(value, ensure_ascii=False, default=_as_json, indent=indent)
    # JSON escapes only some of what steers a terminal.
    if not text.replace("\n", "").isprintable():
        text = "".join(c if c.isprintable() or c == "\n" else json.dumps(c)[1:-1] for c in text)
    click.echo(text)


def _as_json(value: Any) -> Any:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", exclude_unset=True)
    if isinstance(value, set | frozenset):
        return sorted(value)
    return value.isoformat() if isinstance(value, datetime) else str(value)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Columns line up with Chinese text too. The last one is never padded, so it can be long."""
    cells = [[visible("" if cell is None else str(cell)) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(headings, *cells, strict=True)]
    for index, row in enumerate([headings, *cells]):
        padded = (coloured(c) + " " * (w - _width(c)) for c, w in zip(row, widths, strict=True))
        click.secho("  ".join(padded).rstrip(), bold=index == 0 or None)


def _width(text: str) -> int:
    return len(text) + sum(unicodedata.east_asian_width(c) in "WF" for c in text)


def print_csv(headings: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    """A stream, with the mark by which Excel knows UTF-8. No text can become a formula."""
    sys.stdout.write("\ufeff")
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(headings)
    writer.writerows([_cell(row.get(heading)) for heading in headings] for row in rows)


def _cell(value: Any) -> Any:
    if isinstance(value, dict | list):
        value = json.dumps(value, ensure_ascii=False)
    if isinstance(value, str):
        value = visible(value)
        return f"'{value}" if value.lstrip().startswith(tuple("=+-@＝＋－＠")) else value
    return value
