"""Proposing the user and the context entries that an example call needs."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any

from reachgate.base.errors import Misuse
from reachgate.policy.analysis import values
from reachgate.policy.declarations.rules import UserSpec
from reachgate.policy.inputs import new_run_facts
from reachgate.policy.rules.expressions import Expression
from reachgate.policy.rules.rule import Rule
from reachgate.policy.users import User, read_user

ANYONE = User("x")
ANY_EMAIL = "x@example.com"
_MAX_TRIED = 400
_MAX_USERS = 8


def user_choices(meet: Sequence[Rule], avoid: Sequence[Rule], now: datetime) -> list[User | None]:
    """The users to try, first those who fail the fewest checks in `meet` and most in `avoid`."""
    rules = [*meet, *avoid]
    specs = list(_specs(rules))
    expressions = [r.spec.expr for r in rules if r.spec.expr and "user" in r.spec.expr]
    expressions = [text for text in expressions if Expression(text).reads_user]
    if not specs and not expressions:
        return [None]
    texts = [value for text in expressions for value in values.in_expression(text)]
    ids = [ANYONE.id, *(v for spec in specs if spec.id for v in values.around(spec.id)), *texts]
    emails = [None, *(v for spec in specs if spec.email for v in values.around(spec.email))]
    if any("email" in text for text in expressions):
        emails += [*texts, *(f"x{text}" for text in texts), ANY_EMAIL]
    mixes = itertools.product(ids, emails, _group_sets(meet, avoid, texts))
    found = (_user(*mix) for mix in itertools.islice(mixes, _MAX_TRIED))

    def rank(user: User | None) -> tuple[int, int]:
        facts = new_run_facts(now, user=user)
        truths = [
            [c.test({}, facts) for rule in side for c in rule.checks if c.context_test]
            for side in (meet, avoid)
        ]
        return sum(not truth for truth in truths[0]), sum(t is not False for t in truths[1])

    return sorted(dict.fromkeys([None, *found]), key=rank)[:_MAX_USERS]


def is_pinned(field: str, rules: Iterable[Rule]) -> bool:
    """Whether the rules have a condition of their own on the user's `id` or `email`."""
    return any(field in spec.conditions() for spec in _specs(rules))


def with_field(user: User | None, field: str, value: Any) -> User | None:
    """The user, changed so that a field has this value, if a user can have it."""
    user, given = user or ANYONE, value if isinstance(value, list) else [value]
    changed = [*user.groups, *map(str, given)] if field == "groups" else str(next(iter(given), ""))
    try:
        return read_user({**user.fields(), field: changed})
    except Misuse:
        return user


def _specs(rules: Iterable[Rule]) -> Iterator[UserSpec]:
    return (rule.spec.when.user for rule in rules if rule.spec.when and rule.spec.when.user)


def _group_sets(meet: Sequence[Rule], avoid: Sequence[Rule], texts: list[Any]) -> list[list[Any]]:
    wanted, unwanted = ([s.groups for s in _specs(side) if s.groups] for side in (meet, avoid))
    ways = itertools.islice(itertools.product(*(g.in_ for g in wanted if g.in_)), _MAX_USERS)
    exempting = [group for spec in unwanted for group in spec.not_ or ()]
    extras = [[], *([each] for each in (*exempting, *texts)), exempting]
    return values.distinct([[*way, *extra] for way in ways for extra in extras])


def _user(id: Any, email: Any, groups: list[Any]) -> User | None:
    try:
        return User(str(id), tuple(map(str, groups)), email)
    except Misuse:
        return None
