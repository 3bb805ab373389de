"""What is found and what is left alone, with no gateway."""

import base64
import json
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reachgate.policy.declarations.redact import RedactSpec
from reachgate.policy.personal.echoes import HiddenValue
from reachgate.policy.personal.kinds import BUILT_IN_KINDS, TOKEN, token_of
from reachgate.policy.personal.redaction import Redaction
from reachgate.policy.personal.replace import MAX_TOKENS, Replacer
from reachgate.store.engine.keyring import Signer
from tests.personal.corpus import is_right, samples

ID, CARD, IBAN = "11010519491231002X", "4111111111111111", "DE89370400440532013000"


def replacer(style="mask", kinds=BUILT_IN_KINDS, **patterns):
    spec = RedactSpec.model_validate({"kinds": list(kinds), "patterns": patterns, "as": style})
    return Replacer(Redaction.of([spec]), sign=Signer(b"key").digest)


PERSONAL = {
    "phone": [
        *(
            "13800138000",
            "138 0013 8000",
            "138-0013-8000",
            "138.0013.8000",
            "１３８００１３８０００",
        ),
        *("+8613800138000", "+86 138 0013 8000", "0086-138-0013-8000", "(+86)13800138000"),
        *("8613800138000", "%2B86%20138%200013%208000", "138+0013+8000", "138\u200b0013\u200b8000"),
        *("1 3 8 0 0 1 3 8 0 0 0", "010-62345678", "(0755) 8234 5678", "(415) 555-2671"),
        "138_0013_8000",
        *("+44 (0)20 7946 0958", "+1 555 123 4567", "0049 30 901820", "\\uff11" + "3800138000"),
    ],
    "email": [
        *("li.lei+x@example.com", "li%40example.com", "li%2540example.com", "li＠example.com"),
        *("li\\u0040example.com", "li&#64;example.com", "josé@exämple.de", "13800138000@qq.com"),
        "o'brien@mail.example.co.uk",
    ],
    "cn_id": [
        ID,
        ID.lower(),
        "110105 19491231 002X",
        "11010519491231002 X",
        "990105194912310023",
        "１10105１9491231002Ｘ",
    ],
    "card": [CARD, "4111 1111 1111 1111", "3782-822463-10005", "6212 2602 0000 0000 006"],
    "iban": [IBAN, "DE89 3704 0044 0532 0130 00", "gb82west12345698765432"],
    "credential": [
        *("AKIA" + "IOSFODNN7EXAMPLE", "ghp_" + "a1" * 18, "sk-proj-" + "aB3_" * 12),
        "-----BEGIN RSA PRIVATE KEY-----\nProc-Type: 4\nMIIB\n-----END RSA PRIVATE KEY-----",
        "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxMjM0In0." + "s1" * 20,
    ],
}


@pytest.mark.parametrize(("kind", "value"), [(k, v) for k in PERSONAL for v in PERSONAL[k]])
def test_a_value_is_found_however_it_is_typed_and_wherever_it_stands(kind, value):
    for around in ("{}", "请联系{}谢谢", "at 10:30 {}, 2 times.", "a\\n{}\\nb", "?q%3D{}%26b=1"):
        redact = replacer()
        assert (redact(around.format(value)), redact.found) == (around.format("***"), {kind})


