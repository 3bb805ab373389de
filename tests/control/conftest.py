import json
import textwrap

import pytest

SHOP = """
people:
  alice: {groups: [support]}
  bob: {groups: [payments]}
  carol: {groups: [it]}
  root: {admin: true}
---
tool:
  name: bank
  owner: payments
  adapter: python
  operations:
    refund:
      action: write
      parameters:
        type: object
        required: [amount]
        properties: {amount: {type: number}, customer: {type: string}, pin: {type: string}}
      secret: [pin]
    statement:
      action: read
      labels: [pii]
      resources: ["account:{account}"]
      parameters: {type: object, properties: {account: {type: string, default: main}}}
---
tool:
  name: mail
  owner: it
  adapter: python
  operations:
    contacts: {action: read, parameters: {type: object, properties: {}}}
    send:
      action: write
      parameters:
        type: object
        required: [to]
        properties:
          to: {type: string}
          cc: {type: array, items: {type: string}}
          body: {type: string}
          kind: {type: string}
"""


@pytest.fixture
def functions():
    return {
        "bank.refund": lambda **given: "refunded",
        "bank.statement": lambda account: {"balance": "canary-4711", "account": account},
        "mail.contacts": lambda: [{"mail": "ann@corp.example"}],
        "mail.send": lambda **given: "sent",
    }


@pytest.fixture
def shop(write):
    """shop(*rules, agent=…, more=…, settings=…, into=…) writes a project, with `helper`."""

    def shop(*rules, agent="", more="", settings="{}", into=".", edit=("", "")):
        helper = f"agent: {{id: helper, policies: [{', '.join(rules)}], {agent}}}"
        parts = [f"settings: {settings}", SHOP.replace(*edit), helper, textwrap.dedent(more)]
        return write("\n---\n".join(parts), f"{into}/reachgate.yaml").parent

    return shop


@pytest.fixture
def report(cli):
    """report("diff", …) is what that command prints with --json."""
    return lambda *words: json.loads(cli(*words, "--json").stdout)
