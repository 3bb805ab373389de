"""HTTP requests: each value in its own place, and nowhere else."""

from urllib.parse import parse_qs, unquote

import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reachgate import Project, ProjectError
from reachgate.adapters.http import templates
from reachgate.adapters.http.declarations import FORM, Binding
from tests.http.declaring import GET, operation
from tests.http.servers import reply

ID = {"id": "string"}


def test_arguments_without_a_placeholder_go_to_the_query_or_the_body(connect, server):
    more = {"q": "string", "tags": "array", "open": "boolean", "unused": "integer"}
    call = connect(
        {"url": f"{server.url}/v1/"},
        find=operation("/shops/{id}/orders", takes=ID, optional=more),
        add=operation("/shops/{id}/orders", "POST", ID, more),
    )
    arguments = {"id": 7, "q": "并发 a&b=c#d+", "tags": ["x", 2], "open": True}
    assert call("find", **arguments).result == call("add", **arguments).result == {"ok": True}
    found, added = server.seen
    assert found.path == added.target == "/v1/shops/7/orders"
    assert found.query == {"q": "并发 a&b=c#d+", "tags": ["x", "2"], "open": "true"}
    assert added.json == {"q": "并发 a&b=c#d+", "tags": ["x", 2], "open": True}
    assert added.headers["Content-Type"] == "application/json"
    assert len(server.peers) == 1, "one connection serves both"


def test_templates_keep_types_and_leave_out_what_is_absent(connect, server):
    send = operation(
        "/messages",
        "PUT",
        {"text": "string", "to": "array"},
        {"thread": "integer", "trace": "string", "filter": "object"},
        query={"v": 2, "ids": "{to}", "filter": "{filter}"},
        headers={"X-Trace": "{trace}"},
        body={"say": {"text": "Agent: {text}", "in": ["{thread}"]}, "q": "{ me { {{id}} } }"},
        separators={"to": ","},
    )
    call = connect(send=send)
    call("send", text='"}, "admin": {to}', to=["a", "b"], thread=5, trace="追踪", filter={"a": 1})
    call("send", text="", to=[])
    full, bare = server.seen
    assert full.query == {"v": "2", "ids": "a,b", "filter[a]": "1"}
    assert full.headers["X-Trace"].encode("latin-1").decode() == "追踪"
    assert full.json == {
        "say": {"text": 'Agent: "}, "admin": {to}', "in": [5]},
        "q": "{ me { {id} } }",
    }
    assert "X-Trace" not in bare.headers and bare.json["say"] == {"text": "Agent: ", "in": []}
    assert 'cannot hold ","' in call("send", text="", to=["a,b"]).message
    assert "square bracket" in call("send", text="", to=[], filter={"a][b": 1}).message
    assert "must be one line" in call("send", text="", to=[], trace="a\r\nX-Admin: 1").message
    assert len(server.seen) == 2


def test_a_body_can_be_a_form_or_a_text(connect, server):
    call = connect(
        form=operation("/f", "POST", {"name": "string", "lines": "array"}, content_type=FORM),
        text=operation("/t", "POST", {"text": "string"}, body="{text}", content_type="text/plain"),
    )
    call("form", name="张三&x=1", lines=[{"sku": "a"}])
    call("text", text="你好\n")
    form, text = server.seen
    assert parse_qs(form.body.decode()) == {"name": ["张三&x=1"], "lines[0][sku]": ["a"]}
    assert (text.body.decode(), text.headers["Content-Type"]) == ("你好\n", "text/plain")


def test_a_path_takes_ordinary_values_and_cannot_be_climbed(connect, server):
    call = connect(
        one=operation("/a/{id}/z", takes=ID),
        many=operation("/a/{+id}/z", takes=ID),
        encoded=operation("/a/{%id}/z", takes=ID),
    )
    for value in ["订单 7", "a.b", "...", ".env", "v1..v2", "a?b#c", "100%", "a@b:c", "a;b", "%41"]:
        assert call("one", id=value).status == "done"
        assert list(map(unquote, server.seen[-1].target.split("/"))) == ["", "a", value, "z"]
    call("many", id="docs/说明.md")
    call("encoded", id="group/name")
    assert [seen.target for seen in server.seen[-2:]] == [
        "/a/docs/%E8%AF%B4%E6%98%8E.md/z",
        "/a/group%2Fname/z",
    ]
    server.seen.clear()
    for value in ["", ".", "..", "../x", "x/..", "/x", "x/", "x//y", "..\\x", "%2e%2e", "..;x"]:
        for name in ("one", "many", "encoded"):
            assert '"id"' in call(name, id=value).message
    for value in ["7/secrets", "7\\secrets"]:
        assert "cannot hold a slash" in call("one", id=value).message
    assert server.seen == []


