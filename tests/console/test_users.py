"""The pages for users, and for erasing their data."""

import pytest

from tests.console.desk import links_in, text_of

pytestmark = pytest.mark.databases()
ANN = "ann/李@corp.example"


@pytest.fixture
def server(serve):
    server = serve()
    run = server.gateway.run("helper", request="Refund me", user=ANN, context={"shop": 7})
    run.call("bank.refund", {"amount": 500})
    server.gateway.grant(
        "helper", "bank.balance", duration="1h", reason="Asap", by="root", user=ANN
    )
    server.gateway.run("助手", request="Secret plans", user=ANN).call("notes.read", {"name": "a"})
    server.gateway.run("助手", request="Other words", user="zoe").call("notes.read", {"name": "b"})
    return server


def test_a_person_sees_only_their_own_part_of_a_user(server):
    root, bob, carol = map(server.person, ("root", "bob", "carol"))
    assert f"{ANN} 2 runs" in root.read("/users") and "zoe 1 run" in root.read("/users")
    assert "zoe" not in root.read("/users", q="ANN/") and "zoe" not in root.read("/users", q="%")
    assert f"{ANN} 1 run" in bob.read("/users") and "zoe" not in bob.read("/users")

    link = links_in(root.get("/users"), r"^/user\?")[0]
    whole, part, nothing = (text_of(person.get(link)) for person in (root, bob, carol))
    for words in ("Refund me", "amount=500", "Asap"):
        assert words in whole and words in part and words not in nothing
    assert "Secret plans" in whole and "Secret plans" not in part
    assert "Other words" not in whole


def test_the_list_of_users_has_pages(server):
    for number in range(25):
        server.gateway.run("助手", user=f"user{number:02}").call("notes.read", {"name": "a"})
    root = server.person("root")
    [following] = links_in(first := root.get("/users"), "after=")
    found = [*links_in(first, r"^/user\?"), *links_in(root.get(following), r"^/user\?")]
    assert len(found) == len(set(found)) == 27


@pytest.mark.parametrize(("subject", "runs"), [({"user": ANN}, 2), ({"context": "shop=7"}, 1)])
def test_an_admin_erases_after_a_preview_with_a_reason(server, subject, runs):
    root, bob = server.person("root"), server.person("bob")
    assert f"Runs {runs} Of those, archived 0 Calls {runs}" in text_of(
        root.post("/erase", **subject)
    )
    confirmed = {**subject, "reason": "Request 12", "understood": "on"}
    assert bob.post("/erase", **subject).status_code == 403
    assert bob.post("/erase/confirm", **confirmed).status_code == 403
    assert root.post("/erase/confirm", **confirmed | {"reason": " "}).status_code == 422
    assert root.post("/erase/confirm", **subject, reason="Request 12").status_code == 422
    assert "Refund me" in root.read("/runs")

    assert root.post("/erase/confirm", **confirmed).headers["location"] == "/console/erase"
    assert "The data is erased" in root.read("/erase")
    assert "Refund me" not in root.read("/runs") and "Other words" in root.read("/runs")
    assert (ANN in root.read("/users")) == ("context" in subject)
    assert "Nothing to erase" in text_of(root.post("/erase", **subject))
    [approval] = server.gateway.approvals(answered=True)
    page = root.get(f"/approvals/{approval.id}", headers={"accept-language": "zh"})
    assert "内容已不再保留。" in page.text
