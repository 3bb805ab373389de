"""The commands that show what a change would do: `diff` and `backtest`."""

import contextlib
import sys
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from reachgate.base.text import clip, count, quote
from reachgate.cli import common, remote
from reachgate.cli.common import ARCHIVED_NOTE

if TYPE_CHECKING:
    from reachgate.admin.analysis import BacktestRun
    from reachgate.control.backtest.replay import Change
    from reachgate.control.diff.difference import Diff
    from reachgate.project.project import Project

HEADINGS = ("CALLS", "AGENT", "OPERATION", "BEFORE", "AFTER", "WHY")
_MAX_LISTED = 20
_MAX_GROUPS = 10_000


@click.command()
@click.argument("names", metavar="[[OLD] NEW | OLD..NEW]", nargs=-1)
@click.option("--markdown", is_flag=True, help="Print Markdown, for a pull request.")
@click.option(
    "--fail-on-widen", is_flag=True, help="Exit 1 unless the change is proven to allow nothing new."
)
@remote.url_option
@common.json_option
def diff(names: tuple[str, ...], markdown: bool, fail_on_widen: bool, as_json: bool) -> None:
    """Show what a policy change newly allows or forbids.

    Each side is a folder, a Git ref, a revision or a publication. By default, NEW is this project's
    files and OLD is the policy in force. If those are the same, OLD is the policy that decided the
    latest call. With OLD...NEW, the old side is the last commit that both have in common.

    \b
      reachgate diff
      reachgate diff main..HEAD --markdown
    """
    from reachgate.admin import analysis

    if len(names) > 2:
        raise click.UsageError("Name at most two sides.")
    if len(names) < 2 or not all(Path(name).is_dir() for name in names):
        common.find_project()
    if len(names) == 1 and ".." in names[0] and not Path(names[0]).exists():
        old, new = commits_of(names[0])
        sides = [project_at(old, is_old=True), project_at(new)]
    else:
        sides = [_side(name, is_old=True) for name in names[:-1]]
        sides.append(_side(names[-1]) if names else common.load_project())
    found = remote.admin(analysis.diff, sides[0] if sides[1:] else None, sides[-1])
    if as_json:
        common.print_json(found.fields())
    else:
        print_diff(found, markdown=markdown)
    sys.exit(common.EXIT_PROBLEM if fail_on_widen and found.widening else common.EXIT_OK)


def commits_of(text: str) -> tuple[str, str]:
    from reachgate.project import git

    if text.startswith(("../", "./", "/")):
        raise click.UsageError(f"There is no folder {quote(text)}.")
    return git.range_of(common.folder(), text)


def project_at(commit: str, *, is_old: bool = False) -> "Project":
    """This project as a commit has it. Only the old side of a change may lack it."""
    from reachgate.project import git
    from reachgate.project.project import Project

    folder = common.folder().resolve()
    copy = click.get_current_context().with_resource(git.checked_out(folder, commit))
    if copy is None and not is_old:
        raise git.GitError(f"The commit {commit[:8]} has no project. Commit its reachgate.yaml.")
    found = git.load_copy(copy, commit)
    if remote.is_used():  # An upload takes the code of tools from the copy.
        return found
    # Paths are decided in the real folder, which also has what Git does not keep.
    return Project(folder, found.policy, cases=found.cases, warnings=found.warnings)


def _side(name: str, *, is_old: bool = False) -> "Project":
    from reachgate.admin import analysis
    from reachgate.base.errors import NotFound
    from reachgate.project import git
    from reachgate.project.project import Project

    if Path(name).is_dir():
        return Project.load(name)
    try:
        commit = git.commit_of(common.folder(), name)
    except (NotFound, git.GitError):
        if remote.is_used():
            raise NotFound(f"{quote(name)} is not a folder or a Git ref.") from None
        return analysis.stored_project(common.actor(), name)
    return project_at(commit, is_old=is_old)


def print_diff(found: "Diff", *, markdown: bool = False) -> None:
    from reachgate.control.diff.render import as_markdown, as_text

    click.echo(as_markdown(found) if markdown else as_text(found))


