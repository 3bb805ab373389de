"""The `report` command: all that the reviewers of a pull request need, as Markdown."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from reachgate.base.text import count
from reachgate.cli import common, remote
from reachgate.cli.changes import preview

if TYPE_CHECKING:
    from reachgate.control.diff.difference import Diff
    from reachgate.project.problems import Problem
    from reachgate.project.project import Project

_MAX_LINES = 50


@click.command()
@click.argument("commits", metavar="[OLD..NEW]", required=False)
@click.option(
    "--since",
    metavar="TIME",
    help="Backtest only calls since this time, or in this period, such as 7d.",
)
@click.option(
    "--fail-on-widen", is_flag=True, help="Exit 1 unless the change is proven to allow nothing new."
)
@remote.url_option
def report(commits: str | None, since: str | None, fail_on_widen: bool) -> None:
    """Print a pull request's check, cases, diff and backtest.

    The output is Markdown. It compares two Git refs, or else this project's files with what is in
    force. Exits 1 if a case fails, and 2 if the project does not load.

    \b
      reachgate report main...HEAD
      reachgate report --url https://gate.example --since 30d
    """
    from reachgate.project.problems import ProjectError

    common.find_project()
    if commits and ".." not in commits:
        raise click.UsageError(f"Name both sides, such as {commits}...HEAD.")
    old, new = preview.commits_of(commits) if commits else (None, None)
    click.echo("# Agent-Reach report")
    try:
        candidate = preview.project_at(new) if new else common.load_project()
    except ProjectError as error:
        _print_check("The project does not load.", error.problems)
        sys.exit(common.EXIT_BAD_INPUT)
    warnings = candidate.warnings
    _print_check(f"The project loads, with {count(len(warnings), 'warning')}.", warnings)
    has_failed = _print_cases(candidate)
    found = _print_diff(preview.project_at(old, is_old=True) if old else None, candidate)
    _print_backtest(candidate, since)
    is_problem = has_failed or (fail_on_widen and found.widening)
    sys.exit(common.EXIT_PROBLEM if is_problem else common.EXIT_OK)


def _print_section(heading: str, summary: str, lines: Sequence[str] = ()) -> None:
    from reachgate.control.diff.render import code_block

    click.echo(f"\n## {heading}\n\n{summary}")
    if lines:
        more = [f"… and {len(lines) - _MAX_LINES:,} more"] if lines[_MAX_LINES:] else []
        click.echo("\n".join(["", *code_block([*lines[:_MAX_LINES], *more], "text")]))


def _print_check(summary: str, problems: Sequence["Problem"]) -> None:
    _print_section("Check", summary, list(map(str, problems)))


def _print_cases(candidate: "Project") -> bool:
    """Returns whether a case failed."""
    from reachgate.project.cases import run_cases

    failed = [str(result) for result in run_cases(candidate) if result.failures]
    passed = count(len(candidate.cases) - len(failed), "case")
    _print_section("Cases", f"{passed} passed, {len(failed):,} failed.", failed)
    return bool(failed)


def _print_diff(old: "Project | None", candidate: "Project") -> "Diff":
    """Print the diff. A publication is reviewed against the server's revision, whatever Git has."""
    from reachgate.admin import analysis, review
    from reachgate.control.diff.render import as_markdown

    note = ""
    if remote.is_used():
        found = remote.admin(review.preview, candidate)
        if old and old.revision != found.before:
            note = "The old side is not what is live, so this compares with the server.\n\n"
    elif old is None and candidate.policy.settings.source == "published":
        found = review.preview(common.actor(), candidate)
    else:
        found = analysis.diff(common.actor(), old, candidate)
    _print_section("Changes", note + as_markdown(found))
    return found


def _print_backtest(candidate: "Project", since: str | None) -> None:
    """Print how many calls would change. Messages are left out, as they quote arguments."""
    from reachgate.admin import analysis
    from reachgate.control.diff.render import escape

    if not remote.is_used() and not analysis.has_store(common.actor()):
        _print_section("Backtest", "Not run: there is no trace here. Name the server with `--url`.")
        return
    with remote.admin(analysis.backtest, candidate, common.time_range(since)[0], None) as test:
        groups, _ = preview.group_changes(each._replace(message="") for each in test.changes(None))
    proof = "" if test.counts["calls"] else " No recorded call matches, so this proves nothing."
    if earlier := test.counts["earlier"]:
        proof = (
            f" An earlier revision than the live one decided {earlier:,} of these, so their "
            "difference may come from changes that are live already."
        )
    _print_section("Backtest", preview.backtest_summary(test.counts) + proof)
    if groups:
        rows = [list(map(str.capitalize, preview.HEADINGS)), ["---"] * len(preview.HEADINGS)]
        rows += ([f"{n:,}", *map(escape, group)] for group, n in groups.most_common(_MAX_LINES))
        click.echo("".join(f"\n| {' | '.join(row)} |" for row in rows))
    if len(groups) > _MAX_LINES:
        click.echo(f"\nThese are the {_MAX_LINES} largest of {len(groups):,} groups.")


COMMANDS = [report]
