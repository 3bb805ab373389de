"""The files that a command's arguments name, and what the command does to each."""

import re
from collections.abc import Callable, Iterable, Iterator
from enum import Enum, auto
from typing import NamedTuple

from reachgate.adapters.shell.options import Options
from reachgate.adapters.shell.outputs import found_files
from reachgate.adapters.shell.words import ANY_TEXT, ShellCommand, Word, names

SEARCHES = names("grep egrep fgrep zgrep rg ag ack")
_REMOTE = re.compile(r"[\w.@-]+:|\w+://")


class Use(Enum):
    NAME = auto()
    """It is listed, run or loaded, and its content is not shown."""
    READ = auto()
    MOUNT = auto()
    """It is handed to a container."""
    CREATE = auto()
    """It is made if it is missing, and otherwise left as it is."""
    WRITE = auto()
    WRITE_INSIDE = auto()
    """It is written if its parent is a folder, as by a copy into that folder."""
    MOVE = auto()
    DELETE = auto()


class FileUse(NamedTuple):
    word: Word
    use: Use
    is_recursive: bool = False
    target: Word | None = None
    """Where it is moved to."""


_NO_FILES = names("""
    echo printf export unset set alias declare local typeset readonly read trap eval sleep seq expr
    basename dirname which whereis type command hash man tr kill pkill killall pgrep printenv true
    false exit return yes date jobs wait let ssh
""")
_ONLY_NAMES = names("""
    ls ll tree stat file du df wc test [ cd pushd popd realpath readlink source . md5sum md5 shasum
    sha1sum sha256sum cksum ssh-add ssh-copy-id direnv dotenv fd eza exa lsof code mktemp docker
    podman docker-compose ssh-keyscan lsattr getfacl
""")
_LOADING_FLAGS = re.compile(
    r"-i|--?(env|dotenv|kube|ssl|tls|identity|private|key|cert|ca|user|config|netrc|var|cred)[\w-]*"
    r"|--?(exclude|ignore|filter|secret)[\w-]*"
)
_TEXT_FLAGS = names("-m -k -e --message --title --body --grep --name --query --notes --description")
_OUTPUT_FLAGS = names("-o -out --out --output --outfile --out-file --out-dir --output-file")
_IN_PLACE_FLAGS = ("--write", "--fix", "--in-place", "--inplace")
_GIT_SHOWS = names("show diff blame cat-file add grep hash-object")


def file_uses(command: ShellCommand, options: Options) -> Iterable[FileUse]:
    """What a command does to files. An unknown program is taken to read each argument."""
    name = command.name
    if name in ("docker", "podman") and "run" in options.texts[:2]:
        # A container can do anything to a folder that it is given. The workspace's is expected.
        mounts = (
            word.with_text(word.text.partition(":")[0]) for word in options.values("-v", "--volume")
        )
        return [FileUse(word, Use.MOUNT) for word in mounts if word.text.startswith("/")]
    if name in _NO_FILES or command.launches:
        return ()
    if name == "find":
        deletes = options.has("-delete") and not options.has("-empty")
        files = found_files(command.arguments)
        return [FileUse(file, Use.DELETE if deletes else Use.NAME) for file in files]
    if name == "gio" and options.texts[:1] in (["trash"], ["remove"]):
        return _each(options.operands[1:], Use.DELETE, True)
    if name in _ONLY_NAMES:
        return _each([*options.operands, *(value for _, value in options.flags if value)], Use.NAME)
    return _READERS.get(name, _any_program)(name, options)


def is_remote(word: Word) -> bool:
    """Whether an operand of a copy is on another machine, as `host:dir` or `s3://bucket` is."""
    return _REMOTE.match(word.text) is not None


def is_recursive_search(name: str, options: Options) -> bool:
    return "grep" not in name or options.has("-r", "-R", "--recursive", "--dereference-recursive")


def _each(words: Iterable[Word], use: Use, is_recursive: bool = False) -> list[FileUse]:
    return [FileUse(word, use, is_recursive) for word in words]


def _is_recursive(options: Options) -> bool:
    return options.has("-r", "-R", "--recursive")


def _any_program(name: str, options: Options) -> Iterator[FileUse]:
    edits = options.has(*_IN_PLACE_FLAGS) or (name in ("perl", "ruby", "yq") and options.has("-i"))
    edits |= name in ("vi", "vim", "nvim", "nano", "emacs", "ed", "ex", "sponge", "patch")
    operands = options.operands[1:] if name in ("jq", "yq", "perl") else options.operands
    for word in operands:
        # An upload is written `@file` or `field=@file`.
        word = word.with_text(re.sub(r"^([\w-]*=)?@|^file://", "", word.text))
        # A formatter loses nothing, so it may be given files that are not known.
        is_tidied = word.text == ANY_TEXT and options.has("--write", "--fix")
        yield FileUse(
            word, Use.WRITE if edits and not is_tidied else Use.READ, _is_recursive(options)
        )
    for flag, value in options.flags:
        if value and flag in _OUTPUT_FLAGS:
            yield FileUse(value, Use.WRITE)
        elif value and flag not in _TEXT_FLAGS:
            yield FileUse(value, Use.NAME if _LOADING_FLAGS.fullmatch(flag) else Use.READ)


