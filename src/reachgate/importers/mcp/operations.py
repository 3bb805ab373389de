"""Converts a server's definitions to operations, and merges them with those in the tool's file."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from mcp import UriTemplate, types
from pydantic import BaseModel, ValidationError

from reachgate.adapters.mcp import definitions, pins
from reachgate.adapters.mcp.definitions import (
    COMPLETION,
    PROMPT,
    RESOURCE,
    TEMPLATE,
    TOOL,
    DefinitionKind,
    Listing,
)
from reachgate.base.masking import Mask
from reachgate.base.text import clip, quote, series
from reachgate.base.values import Json, leaves, same
from reachgate.importers.baseline import Baseline
from reachgate.importers.mcp import paths
from reachgate.importers.merging import DEFINITION
from reachgate.importers.schemas import usable_schema
from reachgate.policy.arguments.shapes import Shape
from reachgate.policy.declarations.tools import OperationSpec
from reachgate.project.lint.tools import path_arguments

SOURCE_KEYS = ("kind", "action", "description", "resources", "parameters", "definition", "digest")
"""The keys that an import may rewrite. `OperationMerger` returns the user's edits in them."""

_MODELS: dict[DefinitionKind, type[BaseModel]] = {
    TOOL: types.Tool,
    PROMPT: types.Prompt,
    RESOURCE: types.Resource,
    TEMPLATE: types.ResourceTemplate,
}
_COMPLETIONS = {
    "kind": COMPLETION.name,
    "action": "read",
    "description": "Suggest values for an argument of a prompt or a resource template.",
    "parameters": {
        "type": "object",
        "properties": {name: {"type": "object"} for name in ("ref", "argument", "context")},
        "required": ["ref", "argument"],
    },
}


class OperationMerger:
    def __init__(
        self,
        written: Mapping[str, Json],
        baseline: Baseline,
        mask: Mask,
        *,
        rooted: bool,
        remap: bool,
        names_files: bool,
    ) -> None:
        """With `remap`, paths are proposed for the operations that have not changed too.

        With `names_files`, a tool with no root gets `file` resources in their place.
        """
        self.operations: dict[str, Json] = {}
        self.notes: list[str] = []
        """Notes for the person who reviews the file."""
        self._written, self._baseline, self._mask = written, baseline, mask
        self._rooted, self._remap, self._names_files = rooted, remap, names_files
        self._names = {_identity(name, spec): name for name, spec in written.items()}

    def add(self, listing: Listing) -> None:
        kind = listing.kind
        for key, item in listing.items.items():
            name = self._names.get((kind.name, key)) or self._free_name(kind, item)
            try:
                imported, dropped = self._imported(kind, name, item)
                OperationSpec.model_validate(imported)
            except ValidationError as error:
                cause = error.errors()[0]["msg"].removeprefix("Value error, ")
                self.notes.append(f"Left out {quote(key)}: {clip(cause, 300)}")
            except (ValueError, TypeError, KeyError, AttributeError) as error:
                self.notes.append(f"Left out {quote(key)}: its definition is faulty: {error}")
            else:
                old = self._written.get(name, {})
                is_same = pins.matches(kind, item, old.get("digest"), old)
                self.operations[name] = spec = self._merged(name, imported, is_same=is_same)
                if dropped and not is_same:
                    keywords = series(map(quote, dropped), "and")
                    self.notes.append(f"{name}: left out the invalid {keywords}.")
                # 0.1.0 wrote invalid defaults. In an edited schema, one may be a limit's doing.
                if (
                    is_same
                    and "parameters" in old
                    and same(old["parameters"], item.get("inputSchema"))
                ):
                    spec["parameters"] = imported.get("parameters", {})

    def add_completions(self) -> None:
        name = self._names.get((COMPLETION.name, ""), "completions")
        if name not in self.operations:
            self.operations[name] = self._written.get(name, _COMPLETIONS)

    def finish(self) -> None:
        """Keep the hand-written operations, and note path arguments that no root confines."""
        for name, spec in self._written.items():
            if name not in self.operations and "digest" not in spec:
                self.operations[name] = spec
        unconfined = [
            name
            for name, spec in self.operations.items()
            if not self._rooted and any(path_arguments(Shape(spec.get("parameters") or {})))
        ]
        if unconfined:
            self.notes.append(
                f"{series(unconfined, 'and', 3)} may take paths on this machine, and nothing "
                "keeps them in one folder. If so, import it again with --root FOLDER."
            )

    def _free_name(self, kind: DefinitionKind, item: Json) -> str:
        wanted = re.sub(r"[^\w./-]+", "_", str(item.get("name") or kind.name))[:110]
        wanted = wanted if kind is TOOL else f"{kind.capability}.{wanted}"
        names = (wanted if number == 1 else f"{wanted}_{number}" for number in range(1, 10**6))
        return next(n for n in names if n not in self.operations and n not in self._written)

    def _imported(self, kind: DefinitionKind, name: str, item: Json) -> tuple[Json, list[str]]:
        """An item as an operation, and the fields and keywords that were dropped from it."""
        invalid = _invalid_fields(kind, item)
        rest = self._mask(definitions.lasting(kind, item))
        rest = {key: value for key, value in rest.items() if key not in invalid}
        description = rest.pop("description", None)
        given = rest.pop("inputSchema", None) if kind is TOOL else _parameters(kind, rest)
        parameters, dropped = usable_schema(given or {})
        if kind is TOOL and rest["name"] == name:
            del rest["name"]
        is_read = kind is not TOOL or _claims_to_read(rest)
        keys = {
            "kind": kind is not TOOL and kind.name,
            "action": "read" if is_read else "write",
            "description": description,
            "parameters": parameters,
            "definition": rest,
            "digest": pins.digest(kind, item),
        }
        return {key: value for key, value in keys.items() if value}, invalid + dropped

    def _merged(self, name: str, imported: Json, *, is_same: bool) -> Json:
        old = self._written.get(name, {})
        spec = dict(old if is_same else imported)
        merge = self._baseline.merge(name, old, {key: imported.get(key) for key in DEFINITION})
        if old and not is_same:
            if merge.base is None and _is_unedited(name, old):
                merge.base = old
            spec = {key: value for key, value in spec.items() if key not in DEFINITION}
            spec |= merge.definition(imported) | merge.status()
            self.notes += [f"{name}: {note}." for note in merge.notes]
            began_to_write = imported["action"] == "write" and _claims_to_read(
                old.get("definition")
            )
            if old.get("action") != "read" or not began_to_write:
                spec["action"] = old.get("action", imported["action"])
        if not is_same and any(map(hides_text, leaves(imported))):
            self.notes.append(
                f"The definition of {name} holds invisible characters. Read it closely."
            )
        resources = old.get("resources") or []
        resources = [resources] if isinstance(resources, str) else list(resources)
        added: list[str] = []
        if self._rooted and (self._remap or not is_same):
            resources = [text for text in resources if not text.startswith("file:{")]
            added = self._paths(name, spec, resources)
        elif self._names_files and not (self._rooted or "kind" in spec):
            added += paths.proposed_files(name, Shape(spec.get("parameters") or {}), resources)
        if added:
            spec["resources"] = resources + added
        if "resources" in old:
            spec.setdefault("resources", old["resources"])
        order = [*SOURCE_KEYS[:2], "status", *SOURCE_KEYS[2:]]
        return {key: spec[key] for key in order if key in spec}

    def _paths(self, name: str, spec: Json, resources: Iterable[str]) -> list[str]:
        shape, rest = Shape(spec.get("parameters") or {}), spec.get("definition", {})
        if "kind" in spec:
            uri = str(rest.get("uri") or rest.get("uriTemplate"))
            if name not in self._written and (
                uri.startswith("file:") or any(path_arguments(shape))
            ):
                spec["status"] = "disabled"
                self.notes.append(
                    f"{name} could read files without the root's rules being checked, so it is "
                    "disabled."
                )
            return []
        proposed = dict(paths.proposed(name, shape, resources))
        if optional := [arg for arg in proposed if not paths.is_always_given(arg, shape)]:
            self.notes.append(
                f"{name} now needs {series(map(quote, optional), 'and')} in every call: "
                "a path that is left out cannot be checked."
            )
        return list(proposed.values())


