"""A team's steps as they were at its start, so that an edit cannot change a running team."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Self

from reachgate.policy.declarations.teams import TEAM_PREFIX as TEAM_PREFIX
from reachgate.policy.declarations.teams import SchedulerSpec, TeamSpec

"""The prefix that makes a team's id usable as an agent id. No agent's id has a colon."""


@dataclass(frozen=True)
class PlanStep:
    agent: str
    task: str
    needs: list[int]
    """The positions of the steps that must finish first."""
    timeout: float


@dataclass(frozen=True)
class Plan:
    mode: str
    steps: list[PlanStep]
    router_model: str | None
    router_timeout: float
    chosen: int | None = None

    @classmethod
    def of(cls, team: TeamSpec, defaults: SchedulerSpec, mode: str | None = None) -> Self:
        """Build a team's plan. `mode` overrides the team's. Raises ValueError if it cannot run."""
        mode = mode or team.mode or defaults.mode
        for _, problem in team.faults(mode):
            raise ValueError(problem)
        steps = []
        for position, step in enumerate(team.steps):
            needs = [at for at in team.needed(position, mode).values() if at is not None]
            steps.append(
                PlanStep(step.agent, step.task, needs, step.timeout or defaults.default_timeout)
            )
        return cls(mode, steps, team.model, defaults.default_timeout)

    @classmethod
    def load(cls, stored: dict[str, Any]) -> Self:
        return dataclasses.replace(
            cls(**stored), steps=[PlanStep(**step) for step in stored["steps"]]
        )

    def dump(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @property
    def wanted(self) -> list[int]:
        """The steps to run: all, or the router's choice and what that needs."""
        if self.mode != "router":
            return list(range(len(self.steps)))
        wanted = [] if self.chosen is None else [self.chosen]
        for position in wanted:
            wanted += [need for need in self.steps[position].needs if need not in wanted]
        return wanted[::-1]


def step_key(team_run_id: str, position: int) -> str:
    return f"{team_run_id} {position}"
