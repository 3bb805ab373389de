"""Commands that show the credentials in environment variables."""

import re
from collections.abc import Iterable, Iterator

from reachgate.adapters.shell.operands import SEARCHES
from reachgate.adapters.shell.options import Options, options_of
from reachgate.adapters.shell.words import ShellCommand, Word

_SECRET_NAME = re.compile(
    r"(^|_)(TOKEN|SECRET|PASS|PASSWD|PASSPHRASE|PAT|CREDENTIALS|(API|ACCESS|PRIVATE|SIGNING)?KEY)"
    r"(?!_(FILE|PATH|DIR|NAME|URL|TTL))($|_)|PASSWORD|^(DATABASE|DB|REDIS|MONGO(DB)?)_UR[LI]$"
)
_SECRET_SEARCH = re.compile(
    r"token|secret|passw|key|cred|auth|aws|api|openai|anthropic|stripe|github|azure|^\W*$", re.I
)
_SHOWS_TEXT = ("echo", "printf", "cat", "base64", "xxd", "od", "rev", "tee")
_PASSES_TEXT_ON = (*_SHOWS_TEXT, "sort", "head", "tail", "less", "more", "uniq", "tr", "jq", "fold")


def is_secret_name(name: str) -> bool:
    """Whether an environment variable's name says that it holds a credential."""
    return _SECRET_NAME.search(name) is not None


def holds_secret(words: Iterable[Word | None]) -> bool:
    """Whether a word has the value of such a variable, which the line did not itself write out."""
    sources = (s for word in words if word and not word.is_known for s in word.sources)
    return any(source.startswith("$") and is_secret_name(source[1:]) for source in sources)


def credential_activities(command: ShellCommand, options: Options) -> Iterator[str]:
    name, reader = command.name, command.reader
    if command.is_assigned or (reader and _keeps_input(reader)):
        yield "keep-output-hidden"
        return
    if [file.text for file in command.output_files] == ["/dev/null"]:
        yield "keep-output-hidden"
        return
    if name in _SHOWS_TEXT and holds_secret([*command.arguments, command.input]):
        is_set_up = any(re.search(r"(^|/)\.(env|npmrc)", f.text) for f in command.output_files)
        yield from () if is_set_up else ["print-credentials"]
    elif name == "printenv" and any(map(is_secret_name, options.texts)):
        yield "print-credentials"
    elif _prints_environment(command, options) and not _is_narrowed(reader):
        yield "print-environment"


def _prints_environment(command: ShellCommand, options: Options) -> bool:
    if command.name == "env":
        return not command.launches and not options.has("-i", "--version", "--help")
    if command.name in ("export", "declare", "typeset"):
        return not (options.operands or command.sets_variables or options.has("-f", "-F"))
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
