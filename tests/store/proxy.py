"""A loopback relay in front of a test's own server, which can hang or lose an answer."""

import contextlib
import socket
import threading


class Proxy:
    def __init__(self, port):
        self._target = port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._open = []
        self.port = self._listener.getsockname()[1]
        self.flowing = threading.Event()
        """While this event is clear, no data passes in either direction."""
        self.flowing.set()
        self.cut = None
        """A word and a flag. The first commit after the word breaks the connection.

        The flag says whether that commit still reaches the server."""
        threading.Thread(target=self._accept, daemon=True).start()

    def instead(self, url):
        return url.replace(f":{self._target}/", f":{self.port}/")

    def close(self):
        self.flowing.set()
        _end(self._listener, *self._open)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                self._open += (client, server := socket.socket())
                server.connect(("127.0.0.1", self._target))
                for pair in (client, server), (server, client):
                    threading.Thread(target=self._pump, args=pair, daemon=True).start()

    def _pump(self, source, sink):
        armed = False
        with contextlib.suppress(OSError):
            source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65536):
                self.flowing.wait()
                cut = self.cut
                armed = bool(cut) and (armed or cut[0] in data)
                if armed and b"COMMIT\0" in data:
                    self.cut = None
                    _end(source)
                    if cut[1]:
                        sink.sendall(data)
                    break
                sink.sendall(data)
        _end(source, sink)


def _end(*sockets):
    for one in sockets:
        with contextlib.suppress(OSError):
            one.shutdown(socket.SHUT_RDWR)
        one.close()
