"""`approvals --watch`, which shows each held call as it comes and takes one key as the answer."""

import contextlib
import os
import select
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import click

from reachgate.base.text import count
from reachgate.cli import common

if TYPE_CHECKING:
    from reachgate.admin.governance import Governance
    from reachgate.policy.approvals import Approval

_POLL_SECONDS = 0.25
_KEYS = "[y] yes  [a] always  [n] no  [s] skip  [q] quit"
_WHERE = "`approvals --watch`"


def watch_approvals(by: str | None, describe: "Callable[[Approval], str]") -> None:
    """Ask about each request that waits for one person alone, until they quit."""
    from reachgate.admin.personal import OwnApprovals

    governance = common.governance(last_good=True)
    personal = governance.actor.policy.settings.personal
    if not (personal or by):
        raise click.UsageError("This project is not personal, so say who you are with --as.")
    if personal and by not in (None, personal):
        raise click.UsageError(f"In this project --watch answers only as {personal}.")
    if not sys.stdin.isatty():
        raise click.UsageError("--watch needs a terminal. In a script, use `reachgate approve`.")
    own = OwnApprovals(governance.actor, by)
    shown: set[str] = set()
    with _single_keys(), contextlib.suppress(KeyboardInterrupt, EOFError):
        click.echo("Waiting for held calls. Press q to quit.")
        while True:
            waiting = [each for each in governance.approvals() if each.id not in shown]
            if not waiting:
                _read_key()
                continue
            shown.add((approval := waiting[0]).id)  # An agent most likely waits for the newest.
            click.echo(f"\n{describe(approval)}")
            if older := len(waiting) - 1:
                click.echo(f"  {count(older, 'older request')} after this one.")
            if own.person and own.is_own(approval):
                common.print_line(_ask(governance, approval.id, own.person))
            else:
                click.echo("This one is for other approvers, so it cannot be answered here.")


def _ask(governance: "Governance", approval_id: str, person: str) -> str:
    """Take one answer, and return what came of it."""
    import termios

    from reachgate import Misuse

    termios.tcflush(sys.stdin, termios.TCIFLUSH)  # A key from before was not about this call.
    click.secho(_KEYS, bold=True)
    while (state := governance.approval(approval_id).state) == "pending":
        try:
            if (key := _read_key()) == "s":
                return "Skipped."
            if key == "n":
                governance.reject(approval_id, by=person)
                return "Rejected."
            if key in ("y", "a"):
                reason = f"Agreed in {_WHERE}."
                done = governance.approve(approval_id, by=person, reason=reason, always=key == "a")
                kept = " A grant keeps this approval: see `reachgate grants`." * (key == "a")
                return f"Approved. {done.warning or 'Tell the agent to try again.'}{kept}"
        except Misuse as error:
            common.print_error(str(error))
    return f"It is now {state}."


def _read_key() -> str:
    """Wait briefly for a key. Raises EOFError if it is the one to quit."""
    if not select.select([sys.stdin], [], [], _POLL_SECONDS)[0]:
        return ""
    typed = os.read(sys.stdin.fileno(), 1024)  # An arrow key or pasted text is no answer.
    if typed in (b"", b"q", b"\x04"):
        raise EOFError
    return typed.decode(errors="replace").lower()


@contextlib.contextmanager
def _single_keys() -> Iterator[None]:
    import termios
    import tty

    before = termios.tcgetattr(sys.stdin)
    tty.setcbreak(sys.stdin)
    try:
        yield
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, before)