@click.command()
@common.candidate_argument
@click.option(
    "--since", metavar="TIME", help="Only calls since this time, or in this period, such as 7d."
)
@click.option("--agent", metavar="ID", help="Only this agent's calls.")
@click.option("--fail-on-change", is_flag=True, help="Exit 1 if any decision would change.")
@click.option("--fail-on-undetermined", is_flag=True, help="Exit 1 if any decision is unknown.")
@remote.url_option
@common.json_option
def backtest(
    folder: Path | None,
    since: str | None,
    agent: str | None,
    fail_on_change: bool,
    fail_on_undetermined: bool,
    as_json: bool,
) -> None:
    """Decide the recorded calls again under a new policy.

    FOLDER holds the new policy, which is called the candidate. The default is this project's files.
    No tool runs.

    \b
      reachgate backtest ../candidate --since 30d --fail-on-change
    """
    from reachgate.admin import analysis
    from reachgate.project.project import Project

    candidate, (start, _) = Project.load(folder or common.folder()), common.time_range(since)
    with (
        common.progress("Backtest", streams=as_json) as progress,
        remote.admin(analysis.backtest, candidate, start, agent) as test,
    ):
        if as_json:
            _stream_json(test, test.changes(progress), candidate.revision)
        else:
            grouped = group_changes(test.changes(progress))
    if not as_json:
        _print_changes(test.counts, *grouped)
    if test.counts["omits_archived"]:
        common.print_error(ARCHIVED_NOTE)
    if not test.counts["calls"]:
        common.print_error("No recorded call matches, so this proves nothing.")
    failed = (fail_on_change and test.counts["changed"]) or (
        fail_on_undetermined and test.counts["undetermined"]
    )
    sys.exit(common.EXIT_PROBLEM if failed else common.EXIT_OK)


def _stream_json(test: "BacktestRun", changes: Iterable["Change"], revision: str) -> None:
    """Print one JSON object in bounded memory. The second list is spooled to a file meanwhile."""
    import shutil
    import tempfile

    started = set[bool]()
    with tempfile.TemporaryFile("w+", encoding="utf-8") as spool:
        click.echo(f'{{"revision": "{revision}", "changed": [')
        for change in changes:
            unknown = change.after == "undetermined"
            with contextlib.redirect_stdout(spool if unknown else sys.stdout):
                sys.stdout.write("," if unknown in started else "")
                common.print_json(change._asdict())
            started.add(unknown)
        click.echo('], "undetermined": [')
        spool.seek(0)
        shutil.copyfileobj(spool, sys.stdout)
    click.echo(f'], "calls": {test.counts["calls"]}}}')


def group_changes(changes: Iterable["Change"]) -> tuple[Counter[tuple[str, ...]], list["Change"]]:
    groups, first = Counter[tuple[str, ...]](), list["Change"]()
    for change in changes:
        why = change.message if change.after == "undetermined" else change.rule or change.reason
        group = change.agent_id, change.operation, change.before, change.after, why
        if group in groups or len(groups) < _MAX_GROUPS:
            groups[group] += 1
        if len(first) < _MAX_LISTED and change.after != "undetermined":
            first.append(change)
    return groups, first


def _print_changes(
    counts: Counter[str], groups: Counter[tuple[str, ...]], first: list["Change"]
) -> None:
    if groups:
        common.print_table(HEADINGS, ((f"{n:,}", *group) for group, n in groups.most_common()))
        click.echo()
    for change in first:
        common.print_line(
            f"{change.request_id}  {change.operation}: {change.before} -> {change.after}"
            + (f"\n  {clip(change.message, 200)}" if change.message else "")
        )
    if counts["changed"] > len(first):
        click.echo(f"These are the first {len(first)}. --json lists them all.")
    if first:
        click.echo()
    click.echo(backtest_summary(counts))


def backtest_summary(counts: Counter[str]) -> str:
    erased = f" Left out: {count(counts['erased'], 'call')} with no content left."
    return (
        f"{count(counts['calls'], 'call')} decided again: "
        f"{counts['changed']:,} would change, {counts['undetermined']:,} undetermined."
        f"{erased if counts['erased'] else ''}"
    )


COMMANDS = [diff, backtest]
