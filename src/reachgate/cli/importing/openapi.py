"""The `import openapi` command."""

from pathlib import Path

import click

from reachgate.base.text import count
from reachgate.cli import common, importing


@click.command("openapi")
@click.argument("name")
@click.argument("document", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--owner", metavar="NAME", help="The tool's owner. Needed the first time.")
@click.option("--url", metavar="URL", help="The API's address, if not the document's first server.")
@click.option(
    "--only",
    "patterns",
    metavar="PATTERN",
    multiple=True,
    help="Import only operations whose name or METHOD /path matches. Can be repeated.",
)
@click.option(
    "--tag",
    "tags",
    metavar="TAG",
    multiple=True,
    help="Import only operations with this tag. Can be repeated.",
)
@common.json_option
def openapi(
    name: str,
    document: Path,
    owner: str | None,
    url: str | None,
    patterns: tuple[str, ...],
    tags: tuple[str, ...],
    as_json: bool,
) -> None:
    """Register an HTTP API from its OpenAPI document.

    DOCUMENT is a JSON or YAML file in OpenAPI 3.0 or 3.1, or Swagger 2.0. The tool goes to
    tools/NAME.yaml, and whatever cannot be imported is listed. Nothing is contacted.

    \b
      reachgate import openapi shop shop.yaml --owner alice --tag orders --only 'GET /products*'
    """
    from reachgate.importers.openapi import OperationSelection, import_openapi

    report = import_openapi(
        common.folder(), document, name, owner, url, OperationSelection(patterns, tags)
    )
    if as_json:
        notes = {
            "skipped": [note._asdict() for note in report.skipped],
            "notes": [note._asdict() for note in report.notes],
        }
        common.print_json(report.imported._asdict() | notes)
        return
    importing.report(report.imported)
    sections = {f"Skipped {count(len(report.skipped), 'operation')}": report.skipped}
    for heading, section in (sections | {"Notes": report.notes}).items():
        if section:
            common.print_line(f"\n{heading}:")
            for about, text in section:
                common.print_line(f"  {' '.join(about.split())}: {text}.")


IMPORTS = [openapi]
