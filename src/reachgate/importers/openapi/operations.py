"""One operation of a document, as an operation of the `http` adapter."""

import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qsl
from urllib.parse import quote as percent_encode

from reachgate.adapters.errors import Unusable
from reachgate.adapters.headers import CLIENTS_OWN_HEADERS
from reachgate.adapters.http import check_operations
from reachgate.adapters.http.declarations import FORM, JSON, SAFE_METHODS, Binding, is_json
from reachgate.base.errors import Misuse
from reachgate.base.text import quote, series
from reachgate.base.values import plain
from reachgate.importers.openapi import swagger
from reachgate.importers.openapi.document import OpenApiDocument, Skipped, one_line
from reachgate.importers.openapi.schemas import Schemas, unique_name
from reachgate.importers.schemas import usable_schema
from reachgate.policy.declarations.tools import OperationSpec
from reachgate.project.validation import validated

_SEPARATORS = {"form": ",", "spaceDelimited": " ", "pipeDelimited": "|", "tabDelimited": "\t"}
_OPERATORS = {
    **{"<=": "lte", ">=": "gte", "!=": "not", "<>": "not", "<": "lt", ">": "gt"},
    **{"!": "not", "~": "like"},
}
_OPERATOR = re.compile("|".join(_OPERATORS))
_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
_WITH_PATTERN = re.compile(r"\{\s*([\w.-]+)\s*:(?:[^{}]|\{[^{}]*\})*\}")
_NOT_FROM_AGENTS = {*CLIENTS_OWN_HEADERS, "authorization", "accept", "content-type", "cookie"}


