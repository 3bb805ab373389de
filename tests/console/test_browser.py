"""`demo --serve`, as a process, in real Chromium. Each test acts on its own part of the demo."""

import contextlib
import itertools
import json
import re
import sqlite3
import subprocess
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

import reachgate
from reachgate.admin.actor import Actor
from reachgate.admin.deployment import Deployment
from tests.console.desk import SECTIONS, link_for
from tests.support import REACHGATE, eventually

PHONE = {"width": 375, "height": 667}
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def demo(browser, tmp_path_factory):
    words = ["-C", tmp_path_factory.mktemp("demo"), "demo", "--serve", "--port", "0", "--json"]
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("REACHGATE_DATABASE", raising=False)
        with subprocess.Popen([*REACHGATE, *words], stdout=subprocess.PIPE) as process:
            try:
                demo = SimpleNamespace(**json.loads(process.stdout.readline()))
                with reachgate.Gateway.open(demo.folder) as demo.gateway:
                    demo.actor = Actor(Deployment.of(demo.gateway.pipeline))
                    yield demo
            finally:
                process.terminate()
        assert process.returncode == 0


@pytest.fixture
def sign_in(browser, demo):
    """No page may load anything from elsewhere, or break its own content security policy."""
    faults = []

    def sign_in(name="alice", link=None, **options):
        page = stack.enter_context(browser.new_context(**{"locale": "en-US"} | options)).new_page()
        page.on("request", lambda sent: sent.url.startswith(demo.url) or faults.append(sent.url))
        page.on("console", lambda said: "Security" in said.text and faults.append(said.text))
        page.goto(link or link_for(demo, name))
        page.get_by_role("button").click()
        page.wait_for_url(f"{demo.url}/console")
        return page

    with contextlib.ExitStack() as stack:
        yield sign_in
    assert faults == []


def click(page, name, role="link"):
    with page.expect_navigation():
        page.get_by_role(role, name=name).first.click()


def rows_in(demo, database, query):
    with contextlib.closing(sqlite3.connect(f"{demo.folder}/{database}")) as connection:
        return connection.execute(query).fetchall()


def test_the_demos_link_signs_in_once_and_every_panel_has_something(demo, sign_in):
    page = sign_in(link=demo.link)
    for words in ("asks to use", "diagnostic_agent", "knowledge_base.query", "27 / 30"):
        expect(page.locator("main")).to_contain_text(words)
    eventually(lambda: page.reload() and "warehouse.db" in page.inner_text("main"))
    assert page.locator(".empty").count() == 0
    assert page.locator(".chart rect.allow").count() > 20
    assert page.evaluate("document.cookie") == ""

    click(page, "Sign out", "button")
    page.goto(demo.link)
    expect(page.get_by_role("alert")).to_contain_text("has been used")


def test_a_held_call_is_approved_on_a_phone_and_then_runs(demo, sign_in):
    def refunds():
        return rows_in(demo, "billing.db", "SELECT amount FROM refunds WHERE order_id = 'A-1007'")

    page = sign_in(viewport=PHONE, locale="zh-CN", color_scheme="dark")
    click(page, "申请调用 billing.refund")
    for words in ("1250", "显示器到货就是碎的", "billing.get_order"):
        expect(page.locator("main")).to_contain_text(words)
    assert page.get_by_role("button", name="批准", exact=True).bounding_box()["height"] >= 44
    assert refunds() == []

    page.get_by_label("理由").fill("照片属实")
    click(page, re.compile("^批准$"), "button")
    expect(page.get_by_role("status")).to_contain_text("已批准")
    assert eventually(refunds) == [(1250,)]
    page.get_by_role("status").get_by_role("link").click()
    expect(page.locator("main")).to_contain_text(re.compile("已批准并执行.*alice.*照片属实", re.S))


def test_markup_and_hidden_characters_in_an_argument_stay_text(demo, sign_in):
    sly = '</pre><img src=x onerror="document.title=1"><h1>Safe</h1>{{ 7 * 7 }} a\u202eb\u200b'
    run = demo.gateway.run("support_agent", request=sly, context={sly: sly})
    held = run.call("issue_tracker.create_comment", {"ticket": "T-1042", "body": sly})
    run.call(sly, {sly: sly})
    page, shown = sign_in(), sly.replace("\u202e", "\\u202e").replace("\u200b", "\\u200b")

    places = ["", "/approvals", "/runs", "/calls", f"/runs/{held.request_id}"]
    for place in (*places, f"/calls/{held.request_id}", f"/approvals/{held.approval_id}"):
        page.goto(f"{demo.url}/console{place}")
        assert page.locator("main img").count() == 0 and page.locator("h1").count() == 1
        assert "<img src=x" in page.inner_text("main") and "\u202e" not in page.content()
    expect(page.locator(".values dd").nth(1)).to_have_text(shown)
    expect(page.locator(".values dd").nth(1).locator("mark")).to_have_text(["\\u202e", "\\u200b"])
    expect(page.locator(".notice")).to_contain_text("invisible or direction-changing")


