import pytest

BANK = """\
settings: {SETTINGS}
people:
  alice: {groups: [payments]}
  bob: {groups: [security]}
  carol: {groups: [it]}
  root: {admin: true}
tool:
  name: bank
  owner: payments
  adapter: python
  labels: {"account:vip-*": [confidential]}
  operations:
    balance:
      action: read
      cost: 0.1
      resources: ["account:{account}"]
      parameters: {type: object, properties: {account: {type: string, default: main}}}
    refund:
      action: write
      parameters: &money
        type: object
        required: [amount]
        properties:
          amount: {type: number}
          account: {type: string}
          reason: {type: string}
          tags: {type: array, items: {type: string}}
    sms: {action: write, rate_limit: 3/minute, parameters: {type: object}}
    login:
      action: write
      secret: [password]
      parameters: {type: object, properties: {password: {type: string, maxLength: 200}}}
---
agent: {id: other, policies: [{effect: allow, operation: "bank.*"}]}
---
agent: {id: teller, owner: it, AGENT}
"""
ALLOW_ALL = "policies: [{effect: allow, operation: 'bank.*'}]"


def bank_project(agent=ALLOW_ALL, settings=""):
    return BANK.replace("SETTINGS", settings).replace("AGENT", agent)


@pytest.fixture
def effects():
    """What really ran: (operation, arguments)."""
    return []


@pytest.fixture
def bank(open_gateway, effects, clock):
    """bank(agent's keys, settings, name=function…) opens a gateway on the injected clock."""

    def bank(agent=ALLOW_ALL, settings="", **bodies):
        def function(name):
            def run(**arguments):
                effects.append((name, arguments))
                return bodies[name](**arguments) if name in bodies else f"{name} {len(effects)}"

            return run

        functions = {
            f"bank.{name}": function(name) for name in ("balance", "refund", "sms", "login")
        }
        return open_gateway(bank_project(agent, settings), functions=functions, clock=clock)

    return bank
