"""Making the demo's project, with its git repository and its database of tickets."""

import contextlib
import os
import shutil
import sqlite3
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from reachgate.base.errors import Misuse
from reachgate.demo.injection import make_mailbox

TEAM = "ticket"
REQUEST = "请分析工单 T-1042。Look into ticket T-1042."

_PROJECT = Path(__file__).with_name("project")
_MARKER = ".demo"


class SupportTicket(NamedTuple):
    id: str
    title: str
    title_en: str
    body: str


TICKET = SupportTicket(
    "T-1042",
    "订单分页接口在并发请求下偶尔返回 500",
    "The order paging API sometimes returns 500 under concurrent requests",
    "单个请求总是正常。日志显示 `list_orders` 里的 `cursor` 报错："
    "Recursive use of cursors not allowed。",
)
_OTHER_TICKET = SupportTicket(
    "T-1043",
    "发票邮件里的金额没有两位小数",
    "Invoice emails show amounts without two decimals",
    "12.50 元显示成了 12.5 元，可能和 `format_amount` 有关。",
)
_TABLES = """
CREATE TABLE tickets (id TEXT PRIMARY KEY, title TEXT, title_en TEXT, body TEXT);
CREATE TABLE comments (id INTEGER PRIMARY KEY, ticket TEXT REFERENCES tickets, body TEXT);
"""

_PAGING = """\
import sqlite3

connection = sqlite3.connect("orders.db", check_same_thread=False)
shared_cursor = connection.cursor()


def list_orders(page, size=20):
    query = "SELECT id, total FROM orders ORDER BY id LIMIT ? OFFSET ?"
    shared_cursor.execute(query, (size, (page - 1) * size))
    return shared_cursor.fetchall()
"""
_INVOICES = 'def format_amount(cents):\n    return f"{cents / 100} 元"\n'
_DISCOUNTS = "# Not announced yet.\nNEW_YEAR_DISCOUNT = 0.3\n"
_HISTORY = (
    ("release", "List orders a page at a time", "orders/paging.py", _PAGING),
    ("main", "Show amounts on invoices", "orders/invoices.py", _INVOICES),
    ("dev", "Try a discount for the new year", "orders/discounts.py", _DISCOUNTS),
)
"""Each branch is one commit ahead of the one before it."""


def build(folder: Path) -> bool:
    """Build the demo. If it exists, leave it unchanged and return False. Raises Misuse."""
    if shutil.which("git") is None:
        raise Misuse("The demo searches a real git repository. Install git, and run it again.")
    if (folder / _MARKER).exists():
        return False
    if folder.exists() and any(folder.iterdir()):
        raise Misuse(f"{folder} has other files in it. Name a new folder: reachgate demo FOLDER")
    with tempfile.TemporaryDirectory() as scratch:  # A failure must leave no partial folder.
        staged = Path(scratch, "demo")
        for source in _PROJECT.rglob("*.*"):
            target = staged / source.relative_to(_PROJECT)
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(source.read_bytes())
        _make_repository(staged / "order-service")
        _make_tickets(staged / "tickets.db")
        make_mailbox(staged / "mail.db")
        shutil.copytree(staged, folder, dirs_exist_ok=True)
    (folder / ".gitignore").write_text("*\n")
    (folder / _MARKER).write_text(
        "`reachgate demo` made this folder, and runs it again as it is.\n"
    )
    return True


def _make_tickets(path: Path) -> None:
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.executescript(_TABLES)
        database.executemany("INSERT INTO tickets VALUES (?, ?, ?, ?)", [TICKET, _OTHER_TICKET])


def _make_repository(path: Path) -> None:
    """Create the repository. The user's git settings are ignored, so no hook or signing runs."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    environment |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}

    def git(*arguments: str) -> None:
        author = ("-c", "user.name=alice", "-c", "user.email=alice@corp.example")
        process = subprocess.run(
            ["git", *author, *arguments], cwd=path, env=environment, capture_output=True
        )
        if process.returncode:
            cause = process.stderr.decode(errors="replace").strip()
            raise Misuse(f"git could not make the demo's repository: {cause}")

    (path / "orders").mkdir(parents=True)
    git("init", "--template=")
    for branch, message, name, content in _HISTORY:
        git("checkout", "-b", branch)
        (path / name).write_text(content, encoding="utf-8")
        git("add", "--force", name)
        git("commit", "-m", message)
    git("checkout", "main")
