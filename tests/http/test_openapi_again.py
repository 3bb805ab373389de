"""Importing an OpenAPI document again takes its changes, and undoes none of the user's edits."""

import json

import pytest

from reachgate.importers.toolfile import declared_tool

AGENT = "agent: {id: helper, policies: [{effect: allow, operation: shop.*}]}"
LINE = {"type": "object", "properties": {"sku": {"type": "string"}}}
VALID = {"id": 7, "amount": 5}


class Shop:
    """A document to change, and the tool's file to edit."""

    def __init__(self, cli, folder, url):
        self._cli, self._folder, self.file = cli, folder, folder / "tools/shop.yaml"
        text = {"type": "string"}
        self.fields = {"amount": {"type": "integer"}, "force": {"type": "boolean"}}
        self.fields |= {"kind": {"enum": ["cash", "card", "gift"]}, "source": dict(text)}
        self.body = {"properties": self.fields, "required": ["amount", "source"]}
        self.parameters = [
            {"name": "id", "in": "path", "required": True, "schema": {"type": "integer"}},
            {"name": "X-User", "in": "header", "required": True, "schema": text},
        ]
        self.post = {"operationId": "refund", "parameters": self.parameters}
        self.post["requestBody"] = {
            "required": True,
            "content": {"application/json": {"schema": self.body}},
        }
        self.paths, self.schemas = {"/orders/{id}": {"post": self.post}}, {}
        self._document = {"openapi": "3.1.0", "servers": [{"url": url}], "paths": self.paths}
        self._document["components"] = {"schemas": self.schemas}

    def run_import(self):
        (path := self._folder.parent / "shop.json").write_text(json.dumps(self._document))
        done = self._cli("import", "openapi", "shop", path, "--owner", "alice")
        assert done.exit_code == 0, done.output
        return done.output

    def edit(self, change):
        tool = declared_tool(self._folder, "shop")
        change(tool["operations"]["refund"])
        self.file.write_text(json.dumps({"tool": tool}))

    def forget_baseline(self):
        (self._folder / "tools/.imported/shop.json").unlink()

    def operation(self, name="refund"):
        return declared_tool(self._folder, "shop")["operations"][name]


def tighten(operation):
    fields = operation["parameters"]["properties"]
    fields["amount"]["maximum"], fields["kind"]["enum"] = 50, ["card"]
    del fields["X-User"], fields["force"], fields["source"]
    operation["parameters"]["required"] = ["id", "amount"]
    operation["headers"] = {"x-user": "alice"}
    operation["body"] = {"amount": "{amount}", "kind": "{kind}", "source": "agent"}


@pytest.fixture
def shop(cli, folder, server):
    shop = Shop(cli, folder, server.url)
    shop.run_import()
    return shop


@pytest.mark.parametrize("has_baseline", [True, False])
@pytest.mark.parametrize(
    "change",
    [
        lambda shop: None,
        lambda shop: shop.post.update(summary="Newer."),
        lambda shop: shop.fields["amount"].update(maximum=9999),
        lambda shop: shop.fields["amount"].update(type="string"),
        lambda shop: shop.fields["kind"]["enum"].append("iou"),
        lambda shop: shop.body["required"].append("force"),
        lambda shop: shop.parameters[1].update(description="Who acts."),
        lambda shop: shop.fields.update(note={"type": "string"}),
    ],
)
def test_tightenings_survive(shop, server, open_gateway, has_baseline, change):
    shop.edit(tighten)
    if not has_baseline:
        shop.forget_baseline()
    change(shop)

    shop.run_import()

    assert "up to date" in shop.run_import()
    if "note" in shop.operation()["parameters"]["properties"]:
        shop.edit(lambda operation: operation.pop("status"))
    run = open_gateway(AGENT).run("helper")
    wrong = {"amount": 51, "kind": "cash", "force": True, "X-User": "root", "source": "me"}
    for name, value in wrong.items():
        assert run.call("shop.refund", VALID | {name: value}).reason == "invalid_arguments"
    assert run.call("shop.refund", VALID).status == "done"
    [request] = server.seen
    assert request.headers["X-User"] == "alice"
    assert request.json == {"amount": 5, "source": "agent"}


