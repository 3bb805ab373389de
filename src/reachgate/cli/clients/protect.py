"""The commands for one person's coding agents and MCP clients: `protect`, `unprotect`, `status`."""

import logging
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from reachgate.base.text import series, visible
from reachgate.cli import common
from reachgate.cli.running.login import offer_login

if TYPE_CHECKING:
    from reachgate.coding.clients.catalog import ClientApp
    from reachgate.coding.protect.survey import ClientPart, Survey

CLIENT_NAMES = ("claude-code", "codex", "gemini", "claude-desktop", "cursor", "vscode", "opencode")
_PLANNED = {"new": "will be governed", "outdated": "will be updated", "left": "stays as it is"}
_PRESENT = {"new": "not governed", "outdated": "out of date", "left": "not governed"}

clients_argument = click.argument(
    "names", nargs=-1, type=click.Choice(CLIENT_NAMES), metavar="[CLIENT…]"
)
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")


@click.command()
@clients_argument
@yes_option
def protect(names: Sequence[str], yes: bool) -> None:
    """Put your coding agents and MCP clients behind the gateway.

    It finds the installed clients, shows what it will change, and asks. It adds hooks, and puts the
    gateway in front of each MCP server. Run it again after you add a server.

    CLIENT is claude-code, codex, gemini, claude-desktop, cursor, vscode or opencode.
    """
    folder = _personal_folder()

    from reachgate.coding.protect.journal import Journal
    from reachgate.coding.protect.survey import Coverage, Surveyor
    from reachgate.project.layout import PROJECT_FILE
    from reachgate.project.project import Project

    if not (apps := _apps(names)):
        raise click.UsageError(f"Found no client. It knows {series(CLIENT_NAMES, 'and')}.")
    project = Project.load(folder) if (folder / PROJECT_FILE).exists() else None
    surveys = list(map(Surveyor(folder, Journal.load(folder), project).survey, apps))
    for found in surveys:
        _print_survey(found, _PLANNED)
    parts = [part for found in surveys for part in found.parts]
    has_failed = any(part.kind != "server" and part.coverage is Coverage.LEFT for part in parts)
    if any(part.needs_change for part in parts):
        common.print_line(f"\nThe policy and the trace will be in {folder}.")
        if any(part.server and part.needs_change for part in parts):
            common.print_line("Each new server is started once, to list what it offers.")
        _confirm(yes)
        has_failed |= not _change(surveys, folder)
    else:
        common.print_line("\nNothing to change.")
    sys.exit(common.EXIT_PROBLEM if has_failed else common.EXIT_OK)


def _change(surveys: "Sequence[Survey]", folder: Path) -> bool:
    """Make the planned changes, and return whether all were made."""
    from reachgate.coding.protect.apply import Protector
    from reachgate.coding.protect.journal import BACKUPS, locked_journal

    logging.getLogger("mcp").setLevel(logging.CRITICAL)  # It logs what servers send, unmasked.
    changed, is_complete = {}, True
    with locked_journal(folder) as journal:
        for app, parts in surveys:
            planned = [part for part in parts if part.needs_change]
            if planned:
                common.print_line(f"\n{app.title}")
            for before in planned:
                if before.server and sys.stdout.isatty():  # A server can take minutes to start.
                    click.echo(f"  {visible(before.label)} …\r", nl=False)
                part = Protector(app, folder, journal, offer_login).change(before)
                _print_part(part, _PRESENT)
                if part.needs_change:
                    is_complete = False
                else:
                    changed[app.name] = app.title
    if changed:
        common.print_line(f"\nRestart {series(changed.values(), 'and')}.")
        if (folder / BACKUPS).exists():
            common.print_line(f"Backups are in {folder / BACKUPS}.")
        common.print_line(
            "`reachgate status` says what is governed. `reachgate unprotect` undoes it."
        )
    return is_complete


@click.command()
@clients_argument
@yes_option
def unprotect(names: Sequence[str], yes: bool) -> None:
    """Undo `protect`, and stop what it started.

    It keeps your policy, the trace, and any setting that you changed after `protect`.
    """
    folder = _personal_folder()

    from reachgate.coding.clients.catalog import client_apps
    from reachgate.coding.hooks.control import stop_resident
    from reachgate.coding.protect.journal import Journal, locked_journal
    from reachgate.coding.protect.undo import UndoPlan

    apps = [app for name, app in client_apps().items() if name in names or not names]
    plan, restored = UndoPlan(apps, folder, Journal.load(folder)), []
    if plan.files and not yes:
        for path in plan.files:
            common.print_line(f"Will restore {path}.")
        _confirm(yes)
    if plan.files or folder.exists():
        with locked_journal(folder) as journal:
            plan = UndoPlan(apps, folder, journal)  # A client may have written its file meanwhile.
            restored = plan.save()
            if not any(edit.kind == "hook" for edit in journal.edits):
                stop_resident(folder)
    for path in restored:
        common.print_line(f"Restored {path}.")
    for problem in plan.problems:
        common.print_error(problem)
    if restored:
        common.print_line(f"Restart the clients. Your policy and the trace stay in {folder}.")
    elif not plan.problems:
        common.print_line("Nothing to undo.")
    sys.exit(common.EXIT_PROBLEM if plan.problems else common.EXIT_OK)


