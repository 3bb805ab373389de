"""Commands that run other commands, such as `timeout 5 make`, `find -exec` and `ssh`."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from reachgate.adapters.shell.options import Options, split_options
from reachgate.adapters.shell.outputs import found_files, items_of
from reachgate.adapters.shell.words import (
    ANY_NAME,
    UNKNOWN_WORD,
    Doubt,
    Place,
    ShellCommand,
    Word,
    names,
)
from reachgate.base.text import quote

SHELLS = names("sh bash dash zsh ksh ash fish")


class Launch(NamedTuple):
    """A command that another starts: its words or, with `is_text`, a line for a shell."""

    words: Sequence[Word]
    is_text: bool = False
    place: Place | None = None
    folder: Word | None = None
    has_input: bool = True


class _Launcher(NamedTuple):
    valued: str = ""
    """The flags that take a value."""
    operands: int = 0
    """How many operands stand before the command."""
    flags: str | None = None
    """For a wrapper, whose every flag must be known: the others."""
    place: Place | None = None
    is_text: bool = False


_WRAPPERS = {
    "builtin": _Launcher(flags=""),
    "command": _Launcher(flags="-p"),
    "doas": _Launcher("-u", flags="-n"),
    "env": _Launcher("-u -C -S --unset --chdir", flags="-i -0"),
    "exec": _Launcher(flags="-c -l"),
    "nice": _Launcher("-n", flags=""),
    "nohup": _Launcher(flags=""),
    "setsid": _Launcher(flags="-f -w"),
    "stdbuf": _Launcher("-i -o -e", flags=""),
    "sudo": _Launcher("-u -g", flags="-E -H -n"),
    "time": _Launcher("-f", flags="-p -v"),
    "timeout": _Launcher("-k -s", 1, flags="-v"),
    "xargs": _Launcher("-d -I -L -n -P -s", flags="-0 -r -t -x"),
}
_OTHER_VALUED = {
    "doas": "-C",
    "exec": "-a",
    "nice": "--adjustment",
    "stdbuf": "--input --output --error",
    "sudo": "-C -D -p -R -T -U --user --group --chdir",
    "time": "-o --output --format",
    "timeout": "--signal --kill-after",
    "xargs": "-a -E --arg-file --delimiter --max-args --max-chars --max-procs",
}
"""The wrappers' flags that take a value, and whose effect is not followed."""
_CONTAINER = """-e -v -p -w -u -h -l -m --env --env-file --volume --publish --workdir --user --name
    --network --net --mount --platform --entrypoint --label --memory --cpus --add-host --gpus
    --restart --cap-add --device --pid --security-opt --tmpfs --shm-size --hostname --pull"""
_PACKAGE = """-p -w -C -F -n --package --from --with --python --project --directory --extra --group
    --env-file --workspace --filter --name --prefix --spec --dir --cwd"""
