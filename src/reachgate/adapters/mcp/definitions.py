"""What a server offers, as operations: each tool, prompt, resource and resource template is one."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple

from pydantic import JsonValue

from reachgate.adapters.errors import Unusable
from reachgate.base.values import Json, as_text, map_leaves
from reachgate.policy.declarations.base import Declared
from reachgate.policy.declarations.tools import OperationSpec
from reachgate.policy.operations import Operation


class DefinitionKind(NamedTuple):
    name: str
    capability: str
    method: str
    """The method that calls, gets or reads one item."""
    list_method: str | None
    plural: str
    """The field of a list's result that holds the items."""
    key: str
    """The field that identifies an item."""

    @property
    def changed_method(self) -> str:
        return f"notifications/{self.capability}/list_changed"


TOOL = DefinitionKind("tool", "tools", "tools/call", "tools/list", "tools", "name")
PROMPT = DefinitionKind("prompt", "prompts", "prompts/get", "prompts/list", "prompts", "name")
RESOURCE = DefinitionKind(
    "resource", "resources", "resources/read", "resources/list", "resources", "uri"
)
TEMPLATE = DefinitionKind(
    "template",
    "resources",
    "resources/read",
    "resources/templates/list",
    "resourceTemplates",
    "uriTemplate",
)
COMPLETION = DefinitionKind("completion", "completions", "completion/complete", None, "", "name")
LISTED = (TOOL, PROMPT, RESOURCE, TEMPLATE)
KINDS = {kind.name: kind for kind in (*LISTED, COMPLETION)}


class McpBinding(Declared):
    kind: Literal["tool", "prompt", "resource", "template", "completion"] = "tool"
    definition: dict[str, JsonValue] = {}
    """The rest of the server's definition, which clients get exactly as it is written here."""
    digest: str | None = None
    """The digest of the server's whole definition when it was imported."""


def check(name: str, spec: OperationSpec) -> None:
    """Check that an operation names its item on the server. Raises Unusable."""
    binding = spec.model_extra or {}
    kind = KINDS[binding.get("kind", TOOL.name)]
    key = binding.get("definition", {}).get(kind.key, name if kind.key == "name" else None)
    if not isinstance(key, str):
        message = f"A {kind.name} needs definition: {{{kind.key}: …}}, as text."
        raise Unusable(message, "operations", name)


def kind_of(operation: Operation) -> DefinitionKind:
    return KINDS[_binding(operation).get("kind", TOOL.name)]


def key_of(operation: Operation) -> str:
    """Return the name or the URI that the server knows an operation by."""
    return str(extra_fields(operation).get(kind_of(operation).key, operation.short_name))


def extra_fields(operation: Operation) -> Json:
    rest: Json = _binding(operation).get("definition", {})
    return rest


def _binding(operation: Operation) -> Json:
    return operation.spec.model_extra or {}


def lasting(kind: DefinitionKind, item: Json) -> Json:
    """Return a definition without the fields that change whenever a resource's content does."""
    passing = ("size", "annotations") if kind is RESOURCE else ()
    return {key: value for key, value in item.items() if key not in passing}


class Listing:
    """All the items of one kind that a server offers now."""

    def __init__(self, kind: DefinitionKind, items: Iterable[Json]) -> None:
        self.kind = kind
        self.items = {item[kind.key]: item for item in items}
        self.compared: dict[tuple[str, str], bool] = {}
        """For a key and a digest, whether the item matches it."""


def params(operation: Operation, arguments: Mapping[str, Any]) -> Json:
    """Return a request's parameters. A URI is built from checked arguments, never passed on."""
    kind, key = kind_of(operation), key_of(operation)
    if kind is TEMPLATE:
        from mcp import UriTemplate

        return {"uri": UriTemplate.parse(key).expand(map_leaves(dict(arguments), as_text))}
    if kind is RESOURCE:
        return {"uri": key}
    return dict(arguments) if kind is COMPLETION else {"name": key, "arguments": dict(arguments)}
