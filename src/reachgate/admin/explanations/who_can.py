"""Who can reach an operation or a resource, with the warnings that belong to the answer."""

from dataclasses import replace
from typing import NamedTuple

from reachgate.admin.actor import Actor
from reachgate.admin.explanations.explain import reach_map
from reachgate.control.exposures import Exposure, exposures
from reachgate.control.reach import Route


class WhoCan(NamedTuple):
    routes: list[Route]
    through_catalog: list[Route]
    """The routes that may lead there by a view, a generated column, a trigger or a foreign key."""
    exposures: list[Exposure]


def who_can(actor: Actor, target: str) -> WhoCan:
    """The routes on which the actor sees every agent, and those agents' exposures."""

    def is_visible(route: Route) -> bool:
        return all(actor.sees(id, route.operation) for id in route.path)

    reach = reach_map(actor)
    routes = list(filter(is_visible, reach.who_can(target)))
    indirect = list(filter(is_visible, reach.through_catalog(target)))
    pairs = {(route.agent_id, route.operation) for route in (*routes, *indirect)}
    exposed = [
        each
        for each in (exposures(reach) if pairs else ())
        if any((each.agent_id, name) in pairs for name in (*each.reads, *each.writes))
    ]
    return WhoCan(routes, indirect, [_as_seen(actor, each) for each in exposed])


def _as_seen(actor: Actor, exposure: Exposure) -> Exposure:
    """An exposure with only the operations that the actor sees this agent use."""

    def seen(names: list[str]) -> list[str]:
        return [name for name in names if actor.sees(exposure.agent_id, name)]

    reads, writes = seen(exposure.reads), seen(exposure.writes)
    arguments = exposure.arguments if writes == exposure.writes else []
    unlabelled = seen(exposure.unlabelled)
    return replace(exposure, reads=reads, writes=writes, arguments=arguments, unlabelled=unlabelled)