_RUNNERS = {
    name.strip(): launcher
    for listed, launcher in {
        "busybox, caffeinate, ionice, unbuffer, chronic, noglob, cross-env, xvfb-run, xcrun, "
        "entr, wsl, proxychains, torsocks, valgrind, winpty, pkexec": _Launcher(),
        "strace, ltrace": _Launcher("-e -o -p -s"),
        "gtimeout, flock, chroot, taskset, direnv exec, aws-vault exec": _Launcher("-k -s -w", 1),
        "dotenv, env-cmd, op run, doppler run, infisical run, railway run": _Launcher("-e -f -c"),
        "npx, pnpx, bunx, uvx, npm exec, pnpm exec, pnpm dlx, yarn exec, yarn dlx, bun x, uv run, "
        "uv tool run, pipx run, poetry run, pdm run, hatch run, pipenv run, pixi run, rye run, "
        "conda run, mamba run, micromamba run, bundle exec, composer exec, mise exec, asdf exec, "
        "rbenv exec, pyenv exec": _Launcher(_PACKAGE),
        "watch, git submodule foreach, git bisect run": _Launcher("-n", is_text=True),
        "ssh": _Launcher(
            "-i -p -l -o -F -J -L -R -D -b -c -E -S -W", 1, place=Place.ELSEWHERE, is_text=True
        ),
        "sshpass": _Launcher("-p -f"),
        "heroku run, adb shell": _Launcher("-a --app", place=Place.ELSEWHERE, is_text=True),
        "docker exec, docker container exec, docker compose exec": _Launcher(
            _CONTAINER, 1, place=Place.ELSEWHERE
        ),
        "docker run, docker container run, docker compose run": _Launcher(
            _CONTAINER, 1, place=Place.NEW_CONTAINER
        ),
        "kubectl exec, oc exec": _Launcher(
            "-n -c --namespace --container --context", 1, place=Place.ELSEWHERE
        ),
    }.items()
    for name in listed.split(",")
}
_RUNNER_PREFIXES = {" ".join(name.split()[:size]) for name in _RUNNERS for size in (1, 2, 3)}
_BEFORE_SUBCOMMAND = names(f"{_PACKAGE} -f -H -s --file --profile --context --namespace")
_DOCKERS = {"podman": "docker", "nerdctl": "docker", "docker-compose": "docker compose"}
_LINE_FLAGS = {
    **dict.fromkeys(("su", "script", "flock", "npx", "npm exec", "vagrant ssh"), "-c"),
    **dict.fromkeys(("fly ssh", "flyctl ssh", "gcloud ssh"), "-C --command"),
    **dict.fromkeys(("git rebase", "nodemon"), "-x --exec"),
    "ansible": "-a --args",
    "nix-shell": "--run",
}
_TAKE_LINES = names("tmux screen concurrently hyperfine")
_CALLED_LINE = re.compile(r'(?:system\(|do shell script) *"([^"]+)"')
_FIND_RUNS = ("-exec", "-execdir", "-ok", "-okdir")
_OWN_SUBCOMMANDS = names("run add remove install i publish unpublish npm test build config rm")


def wrapped(command: ShellCommand, doubts: list[Doubt]) -> Iterator[Launch]:
    """The commands that a system wrapper, such as `env`, `xargs` or `find`, starts."""
    name = command.name
    if name == "find":
        yield from _find_commands(command)
    elif launcher := _WRAPPERS.get(name):
        valued = f"{launcher.valued} {_OTHER_VALUED.get(name, '')}"
        options, words = _split(launcher._replace(valued=valued), command.arguments)
        if name == "command" and options.has("-v", "-V"):
            return  # It only prints where a program is.
        known = f"{launcher.flags} {launcher.valued} --".split()
        for flag, value in options.flags:
            is_odd = flag not in known or (name == "env" and flag not in ("-u", "-i", "-0", "--"))
            if is_odd or (value and not value.is_known):
                doubts.append(Doubt(f"the option {quote(flag)} of {name} is not known here", True))
        if not all(word.is_known for word in options.operands[: launcher.operands]):
            doubts.append(Doubt(f"an argument of {name} is known only when it runs", True))
        if name == "xargs":
            yield from _with_items(command, words, options.values("-I")[:1])
        elif name == "env" and options.has("-S"):
            yield Launch([*options.values("-S"), *words], is_text=True)
        elif words:
            folders = options.values("-C", "--chdir") if name == "env" else []
            yield Launch(words, folder=next(iter(folders), None))


def delegated(command: ShellCommand) -> Iterator[Launch]:
    """The commands that a package runner, a container tool or a remote shell starts."""
    name, words = _DOCKERS.get(command.name, command.name), command.arguments
    if name == "python":
        options = split_options(words, ("-W", "-X"), only_leading=True)
        if options.has("-m") and options.operands:
            yield Launch(options.operands)
    elif name == "parallel":
        yield from _parallel(command)
    elif name == "fd":
        yield from _fd_commands(words)
    while name in _RUNNER_PREFIXES and name not in _RUNNERS:
        words = split_options(words, _BEFORE_SUBCOMMAND, only_leading=True).operands
        first = words[0].text if words else ""
        is_binary = f"{name} {first}" not in _RUNNER_PREFIXES and first not in _OWN_SUBCOMMANDS
        if name in ("pnpm", "yarn") and is_binary and re.fullmatch(r"\w[\w-]*", first):
            yield Launch(words)  # These run a package's program by its name alone.
        name, words = f"{name} {first}", words[1:]
    if launcher := _RUNNERS.get(name):
        words = _split(launcher, words)[1]
        if launcher.place:  # Flags can also follow the host or the container.
            words = _split(launcher._replace(operands=0), words)[1]
        if not words and name == "ssh" and command.input:
            words = [command.input]
        if words := words[1:] if words and words[0].text == "--" else words:
            yield Launch(words, launcher.is_text, launcher.place)


