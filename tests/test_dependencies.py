"""The packages that the source imports are the ones that pyproject.toml declares."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parent.parent
FROM_A_FRAMEWORK = {"agents", "langchain", "langchain_core", "langgraph", "google"}
"""The integrations import the user's own framework, and pydantic-ai installs the model SDKs."""
LOADED_INDIRECTLY = {"httptools", "tzdata"}
"""By uvicorn and by zoneinfo."""


def imported_modules():
    found = set()
    for path in (ROOT / "src").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                found.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                found.add(node.module)
    return {name.partition(".")[0] for name in found} - {"reachgate", *sys.stdlib_module_names}


def names(requirements):
    return {canonicalize_name(Requirement(text).name) for text in requirements}


def test_imports_and_declared_dependencies_agree():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = [texts for extra, texts in project["optional-dependencies"].items() if extra != "dev"]
    declared = names(project["dependencies"]).union(*map(names, extras))
    installed = packages_distributions()
    providers = {
        module: set(map(canonicalize_name, installed.get(module, [module])))
        for module in imported_modules() - FROM_A_FRAMEWORK
    }

    undeclared = {module for module, found in providers.items() if not found & declared}
    unused = declared - LOADED_INDIRECTLY - set().union(*providers.values())

    assert (undeclared, unused) == (set(), set())
