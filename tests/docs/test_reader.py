"""A page with a mistake in it fails."""

import pytest

from tests.docs import pages
from tests.docs.reader import PageRunner

START = "```sh\nreachgate init\n```\n"
READ = """reachgate call helper notes.read '{"path": "welcome.md"}'"""


@pytest.mark.parametrize(
    ("language", "block", "error"),
    [
        ("sh", "reachgate chek", "No such command"),
        ("sh", "cat absent | sort", "No such file"),
        ("sh", "echo $UNSET_IN_THE_PAGE", "unbound variable"),
        ("sh", f"{READ}  # denied", r"done \(allowed\)"),
        ("console", f'$ {READ}\n{{"path": "other.md", …}}', "The page shows"),
        ("text", "Wrote nothing", "The page shows"),
        ("yaml", "agent: {id: a, policies: [{effect: allow, operation: note.read}]}", "note.read"),
        ("python", "from reachgate import Gate", "cannot import"),
        ("bash", "reachgate check", "What is a reader to do"),
        ("", "reachgate check", "What is a reader to do"),
    ],
)
def test_a_mistake_is_found(language, block, error, folder, write, monkeypatch):
    write(f"{START}\n```{language}\n{block}\n```\n", "page.md")
    monkeypatch.setattr(pages, "ROOT", folder)
    monkeypatch.chdir(folder)
    with PageRunner("page.md") as page, pytest.raises((AssertionError, ImportError), match=error):
        page.read()
