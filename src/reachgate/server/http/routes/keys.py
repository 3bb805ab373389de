"""Routes for the server's keys."""

from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query
from pydantic import Field, StrictBool

from reachgate.admin import keys
from reachgate.admin.models import HostLimits, Key, KeyKind
from reachgate.server.http.fields import ApiRoute, Body, Sentence, Word
from reachgate.server.http.state import ActorDep


async def _for_admins_and_auditors(actor: ActorDep) -> None:
    actor.require_auditor()


router = APIRouter(
    prefix="/api/v1/keys",
    tags=["Keys"],
    route_class=ApiRoute,
    dependencies=[Depends(_for_admins_and_auditors)],
)
_MAX_SECONDS = 100 * 366 * 86400


@dataclass
class CreatedKey:
    key: Key
    secret: str
    """It cannot be shown again."""


class KeyBody(Body):
    kind: Literal["agent", "person", "host", "metrics", "ci"]
    name: Word = Field("", description="The agent's id, or the person's name.")
    seconds: Annotated[float, Field(gt=0, le=_MAX_SECONDS)] | None = Field(
        90 * 86400, description="How long the key is valid. With null, it never expires."
    )
    note: Sentence = ""
    agents: Annotated[list[Word], Field(min_length=1, max_length=1000)] | None = Field(
        None, description="For a host: the only agents that it may run and see."
    )
    can_approve: StrictBool = Field(True, description="For a host: whether it may name a person.")


class RevokeBody(Body):
    key: Word = Field(description="The key's id, or the key itself.")


@router.post("")
def create_key(body: KeyBody, actor: ActorDep) -> CreatedKey:
    """Make a key. Only a host can make one for a person or a host."""
    name = body.name if body.kind in ("agent", "person") else body.kind
    limits = HostLimits.of(body.agents, can_approve=body.can_approve)
    made = keys.create(actor, KeyKind(body.kind), name, body.seconds, body.note, limits)
    return CreatedKey(*made)


@router.get("")
def list_keys(
    actor: ActorDep, everything: Annotated[bool, Query(alias="all")] = False
) -> list[Key]:
    """The live keys, oldest first; with `all`, also the ended ones and those of runs."""
    return keys.listed(actor, everything=everything)


@router.post("/revoke")
def revoke_key(body: RevokeBody, actor: ActorDep) -> Key:
    """End a key at once. It is named in the body, as a URL can end up in a log."""
    return keys.revoke(actor, body.key)