@pytest.mark.parametrize(
    "text",
    [
        *("1735689600", "1735689600000", "2027-01-04 13:00:13.800", "202701041230451234"),
        *("13800138000.50", "0.13800138000", "0.4111111111111111", "13 800 138 000", "+4912345.67"),
        *("138.10.138.100", "a13800138000f", "4111111111111112", "110105194912310021"),
        *("110105194913310021", "DE89370400440532013001", "lodash@4.17.21", "icon@2x.png"),
        *("git@github.com:a/b.git", "hotel 2027010412", "phone: 2027-01-04", "价格是1000……好"),
        "SF13800138000",
        "2492 2903 1876 112 3326 4762",
        "sk-learn-is-a-library-that-has-a-very-long-name",
    ],
)
def test_an_ordinary_value_is_left_alone(text):
    assert replacer()(text) == text


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        ({"a": [13800138000, 13800138000.0, 7, True]}, {"a": ["***", "***", 7, True]}),
        ({"13800138000": 1, "13900139000": 2}, {"***": 1, "*** (2)": 2}),
        ({"homePhone": "5552671234", "id": "5552671234"}, {"homePhone": "***", "id": "5552671234"}),
        (
            {"columns": ["tel", "n"], "rows": [["62345678", "62345678"]]},
            {"columns": ["tel", "n"], "rows": [["***", "62345678"]]},
        ),
        ('{"a": 13800138000, "b": "c, 13800138000"}', '{"a": "***", "b": "c, ***"}'),
        ('sent {"a":13800138000} twice', 'sent {"a":"***"} twice'),
        ("13800138000 13900139000/13700137000", "*** ***/***"),
        ("user13800138000 13800138000x 13800138000x12", "user*** ***x ***x12"),
        ("1.13800138000 tel13800138000 13800138000.0", "1.*** tel*** ***"),
        ("身份证号：110105194912310021", "身份证号：***"),
        ("138 0013 8000 139 0013 9000 415 555 2671", "*** *** ***"),
        (f"{CARD} 12/27", "*** 12/27"),
        ("…38000 and 138 0013…", "…*** and ***…"),
        ("to li@exam…", "to ***…"),
        ("a 1380\n[… 9 bytes left out …]\n38000 b", "a ***\n[… 9 bytes left out …]\n*** b"),
    ],
)
def test_each_shape_of_data_keeps_its_form(value, shown):
    assert replacer()(value) == shown


SECRET = "wJalrXUtnFEMI/K7MDENG" + "/bPxRfiCYq8Zk3mN7pR"


@pytest.mark.parametrize(
    ("around", "value"),
    [
        *((text, SECRET) for text in ("aws_secret_access_key={}", "AccessKeySecret={}&Action=a")),
        *((text, SECRET) for text in ("SecretKey: {}", "X-Api-Key: {}", "AccountKey={};Suffix=a")),
        *((text, "two words") for text in ('{{"client_secret": "{}"}}', "db_password = '{}'")),
        *(
            (text, "Ab&c1,2!")
            for text in ("密码：{}，请保管", "密码是{}", "The password is {} now")
        ),
        *((text, "S3cr@t" + "Pw9") for text in ("mysql://root:{}@10.0.0.5/a", "redis://:{}@db:1")),
        *((text, "9f8e7d6c" * 4) for text in ("Authorization: Bearer {}", "-H 'bearer {}'")),
        ("authorization: Basic {}", "dXNlcjpwYXNz"),
        ('"{{\\"password\\": \\"{}\\"}}"', "hunter2"),
        ("password={} user=li", "letmein"),
        ("初始密码{}请修改", "123456"),
        *((text, "13912345678") for text in ("加V{}", "+V{}", "QQ{}", "订单 {} 是他的手机")),
        *((text, "13912345678") for text in ("订单号202612300001 {}", "order {}", "{}元先生")),
        *((text, "13912345678") for text in ("手机号/订单号：{}", "order_id=7 {}", "TEL-{}")),
        *((text, "13912345678") for text in ("手机{}元", "120.{}", "123456 {}*", "1:00 +0800 {}")),
        *(("固话：{}", "01062345678"), ("联系方式：{}", "01062345678"), ("电话 {}", "20261230")),
        *(("{}", value) for value in ("013912345678", "0139 1234 5678", "li@163。com")),
        *(("{}", value) for value in ("li @ 163.com", "li@ qq。com。cn", ID[:-1] + "×")),
        *(("身份证 {}", ID[:-1] + "*"), ("{}。Thanks", "li@163.com"), ("订单号{}", ID)),
        *(("卡号{}", "6222021001123456780"), ("卡号：{}", "6222 0210 0112 3456 780")),
        *(("card_no={}", "1111111111111112"), ("卡号 {} 123", "4111 1111 1111 1111")),
        ("订单号 {}", "4111 1111 1111 1111"),
        *((text, "07911 123456") for text in ("call me on {}", "Mob: {}", "my cell is {}")),
        *(
            (text, "2125550187")
            for text in ("phone2={}", "Phone (work): {}", "Contact number - {}")
        ),
        *((text, "2125550187") for text in ("Key (phone)=({}) exists", "Tel: {0} / {0}")),
        *((text, "2125550187") for text in ("Report,\nname,tel\nli,{}", "So, see\nn,tel\n1,{}")),
        ("Tel: {}", "0049 7531/123456"),
        ("银行账号：{}", "6222021001123456780"),
        *((text, "13912345678") for text in ("account={}", "查询余额：{}", "1024.{}.wav")),
        *((text, "Xk29!pq") for text in ("<db.password>{}</db.password>", "--db-password {} -v")),
        *(("--password '{}'", "two words"), ("<Secret><![CDATA[{}]]></Secret>", "abcd")),
        ('name,phone,n\r\n"Li, Lei",{0},5552671\r\nAl,"{0}",1\r\n\r\na,5552671,b', "2125550187"),
        ("| Tel | n |\n|---|---|\n| {} | 5552671 |", "020 7946 0958"),
        (" id | password\n----+---------\n  1 | {}\n(1 row)", "Xk29!pq"),
        ("Export:\n姓名\t身份证号\n李\t{}", "110105194912310021"),
        ('{{"csv": "id;fax;n\\n1;{};2"}}', "62345678"),
    ],
)
def test_a_value_is_found_by_what_stands_beside_it(around, value):
    assert replacer()(around.format(value)) == around.format("***")


