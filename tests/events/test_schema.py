"""Every kind of record gives documented events, and each event is valid OCSF."""

import dataclasses
import json
import re
from datetime import UTC, datetime
from functools import cache

import pytest
from jsonschema import Draft202012Validator
from ocsf_json_schema import OcsfJsonSchemaEmbedded, get_ocsf_schema

from reachgate.audit.events.ocsf import OCSF_VERSION, to_ocsf
from reachgate.audit.events.schema import SCHEMAS, event_of
from reachgate.policy.approvals import Transition
from reachgate.store.records.kinds import Record
from tests.store.test_released import known  # noqa: F401
from tests.support import ROOT, json_lines

KINDS = {kind.kind: kind for kind in Record.__subclasses__()}
NOT_PUBLIC = {
    "call": {"redactions", "problem", "parts_left_out", "encrypted_arguments", "cache_key"},
    "outcome": {"payload_digest"},
    "model": {"payload_digest"},
    "message": {"payload_digest"},
    "removal": {"digests"},
    "archive": {"spans_digest"},
}
PAGE = (ROOT / "docs/events.md").read_text("utf-8")


def test_every_kind_of_record_has_a_schema():
    assert SCHEMAS.keys() == KINDS.keys()
    assert SCHEMAS["approval"].verbs.keys() == {None, *Transition}


@pytest.mark.parametrize("kind", KINDS)
def test_every_field_is_public_or_kept_back_on_purpose(kind):
    own, common = ({f.name for f in dataclasses.fields(each)} for each in (KINDS[kind], Record))
    in_type = {"action"} if SCHEMAS[kind].verbs else set()
    assert own - common - in_type - SCHEMAS[kind].public_names.keys() == NOT_PUBLIC.get(kind, set())


def test_the_manual_lists_exactly_the_types_and_their_fields():
    rows = re.findall(r"^\| (`\w+\.\w+`[^|]*)\|[^|]*\|([^|]*)\|$", PAGE, re.M)
    listed = {}
    for types, fields in rows:
        first, *verbs = re.findall(r"`([\w.]+)`", types)
        for type in first, *(first.partition(".")[0] + verb for verb in verbs):
            listed[type] = set(re.findall(r"`(\w+)`", fields))
    assert listed == {
        type: set(schema.public_names.values())
        for schema in SCHEMAS.values()
        for type in schema.types
    }


@cache
def ocsf_schema():
    return OcsfJsonSchemaEmbedded(get_ocsf_schema(version=OCSF_VERSION))


@cache
def validator(class_uid, *profiles):
    name = ocsf_schema().lookup_class_name_from_uid(class_uid=class_uid)
    return Draft202012Validator(ocsf_schema().get_class_schema(name, profiles=list(profiles)))


def check_ocsf(event):
    validator(event["class_uid"], *event["metadata"].get("profiles", ())).validate(event)
    (defined,) = (
        each
        for each in get_classes().values()
        if (each["uid"], each["caption"]) == (event["class_uid"], event["class_name"])
    )
    for number, name in [
        ("activity_id", "activity_name"),
        ("status_id", "status"),
        ("severity_id", "severity"),
        ("category_uid", "category_name"),
    ]:
        caption = defined["attributes"][number]["enum"][str(event[number])]["caption"]
        assert caption in (event[name], "Other")


@cache
def get_classes():
    return get_ocsf_schema(version=OCSF_VERSION)["classes"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_record_with_only_its_required_fields_is_valid_ocsf(kind):
    """Such is a record whose content was erased."""
    fields = dataclasses.fields(KINDS[kind])
    required = [f for f in fields if f.default is f.default_factory is dataclasses.MISSING]
    values = {f.name: 1 if f.type in (int, float) else "x" for f in required}
    values |= {"at": datetime(2027, 1, 4, tzinfo=UTC), "request_id": "req_1"}
    types = []
    for action in SCHEMAS[kind].verbs or [None]:
        record = KINDS[kind](**values | ({"action": action} if action else {}))
        event = event_of(record, "control:1", "cursor")
        check_ocsf(to_ocsf(event))
        types.append(event["type"])
    assert types == SCHEMAS[kind].types


@pytest.mark.databases
def test_a_released_versions_records_are_events_too(known, cli):  # noqa: F811
    translated = json_lines(cli("events", "--format", "ocsf").stdout)
    types = {type for schema in SCHEMAS.values() for type in schema.types}
    for event in translated:
        check_ocsf(event)
        assert event["metadata"]["event_code"] in types
    verified = json.loads(cli("verify", "--json").stdout)
    assert verified["ok"]
    assert len(translated) == verified["records"] >= known["verification"]["records"]


def test_real_events_say_who_did_what(open_gateway, write, cli):
    project = """
        settings: {source: published}
        people: {alice: {admin: true}, bob: {admin: true}}
        tool: {name: bank, owner: alice, adapter: python, config: {module: bank.py}, operations:
          {refund: &op {action: write, resources: ["account:{to}"]}, delete: *op}}
        agent: {id: teller, policies: [{effect: ask, operation: bank.refund}]}
    """
    write(project)
    write("def refund(to: str): ...\ndef delete(to: str): ...", "bank.py")

    def publish():
        id = re.search(r"pub_\w+", cli("publish", "--as", "alice").stdout)[0]
        cli("revisions", "approve", id, "--as", "bob")

    publish()
    gateway = open_gateway()
    run = gateway.run("teller", request="退款", user="ann")
    gateway.approve(run.call("bank.refund", {"to": "a"}).approval_id, by="alice", reason="Fine.")
    run.call("bank.refund", {"to": "a"})
    run.call("bank.delete", {"to": "a"})
    gateway.grant("teller", "bank.delete", duration="1h", by="alice", reason="Incident")
    cli("suspend", "teller", "--as", "alice")
    cli("key", "create", "--host")
    write(project.replace("effect: ask", "effect: allow"))
    publish()
    cli("rollback", "--as", "alice")

    translated = json_lines(cli("events", "--format", "ocsf").stdout)
    for event in translated:
        check_ocsf(event)
    latest = {event["metadata"]["event_code"]: event for event in translated}
    assert latest.keys() >= {"key.created", "publication.enforced", "approval.used"}
    for type in "approval.approved", "grant.given", "suspension.started", "publication.rolled_back":
        assert latest[type]["actor"] == {"user": {"name": "alice"}}
    assert latest["run.opened"]["actor"]["user"] == {"uid": "ann"}
    assert latest["approval.approved"]["comment"] == "Fine."
    calls = [event for event in translated if event["class_uid"] == 6003]
    assert [event["status"] for event in calls] == ["Held", "Success", "Success", "Failure"]
    assert calls[0]["resources"] == [{"name": "account:a"}]
    assert [event["actor"]["user"] for event in calls] == [{"uid": "ann"}] * 4
