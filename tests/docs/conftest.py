import os
import sys
from pathlib import Path
from unittest import mock

import pytest

from tests.docs.pages import PAGES, name_of_test
from tests.docs.reader import PageRunner


@pytest.fixture
def page(request, folder, monkeypatch):
    """A runner for the page that the test is named after, in an empty folder and a new home."""
    named = {name_of_test(page): page for page in PAGES}
    path = getattr(request, "param", None) or named[request.node.name]
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "path", [*sys.path])  # A tool's module adds its folder.
    (folder.parent / ".curlrc").write_text("silent\nshow-error\nfail-with-body\nnoproxy = *\n")
    programs = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    with (
        mock.patch.dict(os.environ, HOME=str(folder.parent), PATH=programs),
        PageRunner(path) as page,
    ):
        yield page


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call(pyfuncitem):
    """After a test ends, run the examples that remain on its page."""
    result = yield
    if isinstance(page := pyfuncitem.funcargs.get("page"), PageRunner):
        page.read()
    return result
