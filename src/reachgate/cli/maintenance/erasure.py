"""The commands that remove data or change its key: `prune`, `erase`, `archive` and `rotate-key`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from reachgate.base.text import count, series
from reachgate.cli import common, remote

if TYPE_CHECKING:
    from reachgate.audit.erasure import Erasure


@click.command()
@click.option("--user", metavar="ID", help="Erase the runs of this user.")
@common.context_option
@remote.as_option
@click.option(
    "--reason", default="", help="The reason, which the trace keeps. Leave personal data out of it."
)
@click.option("--yes", is_flag=True, help="Erase. Without it, you get a preview.")
@remote.url_option
@common.json_option
def erase(
    user: str | None, context: dict[str, Any], by: str | None, reason: str, yes: bool, as_json: bool
) -> None:
    """Erase the content of a person's runs.

    Name a user, or entries that the runs have in their context. The trace still shows who called
    what, when, and the decision. An erasure cannot be undone.

    \b
      reachgate erase --user u-1042 --as alice
      reachgate erase --context customer=1042 --as alice --reason "Request 77" --yes
    """
    from reachgate.admin import erasure

    result = remote.admin(erasure.erase, user, context, remote.person(by), reason, confirm=yes)
    if as_json:
        common.print_json(result)
    elif result.matched and yes:
        summary = _summary(result, "kept")
        click.echo(f"Erased {summary}. The erasure is on record as {result.id}.")
    elif result.matched:
        click.echo(f"This would erase {_summary(result, 'keep')}.")
        click.echo("Nothing has changed. To erase for good, add --reason TEXT and --yes.")
    if not result.matched:
        common.print_error(
            "Nobody matches, so there is nothing to erase. Check the spelling and the letter case "
            "with `reachgate trace`."
        )
    if result.not_revoked:
        common.print_error(
            f"The user's tokens for {series(result.not_revoked, 'and')} are deleted here, but the "
            "provider did not revoke them. Revoke them there."
        )
    if yes and not result.complete:
        common.print_error(
            "Another process is still reading the old data, so SQLite's files may hold copies. "
            "Run this again when it has finished."
        )
    if not result.matched or (yes and not result.complete):
        sys.exit(common.EXIT_PROBLEM)


def _summary(result: "Erasure", keep: str) -> str:
    runs = count(result.runs, "run")
    runs += f" ({result.archived_runs:,} in archives)" if result.archived_runs else ""
    text = f"{runs}, {count(result.calls, 'call')} and {count(result.grants, 'grant')}"
    return text + (
        f", and {keep} the counts of {count(result.limits, 'limit')}" * bool(result.limits)
    )


@click.command()
@click.option(
    "--before",
    metavar="TIME",
    help="Archive runs that are idle since this time, or for this long, such as 90d.",
)
@click.option("--as", "by", metavar="NAME", help="Your name.")
@click.option(
    "--read",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Print an archive's records, each as one JSON line.",
)
@common.json_option
def archive(before: str | None, by: str | None, read: Path | None, as_json: bool) -> None:
    """Move old runs from the database to signed, compressed files.

    \b
      reachgate archive --before 90d --as alice
    """
    from reachgate.admin import erasure

    if (before is None) == (read is None):
        raise click.UsageError("Give either --before or --read.")
    if read:
        for record in erasure.read_archive(common.actor(), read):
            common.print_json(record)
        return
    idle_since, _ = common.time_range(before)
    assert idle_since is not None
    done = erasure.archive(common.actor(), idle_since, remote.person(by))
    if as_json:
        common.print_json(done)
    else:
        moved = f"{count(done.runs, 'run')} with {count(done.records, 'record')}"
        common.print_line("\n".join([*done.files, f"Archived {moved}."]))


@click.command("rotate-key")
@common.as_option
def rotate_key(by: str) -> None:
    """Replace the key that signs the trace, with no downtime.

    On SQLite with a key file, this makes the new key. In any other setup, first give every gateway
    the new key in REACHGATE_NEXT_CHAIN_KEY.

    \b
      reachgate rotate-key --as alice
    """
    from reachgate.admin import erasure

    rotated = erasure.rotate_key(common.actor(), by)
    click.echo(f"The chain key is replaced. The new one's fingerprint is {rotated.fingerprint}.")
    if rotated.file:
        common.print_line(f"It is in {rotated.file}. Back it up.")
    else:
        click.echo("Now put it in REACHGATE_CHAIN_KEY, and remove REACHGATE_NEXT_CHAIN_KEY.")


@click.command()
@common.json_option
def prune(as_json: bool) -> None:
    """Remove results, messages and arguments that have expired.

    It follows settings.payload_retention, settings.content_retention and each agent's trace.sample.
    The trace still shows who called what, when, and the decision. A server does this by itself.

    \b
      reachgate prune && reachgate verify
    """
    from reachgate.admin import maintenance

    pruned = maintenance.prune(common.actor())
    if as_json:
        common.print_json(pruned)
    else:
        click.echo(
            f"Summarised {count(pruned.expired, 'expired payload')} and {pruned.unsampled:,} "
            f"outside the sample. Deleted {count(pruned.spent, 'spent row')}."
        )
        if pruned.emptied:
            click.echo(f"Removed the content of {count(pruned.emptied, 'expired run')}.")


COMMANDS = [prune, erase, archive, rotate_key]
