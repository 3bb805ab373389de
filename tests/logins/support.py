"""A project with one tool that has a login, and what its users do."""

import json

from reachgate.store import records
from tests.logins.servers import BACK

PROJECT = """
settings: {{server: {{url: '{url}'}}}}
people: {{olga: {{}}, alice: {{}}, bob: {{}}}}
---
tool:
  name: crm
  owner: olga
  adapter: http
  config: {config}
  operations:
    me: {{action: read, path: /me}}
    pay: {{action: write, method: POST, path: /pay}}
    closed: {{action: read, path: /closed}}
    go:
      action: read
      path: /to
      follow_redirects: true
      parameters: {{type: object, properties: {{url: {{type: string}}}}}}
---
agent:
  id: helper
  policies:
    - {{effect: allow, operation: [crm.me, crm.go]}}
    - {{effect: ask, operation: crm.pay}}
  limits: {limits}
"""


def project(api, login, *, url="https://gate.example", limits=(), **config):
    config = json.dumps({"url": api.url, "login": login, **config})
    return PROJECT.format(url=url, config=config, limits=json.dumps(list(limits)))


def registered(oidc, type="per_user", back=BACK, **more):
    """The login of a client that was registered ahead."""
    id, secret = oidc.register(back)
    client = {"issuer": oidc.issuer, "client_id": id, "client_secret": secret}
    return {"type": type, **client, "scope": "openid api", **more}


def begin(gateway, oidc, user, *, name=None, tool="crm"):
    """Begin a login, sign in at the provider, and return where the browser is sent."""
    url = gateway.start_login(tool, user=user, session=f"of {user}", redirect_uri=BACK)
    return oidc.authorize(url, user if name is None else name)


def connect(gateway, oidc, user, *, name=None, tool="crm"):
    back = begin(gateway, oidc, user, name=name, tool=tool)
    gateway.finish_login(tool, user=user, session=f"of {user}", callback_url=back)


def call(gateway, user, operation="crm.me", arguments=None):
    return gateway.run("helper", user=user).call(operation, arguments)


def login_records(gateway):
    with gateway.pipeline.store.read() as tx:
        found = [record for record in records.stream(tx) if record.kind == "login"]
    return [(record.action, record.tool, record.user, record.by) for record in found]
