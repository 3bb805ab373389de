"""The project that most of the server's tests share. Each test opens runs of its own in it."""

import threading
import uuid

PROJECT = """
people:
  root: {admin: true}
  alice: {groups: [payments]}
  bob: {groups: [support]}
  carol: {}
---
tool:
  name: bank
  owner: payments
  adapter: python
  operations:
    refund: {action: write, cost: 2}
    balance: {action: read}
    log_in: {action: write, secret: [password]}
---
tool:
  name: lab
  owner: root
  adapter: python
  operations:
    echo: {action: read}
    count: {action: write}
    fail: {action: write}
    hang: {action: write, timeout: 50ms}
    hold: {action: write}
    once: {action: read}
    contacts: {action: read}
    send: {action: write}
    查询: {action: read}
---
agent:
  id: helper
  owner: support
  policies:
    - {effect: allow, operation: [lab.echo, lab.count, lab.fail, lab.hang, lab.hold, lab.once]}
    - {effect: allow, operation: [lab.contacts, lab.查询, bank.log_in]}
    - {effect: allow, operation: lab.send, constraints: {to: {from: [request, lab.contacts]}}}
    - {effect: allow, operation: bank.refund, constraints: {amount: {max: 100}}, otherwise: ask}
    - {effect: allow, operation: bank.balance, constraints: {customer: {context: customer}}}
  limits:
    - {operation: lab.once, rate: 1/hour, per: context.customer}
    - {operation: bank.refund, budget: 1000000/day, sum: args.amount}
---
agent:
  id: 助手
  policies:
    - {effect: allow, operation: [lab.echo, lab.查询]}
---
agent: {id: idle}
"""


def unique():
    return uuid.uuid4().hex


class Tools:
    def __init__(self):
        self.counted = []
        self.entered = threading.Semaphore(0)
        self.released = threading.Event()

    @property
    def functions(self):
        def refund(amount: float, note: str = ""):
            return {"refunded": amount}

        def balance(customer: str):
            return 12

        def log_in(password: str):
            return f"tried {password}"

        def echo(text: str = "", extra: dict | None = None):
            return text

        def count(name: str):
            self.counted.append(name)
            return self.counted.count(name)

        def fail():
            raise RuntimeError("it broke")

        def hang():
            threading.Event().wait(60)

        def hold():
            self.entered.release()
            return self.released.wait(60)

        def send(to: str):
            return "sent"

        bank = {"refund": refund, "balance": balance, "log_in": log_in}
        lab = {"echo": echo, "count": count, "fail": fail, "hang": hang, "hold": hold}
        lab |= {"once": echo, "contacts": echo, "send": send, "查询": echo}
        return {f"bank.{n}": f for n, f in bank.items()} | {f"lab.{n}": f for n, f in lab.items()}
