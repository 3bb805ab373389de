"""Routes for tools' logins. Tokens, codes and sessions go in bodies, as URLs end up in logs."""

from dataclasses import dataclass

from fastapi import APIRouter, Depends
from pydantic import Field

from reachgate.adapters.login.declarations import TokenType
from reachgate.admin.logins import Login, Logins, Revocation
from reachgate.server.http.fields import ApiRoute, Body, Sentence, Word
from reachgate.server.http.state import ActorDep


async def _allowed(actor: ActorDep) -> None:
    Logins(actor).require_access()


router = APIRouter(
    prefix="/api/v1/logins", tags=["Logins"], route_class=ApiRoute, dependencies=[Depends(_allowed)]
)


class AccountBody(Body):
    tool: Word
    user: Word | None = Field(None, description="Leave it out for a shared login.")


class SessionBody(AccountBody):
    session: Sentence = Field(description="Names the sign-in of the user's browser at the host.")


class StartLoginBody(SessionBody):
    redirect_uri: Sentence


class FinishLoginBody(SessionBody):
    callback_url: Sentence = Field(description="The whole URL that the browser came back to.")


class UserTokenBody(Body):
    user: Word
    token: Sentence
    type: TokenType = "access_token"
    expires_in: float | Word = "1h"


@dataclass
class StartedLogin:
    url: str
    """The provider's page, to send the browser to."""


@router.get("")
def list_logins(actor: ActorDep, tool: str | None = None, user: str | None = None) -> list[Login]:
    """The connected accounts: one's own, and those of the tools that one owns."""
    return Logins(actor).logins(tool, user=user)


@router.post("/start")
def start_login(body: StartLoginBody, actor: ActorDep) -> StartedLogin:
    """Begin to connect a tool, for the user who is signed in at the host."""
    return StartedLogin(Logins(actor).start_login(**dict(body)))


@router.post("/finish")
def finish_login(body: FinishLoginBody, actor: ActorDep) -> dict[str, bool]:
    """Connect the tool. The user and the session must be those that began."""
    Logins(actor).finish_login(**dict(body))
    return {"connected": True}


@router.post("/revoke")
def revoke_login(body: AccountBody, actor: ActorDep) -> Revocation:
    """Delete an account's tokens, and ask the provider to end them."""
    return Logins(actor).revoke_login(**dict(body))


@router.post("/user-token")
def set_user_token(body: UserTokenBody, actor: ActorDep) -> dict[str, bool]:
    """Keep a user's own token for token exchange. Only a host can."""
    Logins(actor).set_user_token(**dict(body))
    return {"kept": True}
