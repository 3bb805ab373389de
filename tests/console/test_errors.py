"""Refusals, failures and a project's problems, as a person reads them in Chinese."""

import re

import pytest

from reachgate import Project
from reachgate.adapters.errors import Denied, Unreachable
from reachgate.project.problems import ProjectError
from reachgate.server.console.i18n import load_language
from tests.console.desk import FUNCTIONS, PROJECT, text_of
from tests.support import eventually

CHINESE = load_language("zh")
ZH = {"accept-language": "zh"}


def english_in(text):
    """Two plain words in a row, outside quotes."""
    return re.findall(r"(?<![\w.:/-])[A-Za-z]+ [a-z]{2,}(?![\w.:/-])", re.sub('"[^"]*"', "", text))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("owner: payments", "ownr: payments"),
        ("owner: payments", "owner: nobody"),
        ("owner: payments", "owner：payments"),
        ("  owner: payments", "\towner: payments"),
        ("adapter: python", "adapter: pyhton"),
        ("action: write", "action: erase"),
        ("{admin: true}", "{admin: [1]}"),
        ("[payments]}", "[{a: 1}]}"),
        ("operation: bank.balance", "operation: bank.balanc"),
        ("{amount: {max: 100}}", "{colour: {max: 100}}"),
        ("{amount: {max: 100}}", "{note: {max: 100}}"),
        ("{max: 100}", "{min: 200, max: 100}"),
        ("1000/day", "often"),
        ("id: 助手", "id: helper"),
        ("people:", "settings: {function_timeout: soon, max_parallel_calls: 0}\npeople:"),
    ],
)
def test_why_a_project_does_not_load(folder, write, old, new):
    write(PROJECT.replace(old, new, 1))
    with pytest.raises(ProjectError) as caught:
        Project.load(folder, FUNCTIONS)
    for problem in caught.value.problems:
        said = CHINESE.error(problem.message)
        assert said.endswith(("。", "？")) and not english_in(said), said


def test_the_overview_lists_a_projects_problems(serve, write):
    root = serve().person("root")
    write(PROJECT.replace("bank.balance", "bank.<b>balance"))
    eventually(lambda: "do not load" in root.read())
    assert '"bank.<b>balance" 不是已注册的操作' in text_of(page := root.get(headers=ZH))
    assert "reachgate.yaml:" in page.text and "<b>balance" not in page.text


ERRORS = {
    "a.b failed: the environment variable KEY is not set": "a.b 执行失败：未设置环境变量 KEY",
    "a.b failed: it timed out after 1m 5s.": "a.b 执行失败：等待 1m 5s 后超时。",
    "a.b failed: Out of stock. Ask Bo.": "a.b 执行失败：Out of stock. Ask Bo.",
    "the server answered 502 Bad Gateway.": "服务器返回了 502 Bad Gateway。",
    "Cannot read: Permission denied.": "无法读取：没有权限。",
    "invalid arguments for a.b: The statement is empty.": "a.b 的参数无效：语句为空。",
    'permission denied for a.b: "c. D" names a folder.': '无权调用 a.b："c. D" 是文件夹。',
    "Their reason: Try it again.": "驳回理由：Try it again.",
    "Split it up. Odd words. Try it again.": "请拆分后再试。Odd words. 请重试。",
}


@pytest.mark.parametrize("text", ERRORS)
def test_an_error_is_translated_and_keeps_the_words_of_others(text):
    assert CHINESE.error(text) == ERRORS[text]


@pytest.mark.parametrize(
    "text",
    [
        "The card is stolen, not lost.",
        "Status is open, not closed.",
        "Your account is missing.",
        "permission denied: a may not use b.c when it rains.",
        "Unknown words. Split it up.",
        "x" * 100_000,
        "",
    ],
    ids=lambda text: text[:20],
)
def test_an_error_that_the_gateway_did_not_write_stays_as_it_is(text):
    assert CHINESE.error(text) == text


def test_a_persons_reason_is_never_read_as_an_error():
    assert CHINESE.recognize("Receipt is missing.") == "Receipt is missing."


def test_each_call_that_did_not_run_says_why_in_chinese(serve, monkeypatch):
    def read(name: str):
        if name == "secret":
            raise Denied("note:secret is not open to any agent.")
        raise Unreachable("its server has ended.")

    monkeypatch.setitem(FUNCTIONS, "notes.read", read)
    server = serve("settings: {max_retries: 0}" + PROJECT.replace("1000/day", "600/day"))
    gateway, root = server.gateway, server.person("root")
    run = gateway.run("helper", request="退款")
    held = run.call("bank.refund", {"amount": 500})
    gateway.reject(held.approval_id, by="alice", reason="金额太大")
    calls = {
        "调用 bank.refund 才无需审批": held,
        "驳回理由：金额太大": run.call("bank.refund", {"amount": 500}),
        "限额为每天 amount 合计 600": run.call("bank.refund", {"amount": 700}),
        '没有操作 "bank.refun"': run.call("bank.refun"),
        "notes.read 执行失败：它的服务器已退出。": run.call("notes.read", {"name": "a"}),
        "note:secret 不对任何智能体开放": (stopped := run.call("notes.read", {"name": "secret"})),
    }
    gateway.suspend("agent", "helper", by="root", reason="停")
    calls["helper 已被暂停"] = run.call("bank.refund", {"amount": 1})
    for words, outcome in calls.items():
        for place in ("calls", "runs"):
            assert words in text_of(root.get(f"/{place}/{outcome.request_id}", headers=ZH))

    page = root.read(f"/calls/{stopped.request_id}")
    assert "Decision Refused Denied by a rule" in page and "effect: allow" not in page
