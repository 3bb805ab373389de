"""Two real OpenID providers on loopback: npm's oidc-provider, and Gitea.

Each has `issuer`, `register` for a new client, and `authorize`, which does what a person would
do at the provider's pages. The fixtures `oidc` and `gitea_provider` share one of each.
"""

import base64
import contextlib
import hashlib
import html
import json
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

import httpx2

from tests.support import SERVERS, missing, program

ACCOUNTS = {
    name: {
        "email": f"{name}@corp.example",
        "email_verified": True,
        "preferred_username": name,
        "groups": groups,
    }
    for name, groups in {"alice": ["finance"], "bob": ["support"], "carol": []}.items()
}


class Client(NamedTuple):
    id: str
    secret: str


def _browser():
    return httpx2.Client(trust_env=False, timeout=60)


def _follow(browser, response, issuer):
    """Follow redirects within the provider. Returns the last response."""
    while response.next_request and str(response.next_request.url).startswith(f"{issuer}/"):
        response = browser.send(response.next_request)
    return response


class OidcProvider:
    """It requires PKCE, registers any client, and replaces a refresh token at each use.

    Any name can sign in. With a `resource`, the access token is a JWT for that audience, with the
    scope `api` and the account's claims. Without one, the claims are only in userinfo.
    """

    def __init__(self, issuer, key, http):
        self.issuer, self.http = issuer, http
        self.key = key
        """The private signing key as a JWK, to make tokens that the provider never would."""
        self.reset()

    def set(self, **setup):
        """Change `accounts`, the `seconds` that tokens last, `opaque` access tokens, or `down`."""
        self.http.post(f"{self.issuer}/setup", json=setup).raise_for_status()

    def reset(self):
        self.set(accounts=ACCOUNTS, seconds=3600, opaque=False, down=False)

    def register(self, *redirect_uris, **metadata):
        grants = ["authorization_code", "refresh_token", "client_credentials"]
        body = {"redirect_uris": redirect_uris, "grant_types": grants, **metadata}
        made = self.http.post(f"{self.issuer}/reg", json=body).raise_for_status().json()
        return Client(made["client_id"], made.get("client_secret"))

    def authorize(self, url, name):
        """Sign in at an authorization URL, and return where the browser is sent. "" declines."""
        with _browser() as browser:
            page = _follow(browser, browser.get(url), self.issuer)
            if page.is_success:
                page = _follow(browser, browser.post(page.url, data={"login": name}), self.issuer)
            assert page.is_redirect, page.text
            return page.headers["location"]

    def revoke(self, token):
        client = self.register("http://127.0.0.1/back")
        form = {"token": token, "client_id": client.id, "client_secret": client.secret}
        self.http.post(f"{self.issuer}/token/revocation", data=form).raise_for_status()

    def tokens(self, name, resource=None, scope="openid email profile groups api"):
        """The token endpoint's answer to a new client, after `name` has signed in."""
        back, verifier = "http://127.0.0.1/back", "v" * 43
        client = self.register(back)
        challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest())
        query = {"client_id": client.id, "response_type": "code", "redirect_uri": back}
        query |= {"code_challenge": challenge.decode().rstrip("="), "code_challenge_method": "S256"}
        query |= {"scope": scope, **({"resource": resource} if resource else {})}
        sent_to = self.authorize(httpx2.URL(f"{self.issuer}/auth", params=query), name)
        form = {"grant_type": "authorization_code", "code": httpx2.URL(sent_to).params["code"]}
        form |= {"redirect_uri": back, "code_verifier": verifier}
        answer = self.http.post(f"{self.issuer}/token", data=form, auth=tuple(client))
        return answer.raise_for_status().json()


@contextlib.contextmanager
def running_oidc_provider():
    node = program("node", "run .ci/servers/mcp", SERVERS / "node" / "bin")
    if not (SERVERS / "oidc" / "node_modules").is_dir():
        missing("oidc-provider", "run .ci/servers/oidc")
    command = [node, Path(__file__).with_name("provider.mjs"), SERVERS / "oidc"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, **pipes) as process, _browser() as http:
        started = next(line for line in process.stdout if line.startswith(b"{"))
        yield OidcProvider(**json.loads(started), http=http)


class GiteaProvider:
    """Gitea with the users alice, its admin, and bob. `api` calls it as alice."""

    def __init__(self, api):
        self.api, self.issuer, self.password = api, api.url, api.password
        self.add_user("bob")

    def add_user(self, name):
        user = {"username": name, "email": f"{name}@example.com", "password": self.password}
        self.api("POST", "/admin/users", **user, must_change_password=False)

    def register(self, *redirect_uris):
        body = {"name": " ".join(redirect_uris), "redirect_uris": redirect_uris}
        made = self.api("POST", "/user/applications/oauth2", **body, confidential_client=True)
        return Client(made["client_id"], made["client_secret"])

    def authorize(self, url, name):
        """Sign in at an authorization URL, consent, and return where the browser is sent."""
        with _browser() as browser:

            def submit(page, path, **fields):
                hidden = re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', page.text)
                form = {key: html.unescape(value) for key, value in hidden} | fields
                return browser.post(self.issuer + path, data=form)

            login = browser.get(f"{self.issuer}/user/login")
            submit(login, "/user/login", user_name=name, password=self.password)
            page = browser.get(url)
            if page.is_success:
                page = submit(page, "/login/oauth/grant", granted="true")
            assert page.is_redirect, page.text
            return page.headers["location"]
