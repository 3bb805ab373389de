import pytest

from tests.support import traced

REFUND = "{effect: allow, operation: bank.refund}"
SMALL = "{effect: allow, operation: bank.refund, constraints: {amount: {max: 8}}}"
ALL = "{effect: allow, operation: '*'}"
PUBLISHED = "{source: published}"


@pytest.fixture
def shadowed(shop, report, cli, open_gateway, functions):
    """shadowed(live rules, the candidate's rules) is a gateway with that candidate in shadow."""

    def shadowed(live, candidate, **options):
        shop(*live, settings=PUBLISHED)
        first = report("publish", "--as", "alice")["id"]
        for by in ("root", "bob"):
            cli("revisions", "approve", first, "--as", by)
        shop(*candidate, settings=PUBLISHED, **options)
        assert cli("publish", "--shadow", "--as", "alice").exit_code == 0
        return open_gateway(functions=functions)

    return shadowed


def differences(report):
    found = report("shadow")["differences"]
    return {(d["operation"], d["after"], d["rule"] or d["reason"]): d["calls"] for d in found}


@pytest.mark.databases()
def test_the_candidate_keeps_its_own_counters_and_enforces_nothing(shadowed, report):
    run = shadowed([REFUND], [REFUND], agent="limits: [{rate: 2/minute}]").run("helper")

    statuses = {run.call("bank.refund", {"amount": 1}).status for _ in range(5)}

    assert statuses == {"done"}
    assert differences(report) == {("bank.refund", "deny", "helper#limit1"): 3}


@pytest.mark.databases()
def test_the_candidate_keeps_its_own_labels_and_provenance(shadowed, report, cli):
    rules = [
        "{effect: allow, operation: [mail.contacts, bank.*]}",
        "{effect: allow, operation: mail.send, constraints: {to: {from: [mail.contacts]}}}",
        "{effect: ask, operation: bank.refund, when: {seen: [people]}}",
    ]
    edit = "contacts: {action: read,", "contacts: {action: read, labels: [people],"
    gateway = shadowed([ALL], rules, edit=edit)
    run = gateway.run("helper")

    for _ in range(2):
        run.call("mail.send", {"to": "ann@corp.example"})
        run.call("bank.refund", {"amount": 1})
        run.complete(run.admit("mail.contacts").request_id, [{"mail": "ann@corp.example"}])

    assert differences(report) == {
        ("mail.send", "deny", "no_matching_allow"): 1,
        ("bank.refund", "ask", "helper#3"): 1,
    }
    assert gateway.runs()[0].labels == set()
    assert gateway.approvals() == []
    assert "in shadow    ask (needs_approval) by helper#3" in cli("replay", run.id).stdout


def test_the_candidate_asks_past_a_limit_for_each_argument(shadowed, report):
    limit = "limits: [{operation: bank.refund, rate: 1/day, per: args.customer, on_exceeded: ask}]"
    run = shadowed([REFUND], [REFUND], agent=limit).run("helper")
    for customer in "aaba":
        assert run.call("bank.refund", {"amount": 1, "customer": customer}).status == "done"
    assert differences(report) == {("bank.refund", "ask", "helper#limit1"): 2}


def test_the_candidate_labels_a_run_for_the_personal_data_that_it_finds(shadowed, report):
    rules = [ALL, "{effect: deny, operation: bank.refund, when: {seen: [people]}}"]
    gateway = shadowed([ALL], rules, agent="redact: {kinds: email, labels: people}")
    for result in ("nobody", "ann@corp.example"):
        run = gateway.run("helper")
        assert run.complete(run.admit("mail.contacts").request_id, result).result == result
        run.call("bank.refund", {"amount": 1})

    assert differences(report) == {("bank.refund", "deny", "helper#2"): 1}


