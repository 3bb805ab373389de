"""The manual's pages, and the examples in them."""

import re
from typing import NamedTuple

from tests.support import ROOT

PAGES = [
    "README.md",
    "README.zh-CN.md",
    "CONTRIBUTING.md",
    *sorted(page.relative_to(ROOT).as_posix() for page in (ROOT / "docs").rglob("*.md")),
]

_INSTALLS = "It downloads packages, as CI has done before the tests."
_TESTS = "It is what runs the tests."
NOT_RUN = {
    ("README.md", "make demo"): _INSTALLS,
    ("README.md", "make test"): _TESTS,
    ("CONTRIBUTING.md", "make "): _TESTS,
    ("CONTRIBUTING.md", ".ci/run"): _TESTS,
    ("docs/benchmarks.md", "pip install "): _INSTALLS,
    ("docs/benchmarks.md", "python benchmarks/"): "It needs peers that CI does not install.",
    ("docs/guides/govern-mcp-servers.md", "npm install "): _INSTALLS,
    ("docs/guides/govern-mcp-servers.md", "python3 -m venv "): _INSTALLS,
    ("docs/deployment.md", "pip install "): _INSTALLS,
    ("docs/deployment.md", "docker compose "): "It needs Docker, and images from the network.",
}
"""The only commands that the tests skip, by page and first words, each with the reason."""

_BLOCK = re.compile(
    r"(?:`(?P<file>[\w/]+\.\w+)`:\n\n)?^ *(?P<fence>```+|~~~+)(?P<language>[^\n]*)\n"
    r"(?P<text>.*?)^ *(?P=fence)$",
    re.S | re.M,
)


class Example(NamedTuple):
    """One code block, or one command from a shell block."""

    language: str
    text: str
    file: str | None = None
    """Where to save it, if the sentence before it ends like "in `agents/helper.yaml`:"."""
    shown: str = ""
    """What the page says that a command prints."""


def text_of(page):
    return (ROOT / page).read_text("utf-8")


def name_of_test(page):
    page = "index" if page == "docs/README.md" else page
    return "test_" + re.sub(r"\W", "_", page.removeprefix("docs/").removesuffix(".md")).lower()


def pages_with_no_test():
    """The pages that no test here is named after. A translation is compared, and is not run."""
    tests = "".join(path.read_text("utf-8") for path in (ROOT / "tests/docs").glob("test_*.py"))
    originals = (page for page in PAGES if not page.endswith(".zh-CN.md"))
    return [page for page in originals if f"def {name_of_test(page)}(" not in tests]


def examples(page):
    for block in _BLOCK.finditer(text_of(page)):
        joined = block["text"].replace("\\\n", "")
        if block["language"] == "sh":
            yield from (Example("sh", line) for line in joined.splitlines() if line)
        elif block["language"] == "console":
            before, *commands = re.split(r"^\$ ", joined, flags=re.M)
            assert not before, f"A console block starts with a command: {before}"
            for line, _, shown in (command.partition("\n") for command in commands):
                yield Example("sh", line, shown=shown)
        else:
            yield Example(block["language"], block["text"], block["file"])
