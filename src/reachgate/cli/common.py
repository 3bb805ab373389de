"""What the commands share: exit statuses, options, opening the project, and printing."""

import contextlib
import csv
import dataclasses
import gc
import json
import re
import sys
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime, tzinfo
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from reachgate.base.text import visible
from reachgate.cli import remote

if TYPE_CHECKING:
    import reachgate
    from reachgate.admin.actor import Actor
    from reachgate.admin.deployment import FolderDeployment
    from reachgate.admin.governance import Governance
    from reachgate.project.project import Project

EXIT_OK, EXIT_PROBLEM, EXIT_BAD_INPUT, EXIT_HELD = 0, 1, 2, 3
ARCHIVED_NOTE = "Archived calls are left out. `reachgate archive --read FILE` prints them."
_COLOURS = {
    **dict.fromkeys(("allow", "done", "approved", "ok"), "green"),
    **dict.fromkeys(("deny", "denied", "failed", "rejected"), "red"),
    **dict.fromkeys(("ask", "pending", "unknown"), "yellow"),
}
# Control characters other than tabs and line ends, and those that change the direction of text.
_CONTROL_CHARACTERS = re.compile(
    r"[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]|\r(?!\n)"
)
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


class _UserParam(click.ParamType[Any]):
    name = "id|json"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        from reachgate.base.errors import Misuse
        from reachgate.policy.users import read_typed_user

        try:
            return read_typed_user(value)
        except Misuse as error:
            self.fail(str(error))


def _merged(ctx: click.Context, param: click.Parameter, parts: Sequence[Any]) -> dict[str, Any]:
    return {key: value for part in parts for key, value in part.items()}


def _named_or_personal(by: str | None) -> str:
    if by := by or _deployment().settings.personal:
        return by
    raise click.MissingParameter(param_hint="'--as'", param_type="option")


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
as_option = click.option(
    "--as",
    "by",
    metavar="NAME",
    callback=lambda ctx, param, by: _named_or_personal(by),
    help="Your name. A personal project does not need it.",
)
candidate_argument = click.argument(
    "folder", required=False, type=click.Path(exists=True, file_okay=False, path_type=Path)
)
live_option = click.option(
    "--live", is_flag=True, help="Use the revision in force instead of the files."
)
request_option = click.option("--request", metavar="TEXT", help="What the user asked for.")
context_option = click.option(
    "--context",
    type=_Context(),
    multiple=True,
    callback=_merged,
    help="The run's trusted context. Use JSON for a value that is not text. Can be repeated.",
)
user_option = click.option(
    "--user",
    type=_UserParam(),
    help='The run acts for this user: an id, or JSON like {"id": "ann", "groups": ["sales"]}.',
)
only_user_option = click.option("--user", metavar="ID", help="Only in this user's runs.")
only_context_option = click.option(
    "--context",
    type=_Context(),
    multiple=True,
    callback=_merged,
    help="Only in runs with this in their context. Can be repeated.",
)


def folder() -> Path:
    """The project's folder, which -C names."""
    path: Path = click.get_current_context().find_root().obj
    return path


def is_folder_given() -> bool:
    source = click.get_current_context().find_root().get_parameter_source("folder")
    return source is not click.core.ParameterSource.DEFAULT


def find_project() -> None:
    """Use the project of this Git repository, if the folder is not itself a project's."""
    from reachgate.project import git

    root = click.get_current_context().find_root()
    # A folder that -C names is meant as it is.
    if not is_folder_given():
        root.obj = git.find_project(root.obj)


def personal_or_here() -> Path:
    """The personal project's folder, if neither this folder nor its repository has a project."""
    here = Path()
    if (here / "reachgate.yaml").exists() or sys.platform == "win32":
        return here
    from reachgate.coding.personal import personal_folder
    from reachgate.project import git
    from reachgate.project.layout import PROJECT_FILE

    if not ((personal := personal_folder()) / PROJECT_FILE).is_file():
        return here
    if (git.find_project(here) / PROJECT_FILE).is_file():
        return here
    print_error(f"Using your personal project, {personal}.")
    return personal


def load_project() -> "Project":
    from reachgate.project.project import Project

    return Project.load(folder())


def defer_gc() -> None:
    """Make garbage collection rare during imports, which create little garbage."""
    gc.set_threshold(100_000)


def freeze_gc() -> None:
    """Exclude loaded modules from garbage collection, which saves a third of a short command.

    Call it before the project loads: a file that a tool's module leaves open must still be flushed.
    """
    gc.freeze()
    gc.set_threshold(2000)


def open_gateway() -> "reachgate.Gateway":
    from reachgate.api import Gateway

    freeze_gc()
    return Gateway.open(folder())


