"""Python functions, from the tool's `config.module` or from `Gateway.open(functions=…)`."""

import inspect
import os
from collections.abc import Sequence
from functools import lru_cache, partial
from pathlib import Path
from types import GeneratorType, ModuleType
from typing import Any

from reachgate.adapters.base import Adapter, Invocation, Site
from reachgate.adapters.errors import Interrupted, Misconfigured, ToolError, Unusable
from reachgate.adapters.python_modules import load_module
from reachgate.adapters.signatures import Function, Signature
from reachgate.adapters.threads import in_thread
from reachgate.base.large_values import is_small
from reachgate.base.secrets import Secrets
from reachgate.base.text import did_you_mean, nearest, quote
from reachgate.base.threads import on_loop, thread_limit
from reachgate.base.tool_results import as_json_values
from reachgate.base.values import map_leaves
from reachgate.policy.declarations.base import Declared
from reachgate.policy.declarations.tools import OperationSpec

UNKNOWN_PARAMETERS = {"type": "object", "additionalProperties": True}
_PLAIN = (str, dict, list, int, type(None))


class PythonConfig(Declared):
    module: str | None = None


class PythonAdapter(Adapter):
    Config = PythonConfig
    filters = False
    cancels_promptly = True

    @classmethod
    def operations(cls, site: Site) -> dict[str, OperationSpec]:
        """Return the operations. The module is run only if a schema must be derived from it."""
        for path in cls.sources(site):
            try:
                compile(path.read_bytes(), path.name, "exec", dont_inherit=True)
            except (OSError, SyntaxError, ValueError) as error:
                cause = getattr(error, "strerror", error)
                raise Unusable(
                    f"{path.name} cannot be used: {cause}.", "config", "module"
                ) from None
        operations = {}
        for name, spec in site.tool.operations.items():
            try:
                operations[name] = (
                    spec if spec.parameters else _with_derived_schema(site, name, spec)
                )
            except Exception as error:
                message = f"The parameters of {name} cannot be derived: {error}"
                raise Unusable(message, "operations", name) from None
        return operations

    @classmethod
    def local_folders(cls, site: Site) -> Sequence[Path]:
        working = os.getcwd()  # noqa: PTH109  Building paths would triple a decision's cost.
        return site.folders(Path(working)) if site.tool.root else _folders(working, site.folder)

    @classmethod
    def sources(cls, site: Site) -> Sequence[Path]:
        module = site.tool.config.get("module")
        return [site.folder / str(module)] if module else []

    def __init__(self, site: Site, config: PythonConfig, secrets: Secrets) -> None:
        super().__init__(site, config, secrets)
        self._module = _module(site)
        self._functions: dict[str, _Callable] = {}

    async def call(self, invocation: Invocation) -> Any:
        operation = invocation.operation
        function = _find_function(self.site, self._module, operation.short_name)
        known = self._functions.get(operation.name)
        if known is None or known.function != function:
            known = self._functions[operation.name] = _Callable(function)
        start = partial(known.start, invocation)
        try:
            if known.is_async:
                result = start() if is_small(invocation.arguments) else await in_thread(start)
            elif limit := thread_limit.get():
                result = await limit.run(start, invocation.not_started)
            else:
                result = await in_thread(start)
            if known.is_async or (type(result) not in _PLAIN and inspect.isawaitable(result)):
                loop = invocation.caller_loop or invocation.function_loop()
                result = await on_loop(loop, _awaited(result))
        except (ConnectionError, TimeoutError) as error:
            # Even a refused connection proves nothing: the function may have done other things.
            raise Interrupted(f"{type(error).__name__}: {error}") from error
        return result

    async def probe(self) -> None:
        for name in self.site.tool.operations if self._module else ():
            _find_function(self.site, self._module, name)


class _Callable:
    """A tool's function, with what was learnt from inspecting it."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self.is_async = inspect.iscoroutinefunction(function)
        self._signature = Signature(function)

    def start(self, invocation: Invocation) -> Any:
        """Call the function with a copy of the arguments, as it may change them."""
        arguments = map_leaves(dict(invocation.arguments), lambda leaf: leaf)
        if invocation.operation.spec.parameters == self._signature.schema:
            arguments = self._signature.typed(arguments)
        result = self.function(**arguments)
        if not isinstance(result, GeneratorType):
            return result
        try:  # A generator's body runs as it is read, which must happen within the timeout.
            return as_json_values(result)
        except ValueError as error:
            raise ToolError(f"its result cannot be passed on: {error}.") from None


@lru_cache(maxsize=64)
def _folders(working: str, project: Path) -> Sequence[Path]:
    return tuple(dict.fromkeys([Path(working), project]))


async def _awaited(awaitable: Any) -> Any:
    try:
        return await awaitable
    except SystemExit as error:  # It would end the event loop.
        raise RuntimeError(repr(error)) from None


def _with_derived_schema(site: Site, name: str, spec: OperationSpec) -> OperationSpec:
    if not site.tool.config.get("module") and f"{site.tool.name}.{name}" not in site.functions:
        return spec.model_copy(update={"parameters": UNKNOWN_PARAMETERS})
    function = _find_function(site, _module(site), name)
    schema = Signature(function).schema
    if schema is None:
        raise ValueError("its type hints have no JSON Schema. Write the parameters out.")
    description = spec.description or inspect.getdoc(function) or ""
    return spec.model_copy(update={"parameters": schema, "description": description})


def _find_function(site: Site, module: ModuleType | None, name: str) -> Function:
    function: Any
    if module is None:
        function = site.functions.get(f"{site.tool.name}.{name}")
        missing = "it has no config.module, and Gateway.open was given no function for it"
        if not function and (given := nearest(f"{site.tool.name}.{name}", site.functions)):
            missing += f", but one for {quote(given)}"
    else:
        function = getattr(module, name.replace(".", "_").replace("-", "_"), None)
        missing = f"{site.tool.config['module']} has no function {name}."
        missing += "" if function else did_you_mean(name, vars(module))
    if not callable(function):
        raise Misconfigured(missing)
    return function  # type: ignore[no-any-return]


def _module(site: Site) -> ModuleType | None:
    for path in PythonAdapter.sources(site):
        try:
            return load_module(path)
        except (Exception, SystemExit) as error:
            raise Misconfigured(f"{path.name} failed to load: {error!r}") from error
    return None


ADAPTER = PythonAdapter
