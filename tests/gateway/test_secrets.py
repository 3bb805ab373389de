import base64
import json
from urllib.parse import quote

import pytest

from reachgate.base.credentials import has_unescaped_password, is_credential
from reachgate.base.errors import MissingSecret
from reachgate.base.secrets import Secrets, literal_credentials
from tests.support import stored_bytes, traced

CANARY = 'canary/"密"+7f3a9c1e'
STEM = "7f3a9c1e"
HOOK = 'approvals: {webhooks: [{url: "${env:NOT_SET}", secret: "${env:CANARY}"}]}'


def test_a_credential_reaches_no_outcome_log_or_row(bank, folder, monkeypatch, caplog):
    monkeypatch.setenv("CANARY", CANARY)
    encoded = base64.b64encode(CANARY.encode()).decode()

    def leak(account):
        return {CANARY: [f"a{CANARY}b", quote(CANARY, safe=""), json.dumps(CANARY), encoded]}

    def crash():
        raise KeyError(CANARY)

    gateway = bank(settings=HOOK, balance=leak, sms=crash)
    run = gateway.run("teller", request=f"use {CANARY}", context={"token": CANARY})
    run.add_request(CANARY)
    outcomes = [
        run.call("bank.balance", {"account": CANARY}),
        run.call("bank.sms"),
        run.call(CANARY, {CANARY: CANARY}),
        run.call("bank.sms", {CANARY: 1}),
    ]
    gateway.close()

    assert outcomes[0].result["***"][:3] == ["a***b", "***", '"***"']
    for text in (repr(outcomes).encode(), caplog.text.encode(), stored_bytes(folder)):
        assert STEM.encode() not in text
        assert encoded[:20].encode() not in text


@pytest.mark.parametrize(
    "arguments",
    [{"password": CANARY}, {"pasword": CANARY}, {"password": CANARY * 20}, {"password": [CANARY]}],
    ids=range(4),
)
@pytest.mark.parametrize("rule", ["allow", "ask", "allow, constraints: {password: x}"])
def test_a_secret_argument_is_passed_on_and_shown_nowhere(bank, effects, folder, rule, arguments):
    policies = f"policies: [{{operation: bank.login, effect: {rule}}}]"
    gateway = bank(policies, login=lambda password: f"welcome, {password}")
    outcome = gateway.run("teller").call("bank.login", arguments)
    shown = repr([outcome, traced(gateway), gateway.approvals()])
    gateway.close()

    assert STEM not in shown
    assert STEM.encode() not in stored_bytes(folder)
    if outcome.status == "done":
        assert (outcome.result, effects) == ("welcome, ***", [("login", {"password": CANARY})])


def test_a_credential_written_out_stays_out_of_the_revision(bank, folder):
    hook = "approvals: {webhooks: [{url: 'http://u:pw-7f3a9c1e@127.0.0.1:1', secret: s-7f3a9c1e}]}"
    gateway = bank(settings=hook)
    assert gateway.run("teller").call("bank.sms").status == "done"
    gateway.close()
    assert STEM.encode() not in stored_bytes(folder)


def test_references_resolve_and_settings_passed_by_reference_garble_nothing(tmp_path, monkeypatch):
    (tmp_path / "key").write_bytes("\ufeffs3cret\r\n".encode())
    for name, value in {"DEBUG": "true", "N": "1", "DB": "postgresql://u:p%40ssword@h/d"}.items():
        monkeypatch.setenv(name, value)
    secrets = Secrets(tmp_path)

    resolved = secrets.resolve(
        {"a": ["Bearer ${file:key}", "${env:DEBUG}${env:N}"], "b": "${env:DB}"}
    )

    assert resolved["a"] == ["Bearer s3cret", "true1"]
    assert secrets.mask("true 1 s3cret p@ssword s3cretary") == "true 1 *** *** s3cretary"
    with pytest.raises(MissingSecret, match="NOT_SET is not set"):
        secrets.resolve("${env:NOT_SET}")


def test_a_secret_argument_is_masked_when_the_operation_is_misspelt(bank, folder):
    gateway = bank()
    run = gateway.run("teller")
    call = {"name": "bank.logn", "arguments": {"password": CANARY, "user": "li"}}
    assert run.call(call["name"], call["arguments"]).reason == "not_registered"
    run.add_event({"text": f"I will use {CANARY}", "calls": [call]})
    assert traced(gateway)[0]["arguments"] == {"password": "***", "user": "li"}
    gateway.close()
    assert STEM.encode() not in stored_bytes(folder)


def test_a_credential_is_masked_in_bytes_that_a_function_returns(bank, monkeypatch):
    monkeypatch.setenv("CANARY", "canary?>~?>~7f3a9c1e")
    gateway = bank(settings=HOOK, sms=lambda: b"canary?>~?>~7f3a9c1e")
    assert gateway.run("teller").call("bank.sms").result.rstrip("=") == "***"


