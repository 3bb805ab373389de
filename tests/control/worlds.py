"""Random policies over one small registry, and random histories under them."""

import contextlib
import copy
import json
from pathlib import Path

from reachgate import Project, Unreachable
from reachgate.base.errors import Misuse
from reachgate.gateway.run import Run
from reachgate.gateway.runs import caller_of, open_child, pass_labels
from reachgate.policy.declarations import Declarations
from reachgate.policy.policy import Policy

REPOS = ["web", "WEB", "pay", "org/web", "org/a/b", "order-1", "order-22"]
PATTERNS = ["repo", "repo:web", "repo:*", "repo:org/*", "repo:org/**", "repo:order-*", "repo:pay"]
PEOPLE = ["ann@corp.example", "bo@corp.example", "eve@evil.example", "Ann"]
AGENTS = ["a", "b"]
PARAMETERS = {
    "type": "object",
    "required": ["repo", "n"],
    "properties": {
        "repo": {"type": "string"},
        "n": {"type": "integer"},
        "to": {"type": "string"},
        "tags": {"type": "array", "items": {"type": "string"}},
        "force": {"type": "boolean"},
    },
}
OPERATIONS = ["t.find", "t.read", "t.send"]


def maybe(rng, chance, **makers):
    return {key: make() for key, make in makers.items() if rng.random() < chance}


def on_text(rng):
    return rng.choice(
        [
            {"in": rng.sample(PEOPLE, rng.randint(1, 3))},
            {"email_domain": rng.sample(["corp.example", "evil.example"], rng.randint(1, 2))},
            {"from": rng.sample(["request", "t.find", "t.find:mail"], rng.randint(1, 2))},
            {"glob": rng.sample(["*@corp.example", "A*", "Ann"], rng.randint(1, 2))},
            {"max_length": rng.choice([3, 15, 20])},
            {"context": "me"},
        ]
    )


def condition(rng, name):
    made = {
        "n": lambda: rng.choice(
            [{"max": rng.randint(1, 8)}, {"min": rng.randint(1, 5)}, {"in": [1, 2]}]
        ),
        "to": lambda: on_text(rng),
        "tags": lambda: rng.choice([on_text(rng), {"max_items": rng.randint(1, 2)}]),
        "force": lambda: {"in": [rng.random() < 0.5]},
    }[name]()
    made = {"not": made} if rng.random() < 0.2 else made
    if name != "n" and rng.random() < 0.05:
        return {"absent": True}
    return made | maybe(rng, 0.5, if_absent=lambda: rng.random() < 0.5)


def when(rng):
    return rng.choice(
        [
            {"seen": rng.sample(["pii", "secret"], rng.randint(1, 2))},
            {"after": [{"operation": "t.read", "same": rng.choice([[], ["repo"]])}]},
            {"context": {"tier": {"in": ["gold"]}}},
            {"hours": rng.choice(["09:00-18:00", "11:00-12:00"])},
            {"until": rng.choice(["2027-01-04", "2027-01-05"])},
        ]
    )


def rule(rng, effect=None, owners=False):
    effect = effect or rng.choice(["allow"] * 4 + ["ask", "deny"])
    names = rng.sample(["n", "to", "tags", "force"], rng.choice([0, 1, 1, 2]))
    made = {"effect": effect, "constraints": {name: condition(rng, name) for name in names}}
    made |= maybe(rng, 0.3, resource=lambda: [rng.choice(PATTERNS)], when=lambda: when(rng))
    if effect != "allow" and len(made) == 2 and not names:
        made["when"] = when(rng)
    if effect == "allow" and names:
        made |= maybe(rng, 0.3, otherwise=lambda: "ask")
    return made if owners else made | {"operation": rng.choice([*OPERATIONS, "t.*", "t.*"])}


def limit(rng):
    made = rng.choice(
        [
            {"rate": f"{rng.randint(1, 4)}/{rng.choice(['minute', 'run'])}"},
            {"budget": f"{rng.choice([10, 25])}/{rng.choice(['hour', 'day'])}", "sum": "args.n"},
            {"budget": f"{rng.randint(2, 6)}/day", "sum": "cost"},
            {"budget": "300/day", "sum": "tokens"},
        ]
    )
    made |= maybe(rng, 0.2, per=lambda: "context.me")
    operation = rng.choice([*OPERATIONS, "t.*"])
    cache = maybe(rng, 0.5 * (operation == "t.find"), on_exceeded=lambda: "cache")
    return made | cache | {"operation": operation}


