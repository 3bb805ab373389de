"""Runs one program, and ends all that it started when it exits or the gateway disconnects.

This file is a script: `python -I -S reaper.py FD FILE ARGV…`, as the leader of a new session.
FD is a socket. The gateway's end closes on a timeout, on a cancel and when the gateway dies, even
by SIGKILL. The reaper answers on it with `exit CODE` or `error ERRNO`.

It starts for every command, so it imports as little as it can.
"""

import os
import select
import signal
import sys

_PR_SET_CHILD_SUBREAPER = 36


def _adopt_orphans() -> None:
    """Become a subreaper, so that daemons which leave the process group stay descendants."""
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _children() -> list[int]:
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208
        try:
            with open(f"/proc/{name}/stat", "rb") as file:  # noqa: PTH123
                if int(file.read().rpartition(b")")[2].split()[1]) == os.getpid():
                    found.append(int(name))
        except (OSError, IndexError):
            continue  # The process has just exited.
    return found


def _end_descendants() -> None:
    """Kill all descendants. The children of each killed process become children of this one."""
    try:
        while sys.platform == "linux":
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                children = _children()
                for child in children:
                    os.kill(child, signal.SIGKILL)
                for child in children:
                    os.waitpid(child, 0)
    except (ChildProcessError, PermissionError):
        return  # None is left, or one has become another user.


def _watch(control: int, file: str, argv: list[str]) -> str:
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    # Scripts signal their own process group, and the reaper is in it.
    for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    try:
        child = os.posix_spawn(file, argv, os.environ, setsigdef=(signal.SIGPIPE, signal.SIGXFSZ))
    except OSError as error:
        return f"error {error.errno}"
    while control not in select.select([control, woken], [], [])[0]:
        os.read(woken, 4096)
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == child:
                return f"exit {os.waitstatus_to_exitcode(ended[1])}"
    return ""


def main() -> None:
    control = os.dup(int(sys.argv[1]))  # Low enough for `select`, and not inherited.
    os.close(int(sys.argv[1]))
    try:
        _adopt_orphans()
        answer = _watch(control, sys.argv[2], sys.argv[3:])
        _end_descendants()
        os.write(control, answer.encode())
    finally:
        os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    main()