@pytest.mark.parametrize("variable", ["REACHGATE_CHAIN_KEY", "PGPASSWORD", None])
def test_the_gateways_own_secrets_are_masked(bank, folder, monkeypatch, variable):
    if variable:
        monkeypatch.setenv(variable, STEM * 4)

    def leak():
        return STEM * 4 if variable else (folder / ".reachgate/chain.key").read_text().strip()

    assert bank(sms=leak).run("teller").call("bank.sms").result == "***"


@pytest.mark.parametrize(
    ("url", "spills"),
    [
        ("postgresql://u:p@ss@db/shop", True),
        ("postgresql://u:pa/ss@db/shop", True),
        ("postgresql://u:p@s/s@db", True),
        ("postgresql://u:p@s?s@db", True),
        ("mysql://u:12#ss@db/shop", True),
        ("redis://:12?ss@cache", True),
        ("postgresql://u:p%40ss@db/shop", False),
        ("postgresql://u:p#s?s@db/shop", False),  # libpq reads these as they are meant.
        ("postgresql://db/shop?user=me@corp&password=a@b", False),
        ("postgresql:///shop", False),
        ("mysql://u:p@ss@db/shop", False),
        ("redis://:p@ss@cache/0", False),
    ],
)
def test_a_password_that_would_be_read_as_an_address(url, spills):
    assert has_unescaped_password(url) is spills


@pytest.mark.databases("sqlite")
def test_no_part_of_such_a_password_is_shown(write, cli, monkeypatch):
    write("tool: {name: t, owner: o, adapter: sql, config: {url: '${env:REACHGATE_DATABASE}'}}")
    monkeypatch.setenv("REACHGATE_DATABASE", f"postgresql://127.0.0.1:{STEM}/x@127.0.0.1/shop")
    report = cli("doctor").stdout
    assert (report.count("write @ as %40"), STEM in report) == (2, False)


@pytest.mark.parametrize(
    ("url", "found"),
    [
        ("postgresql://u:pa/ss@db/shop", ["pa/ss"]),
        ("mysql+pymysql://u:p@s/s@db:3306/shop", ["p@s/s"]),
        ("redis://:pa/ss@cache", ["pa/ss"]),
        ("postgresql://${file:/run/user}:pass@db/shop", ["pass"]),
        ("postgresql://u:${file:/run/password}@db/shop", []),
        ("postgresql://${env:USER}@db:5432/shop", []),
        ("postgresql://db:5432/shop?user=me@corp", []),
        ("https://registry.example:8443/@scope/name", []),
    ],
)
def test_a_password_that_is_written_out_is_found_whole(url, found):
    assert [secret for _, secret in literal_credentials({"url": url})] == found


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DEFAULT_BRANCH", "main"),
        ("STAGE", "production"),
        ("DB_USER", "postgres"),
        ("AWS_REGION", "eu-west-1"),
        ("HOST", "db2.corp.example:5432"),
        ("CITY", "北京"),
        ("OWNER", "li@corp.example"),
        ("TOKEN_FILE", "/run/secrets/github"),
        ("AUTH_MODE", "oauth"),
        ("AUTHOR", "Ada Lovelace"),
        ("API_URL", "https://api.github.com/v3?format=json"),
        ("DATABASE_URL", "postgresql://app@127.0.0.1:5432/shop"),
        ("API_KEY", ""),
    ],
)
def test_a_setting_is_no_credential(name, value):
    assert not is_credential(name, value)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PGPASSWORD", "postgres"),
        ("--api-key", "plain"),
        ("clientSecret", "two words"),
        ("X", "s3cret"),
        ("X", "48151623"),
        ("X", "qzxkvbwrtp"),
        ("X", "Bearer abc"),
        ("X", "123e4567-e89b-12d3-a456-426614174000"),
        ("DATABASE_URL", "postgresql://app:shop@db/shop"),
        ("API_URL", "https://api.example/v1?api_key=plain"),
        ("API_URL", "https://hooks.example/T024BE7LD/a8Xk2Lq9"),
        ("WEBHOOK_URL", "https://hooks.example/plain"),
    ],
)
def test_in_doubt_a_value_is_a_credential(name, value):
    assert is_credential(name, value)


def test_a_value_that_could_be_ordinary_text_is_masked_only_for_its_own_tool(tmp_path, monkeypatch):
    given = {"BRANCH": "main", "A": "postgres", "B": "shop", "C": "correct-horse", "D": STEM}
    for name, value in given.items():
        monkeypatch.setenv(name, value)
    secrets = Secrets(tmp_path)
    own, other = secrets.of_tool("own"), secrets.of_tool("other")
    own.learn(
        {
            "env": {"BRANCH": "${env:BRANCH}", "DB_PASSWORD": "${env:A}", "X": "${env:D}"},
            "command": ["server", "mysql://app:${env:B}@db/x", "--token", "${env:C}"],
        }
    )

    text = " ".join(given.values())
    assert own.mask(text) == "*** *** *** *** ***"
    assert other.mask(text) == secrets.credential_mask(text) == "main postgres shop *** ***"
    assert other.error_mask(text) == secrets.mask(text) == "main *** *** *** ***"
