"""Teams, and the models that agents run on, as written."""

from collections.abc import Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Literal, Self

from pydantic import Field, JsonValue, model_validator

from reachgate.base.text import did_you_mean, quote, series
from reachgate.policy.declarations.base import Declared, Duration, Many, Name, any_case
from reachgate.policy.declarations.webhooks import WebhookSpec

Mode = Annotated[Literal["sequential", "parallel", "router"], any_case]
Api = Annotated[Literal["openai", "openai-responses", "anthropic", "gemini"], any_case]

MAX_STEPS_IN_TEAM = 200
HOST, DEMO = "host", "demo"
"""The provider names of a model that the host program adds, and of the demo's script."""
_BUILT_IN: Mapping[str, tuple[Api, str]] = {
    "openai": ("openai", "OPENAI_API_KEY"),
    "openai-responses": ("openai-responses", "OPENAI_API_KEY"),
    "anthropic": ("anthropic", "ANTHROPIC_API_KEY"),
    "gemini": ("gemini", "GEMINI_API_KEY"),
}
TEAM_PREFIX = "team:"
"""With its id after it, what a team's own run has for an agent."""


class ProviderSpec(Declared):
    """Where models are served. With no `api_key`, no key is sent."""

    api: Api = "openai"
    url: Annotated[str, Field(pattern=r"^(https?://|\$\{)")] | None = None
    api_key: str | None = None
    extra_body: dict[str, JsonValue] = {}
    """More fields for each request, such as DashScope's `enable_thinking`."""
    stream: bool | None = None
    """Whether to ask for a stream. By default only for DashScope, where some models need one."""

    @model_validator(mode="after")
    def _has_address(self) -> Self:
        if not self.url and not self.api_key:
            raise ValueError("A provider needs a url, an api_key or both.")
        return self


class AgentSettings(Declared):
    """How the gateway runs agents and teams itself."""

    model: str | None = None
    """The model of each agent and router that names none."""
    providers: dict[Name, ProviderSpec] = {}
    max_turns: Annotated[int, Field(ge=1, le=1000)] = 20
    timeout: Duration = 600.0
    """The timeout of an agent that runs on its own, and not as a step."""
    callback: WebhookSpec | None = None

    def find_model(self, model: str) -> tuple[str, str]:
        """The provider and its own name for the model. Raises ValueError, with a hint."""
        provider, name = model.split(":", 1) if ":" in model else ("openai", model)
        known = [*dict.fromkeys([*self.providers, *_BUILT_IN])]
        if provider not in (*known, HOST, DEMO):
            hint = did_you_mean(provider, known) or (
                f" Use {series(known)}, or declare it in settings.agents.providers."
            )
            raise ValueError(f"{quote(provider)} in {quote(model)} is not a provider.{hint}")
        if not name.strip():
            raise ValueError(f"{quote(model)} names no model. Write it like openai:gpt-4o-mini.")
        return provider, name.strip()

    def provider(self, name: str) -> ProviderSpec:
        """The provider of this name. A declared one replaces a built-in one and its key."""
        if name not in self.providers:
            api, variable = _BUILT_IN[name]
            return ProviderSpec(api=api, api_key=f"${{env:{variable}}}")
        spec = self.providers[name]
        if name in _BUILT_IN and "api" not in spec.model_fields_set:
            return spec.model_copy(update={"api": _BUILT_IN[name][0]})
        return spec


class SchedulerSpec(Declared):
    """Defaults for teams."""

    mode: Mode = "sequential"
    default_timeout: Duration = 60.0


class StepSpec(Declared):
    """One agent's part in a team."""

    agent: str
    task: str = ""
    needs: Many[str] = []
    timeout: Duration | None = None


class TeamSpec(Declared):
    """Agents that work on one request."""

    id: Name
    description: str = ""
    mode: Mode | None = None
    model: str | None = None
    """The model of the team's router."""
    steps: Annotated[list[StepSpec], Field(min_length=1, max_length=MAX_STEPS_IN_TEAM)]

    def needed(self, position: int, mode: str) -> dict[str, int | None]:
        """The position of each step that this one needs. In a sequence, the latest before it."""
        steps = self.steps[:position] if mode == "sequential" else self.steps
        latest = {step.agent: index for index, step in enumerate(steps)}
        return {agent: latest.get(agent) for agent in self.steps[position].needs}

    def faults(self, mode: str) -> Iterator[tuple[tuple[str | int, ...], str]]:
        """Why the steps cannot run in this mode, each with the keys that lead to the cause."""
        agents = [step.agent for step in self.steps]
        for position, step in enumerate(self.steps):
            if mode != "sequential" and step.agent in agents[:position]:
                message = f"{step.agent} has two steps, and only a sequential team can have that."
                yield ("steps", position, "agent"), message
            needed = self.needed(position, mode)
            for index, need in enumerate(step.needs):
                keys = ("steps", position, "needs", index)
                if need not in agents:
                    yield (
                        keys,
                        f"{quote(need)} has no step in this team.{did_you_mean(need, agents)}",
                    )
                elif needed[need] is None:
                    yield keys, f"{step.agent} needs {need}, whose step must then come before it."
        if mode != "sequential":
            try:
                TopologicalSorter({step.agent: step.needs for step in self.steps}).prepare()
            except CycleError as error:
                ring = error.args[1][::-1]
                message = f"These steps wait for each other: {' needs '.join(ring)}. Remove a need."
                yield ("steps", agents.index(ring[0]), "needs"), message
