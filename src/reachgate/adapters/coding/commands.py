"""The `command` resources of a command: its subcommands in order, alone and with each flag."""

import re
from collections.abc import Iterator, Sequence

from reachgate.adapters.shell.launchers import SHELLS
from reachgate.adapters.shell.operands import SEARCHES
from reachgate.adapters.shell.options import Options
from reachgate.adapters.shell.words import ANY_TEXT, ShellCommand, Word, names
from reachgate.policy.rules.patterns import has_dotdot

MAX_SUBCOMMANDS = 6
MAX_FLAGS = 100
_MAX_WORD_LENGTH = 100

_ALSO_CALLED = {
    name: usual
    for usual, others in {
        "docker": "podman nerdctl",
        "docker compose": "docker-compose podman-compose",
        "kubectl": "oc k microk8s.kubectl",
        "terraform": "tofu terragrunt",
        "npm": "pnpm yarn bun cnpm",
        "gradle": "gradlew",
        "mvn": "mvnw",
        "make": "just task gmake",
        "rails": "rake",
        "django-admin": "manage.py django",
        "fly": "flyctl",
        "serverless": "sls",
        "apt": "apt-get aptitude dnf yum zypper apk",
        "gh": "glab",
        "redis-cli": "valkey-cli",
    }.items()
    for name in others.split()
}
_RUN_TASKS = ("gradle", "mvn", "make", "rails")
"""The programs of which each operand is a subcommand."""
RUN_SCRIPTS = SHELLS | names("python node ruby php perl tsx ts-node")
TAKE_ONLY_DATA = SEARCHES | names("""
    echo printf cat head tail less ls tree cd pushd mkdir touch cp mv ln rm rmdir find fd wc sed awk
    jq yq sort cut tr diff stat file du test [ which type man tee tar zip curl wget xargs env
    timeout time nohup nice command exec eval ssh bunx uvx pytest jest vitest mocha rspec set
""")
_RUN_TESTS = names("npm cargo go dotnet deno composer mix swift flutter dart playwright ng hatch")
_CHECK_TASK = re.compile(r"(tests?|t|spec|e2e|lint|bench|coverage|jest|vitest|mocha)([:_-].+)?")
_GIT_FLAGS = ("--hard", "--force", "--force-with-lease", "--delete", "--mirror")


def usual_name(name: str) -> str:
    """The best-known program that takes the same commands, such as `npm` for `pnpm`."""
    return _ALSO_CALLED.get(name, name)


def command_names(command: ShellCommand, options: Options) -> Iterator[str]:
    """The names of `git -C x push -f origin`: `git`, `git push`, `git push -f` and so on."""
    name, operands = command.name, options.operands
    if name in TAKE_ONLY_DATA:
        operands = []
    elif command.launches:
        # The launched command has its own names, so only the launcher's subcommands are kept.
        size = 1 if usual_name(name) in ("npm", "npx") else 2
        operands = [] if name in RUN_SCRIPTS else operands[:size]
    elif usual_name(name) in _RUN_TESTS:
        operands = _up_to_tests(operands)
    flags = list(dict.fromkeys(_flags(name, options)))[:MAX_FLAGS]
    words = [_word(word) for word in operands[: MAX_SUBCOMMANDS + 1]]
    yield from _spellings(name, words, flags)
    if name in RUN_SCRIPTS and words:
        yield from _spellings(words[0].rpartition("/")[2], words[1:], flags)


def _up_to_tests(operands: list[Word]) -> list[Word]:
    """The operands without those of a test or lint task, which only choose what it checks."""
    start = 1 if operands and operands[0].text in ("run", "run-script", "task") else 0
    is_check = operands[start:] and _CHECK_TASK.fullmatch(operands[start].text)
    return operands[: start + 1] if is_check else operands


def _spellings(name: str, words: Sequence[str], flags: Sequence[str]) -> Iterator[str]:
    for program in dict.fromkeys((name, usual_name(name))):
        starts = [[program, *words[:size]] for size in range(min(len(words), MAX_SUBCOMMANDS) + 1)]
        if program in _RUN_TASKS:
            starts += ([program, word] for word in words[1:])
        for start in map(" ".join, starts):
            yield start
            yield from (f"{start} {flag}" for flag in flags)


def _flags(name: str, options: Options) -> Iterator[str]:
    for flag, value in options.flags:
        yield _word(Word(flag))
        if value is not None and (text := _word(value)) != "_" and name not in SEARCHES:
            yield f"{flag}={text}"
        if name == "git" and len(flag) > 3 and flag not in _GIT_FLAGS:  # Git takes `--har`.
            yield from (full for full in _GIT_FLAGS if full.startswith(flag))


def _word(word: Word) -> str:
    """A word as rules see it: `$` if it is not known, and `_` if it is a text and not a name."""
    if word.text == ANY_TEXT:
        return "$"
    is_name = re.fullmatch(rf"\S{{1,{_MAX_WORD_LENGTH}}}", word.text) and not has_dotdot(word.text)
    return word.shown if is_name else "_"
