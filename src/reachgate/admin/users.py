"""The users whom runs were made for."""

from reachgate.admin.actor import Actor
from reachgate.admin.run_access import own_teams
from reachgate.store import users
from reachgate.store.users import UserActivity


def find_users(actor: Actor, start: str, after: str, limit: int) -> list[UserActivity]:
    """The users of the runs that the actor's agents or teams began. An admin sees all."""
    actor.require_person_or_host()
    agents = None if actor.sees_all else [*actor.own_agents, *own_teams(actor)]
    with actor.store.browse() as tx:
        return users.listed(tx, agents, start, after, limit)