@click.command()
@clients_argument
@common.json_option
def status(names: Sequence[str], as_json: bool) -> None:
    """Show which of your clients and MCP servers are governed.

    The exit status is 1 if the personal project has an error, which blocks their calls.
    """
    folder = _personal_folder()

    from reachgate.coding.hooks.control import resident_status
    from reachgate.coding.personal import personal_command
    from reachgate.coding.protect.journal import Journal
    from reachgate.coding.protect.survey import Surveyor
    from reachgate.project.layout import PROJECT_FILE
    from reachgate.project.problems import ProjectError
    from reachgate.project.project import Project
    from reachgate.project.repository_rules import describe_rules_files, rules_files

    project, error, journal, notes = None, "", Journal.load(folder), []
    try:
        project = Project.load(folder) if (folder / PROJECT_FILE).exists() else None
        notes = describe_rules_files(project, ".") if project else []
    except ProjectError as problems:
        error = str(problems)
    surveys = list(map(Surveyor(folder, journal, project).survey, _apps(names)))
    resident = resident_status(folder)
    if as_json:
        clients = {found.app.name: list(map(_fields, found.parts)) for found in surveys}
        facts: dict[str, object] = {"project": folder if project or error else None}
        facts["error"] = error or None
        facts["repository_rules"] = [path for path, _ in rules_files(["."])]
        common.print_json({**facts, "resident": resident and resident.pid, "clients": clients})
    else:
        for found in surveys:
            _print_survey(found, _PRESENT)
        common.print_line(f"\nProject: {folder if project or error else 'none yet'}")
        if project:
            common.print_line(f"To see the calls: {personal_command(folder, 'trace')}")
        for note in notes:
            common.print_line(note)
        if resident:
            common.print_line(f"The hooks' resident process is running, as process {resident.pid}.")
        if error:
            common.print_line(f"The policy does not load, so calls are blocked:\n{error}")
        elif any(part.needs_change for found in surveys for part in found.parts):
            common.print_line("Run `reachgate protect` to govern or update the rest.")
    sys.exit(common.EXIT_PROBLEM if error else common.EXIT_OK)


def _personal_folder() -> Path:
    if sys.platform == "win32":
        raise click.UsageError("This works on Linux and macOS. On Windows, use it inside WSL.")
    from reachgate.coding.personal import personal_folder

    folder = personal_folder().resolve()
    if common.is_folder_given() and common.folder().resolve() != folder:
        raise click.UsageError(f"This works on your personal project, {folder}. Leave -C out.")
    return folder


def _apps(names: Sequence[str]) -> "list[ClientApp]":
    from reachgate.coding.clients.catalog import client_apps

    apps = client_apps().values()
    return [app for app in apps if (app.name in names if names else app.is_installed)]


def _confirm(yes: bool) -> None:
    try:
        is_agreed = yes or click.confirm("Go on?")
    except click.Abort:
        raise click.UsageError(
            "Nothing was changed. To continue without this question, add --yes."
        ) from None
    if not is_agreed:
        common.print_line("Nothing was changed.")
        sys.exit(common.EXIT_PROBLEM)


def _print_survey(found: "Survey", words: dict[str, str]) -> None:
    app = found.app
    common.print_line(app.title if app.hook_file else f"{app.title} (only its MCP servers)")
    if not found.parts:
        common.print_line("  It has no MCP servers.")
    for part in found.parts:
        _print_part(part, words)


def _print_part(part: "ClientPart", words: dict[str, str]) -> None:
    is_planned = words is _PLANNED and part.needs_change
    state = words.get(part.coverage, part.coverage) + (f": edits {part.file}" if is_planned else "")
    details = (part.plan if is_planned else part.detail).splitlines()
    for line in (f"{part.label:16}  {state}", *(f"    {detail}" for detail in details)):
        common.print_line(f"  {line}".replace(f" {Path.home()}/", " ~/"))


def _fields(part: "ClientPart") -> dict[str, object]:
    facts = {"kind": part.kind, "name": part.label, "file": part.file}
    return {**facts, "state": part.coverage, "detail": part.detail or None}


COMMANDS = [protect, unprotect, status]
