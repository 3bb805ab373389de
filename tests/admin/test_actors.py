"""The admin functions check who is acting themselves, whichever interface calls them."""

from datetime import timedelta

import pytest

from reachgate import NotFound, NotPermitted
from reachgate.admin import analysis, keys, maintenance, queries, review
from reachgate.admin.actor import Actor, Identity
from reachgate.admin.deployment import Deployment
from reachgate.admin.explanations import explain
from reachgate.admin.governance import Governance
from reachgate.admin.models import KeyKind, Search, Selection
from tests.console.desk import FUNCTIONS, PROJECT


@pytest.fixture
def gateway(open_gateway):
    return open_gateway(PROJECT, functions=FUNCTIONS)


def actor_of(gateway, name, kind=KeyKind.PERSON):
    return Actor(Deployment.of(gateway.pipeline), Identity(kind, name), gateway.project)


FOR_ADMINS = [
    maintenance.verify,
    maintenance.prune,
    maintenance.reload,
    keys.listed,
    lambda actor: keys.revoke(actor, keys.create(actor, KeyKind.CI, "ci", None).secret),
    lambda actor: review.preview(actor, actor.project),
    lambda actor: analysis.diff(actor, actor.project, actor.project),
]
FOR_HOSTS = [
    lambda actor: keys.create(actor, KeyKind.HOST, "host", None),
    lambda actor: keys.create(actor, KeyKind.PERSON, "alice", None),
    lambda actor: keys.create_link(actor, "root", timedelta(minutes=1), "http://127.0.0.1"),
    lambda actor: maintenance.move(actor, "sqlite:///other.db", print),
    lambda actor: analysis.stored_project(actor, "0"),
]
FOR_PEOPLE = [
    Governance,
    explain.reach_map,
    queries.usage,
    queries.refusals,
    lambda actor: queries.trace_page(actor, Selection(), 1),
    lambda actor: queries.find_calls(actor, Search(), 1),
    lambda actor: review.listed(actor, 1),
]


def test_each_function_is_only_for_its_kind_of_actor(gateway):
    admin, owner = actor_of(gateway, "root"), actor_of(gateway, "alice")
    agent = actor_of(gateway, "helper", KeyKind.AGENT)
    forbidden = [
        (admin, FOR_HOSTS),
        (owner, FOR_HOSTS + FOR_ADMINS),
        (agent, FOR_HOSTS + FOR_ADMINS + FOR_PEOPLE),
    ]
    for actor, functions in forbidden:
        for function in functions:
            with pytest.raises(NotPermitted):
                function(actor)
    for actor, functions in [(admin, FOR_ADMINS + FOR_PEOPLE), (owner, FOR_PEOPLE)]:
        assert all(function(actor) is not None for function in functions)


def test_a_person_reads_only_the_history_of_what_they_own(gateway):
    run = gateway.run("helper", request="Read it")
    bank = run.call("bank.balance", {"customer": "c-1"}).request_id
    note = run.call("notes.read", {"name": "a"}).request_id
    alice, bob, carol = (actor_of(gateway, name) for name in ("alice", "bob", "carol"))

    def streamed(actor):
        return [call.request_id for call in queries.all_calls(actor, Selection())]

    assert [streamed(actor) for actor in (alice, bob, carol)] == [[bank], [bank, note], []]
    assert queries.root_run(bob, note).id == run.id
    for read in (queries.call, queries.root_run):
        with pytest.raises(NotFound):
            read(alice, note)
