"""A real server on a loopback port, in a thread of the test's process."""

import asyncio
import contextlib
import os
import re
import subprocess
import threading
from concurrent.futures import Future

import httpx2

from reachgate.admin import keys
from reachgate.admin.actor import Actor
from reachgate.server.process.serving import listen, open_server
from reachgate.store.tables.keys import KeyKind
from tests.support import REACHGATE, eventually


class RunningServer:
    def __init__(self, server):
        self.server = server
        self.url = server.url
        self.gateway = server.app_state.gateway
        """The server's gateway. Its blocking forms work from the test's thread."""
        self.actor = Actor(server.app_state.deployment)
        self.http = httpx2.Client(base_url=self.url, trust_env=False, timeout=60)

    def key(self, kind, name=None, seconds=3600):
        """key("agent", "helper"), key("person", "alice"), key("host") or key("metrics")."""
        return keys.create(self.actor, KeyKind(kind), name or kind, seconds).secret

    def request(self, method, path, key, json=None, headers=(), **options):
        headers = {**({"Authorization": f"Bearer {key}"} if key else {}), **dict(headers)}
        return self.http.request(method, path, json=json, headers=headers, **options)

    def get(self, path, key=None, **options):
        return self.request("GET", path, key, **options)

    def post(self, path, key=None, json=None, **options):
        return self.request("POST", path, key, json, **options)


@contextlib.contextmanager
def serving(folder, port=0, **options):
    """Serve a project in a thread. `options` are those of Gateway.open."""
    opened = Future()

    async def serve():
        try:
            with listen("127.0.0.1", port) as listener:
                async with open_server(folder, listener, **options) as server:
                    opened.set_result(server)
                    await server.until_stopped()
        except Exception as error:
            opened.set_exception(error)

    thread = threading.Thread(target=asyncio.run, args=(serve(),), daemon=True)
    thread.start()
    server = opened.result()
    running = RunningServer(server)
    try:
        eventually(lambda: server.started or not thread.is_alive())
        assert server.started
        yield running
    finally:
        running.http.close()
        server.should_exit = True
        thread.join()


@contextlib.contextmanager
def command(folder, *options, env=None):
    """`reachgate serve` as a process, with its `url`. Its log goes to the file `log`."""
    log = folder.parent / f"{folder.name}.log"
    words = [*REACHGATE, "-C", folder, "serve", "--port", "0", *options]
    env = {**os.environ, **(env or {})}
    with (
        log.open("wb") as errors,
        subprocess.Popen(words, stdout=subprocess.PIPE, stderr=errors, env=env) as process,
    ):
        try:
            found = re.search(r"(https?://\S+) ", process.stdout.readline().decode())
            assert found, log.read_text()
            process.url, process.log = found[1], log
            yield process
        finally:
            process.terminate()
            try:
                process.wait(30)
            finally:
                process.kill()