def _remove(name: str, options: Options) -> list[FileUse]:
    is_recursive = _is_recursive(options) or name in ("rimraf", "trash", "trash-put")
    return _each(options.operands, Use.CREATE if name == "rmdir" else Use.DELETE, is_recursive)


def _copy(name: str, options: Options) -> Iterator[FileUse]:
    given = options.values("-t", "--target-directory") if name not in ("rsync", "scp") else []
    *sources, target = [*options.operands, *given] or [Word(".")]
    if not sources:
        yield FileUse(target, Use.CREATE if name == "install" else Use.NAME)
        return
    is_recursive = name == "mv" or _is_recursive(options) or options.has("-a", "--archive")
    for source in (word for word in sources if not is_remote(word)):
        last = source.text.rstrip("/").rpartition("/")[2]
        # The rules on `.env` also cover its copy `.env.bak`, so nothing is given away.
        keeps_name = last.startswith(".env") and re.search(r"(^|/)\.env(\.\w+)?$", target.text)
        is_hidden = keeps_name and not re.search(r"example|sample|template|dist|:", target.text)
        use = Use.NAME if name == "ln" or is_hidden else Use.READ
        yield FileUse(source, use, is_recursive)
        if name == "mv" or options.has("--remove-source-files"):
            use = Use.DELETE if target.text == "/dev/null" else Use.MOVE
            yield FileUse(source, use, True, target)
        if last not in (".", "..") and not source.is_pattern and not is_remote(target):
            yield FileUse(target.with_text(f"{target.text}/{last}"), Use.WRITE_INSIDE)
    if not is_remote(target):
        deletes = any(flag.startswith("--del") for flag, _ in options.flags)
        yield FileUse(target, Use.DELETE if deletes else Use.WRITE, deletes)


def _search(name: str, options: Options) -> Iterator[FileUse]:
    has_pattern = options.has("-e", "-f", "--regexp", "--files")
    files = options.operands[0 if has_pattern else 1 :]
    is_quiet = options.has(
        *("-l", "-q", "-c", "--files", "--files-with-matches", "--count", "--quiet")
    ) or ("grep" in name and options.has("-L"))
    # `^[A-Z_]*` shows the names in a file of settings, and no value.
    only_names = options.has("-o") and re.fullmatch(
        r"\^\[[^\]]*\][*+]=?", "".join(options.texts[:1])
    )
    is_recursive = is_recursive_search(name, options)
    use = Use.NAME if is_quiet or only_names else Use.READ
    yield from _each(files or [Word(".")] * is_recursive, use, is_recursive and use is Use.READ)
    yield from _each(options.values("-f"), Use.READ)


def _stream_editor(name: str, options: Options) -> list[FileUse]:
    operands = [word for word in options.operands if word.text]  # BSD's `-i ''` has no suffix.
    files = operands[0 if options.has("-e", "-f", "--expression") else 1 :]
    if name.endswith("awk"):
        edits = options.has("-i") and "inplace" in options.texts
    else:
        edits = options.has("-i", "--in-place")
    # `s/=.*//` and `-F= {print $1}` show the names in a file of settings, and no value.
    only_names = re.fullmatch(
        r"s(.)\\?\(?=\\?\)?\.[*+]\$?\1[^&]*\1g?|\{ ?print \$1 ?\}", "".join(options.texts[:1])
    )
    is_hidden = only_names and (
        name.endswith("sed") or [w.text for w in options.values("-F")] == ["="]
    )
    return _each(files, Use.WRITE if edits else Use.NAME if is_hidden else Use.READ)


def _cut(name: str, options: Options) -> list[FileUse]:
    only_names = [value.text for value in options.values("-d", "-f")] in (["=", "1"], ["1", "="])
    return _each(options.operands, Use.NAME if only_names else Use.READ)


def _change_mode(name: str, options: Options) -> list[FileUse]:
    # To make a file private changes nothing that an agent could use.
    is_private = name == "chmod" and options.texts[:1] in (["600"], ["400"], ["700"])
    has_mode = name != "chmod" or not options.has("-x", "-w")
    use = Use.NAME if is_private and not _is_recursive(options) else Use.WRITE
    return _each(options.operands[int(has_mode) :], use)


