"""What the owners of different agents see of one run, in the console and over the API."""

import pytest

from reachgate import ToolCall, Turn
from tests.console.desk import links_in

PROJECT = """
people: {root: {admin: true}, ann: {}, bob: {}, cat: {}}
---
tool: {name: notes, owner: cat, adapter: python, operations: {read: {action: read}}}
---
agent:
  id: front
  owner: ann
  model: host:script
  policies: [{effect: allow, operation: [agents.ask, notes.read]}]
---
agent: {id: expert, owner: bob, model: "host:script", policies: [{effect: allow, operation: notes.read}]}
---
team: {id: solo, steps: [{agent: expert}]}
---
team: {id: mixed, steps: [{agent: expert}, {agent: front}]}
"""  # noqa: E501


async def script(prompt):
    if prompt.agent_id == "expert" and not prompt.rounds:
        return Turn(calls=[ToolCall(None, "notes.read", {"name": "manual"})])
    return Turn(f"answer-of-{prompt.agent_id}")


@pytest.fixture
def server(serve):
    server = serve(PROJECT)
    server.gateway.add_model("script", script)
    return server


def all_seen(server, person, run_id):
    """All that a person can read of a run, as one text."""
    listed = server.get("/api/v1/runs", person.key)
    paths = [f"/replay/{run_id}", *(f"/runs/{run['id']}" for run in listed.json())]
    steps = links_in(person.get(f"/runs/{run_id}"), "step=")
    pages = [person.get(path) for path in ("/runs", *steps)]
    answers = [server.get(f"/api/v1{path}", person.key) for path in paths]
    assert steps and all(each.status_code == 200 for each in (*pages, *answers))
    return " ".join(each.text for each in (listed, *pages, *answers))


@pytest.mark.databases()
def test_an_asked_agents_owner_sees_only_the_messages_that_it_was_given(server):
    run = server.gateway.run("front", request="first-words")
    run.add_request("second-words")
    assert run.call("agents.ask", {"agent": "expert", "task": "Look."}).status == "done"
    run.add_request("later-words")
    run.call("notes.read", {"name": "diary-of-ann"})
    ann, bob = server.person("ann"), server.person("bob")

    seen = all_seen(server, bob, run.id)
    assert "first-words" in seen and "second-words" in seen and "answer-of-expert" in seen
    assert "later-words" not in seen and "diary-of-ann" not in seen
    for words in ("later-words", "diary-of-ann"):
        assert words in all_seen(server, ann, run.id)
        assert links_in(bob.get(f"/runs?q={words}"), "/runs/") == []
    assert links_in(ann.get("/runs?q=later-words"), "/runs/")
    assert links_in(bob.get("/runs?q=first-words"), "/runs/")

    run.call("agents.ask", {"agent": "expert", "task": "Look again."})
    run.add_request("last-words")
    seen = all_seen(server, bob, run.id)
    assert "later-words" in seen and "last-words" not in seen


def test_a_teams_answer_is_for_the_owner_of_all_its_agents(server):
    solo, mixed = (server.gateway.run_team(team, "Go.") for team in ("solo", "mixed"))
    ann, bob = server.person("ann"), server.person("bob")

    def final_step(person, task):
        return server.get(f"/api/v1/replay/{task.run_id}", person.key).json()["steps"][-1]

    assert final_step(bob, solo)["parts"] == [["result", "answer-of-expert"]]
    assert "answer-of-expert" in bob.read(links_in(bob.get(f"/runs/{solo.run_id}"), "step=")[-1])
    assert server.get(f"/api/v1/team-runs/{solo.run_id}", bob.key).json()["output"] == solo.output
    assert server.get(f"/api/v1/runs/{solo.run_id}", bob.key).status_code == 200

    assert final_step(bob, mixed)["parts"] == final_step(ann, mixed)["parts"] == []
    assert "answer-of-front" not in all_seen(server, bob, mixed.run_id)
    for person, run_id in ((ann, solo.run_id), (bob, mixed.run_id), (bob, mixed.steps[0].run_id)):
        for path in (f"/team-runs/{run_id}", f"/team-runs/{run_id}/messages"):
            assert server.get(f"/api/v1{path}", person.key).status_code in (403, 404)
    assert server.post(f"/api/v1/team-runs/{solo.run_id}/resume", bob.key).status_code == 403
