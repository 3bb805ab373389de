import json

from tests.support import eventually

PROJECT = """
settings: {source: published}
people: {root: {admin: true}, second: {admin: true}}
agent: {id: a}
"""


def test_a_server_with_no_live_revision_is_not_ready(serve, cli):
    server = serve(PROJECT)
    eventually(lambda: "No revision is live" in server.http.get("/readyz").text)
    assert server.http.get("/readyz").status_code == 503
    waiting = json.loads(cli("publish", "--as", "root", "--json").stdout)
    assert cli("revisions", "approve", waiting["id"], "--as", "second").exit_code == 0
    eventually(lambda: server.http.get("/readyz").status_code == 200)
