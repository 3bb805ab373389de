"""Who may act for an owner."""

from collections.abc import Callable, Iterable, Mapping, Sequence, Set

from reachgate.policy.declarations.settings import PersonSpec

Approvers = Sequence[Sequence[str]]
"""The required approvals. Each inner list needs a different person from its names or groups."""


class People:
    """The project's people. With no `people` list, any name can act, but only for itself."""

    def __init__(self, people: Mapping[str, PersonSpec], agents: Set[str]) -> None:
        self._people = people
        self._agents = agents

    @property
    def names(self) -> set[str]:
        """Every person and group."""
        return {*self._people, *(group for spec in self._people.values() for group in spec.groups)}

    def is_person(self, name: str) -> bool:
        known = name in self._people if self._people else bool(name.strip())
        return known and name not in self._agents

    def is_admin(self, name: str) -> bool:
        return self.is_person(name) and name in self._people and self._people[name].admin

    def acts_for(self, name: str, owners: Iterable[str]) -> bool:
        """Whether someone is one of these owners, belongs to one, or is an admin."""
        groups = self._people[name].groups if name in self._people else []
        return self.is_person(name) and (
            self.is_admin(name) or not {name, *groups}.isdisjoint(owners)
        )

    def still_needed(self, approvers: Approvers, agreed: Sequence[str]) -> Approvers:
        """The approvals that are missing, when each person who agreed counts for only one."""
        return unmatched(approvers, agreed, self.acts_for)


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
