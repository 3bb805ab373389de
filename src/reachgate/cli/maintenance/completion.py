"""`reachgate completion`: print click's completion script for a shell."""

import click


@click.command()
@click.argument("shell", metavar="SHELL", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Set up Tab completion for bash, zsh or fish.

    It prints a script for that SHELL. To load it, add one line to the shell's start-up file. Bash
    must be version 4.4 or later. In zsh, put the line after `compinit`.

    \b
      eval "$(reachgate completion bash)"    # in ~/.bashrc
      eval "$(reachgate completion zsh)"     # in ~/.zshrc
      reachgate completion fish | source     # in ~/.config/fish/config.fish
    """
    from click.shell_completion import shell_complete

    shell_complete(
        ctx.find_root().command, {}, "reachgate", "_REACHGATE_COMPLETE", f"{shell}_source"
    )


COMMANDS = [completion]