def test_the_documents_changes_arrive_beside_the_edits(shop, server, open_gateway):
    shop.edit(tighten)
    shop.fields["amount"]["maximum"] = 20
    shop.parameters.append({"name": "dry", "in": "query", "schema": {"type": "boolean"}})
    shop.paths["/v2/orders/{id}"] = shop.paths.pop("/orders/{id}")
    shop.run_import()
    shop.edit(lambda operation: operation.pop("status"))
    run = open_gateway(AGENT).run("helper")
    assert run.call("shop.refund", VALID | {"amount": 21}).reason == "invalid_arguments"
    run.call("shop.refund", VALID | {"dry": True})
    assert [request.target for request in server.seen] == ["/v2/orders/7?dry=true"]


@pytest.mark.parametrize(
    "change",
    [
        lambda shop: shop.parameters[1].update(name="X-Actor"),
        lambda shop: shop.parameters[1].update({"in": "query"}),
        lambda shop: shop.fields.update(cents=shop.fields.pop("amount")),
        lambda shop: shop.body.update(additionalProperties=True),
    ],
)
def test_an_edit_that_cannot_be_carried_over_disables_the_operation(shop, cli, change):
    shop.edit(tighten)
    change(shop)
    assert "disabled until you review it" in shop.run_import()
    assert shop.operation()["status"] == "disabled"
    assert cli("check").exit_code == 0


def test_without_a_baseline_a_renamed_argument_is_not_added(shop):
    shop.edit(tighten)
    shop.forget_baseline()
    before = shop.operation()
    shop.parameters[1]["name"] = "X-Actor"
    assert '"X-Actor"' in shop.run_import()
    assert shop.operation() == before


def test_an_edited_definition_still_applies_when_the_document_stops_sharing_it(shop):
    shop.schemas["Sum"] = {"properties": {"cents": {"type": "integer"}}}
    shop.fields |= {name: {"$ref": "#/components/schemas/Sum"} for name in ("net", "tax")}
    shop.run_import()
    shop.edit(lambda op: op["parameters"]["$defs"]["Sum"]["properties"]["cents"].update(maximum=5))
    before = shop.operation()["parameters"]
    shop.fields["tax"] = {"type": "integer"}
    shop.run_import()
    assert shop.operation()["parameters"] == before


def test_a_new_operation_arrives_disabled(shop, open_gateway):
    shop.paths["/wipe"] = {"post": {"operationId": "wipe"}}
    assert "New, so disabled until you review: wipe." in shop.run_import()
    assert open_gateway(AGENT).run("helper").call("shop.wipe").status == "denied"
    assert "status" not in shop.operation()


@pytest.mark.parametrize(
    ("change", "gained"),
    [
        (lambda shop: shop.parameters.append({"name": "X-Act-As", "in": "header"}), "X-Act-As"),
        (lambda shop: shop.fields.update(to_account={"type": "string"}), "to_account"),
        (lambda shop: shop.schemas["Line"]["properties"].update(payee={}), "lines.payee"),
        (lambda shop: shop.schemas["Line"].update(additionalProperties=True), "lines.*"),
        (lambda shop: shop.fields["amount"].update(maximum=7), None),
        (lambda shop: shop.fields.pop("kind"), None),
        (lambda shop: shop.fields.update(lines={"type": "array", "items": LINE}), None),
    ],
)
def test_an_operation_that_gains_an_argument_arrives_disabled(shop, change, gained):
    shop.schemas["Line"] = json.loads(json.dumps(LINE))
    shop.fields["lines"] = {"type": "array", "items": {"$ref": "#/components/schemas/Line"}}
    shop.run_import()
    shop.edit(lambda operation: operation.pop("status"))
    change(shop)
    assert (f'can now fill in "{gained}"' in shop.run_import()) == bool(gained)
    assert shop.operation().get("status") == ("disabled" if gained else None)


def test_a_tool_with_no_operations_yet_gets_a_first_import(shop, folder):
    tool = declared_tool(folder, "shop")
    del tool["operations"]
    shop.file.write_text(json.dumps({"tool": tool}))
    assert "Wrote 1 operation" in shop.run_import()
    assert "status" not in shop.operation()
