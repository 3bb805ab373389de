"""A project with mistakes raises only ProjectError. One that loads can decide and be stored."""

import copy
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reachgate import Project, ProjectError
from reachgate.project.cases import run_cases
from reachgate.project.loading import read_settings
from reachgate.project.reading import YamlFile
from tests.fuzz.strategies import VALUES, examples

FULL_PROJECT = Path(__file__).with_name("whole.yaml").read_bytes()
DOCUMENTS = [document for document, _ in YamlFile("whole.yaml", FULL_PROJECT).documents]


def _places(value, keys=()):
    entries = value.items() if isinstance(value, dict) else enumerate(value)
    for key, item in entries:
        yield *keys, key
        if isinstance(item, dict | list):
            yield from _places(item, (*keys, key))


def _at(value, keys):
    for key in keys:
        value = value[key]
    return value


PLACES = list(_places(DOCUMENTS))
ODD = [
    "a..b",
    'args[""] == 1',
    "args.",
    "path:" + "x" * 300,
    "0001-01-01",
    "9999-12-31T23:59-23:00",
]
ODD += ["1+" * 2000 + "1", "${file:~nobody-here/x}", "${file:\0}", "1.1ms"]
WRITTEN = st.one_of(
    VALUES, st.sampled_from(ODD), st.sampled_from(PLACES).map(lambda keys: _at(DOCUMENTS, keys))
)
KEYS = st.sampled_from([keys[-1] for keys in PLACES if isinstance(keys[-1], str)] + ["", "<<", "["])


def check(folder):
    try:
        read_settings(folder)
        loaded = Project.load(folder)
    except ProjectError as error:
        assert str(error)
        assert all(problem.line > 0 and problem.message for problem in error.problems)
        return None
    stored = Project.from_snapshot(folder, loaded.snapshot)
    list(run_cases(loaded))
    for case, _ in loaded.cases:
        call, run = (case.agent, case.operation, case.arguments), {"context": case.context}
        decision = loaded.decide(*call, **run)
        assert "could not be checked" not in decision.message
        assert stored.decide(*call, **run).reason == decision.reason
    return loaded


@pytest.fixture
def folder(folder):
    (folder / "work").mkdir()
    return folder


def test_the_project_that_is_spoilt_here_loads_and_passes_its_cases(folder, write):
    write(FULL_PROJECT)
    assert [result.failures for result in run_cases(check(folder))] == [[], [], []]


@examples(150)
@given(changes=st.lists(st.tuples(st.sampled_from(PLACES), WRITTEN, st.none() | KEYS), max_size=2))
def test_any_value_under_any_key(folder, write, changes):
    documents = copy.deepcopy(DOCUMENTS)
    for keys, value, beside in sorted(changes, key=lambda change: -len(change[0])):
        holder = _at(documents, keys[:-1])
        holder[beside if beside and isinstance(holder, dict) else keys[-1]] = copy.deepcopy(value)
    write("\n---\n".join(json.dumps(each, ensure_ascii=False) for each in documents).encode())
    check(folder)


TYPOS = [
    *(
        "",
        ":",
        ": ",
        "- ",
        "\t",
        "\n",
        "\n---\n",
        "{",
        "}",
        "[",
        "]",
        ",",
        "'",
        '"',
        "#",
        "? ",
        "|",
    ),
    *("&a ", "*a", "*limit", "<<: *limit, ", "!", "!!binary ", "%", "：", "，", "\u3000", "\ufeff"),
    *("\r", "\x85", "\0", "\x1b", "\\U99999999", "!%ff "),
]


@examples(150)
@given(
    edits=st.lists(
        st.tuples(
            st.integers(0, len(FULL_PROJECT)),
            st.integers(0, 3),
            st.sampled_from([*map(str.encode, TYPOS), b"\xff", b"\xff\xfe"]),
        ),
        max_size=3,
    )
)
def test_any_typo(folder, write, edits):
    text = FULL_PROJECT
    for place, length, typed in edits:
        text = text[:place] + typed + text[place + length :]
    write(text)
    check(folder)
