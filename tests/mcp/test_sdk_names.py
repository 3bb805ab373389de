"""The gateway uses only the SDK's public names, which a minor release of the SDK keeps."""

import ast
import importlib
import inspect
import re
from pathlib import Path

import mcp
import pytest

from tests.support import ROOT

SOURCES = sorted((ROOT / "src").rglob("*.py"))
USERS = [path for path in SOURCES if re.search(r"(?m)^\s*(from|import) mcp\b", path.read_text())]


def is_private(name):
    return name.startswith("_") and not name.endswith("__") and name != "_"


@pytest.fixture(scope="module")
def sdk_private_names():
    """Each private word in the SDK's source, apart from the protocol's own field `_meta`."""
    sources = (path.read_text() for path in Path(mcp.__file__).parent.rglob("*.py"))
    words = {word for source in sources for word in re.findall(r"\b_\w+", source)}
    return set(filter(is_private, words)) - {"_meta"}


def private_uses(source, sdk_private_names):
    tree, from_sdk = ast.parse(source), set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            module = getattr(node, "module", None)
            for alias in node.names:
                parts = [*(module.split(".") if module else ()), *alias.name.split(".")]
                if parts[0] not in ("mcp", "mcp_types"):
                    continue
                from_sdk.add(alias.asname or alias.name)
                exported = module and getattr(importlib.import_module(module), "__all__", None)
                is_unlisted = exported and "." in module and alias.name not in exported
                if any(map(is_private, parts)) or is_unlisted:
                    yield ".".join(parts)
        elif isinstance(node, ast.Attribute) and node.attr in sdk_private_names:
            if ast.unparse(node.value) not in ("self", "super()"):  # See the next function.
                yield node.attr
        elif isinstance(node, ast.keyword) and node.arg in sdk_private_names:
            yield node.arg
        elif isinstance(node, ast.Constant) and node.value in sdk_private_names:
            yield node.value  # An option's key, or a name for `getattr`.


def inherited_private_uses(path):
    """The private members of an SDK class that a subclass in this file reads or replaces."""
    module = importlib.import_module(".".join(path.relative_to(ROOT / "src").with_suffix("").parts))
    for node in ast.parse(path.read_text()).body:
        if isinstance(node, ast.ClassDef):
            bases = [
                b for b in getattr(module, node.name).__mro__ if b.__module__.startswith("mcp")
            ]
            theirs = " ".join(map(inspect.getsource, bases))
            for name in set(re.findall(r"(?:self\.|super\(\)\.|def )(_\w+)", ast.unparse(node))):
                if is_private(name) and re.search(rf"(self\.|def ){name}\b", theirs):
                    yield name


@pytest.mark.parametrize("path", USERS, ids=lambda path: "/".join(path.parts[-3:]))
def test_no_private_name_of_the_sdk_is_used(path, sdk_private_names):
    assert [*private_uses(path.read_text(), sdk_private_names), *inherited_private_uses(path)] == []


@pytest.mark.parametrize(
    "source",
    [
        "import mcp.shared._otel",
        "from mcp.shared._otel import send_span",
        "from mcp.server.runner import modern_error_data",
        "manager._session_owners.clear()",
        "send(method, params, {'_span': span})",
    ],
)
def test_each_kind_of_private_use_is_found(source, sdk_private_names):
    assert list(private_uses(source, sdk_private_names))
