"""Rules and their conditions, as written."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    JsonValue,
    StrictFloat,
    StrictInt,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema

from reachgate.base.enums import Action, Verdict
from reachgate.base.text import quote
from reachgate.base.units import parse_hours
from reachgate.base.values import Selector
from reachgate.policy.declarations.base import Declared, Flag, Many, Timestamp, any_case, parsed_by
from reachgate.policy.resources import ResourcePattern
from reachgate.policy.rules.addresses import host_pattern
from reachgate.policy.rules.expressions import Expression
from reachgate.policy.rules.patterns import glob, name_glob, regex

ALL_ARGUMENTS = "."
"""The key of a constraint on all of a call's arguments, taken as one object."""


def _not_empty(items: list[Any]) -> list[Any]:
    if not items:
        raise ValueError("An empty list matches nothing. Name something, or leave the key out.")
    return items


some = AfterValidator(_not_empty)
Words = Annotated[Many[str], some]
Hosts = Annotated[Many[Annotated[str, parsed_by(host_pattern)]], some]
Globs = Annotated[Many[Annotated[str, parsed_by(glob)]], some]
OperationPattern = Annotated[str, parsed_by(name_glob)]
Operations = Annotated[Many[OperationPattern], some]
Regex = Annotated[str, parsed_by(regex)]
Count = Annotated[StrictInt, Field(ge=0)]
ArgumentPath = Annotated[str, parsed_by(Selector)]
ConstraintKey = Annotated[str, parsed_by(lambda text: text == ALL_ARGUMENTS or Selector(text))]
ResourceText = Annotated[str, parsed_by(ResourcePattern)]


class Restriction(Declared):
    """A declaration in which a key left without its value would silently change what it covers."""

    @field_validator("*", mode="before")
    @classmethod
    def _not_blank(cls, written: Any, field: ValidationInfo) -> Any:
        if written is None:
            key = (field.field_name or "").rstrip("_")
            raise ValueError(f"{quote(key)} has no value. Give it one, or leave the key out.")
        return written


class ConditionSpec(Restriction):
    """What a value must be. A lone value or a list is short for `in`."""

    in_: Annotated[Many[JsonValue], some] | None = Field(None, alias="in")
    equals: JsonValue = None
    except_: Words | None = Field(None, alias="except")
    min: StrictInt | StrictFloat | None = None
    max: StrictInt | StrictFloat | None = None
    glob: Globs | None = None
    regex: Regex | None = None
    max_length: Count | None = None
    max_items: Count | None = None
    email_domain: Hosts | None = None
    url_host: Hosts | None = None
    context: ArgumentPath | None = None
    user: Literal["id", "groups", "email"] | None = None
    from_: Words | None = Field(None, alias="from")
    links: "ConditionSpec | None" = None
    not_: "ConditionSpec | None" = Field(None, alias="not")
    absent: Literal[True] | None = None
    if_absent: Flag | None = None

    @model_validator(mode="before")
    @classmethod
    def _shorthand(cls, written: Any) -> Any:
        if written is None or (isinstance(written, list) and None in written):
            raise ValueError("null counts as absent. Say what absence means with if_absent.")
        return written if isinstance(written, dict | cls) else {"in": written}

    @model_validator(mode="after")
    def _can_hold(self) -> Self:
        if not self.model_fields_set:
            raise ValueError("This condition is empty. Say what the value must be.")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"No number is at least {self.min} and at most {self.max}.")
        if self.absent and len(self.model_fields_set) > 1:
            raise ValueError(
                "absent cannot be combined with other keys. For a value or none, write if_absent: "
                "true."
            )
        if any(i and (i.absent or i.if_absent is not None) for i in (self.not_, self.links)):
            raise ValueError(
                "Absence has no meaning inside not or links. Put if_absent beside them."
            )
        return self

    @model_validator(mode="after")
    def _equals_stands_alone(self) -> Self:
        others = self.model_fields_set - {"equals", "except_", "if_absent"}
        if self.equals is not None and others:
            raise ValueError("equals names the whole value. Only except and if_absent go with it.")
        if self.equals == []:
            raise ValueError("An empty list counts as absent. Write absent: true.")
        if self.except_ and not isinstance(self.equals, dict):
            raise ValueError("except names fields of the object that equals gives. Give one.")
        if any(inner and inner.equals is not None for inner in (self.not_, self.links)):
            raise ValueError("equals cannot be used inside not or links. Write in.")
        return self

    def context_part(self) -> "ConditionSpec | None":
        """The keys of this condition that compare a value with the run's context or user."""
        keys = {
            "context": self.context,
            "user": self.user,
            "links": self.links and self.links.context_part(),
            "not": self.not_ and self.not_.context_part() and self.not_,
        }
        if not any(keys.values()):
            return None
        given = {key: value for key, value in keys.items() if value}
        return ConditionSpec.model_validate(given | ({"if_absent": True} if self.if_absent else {}))

    @classmethod
    def __get_pydantic_json_schema__(cls, core: Any, handler: Any) -> Any:
        return {"anyOf": [handler(core), {"type": ["string", "number", "boolean", "array"]}]}