@pytest.mark.parametrize(
    "value",
    [
        *("订单号6212345678901232", '{"order_id": "6212345678901232"}', "订单号：13912345678"),
        *({"orderNo": 6212345678901232}, "ORD-13912345678", "13912345678元", "took 13912345678 ns"),
        *("手机 20261230 下单", "经度116.13912345678", {"lat": 39.13912345678}),
        *("116.13912345678,39.9", "13:45:12 +0800 200 1391", "card 20261230134513"),
        *(
            "password = input()",
            "password: str",
            '{"password": null}',
            "密码：错误",
            "PWD=/home/li",
        ),
        *("Wrong password: please try again", "The password is wrong.", "password=${DB_PASSWORD}"),
        *(
            "max_tokens=4096",
            "the bearer of bad news",
            "http://host:8080/a@b",
            "find us @ shop.com",
        ),
        *('[{"a": "密码："}, {"a": 1}]', 'input("Password: ").strip()'),
        *({"amount": 13912345678, "sizeBytes": 17179869184.0}, '{"total": 15000000000}'),
        *("size=17179869184", 12345.13912345678, "mean 123456.13912345678, n 7"),
        *("Use the --password option.", "  --password TEXT  Yours", "--password $DB_PASSWORD"),
        *(
            "mysql://li:<password>@db",
            "f(user, password\n  host, port)",
            "输入账号，密码\n然后，点击登录",
        ),
        *("| user | password |\n|------|----------|\n| li | null |", "phone_calls,n\n12345678,1"),
        *(
            "column,type\npassword,text\nemail,text",
            "| Key | Use |\n|--|--|\n| secret | a |\n| host | b |",
        ),
        *({"name": "Mobile", "value": 12345678}, {"mobile": 1234567.89}, "--secret id=npm,src=a"),
        {"password_policy": "strong", "next_page_token": "abcd1234"},
    ],
)
def test_a_value_that_is_plainly_something_else_is_left_alone(value):
    assert replacer()(value) == value


def test_a_key_speaks_only_for_its_own_value():
    given = {"SecretAccessKey": SECRET, "Authorization": "Bearer abcd", "password": 1234}
    assert replacer()(given) == {**dict.fromkeys(given, "***"), "Authorization": "Bearer ***"}
    order = {"order_id": "13912345678 is her number", "order_no": {"to": "13912345678"}}
    assert replacer()(order) == {"order_id": "*** is her number", "order_no": {"to": "***"}}


def test_a_key_that_says_nothing_takes_the_name_around_it_or_beside_it():
    def given(value):
        return {
            "phones": [{"type": "home", "number": value, "calls": 12345678}],
            "env": [{"Name": "DB_PASSWORD", "Value": value}, {"Name": "N", "Value": "12345678"}],
        }

    assert replacer()(given("2125550187")) == given("***")


