"""The models of a project's YAML documents and test cases."""

from typing import Annotated, Any

from pydantic import BeforeValidator, JsonValue, WithJsonSchema

from reachgate.base.enums import Reason, Verdict
from reachgate.base.errors import Misuse
from reachgate.policy.declarations.agents import AgentSpec
from reachgate.policy.declarations.base import Declared, Many, Timestamp, any_case
from reachgate.policy.declarations.settings import PersonSpec, Settings
from reachgate.policy.declarations.teams import SchedulerSpec, TeamSpec
from reachgate.policy.declarations.tools import ToolSpec
from reachgate.policy.users import User, read_user


def _user(written: object) -> User | None:
    try:
        return read_user(str(written) if type(written) is int else written)
    except Misuse as error:
        raise ValueError(str(error)) from None


CaseUser = Annotated[
    User | None, BeforeValidator(_user), WithJsonSchema({"type": ["string", "integer", "object"]})
]


class EarlierCall(Declared):
    """A call of the same run that succeeded."""

    operation: str
    arguments: dict[str, JsonValue] = {}
    result: JsonValue = None


class Case(Declared):
    """A call, and the decision that it should get."""

    name: str
    agent: str
    operation: str
    arguments: JsonValue = None
    expect: Annotated[Verdict, any_case]
    reason: Annotated[Reason, any_case] | None = None
    message_contains: Many[str] = []
    normalized: dict[str, JsonValue] | None = None
    context: dict[str, JsonValue] = {}
    user: CaseUser = None
    request: Many[str] = []
    at: Timestamp | None = None
    earlier: list[EarlierCall] = []


class Document(Declared):
    """A YAML document of an Agent-Reach project."""

    settings: Settings | None = None
    scheduler: SchedulerSpec | None = None
    people: dict[str, PersonSpec | None] | None = None
    tool: ToolSpec | None = None
    agent: AgentSpec | None = None
    team: TeamSpec | None = None
    cases: list[Case] | None = None


def editor_schema() -> dict[str, Any]:
    """The JSON Schema of a document, with each built-in adapter's own keys."""
    from pydantic.json_schema import models_json_schema

    from reachgate.adapters import BUILT_IN, find_adapter

    adapters = {name: find_adapter(name) for name in BUILT_IN}
    models: list[type[Declared]] = [m for a in adapters.values() for m in (a.Config, a.Binding)]
    models.append(Document)
    references, schema = models_json_schema([(model, "validation") for model in models])
    definitions = schema["$defs"]
    common = dict.fromkeys(definitions["OperationSpec"]["properties"], True)
    definitions["ToolSpec"]["properties"]["adapter"]["examples"] = list(adapters)
    definitions["ToolSpec"]["allOf"] = []
    for name, adapter in adapters.items():
        binding = definitions[references[adapter.Binding, "validation"]["$ref"].rpartition("/")[2]]
        operation = {"properties": common | binding["properties"], "additionalProperties": False}
        own = {
            "config": references[adapter.Config, "validation"],
            "operations": {"additionalProperties": operation},
        }
        definitions["ToolSpec"]["allOf"].append(
            {"if": {"properties": {"adapter": {"const": name}}}, "then": {"properties": own}}
        )
    document = definitions.pop("Document") | {"type": ["object", "null"]}
    document["patternProperties"] = {"^x-": True}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **document, **schema}