@pytest.mark.parametrize(("most", "status"), [(10, 3), (11, 1)])
def test_promote_refuses_past_a_fifth_of_the_calls(shadowed, cli, most, status):
    run = shadowed([REFUND], [SMALL]).run("helper")
    for amount in range(1, most + 1):
        run.call("bank.refund", {"amount": amount})
    run.call("sms.send")

    result = cli("promote", "--as", "alice")

    assert result.exit_code == status
    assert "sms.send: helper (1 call)" in result.stdout
    assert ("more than 20%" in result.stderr) == (status == 1)


def test_a_forced_promotion_is_still_reviewed(shadowed, cli, report):
    gateway = shadowed([REFUND], [SMALL])
    assert "no call yet" in cli("promote", "--as", "alice").stderr

    promoted = report("promote", "--force", "--as", "alice")

    assert promoted["waiting_for"] == ["a second person"]
    cli("revisions", "approve", promoted["id"], "--as", "carol")
    assert gateway.reload() == promoted["revision"]
    assert gateway.pipeline.provider.shadow is None


@pytest.mark.databases()
def test_a_shadow_beside_the_files_can_be_stopped_and_pruned(
    shop, cli, report, open_gateway, functions
):
    shop(REFUND)
    candidate = shop(REFUND, agent="limits: [{budget: 1/month}]", into="../candidate")
    id = report("publish", candidate, "--shadow", "--as", "alice")["id"]
    gateway = open_gateway(functions=functions)
    for _ in range(2):
        gateway.run("helper").call("bank.refund", {"amount": 1})
    assert report("prune")["spent"] == 0

    cli("shadow", "--stop", "--as", "alice")

    assert "No candidate" in cli("shadow").stderr
    assert report("prune")["spent"] == 1
    assert report("shadow", id)["blocked"] == 1


def test_observation_lets_through_only_what_the_default_refuses(
    shop, open_gateway, functions, clock, cli
):
    limits = "limits: [{operation: bank.refund, rate: 1/run}]"
    rules = "{effect: deny, operation: mail.send}", "{effect: allow, operation: mail.contacts}"
    shop(*rules, agent=f"observe_until: 2027-01-04, {limits}")
    gateway = open_gateway(functions=functions, clock=clock)
    run = gateway.run("helper")
    calls = [("bank.refund", {"amount": 1})] * 2
    calls += [("mail.send", {"to": "a"}), ("mail.contacts", {}), ("sms.send", {"observed": True})]

    reasons = [run.call(*call).reason for call in calls]
    clock.advance(hours=14)

    assert reasons == ["allowed", "rate_limited", "denied_by_rule", "allowed", "not_registered"]
    assert gateway.run("helper").call("bank.statement").reason == "no_matching_allow"
    assert [call["observed"] for call in traced(gateway)] == [True] + [False] * 5
    assert cli("trace", "--observed").stdout.count("observed") == 1
    assert "It ran under observe_until" in cli("replay", run.id).stdout


def test_a_shadow_beside_the_files_is_compared_with_them(shop, report):
    shop(REFUND)
    candidate = shop(REFUND, agent="limits: [{budget: 1/month}]", into="../candidate")
    published = report("publish", candidate, "--shadow", "--as", "alice")
    assert published["diff"] == report("diff", candidate)
    assert report("revisions", "show", published["id"])["diff"] == published["diff"]


def test_a_stopped_shadow_keeps_its_diff_from_the_live_revision(shadowed, report, cli):
    shadowed([REFUND], [SMALL])
    id = report("shadow")["publication"]["id"]
    while_running = report("revisions", "show", id)["diff"]

    cli("shadow", "--stop", "--as", "alice")

    assert report("revisions", "show", id)["diff"] == while_running
    assert while_running["direction"] == "narrows"


def test_a_candidate_that_binds_an_argument_gets_it_from_the_stored_run(shadowed, report):
    edit = "secret: [pin]", "secret: [pin]\n      bind: {customer: user.id}"
    gateway = shadowed([REFUND], [REFUND], edit=edit)
    for user in ("ann", "ann", None):
        gateway.resume(gateway.run("helper", user=user).id).call("bank.refund", {"amount": 1})

    assert differences(report) == {("bank.refund", "deny", "denied_by_rule"): 1}
