"""Converts the parts of Swagger 2.0 that differ from OpenAPI 3."""

from typing import Any

from reachgate.adapters.http.declarations import FORM, JSON

_STYLES = {"csv": "form", "ssv": "spaceDelimited", "pipes": "pipeDelimited", "tsv": "tabDelimited"}


def request(
    parameters: list[dict[str, Any]], consumes: list[str]
) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """The parameters and the `requestBody`."""
    plain, fields, body = [], [], {}
    for parameter in parameters:
        if parameter["in"] == "body":
            content = {
                media: {"schema": parameter.get("schema", {})} for media in consumes or [JSON]
            }
            body = {**parameter, "content": content}
        elif parameter["in"] == "formData":
            fields.append(parameter)
        else:
            joining = parameter.get("collectionFormat", "csv")
            style = {"style": _STYLES.get(joining, "form"), "explode": joining == "multi"}
            plain.append({**parameter, **style, "schema": parameter.get("schema", parameter)})
    if fields:
        has_file = any(field.get("type") == "file" for field in fields)
        multipart = has_file or ("multipart/form-data" in consumes and FORM not in consumes)
        required = [field["name"] for field in fields if field.get("required")]
        schema = {"properties": {field["name"]: field for field in fields}, "required": required}
        media = "multipart/form-data" if multipart else FORM
        body = {"required": True, "content": {media: {"schema": schema}}}
    return plain, body


def servers(root: dict[str, Any]) -> list[dict[str, Any]]:
    schemes = root.get("schemes") or ["https"]
    host = (
        f"{'https' if 'https' in schemes else schemes[0]}://{root['host']}"
        if root.get("host")
        else ""
    )
    return [{"url": host + root.get("basePath", "")}]


def security_schemes(root: dict[str, Any]) -> dict[str, Any]:
    schemes = {}
    for name, scheme in (root.get("securityDefinitions") or {}).items():
        if scheme.get("type") == "basic":
            scheme = {"type": "http", "scheme": "basic"}
        elif scheme.get("flow") == "application":
            scheme = {"type": "oauth2", "flows": {"clientCredentials": scheme}}
        schemes[name] = scheme
    return schemes
