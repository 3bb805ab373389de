"""Throwaway PostgreSQL, MariaDB and Redis servers, on loopback.

with postgresql() as server:
    url = server.new_database()
    server.run(url, "CREATE TABLE t (x int)")

Each has `stop()`, which is a crash, and `start()`, on the same port and data.
"""

import contextlib
import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from tests.support import eventually, free_port, program

PASSWORD = "canary-db-pw-7f3a"


class Restartable:
    def launch(self, command, folder, user):
        self._launched = command, folder, user
        self.start()

    def start(self):
        command, folder, user = self._launched
        with (folder / "log").open("ab") as log:
            self.process = subprocess.Popen(command, cwd=folder, user=user, stdout=log, stderr=log)

        def answers():
            assert self.process.poll() is None, self.log()
            with contextlib.suppress(Exception):
                return self.ping()

        eventually(answers, 60)

    def log(self):
        return (self._launched[1] / "log").read_text()

    def stop(self):
        # PostgreSQL must still end its own child processes.
        self.process.send_signal(signal.SIGQUIT if self.scheme == "postgresql" else signal.SIGKILL)
        self.process.wait()


class Redis(Restartable):
    """It keeps nothing on disk, so it comes back empty."""

    scheme = "redis"

    def __init__(self, port):
        from redis import Redis

        self.port = port
        self.url = f"redis://:{PASSWORD}@127.0.0.1:{port}/0"
        self.client = Redis.from_url(self.url, retry=None)

    def ping(self):
        return self.client.ping()


class Server(Restartable):
    def __init__(self, scheme, user, port, home):
        self.scheme, self.user, self.port, self.home = scheme, user, port, home
        self._numbers = itertools.count(1)

    def url(self, database):
        return f"{self.scheme}://{self.user}:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def ping(self):
        return self.run(self.url(self.home), "SELECT 1")

    def new_database(self):
        """The URL of an empty one."""
        name = f"db{next(self._numbers)}"
        self.run(self.url(self.home), f"CREATE DATABASE {name}")
        return self.url(name)

    def connect(self, url):
        """A connection that commits each statement."""
        if self.scheme == "postgresql":
            import psycopg

            return psycopg.connect(url, autocommit=True)
        import pymysql

        return pymysql.connect(
            host="127.0.0.1",
            port=self.port,
            user=self.user,
            password=PASSWORD,
            database=url.rpartition("/")[2],
            autocommit=True,
            ssl_disabled=True,
        )

    def run(self, url, *statements):
        """The rows of the last statement."""
        with self.connect(url) as connection, connection.cursor() as cursor:
            for statement in statements:
                cursor.execute(statement)
            return [tuple(row) for row in cursor.fetchall()] if cursor.description else []


@contextlib.contextmanager
def postgresql(*, durable=False):
    """Unless `durable`, it flushes nothing: it survives its own crash, but not the machine's."""
    folders = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    initdb, postgres = (
        program(name, "apt install postgresql", *folders) for name in ("initdb", "postgres")
    )
    with _home() as (home, user):
        (home / "password").write_text(PASSWORD)
        (home / "password").chmod(0o644)
        setup = [initdb, "-D", "data", "-U", "tester", "--pwfile=password", "-A", "password"]
        _prepare([*setup, "-E", "UTF8", "--locale=C", "--no-sync"], home, user)
        server = Server("postgresql", "tester", free_port(), "postgres")
        command = [postgres, "-D", "data", "-h", "127.0.0.1", "-p", str(server.port), "-k", ""]
        command += [] if durable else ["-F", "-c", "shared_buffers=16MB"]
        with _serving(command, home, user, server):
            yield server


@contextlib.contextmanager
def mariadb():
    install, mariadbd = (
        program(name, "apt install mariadb-server", "/usr/sbin")
        for name in ("mariadb-install-db", "mariadbd")
    )
    with _home() as (home, user):
        options = [
            "--no-defaults",
            f"--datadir={home}/data",
            f"--tmpdir={home}",
            "--innodb-buffer-pool-size=16M",
            "--innodb-log-file-size=4M",
            "--innodb-flush-log-at-trx-commit=0",
        ]
        _prepare([install, *options, "--skip-test-db", "--skip-name-resolve"], home, user)
        (home / "users.sql").write_text(
            f"GRANT ALL ON *.* TO tester@'127.0.0.1' IDENTIFIED BY '{PASSWORD}' "
            "WITH GRANT OPTION;\n"
        )
        (home / "users.sql").chmod(0o644)
        server = Server("mysql", "tester", free_port(), "mysql")
        options += ["--bind-address=127.0.0.1", f"--port={server.port}", f"--socket={home}/socket"]
        options += [f"--init-file={home}/users.sql", "--character-set-server=utf8mb4"]
        with _serving([mariadbd, *options, "--skip-name-resolve"], home, user, server):
            yield server


@contextlib.contextmanager
def redis():
    server = Redis(free_port())
    command = [program("redis-server", "apt install redis-server"), "--port", str(server.port)]
    command += ["--bind", "127.0.0.1", "--save", "", "--requirepass", PASSWORD]
    with _home() as (home, user), _serving(command, home, user, server), server.client:
        yield server


@contextlib.contextmanager
def _home():
    """A folder, and the user to run in it: neither server will run as root."""
    with tempfile.TemporaryDirectory(prefix="reachgate-db-") as home:
        user = "nobody" if os.geteuid() == 0 else None
        if user:
            shutil.chown(home, user)
        yield Path(home), user


def _prepare(command, home, user):
    done = subprocess.run(command, cwd=home, user=user, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@contextlib.contextmanager
def _serving(command, home, user, server):
    try:
        server.launch(command, home, user)
        yield
    finally:
        server.stop()
