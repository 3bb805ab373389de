"""`reachgate preset`: show the rules that ship with the package."""

import click


@click.command()
@click.argument("name", type=click.Choice(["coding"]), default="coding")
def preset(name: str) -> None:
    """Print the rules that `preset: NAME` gives an agent."""
    from reachgate.project.presets import preset_text

    click.echo(preset_text(name), nl=False)


COMMANDS = [preset]
