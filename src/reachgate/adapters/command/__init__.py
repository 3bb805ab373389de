"""Programs on this machine: declared argument vectors, and `exec`. There is never a shell."""

import os
from collections.abc import Iterator, Mapping, Sequence, Set
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, StringConstraints

from reachgate.adapters.base import Adapter, Invocation, Site
from reachgate.adapters.command.sandbox import SYSTEM, Protects, Sandbox
from reachgate.adapters.command.vectors import Command, checked_size, is_interpreter
from reachgate.adapters.edits import keep_shape, with_edits
from reachgate.adapters.errors import Misconfigured, ToolError, Unusable
from reachgate.adapters.processes import Output, Process
from reachgate.adapters.programs import INSIDE_VARIABLE, locate, program_resource
from reachgate.adapters.threads import in_thread
from reachgate.base.enums import Action
from reachgate.base.errors import Refused
from reachgate.base.secrets import REFERENCE
from reachgate.base.text import quote
from reachgate.policy.arguments.shapes import Shape
from reachgate.policy.declarations.base import Declared
from reachgate.policy.declarations.tools import OperationSpec
from reachgate.policy.operations import Operation
from reachgate.policy.resources import PATH, PROGRAM, Resource

EXEC = OperationSpec(
    action=Action.EXECUTE,
    description="Run a program. There is no shell: pipes, redirections, $ and * are plain text.",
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
_LONGEST_SECRET = 8192
_IN_MESSAGE = 2000


def _switch(value: Any) -> Any:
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
    config: CommandConfig

    @classmethod
    def operations(cls, site: Site) -> dict[str, OperationSpec]:
        """Beside declared operations, `exec` must be asked for: `tool.*` would allow it too."""
        _check_config(site)
        tool = site.tool
        has_exec = "exec" in tool.operations or not tool.operations
        operations = with_edits({"exec": EXEC} if has_exec else {}, tool)
        for name, spec in tool.operations.items():
            if name == "exec":
                keep_shape(name, spec)
                if (spec.model_extra or {}).keys() - {"success"}:
                    raise Unusable("exec is built in. Give this another name.", "operations", name)
                continue
            try:
                operations[name] = _completed(site, spec)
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
            command = _command(operation.spec)
            # A path is passed on absolute, so a file's name may start with a dash.
            paths = [t.whole.text for t in operation.templates if t.type == PATH and t.whole]
            dashes = [*command.dashes, *(path.removesuffix("[]") for path in paths)]
            command = command.model_copy(update={"dashes": dashes})
            _program(site, command.vector(arguments, operation.parameters.shape))

    @classmethod
    def guarded(cls, site: Site) -> Sequence[Path]:
        """The project's own scripts: whoever could edit one could run anything."""
        folder = _config(site).folder(site)
        return [
            path
            for command in _commands(site)
            for path in _scripts(command, folder)
            if (folder == site.folder or not path.is_relative_to(folder))
            and not any(map(path.is_relative_to, SYSTEM))
        ]

    async def call(self, invocation: Invocation) -> Any:
        operation, arguments = invocation.operation, invocation.arguments
        command = _command(operation.spec)
        if operation.short_name == "exec":
            argv, stdin = arguments["argv"], arguments.get("stdin", "").encode()
            # By the name that was checked: a link on the way can have been turned elsewhere since.
            argv = [invocation.resources[0].name, *argv[1:]]
        else:
            argv = command.vector(arguments, operation.parameters.shape)
            stdin = command.input(arguments)
        given = set(argv[1:]) - set(command.fixed_words())
        folder, protects = self.config.folder(self.site), invocation.may.protects
        if given and (word := await in_thread(_protected_among, given, folder, protects)):
            raise ToolError(f"{quote(word)} is a file of the gateway's own. Nothing was run.")
        result = await self._run(argv, stdin, protects)
        if result["exit_code"] not in command.success:
            said = "\n".join(result[key].strip()[-_IN_MESSAGE:] for key in ("stdout", "stderr"))
            message = f"{argv[0]} ended with exit code {result['exit_code']}.\n{said.strip()}"
            raise ToolError(message.strip(), result=result)
        return result

    async def probe(self) -> None:
        """No declared command is run. With a sandbox, its program is looked for from inside."""
        if not self.config.folder(self.site).is_dir():
            raise Misconfigured("the folder that its commands run in does not exist.")
        programs = dict.fromkeys(command.fixed_words()[0] for command in _commands(self.site))
        files = [self._file(program) for program in programs]
        for file in (files or ["/bin/sh"]) if self.config.sandbox else ():
            result = await self._run(["test", "-x", file], b"", lambda path, subtree=False: False)
            if result["exit_code"]:
                raise Misconfigured(f"{file} is not in the sandbox. Add it to sandbox.read.")

    def _file(self, program: str) -> str:
        file = locate(program, self.config.folder(self.site), self.config.search_path)
        if file is None or not os.path.isfile(file):  # noqa: PTH113  Path raises on a long name.
            raise Misconfigured(f"there is no program {quote(program)}.")
        if not os.access(file, os.X_OK):
            raise Misconfigured(f"{quote(program)} is not executable.")
        return file

    async def _run(self, argv: Sequence[str], stdin: bytes, protects: Protects) -> dict[str, Any]:
        config, folder = self.config, self.config.folder(self.site)
        environment = {"LANG": "C.UTF-8", **({"HOME": "/tmp"} if config.sandbox else {})}
        environment |= config.env | {"PATH": config.search_path, INSIDE_VARIABLE: "1"}
        file = self._file(argv[0])
        if config.sandbox:
            inner = [file, *argv[1:]]
            argv = await in_thread(
                config.sandbox.around, inner, self.site, folder, self.guarded(self.site), protects
            )
            file = argv[0]
        remaining = config.max_output // 2 + _LONGEST_SECRET
        stdout, stderr = Output(remaining, remaining), Output(remaining, remaining)
        code = await Process(file, argv, folder, environment, stdout, stderr, stdin).run()
        if config.sandbox and code == 1 and stderr.head.startswith(b"bwrap: "):
            # Not Misconfigured, which is refunded: a command can print this too.
            raise ToolError(
                f"it could not be started in its sandbox: {self._shown(stderr)[0].strip()}"
            )
        (out, out_cut), (err, err_cut) = self._shown(stdout), self._shown(stderr)
        return {"exit_code": code, "stdout": out, "stderr": err, "truncated": out_cut or err_cut}

    def _shown(self, output: Output) -> tuple[str, bool]:
        """The start and the end. Masked before it is cut, so that no half of a secret is left."""

        def masked(data: bytearray) -> bytes:
            return self.secrets.mask.text(data.decode(errors="replace")).encode()

        half, total = self.config.max_output // 2, len(output.head + output.tail) + output.cut
        if total <= self.config.max_output:
            return (output.head + output.tail).decode(errors="replace"), False
        if output.cut:
            head = masked(output.head)[:-_LONGEST_SECRET]
            tail = masked(output.tail)[_LONGEST_SECRET:]
        else:
            whole = masked(output.head + output.tail)
            head, tail = whole[:half], whole[half:]
        head, tail = head[:half], tail[-half:]
        gap = f"\n[… {total - len(head) - len(tail):,} bytes left out …]\n"
        return head.decode(errors="ignore") + gap + tail.decode(errors="ignore"), True


def _config(site: Site) -> CommandConfig:
    return CommandConfig.model_validate(site.tool.config)


def _command(spec: OperationSpec) -> Command:
    return Command.model_validate(spec.model_extra or {})


def _commands(site: Site) -> list[Command]:
    return [_command(spec) for name, spec in site.tool.operations.items() if name != "exec"]


def _program(site: Site, argv: Sequence[str]) -> Resource:
    config = _config(site)
    return program_resource(argv, config.folder(site), config.search_path)


def _protected_among(words: Set[str], folder: Path, protects: Protects) -> str | None:
    """A word that plainly names a protected file. A bare `agents` may well be text to look for."""
    for word in sorted(words):
        for name in {word, word.partition("=")[2]}:
            is_path = len(name) <= 4096 and ("/" in name or os.path.isfile(folder / name))  # noqa: PTH113
            if is_path and protects(Path(os.path.realpath(folder / name))):
                return word
    return None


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


def _completed(site: Site, spec: OperationSpec) -> OperationSpec:
    command = _command(spec)
    if command.argv is None:
        raise Unusable('"argv" is missing: the program and its arguments, as a list.')
    spec = spec.model_copy(update={"parameters": spec.parameters or command.parameters()})
    command.check(Shape(spec.parameters or {}))
    try:
        _program(site, command.fixed_words())
    except Refused as fault:
        raise Unusable(fault.message, "argv") from None
    return spec


ADAPTER = CommandAdapter
