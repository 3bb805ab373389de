"""`import openapi`: what it writes loads, sends the right requests, and omits nothing silently."""

import json
import textwrap

import pytest

from reachgate import Project
from reachgate.importers.toolfile import declared_tool

SHOP = textwrap.dedent("""
    openapi: 3.0.3
    info: {title: 商店, version: 1.10}
    servers: [{url: "https://{region}.shop.invalid/v1/", variables: {region: {default: cn}}}]
    components:
      securitySchemes:
        key: {type: apiKey, in: header, name: X-Key}
      parameters:
        id: {name: id, in: path, required: true, schema: {type: integer, readOnly: true}}
      schemas:
        Named:
          properties: {name: {type: string}, made: {type: string, readOnly: true}}
          required: [name, made]
        Category:
          type: object
          properties:
            name: {type: string}
            children: {type: array, items: {$ref: "#/components/schemas/Category"}}
    paths:
      /orders/{id}:
        parameters: [{$ref: "#/components/parameters/id"}]
        patch:
          operationId: orders/update
          tags: [订单]
          summary: 修改订单
          parameters:
            - {name: id, in: query, schema: {type: string}}
            - {name: X-Key, in: header, required: true, schema: {type: string}}
            - {name: X-Trace, in: header, schema: {type: string}}
            - {name: theme, in: cookie, schema: {type: string}}
          requestBody:
            required: true
            content:
              application/json:
                schema:
                  allOf:
                    - $ref: "#/components/schemas/Named"
                    - properties:
                        id: {type: string}
                        public: {type: boolean, default: true}
                        note: {type: string, enum: [a, b], nullable: true}
                        price: {type: number, minimum: 0, exclusiveMinimum: true, maximum: 1.0e+99}
                        category: {$ref: "#/components/schemas/Category"}
      /orders:
        get:
          tags: [订单]
          parameters:
            - {name: tag, in: query, schema: {type: array, items: {type: string}}}
            - {name: ids, in: query, explode: false, schema: {type: array, items: {type: integer}}}
            - {name: "page[size]", in: query, schema: {type: integer, default: 20}}
            - {name: where, in: query, style: deepObject, schema: {type: object}}
            - {name: paging, in: query, schema: {type: object, properties: {sort: {type: string}}}}
            - {name: code, in: query, schema: {type: string, pattern: "("}}
        put:
          operationId: replace
          requestBody:
            content: {application/json: {schema: {type: array, items: {type: integer}}}}
      /pictures:
        post: {requestBody: {content: {multipart/form-data: {}}}}
        put: {requestBody: {$ref: "other.yaml#/Body"}}
        get: {servers: [{url: "https://cdn.invalid"}]}
        delete: {parameters: [{name: sid, in: cookie, required: true}]}
        patch: {parameters: [7]}
        trace: {}
""")
AGENT = "agent: {id: helper, policies: [{effect: allow, operation: shop.*}]}"


@pytest.fixture
def run_import(cli, tmp_path):
    def run_import(document, *words, name="shop.yaml"):
        if isinstance(document, dict):
            document, name = json.dumps({"openapi": "3.1.0", **document}), "shop.json"
        path = tmp_path / name
        path.write_bytes(document if isinstance(document, bytes) else document.encode())
        return cli("import", "openapi", "shop", path, "--owner", "alice", *words)

    return run_import


def document_with_body(schema, **schemas):
    post = {
        "operationId": "add",
        "requestBody": {"content": {"application/json": {"schema": schema}}},
    }
    servers = [{"url": "https://shop.invalid"}]
    return {"servers": servers, "paths": {"/a": {"post": post}}, "components": {"schemas": schemas}}


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def test_the_file_loads_and_all_that_is_missing_is_reported(run_import, cli, folder):
    report = json.loads(run_import(SHOP, "--json").stdout)
    assert report["added"] == ["orders.update", "get_orders", "replace"]
    assert {remark["about"]: remark["text"][:25] for remark in report["skipped"]} == {
        "TRACE /pictures": "the adapter lacks this me",
        "GET /pictures": "it is on another server, ",
        "POST /pictures": "its body is multipart/for",
        "PUT /pictures": '"other.yaml#/Body" is out',
        "PATCH /pictures": "it is malformed (KeyError",
        "DELETE /pictures": 'it needs the parameter "s',
    }
    assert [remark["about"] for remark in report["notes"]] == ["orders.update", "get_orders"]
    assert "0 warnings" in cli("check").output
    tool = declared_tool(folder, "shop")
    assert (tool["version"], tool["description"]) == ("1.10", "商店")
    assert tool["config"] == {
        "url": "https://cn.shop.invalid/v1",
        "auth": {"type": "header", "name": "X-Key", "token": "${env:SHOP_TOKEN}"},
    }
    assert [op["action"] for op in tool["operations"].values()] == ["write", "read", "write"]


