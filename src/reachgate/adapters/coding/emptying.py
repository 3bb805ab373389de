"""The files whose content a line throws away without deleting them."""

from collections.abc import Iterator

from reachgate.adapters.shell.operands import Use, file_uses
from reachgate.adapters.shell.options import Options, options_of
from reachgate.adapters.shell.words import Folders, Line, Place, ShellCommand, Word, names

_NO_CONTENT = names("/dev/null /dev/zero /dev/random /dev/urandom")
_FILTERS = names("cat sed awk grep sort uniq head tail cut tr jq yq iconv envsubst")


def emptied_files(line: Line) -> Iterator[tuple[Word, Folders]]:
    """Each such file on this machine, with the folders that its name may start from."""
    empty = {word.text for word in line.empty_outputs}
    for command in (each for each in line.commands if each.place is Place.HERE):
        options = options_of(command.name, command.arguments)
        yield from ((word, command.folders) for word in _by_arguments(command, options))
        empty |= _read_too_late(command, options)
    for file in line.files:
        if file.replaces and file.place is Place.HERE and file.word.text in empty:
            yield file.word, file.folders


def _by_arguments(command: ShellCommand, options: Options) -> list[Word]:
    if command.name == "truncate":
        sizes = [word.text for word in options.values("-s", "--size")]
        return options.operands if sizes == ["0"] else []
    if command.name == "tee":
        is_empty = command.input and not command.input.text.strip()
        return options.operands if is_empty and not options.has("-a", "--append") else []
    if command.name not in ("cp", "dd", "install", "ln"):
        return []
    uses = list(file_uses(command, options))
    is_empty = any(use.word.text in _NO_CONTENT for use in uses if use.use is not Use.WRITE)
    return [use.word for use in uses if is_empty and use.use is Use.WRITE]


def _read_too_late(command: ShellCommand, options: Options) -> set[str]:
    """The files that both feed a pipe and take its output. The shell empties them first."""
    if command.name not in _FILTERS:
        return set()
    read = {command.input_file, *(use.word.text for use in file_uses(command, options))}
    last = command
    while last.reader:
        last = last.reader
    return {file.text for file in last.output_files if file.is_known and file.text in read}
