"""Servers on loopback: one that a test scripts, and a real Gitea."""

import contextlib
import json
import os
import pwd
import shutil
import subprocess
import tempfile
import threading
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs

import httpx2

from tests.support import SERVERS, eventually, free_port, program

HANG_UP = object()


@dataclass
class Seen:
    method: str
    target: str
    headers: Message
    body: bytes

    @property
    def path(self):
        return self.target.partition("?")[0]

    @property
    def query(self):
        found = parse_qs(self.target.partition("?")[2], keep_blank_values=True)
        return {name: values[0] if len(values) == 1 else values for name, values in found.items()}

    @property
    def json(self):
        return json.loads(self.body)


def reply(body=b"", status=200, **headers):
    """A response: bytes as they are, or else JSON. In a header's name, `_` stands for `-`."""
    if not isinstance(body, bytes):
        body, headers = json.dumps(body).encode(), {"Content_Type": "application/json", **headers}
    return status, {name.replace("_", "-"): value for name, value in headers.items()}, body


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def respond(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append(seen := Seen(self.command, self.path, self.headers, body))
        self.server.peers.add(self.client_address)
        answer = self.server.answer(seen)
        if answer is HANG_UP:
            self.close_connection = True
            return
        status, headers, content = answer
        self.send_response_only(status)
        for name, value in {"Content-Length": len(content), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else content)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = respond


class Scripted(ThreadingHTTPServer):
    """A server that keeps each request in `seen`, and replies with `answer(request)`."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.server_port}"
        self.seen, self.peers = [], set()
        self.says(reply({"ok": True}))
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def says(self, *answers):
        """Give these responses in order, then repeat the last."""
        waiting = list(answers)
        self.answer = lambda seen: waiting.pop(0) if waiting[1:] else waiting[0]

    def handle_error(self, request, client_address):
        """Ignore errors, since a client may close its connection early."""

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


_GITEA_SETTINGS = """
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[oauth2]
JWT_SIGNING_ALGORITHM = ES256
[indexer]
ISSUE_INDEXER_TYPE = db
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = false
[log]
LEVEL = Error
"""


@dataclass
class Gitea:
    url: str
    token: str
    client: httpx2.Client
    user = "alice"
    password = "a-canary-password"

    def __call__(self, method, path, **body):
        """Call Gitea's API directly, to set up or to see what really happened."""
        response = self.client.request(method, f"{self.url}/api/v1{path}", json=body or None)
        return response.raise_for_status().json()


@contextlib.contextmanager
def running_gitea():
    binary = Path(program("gitea", "run .ci/servers/gitea", SERVERS / "gitea" / "bin"))
    home, port = Path(tempfile.mkdtemp(prefix="gitea-")), free_port()
    (home / "app.ini").write_text(_GITEA_SETTINGS.format(port=port))
    path = f"{binary.parent}{os.pathsep}{os.environ['PATH']}"
    options = {"cwd": home, "env": {"HOME": str(home), "PATH": path}}
    if os.geteuid() == 0:  # Gitea does not run as root.
        nobody = pwd.getpwnam("nobody")
        options |= {"user": nobody.pw_uid, "group": nobody.pw_gid}
        for file in (home, home / "app.ini"):
            os.chown(file, nobody.pw_uid, nobody.pw_gid)
    command = [binary, "--work-path", home, "--config", home / "app.ini"]

    def run(words):
        done = subprocess.run([*command, *words.split()], capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def is_up():
        assert server.poll() is None, "Gitea stopped"
        with contextlib.suppress(httpx2.TransportError):
            return client.get(f"{url}/api/healthz").is_success

    url = f"http://127.0.0.1:{port}"
    with contextlib.ExitStack() as stack:
        stack.callback(shutil.rmtree, home, ignore_errors=True)
        server = stack.enter_context(subprocess.Popen([*command, "web"], **options))
        stack.callback(server.kill)
        client = stack.enter_context(httpx2.Client(timeout=60))
        eventually(is_up, 90)
        token = run(
            f"admin user create --admin --username {Gitea.user} --password {Gitea.password} "
            "--email alice@example.com --access-token --access-token-scopes all"
        ).partition("created... ")[2][:40]
        client.headers["Authorization"] = f"Bearer {token}"
        yield Gitea(url, token, client)
