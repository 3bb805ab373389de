"""The route that erases a person."""

from fastapi import APIRouter, Depends
from pydantic import Field, StrictBool

from reachgate.admin import erasure
from reachgate.audit.erasure import Erasure
from reachgate.server.http.fields import ApiRoute, Body, Entries, Sentence, Word
from reachgate.server.http.state import ActorDep


async def _for_admins(actor: ActorDep) -> None:
    actor.require_admin()


router = APIRouter(
    prefix="/api/v1", tags=["Audit"], route_class=ApiRoute, dependencies=[Depends(_for_admins)]
)


class EraseBody(Body):
    user: str | None = Field(None, description="The user's id.")
    context: Entries | None = Field(None, description="Or entries that the runs' context has.")
    by: Word | None = Field(None, description="The admin for whom a host acts.")
    reason: Sentence = ""
    confirm: StrictBool = Field(False, description="Without it, the answer is a preview.")


@router.post("/erase")
def erase(body: EraseBody, actor: ActorDep) -> Erasure:
    """Erase the content of a person's runs. It cannot be undone."""
    return erasure.erase(actor, body.user, body.context, body.by, body.reason, confirm=body.confirm)
