"""An OpenAPI document: read from its file, with its `$ref`s followed on request."""

import json
import re
from pathlib import Path
from typing import Any

from reachgate.base.errors import Misuse
from reachgate.base.text import quote
from reachgate.policy.arguments.shapes import referenced
from reachgate.project.reading import MAX_FILE_BYTES, YamlFile, refuse_fence

MAX_JSON_BYTES = 128 * 1024 * 1024
MAX_DESCRIPTION = 1000
MISSING_SCHEMA: dict[str, Any] = {}
"""The target of a reference to a schema that a generator did not write. It allows any value."""
_CONSTRAINTS = {
    *("type", "format", "enum", "pattern", "minLength", "maxLength", "multipleOf"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
    *("items", "minItems", "maxItems", "uniqueItems", "allOf", "anyOf", "oneOf", "not"),
    *("properties", "required", "additionalProperties", "minProperties", "maxProperties"),
}


class Skipped(Exception):
    """A part of the document cannot be imported. The message is a clause that says why."""


class OpenApiDocument:
    def __init__(self, path: Path) -> None:
        """Read a document. Raises Misuse, or ProjectError for invalid YAML."""
        root = _read(path)
        version = str(root.get("openapi", root.get("swagger"))) if isinstance(root, dict) else ""
        if version.split(".")[0] not in ("2", "3"):
            raise Misuse(f'{path} is not an OpenAPI document: it has no "openapi: 3.…" at its top.')
        self.root: dict[str, Any] = root
        self.is_swagger = version.startswith("2")
        """Whether it is Swagger 2.0, which Gitea and many Java services still serve."""
        if self.is_swagger or version.split(".")[:2] == ["3", "0"]:
            _drop_constraints_beside_references(root)

    def target(self, reference: Any) -> Any:
        if isinstance(reference, str) and reference in (self.root.get("definitions") or ()):
            return self.root["definitions"][reference]  # Swagger's older tools write only the name.
        if not isinstance(reference, str) or not reference.startswith("#/"):
            raise Skipped(f"{quote(reference)} is outside the document; bundle it into one file")
        try:
            return referenced(self.root, reference)
        except LookupError:
            if reference.startswith(("#/definitions/", "#/components/schemas/")):
                return MISSING_SCHEMA
            raise Skipped(f"{quote(reference)} is not in the document") from None

    def follow(self, value: Any) -> dict[str, Any]:
        """The value with its `$ref` resolved. Keys beside a `$ref` override the target's."""
        seen = set()
        while isinstance(value, dict) and "$ref" in value:
            target = self.target(value["$ref"])
            if value["$ref"] in seen:
                raise Skipped(f"{quote(value['$ref'])} refers to nothing but itself")
            seen.add(value["$ref"])
            beside = {key: item for key, item in value.items() if key != "$ref"}
            value = target | beside if isinstance(target, dict) else target
        return value if isinstance(value, dict) else {}


def _drop_constraints_beside_references(root: Any) -> None:
    """Remove the constraints beside each `$ref`, which OpenAPI ignores before version 3.1.

    `description`, `nullable` and `readOnly` stay: they say what the author means.
    """
    waiting, seen = [root], set()
    while waiting:
        if id(node := waiting.pop()) in seen:  # YAML's aliases share a node.
            continue
        seen.add(id(node))
        if isinstance(node, dict) and isinstance(node.get("$ref"), str):
            for key in node.keys() & _CONSTRAINTS:
                del node[key]
        inner = node.values() if isinstance(node, dict) else node
        waiting += (each for each in inner if isinstance(each, dict | list))


def one_line(*texts: Any) -> str:
    """Join texts, such as a summary and a description, into one line for a model."""
    parts = dict.fromkeys(" ".join(text.split()) for text in texts if isinstance(text, str))
    *first, last = [part for part in parts if part] or [""]
    text = " ".join([*(part + "." * part[-1].isalnum() for part in first), last])
    text = text if len(text) <= MAX_DESCRIPTION else text[: MAX_DESCRIPTION - 1] + "…"
    return "".join(filter(str.isprintable, text))  # A reviewer must see all that a model will.


def _read(path: Path) -> Any:
    with path.open("rb") as file:
        content = file.read(MAX_JSON_BYTES + 1)
    is_json = path.suffix.lower() == ".json" or re.match(rb'(\xef\xbb\xbf)?\s*\{\s*"', content)
    limit = MAX_JSON_BYTES if is_json else MAX_FILE_BYTES
    if len(content) > limit:
        raise Misuse(f"{path} is larger than {limit >> 20} MiB.")
    if not is_json:
        documents = YamlFile(str(path), content).documents
        return documents[0][0] if documents else None
    try:
        return json.loads(content)
    except UnicodeDecodeError:
        raise Misuse(f"{path} is not UTF-8 (it may be GBK). Save it as UTF-8.") from None
    except RecursionError:
        raise Misuse(f"{path} is nested too deeply to read.") from None
    except ValueError as error:
        refuse_fence(path, content.decode("utf-8-sig", "replace"))
        raise Misuse(f"{path} is not JSON: {error}.") from None