def _deployment() -> "FolderDeployment":
    """The project's store and policy. They are opened when needed, and closed with the command."""
    from reachgate.admin.deployment import FolderDeployment

    root = click.get_current_context().find_root()
    if __name__ not in root.meta:
        freeze_gc()
        root.meta[__name__] = root.with_resource(FolderDeployment(folder(), print_error))
    deployment: FolderDeployment = root.meta[__name__]
    return deployment


def actor(*, files: bool = False, last_good: bool = False) -> "Actor":
    """The person at the command line, who is trusted like a host and names a person with `--as`.

    The policy is the one that gateways follow; with `files`, the one in the files. `last_good` is
    for commands that only look or take reach away, which must work while the files have an error.
    """
    from reachgate.admin.actor import Actor

    if last_good:
        _deployment().load_or_use_last_good()
    return Actor(_deployment(), pinned=load_project() if files else None)


def governance(*, last_good: bool = False) -> "Governance":
    from reachgate.admin.governance import Governance

    return Governance(actor(last_good=last_good))


@contextlib.contextmanager
def progress(label: str, *, streams: bool = False) -> Iterator[Callable[[int], None]]:
    """Show a progress bar on a terminal. Yields a function that takes a position in the trace.

    There is no bar if the output `streams` to the same terminal.
    """
    from reachgate.admin import queries

    end = 0 if remote.is_used() else queries.trace_end(actor())
    hidden = end < 10_000 or not sys.stderr.isatty() or (streams and sys.stdout.isatty())
    with click.progressbar(length=end, label=label, file=sys.stderr, hidden=hidden) as bar:

        def advance_to(position: int) -> None:
            if position - bar.pos >= 1000:
                bar.update(position - bar.pos)

        yield advance_to
        bar.update(end - bar.pos)


def text_or_stdin(argument: str | None) -> str | None:
    """Return the argument, or standard input if it is `-`."""
    if argument != "-":
        return argument
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise click.UsageError("Standard input is not UTF-8. Save it as UTF-8.") from None


def _zone() -> tzinfo | None:
    """The zone of the times that commands read and print: the project's, or else this machine's."""
    from reachgate.policy.declarations.settings import time_zone

    if remote.is_used():
        return time_zone(name) if (name := remote.timezone()) else None
    settings = _deployment().settings
    return time_zone(settings.timezone) if "timezone" in settings.model_fields_set else None


def time_range(
    since: str | None, until: str | None = None
) -> tuple[datetime | None, datetime | None]:
    """The values of `--since` and `--until`."""
    from reachgate.admin import queries

    return queries.time_range(since, until, _zone())


def print_error(message: str) -> None:
    click.echo(f"reachgate: {visible(message)}", err=True)


def print_line(text: str = "") -> None:
    """Print text with its control characters escaped, as an agent or a tool may have written it."""
    click.echo("\n".join(map(visible, text.split("\n"))))


def print_text(text: str) -> None:
    """Print a tool's text with its own tabs and line ends. Other control characters are escaped."""
    click.echo(
        _CONTROL_CHARACTERS.sub(lambda found: visible(found[0]), text), nl=not text.endswith("\n")
    )


def coloured(word: str) -> str:
    return click.style(word, fg=_COLOURS[word]) if word in _COLOURS else word


def format_time(timestamp: datetime) -> str:
    return f"{timestamp.astimezone(_zone()):%Y-%m-%d %H:%M:%S}"


def print_json(value: Any, *, indent: int | None = None) -> None:
    click.echo(json_text(value, indent=indent))


def json_text(value: Any, *, indent: int | None = None) -> str:
    text = json.dumps(value, ensure_ascii=False, default=_as_json, indent=indent)
    # JSON escapes only some of the characters that control a terminal.
    if not text.replace("\n", "").isprintable():
        text = "".join(c if c.isprintable() or c == "\n" else json.dumps(c)[1:-1] for c in text)
    return text


def _as_json(value: Any) -> Any:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", exclude_unset=True)
    if isinstance(value, set | frozenset):
        return sorted(value)
    return value.isoformat() if isinstance(value, datetime) else str(value)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table whose columns also line up with Chinese text. The last is never padded."""
    cells = [[visible("" if cell is None else str(cell)) for cell in row] for row in rows]
    widths = [max(map(text_width, column)) for column in zip(headings, *cells, strict=True)]
    for index, row in enumerate([headings, *cells]):
        click.secho("  ".join(map(padded, row, widths)).rstrip(), bold=index == 0 or None)


def padded(cell: str, width: int) -> str:
    return coloured(cell) + " " * (width - text_width(cell))


def text_width(text: str) -> int:
    return len(text) + sum(unicodedata.east_asian_width(c) in "WF" for c in text)


def print_csv(headings: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    """Stream CSV with a byte order mark, for Excel. No text can become a formula."""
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
