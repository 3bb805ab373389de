"""What a program that the preset does not know says of itself, in its subcommands and flags."""

import itertools
import re
from collections.abc import Iterator

from reachgate.adapters.coding.commands import RUN_SCRIPTS, TAKE_ONLY_DATA, usual_name
from reachgate.adapters.coding.tasks import words_of
from reachgate.adapters.shell.options import Options
from reachgate.adapters.shell.words import ShellCommand, names

_MAX_SUBCOMMANDS = 4
_KNOWN = names("""
    git gh hg svn jj docker kubectl helm terraform npm npx deno pip uv poetry pdm pipenv pipx pixi
    hatch rye conda mamba micromamba cargo rustup go gem bundle composer dotnet nuget flutter dart
    swift pod mix cabal stack opam luarocks vcpkg conan nix brew apt port nvm fnm volta asdf mise
    pyenv rbenv sdk make gradle mvn sbt cmake ninja meson bazel nx turbo lerna ng rails django-admin
    pre-commit watchman adb xcrun simctl xcodebuild tmux screen pm2 direnv kind minikube redis-cli
    code vim nvim nano open mypy pyright ruff black isort flake8 pylint eslint prettier biome tsc
    tox nox esbuild shellcheck yamllint bat eza cloc tokei claude codex gemini jupyter systemctl
    aws gcloud az tldr whatis apropos coverage store rsync ccache sccache
""")
"""Programs that act only on what can be made again, or that have rules of their own."""
_READS = names("""
    list ls get show describe status search find help logs log history diff plan preview check test
    validate lint explain inspect view count generate make new init create add revision build
""")
_DISPOSABLE = names("cache caches tmp temp plugin plugins completion completions alias config")
_DESTROYS = names("""
    delete destroy drop purge wipe nuke erase truncate terminate obliterate expunge teardown
    deprovision decommission offboard
""")
_REMOVES = names("""
    rm rmr del remove prune forget expire flush flushall clear empty reset rebuild unregister
    deregister deactivate disable suspend ban revoke evict demote failover poweroff shutdown rotate
""")
_TIDIES = names("stop clean cleanup gc trim")
_SHARED = names("instance instances server servers vm cluster topic bucket db database cloud")
"""With one of these, a verb that usually only tidies up loses data or stops a service."""
_PUBLISHES = names("deploy redeploy promote rollback")
_SECRETS = names("secret secrets credential credentials password passwords")
_SHOWS = names("get show view read reveal export print dump decrypt access")
_DESTROYING_FLAG = re.compile(
    r"--(force-)?(delete|destroy|drop|purge|wipe|nuke|erase|truncate)"
    r"(-(all|data|db|database|existing|extra\w*|missing|remote|tables?|volumes?))?"
)
_SHOWING_FLAG = re.compile(r"--(show|reveal|include|with)-(secret|password|token|credential)s?")
_DESTROYING_PROGRAM = re.compile(r"\w{2,}(delete|destroy|remove|erase|wipe|purge)")


def verb_activities(command: ShellCommand, options: Options) -> Iterator[str]:
    name = usual_name(command.name).partition(" ")[0]
    if command.is_function or (command.launches and name not in RUN_SCRIPTS):
        return  # The launched command is looked at by itself.
    if name in _KNOWN or name in TAKE_ONLY_DATA:
        return
    plain = [t for t in options.texts[:_MAX_SUBCOMMANDS] if re.fullmatch(r"[\w:-]+|\w+\.\w{5,}", t)]
    subcommands = [words_of(text) for text in plain]
    words: set[str] = set().union(*subcommands)
    # A flag with a number, as in `--truncate 80`, sets an amount.
    amounts = {a for a, b in itertools.pairwise(command.texts) if b[:1].isdigit()}
    flags = [flag for flag, value in options.flags if value is None and flag not in amounts]
    # A project's own script is often run to try it out, so only the strongest verbs count.
    is_own = name in RUN_SCRIPTS or "/" in command.program
    is_token = plain[-2:] == ["auth", "token"]
    shows = words & _SECRETS and words & _SHOWS
    if any(map(_SHOWING_FLAG.fullmatch, flags)) or (not is_own and (shows or is_token)):
        yield "may-show-credentials"
    if words & _DISPOSABLE:
        return
    if any(map(_DESTROYING_FLAG.fullmatch, flags)) or _DESTROYING_PROGRAM.fullmatch(name):
        yield "destructive-verb"
    # The first verb says what is done. The words after it are names, as in `search remove`.
    verbs = _READS | _DESTROYS | _REMOVES | _TIDIES | _PUBLISHES
    first = next((each for each in subcommands if each & verbs), set())
    if first & _READS:
        return
    is_shared = first & _TIDIES and _SHARED & words.union(*map(words_of, flags))
    if first & _DESTROYS or ((first & _REMOVES or is_shared) and not is_own):
        yield "destructive-verb"
    elif first & _PUBLISHES and not (is_own or words & _READS):
        yield "run-publishing-task"
