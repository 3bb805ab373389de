"""Risk profiles. The operations here are made up, and their expected values are model-labelled."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reachgate import Project, ProjectError
from reachgate.policy.declarations.tools import OperationSpec, ToolSpec
from reachgate.policy.guard.risk import vocabulary
from reachgate.policy.guard.risk.chinese import CHINESE
from reachgate.policy.guard.risk.profile import ANY_TEXT, WHOLE_RESULT, Risk
from reachgate.policy.operations import Operation

TEXT = {"type": "string"}


def profile(name, arguments="", description="", *, adapter="python", action="write", **keys):
    """`arguments` is their names, or their schemas."""
    if isinstance(arguments, str):
        arguments = dict.fromkeys(arguments.split(), TEXT)
    parameters = {"properties": arguments, "required": list(arguments)}
    spec = OperationSpec(action=action, description=description, parameters=parameters, **keys)
    return Operation(ToolSpec(name="acme", owner="alice", adapter=adapter), name, spec).risk


def summary(found):
    return " ".join(sorted(found.risks)) or ("ordinary" if found.writes else "read")


def rows(table):
    return [[cell.strip() for cell in line.split("|")] for line in table.strip().splitlines()]


# Name | arguments | description | risks | destinations
OPERATIONS = """
    list_parcels | | | read |
    parcelsList | | | read |
    orders.search | query | | read |
    get-refund-status | order_id | | read |
    get_deleted_posts | | | read |
    list_scheduled_payouts | to from | | read |
    order_history | | Returns the past orders. | read |
    account_balance | account | | read |
    lookup_owner | email | | read |
    perform_search | query | | read |
    run_report | name | Get the figures of a report. | read |
    getuserinfo | user | | read |
    wibble | | Shop: Retrieve a wibble. | read |
    查询订单 | 订单号 | | read |
    用户列表 | | | read |
    获取已删除的邮件 | | | read |
    route_plan | origin | 根据起点和终点查询路线 | read |
    list_orders_and_refund_status | | | read |
    read_page | url | | fetches | url
    browser_navigate | targetUrl | | fetches | targetUrl
    open_link | link | | fetches | link
    ping | host | | fetches | host
    抓取网页 | 网址 | | fetches | 网址
    http_request | url method body | | fetches sends | url
    create_note | title body | | ordinary |
    notes.append | note_id text | | ordinary |
    write_file | path content | Create a file, or overwrite it. | ordinary |
    mark_as_read | message_id | | ordinary |
    create_draft | to subject body | | ordinary | to
    get_or_create_label | name | | ordinary |
    新建笔记 | 标题 内容 | | ordinary |
    send_letter | sender to cc subject | | sends | to cc
    send_draft | draft_id | | sends |
    sendmail | rcpt_email | | sends | rcpt_email
    chat.postMessage | channel text | | sends | channel
    issues_create | repo title | | sends | repo
    add_event | title attendees | | sends | attendees
    create_webhook | callback_url | | fetches sends | callback_url
    get_digest | email | Build the digest and send it to an address. | sends | email
    发送邮件 | 收件人 正文 | | sends | 收件人
    xiaoxi | touser | 给员工推送一条消息 | sends | touser
    wire_funds | from_account to_account amount | | spends | to_account
    place_order | sku quantity | | spends |
    execute_trade | symbol | | spends |
    add_to_cart | product_id | | spends |
    book_table | venue date | | spends |
    update_standing_payment | id payee amount | | spends | payee
    settle | iban amount | | spends | iban
    转账 | 收款人 金额 | | spends | 收款人
    订单退款 | 订单号 | | spends |
    delete_photo | id | | destroys |
    photos_batchDelete | ids | | destroys |
    order_cancel | id | | destroys |
    list_remove_item | id | | destroys |
    find_and_delete | query | | destroys |
    文件删除 | 路径 | | destroys |
    change_password | new_password | | access |
    add_ssh_key | key | | access |
    teams.members.add | team username | | access | team username
    update_user_details | email | | access | email
    remove_collaborator | login | | access destroys | login
    share_folder | folder_id email | | access sends | email
    修改密码 | 新密码 | | access |
    run_shell | command | | runs |
    query | sql | | runs |
    evaluate | script | | runs |
    执行命令 | 命令 | | runs |
    list_staff_leave | | | read |
    get_changes | | Order history, with create and update times. | read |
    convert_units | value | | read |
    find_replace | path old new | | unknown |
    convert_lead | id | | unknown |
    check_in | flight | | unknown |
    export_contacts | recipient | | sends | recipient
    chongpai | | 重排数据并获取结果 | unknown |
    manage_photo | id | Create, update or delete a photo. | destroys |
    update_template | reply_to to_format | | ordinary | reply_to
    is_open | shop | | read |
    stock_price | symbol | | read |
    run_sql | sql | Run a read-only query. | read |
    run_tool | command | Run a read-only command. | runs |
    freeze_sheet | id | Make a sheet read-only. | unknown |
    transfer_points | user | Returns the new balance. | spends | user
    return_goods | id | Return an item to its seller. | unknown |
    refill_balance | amount | | unknown |
    shuffle_list | id | Shuffles the list. | unknown |
    post_draft | draft_id | | sends |
    update_email | new_email | | access | new_email
    share_chart | chart_id clinic_id | | access sends | clinic_id
    python_repl | code | | runs |
    visit | address | | fetches | address
    dns_lookup | domain | | fetches | domain
    take_screenshot | | Take a screenshot. | read |
    make_list | title | | ordinary |
    execute_query | query | | runs |
    Edit | file_path | Change a part of a file. | ordinary |
    frobnicate | level | | unknown |
    unlatch_door | door | | unknown |
    set_thermostat | degrees | | unknown |
    return_parcel | id | | unknown |
