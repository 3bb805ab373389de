"""The `init` command, which writes a starter project."""

import shlex
from pathlib import Path

import click

from reachgate.cli import common

_STARTER = Path(__file__).parents[2] / "project" / "starter"


@click.command()
@click.argument("where", metavar="[FOLDER]", type=click.Path(file_okay=False), default=".")
@common.json_option
def init(where: str, as_json: bool) -> None:
    """Start a project for your own agent.

    It writes a small example with comments and test cases, and overwrites nothing.
    """
    from reachgate.base.errors import Misuse

    folder = common.folder() / where
    names = sorted(path.relative_to(_STARTER) for path in _STARTER.rglob("*") if path.is_file())
    if taken := [str(folder / name) for name in names if (folder / name).exists()]:
        raise Misuse(f"There is already {', '.join(taken)}. Nothing was written.")
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes((_STARTER / name).read_bytes())
    if as_json:
        return common.print_json({"written": [folder / name for name in names]})
    command = "reachgate" if folder == Path() else f"reachgate -C {shlex.quote(str(folder))}"
    return common.print_line(
        "".join(f"Wrote {folder / name}\n" for name in names)
        + "\nTry:\n"
        + f"  {command} test\n"
        + f"""  {command} call helper notes.read '{{"path": "welcome.md"}}'\n"""
        + f"  {command} trace"
    )


COMMANDS = [init]
