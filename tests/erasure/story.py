"""A project, and one person's use of it, with a canary in all that they or a tool can fill."""

from datetime import timedelta

from reachgate.admin import keys, personal
from reachgate.admin.actor import Actor
from reachgate.admin.deployment import Deployment
from reachgate.admin.governance import Governance
from reachgate.formats.turns import ToolCall, Turn
from reachgate.policy.people import Claims
from reachgate.store.tables import deliveries, logins, payloads
from reachgate.store.tables import keys as stored_keys

CANARY = "canary"
USER = {"id": "canary-user", "groups": ["canary-group"], "email": "canary@example.com"}
CONTEXT = {"customer": "canary-7", "canary-key": "canary-value", "tier": "gold"}
PROJECT = """\
settings: {approvals: {webhooks: [{url: "${env:NOT_SET}"}]}, agents: {model: 'host:script'}, MORE}
people: {alice: {admin: true}, bob: {}, olga: {auditor: true}}
tool:
  name: shop
  owner: alice
  adapter: python
  operations:
    get: &any
      action: read
      labels: [pii]
      resources: ["customer:{id}"]
      parameters: {additionalProperties: true, properties: {id: {type: string, default: c}}}
    contact: {<<: *any, labels: [], redact: {kinds: [email], as: token}}
    news: {<<: *any, labels: []}
    fail: {<<: *any, labels: []}
    mail: {<<: *any, action: write, labels: [], secret: [pin]}
    refund: {<<: *any, action: write, labels: []}
    cancel: {<<: *any, action: write, labels: []}
    close: {<<: *any, action: write, labels: []}
---
agent:
  id: support
  guard: true
  redact: phone
  policies:
    - {effect: allow, operation: [shop.get, shop.contact, shop.news, shop.fail, agents.ask]}
    - {effect: deny, operation: shop.news, when: {seen: [pii]}, constraints: {id: {equals: leak}}}
    - {effect: allow, operation: shop.mail, constraints: {id: {from: [request, shop.get]}}}
    - {effect: allow, operation: [shop.refund, shop.cancel]}
    - {effect: ask, operation: shop.refund}
    - {effect: ask, operation: shop.cancel, approvers: [user]}
  limits:
    - {operation: shop.get, budget: 3/day, per: context.customer, on_exceeded: cache}
    - {operation: shop.fail, rate: 2/hour, per: user.id}
    - {operation: shop.contact, budget: 9/day, per: context.tier}
    - {operation: shop.contact, budget: 5/day, per: args.id}
---
agent: {id: helper, shares_with: [support], policies: [{effect: allow, operation: shop.get}]}
"""


def project(settings="max_retries: 0"):
    return PROJECT.replace("MORE", settings)


def _fail(id, **_):
    raise ValueError(f"There is no {id}.")


def _echo(id, **_):
    return {"about": id, id.replace("-", "_"): f"{id}@example.com"}


FUNCTIONS = {
    **{f"shop.{n}": _echo for n in ("get", "contact", "news", "mail", "refund", "cancel", "close")},
    "shop.fail": _fail,
}


def actor_of(gateway):
    return Actor(Deployment(gateway.pipeline))


def stored(gateway, run):
    return Governance(actor_of(gateway)).stored_run(run.id)


def tell(gateway, word=CANARY):
    """Use the gateway in every way as the person whom `word` names. Returns their main run."""

    def own(value):
        if isinstance(value, dict):
            return {own(name): own(item) for name, item in value.items()}
        return list(map(own, value)) if isinstance(value, list) else value.replace(CANARY, word)

    user, context = own(USER), own(CONTEXT)
    run = gateway.run(
        "support", request=f"I am {word}-id, on 13800138000", context=context, user=user
    )
    run.add_request(f"And {word}-2, on 13900139000")
    run.add_event({"text": f"Hello {word}", "reasoning": word}, tokens=5)
    arguments = {"id": f"{word}-id", f"{word}-name": [{word: word}]}
    held = [
        run.call(f"shop.{name}", arguments | {"n": n})
        for n, name in enumerate(("refund", "refund", "refund", "cancel", "cancel"))
    ]
    gateway.approve(held[0].approval_id, by="alice", reason=f"For {word}", always=True)
    gateway.reject(held[1].approval_id, by="alice", reason=f"Not for {word}")
    gateway.approve(held[3].approval_id, by=user["id"], reason=word, always=True)
    gateway.reject(held[4].approval_id, by=user["id"])
    first = run.call("shop.get", arguments, idempotency_key=word)
    run.call("shop.get", arguments, idempotency_key=word)
    for name in ("contact", "fail", "close", f"{word}_operation"):
        run.call(f"shop.{name}", arguments)
    run.call("shop.get", {"id": [word]}, action=word)
    ticket = run.admit("shop.mail", {"id": f"{word}-id", "pin": word})
    run.complete(ticket.request_id, f"Sent {word}", arguments=ticket.arguments)
    _ask_helper(gateway, run, word)
    gateway.standing_run("support", context=context, user=user).call("shop.get", arguments)
    personal.join_run(actor_of(gateway), "helper", run.id)
    gateway.run_key(run)
    terms = {"duration": "1d", "by": "alice", "reason": word, "resource": f"customer:{word}"}
    gateway.grant("support", "shop.close", user=user["id"], **terms)
    gateway.grant("support", "shop.close", run_id=run.id, **terms)
    stopped = gateway.run("support", context=context, user=user)
    gateway.suspend("run", stopped.id, by="alice", reason=f"About {word}")
    gateway.pipeline.store.write(lambda tx: _the_rest(tx, user["id"], first.request_id, word))
    return run


def _ask_helper(gateway, run, word):
    turns = [Turn(calls=[ToolCall("c", "shop__get", {"id": word})]), Turn(text=f"Found {word}.")]

    async def model(prompt):
        return turns.pop(0)

    gateway.add_model("script", model)
    asked = run.call("agents.ask", {"agent": "helper", "task": f"Look up {word}"})
    if asked.approval_id:
        gateway.approve(asked.approval_id, by="alice")
        asked = run.call("agents.ask", {"agent": "helper", "task": f"Look up {word}"})
    assert asked.result == f"Found {word}.", asked


def _the_rest(tx, user, request_id, word):
    """What would need an identity provider, an upstream or much time."""
    later = tx.now + timedelta(hours=1)
    logins.set_user_token(tx, user, "access_token", word, later)
    logins.record(tx, "connect", "shop", user, user)
    claims = Claims("https://issuer.example", user, (word,))
    key, _ = stored_keys.add(tx, stored_keys.KeyKind.PERSON, user, None, note=word, claims=claims)
    keys._begin(tx, key, "provider")
    tx.put(payloads.summaries, request_id=request_id, text=f"an object ({word})")
    tx.run(
        deliveries.deliveries.update().where(deliveries.deliveries.c.body.contains(word)),
        error=word,
    )