def test_imported_operations_send_what_the_document_says(
    run_import, server, open_gateway, monkeypatch
):
    monkeypatch.setenv("SHOP_TOKEN", "canary-key")
    assert "Skipped 6 operations:" in run_import(SHOP, "--url", server.url).output
    run, tree = open_gateway(AGENT).run("helper"), {"children": [{"children": [{"name": "茶"}]}]}
    ids = {"id": "7", "query_id": "q", "body_id": "b"}
    run.call(
        "shop.orders.update", {**ids, "name": "名", "note": None, "category": tree, "X-Trace": "t"}
    )
    run.call(
        "shop.get_orders",
        {"tag": ["a", "b"], "ids": [1, 2], "page_size": 5, "where": {"a": 1}, "sort": "x"},
    )
    run.call("shop.replace", {"body": [1, "2"]})
    update, find, replace = server.seen
    assert (update.method, update.target) == ("PATCH", "/orders/7?id=q")
    assert (update.headers["X-Key"], update.headers["X-Trace"]) == ("canary-key", "t")
    assert update.json == {"id": "b", "name": "名", "note": None, "category": tree}, "no default"
    assert find.query == {
        "tag": ["a", "b"],
        "ids": "1,2",
        "page[size]": "5",
        "where[a]": "1",
        "sort": "x",
    }
    assert replace.json == [1, 2]
    for wrong in ({"price": 0}, {"made": "x"}, {"category": {"children": [{"name": {}}]}}):
        outcome = run.call("shop.orders.update", {"id": 7, "name": "名", **wrong})
        assert outcome.reason == "invalid_arguments"


def test_schemas_of_version_3_1(run_import, write, folder):
    fields = {
        "kind": {"const": "a"},
        "size": {"type": ["integer", "null"], "exclusiveMinimum": 0},
        "code": ref("Code") | {"maxLength": 2},
        "pet": {"oneOf": [{"properties": {"a": {}}}, {"properties": {"b": {}}}]},
        "default": {"properties": {"$ref": {"type": "string"}, "nullable": True}},
    }
    document = document_with_body({"properties": fields}, Code={"type": "string", "maxLength": 9})
    assert "webhook paid" in run_import(document | {"webhooks": {"paid": {}}}).output
    write(AGENT)
    project = Project.load(folder)
    valid = {"kind": "a", "size": None, "code": "ab", "pet": {"a": 1}, "default": {"$ref": "x"}}
    assert project.decide("helper", "shop.add", valid).arguments == valid
    assert project.decide("helper", "shop.add", valid).verdict == "allow"
    for wrong in ({"kind": "b"}, {"size": 0}, {"code": "abc"}):
        assert project.decide("helper", "shop.add", wrong).reason == "invalid_arguments"


@pytest.mark.parametrize("width", [1, 9])
def test_references_neither_multiply_nor_nest_without_end(run_import, folder, cli, width):
    schemas = {
        f"S{n}": {"properties": {f"p{k}": ref(f"S{(n + 1) % 150}") for k in range(width)}}
        for n in range(150)
    }
    assert (
        run_import(document_with_body(ref("S0"), **schemas)).exit_code
        == cli("check").exit_code
        == 0
    )
    assert (folder / "tools/shop.yaml").stat().st_size < 200_000


def test_some_operations_can_be_picked(run_import, folder):
    for words, names in [
        (["--tag", "订单"], ["orders.update", "get_orders"]),
        (["--only", "orders.*", "--only", "put /orders"], ["orders.update", "replace"]),
    ]:
        assert json.loads(run_import(SHOP, *words, "--json").stdout)["added"] == names
        (folder / "tools/shop.yaml").unlink()
    assert 'Did you mean "replace"?' in run_import(SHOP, "--only", "replac").output
    assert run_import(SHOP, "--tag", "none").exit_code == 2


