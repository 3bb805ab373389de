"""The codec: what it stores, what it reads back, and that nothing goes around it."""

import ast
import dataclasses
import json
from collections import namedtuple
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import pytest

import reachgate
from reachgate.base.enums import Action, Reason, Status, Verdict
from reachgate.base.values import MAX_DEPTH
from reachgate.policy.approvals import ApprovalState, Transition
from reachgate.policy.resources import Resource
from reachgate.store import chain, records, schema
from reachgate.store.records import codec, kinds
from tests.gateway.conftest import bank_project

SOURCE = Path(reachgate.__file__).parent
PRIVATE = '张三\'s "secret"\n'
LATER = datetime(2030, 1, 2, 3, 4, 5, 6, UTC)
DEEP = json.loads("[" * MAX_DEPTH + "]" * MAX_DEPTH)
PART = Resource("path", f"{PRIVATE}/a", Action.READ)
VALUES = {
    "verdict": Verdict.ASK,
    "status": Status.FAILED,
    "state": ApprovalState.APPROVED,
    "action": Transition.APPROVE,
    "scope": "run",
    "cost": Decimal("0.10"),
    "expires_at": LATER,
    "last_at": LATER,
    "latency_ms": 0.125,
    "approvers": [["a", "b"], []],
    "resources": [Resource("path", PRIVATE, Action.READ, True, (PART,))],
    "redactions": {"secret": [f"arguments.{PRIVATE}"]},
    "problem": kinds.CallProblem(Reason.PROTECTED, PRIVATE),
    "shadow": kinds.ShadowDecision(Verdict.DENY, Reason.DISABLED, None),
    "request": [PRIVATE],
    **{
        name: {PRIVATE: [2**200, 1e300, 0.1, 1.0, None, False, DEEP], "salt": ""}
        for name in ("arguments", "resolved_arguments", "context", "rule")
    },
}


def filled(record_type):
    """A record with a value in every field. The erasable ones hold PRIVATE."""

    def value(field):
        written = str(field.type)
        if field.name in VALUES:
            return VALUES[field.name]
        if "erasable" in written:
            return PRIVATE
        by_type = {"Reason": Reason.PROTECTED, "Sequence": ["x"], "bool": True, "int": 3}
        return next((each for name, each in by_type.items() if name in written), field.name)

    fields = [f for f in dataclasses.fields(record_type) if f.name not in ("position", "at")]
    return record_type(**{field.name: value(field) for field in fields})


@pytest.fixture
def gateway(open_gateway):
    with open_gateway(bank_project(), functions={"bank.balance": lambda account: 5}) as gateway:
        yield gateway


def test_every_kind_reads_back_whole_and_keeps_its_content_out_of_the_metadata(gateway, in_store):
    written = list(map(filled, kinds.Record.__subclasses__()))
    store = gateway.pipeline.store
    store.write(lambda tx: [chain.append(tx, record) for record in written])
    with store.read() as tx:
        read = list(records.stream(tx, "trace_id"))
    assert [dataclasses.replace(r, position=0, at=kinds.Record.at) for r in read] == written
    signed = ", ".join(column.name for column in schema.records.c if column.name != "content")
    assert "张三" not in str(in_store(f"SELECT {signed} FROM records"))


def test_an_empty_field_that_is_left_out_reads_back_as_empty():
    for record_type in kinds.Record.__subclasses__():
        for field in dataclasses.fields(record_type):
            assert field.name == "at" or field.default is dataclasses.MISSING or not field.default


def test_equal_content_has_unequal_digests(gateway, in_store):
    for _ in range(2):
        gateway.run("teller", request="hello")
    digests = in_store("SELECT DISTINCT content_digest FROM records WHERE kind = 'run'")
    assert len(digests) == 2


def test_format_2_stays_as_it_was_defined():
    row = dict.fromkeys(schema.records.c.keys()) | {
        **{"id": 9, "chain": "agent:a", "seq": 2, "at": 0, "kind": "call", "version": 2},
        **{"agent_id": "a", "operation": '工具"\n\x01', "disposition": "allow", "observed": 1},
        "body": '{"reason":"allowed","revision":"r","cost":"0.5"}',
        "content": '{"arguments":{"pin":"***"},"redactions":{"secret":["arguments.pin"]},'
        '"revision":"forged","salt":"00"}',
        "content_digest": "d",
    }
    assert codec.signed_columns(row) == (
        '{"chain":"agent:a","seq":2,"at":0,"kind":"call","agent_id":"a",'
        '"operation":"工具\\"\\n\\u0001","disposition":"allow","version":2,"observed":1,'
        '"content_digest":"d"}'
    )
    call = codec.decode(namedtuple("Row", row)(**row))
    assert (call.revision, call.cost, call.observed) == ("r", Decimal("0.5"), True)
    assert (call.arguments, call.redacted) == ({"pin": "***"}, ["arguments.pin"])


def test_a_masked_call_of_format_1_lists_its_redacted_fields():
    arguments = {"cards": [{"pin": "***", "name": "a"}], "headers": {"***": 1}, "note": "b"}
    body = {"reason": "allowed", "revision": "r", "arguments": arguments, "masked": True}
    row = dict.fromkeys(schema.records.c.keys()) | {"id": 1, "at": 0, "kind": "call"}
    row |= {"disposition": "allow", "body": json.dumps(body | {"resources": []})}
    call = codec.decode(namedtuple("Row", row)(**row))
    assert call.redacted == ["arguments.cards[].pin", "arguments.headers"]
    assert [call.is_redacted(name) for name in arguments] == [True, True, False]
    assert not call.is_redacted("cards", besides=["cards[].pin"])


@pytest.mark.parametrize(
    ("change", "says"),
    [("version = 3", "has format 3, and this version"), ("content = '{'", "is damaged")],
)
def test_a_record_that_cannot_be_read_gets_a_clear_error(gateway, in_store, cli, change, says):
    gateway.run("teller").call("bank.nothing")
    in_store(f"UPDATE records SET {change} WHERE kind = 'call'")
    result = cli("trace")
    assert (result.exit_code, says in result.stderr) == (2, True), result.output


def test_only_the_codec_reads_the_stored_text_of_a_record():
    """Without the text, no module can index a body by key or match it in SQL."""
    found = set()
    for path in SOURCE.rglob("*.py"):
        text = path.read_text("utf-8")
        tree = ast.parse(text) if "store.schema import" in text else ast.Module([], [])
        imported = (node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom))
        if any(
            n.module.endswith("schema") and a.name == "records" for n in imported for a in n.names
        ):
            for node in ast.walk(tree):
                name = getattr(node, "attr", None) or getattr(node, "value", None)
                if name in ("body", "content"):
                    found.add((path.relative_to(SOURCE).as_posix(), ast.unparse(node)))
    assert {path for path, _ in found} == {
        "store/records/codec.py",
        "store/chain.py",  # It signs the text.
        "store/records/removal.py",  # It checks the text's digest, and erases it.
    }
