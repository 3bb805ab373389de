"""The API's description: OpenAPI, and a page made from it that loads nothing and runs nothing."""

import functools
from typing import Any

import jinja2
from fastapi import APIRouter, FastAPI, Request
from fastapi.responses import HTMLResponse, JSONResponse

router = APIRouter(include_in_schema=False)
PUBLIC = ("/docs", "/openapi.json")
_CONTENT_SECURITY_POLICY = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'"
_SECTION_ORDER = ("Calls", "Runs", "Approvals", "Grants", "Suspensions", "Audit")


@router.get("/openapi.json")
def openapi(request: Request) -> JSONResponse:
    return JSONResponse(_description(request.app))


@router.get("/docs")
def page(request: Request) -> HTMLResponse:
    return HTMLResponse(
        _page(request.app), headers={"Content-Security-Policy": _CONTENT_SECURITY_POLICY}
    )


@functools.lru_cache(maxsize=1)
def _description(app: FastAPI) -> dict[str, Any]:
    """The OpenAPI document, with the security that the middleware enforces."""
    description = app.openapi()
    scheme = {"type": "http", "scheme": "bearer", "description": "A key, or a JWT."}
    description["components"]["securitySchemes"] = {"key": scheme}
    for path, methods in description["paths"].items():
        for operation in methods.values():
            operation["security"] = [] if app.state.is_public(path) else [{"key": []}]
    return description


@functools.lru_cache(maxsize=1)
def _page(app: FastAPI) -> str:
    description = _description(app)
    sections: dict[str, list[dict[str, Any]]] = {tag: [] for tag in _SECTION_ORDER}
    for path, methods in description["paths"].items():
        for method, operation in methods.items():
            section = sections.setdefault(operation.get("tags", ["Other"])[0], [])
            section.append({**operation, "method": method.upper(), "path": path})
    templates = jinja2.Environment(loader=jinja2.PackageLoader("reachgate.server"), autoescape=True)
    return templates.get_template("reference.html").render(api=description, sections=sections)
