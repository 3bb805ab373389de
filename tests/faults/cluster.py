"""Three `reachgate serve` processes on one PostgreSQL and one Redis, and the tools behind them."""

import contextlib
import http.client
import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from click.testing import CliRunner

from reachgate.cli import main
from tests import databases
from tests.support import REACHGATE, eventually, free_port

UPSTREAM = [sys.executable, "-S", str(Path(__file__).with_name("upstream.py"))]
AGENTS = ("east", "west")
RATE, BUDGET, AMOUNT = 12, 90, 7
"""Limits for each round: all agents' messages, one agent's credit, and one call's credit."""
POLICY = """
agent:
  id: {id}
  policies:
    - {{effect: allow, operation: [shop.*, desk.*]}}
    - {{effect: ask, operation: shop.wire}}
    - {{effect: deny, operation: shop.wipe}}
  limits: {limits}
"""


class Volume:
    """A small private file system. `skip_reason` says why, if it could not be mounted."""

    def __init__(self, mib):
        self.path = Path(tempfile.mkdtemp(prefix="reachgate-volume-"))
        words = ["mount", "-t", "tmpfs", "-o", f"size={mib}m,mode=700", "tmpfs", self.path]
        done = shutil.which("mount") and subprocess.run(words, capture_output=True, text=True)
        cause = done.stderr.strip() if done else "there is no mount program"
        self.skip_reason = (
            None if self.path.is_mount() else f"needs the right to mount a tmpfs: {cause}"
        )

    @contextlib.contextmanager
    def full(self):
        assert self.path.is_mount()  # Never fill a disk that others use.
        filler = self.path / "filler"
        try:
            with filler.open("wb", buffering=0) as file, contextlib.suppress(OSError):
                while file.write(bytes(1 << 20)):
                    pass
            yield
        finally:
            filler.unlink()

    def close(self):
        if not self.skip_reason:
            subprocess.run(["umount", self.path], check=True)
        self.path.rmdir()


