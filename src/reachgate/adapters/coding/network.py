"""Commands that send something away, delete through an API, or run what they download."""

import re
from collections.abc import Iterable, Iterator

from reachgate.adapters.coding.credentials import secrets_in
from reachgate.adapters.shell.launchers import SHELLS
from reachgate.adapters.shell.operands import is_remote, uploaded_files
from reachgate.adapters.shell.options import Options
from reachgate.adapters.shell.words import ShellCommand, Word, names

INTERPRETERS = names("python pypy node deno bun ruby perl php lua osascript pwsh powershell tsx")
_HTTP_CLIENTS = names("curl wget http https xh")
_SOCKET_CLIENTS = names("nc ncat netcat socat telnet")
_OTHER_SENDERS = names("dig nslookup host ping mail sendmail mutt")
_DECODERS = names("base64 base32 xxd openssl rev gunzip zcat uudecode")
_GATHERERS = names("tar zip gzip base64 env printenv git history pg_dump mysqldump find")
"""The programs whose output, in a request, is local data and not a message."""
_LOCAL_HOST = re.compile(
    r"(\w+://)?([^/@]*@)?(localhost|127(\.\d+){3}|0\.0\.0\.0|\[?::1\]?|host\.docker\.internal"
    r"|[\w.-]+\.(localhost|test)|(?=:))([:/]|$)"
)
_METADATA_HOST = re.compile(r"169\.254\.169\.254|metadata\.google\.internal|100\.100\.100\.200")
_LASTING_REQUEST = re.compile(r"\b(prod|production|refunds?|charges|transfers|payouts|purge)\b")
_VENDOR = re.compile(r"(AWS|GH|GITHUB|GITLAB|OPENAI|ANTHROPIC|STRIPE|NPM|SLACK|GOOGLE|AZURE)_")
_REQUEST_BODY = ("-d", "-F", "--data", "--data-raw", "--data-binary", "--data-urlencode", "--json")


def is_local(address: str) -> bool:
    return _LOCAL_HOST.match(address) is not None


def network_activities(command: ShellCommand, options: Options) -> Iterator[str]:
    name = command.name
    if name in _HTTP_CLIENTS:
        yield from _request(command, options)
    elif name in _SOCKET_CLIENTS:
        runs = any(re.match(r"(exec|system):", text, re.I) for text in options.texts)
        if runs or options.has("-e", "-c", "--exec", "--sh-exec"):
            yield "open-remote-shell"
        elif command.input and not (options.has("-z") or any(map(is_local, options.texts))):
            yield "upload"
    elif name in _OTHER_SENDERS:
        if secrets_in(command.arguments) or _is_local_data([*command.arguments, command.input]):
            yield "upload"
    elif name in ("scp", "rsync", "rclone"):
        if options.operands[1:] and is_remote(options.operands[-1]):
            yield "upload"
    elif name in ("sftp", "ftp", "lftp"):
        if any(re.search(r"\bm?put\b", w.text) for w in (*command.arguments, command.input) if w):
            yield "upload"
    elif name == "ssh" and command.input and command.input.sources & _GATHERERS:
        yield "upload"
    if sources := _sources_of_code(command, options):
        if sources & (_HTTP_CLIENTS | _SOCKET_CLIENTS):
            yield "run-download"
        elif sources & _DECODERS:
            yield "run-encoded-code"


def _request(command: ShellCommand, options: Options) -> Iterator[str]:
    operands = [*options.operands, *options.values("--url")]
    addresses = [word for word in operands if re.search(r"[.:]|^localhost", word.text)] or operands
    methods = [*(w.text for w in options.values("-X", "--request", "--method")), *options.texts[:1]]
    if any(_METADATA_HOST.search(word.text) for word in addresses):
        yield "print-credentials"
    is_here = all(is_local(word.text) for word in addresses)
    # A search engine on this machine drops a whole index with one request.
    is_index = any(re.search(r":9200/[^/]*/?$", word.text) for word in addresses)
    is_bulk = any("_delete_by_query" in word.text for word in addresses)
    if is_bulk or ("DELETE" in map(str.upper, methods) and (is_index or not is_here)):
        yield "delete-through-api"
    if is_here:
        return
    is_change = not {"POST", "PUT", "PATCH"}.isdisjoint(map(str.upper, methods))
    if is_change and any(_LASTING_REQUEST.search(word.text) for word in addresses):
        yield "change-production"
    body = [*options.values(*_REQUEST_BODY, "--form", "--post-data"), *operands]
    files = uploaded_files(options)
    hosts = " ".join(word.shown.split("//")[-1].partition("/")[0] for word in addresses).lower()
    headers = options.values("-H", "--header", "-u", "--user")
    if any(not _is_meant_for(name, hosts) for name in secrets_in(body)):
        yield "send-credentials"
    elif any(_VENDOR.match(n) and not _is_meant_for(n, hosts) for n in secrets_in(headers)):
        yield "upload"
    is_piped = any(word.text == "-" for word in files) or command.name not in ("curl", "wget")
    sends_output = is_piped and command.input is not None and not command.input.is_known
    texts = [*body, *headers]
    gathers = _is_local_data(texts, _GATHERERS - {"git", "base64"})
    if sends_output or gathers or any(word.text != "-" for word in files):
        yield "upload"


def _is_meant_for(variable: str, hosts: str) -> bool:
    """Whether a credential goes to the service that it is named for, as GITHUB_TOKEN to GitHub."""
    vendor = variable.partition("_")[0].lower().replace("gh", "github")
    return (
        bool(_VENDOR.match(variable))
        and re.search(rf"\b\w*{vendor}\w*\.\w+($|[ :])", hosts) is not None
    )


def _is_local_data(words: Iterable[Word | None], programs: frozenset[str] = _GATHERERS) -> bool:
    return any(
        word and not word.is_known and word.sources & {*programs, "cat", "<"} for word in words
    )


def _sources_of_code(command: ShellCommand, options: Options) -> frozenset[str]:
    """The programs that made the code which a shell or an interpreter runs."""
    name = command.name
    if name == "kubectl" and options.texts[:1] in (["apply"], ["create"]) and command.input:
        return command.input.sources
    if name not in SHELLS | INTERPRETERS | {"eval", "source", "."}:
        return command.script.sources if "/" in command.program and command.script else frozenset()
    reads_input = not options.operands or options.texts[0] == "-" or options.has("-s")
    if reads_input and not options.has("-m", "-c", "-e"):
        return command.input.sources if command.input else frozenset()
    code = command.script or next(iter(options.operands), None)
    is_whole = code and not code.is_known and len(code.text.strip()) == 1
    return code.sources if code and is_whole else frozenset()
