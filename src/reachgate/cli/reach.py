"""The commands that analyse reach: `matrix`, `who-can` and `suggest`."""

import sys
from typing import TYPE_CHECKING

import click

from reachgate.base.text import series
from reachgate.cli import common

if TYPE_CHECKING:
    from reachgate.control.reach import Exposure


@click.command()
@common.live_option
@click.option("--strict", is_flag=True, help="Exit 1 if labelled data has an open way out.")
@common.json_option
def matrix(live: bool, strict: bool, as_json: bool) -> None:
    """Show every agent against every operation.

    A cell is allow, some (resources or values), ask, grant, observe, deny, or - for no rule.

    \b
      reachgate matrix --strict
    """
    from reachgate.admin import explain

    actor = common.actor(files=not live)
    reach = explain.reach_map(actor)
    cells, exposures = reach.matrix(), reach.exposures()
    if as_json:
        common.print_json({"matrix": cells, "exposures": exposures})
    elif not cells:
        click.echo("There are no agents.")
    else:
        rows = (
            [name, *("-" if row[name] == "none" else row[name] for row in cells.values())]
            for name in next(iter(cells.values()))
        )
        common.print_table(["OPERATION", *cells], rows)
        _print_exposures(exposures)
    sys.exit(common.EXIT_PROBLEM if strict and exposures else common.EXIT_OK)


@click.command("who-can")
@click.argument("target", metavar="OPERATION|RESOURCE")
@common.live_option
@common.json_option
def who_can(target: str, live: bool, as_json: bool) -> None:
    """List who can reach something, also through other agents.

    \b
      reachgate who-can bank.refund
      reachgate who-can repo:payroll
    """
    from reachgate.admin import explain

    actor = common.actor(files=not live)
    reach = explain.reach_map(actor)
    routes = explain.who_can(actor, reach, target)
    pairs = {(route.agent_id, route.operation) for route in routes}
    exposures = [
        exposure
        for exposure in reach.exposures()
        if any((exposure.agent_id, name) in pairs for name in (*exposure.reads, *exposure.writes))
    ]
    if as_json:
        common.print_json({"routes": routes, "exposures": exposures})
    elif not routes:
        common.print_line(f"No agent can reach {target}.")
    else:
        common.print_table(
            ("AGENT", "OPERATION", "ACCESS", "VIA", "PATH OR TERMS"),
            (
                (
                    *(route.agent_id, route.operation, route.access, route.via),
                    " -> ".join(route.path) if route.path[1:] else "; ".join(route.terms),
                )
                for route in routes
            ),
        )
        _print_exposures(exposures)


def _print_exposures(exposures: list["Exposure"]) -> None:
    if exposures:
        click.secho("\nLabelled data has an open way out:", fg="yellow")
    for found in exposures:
        common.print_line(
            f"  {found.agent_id} can read {found.label} ({series(found.reads, 'and', 4)}), and "
            f"then call {series(found.writes, 'or', 4)}."
        )
    if exposures:
        common.print_line(
            f"To close one, deny or ask with `when: {{seen: [{exposures[0].label}]}}`."
        )


@click.command()
@click.argument("agent")
@click.option("--since", metavar="TIME", help="Learn only from then on: a time, or such as 30d.")
@common.json_option
def suggest(agent: str, since: str | None, as_json: bool) -> None:
    """Write the least policy that admits what an agent really did.

    It prints YAML, with cases, and changes no file.

    \b
      reachgate suggest helper --since 30d > helper.suggested.yaml
    """
    from reachgate.admin import analysis
    from reachgate.control.suggest.render import as_yaml

    actor, (start, _) = common.actor(files=True), common.time_range(since)
    with common.progress("Learning") as progress:
        suggestion = analysis.suggest(actor, agent, start, progress)
    if as_json:
        common.print_json({**vars(suggestion), "yaml": as_yaml(suggestion)})
    else:
        common.print_line(as_yaml(suggestion).rstrip("\n"))


COMMANDS = {"Author": [matrix, who_can, suggest]}