def test_names_are_distinct(run_import):
    paths = {
        "/a": {"get": {"operationId": "x y"}, "put": {"operationId": "x_y"}},
        "/a/{b}.json": {"get": {}},
    }
    done = run_import({"paths": paths}, "--url", "https://shop.invalid", "--json")
    assert json.loads(done.stdout)["added"] == ["x_y", "x_y_2", "get_a_b__json"]


def test_a_description_reads_back_as_it_was_written(run_import, folder):
    text = "It's: " + " ".join(f"{'x' * n}\\_y" for n in range(40))
    run_import({"paths": {"/a": {"get": {"summary": text}}}}, "--url", "https://shop.invalid")
    assert declared_tool(folder, "shop")["operations"]["get_a"]["description"] == text


def test_importing_again_keeps_edits(run_import, folder):
    run_import(SHOP)
    path = folder / "tools/shop.yaml"
    reviewed = path.read_text("utf-8").replace("SHOP_TOKEN", "MINE").replace("/{id}", "/{%id}")
    path.write_text(reviewed.replace("action: read", "action: read\n      cost: 2"), "utf-8")
    assert "up to date" in run_import(SHOP).output
    assert "Changed: orders.update." in run_import(SHOP.replace("修改订单", "改单")).output
    assert all(edit in path.read_text("utf-8") for edit in ("MINE", "{%id}", "cost: 2", "改单"))
    turned = run_import(SHOP.replace("    get:\n", "    delete:\n      operationId: get_orders\n"))
    assert turned.exit_code == 2 and "now makes it a DELETE" in turned.output


def test_importing_again_keeps_the_spelling_of_numbers_and_dates(run_import, folder):
    document = document_with_body({"properties": {"a": {"type": "string"}}})
    run_import(document)
    path = folder / "tools/shop.yaml"
    edit = "examples: [{a: [&n 5e-324, *n, +5, 1_0.0, 010, 2027-13-45], b: '7'}]"
    path.write_text(text := f"{path.read_text()}      {edit}\n")
    run_import(document)
    assert path.read_text() == text


def test_a_file_as_windows_saves_it_gives_the_same_tool(run_import, folder):
    path, written = folder / "tools/shop.yaml", set()
    for content in (
        SHOP.encode(),
        SHOP.replace("\n", "\r\n").encode("utf-8-sig"),
        SHOP.encode("utf-16"),
    ):
        run_import(content)
        written.add(path.read_bytes())
        path.unlink()
    assert len(written) == 1


@pytest.mark.parametrize(
    ("scheme", "auth"),
    [
        ({"type": "http", "scheme": "Basic"}, "basic"),
        ({"type": "http", "scheme": "bearer"}, "bearer"),
        ({"type": "oauth2", "flows": {"clientCredentials": {"tokenUrl": "/token"}}}, "oauth"),
        (
            {"type": "oauth2", "flows": {"clientCredentials": {"tokenUrl": "/${env:HOME}"}}},
            "bearer",
        ),
        ({"type": "apiKey", "in": "query", "name": "key"}, None),
    ],
)
def test_authentication_follows_the_document(run_import, folder, scheme, auth):
    done = run_import(document_with_body({}) | {"components": {"securitySchemes": {"it": scheme}}})
    assert declared_tool(folder, "shop")["config"].get("auth", {}).get("type") == auth
    assert ("there is no auth" in done.output) == (auth is None)


@pytest.mark.parametrize(
    ("document", "name", "message"),
    [
        ("title: x", "a.yaml", "not an OpenAPI document"),
        ("", "a.yaml", "not an OpenAPI document"),
        ('{"openapi": ', "a.json", "not JSON"),
        ("openapi: [", "a.yaml", "not YAML"),
        (SHOP.encode("gbk"), "a.yaml", "UTF-8"),
        ('{"openapi": "商店"}'.encode("gbk"), "a.json", "UTF-8"),
        ("[" * 100_000, "a.json", "too deeply"),
        ({"paths": [1]}, "", "does not follow"),
        (document_with_body({}) | {"servers": [{"url": "/v1"}]}, "", "--url"),
        (
            document_with_body({}) | {"servers": [{"url": "https://x.invalid/${env:HOME}"}]},
            "",
            "--url",
        ),
        (document_with_body(ref("A"), A=ref("B"), B=ref("A")), "", "nothing but itself"),
        (document_with_body({"items": {"$ref": "#/gone"}}), "", "not in the document"),
        ('```json\n{"openapi": "3.1.0"}\n```', "a.json", ":1:1: This is a Markdown fence"),
    ],
    ids=range(13),
)
def test_an_unusable_document_is_refused_with_the_cause(
    run_import, folder, document, name, message
):
    done = run_import(document, name=name)
    assert done.exit_code == 2 and message in done.output
    assert list(folder.iterdir()) == []