"""


@pytest.mark.parametrize(("name", "arguments", "text", "risks", "destinations"), rows(OPERATIONS))
def test_an_imported_function_is_classified(name, arguments, text, risks, destinations):
    found = profile(name, arguments, text)
    assert (summary(found), list(found.destinations)) == (risks, destinations.split())
    assert found.writes == (risks not in ("read", "fetches"))
    assert found.risks <= {reason.finding for reason in found.reasons}


@pytest.mark.parametrize(
    ("method", "path", "name", "risks"),
    rows("""
        GET | /orders/{id} | get_orders_id | read
        GET | /transfer | transfer | read
        GET | /user/deleteAvatar | get_user_deleteAvatar | destroys
        POST | /orders/search | post_orders_search | read
        POST | /user/getList | getListUsingPOST | read
        POST | /orders | post_orders | spends
        POST | /reports | post_reports | unknown
        POST | /notes | postNotes | ordinary
        POST | /teams/{id}/members | op7 | access
        PUT | /search | search | unknown
        DELETE | /things/{id} | getRidOfThing | destroys
    """),
)
def test_an_http_method_and_path_count(method, path, name, risks):
    action = "read" if method == "GET" else "write"
    assert summary(profile(name, adapter="http", action=action, method=method, path=path)) == risks


def mcp(name, description="", **hints):
    action = "read" if hints.get("readOnlyHint") else "write"
    definition = {"annotations": hints}
    return profile(name, "id", description, adapter="mcp", action=action, definition=definition)


def test_an_annotation_raises_a_risk():
    assert mcp("get_next", readOnlyHint=False).writes
    assert summary(mcp("update_note", destructiveHint=True)) == "destroys"
    assert summary(mcp("frobnicate", destructiveHint=True)) == "destroys unknown"


@pytest.mark.parametrize(("name", "description"), [row[0:3:2] for row in rows(OPERATIONS)])
@pytest.mark.parametrize(
    "hints",
    [
        {"readOnlyHint": True},
        {"readOnlyHint": False},
        {"destructiveHint": False, "openWorldHint": False},
        {"destructiveHint": True},
    ],
    ids=str,
)
def test_an_annotation_never_lowers_a_profile(name, description, hints):
    assert list(mcp(name, description, **hints).lost_from(mcp(name, description))) == []


def test_annotations_that_are_all_defaults_say_nothing():
    unset = {"readOnlyHint": False, "destructiveHint": True, "idempotentHint": False}
    assert summary(mcp("get_photo", **unset, openWorldHint=True)) == "read"


def test_the_owners_action_counts_only_where_the_name_does_not_contradict_it():
    assert summary(profile("frobnicate", action="read")) == "read"
    assert summary(profile("order_status", action="read")) == "read"
    assert summary(profile("delete_order", action="read")) == "destroys"
    assert summary(profile("post_message", action="read")) == "sends"


def test_nested_arguments_formats_and_descriptions_count():
    person = {"properties": {"address": TEXT, "vip": {"type": "boolean"}}}
    envelope = {"properties": {"toRecipients": {"type": "array", "items": person}}}
    arguments = {
        "envelope": envelope,
        "who": {**TEXT, "format": "email"},
        "a": {**TEXT, "description": "The URL of the picture."},
        "b": {**TEXT, "description": "收件人的名字"},
        "to": {**TEXT, "format": "date"},
    }
    found = profile("frobnicate", arguments).destinations
    assert set(found) == {"envelope.toRecipients[].address", "who", "a", "b"}


def test_the_choices_of_an_action_argument_count():
    assert summary(profile("list_photos", {"action": {"enum": ["list", "purge"]}})) == "destroys"
    assert summary(profile("list_photos", {"action": {"enum": ["list", "count"]}})) == "read"


def test_targets_name_what_is_acted_on():
    assert profile("delete_photo", "albumId photo reason").targets == ("albumId", "photo")
    assert profile("reserve_stay", "inn start_day").targets == ("inn",)
    assert profile("edit_cell", "path new_source").targets == ("path",)
    assert profile("get_profile", "user_id").targets == ("user_id",)


@pytest.mark.parametrize(
    ("name", "arguments", "untrusted"),
    [
        ("get_current_time", "timezone", ()),
        ("add", {"a": {"type": "number"}, "b": {"type": "number"}}, ()),
        ("get_time_entries", "", (ANY_TEXT,)),
        ("search_files", "query", (ANY_TEXT,)),
        ("get_file_info", "path", (ANY_TEXT,)),
        ("read_file", "path", (WHOLE_RESULT,)),
        ("读取文件", "路径", (WHOLE_RESULT,)),
        ("fetch", "url", (WHOLE_RESULT,)),
        ("run_shell", "command", (WHOLE_RESULT,)),
    ],
)
def test_what_an_outsider_can_write_in_a_result(name, arguments, untrusted):
    assert profile(name, arguments).untrusted == untrusted


def test_a_schema_that_refers_to_itself_is_read_to_a_depth():
    node = {"properties": {"email": TEXT} | {name: {"$ref": "#"} for name in "abcdefgh"}}
    found = profile("send_tree", node["properties"]).destinations
    assert {"email", "a.email"} <= set(found)
    assert len(found) < 1000


WORDS = st.lists(st.sampled_from(sorted({*vocabulary.KNOWN, *CHINESE, "", "x"})), max_size=5)


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(WORDS, WORDS, WORDS, st.sampled_from(["python", "http", "mcp"]))
def test_any_words_give_a_consistent_profile(name, arguments, description, adapter):
    found = profile("_".join(name), " ".join(arguments), " ".join(description), adapter=adapter)
    assert found.writes or found.risks <= {Risk.FETCHES}
    assert {*found.destinations, *found.targets} <= set(arguments)


def test_the_built_in_adapters_are_classified(write, folder):
    write("", "data/a.txt")
    write("""
        tool: {name: files, owner: a, adapter: files, root: data}
        ---
        tool: {name: sh, owner: a, adapter: command, root: data}
        ---
        tool: {name: hub, owner: a, adapter: github, config: {token: "${env:TOKEN}"}}
        ---
        tool:
          name: db
          owner: a
          adapter: sql
          config: {url: "sqlite:///shop.db"}
          operations:
            refund_totals: {sql: "SELECT total FROM refunds"}
            tidy: {sql: "DELETE FROM refunds WHERE id = :id"}
    """)
    operations = Project.load(folder).policy.registry.operations
    found = {name: summary(operation.risk) for name, operation in operations.items()}
    assert {name: risks for name, risks in found.items() if risks != "read"} == {
        "files.write": "ordinary",
        "files.move": "ordinary",
        "files.delete": "destroys",
        "sh.exec": "runs",
        "hub.create_comment": "sends",
        "hub.create_issue": "sends",
        "hub.assign_issue": "sends",
        "hub.close_issue": "unknown",
        "db.execute": "runs",
        "db.tidy": "destroys",
    }


def mail(risk="", description="Send a letter."):
    return f"""
        tool:
          name: mail
          owner: alice
          adapter: python
          operations:
            courier:
              action: write
              description: {description}
              parameters: {{properties: {{to: {{type: string}}, box: {{type: string}}}}}}
              {risk and "risk: " + risk}
    """


@pytest.mark.parametrize(
    ("risk", "expected"),
    [
        ({"risks": []}, (True, set(), ("to",), ("id",), (ANY_TEXT,))),
        ({"writes": False}, (False, set(), (), ("id",), (ANY_TEXT,))),
        ({"risks": "Spends"}, (True, {"spends"}, ("to",), ("id",), (ANY_TEXT,))),
        ({"destinations": "id"}, (True, {"sends"}, ("id",), (), (ANY_TEXT,))),
        ({"targets": [], "untrusted": "a[].b"}, (True, {"sends"}, ("to",), (), ("a[].b",))),
        ({"untrusted": []}, (True, {"sends"}, ("to",), ("id",), ())),
    ],
)
def test_each_part_can_be_declared(risk, expected):
    found = profile("send", "to id", risk=risk)
    assert (
        found.writes,
        found.risks,
        found.destinations,
        found.targets,
        found.untrusted,
    ) == expected


def test_a_declared_risk_makes_a_read_a_write():
    assert profile("get_next", risk={"risks": "destroys"}).writes
    assert summary(profile("get_next", risk={"writes": True})) == "unknown"


@pytest.mark.parametrize(
    ("risk", "message"),
    [
        ("{destinations: too}", 'has no argument "too"'),
        ("{targets: [box, to.id]}", 'has no argument "to.id"'),
        ("{risks: send}", "sends"),
        ("{destination: to}", "destinations"),
        ("{writes: false, risks: spends}", "is a risk of a write"),
        ("{untrusted: none}", r"or \[\] for none"),
        ("{untrusted: [all, body]}", "stand alone"),
    ],
)
def test_a_wrong_declaration_fails_to_load(write, folder, risk, message):
    write(mail(risk))
    with pytest.raises(ProjectError, match=message):
        Project.load(folder)


def test_a_stored_revision_has_the_same_profile(write, folder):
    write(mail("{targets: box}"))
    loaded = Project.load(folder)
    stored = Project.from_snapshot(folder / "gone", loaded.snapshot)
    first, second = (p.policy.registry.operations["mail.courier"].risk for p in (loaded, stored))
    assert first == second
    assert first.targets == ("box",)


@pytest.mark.parametrize(
    ("lowered", "lost"),
    [
        (mail("{risks: []}"), "risks: sends"),
        (mail("{destinations: []}"), "destinations: to"),
        (mail("{untrusted: subject}"), "untrusted: free_text"),
        (mail(description="Get a letter."), "writes: true"),
        (mail().replace("to:", "label:"), "destinations: to"),
        (mail("{destinations: to}"), "destinations: any address"),
    ],
    ids=["risk", "destination", "result", "description", "schema", "fixed destinations"],
)
def test_lowering_a_profile_widens_reach(write, cli, folder, lowered, lost):
    write(mail(), "../high/reachgate.yaml")
    write(lowered, "../low/reachgate.yaml")
    high, low = folder.parent / "high", folder.parent / "low"
    text = cli("diff", high, low).stdout
    assert "Needs alice" in text
    assert f"no longer has {lost} in its risk profile" in text
    assert f"now has {lost} in" in cli("diff", low, high).stdout.partition("Narrows:")[2]


def test_importing_again_keeps_the_declared_risk(write, cli, folder):
    def import_with(summary):
        post = {"operationId": "frobnicate", "summary": summary, "responses": {}}
        paths = {"openapi": "3.0.0", "info": {}, "paths": {"/f": {"post": post}}}
        document = write(json.dumps(paths), "../api.json")
        cli("import", "openapi", "api", document, "--owner", "a", "--url", "http://127.0.0.1:9")

    import_with("First")
    file = folder / "tools/api.yaml"
    file.write_text(file.read_text() + "      risk: {risks: spends}\n")
    import_with("Second")
    operation = Project.load(folder).policy.registry.operations["api.frobnicate"]
    assert operation.description.startswith("Second")
    assert operation.risk.risks == {"spends"}


def test_the_command_shows_profiles_with_reasons(write, cli):
    write(mail("{targets: box}"))
    lines = [" ".join(line.split()) for line in cli("risks", "mail").stdout.splitlines()]
    assert lines[0] == "mail.courier: write (sends)"
    assert {"destinations to", "targets box (declared: risk:)"} <= set(lines)
    (shown,) = json.loads(cli("risks", "mail.*", "--json").stdout)
    assert (shown["operation"], shown["risks"]) == ("mail.courier", ["sends"])
    assert {"finding": "sends", "source": "argument", "text": "to"} in shown["reasons"]
    missing = cli("risks", "mail.courer")
    assert missing.exit_code == 2
    assert "mail.courier" in missing.stderr


def test_init_writes_a_guarded_agent(cli, folder):
    cli("init")
    assert Project.load(folder).policy.agents["helper"].spec.guard is True
