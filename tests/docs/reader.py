"""Runs the examples on a page of the manual, from top to bottom.

| A block of | Is |
|---|---|
| `sh`, `console` | Run. A command must exit 0, unless it says "exits N" or "denied" |
| `python` | Run, with the names of the page's earlier blocks |
| `text` | Compared with what was printed last, as is the output in a `console` block |
| `yaml` | Saved, by default as reachgate.yaml, and the project must then load with no warning |
| `mermaid` | A picture, and left alone |
| any other | Saved under the name that the page gives it. SQL is run on that file |

In output, `…` stands for anything. In a command, `req_…` is the latest such id that was printed.
"""

import ast
import asyncio
import contextlib
import io
import os
import re
import sqlite3
import subprocess
import textwrap
from pathlib import Path

from click.testing import CliRunner

from reachgate.cli import main
from tests.docs.pages import NOT_RUN, examples, text_of
from tests.support import free_port

_SERVES = re.compile(r"reachgate (-C \S+ )?(serve|demo [^#]*--serve)\b")
_PLAIN_COMMAND = re.compile(r"reachgate (?:'[^']*'|[^'|&<>;#])*(#.*)?")
_CAPTURED_COMMAND = re.compile(r"(?:export )?(?P<name>\w+)=\$\((?P<command>reachgate [\w -]*)\)")
_VARIABLE_TEXT = re.compile(r"[0-9a-f]{20,}|\d+\.\d+(?= ?m?s\b)")
"""Ids and durations, which differ between runs."""


class PageRunner(contextlib.ExitStack):
    """Runs one page's examples. It changes the current folder and environment as a shell would."""

    def __init__(self, path):
        super().__init__()
        self.path, self.port = path, free_port()
        not_run = tuple(start for page, start in NOT_RUN if page == path)
        self.remaining = [
            example
            for example in examples(path)
            if example.language != "mermaid" and not example.text.startswith(not_run)
        ]
        self.names = {}
        """The global names that the page's Python examples share."""
        self.printed = []
        self._substitutions = {"127.0.0.1:8000": f"127.0.0.1:{self.port}"}

    def substitute(self, written, local):
        """Replace a host or a download in the examples with a local one."""
        assert written in text_of(self.path)
        self._substitutions[written] = str(local)

    def read(self, until=None):
        """Follow the examples: to the end, or up to the next one that holds this text."""
        assert until is None or any(until in example.text for example in self.remaining), until
        while self.remaining and (until is None or until not in self.remaining[0].text):
            self.follow()

    def follow(self):
        """Follow one example."""
        language, _, file, shown = self.remaining[0]
        text = self.take()
        if language == "sh":
            expect(shown, self.run(text, _exit_status(text, shown)))
        elif language == "text":
            expect(text, self.printed[-1])
        elif language == "python" and not file:
            self.execute(text)
        elif language == "sql":
            with contextlib.closing(sqlite3.connect(file)) as database:
                database.executescript(text)
        else:
            assert file or language == "yaml", f"What is a reader to do with this?\n{text}"
            self.save(text, file or "reachgate.yaml")

    def take(self):
        """Remove the next example and return its text, for a test that handles it itself."""
        text = self.remaining.pop(0).text
        for written, local in self._substitutions.items():
            text = text.replace(written, local)
        return text

    def save(self, text, file):
        Path(file).parent.mkdir(parents=True, exist_ok=True)
        Path(file).write_text(text, "utf-8")
        if file.endswith(".yaml"):
            project = next(p for p in Path(file).parents if (p / "reachgate.yaml").exists())
            self.run(f"reachgate -C {project} check --strict")

    def save_within(self, frame, file):
        """The next example is a fragment, which takes the place of the line `HERE` in `frame`."""
        fragment = self.take()
        self.save(re.sub(r"( *)HERE", lambda line: textwrap.indent(fragment, line[1]), frame), file)

    def execute(self, source):
        code = compile(source, self.path, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        with contextlib.redirect_stdout(io.StringIO()) as output:
            if awaited := eval(code, self.names):
                asyncio.run(awaited)
        self.printed.append(output.getvalue())

    def run(self, line, status=0):
        """Run one shell command, and return what it printed."""
        line = re.sub(r"\b([a-z]+_)…", self._latest_id, line)
        if _SERVES.match(line):
            exited, output = self._serve(line)
        elif _PLAIN_COMMAND.fullmatch(line):
            exited, output = _run_in_process(line)
        elif kept := _CAPTURED_COMMAND.fullmatch(line):
            exited, output = _run_in_process(kept["command"])
            os.environ[kept["name"]] = output.rstrip("\n")
        else:
            exited, output = _run_in_shell(line)
        assert exited == status, f"$ {line}\n{output}"
        self.printed.append(output)
        return output

    def _latest_id(self, placeholder):
        return re.findall(rf"\b{placeholder[1]}[0-9a-f]+\b", "\n".join(self.printed))[-1]

    def _serve(self, line):
        """Start a server that runs until the page ends. It always listens on loopback."""
        command = f"exec {line.partition('#')[0]} --port {self.port}"
        command += " --host 127.0.0.1" if "--host" in line else ""
        log = self.enter_context((Path.home() / "server.log").open("w+"))
        server = subprocess.Popen(["bash", "-c", command], stdout=subprocess.PIPE, stderr=log)
        self.enter_context(server)
        self.callback(server.terminate)
        for printed in map(bytes.decode, server.stdout):
            if f"127.0.0.1:{self.port}" in printed:
                return 0, printed
        return server.wait(), Path(log.name).read_text()


def _run_in_process(line):
    """Run a `reachgate` command without starting Python. The shell still splits the words."""
    words = subprocess.check_output(["bash", "-euc", rf"printf '%s\0' {line}"], text=True)
    result = CliRunner().invoke(main, words.split("\0")[1:-1], catch_exceptions=False)
    return result.exit_code, result.output


def _run_in_shell(line):
    """Run a command in bash, and keep its variables and folder for the next command."""
    done = subprocess.run(
        ["bash", "-aeuo", "pipefail", "-c", f"{{ {line}\n}} >&2\n(exit $?)\nenv -0"],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if done.returncode == 0:
        os.environ.update(entry.split("=", 1) for entry in done.stdout.split("\0")[:-1])
        os.chdir(os.environ["PWD"])
    return done.returncode, done.stderr


def _exit_status(line, shown):
    if said := re.search(r"# .*\bexits (\d)", line):
        return int(said[1])
    return int("# denied" in line or shown.startswith("denied"))


def expect(shown, printed):
    """Check that the output has what the page shows, ignoring white space."""
    wanted, found = ("".join(_VARIABLE_TEXT.sub("0", text).split()) for text in (shown, printed))
    pattern = ".*".join(map(re.escape, wanted.split("…")))
    assert re.search(pattern, found), f"The page shows:\n{shown}\nIt printed:\n{printed}"