class AfterSpec(Restriction):
    """An operation that must have succeeded earlier in the run."""

    operation: OperationPattern
    same: Many[str] = []

    @model_validator(mode="before")
    @classmethod
    def _shorthand(cls, written: Any) -> Any:
        return {"operation": written} if isinstance(written, str) else written

    @classmethod
    def __get_pydantic_json_schema__(cls, core: Any, handler: Any) -> Any:
        return {"anyOf": [handler(core), {"type": "string"}]}


class GroupsSpec(Restriction):
    """The user is in one of the groups `in`, and in none of `not`. A list is short for `in`."""

    in_: Words | None = Field(None, alias="in")
    not_: Words | None = Field(None, alias="not")

    @model_validator(mode="before")
    @classmethod
    def _shorthand(cls, written: Any) -> Any:
        if written == {}:
            raise ValueError("This condition is empty. Name a group.")
        return written if isinstance(written, dict | cls) else {"in": written}

    @model_validator(mode="after")
    def _has_no_pattern(self) -> Self:
        for group in (*(self.in_ or ()), *(self.not_ or ())):
            if "*" in group:
                raise ValueError(f"{quote(group)} cannot be a pattern. Name each group in full.")
        return self

    @classmethod
    def __get_pydantic_json_schema__(cls, core: Any, handler: Any) -> Any:
        return {"anyOf": [handler(core), {"type": ["string", "array"]}]}


class UserSpec(Restriction):
    """What must be true of the run's user. An id or a list of them is short for `id`."""

    id: ConditionSpec | None = None
    email: ConditionSpec | None = None
    groups: GroupsSpec | None = None

    @model_validator(mode="before")
    @classmethod
    def _shorthand(cls, written: Any) -> Any:
        if written == {}:
            raise ValueError("This condition is empty. Give an id, an email or groups.")
        return written if isinstance(written, dict | cls) else {"id": written}

    def conditions(self) -> dict[str, ConditionSpec]:
        """The conditions on the fields that are text."""
        return {name: spec for name, spec in (("id", self.id), ("email", self.email)) if spec}

    @classmethod
    def __get_pydantic_json_schema__(cls, core: Any, handler: Any) -> Any:
        return {"anyOf": [handler(core), {"type": ["string", "number", "array"]}]}


class WhenSpec(Restriction):
    """What must be true of the run."""

    context: dict[ArgumentPath, ConditionSpec] = {}
    user: UserSpec | None = None
    hours: Annotated[str, parsed_by(parse_hours)] | None = None
    until: Timestamp | None = None
    after: Annotated[Many[AfterSpec], some] | None = None
    seen: Words | None = None


class OwnerRuleSpec(Restriction):
    """A rule on one operation. An agent's rule also says which operations it concerns."""

    effect: Annotated[Verdict, any_case]
    id: str | None = None
    resource: Annotated[Many[ResourceText], some] | None = None
    except_: Annotated[Many[ResourceText], some] | None = Field(None, alias="except")
    """The commands and files that a deny or an ask leaves alone."""
    action: Annotated[Many[Annotated[Action, any_case]], some] | None = None
    constraints: dict[ConstraintKey, ConditionSpec] = {}
    when: WhenSpec | None = None
    expr: Annotated[str, parsed_by(Expression)] | None = None
    otherwise: Annotated[Literal["ask"], any_case] | None = None
    approvers: Words | None = None
    hint: str | None = None
    where: SkipJsonSchema[str | None] = None
    """`FILE:LINE`, filled in on loading."""

    @field_validator("constraints")
    @classmethod
    def _compares_all_arguments(cls, given: dict[str, ConditionSpec]) -> dict[str, ConditionSpec]:
        if ALL_ARGUMENTS in given and not isinstance(given[ALL_ARGUMENTS].equals, dict):
            raise ValueError('"." stands for all the arguments. Write {equals: {NAME: VALUE}}.')
        return given

    @model_validator(mode="after")
    def _excepts_from_a_restriction(self) -> Self:
        if self.except_ and self.effect is Verdict.ALLOW:
            raise ValueError("Only a deny or an ask has except. Write a deny beside this allow.")
        return self


class RuleSpec(OwnerRuleSpec):
    """One of an agent's rules."""

    operation: Operations
