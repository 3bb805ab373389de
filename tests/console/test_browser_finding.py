"""An investigator's work in real Chromium, on each database."""

import re

import pytest
from playwright.sync_api import expect

from tests.console.desk import link_for
from tests.console.test_browser import PHONE, click

pytestmark = pytest.mark.databases()


@pytest.fixture
def server(serve, clock):
    return serve(clock=clock)


@pytest.fixture
def page(browser, server):
    with browser.new_context(locale="en-US") as context:
        page = context.new_page()
        page.goto(link_for(server, "bob"))
        page.get_by_role("button").click()
        page.wait_for_url(f"{server.url}/console")
        yield page


def test_from_a_count_or_a_search_to_a_call_its_cause_and_the_history(server, page, clock):
    run = server.gateway.run("helper")
    run.call("bank.balance", {"customer": "earlier"})
    clock.advance(hours=2)
    run.call("bank.balance", {"customer": "c-2"})
    run.call("bank.refund", {"amount": 5, "note": "暴雨预警：请拨 555-0142"})
    server.gateway.suspend("agent", "helper", by="root", reason="Incident 7")
    rows = page.locator("tbody tr")

    page.reload()
    click(page, re.compile("helper.*1 refused"))
    expect(rows).to_have_count(1)
    page.locator("summary", has_text="11:00:00").click()
    expect(page.get_by_label("From")).to_have_value(re.compile("2027-01-04T11:00"))
    page.get_by_label("From").fill("2027-01-04T09:00")
    click(page, "Search", "button")
    expect(page.locator(".total")).to_have_text("2 in all")
    click(page, "bank.balance")
    expect(page.locator(".cause")).to_contain_text("No rule of helper allows this call")

    click(page, "Calls")
    for piece in ("555-0142", "暴雨预警"):
        page.get_by_role("searchbox").fill(piece)
        click(page, "Search", "button")
        expect(rows).to_contain_text(["bank.refund"])
        expect(rows).to_have_count(1)

    click(page, "History")
    page.get_by_label("Topic").select_option(label="Suspensions")
    click(page, "Search", "button")
    expect(rows).to_have_text([re.compile(r"root\s+Suspended.*helper.*Incident 7.*12:00", re.S)])


def test_a_long_run_has_a_total_and_jumps_and_keeps_its_step_in_view(server, page):
    run = server.gateway.run("helper", request="Check them all")
    for number in range(2, 121):
        run.call("bank.balance", {"customer": "c-9" if number in (45, 97) else "c-1"})

    def is_at(number):
        expect(page.get_by_role("heading", name="Timeline")).to_contain_text(f"{number} of 120")
        expect(page.locator("#step h2")).to_be_in_viewport()

    page.goto(f"{server.url}/console/runs/{run.id}")
    is_at(1)
    click(page, "Next refusal")
    is_at(45)
    expect(page.locator("[aria-current=step]")).to_be_in_viewport()
    with page.expect_navigation():
        page.locator(":focus").press("Enter")
    is_at(97)
    expect(page.locator("#step")).to_contain_text("c-9")
    expect(page.get_by_role("link", name="Next refusal")).to_have_count(0)
    page.set_viewport_size(PHONE)
    click(page, "Last")
    is_at(120)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    click(page, "2 refused")
    expect(page.locator("tbody tr")).to_have_count(2)
