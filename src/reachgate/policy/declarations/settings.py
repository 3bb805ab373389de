"""The project's settings and people, as written."""

from datetime import UTC, tzinfo
from typing import Annotated, Literal
from zoneinfo import ZoneInfo, available_timezones

from pydantic import Field, NonNegativeInt, PositiveInt

from reachgate.base.text import did_you_mean, quote
from reachgate.policy.declarations.base import Declared, Duration, Flag, Many, any_case, parsed_by
from reachgate.policy.declarations.server import ServerSettings
from reachgate.policy.declarations.teams import AgentSettings
from reachgate.policy.declarations.webhooks import WebhookSpec


def time_zone(name: str) -> tzinfo:
    try:
        return UTC if name.upper() == "UTC" else ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        # Only places are offered: `Etc/GMT+8` is near `GMT+8` in spelling, and 16 hours away.
        places = (zone for zone in available_timezones() if "/" in zone and zone[:4] != "Etc/")
        hint = did_you_mean(name, places) or " Name a place, such as Asia/Shanghai."
        raise ValueError(f"{quote(name)} is not a time zone.{hint}") from None


class ApprovalSettings(Declared):
    """How long approval requests last, how many may wait, and who is told."""

    expire_after: Duration = 86400.0
    max_pending_per_run: PositiveInt = 20
    max_pending_per_agent: PositiveInt = 1000
    webhooks: list[WebhookSpec] = []


class Settings(Declared):
    """How the gateway runs."""

    database: str = "sqlite:///.reachgate/reach.db"
    redis: str | None = None
    source: Annotated[Literal["files", "published"], any_case] = "files"
    personal: str | None = None
    """The person who sits at the agents' clients, and can answer held calls there."""
    timezone: Annotated[str, parsed_by(time_zone)] = "UTC"
    max_parallel_calls: PositiveInt = 5
    function_timeout: Duration = 20.0
    max_retries: Annotated[NonNegativeInt, Field(le=10)] = 2
    context_token_limit: PositiveInt = 24000
    payload_retention: Duration = 7 * 86400.0
    content_retention: Duration | None = None
    """How long the user's messages, the context and arguments are kept. By default, always."""
    archive_folder: str = ".reachgate/archives"
    approvals: ApprovalSettings = Field(default_factory=ApprovalSettings)
    server: ServerSettings = Field(default_factory=ServerSettings)
    agents: AgentSettings = Field(default_factory=AgentSettings)

    @property
    def webhooks(self) -> list[WebhookSpec]:
        """Every address that the gateway may send to."""
        return [*self.approvals.webhooks, *filter(None, [self.agents.callback])]


class PersonSpec(Declared):
    """Someone who can own, approve and grant."""

    groups: Many[str] = []
    admin: Flag = False
    auditor: Flag = False
