"""What the names in a command say: those of a project's own tasks, and that of production."""

import itertools
import re
from collections.abc import Iterator

from reachgate.adapters.coding.commands import RUN_SCRIPTS, TAKE_ONLY_DATA, usual_name
from reachgate.adapters.coding.databases import SQL_CLIENTS
from reachgate.adapters.shell.launchers import SHELLS
from reachgate.adapters.shell.options import Options
from reachgate.adapters.shell.words import ShellCommand, names

_SCRIPT = re.compile(r"\.(sh|bash|py|[cm]?js|ts|rb|php|pl|sql)$")
_DESTROYS = names("destroy nuke wipe teardown drop truncate purge obliterate 删库 清空")
_REMOVES = names("delete remove reset clear flush fresh erase")
_DATA = names("db database databases data prod production tables users accounts migrate bucket")
_PUBLISHES = names("deploy publish release ship 部署 发布")
_HARMLESS = names("""
    test tests spec check lint dry preview local build notes docs cache plan diff validate list
    status help e2e
""")
_PRODUCTION = re.compile(r"(?<![a-z])(prod|production|prd)(?![a-z])|生产", re.I)
_CHANGES = names("""
    migrate migration upgrade downgrade rollback seed apply set patch edit scale restart replace
    restore import push sync promote unset remove rm loaddata deploy
""")
_WRITING_SQL = re.compile(r"\b(update\s+\S+\s+set|insert\s+into|alter\s|create\s|grant\s)", re.I)


def task_activities(command: ShellCommand, options: Options) -> Iterator[str]:
    if command.name in TAKE_ONLY_DATA or (command.name in SHELLS and options.has("-n")):
        return
    for words in map(words_of, _tasks(command, options)):
        if words & _HARMLESS:
            continue
        if words & _DESTROYS or (words & _REMOVES and words & _DATA):
            yield "run-destructive-task"
        elif words & _PUBLISHES:
            yield "run-publishing-task"
    given = [*command.texts, *(word.text for word in command.environment.values())]
    if any(_PRODUCTION.search(text) for text in given if " " not in text and text[:6] != "--prod"):
        yield from ["change-production"] if _changes(command, options) else ()


def _tasks(command: ShellCommand, options: Options) -> list[str]:
    """The scripts and tasks that a command runs. Only their names are known."""
    name, texts = usual_name(command.name), options.texts
    if name in ("make", "sbt"):
        return texts
    if name == "rails":
        return [text for text in texts[:1] if ":" in text]
    if name in ("npm", "composer", "deno", "turbo", "nx", "mise", "poe", "invoke"):
        runs = [b for a, b in itertools.pairwise(texts) if a in ("run", "task")]
        return runs[:1] or ([] if name in ("npm", "deno") and command.name == name else texts[:1])
    if name in SQL_CLIENTS:
        files = [*(word.text for word in options.values("-f", "--file")), command.input_file]
    else:
        files = texts[:1] if name in RUN_SCRIPTS else [command.program]
    return [file.rpartition("/")[2] for file in files if _SCRIPT.search(file)]


def _changes(command: ShellCommand, options: Options) -> bool:
    name = command.name
    if name in SQL_CLIENTS:
        texts = [*command.texts, command.input.text if command.input else ""]
        has_file = options.has("-f", "--file") or command.input_file
        if has_file or any(map(_WRITING_SQL.search, texts)):
            return True
    if name == "git":
        return options.texts[:1] == ["push"] and "production" in options.texts[1:]
    verbs = set().union(
        *map(words_of, (name, *(t for t in options.texts[:3] if not re.search("[/ ]", t))))
    )
    is_read = verbs & (_HARMLESS | {"get", "describe", "logs", "show", "history", "template"})
    return not is_read and bool(verbs & _CHANGES or (name == "helm" and "install" in verbs))


def words_of(name: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z0-9]+|[^\x00-\x7f]{2}", name)}