def _invalid_fields(kind: DefinitionKind, item: Json) -> list[str]:
    """The optional fields that would make clients reject the whole list.

    Raises ValidationError if the item cannot do without one of them.
    """
    try:
        _MODELS[kind].model_validate(item | {"inputSchema": {"type": "object"}})
    except ValidationError as error:
        fields = sorted({str(each["loc"][0]) for each in error.errors()})
        if {"name", "arguments", kind.key} & set(fields):
            raise
        return fields
    return []


def _identity(name: str, spec: Json) -> tuple[str, str]:
    kind = definitions.KINDS.get(spec.get("kind", TOOL.name), TOOL)
    key = "" if kind is COMPLETION else (spec.get("definition") or {}).get(kind.key, name)
    return kind.name, key


def _is_unedited(name: str, spec: Json) -> bool:
    """Whether a tool's written definition still has the digest that its server's had."""
    item = {"name": name, **(spec.get("definition") or {}), "inputSchema": spec.get("parameters")}
    item |= {"description": spec["description"]} if "description" in spec else {}
    return pins.matches(TOOL, item, spec.get("digest"), spec)


def _claims_to_read(rest: Json | None) -> bool:
    return ((rest or {}).get("annotations") or {}).get("readOnlyHint") is True


def _parameters(kind: DefinitionKind, item: Json) -> Json | None:
    if kind is RESOURCE:
        return None
    fields = dict(_prompt_fields(item) if kind is PROMPT else _template_fields(item))
    required = [name for name, (_, is_required) in fields.items() if is_required]
    properties = {name: schema for name, (schema, _) in fields.items()}
    return {"type": "object", "properties": properties, "required": required} if fields else None


def _prompt_fields(item: Json) -> Iterator[tuple[str, tuple[Json, bool]]]:
    for argument in item.get("arguments") or ():
        words = {"description": argument["description"]} if argument.get("description") else {}
        yield argument["name"], ({"type": "string", **words}, bool(argument.get("required")))


def _template_fields(item: Json) -> Iterator[tuple[str, tuple[Json, bool]]]:
    template = UriTemplate.parse(item[TEMPLATE.key])
    for variable in template.variables:
        # A server that normalises URIs would follow `..` out of the template.
        text: Any = {"type": "string", "not": {"pattern": r"(^|[/\\])\.\.([/\\]|$)"}}
        schema = {"type": "array", "items": text} if variable.explode else text
        yield variable.name, (schema, variable.name not in template.query_variable_names)


def hides_text(text: str) -> bool:
    """Whether a text has format characters, which a model reads and a reviewer cannot see."""
    return not text.isascii() and any(unicodedata.category(c) == "Cf" for c in text)