def _dd(name: str, options: Options) -> Iterator[FileUse]:
    for word in options.operands:
        if word.text.startswith(("if=", "of=")):
            yield FileUse(
                word.with_text(word.text[3:]), Use.READ if word.text[0] == "i" else Use.WRITE
            )


def _archive(name: str, options: Options) -> Iterator[FileUse]:
    operands, archives = options.operands, options.values("-f", "--file")
    letters = "".join(flag[1] for flag, _ in options.flags if len(flag) == 2)
    if name == "tar" and operands and not archives and operands[0].text.isalpha():
        letters, operands = operands[0].text, operands[1:]
    if not archives and (name != "tar" or "f" in letters):
        archives, operands = operands[:1], operands[1:]
    folders = options.values("-C", "-d", "--directory")
    if name == "zip" or (name == "tar" and ("c" in letters or options.has("--create"))):
        yield from _each(archives, Use.WRITE)
        for word in operands:
            is_relative = folders and not word.text.startswith("/")
            text = f"{folders[0].text}/{word.text}" if is_relative else word.text
            yield FileUse(word.with_text(text), Use.READ, True)
            if options.has(*("-m", "--move") if name == "zip" else ("--remove-files",)):
                yield FileUse(word.with_text(text), Use.DELETE, True)
    else:
        yield from _each(archives, Use.READ)
        yield from _each(folders, Use.WRITE)


def _download(name: str, options: Options) -> Iterator[FileUse]:
    outputs = options.values("-o", "-O", "-P", "--output", "--output-document")
    yield from _each((word for word in outputs if word.text != "-"), Use.WRITE)
    yield from _each(uploaded_files(options), Use.READ)
    files = (w.with_text(w.text[7:]) for w in options.operands if w.text.startswith("file://"))
    yield from _each(files, Use.READ)


def uploaded_files(options: Options) -> list[Word]:
    """The files that `curl` or `wget` sends. `-` is its input."""
    files = options.values("-T", "--upload-file", "--post-file", "--body-file")
    for value in options.values(
        *("-d", "-F", "--data", "--data-binary", "--data-urlencode", "--json", "--form")
    ):
        if found := re.match(r"(?:[\w\[\]-]*=?)[@<]([^;\s<>]+)(;|$)", value.text):
            files.append(value.with_text(found[1]))
    return files


def _git(name: str, options: Options) -> Iterator[FileUse]:
    subcommand, *_ = options.texts or [""]
    folder = "".join(f"{word.text}/" for word in options.values("-C")[:1])
    yield from _each(options.values("-C"), Use.NAME)
    for word in options.operands[2 if subcommand == "grep" else 1 :]:
        text = (
            word.text.partition(":")[2]
            if re.match(r"[\w~^./@-]*:\w?\.?\w", word.text)
            else word.text
        )
        word = word.with_text(text if text.startswith("/") else folder + text)
        if subcommand == "rm" and not options.has("--cached", "-n"):
            yield FileUse(word, Use.DELETE, options.has("-r"))
        elif subcommand in ("mv", "restore"):
            yield FileUse(word, Use.WRITE)
        else:
            is_shown = subcommand in _GIT_SHOWS or (subcommand == "log" and options.has("-p"))
            yield FileUse(word, Use.READ if is_shown else Use.NAME)


def _make_key(name: str, options: Options) -> list[FileUse]:
    only_looks = options.has("-l", "-y", "-F", "-e")
    return _each(options.values("-f"), Use.NAME if only_looks else Use.WRITE)


def _openssl(name: str, options: Options) -> Iterator[FileUse]:
    shows = options.texts[:1] in (["enc"], ["base64"], ["rsa"], ["pkey"], ["ec"])
    for word in options.operands[1:]:
        yield FileUse(
            word, Use.READ if shows and not options.has("-pubout", "-noout") else Use.NAME
        )


_READERS: dict[str, Callable[[str, Options], Iterable[FileUse]]] = {
    **dict.fromkeys(names("rm rmdir unlink shred srm rimraf trash trash-put"), _remove),
    **dict.fromkeys(names("cp mv ln install rsync scp ditto"), _copy),
    **dict.fromkeys(SEARCHES, _search),
    **dict.fromkeys(names("sed gsed awk gawk mawk"), _stream_editor),
    **dict.fromkeys(names("chmod chown chgrp chattr"), _change_mode),
    **dict.fromkeys(names("tar zip unzip"), _archive),
    **dict.fromkeys(names("curl wget"), _download),
    **dict.fromkeys(names("mkdir touch"), lambda _, options: _each(options.operands, Use.CREATE)),
    "tee": lambda _, options: _each(options.operands, Use.WRITE),
    "truncate": lambda _, options: _each(options.operands, Use.DELETE),
    "cut": _cut,
    "dd": _dd,
    "git": _git,
    "openssl": _openssl,
    "ssh-keygen": _make_key,
}
