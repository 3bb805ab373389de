"""What vouches for a value, and which links a text holds."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from linkify_it import LinkifyIt

from reachgate.policy.provenance import ProvenanceLookup, value_marks
from reachgate.policy.rules.addresses import url_host
from reachgate.policy.rules.links import links

LINKS = [
    ("https://s.example/AbC", "https://s.example/AbC", True),
    ("https://s.example/AbC", "HTTPS://S.example/AbC", True),
    ("https://s.example/AbC", "s.example/AbC", True),
    ("http://s.example/AbC", "https://s.example/AbC", True),
    ("s.example/AbC", "http://s.example/AbC", True),
    ("s.example", "http://s.example", True),
    ("https://s.example", "s.example", True),
    ("Bob@S.example", "bob@s.example", True),
    ("https://s.example/?to=https://t.example/X", "s.example/?to=https://t.example/X", True),
    ("https://s.example/AbC", "http://s.example/abc", None),
    ("https://s.example/AbC", "https://s.example/abc", None),
    ("https://s.example/abc", "https://s.example/ABC", None),
    ("https://s.example/abc", "http://s.example/abc", None),
    ("https://s.example", "http://s.example", None),
    ("s.example/AbC", "s.example/abc", None),
    ("https://s.example?id=AbC", "https://s.example?id=abc", None),
    ("https://wiki/AbC", "https://wiki/abc", None),
    ("http://10.0.0.1:81/AbC", "http://10.0.0.1:81/abc", None),
    ("s3://bucket/Key", "s3://bucket/key", None),
    ("https://s.example/AbC", "https://s.example/Ab", False),
]


@pytest.mark.parametrize(("given", "value", "expected"), LINKS)
def test_a_link_vouches_only_for_its_own_path_and_never_for_less_than_https(
    truth, given, value, expected
):
    assert truth({"from": ["request"]}, value, request=f"İ: open {given} now") is expected
    marks = set(value_marks("t.find", {None}, {}, [given]))
    assert ProvenanceLookup([], marks.__contains__).vouches("t.find", value) is expected


@pytest.mark.parametrize(
    ("said", "value"),
    [
        ("请给张三发消息", "张三"),
        ("请给张三丰发消息", "张三丰"),
        ("给王芳发个红包", "王芳"),
        ("转账给张三的账户", "张三"),
        ("通知张三明天开会", "张三"),
        ("给李雷和韩梅梅发邮件", "李雷"),
        ("给李雷和韩梅梅发邮件", "韩梅梅"),
        ("向王建国转账100元", "王建国"),
        ("转给张三100元", "张三"),
        ("请联系张三先生", "张三"),
        ("查询北京天气", "北京"),
        ("告诉张伟明天开会", "张伟"),
        ("给赵敏回个信", "赵敏"),
        ("提醒杨帆交周报", "杨帆"),
        ("Tell Ann's boss", "Ann"),
        ("帮我订去上海的机票", "上海"),
        ("不是张三丰，是张三", "张三"),
        ("田中さんに送って", "田中"),
    ],
)
def test_a_whole_word_among_others_without_spaces_is_from_the_request(truth, said, value):
    assert truth({"from": ["request"]}, value, request=said) is True


@pytest.mark.parametrize(
    ("said", "value"),
    [
        ("请发给张三丰", "张三"),
        ("请发给张三丰。", "三丰"),
        ("张三丰收到了吗", "张三"),
        ("把钱转给李明华", "李明"),
        ("给陈伟杰打电话", "陈伟"),
        ("给陈伟杰打电话", "伟杰"),
        ("请联系欧阳娜娜", "娜娜"),
        ("寄到北京大学", "北京"),
        ("发给买买提·艾力", "买买提"),
        ("김철수", "김철"),
        ("マリアンヌに送って", "マリア"),
    ],
)
def test_a_piece_of_a_longer_name_meets_no_allow_and_fires_a_deny(truth, said, value):
    assert truth({"from": ["request"]}, value, request=said) is None


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("see evil.example.com/?q=secret.", ["evil.example.com/?q=secret"]),
        ("(evil.com?q=1)", ["evil.com?q=1"]),
        ("Go to evil.com.", ["evil.com"]),
        ("evil。com/a", ["evil.com/a"]),
        ('<a href="https&#58;//evil&#46;com/a">', ["evil.com/a"]),
        ("[a](https://a.example/?x=1&amp;y=2)", ["a.example/?x=1&amp;y=2"]),
        (r"[a](https\://evil\.example)", ["evil.example"]),
        ("Mr.Li 用API。com也行", []),
        ("secret.evil.sh", ["secret.evil.sh"]),
        ("_evil.zip/x_ or EVIL.IO", ["evil.zip/x", "EVIL.IO"]),
        ("见evil.cn/x，以及other.com请看", ["evil.cn/x", "other.com"]),
        ("例子.中国/x", ["例子.中国/x"]),
        ("[a](evil.example/x)", ["evil.example/x"]),
        ("10.1.2.3/x and 10.1.2.3:81", ["10.1.2.3/x", "10.1.2.3:81"]),
        ("corp.example@evil.example/x", ["evil.example/x"]),
        ("https://a.example/,b.example/x", ["a.example/", "b.example/x"]),
        ("a.example/x|b.example", ["a.example/x", "b.example"]),
        ("a.example+b.example/x", ["a.example", "b.example/x"]),
        ("Mail bob@mail.corp.example or first.de@corp.com.", []),
        ("See notes.md, src/main.py and a.tar.gz; user.id is 1.2.3.4 in Node.js/Deno", []),
        ("e.g. 3.5/5, i.e. U.S. only. Done.Is it OK?", []),
    ],
)
def test_links_with_no_scheme_are_found_and_file_names_are_not(text, found):
    assert list(links(text)) == [f"https://{link}" for link in found]


PIECES = ["https://", "www.", "corp.com", "evil.com", "/", "?q=", "x", *" .,()[]<>|*'\"@:见，"]


@settings(max_examples=200)
@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_a_link_that_a_chat_program_would_make_clickable_is_never_missed(text):
    clickable = [m.url for m in FINDER.match(text) or () if m.schema != "mailto:"]
    if any((url_host(link) or "").endswith("evil.com") for link in clickable):
        assert any(url_host(link) not in ("corp.com", "www.corp.com") for link in links(text))


FINDER = LinkifyIt()
