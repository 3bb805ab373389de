import contextlib

import pytest
from playwright.sync_api import sync_playwright

from tests.console.desk import FUNCTIONS, PROJECT, QUIET, Person
from tests.server.serving import serving
from tests.support import program


@pytest.fixture
def serve(folder, write):
    """serve(yaml, **options) serves a project until the test ends; `.person(name)` signs in."""
    with contextlib.ExitStack() as stack:

        def serve(text=PROJECT, **options):
            write(text)
            server = stack.enter_context(serving(folder, functions=FUNCTIONS, **options))
            server.person = lambda name=None: stack.enter_context(Person(server, name))
            return server

        yield serve


@pytest.fixture(scope="module")
def browser():
    chromium = program("chromium", "apt install chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        yield browser
        browser.close()
