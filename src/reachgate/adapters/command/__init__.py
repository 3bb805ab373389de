"""Programs on this machine: declared argument vectors, and `exec`. There is never a shell."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, StringConstraints

from reachgate.adapters.base import Adapter, FileLimits, Invocation, Site
from reachgate.adapters.command.confinement import Confinement
from reachgate.adapters.command.file_arguments import declared_files, exec_files
from reachgate.adapters.command.interpreters import is_interpreter
from reachgate.adapters.command.sandbox import SYSTEM, WITHOUT_SANDBOX, Sandbox
from reachgate.adapters.command.vectors import Command, checked_size
from reachgate.adapters.edits import reject_shape_edits, with_edits
from reachgate.adapters.errors import Misconfigured, ToolError, Unusable
from reachgate.adapters.processes import Output, Process
from reachgate.adapters.programs import locate, program_resource
from reachgate.adapters.threads import in_thread
from reachgate.base.enums import Action
from reachgate.base.errors import Refused
from reachgate.base.secrets import REFERENCE
from reachgate.base.text import N_, quote
from reachgate.base.variables import INSIDE_VARIABLE
from reachgate.policy.arguments.shapes import Shape
from reachgate.policy.declarations.base import Declared
from reachgate.policy.declarations.tools import OperationSpec
from reachgate.policy.operations import Operation
from reachgate.policy.resources import PATH, PROGRAM, Resource

EXEC = OperationSpec(
    action=Action.EXECUTE,
    description=N_(
        "Run a program. There is no shell: pipes, redirections, $ and * are plain text."
    ),
    parameters={
        "type": "object",
        "properties": {
            "argv": {
                "type": "array",
                "items": {"type": "string"},
                "minItems": 1,
                "description": 'The program and each argument, such as ["git", "status"].',
            },
            "stdin": {"type": "string", "description": "Text for its standard input."},
        },
        "required": ["argv"],
    },
    resources=[PROGRAM],
    derived=True,
    free_form=True,
)
_MAX_SECRET_BYTES = 8192
_MAX_QUOTED_CHARACTERS = 2000
_UNFINISHED_CHARACTER = re.compile(
    rb"([\xc2-\xf4]|[\xe0-\xf4][\x80-\xbf]|[\xf0-\xf4][\x80-\xbf]{2})\Z"
)
_END_OF_CHARACTER = re.compile(rb"\A[\x80-\xbf]{1,3}")
_NOT_UTF8 = "The output is not UTF-8 text. Each byte that could not be read is shown as \\xNN."


def _switch(value: Any) -> Any:
    if value is None:
        raise ValueError("Write true, false, or the sandbox's keys.")
    return {} if value is True else None if value is False else value


def _setting(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool) else value


class CommandConfig(Declared):
    cwd: str | None = None
    """Where commands run. By default the tool's root, or else the project's folder."""
    env: dict[
        Annotated[str, StringConstraints(pattern=r"^[^=\x00]+$")],
        Annotated[str, BeforeValidator(_setting)],
    ] = {}
    max_output: Annotated[int, Field(ge=100, le=2 * 1024 * 1024)] = 100_000
    """The bytes that are kept of each of stdout and stderr."""
    sandbox: Annotated[Sandbox | None, BeforeValidator(_switch)] = None
    """If this is left out, `exec` gets the full sandbox and declared commands the light one."""

    @property
    def is_unconfined(self) -> bool:
        return self.sandbox is None and "sandbox" in self.model_fields_set

    def sandbox_for(self, site: Site, operation: str) -> Sandbox | None:
        if "sandbox" in self.model_fields_set or operation != "exec":
            return self.sandbox
        return Sandbox(read_only=site.folder.is_relative_to(self.folder(site)))

    def folder(self, site: Site) -> Path:
        if self.cwd is None:
            return site.root or site.folder
        return (site.folder / Path(self.cwd).expanduser()).resolve()

    @property
    def search_path(self) -> str:
        places = self.env.get("PATH", os.environ.get("PATH", os.defpath)).split(os.pathsep)
        return os.pathsep.join(filter(os.path.isabs, places))


class CommandAdapter(Adapter):
    Config = CommandConfig
    Binding = Command
    filters = False
    takes_files = True
    config: CommandConfig

    @classmethod
    def operations(cls, site: Site) -> dict[str, OperationSpec]:
        """The declared operations, and `exec` if it is listed or there are no others."""
        _check_config(site)
        tool = site.tool
        has_exec = "exec" in tool.operations or not tool.operations
        operations = with_edits({"exec": EXEC} if has_exec else {}, tool)
        for name, spec in tool.operations.items():
            if name == "exec":
                reject_shape_edits(name, spec)
                if (spec.model_extra or {}).keys() - {"success"}:
                    raise Unusable("exec is built in. Give this another name.", "operations", name)
                continue
            try:
                operations[name] = _checked_operation(site, spec)
            except Unusable as error:
                raise Unusable(str(error), "operations", name, *error.at) from None
        return operations

    @classmethod
    def resources(
        cls, site: Site, operation: Operation, arguments: Mapping[str, Any]
    ) -> Sequence[Resource]:
        argv = checked_size(arguments["argv"])
        if len(argv) == 1 and " " in argv[0] and "/" not in argv[0].split(" ")[0]:
            raise Refused('There is no shell. Give each word on its own, like ["ls", "-l"].')
        return [_program(site, argv)]

    @classmethod
    def vet(cls, site: Site, operation: Operation, arguments: Mapping[str, Any]) -> None:
        if operation.short_name != "exec":
            _program(site, _with_paths(operation).vector(arguments, operation.parameters.shape))

    @classmethod
    def file_arguments(
        cls, site: Site, operation: Operation, arguments: Mapping[str, Any]
    ) -> Sequence[Resource]:
        config = _config(site)
        folder = config.folder(site)
        if operation.short_name == "exec":
            return exec_files(arguments["argv"], folder, is_sandboxed=not config.is_unconfined)
        shared = config.sandbox.mounts(site, folder) if config.sandbox else {}
        allowed = [folder, *filter(None, [site.root]), *shared]
        return declared_files(_with_paths(operation), operation, arguments, allowed)

    @classmethod
    def root(cls, site: Site) -> Path:
        return site.root or _config(site).folder(site)

    @classmethod
    def guarded(cls, site: Site) -> Sequence[Path]:
        """The declared scripts, except those in a sandbox's working folder.

        An agent that could edit one could run anything.
        """
        config = _config(site)
        folder = config.folder(site)
        is_editable = config.sandbox is not None and folder != site.folder
        return [
            path
            for command in _commands(site)
            for path in _scripts(command, folder)
            if not (is_editable and path.is_relative_to(folder))
            and not any(map(path.is_relative_to, SYSTEM))
        ]

    async def call(self, invocation: Invocation) -> Any:
        operation, arguments = invocation.operation, invocation.arguments
        command = _command(operation.spec)
        if operation.short_name == "exec":
            argv, stdin = arguments["argv"], arguments.get("stdin", "").encode()
            # Run the name that was checked, because a link in the given path may have changed.
            argv = [invocation.resources[0].name, *argv[1:]]
        else:
            argv = command.vector(arguments, operation.parameters.shape)
            stdin = command.input(arguments)
        confinement = None
        if not self.config.is_unconfined:
            sandbox = self.config.sandbox_for(self.site, operation.short_name)
            confinement = self._confinement(sandbox, await in_thread(invocation.may.file_limits))
        result = await self._run(argv, stdin, confinement)
        if result["exit_code"] not in command.success:
            output = "\n".join(
                result[key].strip()[-_MAX_QUOTED_CHARACTERS:] for key in ("stdout", "stderr")
            )
            if (trim := operation.spec.trim) and (trim.mask or trim.fields):
                output = ""  # Only the result is trimmed, so the message must not repeat it.
            message = f"{argv[0]} ended with exit code {result['exit_code']}.\n{output.strip()}"
            hint = confinement.hint if confinement and "git" in output.lower() else ""
            raise ToolError(f"{message.strip()}\n{hint}".strip(), result=result)
        return result

    async def probe(self) -> None:
        """Check that each program exists, also inside the sandbox. No declared command is run."""
        if not self.config.folder(self.site).is_dir():
            raise Misconfigured("the folder that its commands run in does not exist.")
        programs = dict.fromkeys(command.fixed_words()[0] for command in _commands(self.site))
        files = [self._file(program) for program in programs]
        sandbox = self.config.sandbox
        if sandbox is None and "exec" in self.operations(self.site):
            sandbox, files = self.config.sandbox_for(self.site, "exec"), []
        for file in (files or ["/bin/sh"]) if sandbox else ():
            argv = ["test", "-x", file]
            result = await self._run(argv, b"", self._confinement(sandbox, FileLimits()))
            if result["exit_code"]:
                raise Misconfigured(f"{file} is not in the sandbox. Add it to sandbox.read.")

    def _confinement(self, sandbox: Sandbox | None, limits: FileLimits) -> Confinement:
        return Confinement(self.site, self.config.folder(self.site), sandbox, limits)

    def _file(self, program: str) -> str:
        file = locate(program, self.config.folder(self.site), self.config.search_path)
        if file is None or not os.path.isfile(file):  # noqa: PTH113  Path raises on a long name.
            raise Misconfigured(
                N_("there is no program %(program)s.") % {"program": quote(program)}
            )
        if not os.access(file, os.X_OK):
            raise Misconfigured(f"{quote(program)} is not executable.")
        return file

    async def _run(
        self, argv: Sequence[str], stdin: bytes, confinement: Confinement | None
    ) -> dict[str, Any]:
        config, folder = self.config, self.config.folder(self.site)
        has_home = confinement is not None and confinement.sandbox is not None
        environment = {"LANG": "C.UTF-8", **({"HOME": "/tmp"} if has_home else {})}
        environment |= config.env | {"PATH": config.search_path, INSIDE_VARIABLE: "1"}
        file = self._file(argv[0])
        sandboxed = None
        if confinement:
            sandboxed = await in_thread(confinement.around, file, argv, self.guarded(self.site))
        if sandboxed:
            file, argv = sandboxed[0], sandboxed
        remaining = config.max_output // 2 + _MAX_SECRET_BYTES
        stdout, stderr = Output(remaining, remaining), Output(remaining, remaining)
        try:
            code = await Process(file, argv, folder, environment, stdout, stderr, stdin).run()
        finally:
            redirected_git = confinement and confinement.remove_git_pointers()
        if redirected_git:
            raise ToolError("it made a commondir file in a Git folder, which has been deleted.")
        (out, out_cut), (err, err_cut) = self._shown(stdout), self._shown(stderr)
        result = {"exit_code": code, "stdout": _escaped(out), "stderr": _escaped(err)}
        if sandboxed and code == 1 and err.startswith(b"bwrap: "):
            hint = (
                "Add the program's folder to sandbox.read. "
                if has_home and b"execvp" in err
                else ""
            )
            # A command can print this too, so it must not be Misconfigured, which is refunded.
            raise ToolError(
                f"it could not be started in its sandbox: {_escaped(err).strip()}\n"
                f"{hint}{WITHOUT_SANDBOX}"
            )
        is_text = all(_escaped(data).encode() == data for data in (out, err))
        return result | {"truncated": out_cut or err_cut} | ({} if is_text else {"note": _NOT_UTF8})

    def _shown(self, output: Output) -> tuple[bytes, bool]:
        """The start and the end of a stream, and whether the middle is left out.

        Secrets are masked before the cut, so that no half of one is left.
        """

        def masked(data: bytearray) -> bytes:
            text = self.secrets.mask.text(data.decode(errors="surrogateescape"))
            return text.encode(errors="surrogateescape")

        half, total = self.config.max_output // 2, len(output.head + output.tail) + output.cut
        if total <= self.config.max_output:
            return bytes(output.head + output.tail), False
        if output.cut:
            head = masked(output.head)[:-_MAX_SECRET_BYTES]
            tail = masked(output.tail)[_MAX_SECRET_BYTES:]
        else:
            whole = masked(output.head + output.tail)
            head, tail = whole[:half], whole[half:]
        head = _UNFINISHED_CHARACTER.sub(b"", head[:half])
        tail = _END_OF_CHARACTER.sub(b"", tail[-half:])
        gap = f"\n[… {total - len(head) - len(tail):,} bytes left out …]\n"
        return head + gap.encode() + tail, True


def _escaped(data: bytes) -> str:
    return data.decode(errors="backslashreplace")


def _config(site: Site) -> CommandConfig:
    return CommandConfig.model_validate(site.tool.config)


def _command(spec: OperationSpec) -> Command:
    return Command.model_validate(spec.model_extra or {})


def _commands(site: Site) -> list[Command]:
    return [_command(spec) for name, spec in site.tool.operations.items() if name != "exec"]


def _program(site: Site, argv: Sequence[str]) -> Resource:
    config = _config(site)
    return program_resource(argv, config.folder(site), config.search_path)


def _with_paths(operation: Operation) -> Command:
    """An operation's command, with its `path` resources exempt from the checks on other values."""
    # Each is confined as a resource, and passed on absolute, so it may start with a dash.
    command = _command(operation.spec)
    paths = [t.whole.text for t in operation.templates if t.type == PATH and t.whole]
    names = [path.removesuffix("[]") for path in paths]
    return command.model_copy(
        update={"dashes": [*command.dashes, *names], "text": [*command.text, *names]}
    )


