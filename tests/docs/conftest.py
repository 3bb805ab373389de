import os
import sys
from pathlib import Path
from unittest import mock

import pytest

from tests.docs.pages import PAGES, name_of_test
from tests.docs.reader import Reader


@pytest.fixture
def page(request, folder, monkeypatch):
    """A reader of the page that the test is named after, in an empty folder in their own home."""
    named = {name_of_test(page): page for page in PAGES}
    path = getattr(request, "param", None) or named[request.node.name]
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "path", [*sys.path])  # A tool's module adds its folder.
    (folder.parent / ".curlrc").write_text("silent\nshow-error\nfail-with-body\nnoproxy = *\n")
    programs = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    with mock.patch.dict(os.environ, HOME=str(folder.parent), PATH=programs), Reader(path) as page:
        yield page


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call(pyfuncitem):
    """Wherever a test leaves its page, the rest is followed too."""
    result = yield
    if isinstance(page := pyfuncitem.funcargs.get("page"), Reader):
        page.read()
    return result
