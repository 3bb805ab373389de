"""Reading a person and their groups from the claims of a verified token."""

from collections.abc import Mapping
from typing import Any

from reachgate.base.errors import Misuse
from reachgate.base.phrases import phrase
from reachgate.base.text import quote
from reachgate.policy.declarations.server import ClaimsSpec, SignInSpec
from reachgate.policy.people import Claims, People
from reachgate.policy.users import User
from reachgate.project.project import run_inputs
from reachgate.server.http.errors import Unauthenticated

Payload = Mapping[str, Any]
"""The claims of a token, as its provider wrote them."""


def user_of(people: People, spec: ClaimsSpec, payload: Payload) -> User:
    """The user whom a token names, with the project's names for their groups."""
    for claim, accepted in spec.require.items():
        if set(accepted).isdisjoint(values_of(payload, claim)):
            raise Unauthenticated(
                phrase(
                    "This account is not allowed here: its %(claim)s claim has none of the values "
                    "that `require` lists. Ask an admin for access.",
                    claim=quote(claim),
                )
            )
    subject = _subject(spec, payload)
    if (name := people.name_for(spec, subject)) is None:
        raise Unauthenticated(
            phrase(
                "The token's %(claim)s, %(subject)s, is a name that the project already uses. "
                "If it is the same person, an admin can say so in `names`.",
                claim=spec.claim,
                subject=quote(subject),
            )
        )
    groups = [spec.groups[each] for each in _groups(spec, payload) if each in spec.groups]
    email = payload.get("email") if _has_verified_email(payload) else None
    try:
        return User(name, tuple(groups), email or None)
    except Misuse as error:
        raise Unauthenticated(
            phrase("The token names no usable user. %(error)s", error=error)
        ) from None


def context_of(spec: ClaimsSpec, payload: Payload) -> dict[str, Any]:
    """The context that a token gives its runs. An entry whose claim is absent is left out."""
    found = {entry: _find(payload, claim) for entry, claim in spec.context.items()}
    try:
        return run_inputs(None, {k: value for k, value in found.items() if value is not None})[1]
    except Misuse as error:
        raise Unauthenticated(
            phrase("The token gives no usable context. %(error)s", error=error)
        ) from None


def person_of(people: People, spec: SignInSpec, payload: Payload) -> tuple[str, Claims]:
    """The person whom a token names, and those of their claims that the project uses."""
    name, used = user_of(people, spec, payload).id, spec.provider_groups
    groups = tuple(sorted(used.intersection(_groups(spec, payload))))
    return name, Claims(spec.issuer, _subject(spec, payload), groups)


def is_complete(spec: ClaimsSpec, payload: Payload) -> bool:
    """Whether a token has each claim that is read. A provider may keep some for its userinfo."""
    wanted = [spec.claim, *spec.require, *spec.context.values()]
    wanted += [spec.groups_claim] if spec.provider_groups else []
    return all(_find(payload, claim) is not None for claim in wanted)


def values_of(payload: Payload, claim: str) -> list[str]:
    """The texts in a claim, which holds one or a list."""
    value = _find(payload, claim)
    return [
        each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str)
    ]


def _subject(spec: ClaimsSpec, payload: Payload) -> str:
    subject = _find(payload, spec.claim)
    if not isinstance(subject, str):
        raise Unauthenticated(
            phrase(
                "The token has no %(claim)s. Check the scopes that are asked for.", claim=spec.claim
            )
        )
    if spec.claim == "email" and not _has_verified_email(payload):
        raise Unauthenticated(
            phrase("The provider does not say that this email address is verified.")
        )
    return subject


def _groups(spec: ClaimsSpec, payload: Payload) -> list[str]:
    # Entra leaves the groups out when there are too many. A deny that names one would not apply.
    elsewhere = payload.get("_claim_names")
    if spec.provider_groups and isinstance(elsewhere, dict) and spec.groups_claim in elsewhere:
        raise Unauthenticated(
            phrase(
                "The provider left the groups out of the token, as it does when there are too "
                "many. Have it send only the groups of this application."
            )
        )
    return values_of(payload, spec.groups_claim)


def _has_verified_email(payload: Payload) -> bool:
    return payload.get("email_verified") in (True, "true")


def _find(payload: Payload, claim: str) -> object:
    """A claim by its name, or else by a path such as `realm_access.roles`."""
    if claim in payload:
        return payload[claim]
    first, _, rest = claim.partition(".")
    inner = payload.get(first)
    return _find(inner, rest) if isinstance(inner, dict) else None
