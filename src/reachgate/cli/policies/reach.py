"""The commands that analyse reach: `matrix`, `who-can` and `suggest`."""

import sys
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

import click

from reachgate.base.text import clip, quote, series
from reachgate.cli import common

if TYPE_CHECKING:
    from reachgate.control.exposures import Exposure
    from reachgate.control.reach import ReachMap, Route

_MAX_TERMS_LENGTH = 300


@click.command()
@common.live_option
@click.option("--strict", is_flag=True, help="Exit 1 if an agent can send labelled data out.")
@common.json_option
def matrix(live: bool, strict: bool, as_json: bool) -> None:
    """Show a table of which agent may call which operation.

    A cell is allow, some (resources or values), ask, grant, observe, deny, or - for no rule.

    \b
      reachgate matrix --strict
    """
    from reachgate.admin.explanations import explain
    from reachgate.control.exposures import exposures

    reach = explain.reach_map(common.actor(files=not live))
    exposed = exposures(reach)
    if as_json:
        _print_matrix_json(reach, exposed)
    elif not reach.policy.agents:
        click.echo("There are no agents.")
    else:
        _print_matrix(reach)
        _print_exposures(exposed)
    sys.exit(common.EXIT_PROBLEM if strict and exposed else common.EXIT_OK)


def _print_matrix_json(reach: "ReachMap", exposed: list["Exposure"]) -> None:
    """Print a row at a time, as a large project has millions of cells."""
    names = {name: common.json_text(name) for name in reach.policy.registry.operations}
    blank = {name: f'{key}: "none"' for name, key in names.items()}
    click.echo('{"matrix": {', nl=False)
    for index, id in enumerate(reach.policy.agents):
        cells = blank | {name: f'{names[name]}: "{cell}"' for name, cell in reach.row(id).items()}
        row = f"{', ' * bool(index)}{common.json_text(id)}: {{{', '.join(cells.values())}}}"
        click.echo(row, nl=False, color=True)  # There is no colour to take out.
    click.echo(f'}}, "exposures": {common.json_text(exposed)}}}')


def _print_matrix(reach: "ReachMap") -> None:
    """Print a table of which only the cells that say something are kept in memory."""
    ids, names = list(reach.policy.agents), reach.policy.registry.operations
    said: dict[str, dict[int, str]] = {name: {} for name in names}
    widths = [max(map(common.text_width, ["OPERATION", *names])), *map(common.text_width, ids)]
    for column, id in enumerate(ids, 1):
        for name, cell in reach.row(id).items():
            if cell != "none":
                said[name][column] = cell
                widths[column] = max(widths[column], len(cell))
    headings = map(common.padded, ["OPERATION", *ids], widths)
    click.secho("  ".join(headings).rstrip(), bold=True)
    blank, pad = ["-".ljust(width) for width in widths], cache(common.padded)
    for name, cells in said.items():
        row = [common.padded(name, widths[0]), *blank[1:]]
        for column, word in cells.items():
            row[column] = pad(word, widths[column])
        click.echo("  ".join(row).rstrip())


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
    from reachgate.admin.explanations.who_can import who_can

    routes, hidden, exposed = who_can(common.actor(files=not live), target)
    if as_json:
        common.print_json({"routes": routes, "through_catalog": hidden, "exposures": exposed})
        return
    if routes:
        _print_routes(routes)
    else:
        common.print_line(f"No agent can reach {target}{' by its name' * bool(hidden)}.")
    if hidden:
        agents = series(dict.fromkeys(route.agent_id for route in hidden), "and")
        click.echo()
        common.print_line(
            f"Possibly through a view, a generated column, a trigger or a foreign key: {agents}."
        )
    _print_exposures(exposed)


def _print_routes(routes: list["Route"]) -> None:
    common.print_table(
        ("AGENT", "OPERATION", "ACCESS", "VIA", "PATH OR TERMS"),
        (
            (
                *(route.agent_id, route.operation),
                *(f"possibly {route.access}" if route.possibly else route.access, route.via),
                " -> ".join(route.path) if route.path[1:] else _terms(route.terms),
            )
            for route in routes
        ),
    )
    if examples := [(route.agent_id, route.example) for route in routes if route.example]:
        click.secho("\nFor example:", bold=True)
    for id, example in examples:
        run = f" by {example.agent_id}" * bool(example.askers)
        if circumstances := ", ".join(example.circumstances()):
            run += f" ({circumstances})"
        verdict = "held" if example.verdict == "ask" else "allowed"
        common.print_line(f"  {id}: {example}{run} is {verdict}.")


def _terms(terms: Sequence[str]) -> str:
    """A route's terms on one line. A preset's would fill the screen, so they are cut."""
    if len(line := "; ".join(terms)) <= _MAX_TERMS_LENGTH:
        return line
    more = f"; and {len(terms) - 2} more" if terms[2:] else ""
    return f"{'; '.join(clip(term, 60) for term in terms[:2])}{more} (--json has all)"


def _print_exposures(exposures: list["Exposure"]) -> None:
    if exposures:
        click.secho("\nLabelled data has an open way out:", fg="yellow")
    for found in exposures:
        free = series(map(quote, found.arguments), "or", 6)
        common.print_line(
            f"  {found.agent_id} can {'possibly ' * found.possibly}read {found.label} "
            f"({series(found.reads, 'and', 4)}), and then call {series(found.writes, 'or', 4)}."
            + f" No rule confines {free}."
            * bool(free)
        )
        if found.possibly:
            common.print_line("    A view could lead to it. A deny on that data stops this.")
        if found.unlabelled:
            common.print_line(
                f"    The run gets no label from {series(found.unlabelled, 'or', 4)}, so `seen` "
                "cannot stop it. Label the data there too."
            )
    if exposures:
        common.print_line(
            f"To close one, deny or ask with `when: {{seen: [{exposures[0].label}]}}`."
        )


@click.command()
@click.argument("agent")
@click.option(
    "--since",
    metavar="TIME",
    help="Use only calls since this time, or in this period, such as 30d.",
)
@common.json_option
def suggest(agent: str, since: str | None, as_json: bool) -> None:
    """Suggest the smallest policy that allows an agent's past calls.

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


COMMANDS = [matrix, who_can, suggest]
