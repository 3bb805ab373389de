"""A deny on an id holds under every spelling that a database or an API takes for it."""

import pytest

UUID = "0b0e8400-e29b-41d4-a716-446655440000"


@pytest.fixture(params=[0, 20], ids=["few rules", "indexed"])
def verdict(decide, request):
    def verdict(denied, name):
        others = [{"effect": "deny", "resource": f"order:x{n}y"} for n in range(request.param)]
        rules = [{"effect": "allow"}, {"effect": "deny", "resource": f"order:{denied}"}, *others]
        return decide(rules, {"id": name}, operation={"resources": ["order:{id}"]}).verdict

    return verdict


@pytest.mark.parametrize(
    ("denied", "name"),
    [
        *(("2", n) for n in ("02", "+2", "2.0", "2.", " 2", "2e0", "0.2e1", "0x2", "２", "٢")),
        *(("2", name) for name in ("2-slug", "2.json", "2;x")),
        ("10", "1_0"),
        ("007", "7"),
        ("1*", "012"),
        ("shop/2", "shop/002"),
        ("shop#2", "shop#02"),
        (UUID, UUID.replace("-", "").upper()),
        (UUID, "{" + UUID + "}"),
    ],
)
def test_another_spelling_of_a_denied_id_is_denied(verdict, denied, name):
    assert verdict(denied, name) == "deny"


@pytest.mark.parametrize(
    ("denied", "name"),
    [
        ("2", "20"),
        ("2", "12"),
        ("2", "-2"),
        ("2", "a2"),
        ("2", "2" + UUID[1:]),
        ("1.1", "1.10"),
        ("2abc", "2abd"),
    ],
)
def test_another_id_is_allowed(verdict, denied, name):
    assert verdict(denied, name) == "allow"


def test_an_allow_covers_only_the_spelling_that_it_names(decide):
    rules, operation = [{"effect": "allow", "resource": "order:2"}], {"resources": ["order:{id}"]}
    verdicts = [decide(rules, {"id": id}, operation=operation).verdict for id in (2, "2", "02")]
    assert verdicts == ["allow", "allow", "deny"]