def test_a_field_is_exempt_only_if_every_setting_for_its_kind_says_so():
    def of(**written):
        return Redaction.of([RedactSpec.model_validate(written)])

    lenient, strict = of(kinds=["phone", "card"], **{"except": "sku"}), of(kinds="card")
    given = [{"sku": ["13800138000", CARD], "to": "13800138000"}, '{"sku": "13800138000"}']
    assert Replacer(lenient)(given) == [{**given[0], "to": "***"}, given[1]]
    for both in lenient | strict, strict | lenient, lenient.refined_by(strict):
        assert Replacer(both)(given)[0]["sku"] == ["13800138000", "***"]
    assert Replacer(strict.refined_by(lenient))(given)[0]["sku"] == given[0]["sku"]


def test_base64_text_is_redacted_and_a_picture_is_left_whole():
    text, picture = (base64.b64encode(raw).decode() for raw in (b"13800138000", b"\xff" * 99))
    blocks = [{"blob": text}, {"mimeType": "image/png", "data": picture}]
    blocks.append({"content_type": "image/png", "base64": picture})
    assert replacer(word="/{8}")(blocks) == [{"blob": "Kioq"}, *blocks[1:]]


def test_only_the_named_kinds_are_hidden():
    assert replacer(kinds=["email"])("li@example.com 13800138000") == "*** 13800138000"


def test_a_partial_mask_shows_little():
    text = f"+86 138 0013 8000, li@example.com, {ID}, {CARD}, {IBAN}, EMP-1"
    assert replacer("partial", staff=r"EMP-\d+")(text) == (
        "138****8000, l***@example.com, ****002X, ****1111, DE****3000, ***"
    )


def test_a_labelled_number_that_is_printed_as_a_float_keeps_its_digits():
    assert replacer("partial")("name,phone\nli,2125550187.0") == "name,phone\nli,****0187"


def test_a_users_pattern_reads_folded_text_and_can_keep_its_label():
    redact = replacer(kinds=[], staff=r"工号：(?P<value>\d+)", case=r"C-\d{3}")
    assert redact("工号：１２ 工号：12 Ｃ－１２３") == "工号：*** 工号：*** ***"


def test_spellings_share_a_token_which_later_passes_leave_alone():
    redact = replacer("token", word="[a-z]{16}")
    shown = redact(["at +86 138-0013-8000", 13800138000, "13900139000"])

    assert shown[0] == f"at {shown[1]}" != f"at {shown[2]}"
    assert redact.tokens[shown[1]].value == ("13800138000", "+8613800138000")
    assert redact(shown) == shown


def test_values_past_the_limit_get_masks():
    shown = replacer("token", kinds=["phone"])([13800000000 + n for n in range(MAX_TOKENS + 1)])
    assert TOKEN.fullmatch(shown[-2]) and shown[-1] == "***"


@pytest.mark.parametrize(
    "echo", ["07400123456", "447400123456", "+44 (0) 7400-123456", "%2B447400123456", 7400123456]
)
def test_a_revealed_value_is_found_in_other_spellings(echo):
    token = token_of("phone", "0" * 16)
    redact = Replacer(Redaction(), {token: HiddenValue("+44 7400 123456", "+447400123456")})
    assert redact([echo, "07400123457"]) == [token, "07400123457"]


PIECES = [
    "13800138000",
    CARD,
    "li@example.com",
    " ",
    "-",
    "%20",
    "\\n",
    "\u200b",
    "１",
    '"',
    "…",
    "x",
]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_json_text_stays_json(text):
    written = json.dumps({"a": [text, 13800138000], "b": json.dumps(text)}, ensure_ascii=False)
    assert json.loads(replacer("token")(written)).keys() == {"a", "b"}


@pytest.mark.parametrize("part", ["development", "held out"])
def test_the_corpus_meets_the_aim(part):
    redact, total, right = replacer(), Counter(), Counter()
    for sample in samples(part, 40):
        total[bool(sample.kind)] += 1
        right[bool(sample.kind)] += is_right(sample, [f[:2] for f, _ in redact.finds(sample.text)])
    assert right[True] / total[True] >= 0.98 and right[False] / total[False] > 0.99
