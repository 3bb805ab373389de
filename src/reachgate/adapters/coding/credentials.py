"""Commands that show the credentials in environment variables."""

import re
from collections.abc import Iterable, Iterator

from reachgate.adapters.shell.operands import SEARCHES
from reachgate.adapters.shell.options import Options, options_of
from reachgate.adapters.shell.words import Destination, ShellCommand, Word, is_secret_name, names

_SECRET_SEARCH = re.compile(
    r"token|secret|passw|key|cred|auth|aws|api|openai|anthropic|stripe|github|azure|^\W*$", re.I
)
_MAKE_VALUES = names("curl openssl uuidgen python node")
_SHOWS_TEXT = ("echo", "printf", "cat", "base64", "xxd", "od", "rev", "tee")
_PASSES_TEXT_ON = (*_SHOWS_TEXT, "sort", "head", "tail", "less", "more", "uniq", "tr", "jq", "fold")


def secrets_in(words: Iterable[Word | None]) -> list[str]:
    """The variables in these words that hold a credential which the line did not make itself."""
    unknown = (word for word in words if word and not word.is_known)
    sources = (each for word in unknown if not word.sources & _MAKE_VALUES for each in word.sources)
    return [source[1:] for source in sources if source[0] == "$" and is_secret_name(source[1:])]


def credential_activities(command: ShellCommand, options: Options) -> Iterator[str]:
    name, reader = command.name, command.reader
    if command.destination is not Destination.SHOWN or (reader and _keeps_input(reader)):
        yield "keep-output-hidden"
        return
    if [file.text for file in command.output_files] == ["/dev/null"]:
        yield "keep-output-hidden"
        return
    if name in _SHOWS_TEXT and secrets_in([*command.arguments, command.input]):
        is_set_up = any(re.search(r"(^|/)\.(env|npmrc)", f.text) for f in command.output_files)
        yield from () if is_set_up else ["print-credentials"]
    elif _prints_one(name, options.texts):
        yield "print-credentials"
    elif _prints_environment(command, options) and not _is_narrowed(reader):
        yield "print-environment"


def _prints_one(name: str, operands: list[str]) -> bool:
    if name == "pass":  # With no subcommand, it shows the entry that is named.
        return bool(operands) and operands[0] not in ("ls", "list", "init")
    return name == "printenv" and any(map(is_secret_name, operands))


def _prints_environment(command: ShellCommand, options: Options) -> bool:
    if command.name == "env":
        return not command.launches and not options.has("-i", "--version", "--help")
    if command.name in ("docker", "podman"):
        return "inspect" in options.texts[:2] and any(".Env" in text for text in command.texts)
    if command.name == "history":
        return not options.flags
    if command.name == "ps":
        return "-E" in command.texts or bool(
            re.fullmatch(r"[auxw]*e[auxw]*", "".join(command.texts[:1]))
        )
    if command.name in ("export", "declare", "typeset"):
        return not (options.operands or command.environment or options.has("-f", "-F"))
    return command.name in ("printenv", "set") and not command.arguments


def _keeps_input(reader: ShellCommand) -> bool:
    """Whether a command uses its input, as a login does, or only counts it."""
    options = options_of(reader.name, reader.arguments)
    is_quiet = reader.name in SEARCHES and options.has("-q", "-c")
    logs_in = options.has("--password-stdin", "--with-token") or "login" in options.texts[:2]
    return is_quiet or logs_in or reader.name in ("wc", "sha256sum", "shasum")


def _is_narrowed(reader: ShellCommand | None) -> bool:
    """Whether the rest of a pipe keeps only the names of variables, or only harmless variables."""
    while reader:
        options, text = options_of(reader.name, reader.arguments), " ".join(reader.texts)
        if _keeps_input(reader) or (reader.name in ("cut", "awk", "sed") and "=" in text):
            return True
        if reader.name in SEARCHES:
            patterns = [word.text for word in (*options.values("-e"), *options.operands)]
            if not (options.has("-v") or any(map(_SECRET_SEARCH.search, patterns))):
                return True
        elif reader.name not in _PASSES_TEXT_ON:
            return False
        reader = reader.reader
    return False
