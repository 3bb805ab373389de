"""Tools and their operations, as written."""

import re
from decimal import Decimal
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, JsonValue, PositiveInt, model_validator
from pydantic.json_schema import SkipJsonSchema

from reachgate.base.enums import Action
from reachgate.base.text import quote
from reachgate.policy.arguments.validation import validator
from reachgate.policy.declarations.base import (
    Declared,
    Duration,
    Flag,
    Many,
    Name,
    Rate,
    any_case,
    parsed_by,
)
from reachgate.policy.declarations.redact import RedactSpec
from reachgate.policy.declarations.rules import ArgumentPath, OwnerRuleSpec, ResourceText
from reachgate.policy.guard.risk.profile import ANY_TEXT, WHOLE_RESULT, Risk
from reachgate.policy.references import Reference
from reachgate.policy.resources import Template


def _check_operation_name(text: str) -> None:
    if not re.fullmatch(r"[\w./-]{1,128}", text):
        raise ValueError(
            f"{quote(text)} cannot name an operation. Use up to 128 letters, digits, _ - . and /."
        )


def _check_parameters(schema: dict[str, Any]) -> dict[str, Any]:
    validator(schema)
    if schema.get("type", "object") != "object":
        raise ValueError("Arguments are an object. Write type: object, and list its properties.")
    return schema


OperationName = Annotated[str, parsed_by(_check_operation_name)]
Owner = Annotated[str, Field(min_length=1)]


class TrimSpec(Declared):
    """How a result is cut down before the model sees it."""

    fields: Many[str] = []
    mask: Many[str] = []
    top: PositiveInt | None = None
    characters: PositiveInt | None = None


class RiskSpec(Declared):
    """Corrections to an operation's risk profile. A part that is left out is inferred."""

    writes: Flag | None = None
    risks: Many[Annotated[Risk, any_case]] | None = None
    destinations: Many[ArgumentPath] | None = None
    targets: Many[ArgumentPath] | None = None
    untrusted: Many[ArgumentPath] | None = None
    """Paths in the result, or `free_text`, or `all`."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.writes is False and (wrong := set(self.risks or ()) - {Risk.FETCHES}):
            raise ValueError(
                f"{quote(min(wrong).value)} is a risk of a write. Remove writes: false."
            )
        if "*" in (untrusted := self.untrusted or []) or "none" in untrusted:
            raise ValueError(f"untrusted takes paths, {ANY_TEXT}, {WHOLE_RESULT}, or [] for none.")
        if untrusted[1:] and {ANY_TEXT, WHOLE_RESULT}.intersection(untrusted):
            raise ValueError(f"In untrusted, {ANY_TEXT} and {WHOLE_RESULT} each stand alone.")
        return self


class OperationSpec(Declared):
    """One thing that a tool can do. Keys beyond these belong to the tool's adapter."""

    model_config = ConfigDict(extra="allow")

    action: Annotated[Action, any_case] | None = None
    description: str = ""
    parameters: Annotated[dict[str, JsonValue], AfterValidator(_check_parameters)] | None = None
    examples: list[dict[str, JsonValue]] = []
    resources: Many[Annotated[str, parsed_by(Template)]] = []
    status: Annotated[Literal["active", "disabled"], any_case] = "active"
    owner: Owner | None = None
    timeout: Duration | None = None
    idempotent: Flag | None = None
    rate_limit: Rate | None = None
    cost: Annotated[Decimal, Field(ge=0, max_digits=36)] = Decimal(0)
    labels: Many[str] = []
    secret: Many[ArgumentPath] = []
    trim: TrimSpec | None = None
    redact: Many[RedactSpec] = []
    reveal: Many[ArgumentPath] = []
    """The arguments in which a token becomes the value that it stands for."""
    risk: RiskSpec | None = None
    aliases: Many[OperationName] = []
    parameter_aliases: dict[str, str] = {}
    bind: dict[str, Reference] = {}
    """The arguments that the run's context or user fills, and that no model sees."""
    policies: list[OwnerRuleSpec] = []
    free_form: Flag = False
    """The agent can dictate the result, so it vouches for nothing in a `from`."""
    derived: SkipJsonSchema[bool] = False
    """The adapter derives the resources from each call; `resources` only lists their types."""


class CodeFile(Declared):
    """A file besides YAML, as a revision keeps it."""

    digest: str
    text: str | None = None
    """For reviewers, with credentials masked. None for a file that is binary or large."""


class ToolSpec(Declared):
    """A system that agents can reach, and its owner."""

    name: Name
    version: str | None = None
    description: str = ""
    instructions: str = ""
    """How to use it, for the MCP clients of the agents that can reach it."""
    owner: Owner
    adapter: Annotated[str, any_case]
    config: dict[str, JsonValue] = {}
    root: str | None = None
    prefix: Flag = True
    """Whether models and MCP clients see the tool's name in front of its operations."""
    labels: dict[ResourceText, Many[str]] = {}
    redact: Many[RedactSpec] = []
    operations: dict[OperationName, OperationSpec] = {}
    code: SkipJsonSchema[dict[str, CodeFile] | None] = None
    """Its module or scripts, and what they import, by path. Filled in on loading."""
    root_target: SkipJsonSchema[str | None] = None
    """Where its root leads, if that is through a link. Filled in on loading."""