@given(st.text("./\\%2eEf5c@:?#;& \t\n一", max_size=8), st.sampled_from(["", "+", "%"]))
def test_no_value_changes_the_host_or_leaves_its_place(value, marker):
    try:
        request = templates.build(Binding(path=f"/a/{{{marker}id}}/z"), {"id": value})
    except templates.Unsendable:
        return
    url = httpx2.URL("http://api.invalid/v1" + request.target)
    assert (url.host, url.query, url.fragment) == ("api.invalid", b"", "")
    assert unquote(url.raw_path.decode()) == f"/v1/a/{value}/z"
    assert not {"", ".", ".."} & set(value.replace("\\", "/").split("/"))


def test_a_call_that_cannot_be_sent_uses_no_limit(connect):
    call = connect(get=operation("/a/{id}", takes=ID, rate_limit="1/hour"))
    assert call("get", id="..").status == "failed"
    assert "too long" in call("get", id="x" * 70_000).message
    assert call("get", id="7").status == "done"


def test_an_operation_can_replace_a_header_of_the_tool_and_an_agent_cannot(connect, server):
    get = operation("/a", takes=ID, headers={"x-tenant": "{id}", "accept": "text/csv"})
    connect({"headers": {"X-Tenant": "ours", "Accept": "*/*"}}, get=get)("get", id="theirs")
    [seen] = server.seen
    assert (seen.headers.get_all("X-Tenant"), seen.headers.get_all("Accept")) == (
        ["ours"],
        ["text/csv"],
    )


def test_no_cookie_passes_from_one_call_to_another(connect, server):
    server.says(reply({}, Set_Cookie="session=of-the-first-call"))
    call = connect(get=GET)
    call("get"), call("get")
    assert "Cookie" not in server.seen[1].headers


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        (operation("/a/{ix}", takes={"idx": "string"}), 'Did you mean "idx"?'),
        (operation("/a/{id}", optional=ID), "require it, or give it a default"),
        (operation("/a", optional=ID, query={"q": "mine {id}"}), "require it"),
        (operation("/a", takes=ID, query={"v": 1}), '"id" would not be sent'),
        (operation("/a", takes=ID, query={"v": "{+id}"}), "is for paths"),
        (operation("/a/{id", takes=ID), "unmatched brace"),
        (operation("{id}/a", takes=ID), "starts with /"),
        (operation("/../a"), "cannot hold"),
        (operation("/a?b=1"), "under query"),
        (operation("/a", "FETCH"), "GET"),
        (operation("/a", takes=ID, headers={"Host": "{id}"}), "is set from the URL"),
        (operation("/a", headers={"X-Key": "${env:KEY}"}), "only be used in the tool's config"),
        (operation("/a", "POST", content_type="text/csv"), "is text"),
        (operation("/a", separators={"tags": ","}), "not among the parameters"),
        (operation("/a", query={"v": 1}, parameters={"additionalProperties": True}), "not be sent"),
        ({"action": "read"}, '"path" is missing'),
        ({"action": "write", "path": "/a"}, '"method" is missing'),
    ],
)
def test_an_operation_that_cannot_work_does_not_load(declare, folder, declared, message):
    declare(get=declared)
    with pytest.raises(ProjectError) as raised:
        Project.load(folder)
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"url": "api.invalid/v1"}, "absolute URL"),
        ({"url": "https://{tenant}.invalid"}, "fixed"),
        ({"url": "https://me:pw@api.invalid"}, "under auth"),
        ({"auth": {"type": "basic", "user": "me"}}, "needs password"),
        ({"auth": {"type": "bearer", "token": "${env:T}", "user": "me"}}, "takes no user"),
    ],
)
def test_a_config_that_cannot_work_does_not_load(declare, folder, config, message):
    declare(config, get=GET)
    with pytest.raises(ProjectError, match=message):
        Project.load(folder)


def test_a_value_inside_xml_is_escaped_and_a_whole_body_is_not():
    def sent(body):
        binding = Binding(method="POST", path="/", content_type="application/xml", body=body)
        return templates.build(binding, {"x": '"/><b>&'}).content

    assert sent("<a>{x}</a>") == b"<a>&quot;/&gt;&lt;b&gt;&amp;</a>"
    assert sent("{x}") == b'"/><b>&'


def test_a_null_that_only_json_could_carry_is_reported(connect, server):
    takes = {"optional": {"a": ["string", "null"], "b": "object"}}
    form = operation("/", "POST", **takes, content_type=FORM)
    call = connect(find=operation(**takes), form=form, put=operation("/", "PUT", **takes))
    given = {"a": None, "b": {"c": None}}
    for name in ("find", "form"):
        assert 'the null for "a" and "b.c"' in call(name, **given).message
    assert (call("put", **given).message, server.seen[-1].json) == ("", given)