def _scripts(command: Command, folder: Path) -> Iterator[Path]:
    """The program if it is given by a path, and the script that follows an interpreter."""
    program, *words = command.fixed_words()
    if "/" in program:
        yield (folder / program).resolve()
    script = next((word for word in words if not word.startswith("-")), "")
    if is_interpreter(program) and os.path.isfile(folder / script):  # noqa: PTH113
        yield (folder / script).resolve()


def _check_config(site: Site) -> None:
    config = _config(site)
    places = {("cwd",): config.cwd or "", ("env", "PATH"): config.env.get("PATH", "")}
    if config.sandbox:
        places["sandbox",] = " ".join([*config.sandbox.read, *config.sandbox.write])
    for keys, text in places.items():
        if REFERENCE.search(text):
            message = "This decides what can run, so it cannot use ${…}. Write it out."
            raise Unusable(message, "config", *keys)
    mounts = config.sandbox.mounts(site, config.folder(site)) if config.sandbox else {}
    if any(writable and site.folder.is_relative_to(path) for path, writable in mounts.items()):
        raise Unusable(
            "This sandbox could write to the project's own folder. Set cwd to a folder such as "
            "./workspace, or set read_only: true.",
            "config",
            "sandbox",
        )


def _checked_operation(site: Site, spec: OperationSpec) -> OperationSpec:
    command = _command(spec)
    if command.argv is None:
        raise Unusable('"argv" is missing: the program and its arguments, as a list.')
    spec = spec.model_copy(update={"parameters": spec.parameters or command.parameters()})
    command.check(Shape(spec.parameters or {}))
    try:
        _program(site, command.fixed_words())
    except Refused as error:
        raise Unusable(error.message, "argv") from None
    return spec


ADAPTER = CommandAdapter
