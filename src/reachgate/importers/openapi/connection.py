"""A tool's `config`, from the servers and the security schemes of a document."""

import re
from typing import Any
from urllib.parse import urljoin

from reachgate.adapters.http.declarations import check_url
from reachgate.base.errors import Misuse
from reachgate.base.text import quote
from reachgate.importers.openapi import swagger
from reachgate.importers.openapi.document import OpenApiDocument


def server_url(document: OpenApiDocument) -> str:
    """The URL of the document's first server. Raises Misuse if it cannot be used."""
    root = document.root
    servers = swagger.servers(root) if document.is_swagger else root.get("servers") or [{}]
    url = str(servers[0].get("url", ""))
    for name, variable in (servers[0].get("variables") or {}).items():
        url = url.replace(f"{{{name}}}", str(variable.get("default", "")))
    if not _is_plain_url(url):
        said = f"Its server is {quote(url)}" if url else "It names no server"
        raise Misuse(f"The document has no absolute URL. {said}. Give the API's with --url.")
    return url.rstrip("/")


def security_schemes(document: OpenApiDocument) -> list[dict[str, Any]]:
    """The document's security schemes, starting with those that the whole API requires."""
    root = document.root
    schemes = (root.get("components") or {}).get("securitySchemes") or {}
    schemes = swagger.security_schemes(root) if document.is_swagger else schemes
    asked = [name for option in root.get("security") or () for name in option if name in schemes]
    return [document.follow(schemes[name]) for name in dict.fromkeys([*asked, *schemes])]


def auth(schemes: list[dict[str, Any]], tool: str, url: str) -> dict[str, Any] | None:
    """The `auth` for the first supported scheme. Secrets are variables named after the tool."""
    prefix = re.sub(r"[^A-Z0-9]+", "_", tool.upper()).strip("_") or "API"

    def secrets(*keys: str) -> dict[str, str]:
        return {key: f"${{env:{prefix}_{key.upper()}}}" for key in keys}

    for scheme in schemes:
        kind, name = str(scheme.get("scheme", "")).lower(), str(scheme.get("name"))
        flow = (scheme.get("flows") or {}).get("clientCredentials") or {}
        token_url = urljoin(url + "/", str(flow.get("tokenUrl", "")))
        if kind == "basic":
            return {"type": "basic", **secrets("user", "password")}
        if scheme.get("in") == "header" and re.fullmatch(r"[A-Za-z0-9_-]+", name):
            return {"type": "header", "name": name, **secrets("token")}
        if flow.get("tokenUrl") and _is_plain_url(token_url):
            return {
                "type": "oauth",
                "token_url": token_url,
                **secrets("client_id", "client_secret"),
            }
        if kind == "bearer" or scheme.get("type") in ("oauth2", "openIdConnect"):
            return {"type": "bearer", **secrets("token")}
    return None


def _is_plain_url(url: str) -> bool:
    """Whether a URL is valid and has no `${env:…}`, which would send a secret to its server."""
    try:
        check_url(url)
    except ValueError:
        return False
    return "${" not in url