BASE = {"properties": {"id": {"type": "string", "readOnly": True}, "kind": {"type": "string"}}}
CLOSED = {"properties": {"kind": {"type": "string"}}, "additionalProperties": False}
LINK = {"id": "7", "kind": "a"}


@pytest.mark.parametrize(
    ("schema", "example", "accepted", "refused"),
    [
        ({"allOf": [ref("Base"), {"required": ["id", "kind"]}]}, None, [LINK, {"kind": "a"}], {}),
        (ref("Base") | {"required": ["id"]}, None, [LINK, {}], {"other": 1}),
        (ref("Base") | {"oneOf": [{"required": ["id"]}]}, None, [LINK], {"other": 1}),
        (BASE | {"required": ["id", "kind"]}, None, [{"kind": "a"}], LINK),
        ({"allOf": [ref("Base"), {"required": ["kind"]}]}, None, [{"kind": "a"}], LINK),
        ({"properties": {"id": {"allOf": [{"readOnly": True}]}, "b": {}}}, None, [{}], {"id": 1}),
        (ref("Base"), LINK | {"note": 1}, [LINK, {"note": "any"}], {"other": 1}),
        (BASE | {"required": ["name"]}, None, [{"name": "a"}], {"kind": "a"}),
        (BASE | {"required": ["kind"]}, {"id": "7"}, [{"id": "7"}], {"kind": []}),
        ({"properties": {"a": {"type": "object"}}}, {"a": "b"}, [{"a": "c"}, {"a": {}}], {"a": []}),
        ({"allOf": [CLOSED, {"properties": {"id": {}}}]}, None, [LINK], {"other": 1}),
        ({"oneOf": [CLOSED], "additionalProperties": False}, None, [{"kind": "a"}], LINK),
        (ref("Pet"), None, [{"kind": "Cat", "lives": 9}], {"kind": "Cat", "id": "7"}),
    ],
)
def test_a_body_takes_what_its_document_shows_and_no_more(
    run_import, server, open_gateway, schema, example, accepted, refused
):
    pet = {"properties": {"kind": {}}, "discriminator": {"propertyName": "kind"}}
    cat = {"allOf": [ref("Pet"), {"properties": {"lives": {"type": "integer"}}}]}
    document = document_with_body({"properties": {"it": schema}}, Base=BASE, Pet=pet, Cat=cat)
    content = document["paths"]["/a"]["post"]["requestBody"]["content"]["application/json"]
    content["examples"] = {"first": {"value": example and {"it": example}}}
    run_import(document, "--url", server.url)
    run = open_gateway(AGENT).run("helper")
    outcomes = [run.call("shop.add", {"it": value}) for value in (*accepted, refused)]
    assert [seen.json["it"] for seen in server.seen] == accepted
    assert outcomes[-1].reason == "invalid_arguments"


def test_names_that_differ_only_in_symbols_can_be_told_apart(
    run_import, server, open_gateway, folder
):
    names = ["Due<", "Due>=", "Due", "Due!=", "Due^", "tag[]", "tag"]
    parameters = [{"name": name, "in": "query", "description": "Filter."} for name in names]
    paths = {"/a": {"get": {"operationId": "find", "parameters": parameters}}}
    run_import({"paths": paths}, "--url", server.url)
    shown = declared_tool(folder, "shop")["operations"]["find"]["parameters"]["properties"]
    assert list(shown) == ["Due_lt", "Due_gte", "Due", "Due_not", "query_Due", "tag", "query_tag"]
    assert shown["query_Due"]["description"] == "Sent as `Due^`. Filter."
    assert shown["query_tag"]["description"] == "Sent as `tag`. Filter."
    open_gateway(AGENT).run("helper").call("shop.find", dict(zip(shown, names, strict=True)))
    assert server.seen[0].query == {name: name for name in names}