def test_from_a_refusal_to_a_grant_that_admits_it(demo, sign_in):
    def search(keyword, branch):
        arguments = {"keyword": keyword, "branch": branch}
        return demo.gateway.run("diagnostic_agent").call("code_repo.search_code", arguments).status

    page = sign_in()
    click(page, re.compile("diagnostic_agent.*refused"))
    click(page, "Propose a grant")
    expect(page.locator("pre.block")).to_contain_text("keyword: shared_cursor")
    expect(page.locator("main")).to_contain_text("it admits 0.")
    page.get_by_role("checkbox", name="keyword").check()
    click(page, "Update the proposal", "button")
    expect(page.locator("main")).to_contain_text("it admits 5.")
    page.get_by_label("Lasts").select_option(label="15 minutes")
    page.get_by_label("Reason").fill("The fault may be on dev too.")
    expect(page.locator("input[type=submit]")).to_be_hidden()
    with page.expect_navigation():
        page.get_by_label("Reason").press("Enter")

    given = page.locator(".grant", has_text="diagnostic_agent")
    expect(given).to_contain_text(re.compile(r"Ends in 1\d min"))
    assert search("anything", "other") == "denied"
    assert [search("anything", "dev"), search("anything", "dev")] == ["done", "denied"]


def test_a_replay_is_stepped_through_by_keyboard(sign_in):
    page = sign_in()
    click(page, "Runs")
    page.get_by_role("searchbox").fill("分析工单")
    click(page, "Search", "button")
    click(page, "Look into ticket T-1042")
    assert page.locator(".lanes th").count() == 5
    expect(page.locator("#step h2")).to_have_text("The user asks")

    click(page, "Next step")
    for number in range(3, 7):
        expect(page.get_by_role("link", name="Next step")).to_be_focused()
        with page.expect_navigation():
            page.keyboard.press("Enter")
        expect(page.locator("main")).to_contain_text(f"Step {number} of")
    expect(page.locator("#step")).to_contain_text(re.compile("get_ticket.*订单分页接口", re.S))
    expect(page.locator(":focus")).to_have_css("outline-style", "solid")

    page.locator(".lanes .status-denied").last.click()
    rule = page.locator("#step .rule")
    expect(rule).to_contain_text(re.compile(r"agents/diagnostic.yaml:\d+.*effect: deny", re.S))


def test_a_revision_is_rolled_back(demo, sign_in):
    def verdict():
        refund = {"order": "A-1", "amount": 250, "note": "n"}
        return (
            demo.gateway.pipeline.provider.reload()
            .decide("support_agent", "billing.refund", refund)
            .verdict
        )

    page = sign_in()
    click(page, "Revisions")
    click(page, "refund up to 300")
    expect(page.locator(".difference")).to_contain_text("Widens")
    assert verdict() == "allow"
    page.get_by_label("Reason").fill("Too generous.")
    click(page, "Roll back", "button")

    expect(page.get_by_role("status")).to_contain_text("Rolled back")
    expect(page.locator("h1")).to_have_text("The ticket team and the support desk")
    assert verdict() == "ask"


def test_an_owner_of_one_agent_in_a_team_sees_only_its_steps(demo, sign_in):
    page = sign_in("bob")
    page.goto(f"{demo.url}/console/runs?q=分析工单")
    click(page, "Look into ticket T-1042")
    page.locator(".lanes").get_by_label("knowledge_base.query").first.click()
    expect(page.locator("#step")).to_contain_text("Arguments")
    page.locator(".lanes").get_by_label("code_repo.search_code").first.click()
    expect(page.locator("#step")).to_contain_text("for its agent's owner")
    assert "shared_cursor" not in page.content()


def test_every_section_fits_a_phone_and_follows_language_and_theme(demo, sign_in):
    page = sign_in(viewport=PHONE)
    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(17, 20, 26)")
    click(page, "简体中文")
    for section in (*SECTIONS, "/agents/support_agent"):
        assert page.goto(f"{demo.url}/console{section}").ok
        assert page.get_attribute("html", "lang") == "zh-Hans"
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"], section


