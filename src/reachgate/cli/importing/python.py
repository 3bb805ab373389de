"""The `import python` command."""

import sys
from typing import Any

import click

from reachgate.cli import common, importing


@click.command("python")
@click.argument("name")
@click.argument("source", metavar="MODULE:OBJECT")
@click.option("--owner", required=True, help="The tool's owner.")
def python(name: str, source: str, owner: str) -> None:
    """Register the tools of an OpenAI Agents, LangChain or pydantic-ai agent.

    OBJECT is an agent, a tool, a function or a list of them. MODULE, a name or a .py file, is run.

    \b
      reachgate import python shop app.py:agent --owner alice
    """
    from reachgate.base.errors import Misuse
    from reachgate.base.text import quote
    from reachgate.base.values import plain
    from reachgate.importers.python import import_functions
    from reachgate.integrations.definitions import definitions

    operations: dict[str, Any] = {}
    for found in definitions(_load(source)):
        if found.parameters is None:
            common.print_error(f"{quote(found.name)} is left out: it has no schema to import.")
            continue
        described = {"description": found.description} if found.description else {}
        operation = {"action": "write", **described, "parameters": plain(found.parameters)}
        if operations.setdefault(found.name, operation) != operation:
            raise Misuse(f"Two different tools are named {quote(found.name)}. Rename one.")
    if not operations:
        raise Misuse(f"{source} has no tools to import.")
    imported, notes = import_functions(common.folder(), name, owner, source, operations)
    importing.report(imported)
    for note in notes:
        common.print_line(f"  {note}")


def _load(source: str) -> Any:
    import contextlib
    import runpy
    from importlib import import_module
    from pathlib import Path

    from reachgate.base.errors import Misuse
    from reachgate.base.text import did_you_mean, quote

    module, _, attribute = source.rpartition(":")
    if not module or not attribute:
        raise Misuse(f"{quote(source)} names no object. Write it like app.py:agent.")
    is_file = module.endswith(".py")
    sys.path.insert(0, str(Path(module).resolve().parent if is_file else Path.cwd()))
    try:
        with contextlib.redirect_stdout(sys.stderr):
            names = runpy.run_path(module) if is_file else vars(import_module(module))
    except (Exception, SystemExit) as error:
        raise Misuse(f"{module} failed to load: {type(error).__name__}: {error}") from None
    if attribute not in names:
        raise Misuse(f"{module} has no {quote(attribute)}.{did_you_mean(attribute, names)}")
    return names[attribute]


IMPORTS = [python]