def embedded(command: ShellCommand) -> Iterator[Launch]:
    """The shell lines among a command's other arguments, as in `git rebase -x` or `tmux new`."""
    name = command.name
    flags = next(
        (
            _LINE_FLAGS[k]
            for k in (name, *(f"{name} {t}" for t in command.texts[:2]))
            if k in _LINE_FLAGS
        ),
        "",
    ).split()
    lines = split_options(command.arguments, flags).values(*flags)
    if name in _TAKE_LINES:
        lines += [word for word in command.arguments if " " in word.text]
    elif name in ("awk", "gawk", "osascript"):
        lines += [
            w.with_text(text) for w in command.arguments for text in _CALLED_LINE.findall(w.text)
        ]
    place = Place.ELSEWHERE if name in ("ansible", "gcloud", "fly", "flyctl", "vagrant") else None
    yield from (Launch([line], True, place, has_input=False) for line in lines)


def shell_options(words: Sequence[Word]) -> Options:
    """A shell's flags, and then its script or line and that one's arguments."""
    return split_options(words, ("-o", "-O", "--rcfile", "--init-file"), only_leading=True)


def _split(launcher: _Launcher, words: Sequence[Word]) -> tuple[Options, Sequence[Word]]:
    options = split_options(words, launcher.valued.split(), only_leading=True)
    return options, options.operands[launcher.operands :]


def _with_items(
    command: ShellCommand, words: Sequence[Word], marks: Sequence[Word]
) -> Iterator[Launch]:
    """The commands of `xargs`: with its input's items at the mark or, with none, at the end."""
    items = items_of(command.input or UNKNOWN_WORD)
    if words and marks:
        yield from (Launch(_filled(words, marks[0].text, i), has_input=False) for i in items)
    elif words:
        yield Launch([*words, *items], has_input=False)


def _parallel(command: ShellCommand) -> Iterator[Launch]:
    words = split_options(command.arguments, ("-j", "-n"), only_leading=True).operands
    end = next((i for i, word in enumerate(words) if word.text == ":::"), len(words))
    template = words[:end] if any("{}" in w.text for w in words) else [*words[:end], Word("{}")]
    for item in words[end + 1 :] or items_of(command.input or UNKNOWN_WORD):
        yield Launch(_filled(template, "{}", item), is_text=True, has_input=False)


def _fd_commands(words: Sequence[Word]) -> Iterator[Launch]:
    for index, word in enumerate(words):
        if word.text in ("-x", "-X", "--exec", "--exec-batch") and words[index + 1 :]:
            options = split_options(words[:index], ("-e", "-t", "-E", "-d"))
            ending = "".join(f".{each.text}" for each in options.values("-e")[:1])
            item = Word(f"{[*options.texts[1:], '.'][0]}/{ANY_NAME}{ending}")
            yield Launch([*(w for w in words[index + 1 :] if w.text != "{}"), item])
            return


def _find_commands(command: ShellCommand) -> Iterator[Launch]:
    words: list[Word] | None = None
    folder = None
    for word in (*command.arguments, Word(";")):
        if words is None:
            words = [] if word.text in _FIND_RUNS else None
            folder = Word(f"./{ANY_NAME}") if word.text.endswith("dir") else None
        elif word.text == ";" or (word.text == "+" and words and words[-1].text == "{}"):
            for file in found_files(command.arguments):
                yield Launch(_filled(words, "{}", file), folder=folder)
            words = None
        else:
            words.append(word)


def _filled(words: Sequence[Word], mark: str, item: Word) -> list[Word]:
    return [
        Word(word.text.replace(mark, item.text), item.is_pattern, word.sources | item.sources)
        if mark in word.text
        else word
        for word in words
    ]
