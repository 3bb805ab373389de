"""Passes one hook event to the resident process, and starts that process if none answers.

A copy runs from the hook's folder, as `python -I -S relay.py CLIENT OPTION...`. It starts for every
event, so it imports only modules that are built in.

A request is its fields, each ended by a NUL, then a NUL, then the event. A reply is the text to
print, a NUL, and the exit status as one digit. Without a whole reply, the request is sent again.
"""

import _socket
import posix
import sys
import time

PASSED = (
    b"CLAUDE_PROJECT_DIR",
    b"CLAUDE_CODE_ENTRYPOINT",
    b"REACHGATE_KEY",
    b"CI",
    b"GITHUB_ACTIONS",
)
"""The variables that go with each event."""
INHERITED = (b"HOME", b"TMPDIR", b"REACHGATE_DATABASE")
"""The variables that a resident process reads itself. Other values get another process."""


def encode(text: str) -> bytes:
    return text.encode(sys.getfilesystemencoding(), "surrogateescape")


def exchange(name: str, request: bytes, deadline: float) -> bytes:
    connection = _socket.socket(_socket.AF_UNIX)
    try:
        connection.settimeout(max(deadline - time.monotonic(), 0.001))
        connection.connect(f"{name}.sock")  # Relative, as macOS allows only 104 bytes.
        connection.sendall(request)
        connection.shutdown(_socket.SHUT_WR)
        reply = b"".join(iter(lambda: connection.recv(1 << 20), b""))
        return reply if reply[-2:-1] == b"\0" else b""
    except OSError:
        return b""
    finally:
        connection.close()


def start_and_exchange(name: str, request: bytes, deadline: float) -> bytes:
    import subprocess

    command = [sys.executable, "-E", "-P", "-m", "reachgate.coding.hooks.resident", name]
    process = None
    while time.monotonic() < deadline:
        if process is None or process.poll() == 0:  # It exits so if another one holds the lock.
            with open(f"{name}.log", "ab") as log:  # noqa: PTH123
                process = subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
        elif process.returncode:
            return encode(f"reachgate: The hook failed. See {posix.getcwd()}/{name}.log\n\x002")
        time.sleep(0.05)
        if reply := exchange(name, request, deadline):
            return reply
    return b"reachgate: The hook gave no answer in time.\n\x002"


def main() -> None:
    given = [word[10:] for word in sys.argv if word.startswith("--timeout=")]
    deadline = time.monotonic() + float(given[0] if given else 20)
    variables = [b"%s=%s" % (key, posix.environ.get(key, b"")) for key in PASSED]
    fields = [b"%d" % posix.getppid(), *variables, *map(encode, sys.argv[1:])]
    request = b"\0".join([*fields, b"", sys.stdin.buffer.read()])
    identity = repr([sys.executable, *map(posix.environ.get, INHERITED)]).encode(errors="replace")
    name = f"resident-{int.from_bytes(identity) % (2**61 - 31):x}"
    posix.chdir(__file__.rpartition("/")[0])
    reply = exchange(name, request, deadline) or start_and_exchange(name, request, deadline)
    stream = sys.stdout if reply[-1:] == b"0" else sys.stderr
    stream.buffer.write(reply[:-2])
    stream.flush()
    posix._exit(0 if reply[-1:] == b"0" else 2)


if __name__ == "__main__":
    main()
