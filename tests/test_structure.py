"""Rules of the source's structure that import-linter cannot state."""

import re
from pathlib import Path

import reachgate

SOURCE = Path(reachgate.__file__).parent


def test_one_module_builds_the_inputs_of_a_decision():
    builds = re.compile(r"(?<![\w.])(?<!class )(Facts|Call)\(|\b(facts\.Facts|call\.Call)\(")
    found = [path for path in SOURCE.rglob("*.py") if builds.search(path.read_text("utf-8"))]
    assert found == [SOURCE / "policy/inputs.py"]
