"""The `risks` command, which shows what the guard knows about each operation."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from reachgate.base.text import did_you_mean, quote
from reachgate.cli import common

if TYPE_CHECKING:
    from reachgate.policy.guard.risk.profile import RiskProfile


@click.command()
@click.argument("pattern", required=False)
@common.live_option
@common.json_option
def risks(pattern: str | None, live: bool, as_json: bool) -> None:
    """Show each operation's risks, and the reasons for them.

    PATTERN is an operation, a pattern or a tool. To correct a profile, write `risk:` on the
    operation in its tool's file.

    \b
      reachgate risks 'mail.*'
    """
    from reachgate.base.errors import Misuse

    registry = common.actor(files=not live).project.policy.registry
    names = registry.matching([pattern, f"{pattern}.*"]) if pattern else registry.operations
    if pattern and not names:
        hint = did_you_mean(pattern, registry.operations)
        raise Misuse(f"No operation matches {quote(pattern)}.{hint}")
    profiles = {name: op.risk for name, op in registry.operations.items() if name in names}
    if as_json:
        common.print_json([{"operation": name, **_fields(p)} for name, p in profiles.items()])
    elif not profiles:
        click.echo("There are no operations.")
    else:
        for name, profile in profiles.items():
            common.print_line(f"{name}: {_summary(profile)}")
            for line in _details(profile):
                common.print_line(f"  {line}")


def _fields(profile: "RiskProfile") -> dict[str, Any]:
    reasons = [reason._asdict() for reason in profile.reasons]
    return {**vars(profile), "risks": sorted(profile.risks), "reasons": reasons}


def _summary(profile: "RiskProfile") -> str:
    if not profile.risks:
        return "ordinary write" if profile.writes else "read"
    return f"{'write' if profile.writes else 'read'} ({', '.join(sorted(profile.risks))})"


def _details(profile: "RiskProfile") -> Iterator[str]:
    paths = {key: vars(profile)[key] for key in ("destinations", "targets", "untrusted")}
    for finding in ("writes" if profile.writes else "reads", *sorted(profile.risks), *paths):
        reasons = [reason for reason in profile.reasons if reason.finding == finding]
        if finding not in paths:
            yield f"{finding:14}{'; '.join(f'{r.source}: {r.text}' for r in reasons)}"
        elif paths[finding] or reasons:
            why = [f"  ({r.source}: {r.text})" for r in reasons if r.source != "argument"]
            yield f"{finding:14}{', '.join(paths[finding]) or 'none'}{''.join(why)}"


COMMANDS = [risks]
