"""What the sign-in settings mean for rules, runs, `doctor` and messages."""

import time

import jwt
import pytest

from reachgate import Gateway, NotPermitted, Project, ProjectError
from reachgate.base.secrets import literal_credentials
from tests.sign_in.conftest import PROJECT
from tests.support import free_port

SETTINGS = """
settings:
  server:
    url: https://gate.example
    sign_in:
      issuer: ISSUER
      client_id: gate
      groups: {Managers: finance, Top secret: support}
      auditors: [Security]
      mcp: {agent: helper}
---"""


def project(more="", issuer="https://login.example"):
    return SETTINGS.replace("ISSUER", issuer) + PROJECT + more


def rule(effect, groups):
    when = f"{{user: {{groups: {groups}}}}}"
    return f"    - {{effect: {effect}, operation: bank.balance, when: {when}}}\n"


@pytest.mark.parametrize(
    ("more", "problem"),
    [
        (rule("deny", "Security"), "No signed-in user has the group"),
        (rule("deny", "temps"), "No signed-in user has the group"),
        (rule("allow", "{not: temps}"), "No signed-in user has the group"),
        (rule("allow", "Managers"), 'Write "finance"'),
        ("    - {effect: deny, operation: bank.*, expr: \"'Managers' in user.groups\"}", "Write"),
        ("  limits: [{rate: 1/minute, when: {user: {groups: Managers}}}]", "Write"),
    ],
)
def test_a_condition_on_a_group_that_no_token_gives_fails_to_load(write, folder, more, problem):
    write(project(more))
    with pytest.raises(ProjectError, match=problem):
        Project.load(folder)


def test_mapped_groups_and_those_of_a_hosts_own_agent_load(write, folder):
    other = "---\nagent:\n  id: other\n  policies:\n" + rule("deny", "temps")
    write(project(rule("deny", "finance") + other))
    assert "group" not in " ".join(each.message for each in Project.load(folder).warnings)
    write(project(rule("allow", "vip")))
    assert "vip" in str(Project.load(folder).warnings)


def test_the_name_of_a_group_or_a_table_is_not_that_of_a_credential():
    names = {"groups": {"Top secret": "a"}, "row_filters": {"api_token": "b = :b"}}
    config = {**names, "session": {"app.token": "user.id", "token": "c"}, "client_secret": "d"}
    assert [secret for _, secret in literal_credentials(config)] == ["c", "d"]


def test_a_claim_gives_the_runs_context(company):
    acme_only = "    - {effect: deny, operation: bank.*, when: {context: {tenant: {not: acme}}}}\n"
    company.start(PROJECT + acme_only, mcp={"agent": "helper"}, context={"tenant": "org.id"})
    key = jwt.PyJWK(company.provider.key, "RS256").key
    usual = {"iss": company.provider.issuer, "aud": f"{company.url}/mcp", "sub": "alice"}
    acme, other, none = (
        jwt.encode({**usual, "exp": time.time() + 600, **claims}, key, "RS256")
        for claims in ({"org": {"id": "acme"}}, {"org": {"id": "other"}}, {})
    )

    def call(token, **headers):
        return company.server.post("/api/v1/reach/bank.balance", token, headers=headers)

    assert [call(token).json()["status"] for token in (acme, other, none)] == [
        *("done", "denied", "denied")
    ]
    run_id = call(acme).json()["run_id"]
    assert [r.context for r in company.gateway.runs() if r.id == run_id] == [{"tenant": "acme"}]
    named = {"X-Reach-Run": run_id}
    assert [call(token, **named).status_code for token in (acme, other, none)] == [200, 403, 403]


def test_doctor_tries_the_provider(write, cli, oidc):
    for issuer, status in ((oidc.issuer, "ok"), (f"http://127.0.0.1:{free_port()}", "failed")):
        write(project(issuer=issuer))
        assert f"{status} sign-in sign_in" in " ".join(cli("doctor").output.split())


def test_a_host_is_told_why_it_cannot_name_someone_who_only_signs_in(company):
    held = company.start().refund()
    with pytest.raises(NotPermitted, match=r'"max" is not one of `people`.* in the console'):
        company.gateway.approve(held.approval_id, by="max")
    with pytest.raises(NotPermitted, match=r"or an admin\.$"):
        company.gateway.approve(held.approval_id, by="lena")


def test_a_limited_host_is_told_that_its_key_is_the_cause(company, cli):
    company.start()
    key = cli("key", "create", "--host", "--only", "helper").stdout.strip()
    cause = "key is limited, so it cannot stop or resume everything"
    with Gateway.connect(company.url, key) as host, pytest.raises(NotPermitted, match=cause):
        host.suspend("everything", by="root")
