import contextlib
import itertools
import os
import sqlite3
import sys
import textwrap
from datetime import UTC, datetime, timedelta
from functools import partial, partialmethod

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

import reachgate
from reachgate.admin.deployment import FolderDeployment
from reachgate.cli import common, main
from reachgate.project import settling
from tests import databases

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

ON_BOTH = ("store/", "gateway/")
"""Under tests/: what runs on both databases, unless it is marked with `databases`."""
STORELESS = ("gateway/test_trim.py", "gateway/test_python_tools.py")
_schemas = itertools.count(1)


def pytest_collection_finish():
    common.freeze_gc()


def pytest_configure(config):
    common.defer_gc()
    config.addinivalue_line("markers", "databases(*names): run on sqlite, postgresql, or both")


def pytest_generate_tests(metafunc):
    marker = metafunc.definition.get_closest_marker("databases")
    path = metafunc.definition.nodeid.removeprefix("tests/")
    is_listed = path.startswith(ON_BOTH) and not path.startswith(STORELESS)
    if marker or (is_listed and "folder" in metafunc.fixturenames):
        names = (marker and marker.args) or ("sqlite", "postgresql")
        metafunc.parametrize("database", names, indirect=True)


@pytest.fixture(autouse=True)
def own_environment(monkeypatch):
    """No test may reach a store or a key of the person who runs it."""
    for name in [name for name in os.environ if name.startswith("REACHGATE_")]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="session", autouse=True)
def own_state_folder(tmp_path_factory):
    """MCP servers get their working folders here, and not in the user's home."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(scope="module", autouse=True)
def own_imports(tmp_path_factory):
    """The modules of one file's projects must not be imported for another file's."""
    before, temporary = sys.path[:], str(tmp_path_factory.getbasetemp())
    yield
    sys.path[:] = before
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(temporary):
            del sys.modules[name]


@pytest.fixture(autouse=True)
def quick_saves(monkeypatch):
    """Tests save a file in one step, so a load need not wait long for more of it."""
    monkeypatch.setattr(settling, "QUIET_SECONDS", 0.02)  # Two ticks of the files' clock.


@pytest.fixture(scope="session")
def postgresql():
    """This process's server. Its `stores` sorts text as English does, like most real ones."""
    with databases.postgresql() as server:
        english = "TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en-US'"
        server.run(server.url(server.home), f"CREATE DATABASE stores {english}")
        yield server


@pytest.fixture(scope="session")
def shared_oidc():
    from tests.sign_in.providers import running_oidc_provider

    with running_oidc_provider() as provider:
        yield provider


@pytest.fixture
def oidc(shared_oidc):
    """npm's oidc-provider. What a test changes with `set` is undone after it."""
    yield shared_oidc
    shared_oidc.reset()


@pytest.fixture(scope="session")
def gitea_provider():
    """Gitea as an OpenID provider. It starts slowly, so mark its tests `xdist_group("gitea")`."""
    from tests.http.servers import running_gitea
    from tests.sign_in.providers import GiteaProvider

    with running_gitea() as api:
        yield GiteaProvider(api)


@pytest.fixture
def new_store(postgresql):
    """new_store() is the URL of an empty schema, which is quicker to make than a database."""
    url, names = postgresql.url("stores"), []

    def new_store():
        names.append(f"test{next(_schemas)}")
        postgresql.run(url, f"CREATE SCHEMA {names[-1]}")
        return f"{url}?options=-csearch_path%3D{names[-1]}"

    yield new_store
    from psycopg.errors import DeadlockDetected

    # A gateway that the test opened earlier is closed later, and may still poll for webhooks.
    with contextlib.suppress(DeadlockDetected):
        postgresql.run(url, *(f"DROP SCHEMA {name} CASCADE" for name in names), "SELECT 1")


@pytest.fixture(autouse=True)
def database(request, own_environment, monkeypatch):
    """The name of the database that the test's project is stored in."""
    name = getattr(request, "param", "sqlite")
    if name == "postgresql":
        monkeypatch.setenv("REACHGATE_DATABASE", request.getfixturevalue("new_store")())
    return name


@pytest.fixture
def folder(tmp_path):
    """The project's folder."""
    path = tmp_path.resolve() / "project"
    path.mkdir()
    return path


@pytest.fixture
def in_store(folder):
    """in_store(*statements) runs SQL behind the gateway's back, and gives the last one's rows."""

    def in_store(*statements):
        if url := os.environ.get("REACHGATE_DATABASE"):
            import psycopg

            connection = psycopg.connect(url, autocommit=True)
        else:
            connection = sqlite3.connect(folder / ".reachgate/reach.db", isolation_level=None)
        with contextlib.closing(connection):
            *_, last = map(connection.execute, statements)
            return last.fetchall() if last.description else []

    return in_store


@pytest.fixture
def write(folder):
    """write(text) is the project's reachgate.yaml; write(text, name) is any other file in it."""

    def write(text, name="reachgate.yaml"):
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
        return path

    return write


@pytest.fixture
def open_gateway(folder, write):
    """open_gateway(yaml, **options) writes the project and opens it until the test ends."""
    opened = []

    def open_gateway(text=None, **options):
        if text is not None:
            write(text)
        opened.append(reachgate.Gateway.open(folder, **options))
        return opened[-1]

    yield open_gateway
    for gateway in opened:
        gateway.close()


@pytest.fixture
def cli(folder, request, monkeypatch):
    """cli("trace", "--json") runs a command on the project, in this process.

    In a test that has the `clock`, so do its commands. Otherwise the result would depend on
    whether today is before or after the clock's date.
    """

    def cli(*words, input=None):
        words = ["-C", str(folder), *map(str, words)]
        with monkeypatch.context() as patch:
            if "clock" in request.fixturenames:
                clock = request.getfixturevalue("clock")
                timed = partialmethod(FolderDeployment.__init__, clock=clock)
                patch.setattr(FolderDeployment, "__init__", timed)
                patch.setattr(
                    reachgate.Gateway, "open", partial(reachgate.Gateway.open, clock=clock)
                )
            return CliRunner().invoke(main, words, input=input, catch_exceptions=False)

    return cli


class Clock:
    def __init__(self):
        self.now = datetime(2027, 1, 4, 10, 0, tzinfo=UTC)

    def __call__(self):
        return self.now

    def advance(self, **span):
        self.now += timedelta(**span)


@pytest.fixture
def clock():
    """For Gateway.open(clock=…): it stands still until it is advanced."""
    return Clock()