class Conversion:
    def __init__(self, document: OpenApiDocument, credentials: set[tuple[str, str]]) -> None:
        self.left_out: list[str] = []
        self._document = document
        self._credentials = credentials
        self._schemas = Schemas(document, self.left_out)
        self._properties: dict[str, Any] = {}
        self._required: list[str] = []
        self._names: dict[str, str] = {}
        """For each argument, its name in the request."""
        self._binding: dict[str, Any] = {"query": {}, "headers": {}, "separators": {}}

    def run(self, method: str, path: str, item: dict[str, Any]) -> dict[str, Any]:
        """Convert one operation. `item` is the document's entry for its path. Raises Skipped."""
        source, root = item[method.lower()], self._document.root
        servers = source.get("servers") or item.get("servers")
        if servers and not any(server in (root.get("servers") or ()) for server in servers):
            raise Skipped(f"it is on another server, {quote(servers[0].get('url'))}")
        given = [*(item.get("parameters") or ()), *(source.get("parameters") or ())]
        listed = map(self._document.follow, given)
        parameters = list({(p["in"], p["name"]): p for p in listed}.values())
        body = self._document.follow(source.get("requestBody"))
        if self._document.is_swagger:
            consumes = source.get("consumes", root.get("consumes")) or []
            parameters, body = swagger.request(parameters, consumes)
        path, parameters = self._without_query(_plain_path(path, parameters), parameters)
        path = self._path(path, {p["name"]: p for p in parameters if p["in"] == "path"})
        for parameter in (p for p in parameters if p["in"] != "path"):
            try:
                self._parameter(parameter)
            except Skipped as cause:
                what = f"the parameter {quote(parameter['name'])}: {cause}"
                if parameter.get("required"):
                    raise Skipped(f"it needs {what}") from None
                self.left_out.append(what)
        if body.get("content"):
            self._body(body)
        deprecated = "Deprecated." if source.get("deprecated") else None
        operation = {
            "action": "read" if method in SAFE_METHODS else "write",
            "description": one_line(deprecated, source.get("summary"), source.get("description")),
            "method": method,
            "path": path,
            **self._shortest_binding(method),
            "parameters": self._schemas.parameters(self._properties, self._required),
        }
        return self._checked({key: value for key, value in operation.items() if value != ""})

    def _checked(self, operation: dict[str, Any]) -> dict[str, Any]:
        with contextlib.suppress(Skipped):
            return checked(operation)
        parameters, dropped = usable_schema(operation["parameters"])
        self.left_out += (f"the invalid {quote(keyword)}" for keyword in dropped)
        return checked(operation | {"parameters": parameters})

    def _argument(
        self, name: str, place: str, schema: Any, required: bool, text: Any = None
    ) -> str:
        """Add an argument, under a unique name that models can write. Returns that name."""
        spelt = _OPERATOR.sub(lambda found: f"_{_OPERATORS[found[0]]}_", name)
        short = re.sub(r"[^\w-]+", "_", spelt).strip("_-")[:56] or place
        short = name if re.fullmatch(r"[\w-]{1,64}", name) else short
        own = unique_name(
            f"{place}_{short}" if short in self._properties else short, self._properties
        )
        schema = schema if isinstance(schema, dict) else {}
        # Other symbols, such as those of `name^` or `-sort`, can be all that tells two apart.
        if re.search(r"[^\w\s.:/$@\[\]-]", name) or (
            own != short and self._names.get(short) != name
        ):
            text = one_line(
                f"Sent as `{name}`.", text or self._document.follow(schema).get("description")
            )
        self._names[own] = name
        self._properties[own] = schema | {"description": text} if text else schema
        self._required += [own] if required else []
        return own

    def _without_query(
        self, path: str, parameters: list[dict[str, Any]]
    ) -> tuple[str, list[dict[str, Any]]]:
        """The path and the parameters, once a query in the path has become parameters.

        Documents add a `?query` or a `#fragment` to give one path several operations of a method.
        """
        path, _, query = re.sub(r"\{[?&#][^{}]*\}", "", path).partition("#")[0].partition("?")
        by_place = {(p["in"], p["name"]): p for p in parameters}
        for name, value in parse_qsl(query, keep_blank_values=True):
            if found := _PLACEHOLDER.fullmatch(value):
                declared = by_place.pop(("query", found[1]), None) or by_place.get(
                    ("path", found[1])
                )
                parameter = declared or {"required": True, "schema": {"type": "string"}}
                by_place.setdefault(("query", name), parameter | {"in": "query", "name": name})
            elif "{" in value or "}" in value:
                raise Skipped(f"the query in its path builds {quote(name)} from several parts")
            elif value or ("query", name) not in by_place:
                by_place.pop(("query", name), None)
                self._binding["query"][name] = value
            else:
                by_place["query", name] = by_place["query", name] | {"required": True}
        return path, list(by_place.values())

    def _path(self, path: str, declared: dict[str, Any]) -> str:
        placeholders: dict[str, str] = {}
        for name in dict.fromkeys(_PLACEHOLDER.findall(path)):
            parameter = declared.get(name, {})
            if parameter.get("style") in ("label", "matrix"):
                raise Skipped(f"{quote(name)} has the style {parameter['style']}")
            schema = parameter.get("schema") or {"type": "string"}
            own = self._argument(name, "path", schema, True, parameter.get("description"))
            slashes = parameter.get("x-multi-segment") or parameter.get("allowReserved")
            sign = "+" if slashes or name.endswith("+") else ""  # AWS writes `{Key+}`.
            placeholders[f"{{{name}}}"] = f"{{{sign}{own}}}"
        pieces = re.split(r"(\{[^{}]+\})", path)
        return "".join(placeholders.get(p) or percent_encode(p, "/%:@!$&'()*+,;=") for p in pieces)

    def _parameter(self, parameter: dict[str, Any]) -> None:
        name, place = str(parameter["name"]), parameter["in"]
        if (place, name.lower()) in self._credentials:
            return
        if place == "header" and name.lower() in _NOT_FROM_AGENTS:
            return
        if place not in ("query", "header"):
            raise Skipped(f"nothing is sent in a {place}")
        if "content" in parameter:
            raise Skipped("it is a document inside a URL or a header")
        schema, style = parameter.get("schema", {}), parameter.get("style", "form")
        explodes = parameter.get("explode", style == "form")
        known = self._document.follow(schema)
        self._schemas.request_fields.study(schema)
        target = self._binding["query" if place == "query" else "headers"]
        if (known.get("type") == "object" or "properties" in known) and style != "deepObject":
            fields = self._schemas.fields(schema)
            if place == "header" or not explodes or not fields or not fields[0]:
                raise Skipped("it is an object whose fields have no fixed names in the query")
            for field, inner in fields[0].items():
                required = bool(parameter.get("required")) and field in fields[1]
                target[field] = f"{{{self._argument(field, place, inner, required)}}}"
            return
        required, text = bool(parameter.get("required")), parameter.get("description")
        own = self._argument(name, place, schema, required, text)
        target[name] = f"{{{own}}}"
        if place == "query" and not explodes and self._schemas.request_fields.is_list(schema):
            self._binding["separators"][own] = _SEPARATORS.get(style, ",")

    def _body(self, body: dict[str, Any]) -> None:
        offered = {str(key).partition(";")[0].strip().lower(): key for key in body["content"]}
        ranked = [
            *(media for media in (JSON, "*/*", "application/*+json") if media in offered),
            *filter(is_json, offered),
            *(media for media in offered if media == FORM),
            *(media for media in offered if media.startswith("text/") and "*" not in media),
        ]
        if not ranked:
            raise Skipped(f"its body is {series(offered)}")
        media = JSON if "*" in ranked[0] else ranked[0]
        content = body["content"][offered[ranked[0]]] or {}
        schema = content.get("schema", {})
        self._schemas.request_fields.study(schema, self._examples(content))
        if media != JSON:
            self._binding["content_type"] = media
        if media.startswith("text/") and not is_json(media):
            schema, self._binding["content_type"] = {"type": "string"}, f"{media}; charset=utf-8"
        required = bool(body.get("required"))
        properties, needed = self._schemas.fields(schema) or ({}, [])
        if not properties or not set(needed) <= properties.keys():
            own = self._argument("body", "request", schema, required, body.get("description"))
            self._binding["body"] = f"{{{own}}}"
            return
        self._binding["body"] = {
            name: f"{{{self._argument(name, 'body', field, required and name in needed)}}}"
            for name, field in properties.items()
        }

    def _examples(self, content: dict[str, Any]) -> Iterator[Any]:
        """A body's examples. Those in a schema are left out: it may describe responses too."""
        found = [content.get("example")]
        for example in named.values() if isinstance(named := content.get("examples"), dict) else ():
            with contextlib.suppress(Skipped):
                found.append(self._document.follow(example).get("value"))
        for value in found:
            with contextlib.suppress(ValueError, RecursionError):
                yield json.loads(value) if isinstance(value, str) else value

    def _shortest_binding(self, method: str) -> dict[str, Any]:
        """The binding without the entries that only repeat the adapter's defaults."""
        binding = {key: value for key, value in self._binding.items() if value}
        usual = "query" if method in (*SAFE_METHODS, "DELETE") else "body"
        for key in ("query", "body"):
            entries = binding.get(key)
            if isinstance(entries, dict) and all(v == f"{{{k}}}" for k, v in entries.items()):
                if key == usual:
                    del binding[key]
                elif key == "query":
                    binding[key] = list(entries)
        return binding


def _plain_path(path: str, parameters: list[dict[str, Any]]) -> str:
    """A path with its first slash, and with `{id}` for a router's `{id:[0-9]+}`."""
    names = {parameter["name"] for parameter in parameters}
    path = _WITH_PATTERN.sub(lambda m: m[0] if m[0][1:-1] in names else f"{{{m[1]}}}", path)
    return "/" + path if path[:1].isalnum() and "://" not in path else path


def checked(operation: dict[str, Any]) -> dict[str, Any]:
    """The operation, if `check` would accept it. Raises Skipped, so that the others still load."""
    try:
        operation = dict(plain(operation))
        spec = validated(OperationSpec, operation)
        validated(Binding, spec.model_extra)
        check_operations({"": spec})
    except (Misuse, Unusable, ValueError) as error:
        raise Skipped(f"it would not load: {str(error).rstrip('.')}") from None
    return operation
