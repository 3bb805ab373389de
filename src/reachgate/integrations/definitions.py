"""The tools of a framework's agent, as operations to register."""

import inspect
from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import Any, NamedTuple

from reachgate.adapters.signatures import Signature
from reachgate.base.errors import Misuse
from reachgate.base.text import quote

_BY_PACKAGE = {
    "agents": "openai_agents",
    "langchain_core": "langchain",
    "langgraph": "langchain",
    "pydantic_ai": "pydantic_ai",
}


class Definition(NamedTuple):
    name: str
    description: str = ""
    parameters: Mapping[str, Any] | None = None
    """The schema. None for a tool that cannot be registered, such as one a provider hosts."""


def definitions(source: Any) -> Iterator[Definition]:
    """Yield the tools of an agent, a tool, a plain function, or a list of them. Raises Misuse."""
    packages = (kind.__module__.partition(".")[0] for kind in type(source).__mro__)
    if isinstance(source, list | tuple):
        for each in source:
            yield from definitions(each)
    elif framework := next(filter(None, map(_BY_PACKAGE.get, packages)), None):
        yield from import_module(f"{__package__}.{framework}").definitions(source)
    elif inspect.isroutine(source):
        schema = Signature(source).schema
        yield Definition(source.__name__, inspect.getdoc(source) or "", schema)
    elif isinstance(source, dict):
        yield Definition(hosted_name(source))
    else:
        raise no_tools_error(source)


def hosted_name(tool: Mapping[str, Any]) -> str:
    """Return the name of a provider-hosted tool, in OpenAI's, Anthropic's or Gemini's format."""
    return str(tool.get("name") or tool.get("type") or next(iter(tool), ""))


def no_tools_error(source: Any) -> Misuse:
    kind = quote(type(source).__name__)
    return Misuse(f"A {kind} has no tools to import. Name an agent, a tool or a list of tools.")
