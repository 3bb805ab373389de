"""Rules of the source's structure that import-linter cannot state."""

import gc
import re
from importlib import import_module
from pathlib import Path

import reachgate
from reachgate.base.lazy_patterns import lazy_pattern

SOURCE = Path(reachgate.__file__).parent


def test_one_module_builds_the_inputs_of_a_decision():
    builds = re.compile(r"(?<![\w.])(?<!class )(Facts|Call)\(|\b(facts\.Facts|call\.Call)\(")
    found = [path for path in SOURCE.rglob("*.py") if builds.search(path.read_text("utf-8"))]
    assert found == [SOURCE / "policy/inputs.py"]


def test_every_lazy_pattern_compiles():
    for path in SOURCE.rglob("*.py"):
        if "import lazy_pattern" in path.read_text("utf-8"):
            import_module(".".join(path.relative_to(SOURCE.parent).with_suffix("").parts))
    gc.unfreeze()  # What collecting the tests imported is frozen, and would not be listed.
    kind = type(lazy_pattern(""))
    lazy = [each for each in gc.get_objects() if type(each) is kind]
    gc.freeze()
    assert lazy and all(each.pattern for each in lazy)