def test_a_flaw_in_a_schema_costs_only_that_keyword(run_import, server, open_gateway):
    schemas = {
        "a": {"type": "string", "pattern": r"^[\w-\.]+$"},
        "b": {"type": "string", "enum": [1, 2]},
        "c": {"type": "boolean", "enum": ["true"]},
        "d": {"type": "string", "maxLength": "10", "enum": None},
    }
    parameters = [{"name": name, "in": "query", "schema": each} for name, each in schemas.items()]
    paths = {"/{Key+}": {"get": {"operationId": "get", "parameters": parameters}}}
    imported = run_import({"paths": paths}, "--url", server.url)
    assert 'left out the invalid "maxLength"' in imported.output
    run = open_gateway(AGENT).run("helper")
    given = {"Key": "x/y", "a": "a-b.c", "b": "1", "c": True, "d": "text"}
    assert run.call("shop.get", given).status == "done"
    assert server.seen[-1].target == "/x/y?a=a-b.c&b=1&c=true&d=text"
    for wrong in ({"a": "a,b"}, {"b": "3"}, {"c": False}):
        assert run.call("shop.get", given | wrong).reason == "invalid_arguments"


def test_a_path_can_have_a_fragment_or_a_query(run_import, server, open_gateway):
    targets = {
        "/a/{id}#share": "/a/7",
        "/a/{id}?acl&view=full#x": "/a/7?acl=&view=full",
        "/a?key={id}": "/a?key=7",
        "/a/{id}{?page}": "/a/7",
        "/b/{id:[0-9]{1,3}}": "/b/7",
        "c/{id}": "/c/7",
    }
    paths = {path: {"get": {"operationId": f"op{n}"}} for n, path in enumerate(targets)}
    run_import({"paths": paths}, "--url", server.url)
    run = open_gateway(AGENT).run("helper")
    for number, name in enumerate(["id", "id", "key", "id", "id", "id"]):
        run.call(f"shop.op{number}", {name: "7"})
    assert [seen.target for seen in server.seen] == list(targets.values())


def test_an_optional_list_is_joined_as_the_document_says(run_import, server, open_gateway):
    optional = {"anyOf": [{"type": "array", "enum": [1, 2]}, {"type": "null"}]}
    ids = {"name": "ids", "in": "query", "explode": False, "schema": optional}
    item = {"parameters": None, "get": {"operationId": "find", "parameters": [ids]}}
    run_import({"paths": {"/a": item}}, "--url", server.url)
    run = open_gateway(AGENT).run("helper")
    assert run.call("shop.find", {"ids": [3]}).reason == "invalid_arguments"
    run.call("shop.find", {"ids": [1, 2]})
    assert [seen.target for seen in server.seen] == ["/a?ids=1%2C2"]


def test_a_generators_mistake_costs_only_its_field(run_import, server, open_gateway):
    fields = {
        "id": {"anyOf": [{"type": "string", "readOnly": True}, {"type": "null"}]},
        "at": {"$ref": "#/definitions/LocalTime"},
        "count": {"type": "integer", "maximum": "9"},
    }
    document = document_with_body({"$ref": "Order"})
    document["definitions"] = {"Order": {"properties": fields, "required": ["id"]}}
    notes = run_import(document, "--url", server.url).output
    assert 'LocalTime", which is not in the document' in notes and 'invalid "maximum"' in notes
    run = open_gateway(AGENT).run("helper")
    for wrong in ({"id": "1"}, {"count": "x"}):
        assert run.call("shop.add", wrong).reason == "invalid_arguments"
    run.call("shop.add", {"at": "10:00"})
    assert [seen.json for seen in server.seen] == [{"at": "10:00"}]


@pytest.mark.parametrize(("version", "status"), [("3.0.0", "done"), ("3.1.0", "denied")])
def test_constraints_beside_a_reference_count_only_from_3_1(
    run_import, server, open_gateway, version, status
):
    fields = {
        "tax": {**ref("Tax"), "type": "string", "nullable": True},
        "code": {**ref("Code"), "maxLength": 1, "x-nullable": True},
    }
    content = {"application/json": {"schema": {"properties": fields}}}
    paths = {"/": {"post": {"operationId": "add", "requestBody": {"content": content}}}}
    tax = {"type": "object", "properties": {"rate": {"type": "integer"}}}
    document = {"openapi": version, "servers": [{"url": server.url}], "paths": paths}
    document["components"] = {"schemas": {"Tax": tax, "Code": {"type": "string"}}}
    run_import(json.dumps(document))
    run = open_gateway(AGENT).run("helper")
    for given in ({"tax": {"rate": 5}}, {"code": "long"}):
        assert run.call("shop.add", given).status == status
    run.call("shop.add", {"tax": None, "code": None})
    assert server.seen[-1].json == {"tax": None, "code": None}
