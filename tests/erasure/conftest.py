import json
import time
from types import SimpleNamespace

import pytest

from reachgate.store.erasure import jobs
from tests.erasure import story
from tests.store.test_released import known  # noqa: F401


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(jobs, "time", SimpleNamespace(monotonic=time.monotonic, sleep=bool))


@pytest.fixture
def shop(open_gateway):
    """shop(settings, **options) opens the story's project. Call it twice for two gateways."""

    def shop(*settings, functions=(), **options):
        functions = story.FUNCTIONS | dict(functions)
        return open_gateway(story.project(*settings), functions=functions, **options)

    return shop


@pytest.fixture
def erase(cli):
    def erase(*subject):
        subject = subject or ("--user", story.USER["id"])
        done = cli("erase", *subject, "--as", "alice", "--reason", "Request 7", "--yes", "--json")
        assert done.exit_code == 0, done.output
        return json.loads(done.stdout)

    return erase


@pytest.fixture
def problems(cli):
    """problems(*options) is all that `verify` finds, as one text."""
    return lambda *options: " ".join(
        json.loads(cli("verify", "--json", *options).stdout)["findings"]
    )


@pytest.fixture
def checkpoint(cli, tmp_path):
    def checkpoint():
        assert cli("verify", "--save", tmp_path / "checkpoint.json").exit_code == 0
        return "--checkpoint", tmp_path / "checkpoint.json"

    return checkpoint


class Crash(BaseException):
    """The process dies here."""


@pytest.fixture
def crash(monkeypatch):
    """Run an action that dies once a function has run `after` times. Returns whether it died."""

    def crash(owner, name, after, action):
        real, left = getattr(owner, name), iter(range(after))

        def dying(*args, **kwargs):
            if next(left, None) is None:
                raise Crash
            return real(*args, **kwargs)

        with monkeypatch.context() as patch:
            patch.setattr(owner, name, dying)
            try:
                action()
            except Crash:
                return True
        return False

    return crash
