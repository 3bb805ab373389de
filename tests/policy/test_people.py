"""Each required approval comes from a different person."""

from itertools import permutations

import pytest

from reachgate.policy.declarations.settings import PersonSpec
from reachgate.policy.people import People

PEOPLE = {
    "both": PersonSpec(groups=["payments", "security"]),
    "payer": PersonSpec(groups=["payments"]),
    "payer2": PersonSpec(groups=["payments"]),
    "guard": PersonSpec(groups=["security"]),
    "root": PersonSpec(admin=True),
}


@pytest.mark.parametrize(
    ("agreed", "missing"),
    [
        (["both"], 1),
        (["both", "both"], 1),
        (["root"], 1),
        (["payer", "payer2"], 1),
        (["payer", "stranger"], 1),
        (["both", "payer"], 0),
        (["both", "guard"], 0),
        (["root", "payer"], 0),
        (["root", "both"], 0),
    ],
)
def test_the_order_of_approvals_does_not_matter(agreed, missing):
    people = People(PEOPLE, set())
    for order in permutations(agreed):
        assert len(people.still_needed([["payments"], ["security"]], order)) == missing
