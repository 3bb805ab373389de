"""Agents and their limits, as written."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from reachgate.base.text import quote
from reachgate.base.values import Selector
from reachgate.policy.declarations.base import (
    Budget,
    Declared,
    Flag,
    Many,
    Name,
    Rate,
    Timestamp,
    any_case,
    parsed_by,
)
from reachgate.policy.declarations.redact import RedactSpec
from reachgate.policy.declarations.rules import (
    OperationPattern,
    Operations,
    ResourceText,
    Restriction,
    RuleSpec,
    WhenSpec,
    Words,
)


def _check_sum(text: str) -> None:
    if text not in ("cost", "tokens"):
        if not text.startswith("args."):
            raise ValueError(f"{quote(text)} cannot be summed. Write args.NAME, cost or tokens.")
        Selector(text)


def _check_per(text: str) -> None:
    if not text.startswith(("context.", "args.")) and text not in ("user.id", "user.email"):
        raise ValueError(
            f"{quote(text)} is not an entry of the context. Write context.NAME, args.NAME, user.id "
            "or user.email."
        )
    Selector(text)


def _empty_if_none(written: Any) -> Any:
    """A key with nothing under it yet is an empty list."""
    return [] if written is None else written


Rules = Annotated[list[RuleSpec], BeforeValidator(_empty_if_none)]


class LimitSpec(Restriction):
    """A rate or a budget: one counter for all the operations that it matches."""

    operation: Operations = ["*"]
    rate: Rate | None = None
    budget: Budget | None = None
    sum: Annotated[str, parsed_by(_check_sum)] | None = None
    per: Annotated[str, parsed_by(_check_per)] | None = None
    when: WhenSpec | None = None
    on_exceeded: Annotated[Literal["deny", "cache", "ask"], any_case] = "deny"
    approvers: Words | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.rate is None) == (self.budget is None):
            raise ValueError("A limit has either a rate or a budget. For both, write two limits.")
        if self.when and any((self.when.hours, self.when.until, self.when.after, self.when.seen)):
            raise ValueError("A limit can depend only on the run's user and context.")
        if self.rate and self.sum:
            raise ValueError("A rate counts calls. To limit a sum, write a budget.")
        if self.approvers and self.on_exceeded != "ask":
            raise ValueError("This limit asks nobody. Add on_exceeded: ask, or remove approvers.")
        if self.sum == "tokens" and (
            self.on_exceeded == "ask" or str(self.per).startswith("args.")
        ):
            raise ValueError("A model's turn has no arguments, and cannot be held for approval.")
        return self


class LendSpec(Declared):
    """What an agent may do when it is asked by one who may not."""

    to: Words
    operation: Operations


class TraceSpec(Declared):
    """The share of an agent's runs whose model text and results are kept."""

    sample: Annotated[float, Field(ge=0, le=1)] = 1.0


class PresetSpec(Restriction):
    """Rules that ship with the package. A lone name is short for `name`."""

    name: Literal["coding", "files"]
    without: Many[str] = []
    except_: dict[str, Many[ResourceText]] = Field({}, alias="except")

    @model_validator(mode="before")
    @classmethod
    def _shorthand(cls, written: Any) -> Any:
        return {"name": written} if isinstance(written, str) else written

    @classmethod
    def __get_pydantic_json_schema__(cls, core: Any, handler: Any) -> Any:
        return {"anyOf": [handler(core), {"type": "string"}]}


class GuardSpec(Declared):
    """The guard's settings, where `guard: true` is not enough."""

    approvers: Words | None = None


class AgentSpec(Declared):
    """An agent, and all that it can reach."""

    id: Name
    name: str | None = None
    description: str = ""
    owner: str | None = None
    model: str | None = None
    instructions: str | None = None
    capabilities: Many[OperationPattern] | None = None
    preset: PresetSpec | None = None
    """Loading replaces it by its rules, at the end of `policies`."""
    guard: Flag | GuardSpec = False
    redact: Many[RedactSpec] = []
    policies: Rules = []
    limits: list[LimitSpec] = []
    shares_with: Many[str] = []
    lends: list[LendSpec] = []
    observe_until: Timestamp | None = None
    trace: TraceSpec = Field(default_factory=TraceSpec)
