"""Who may act for an owner."""

import copy
import unicodedata
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import partial
from typing import Any

from reachgate.base.text import quote
from reachgate.policy.declarations.server import ClaimsSpec, SignInSpec
from reachgate.policy.declarations.settings import PersonSpec
from reachgate.policy.users import User

Approvers = Sequence[Sequence[str]]
"""The required approvals. Each inner list needs a different person from its names or groups."""
WRITTEN_USER = "user"
"""The word for the run's user in a declaration's `approvers`."""
RUN_USER = "the run's user"
"""The name of the run's user in `Approvers`, where `user` could be the name of an owner."""


def approver_group(written: Iterable[str]) -> tuple[str, ...]:
    """A declaration's `approvers`, as one group of `Approvers`."""
    return tuple(sorted(RUN_USER if name == WRITTEN_USER else name for name in written))


_NO_ROLE = PersonSpec.model_construct()
_BUILT_IN_NAMES = ("admin", "host", "ci", "user")
"""Names that can own, publish or approve, though no file lists them."""


@dataclass(frozen=True)
class Claims:
    """What the provider of `sign_in` said of a person. A policy gives it a meaning."""

    issuer: str
    """As the settings write it."""
    subject: str
    groups: tuple[str, ...]
    """By the provider's names."""

    @classmethod
    def read(cls, fields: Mapping[str, Any]) -> "Claims":
        return cls(fields["issuer"], fields["subject"], tuple(fields["groups"]))


def read_claims(fields: Mapping[str, Any] | None) -> dict[str, Claims]:
    return {name: Claims.read(each) for name, each in (fields or {}).items()}


def claims_fields(claims: Mapping[str, Claims]) -> dict[str, Any]:
    """Claims by name as JSON values, which `read_claims` reads back."""
    return {name: vars(each) | {"groups": list(each.groups)} for name, each in claims.items()}


class People:
    """The project's people. With no `people` and no `sign_in`, any name can act for itself.

    Someone who signs in with the provider is one of them only after `including` their claims.
    """

    def __init__(
        self, people: Mapping[str, PersonSpec], agents: Set[str], sign_in: SignInSpec | None = None
    ) -> None:
        self.listed = people
        self.takes_any_name = not people and sign_in is None
        self._people, self._barred, self._sign_in = people, agents, sign_in
        self._provider_groups = set(sign_in.groups.values()) if sign_in else set()
        groups = (group for spec in people.values() for group in spec.groups)
        self.names = {*people, *groups, *self._provider_groups}
        """Every listed person, and every group."""
        self._taken = set(map(_folded, (*self.names, *agents, *_BUILT_IN_NAMES)))

    def name_for(self, spec: ClaimsSpec, subject: str) -> str | None:
        """The name of someone whom a token names. None if the project uses it for another."""
        if subject in spec.names:
            return spec.names[subject]
        return None if _folded(subject) in self._taken else subject

    def including(self, claims: Mapping[str, Claims]) -> "People":
        """These people, and also those who signed in with these claims, by name.

        If the settings no longer give some claims that name, the name counts for nobody.
        """
        if not claims:
            return self
        specs = {name: self._spec_of(name, each) for name, each in claims.items()}
        known = {name: spec for name, spec in specs.items() if spec}
        people = copy.copy(self)
        people._people = ChainMap(known, self._people)  # type: ignore[arg-type]
        people._barred = {*self._barred, *(specs.keys() - known.keys())}
        return people

    def _spec_of(self, name: str, claims: Claims) -> PersonSpec | None:
        spec = self._sign_in
        if not spec or spec.issuer != claims.issuer or self.name_for(spec, claims.subject) != name:
            return None
        listed, held = self.listed.get(name, _NO_ROLE), set(claims.groups)
        return PersonSpec(
            groups=[*listed.groups, *(spec.groups[group] for group in held & spec.groups.keys())],
            admin=listed.admin or not held.isdisjoint(spec.admins),
            auditor=listed.auditor or not held.isdisjoint(spec.auditors),
        )

    def may_sign_in_for(self, owners: Iterable[str]) -> bool:
        """Whether the provider can have people who act for these owners. Nobody knows how many."""
        has_admins = bool(self._sign_in and self._sign_in.admins)
        return has_admins or not self._provider_groups.isdisjoint(owners)

    def is_person(self, name: str) -> bool:
        known = bool(name.strip()) if self.takes_any_name else name in self._people
        return known and name not in self._barred

    def why_unknown(self, name: str) -> str:
        """A sentence to add to a refusal, if its cause is that a host named an unlisted person."""
        if self.is_person(name) or self._sign_in is None:
            return ""
        return (
            f" {quote(name)} is not one of `people`. Someone's groups at the provider count only "
            "when they sign in: they must act in the console, or with their own token."
        )

    def has_role(self, name: str) -> bool:
        """Whether someone is more than a user who has signed in."""
        spec = self._spec(name)
        is_listed = self.takes_any_name or name in self.listed
        return self.is_person(name) and any((is_listed, spec.groups, spec.admin, spec.auditor))

    def groups_of(self, name: str) -> Sequence[str]:
        return self._spec(name).groups

    def is_auditor(self, name: str) -> bool:
        return self._spec(name).auditor

    def is_admin(self, name: str) -> bool:
        return self._spec(name).admin

    def _spec(self, name: str) -> PersonSpec:
        return (self.is_person(name) and self._people.get(name)) or _NO_ROLE

    def acts_for(self, name: str, owners: Iterable[str]) -> bool:
        """Whether someone is one of these owners, belongs to one, or is an admin."""
        return self.is_person(name) and (
            self.is_admin(name) or not {name, *self.groups_of(name)}.isdisjoint(owners)
        )

    def can_approve(self, name: str, group: Sequence[str], user: User | None) -> bool:
        """Whether someone can give one group's approval of a call that is made for `user`.

        The user can only if the group names them. Nobody can approve in their place.
        """
        if user and user.is_named(name):
            return name == user.id and RUN_USER in group
        others = [each for each in group if each != RUN_USER]
        return bool(others or not group) and self.acts_for(name, others)

    def still_needed(
        self, approvers: Approvers, agreed: Sequence[str], user: User | None = None
    ) -> Approvers:
        """The approvals that are missing, when each person who agreed counts for only one."""
        return unmatched(approvers, agreed, partial(self.can_approve, user=user))


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


def unmatched(
    groups: Approvers, names: Iterable[str], acts_for: Callable[[str, Sequence[str]], bool]
) -> Approvers:
    """The groups that are left over when as many as possible each get a person of their own."""
    chosen: dict[int, str] = {}

    def assign(name: str, tried: set[int]) -> bool:
        """Give this person a group. Someone who has it already moves to another, if they can."""
        for index, group in enumerate(groups):
            if index not in tried and acts_for(name, group):
                tried.add(index)
                if index not in chosen or assign(chosen[index], tried):
                    chosen[index] = name
                    return True
        return False

    for name in dict.fromkeys(names):
        assign(name, set())
    return [group for index, group in enumerate(groups) if index not in chosen]