def world(rng):
    """A random project, in the form that `Declarations` takes."""
    operations = {
        name: {
            "action": "write" if name == "send" else "read",
            "resources": ["repo:{repo}"],
            "parameters": PARAMETERS,
            "cost": 1,
            "labels": ["pii"] * (name == "read"),
            "policies": [
                rule(rng, rng.choice(["ask", "deny"]), True) for _ in range(rng.random() < 0.2)
            ],
        }
        | maybe(rng, 0.15, rate_limit=lambda: "3/minute")
        for name in ("find", "read", "send")
    }
    tool = {"name": "t", "owner": "owner", "adapter": "python", "operations": operations}
    agents = {
        id: {
            "id": id,
            "policies": [rule(rng) for _ in range(rng.randint(2, 7))],
            "limits": [limit(rng) for _ in range(rng.randint(0, 2))],
        }
        | maybe(rng, 0.2, observe_until=lambda: "2027-01-04T14:00Z")
        | maybe(rng, 0.3, lends=lambda: [{"to": AGENTS, "operation": rng.choice(OPERATIONS)}])
        for id in AGENTS
    }
    settings = {"max_retries": 0, "approvals": {"max_pending_per_run": 3}}
    tools = {"t": tool | {"labels": {"repo:pay": ["secret"]}}}
    return copy.deepcopy({"settings": settings, "tools": tools, "agents": agents})


def compiled(declared):
    return Project(Path(), Policy(Declarations.model_validate(declared)))


def as_file(declared):
    documents = [{"settings": declared["settings"]}, {"tool": declared["tools"]["t"]}]
    documents += [{"agent": agent} for agent in declared["agents"].values()]
    return "\n---\n".join(map(json.dumps, documents))


def arguments(rng):
    return {"repo": rng.choice(REPOS), "n": rng.randint(1, 9)} | maybe(
        rng,
        0.6,
        to=lambda: rng.choice(PEOPLE),
        tags=lambda: rng.sample(PEOPLE, rng.randint(0, 2)),
        force=lambda: rng.random() < 0.5,
    )


def opening(rng):
    context = maybe(rng, 0.8, me=lambda: rng.choice(PEOPLE), tier=lambda: "gold")
    return {"request": f"Write to {rng.choice(PEOPLE)} please", "context": context}


def result(repo, n, **_):
    if n == 9:
        raise Unreachable("it is down")
    if n == 8:
        raise ValueError("it broke")
    return {"mail": PEOPLE[n % 4], "other": PEOPLE[len(repo) % 4]}


FUNCTIONS = dict.fromkeys(OPERATIONS, result)


def live(rng, gateway, clock, steps):
    """Make random calls, with the other events that can happen between them."""
    runs, last = [], None
    for _ in range(steps):
        if not runs or rng.random() < 0.1:
            enter = rng.choice([gateway.run, gateway.run, gateway.standing_run])
            runs = [*runs[-2:], enter(rng.choice(AGENTS), **opening(rng))]
        run, roll = rng.choice(runs), rng.random()
        if roll < 0.75:
            last = run, rng.choice([*OPERATIONS * 6, "t.nothing"]), arguments(rng)
            last[2].update(maybe(rng, 0.03, n=lambda: "many"))
        if roll < 0.85 and last:
            outcome = last[0].call(*last[1:])
            if outcome.status == "pending" and rng.random() < 0.7:
                rng.choice([gateway.approve] * 3 + [gateway.reject])(
                    outcome.approval_id, by="owner"
                )
                last[0].call(*last[1:])
        else:
            with contextlib.suppress(Misuse):
                _between_calls(rng, gateway, runs, run)
        clock.advance(seconds=rng.choice([0, 0, 1, 5, 20, 40, 3000]))


def _between_calls(rng, gateway, runs, run):
    store, act = gateway.pipeline.store, rng.choice("gggrtmssccpp")
    if act == "g":
        operation, uses = rng.choice(OPERATIONS), rng.choice([1, 2, None])
        gateway.grant(run.agent_id, operation, duration="1h", by="owner", reason="test", uses=uses)
    elif act == "r" and gateway.grants():
        gateway.revoke(gateway.grants()[0].id, by="owner")
    elif act == "t":
        run.add_event({"text": "hm"}, tokens=200)
    elif act == "m":
        run.add_request(f"And to {rng.choice(PEOPLE)}")
    elif act == "s":
        scope = rng.choice([("agent", run.agent_id), ("operation", "t.send")])
        gateway.suspend(*scope, by="owner")
        run.call("t.send", arguments(rng))
        gateway.lift(*scope, by="owner")
    elif act == "c" and not run.caller.askers:
        other = "b" if run.agent_id == "a" else "a"
        child = store.write(lambda tx: open_child(tx, run.id, other, None, asked=True))
        runs.append(Run(gateway.pipeline, caller_of(child), child.id))
    elif act == "p" and run.caller.askers:
        known = gateway.runs(run.agent_id, limit=200)
        (root,) = {each.trace_id for each in known if each.id == run.id}
        store.write(lambda tx: pass_labels(tx, run.id, root))