class Process:
    """A process that listens on a port, and can be restarted on the same port."""

    def __init__(self, words, log, env=None):
        self.port, self.log = free_port(), log
        self._words, self._env = [*words, str(self.port)], env
        self.start()

    def start(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(self._words, stdout=log, stderr=log, env=self._env)

    def send(self, method, path, body=None, headers=(), timeout=90):
        """Send a request, and return its status and body. The status is 0 if no answer came."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=timeout)
        with (
            contextlib.closing(connection),
            contextlib.suppress(OSError, http.client.HTTPException),
        ):
            connection.request(method, path, body and json.dumps(body).encode(), dict(headers))
            response = connection.getresponse()
            text = response.read()
            return response.status, json.loads(text) if text.startswith(b"{") else {}
        return 0, {}

    def answers(self, code):
        assert self.process.poll() is None, self.log.read_text()
        return self.send("GET", "/readyz")[0] == code

    def kill(self):
        self.process.kill()
        self.process.wait()


class Cluster:
    def __init__(self, home, rounds, stack):
        self.home, self.folder = home, home / "project"
        self.folder.mkdir()
        (home / "effects").touch()
        self.volume = Volume(48 + 2 * rounds)
        stack.callback(self.volume.close)
        self.wal = Volume(128)
        stack.callback(self.wal.close)
        self.postgresql = stack.enter_context(databases.postgresql())
        self.redis = stack.enter_context(databases.redis())
        self.env = {
            "REACHGATE_DATABASE": self._new_database(),
            "REACHGATE_CHAIN_KEY": secrets.token_hex(32),
            "FAULTS_REDIS": self.redis.url,
        }
        self.shop = Process([*UPSTREAM, home], home / "shop.log")
        stack.callback(self.shop.kill)
        self._write_project(rounds)
        self.keys = {id: self.verb("key", "create", "--agent", id).strip() for id in AGENTS}
        self.keys["host"] = self.verb("key", "create", "--host").strip()
        self.gateways = []
        for number in range(3):
            words = [*REACHGATE, "-C", self.folder, "serve", "--log-level", "warning", "--port"]
            self.gateways.append(Process(words, home / f"{number}.log", os.environ | self.env))
            stack.callback(self.gateways[-1].kill)
        stack.callback(self.release)
        eventually(
            lambda: self.shop.answers(501) and all(g.answers(200) for g in self.gateways), 90
        )

    def _new_database(self):
        """Create a database with its tables on one small volume, and its log on the other."""
        server, statements = self.postgresql, ["CREATE DATABASE faults"]
        if not self.volume.skip_reason:
            shutil.chown(self.volume.path, "nobody" if os.geteuid() == 0 else os.geteuid())
            statements = [
                f"CREATE TABLESPACE small LOCATION '{self.volume.path}'",
                "CREATE DATABASE faults TABLESPACE small",
            ]
            self._move_wal()
        server.run(server.url(server.home), *statements)
        return server.url("faults")

    def _move_wal(self):
        server = self.postgresql
        sizes = [f"ALTER SYSTEM SET {end}_wal_size = '32MB'" for end in ("min", "max")]
        [(data,)] = server.run(server.url(server.home), *sizes, "SHOW data_directory")
        server.stop()
        self.wal.path.chmod(0o711)
        subprocess.run(["mv", Path(data, "pg_wal"), self.wal.path], check=True)  # Keeps the owner.
        Path(data, "pg_wal").symlink_to(self.wal.path / "pg_wal")
        server.start()

    def _write_project(self, rounds):
        own = {name: {} for name in ("pay", "wire", "wipe")} | {"slow": {"timeout": "1s"}}
        own |= {f"sms{n}": {"rate_limit": f"{RATE}/hour"} for n in range(rounds)}
        own |= {f"credit{n}": {} for n in range(rounds)}
        schema = {"properties": {"token": {"type": "string"}, "amount": {"type": "integer"}}}
        each = {"action": "write", "method": "POST", "parameters": schema}
        each["body"] = {"token": "{token}", "amount": "{amount}"}
        shop = {"name": "shop", "owner": "alice", "adapter": "http"}
        shop["config"] = {"url": f"http://127.0.0.1:{self.shop.port}"}
        shop["operations"] = {name: {**each, "path": f"/{name}", **own[name]} for name in own}
        self.write("tools/shop.yaml", json.dumps({"tool": shop}))
        self.write_settings("files")
        self.verb("import", "mcp", "desk", "--owner", "alice", "--", *UPSTREAM, self.home)
        desk = (self.folder / "tools/desk.yaml").read_text()
        self.write("tools/desk.yaml", desk.replace("    slow:\n", "    slow:\n      timeout: 1s\n"))
        limit = {"budget": f"{BUDGET}/run", "sum": "args.amount"}
        limits = json.dumps([{"operation": f"shop.credit{n}", **limit} for n in range(rounds)])
        for id in AGENTS:
            self.write(f"agents/{id}.yaml", POLICY.format(id=id, limits=limits))

    def write_settings(self, source):
        settings = {"source": source, "redis": "${env:FAULTS_REDIS}", "function_timeout": "60s"}
        settings["max_parallel_calls"] = 50
        settings["approvals"] = {"max_pending_per_run": 10**6, "max_pending_per_agent": 10**6}
        people = {"alice": {"admin": True}, "bob": {"admin": True}}
        self.write("reachgate.yaml", json.dumps({"settings": settings, "people": people}))

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        (self.home / "draft").write_text(text)
        (self.home / "draft").replace(path)

    def verb(self, *words, status=0):
        words = ["-C", str(self.folder), *map(str, words)]
        result = CliRunner().invoke(main, words, env=self.env, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.stdout

    def post(self, gateway, holder, path, body=None, headers=(), timeout=90):
        headers = {"Authorization": f"Bearer {self.keys[holder]}", **dict(headers)}
        return self.gateways[gateway % 3].send("POST", f"/api/v1/{path}", body, headers, timeout)

    def hold(self):
        (self.home / "hold").touch()

    def release(self):
        (self.home / "hold").unlink(missing_ok=True)

    def effects(self):
        """How often each (operation, token) has taken effect, as the upstreams themselves say."""
        lines = (self.home / "effects").read_text().split("\n")[:-1]
        return Counter(tuple(line.split()) for line in lines)

    def leftover_processes(self):
        """The command lines of our processes, except live gateways and their descendants."""
        listing = subprocess.check_output(["ps", "-Aww", "-o", "pid=,ppid=,args="], text=True)
        rows = [line.split(None, 2) for line in listing.splitlines()]
        parents = {int(pid): int(parent) for pid, parent, _ in rows}
        live = {p.process.pid for p in (self.shop, *self.gateways) if p.process.poll() is None}

        def is_kept(pid):
            return pid in live or (pid in parents and is_kept(parents[pid]))

        ours = {int(pid): words for pid, _, words in rows if str(self.home) in words}
        servers = [pid for pid, words in ours.items() if words == " ".join(self._desk)]
        spare = servers[len(self.gateways) :]
        return [words for pid, words in ours.items() if not is_kept(pid) or pid in spare]

    @property
    def _desk(self):
        return [*UPSTREAM, str(self.home)]
