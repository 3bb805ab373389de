"""A model that follows a script, and a small project for it."""

import inspect
import textwrap

from reachgate import ToolCall, Turn

TOOLS = """
people: {alice: {admin: true}}
---
tool:
  name: shop
  owner: alice
  adapter: python
  operations:
    look:
      action: read
      description: Look an item up.
      parameters: {type: object, properties: {item: {type: string}}, required: [item]}
      examples: [{item: 茶}]
    payroll: {action: read, labels: [confidential], parameters: {type: object, properties: {}}}
    note:
      action: write
      parameters: {type: object, properties: {text: {type: string}}}
    refund:
      action: write
      secret: [pin]
      parameters: {type: object, properties: {amount: {type: integer}, pin: {type: string}}}
---
"""


class Shop:
    """The functions of the tool `shop`. `effects` lists the writes that they made."""

    def __init__(self):
        self.effects = []
        names = ("look", "payroll", "note", "refund")
        self.functions = {f"shop.{name}": getattr(self, name) for name in names}

    def look(self, item):
        return {"item": item, "stock": 3}

    def payroll(self):
        return "salaries"

    def note(self, text=""):
        self.effects.append(("note", text))
        return "noted"

    def refund(self, amount=0, pin=None):
        self.effects.append(("refund", amount, pin) if pin else ("refund", amount))
        return "refunded"


def calls(*pairs, text="", tokens=0):
    """Build a turn from pairs such as ("shop.look", {"item": "tea"})."""
    made = [ToolCall(None, name.replace(".", "__"), arguments) for name, arguments in pairs]
    return Turn(text, made, output_tokens=tokens)


def call(name, **arguments):
    return calls((name, arguments))


def last_reply(prompt):
    """A scripted turn in which the agent answers with the outcome of its last call."""
    reply = prompt.rounds[-1].replies[-1]
    return f"{reply['status']}: {reply.get('result') or reply['message']}"


class Script:
    """A model with fixed turns for each agent: a Turn, a text, or a function of the prompt.

    It keeps no position, so another process can resume the task. The last turn repeats.
    """

    def __init__(self, **turns):
        self.turns = turns
        self.prompts = []

    async def __call__(self, prompt):
        self.prompts.append(prompt)
        turns = self.turns[prompt.agent_id.replace("team:", "router_")]
        turn = turns[min(len(prompt.rounds), len(turns) - 1)]
        turn = turn(prompt) if callable(turn) else turn
        turn = await turn if inspect.isawaitable(turn) else turn
        return Turn(turn) if isinstance(turn, str) else turn

    def seen_by(self, agent_id):
        return [prompt for prompt in self.prompts if prompt.agent_id == agent_id]


def project(text, settings=""):
    agents = "agents: {model: 'host:script'}" if "agents:" not in settings else ""
    head = f"settings: {{{', '.join(filter(None, [agents, settings]))}}}\n"
    return head + TOOLS + textwrap.dedent(text)
