import json

import pytest

from reachgate.store.tables import keys
from tests.console.desk import PROJECT, SECTIONS, link_for, text_of
from tests.support import eventually, stored_bytes

HELD = "bank.refund", {"amount": 500}


def follow(person, link):
    return person.http.post("/console/sign-in", data={"link": link.partition("link=")[2]})


def test_every_route_but_the_entrance_needs_a_session(serve):
    from reachgate.server.console import pages

    stranger = serve().person()
    modules = [module for module in vars(pages).values() if hasattr(module, "pages")]
    routes = [route for module in modules for route in module.pages.router.routes]
    assert len(routes) > 25
    for route in routes:
        response = stranger.http.request(*route.methods, route.path.replace("{id}", "x"))
        assert response.status_code == 303
        assert response.headers["location"].startswith("/console/sign-in")


def test_only_a_persons_live_key_signs_in(serve):
    server = serve()
    revoked, live = server.key("person", "alice"), server.key("person", "bob")
    server.gateway.pipeline.store.write(lambda tx: keys.revoke(tx, revoked))
    with server.gateway.pipeline.store.read() as tx:
        its_id = keys.get(tx, live).id
    others = [server.key("agent", "helper"), server.key("host"), server.key("metrics")]

    person = server.person()
    for key in (*others, revoked, its_id, "rgk_0", "", "密钥"):
        assert person.http.post("/console/sign-in", data={"key": key}).status_code == 403
    assert not person.is_signed_in
    person.http.post("/console/sign-in", data={"key": f" {live}\n"})
    assert person.is_signed_in


@pytest.mark.databases()
def test_a_link_works_once_on_any_server_and_only_hashes_are_kept(serve, folder):
    one, other = serve(), serve()
    link, first, second = link_for(one, "alice"), other.person(), one.person()

    assert "Continue as alice" in text_of(second.http.get(link))  # A preview does not use it up.
    cookie = follow(first, link).headers["set-cookie"]
    assert follow(second, link).status_code == second.http.get(link).status_code == 403

    assert {"HttpOnly", "SameSite=lax", "Path=/console"} <= set(cookie.split("; "))
    secret = first.http.cookies["reachgate_session"]
    with_it = {"cookie": f"reachgate_session={secret}"}
    assert one.get("/console/runs", headers=with_it).status_code == 200
    assert one.get("/api/v1/approvals", headers=with_it).status_code == 401
    assert follow(second, f"link={secret}").status_code == 403
    stored = stored_bytes(folder)
    assert secret.encode() not in stored and link.partition("link=")[2].encode() not in stored

    first.post("/sign-out")
    assert one.get("/console/runs", headers=with_it).status_code == 303


def test_links_and_sessions_expire(serve, clock):
    server = serve(clock=clock)
    late, early = link_for(server, "alice"), link_for(server, "alice")
    person = server.person()
    clock.advance(minutes=14)
    follow(person, early)
    clock.advance(minutes=1)
    assert follow(server.person(), late).status_code == 403
    clock.advance(hours=11, minutes=58)
    assert person.is_signed_in
    clock.advance(minutes=1)
    assert not person.is_signed_in


def test_a_session_ends_with_its_key_or_its_person(serve, write):
    server = serve()
    alice, carol, bob = map(server.person, ("alice", "carol", "bob"))
    unused = link_for(server, "carol")

    server.gateway.pipeline.store.write(lambda tx: keys.revoke(tx, alice.key))
    assert not alice.is_signed_in
    write(PROJECT.replace("  carol: {}\n", ""))
    eventually(lambda: not carol.is_signed_in)
    assert follow(server.person(), unused).status_code == 403
    assert bob.is_signed_in


def test_the_verb_makes_a_link_whose_key_can_be_revoked(serve, cli):
    server = serve()
    made = json.loads(cli("console", "--person", "bob", "--url", server.url, "--json").stdout)
    person = server.person()
    assert made["link"].startswith(f"{server.url}/console/sign-in?link=")
    follow(person, made["link"])
    assert person.is_signed_in
    cli("key", "revoke", made["key_id"])
    assert not person.is_signed_in

    assert 'Did you mean "alice"' in cli("console", "--person", "alcie").output
    assert "at most 7 days" in cli("console", "--person", "bob", "--expires", "8d").output


def test_behind_https_the_cookie_is_secure_and_links_name_the_server(serve, cli):
    server = serve("settings: {server: {url: 'https://gate.example/'}}" + PROJECT)
    link = cli("console", "--person", "bob").stdout.strip()
    assert link.startswith("https://gate.example/console/sign-in?link=")
    assert "Secure" in follow(server.person(), link).headers["set-cookie"].split("; ")


def test_a_form_needs_its_own_sessions_token_and_must_come_from_here(serve):
    server = serve()
    id = server.gateway.run("helper").call(*HELD).approval_id
    alice, path = server.person("alice"), f"/approvals/{id}/approve"

    for token in ("", "令牌", server.person("alice").token):
        assert alice.post(path, token=token).status_code == 403
    for headers in ({"sec-fetch-site": "same-site"}, {"origin": "https://else.example"}):
        assert alice.post(path, headers).status_code == 403
        signing_in = alice.http.post("/console/sign-in", data={"key": alice.key}, headers=headers)
        assert signing_in.status_code == 403
    assert alice.get(path).status_code == 404
    assert server.gateway.approval(id).state == "pending"

    assert alice.post(path, {"origin": server.url}, by="root").status_code == 303
    assert server.gateway.approval(id).approved_by == ["alice"]


def test_signing_in_leads_on_to_the_wanted_page_and_never_out(serve):
    server = serve()
    person, key = server.person(), server.key("person", "bob")
    entrance = person.get("/runs?q=退款").headers["location"]
    onward = person.http.post(entrance, data={"key": key}).headers["location"]
    assert onward == "/console/runs?q=%E9%80%80%E6%AC%BE"
    for outside in ("https://else.example", "//else.example", "/consoled", "/console/\r\nx: y"):
        chosen = person.get("/language", params={"to": "zh", "next": outside})
        assert chosen.headers["location"] == "/console"


def test_pages_allow_no_inline_script_and_odd_addresses_get_a_plain_answer(serve):
    root = serve().person("root")
    odd = {"page": "-1", "before": "x", "verdict": "'", "span": "年", "q": '%_!\\"', "done": "<b>"}
    for section in SECTIONS:
        response = root.get(section, params=odd, follow_redirects=True)
        assert response.status_code == 200
        assert response.headers["content-security-policy"].startswith("default-src 'none';")
        assert "unsafe" not in response.headers["content-security-policy"]
        assert response.headers["cache-control"] == "no-store"
    for path in ("/runs/x", "/calls/x", "/calls/x/grant", "/approvals/x", "/agents/x", "/nothing"):
        assert root.get(path).status_code == 404
    assert root.get("/revisions/x").status_code == root.get("/static/i18n.py").status_code == 404
    assert root.get("/runs?q=%00").status_code == 400
    assert root.get("/revisions?page=" + "9" * 17).status_code == 200
    assert root.get("/").headers["location"] == "/console"
