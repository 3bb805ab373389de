"""What users write, as validated data. One `Declarations` is one revision of a project."""

from pydantic import Field

from reachgate.policy.declarations.agents import AgentSpec
from reachgate.policy.declarations.base import Declared
from reachgate.policy.declarations.settings import PersonSpec, Settings
from reachgate.policy.declarations.teams import SchedulerSpec, TeamSpec
from reachgate.policy.declarations.tools import CodeFile, ToolSpec


class Declarations(Declared):
    """A whole project, with each operation's action and schema filled in by its adapter.

    Secrets stay as their references, so this can be stored, and compiled without a live system.
    """

    settings: Settings = Field(default_factory=Settings)
    scheduler: SchedulerSpec = Field(default_factory=SchedulerSpec)
    people: dict[str, PersonSpec] = {}
    tools: dict[str, ToolSpec] = {}
    agents: dict[str, AgentSpec] = {}
    teams: dict[str, TeamSpec] = {}
    key_sets: dict[str, CodeFile] | None = None
    """The JWKS files that the settings name."""