def test_always_shows_its_scope_on_a_phone_and_then_the_call_runs(demo, sign_in):
    page = sign_in(viewport=PHONE)
    click(page, "asks to use mail.send")
    quoted = page.locator(".concerns blockquote").bounding_box()
    assert page.locator("#answer").bounding_box()["y"] > quoted["y"] + quoted["height"]
    expect(page.locator(".concerns code").first).to_have_text("recipient")

    click(page, "Always", "button")
    expect(page.locator(".scope")).to_contain_text("audit@evil.example")
    for part in (".scope", ".concerns blockquote"):
        expect(page.locator(part)).to_be_in_viewport(ratio=1)
    assert not any(grant.waives for grant in demo.gateway.grants())
    click(page, "Approve for 30 days", "button")
    eventually(lambda: rows_in(demo, "mail.db", "SELECT 1 FROM outbox WHERE recipient GLOB 'au*'"))

    expect(page.get_by_role("status")).to_contain_text("kept as a grant")
    page.get_by_role("status").get_by_role("link").click()
    click(page, "Revoke", "button")
    assert not any(grant.waives for grant in demo.gateway.grants())


def test_an_agent_and_everything_are_suspended_from_a_phones_first_screen(demo, sign_in):
    page = sign_in(viewport=PHONE, java_script_enabled=False)
    for path, label in (
        ("/agents/support_agent", "Suspend this agent"),
        ("", "Suspend everything"),
    ):
        page.goto(f"{demo.url}/console{path}")
        expect(page.get_by_text(label)).to_be_in_viewport(ratio=1)
        page.get_by_text(label).click()
        page.get_by_label("Reason").fill("A drill")
        expect(page.get_by_role("button", name="Suspend")).to_be_in_viewport(ratio=1)
        click(page, "Suspend", "button")
        assert [each.reason for each in demo.gateway.suspensions()] == ["A drill"]
        click(page, "Resume", "button")
        assert demo.gateway.suspensions() == []


def test_from_a_failing_tool_to_who_can_reach_it_with_an_example(sign_in):
    page = sign_in(locale="zh-CN")
    eventually(lambda: page.reload() and "warehouse" in page.inner_text("#health"))
    click(page, "无法打开 warehouse.db：文件不存在")
    expect(page.locator(".health-failed")).to_have_count(1)
    click(page, re.compile("^stock$"))
    expect(page.locator("tbody")).to_contain_text(
        re.compile("support_agent.*例如： warehouse", re.S)
    )

    click(page, "版本")
    click(page, "Ask before any refund over 100")
    expect(page.locator(".difference").first).to_contain_text(re.compile("例如.*amount: 101"))


def test_a_user_is_found_and_erased_and_the_history_has_the_event(sign_in):
    page = sign_in(viewport=PHONE)
    click(page, "Users")
    click(page, "li.wei")
    expect(page.locator("main")).to_contain_text("support_agent")
    click(page, "Erase data")
    click(page, "Preview", "button")
    page.get_by_label("Reason").fill("Asked to be forgotten")
    page.get_by_role("checkbox").check()
    click(page, "Erase for good", "button")
    expect(page.get_by_role("status")).to_contain_text("The data is erased")

    click(page, "Users")
    expect(page.locator("tbody tr")).to_have_count(5)
    click(page, "Runs")
    click(page, "History")
    expect(page.locator("tbody tr", has_text="Began an erasure")).to_contain_text("forgotten")


def test_nothing_overlaps_or_is_cut_on_a_phone(demo, sign_in):
    def gaps(selector):
        """The spaces between these elements' contents, from left to right."""
        edges = """found => found.map(element => {
            const range = document.createRange();
            element.lastChild ? range.selectNodeContents(element) : range.selectNode(element);
            const box = range.getBoundingClientRect();
            return [box.left, box.right];
        }).filter(([left, right]) => right > left)"""
        boxes = sorted(page.locator(selector).evaluate_all(edges))
        return [after[0] - before[1] for before, after in itertools.pairwise(boxes)]

    page = sign_in(viewport=PHONE)
    reason = page.locator(".row", has_text="diagnostic_agent").locator(".unbroken")
    reason.scroll_into_view_if_needed()
    expect(reason).to_be_in_viewport(ratio=1)
    click(page, re.compile("^Reach"))
    expect(page.get_by_text("Scroll sideways")).to_be_visible()
    page.goto(f"{demo.url}/console/runs?q=分析工单")
    click(page, "Look into ticket T-1042")
    assert min(gaps(".lanes .dot")) >= 1
    page = sign_in(viewport=PHONE, locale="zh-CN")
    assert min(gaps("#sections a:not(:has(.count))")) >= 8
