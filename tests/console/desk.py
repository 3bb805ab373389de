"""A small project with several owners, and a person who uses its console without a browser."""

import html
import re
from datetime import timedelta

import httpx2

from reachgate.admin import keys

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
    refund: {action: write}
    balance: {action: read}
---
tool:
  name: notes
  owner: root
  adapter: python
  operations:
    read: {action: read}
---
agent:
  id: helper
  owner: support
  policies:
    - {effect: allow, operation: bank.refund, constraints: {amount: {max: 100}}, otherwise: ask}
    - {effect: allow, operation: bank.balance, constraints: {customer: c-1}}
    - {effect: allow, operation: notes.read}
  limits: [{operation: bank.refund, budget: 1000/day, sum: args.amount}]
---
agent:
  id: 助手
  owner: root
  policies: [{effect: allow, operation: notes.read}]
"""


def refund(amount: int, note: str = ""):
    return {"refunded": amount}


def balance(customer: str, currency: str = "CNY"):
    return 12


def read(name: str):
    return f"the text of {name}"


FUNCTIONS = {"bank.refund": refund, "bank.balance": balance, "notes.read": read}
QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
QUIET += ["--disable-component-update", "--disable-sync"]
SECTIONS = ("", "/approvals", "/runs", "/calls", "/reach", "/reach/who", "/reach/try")
SECTIONS += ("/agents", "/grants", "/registry", "/revisions", "/history")


def link_for(server, name, life=timedelta(minutes=15)):
    return keys.create_link(server.actor, name, life, server.url).secret


def text_of(response):
    """What the page's main part reads."""
    main = response.text.partition("<main")[2]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", main)).split())


def links_in(response, pattern):
    found = map(html.unescape, re.findall(r'href="/console([^"]*)"', response.text))
    return [link for link in dict.fromkeys(found) if re.search(pattern, link)]


class Person:
    def __init__(self, server, name):
        self.http = httpx2.Client(base_url=server.url, trust_env=False, timeout=60)
        if name:
            self.key = server.key("person", name)
            assert self.http.post("/console/sign-in", data={"key": self.key}).status_code == 303

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.http.close()

    def get(self, path="", **options):
        return self.http.get(f"/console{path}", **options)

    def read(self, path="", **query):
        response = self.get(path, params=query or None)
        assert response.status_code == 200, text_of(response)
        return text_of(response)

    @property
    def token(self):
        return re.search(r'name="token" value="(\w+)"', self.get("/grants").text)[1]

    @property
    def is_signed_in(self):
        return self.get("/grants").status_code == 200

    def post(self, path, headers=None, **form):
        return self.http.post(
            f"/console{path}", data={"token": self.token, **form}, headers=headers
        )
