"""What an operation's declaration shows of it: its phrases, arguments, method and annotations."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from reachgate.base.enums import Action
from reachgate.policy.arguments.shapes import Shape
from reachgate.policy.declarations.tools import OperationSpec, ToolSpec
from reachgate.policy.guard.risk import vocabulary as v
from reachgate.policy.guard.risk.arguments import Argument, ArgumentKind, arguments_of
from reachgate.policy.guard.risk.phrases import (
    VerbPhrase,
    bases_of,
    description_phrases,
    name_phrases,
)

METHOD_VERBS = {"POST": "create", "PUT": "update", "PATCH": "update", "DELETE": "delete"}
_MAX_CHOICES = 100
_UNSET_HINTS = {
    "readOnlyHint": False,
    "destructiveHint": True,
    "idempotentHint": False,
    "openWorldHint": True,
}
"""MCP's defaults. Some SDKs send them all for a tool whose author set none."""
_QUOTED = re.compile(r"""["'`](\w+)["'`]""")


class Signs:
    def __init__(self, tool: ToolSpec, name: str, spec: OperationSpec, shape: Shape) -> None:
        self.tool, self.spec, self.required = tool, spec, shape.required
        self.binding = spec.model_extra or {}
        """The keys that belong to the adapter."""
        definition = _mapping(self.binding.get("definition"))
        hints = _mapping(definition.get("annotations"))
        self.hints = {} if _UNSET_HINTS.items() <= hints.items() else hints
        self.is_mcp_content = tool.adapter == "mcp" and self.binding.get("kind", "tool") != "tool"
        """Whether it is an MCP server's resource or prompt."""
        is_http = tool.adapter == "http"
        self.method = str(self.binding.get("method", "GET")).strip().upper() if is_http else None
        self.name = name = str(definition.get("name", name))
        if method := self.method:  # Generated names hold the method, which is no verb of theirs.
            name = re.sub(rf"^{method.lower()}(?![a-z])|Using{method}", "", name)
        self.named = name_phrases(name)
        self.first = self.named[0]
        self.described = description_phrases(spec.description)
        self.arguments = self._with_implied_kinds(list(arguments_of(shape)))

    def _with_implied_kinds(self, arguments: list[Argument]) -> list[Argument]:
        """The arguments, with the URLs and the code that only the operation's name shows."""
        has_url = any(argument.kind is ArgumentKind.URL for argument in arguments)
        browses = not has_url and v.BROWSING_WORDS & {self.first.verb, *self.first.nouns[-1:]}
        runs = v.INTERPRETERS.intersection(self.first.words) and "search" not in self.first.words

        def kind(argument: Argument) -> ArgumentKind:
            if not argument.is_free_text or argument.path not in self.required:
                return argument.kind
            if runs and argument.words in (["code"], ["query"]):
                return ArgumentKind.CODE
            is_url = (browses and argument.ends_in(v.WEB_PLACES)) or argument.words == ["domain"]
            return ArgumentKind.URL if is_url else argument.kind

        return [argument._replace(kind=kind(argument)) for argument in arguments]

    def of_kind(self, *kinds: ArgumentKind) -> list[Argument]:
        return [argument for argument in self.arguments if argument.kind in kinds]

    @property
    def is_declared_read(self) -> bool:
        """Whether the owner says `action: read`. An import copies that from `readOnlyHint`."""
        return self.spec.action is Action.READ and not self.hints.get("readOnlyHint")

    @cached_property
    def is_calculation(self) -> bool:
        """Whether it only tells the time or does arithmetic."""
        words = set(self.first.words) - set(bases_of(self.tool.name)) - v.FILLERS
        if self.named[1:] or not words <= v.CLOCK_AND_MATH | v.CLOCK_AND_MATH_HELPERS:
            return False
        if any(argument.kind is not ArgumentKind.OTHER for argument in self.arguments):
            return False
        if "add" in words:
            is_numeric = not any(argument.is_free_text for argument in self.arguments)
            return is_numeric and len(self.arguments) > 1 and words <= {"add", "two", "number"}
        return bool(words & v.CLOCK_AND_MATH)

    def choices(self) -> Iterator[tuple[Argument, VerbPhrase]]:
        """What the values of an argument such as `action` say."""
        for argument in self.arguments:
            if not argument.depth and (argument.ends_in(v.SELECTORS) or argument.words == ["mode"]):
                quoted = _QUOTED.findall(" ".join(argument.shape.texts("description")))
                for choice in map(str, (argument.shape.choices or quoted)[:_MAX_CHOICES]):
                    yield argument, name_phrases(METHOD_VERBS.get(choice, choice))[0]

    @cached_property
    def money(self) -> list[Argument]:
        """The arguments that hold an amount of money."""
        outer = (argument for argument in self.arguments if argument.depth < 2)
        return [a for a in outer if a.ends_in(v.MONEY) or a.path.partition(".")[0] in v.MONEY]

    @cached_property
    def code(self) -> list[Argument]:
        """The arguments that are run. Those of a declared SQL statement are only values."""
        found = [] if "sql" in self.binding else self.of_kind(ArgumentKind.CODE)
        return [argument for argument in found if argument.depth < 2]

    @cached_property
    def outgoing(self) -> list[Argument]:
        """The arguments that have an export delivered, or give a call to any URL a body."""
        if self.first.verb == "export":
            return self.of_kind(ArgumentKind.RECIPIENT, ArgumentKind.CONTACT)
        by_name = {" ".join(a.words): a for a in self.arguments if not a.depth}
        parts = (by_name[name] for name in ("method", "body", "payload") if name in by_name)
        return [part for part in parts if "url" in by_name and not _is_only_get(part)]

    @cached_property
    def output_paths(self) -> list[Argument]:
        """The arguments that say where a result is saved."""
        paths = (a for a in self.arguments if a.is_free_text and a.ends_in(v.THINGS))
        return [argument for argument in paths if v.OUTPUTS.intersection(argument.words[:-1])]


def reads(phrases: Sequence[VerbPhrase]) -> bool:
    """Whether a name or a description starts by saying that it reads."""
    return bool(phrases) and phrases[0].verb in v.READ_VERBS


def _is_only_get(argument: Argument) -> bool:
    return all(choice in ("GET", "HEAD") for choice in argument.shape.choices or [None])


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
