"""Loading a folder into a checked `Policy`, and collecting every problem.

An invalid part is reported and skipped, so that the rest is still checked.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError

from reachgate.adapters import find_adapter
from reachgate.adapters.base import Functions, Site
from reachgate.adapters.errors import Unusable
from reachgate.base.text import N_, quote
from reachgate.policy.declarations import Declarations
from reachgate.policy.declarations.agents import AgentSpec
from reachgate.policy.declarations.settings import PersonSpec, Settings
from reachgate.policy.declarations.teams import SchedulerSpec, TeamSpec
from reachgate.policy.declarations.tools import OperationSpec, ToolSpec
from reachgate.policy.policy import Policy
from reachgate.project import layout
from reachgate.project.code import key_sets, root_target, tool_code
from reachgate.project.documents import Case, Document
from reachgate.project.lint import lint
from reachgate.project.lint.cache import LintCache
from reachgate.project.presets import preset_problems, with_preset
from reachgate.project.presets.file_tools import with_file_preset
from reachgate.project.problems import Keys, Problem, ProjectError
from reachgate.project.reading import Position, YamlFile, read_file
from reachgate.project.validation import keys_of, unknown_key, validation_messages

M = TypeVar("M", bound=BaseModel)

_NAMED: dict[str, tuple[type[BaseModel], str, str]] = {
    "tool": (ToolSpec, "name", N_("The tool %(name)s")),
    "agent": (AgentSpec, "id", N_("The agent %(name)s")),
    "team": (TeamSpec, "id", N_("The team %(name)s")),
}
_SINGLETONS: dict[str, type[BaseModel]] = {"settings": Settings, "scheduler": SchedulerSpec}
MAX_ERRORS = 200
"""The most lint errors that are reported. Each one searches all names for a suggestion."""
_SKIPPABLE_LISTS = ("policies", "limits", "lends")


class Located(NamedTuple):
    """A YAML value, with its file and position."""

    source: YamlFile
    value: Any
    position: Position

    def __str__(self) -> str:
        return f"{self.source.name}:{self.position[0]}"

    def at(self, key: str | int) -> "Located":
        position = self.source.locate(self.value, self.position, (key,))
        return Located(self.source, self.value[key], position)

    def entries(self) -> Iterator[tuple[Any, "Located"]]:
        keys = range(len(self.value)) if isinstance(self.value, list) else self.value
        return ((key, self.at(key)) for key in list(keys))


class _Validated(NamedTuple):
    """A tool, agent or team as it was loaded, with all that it was made from."""

    source: YamlFile
    spec: Any
    other_files: layout.Stamps


class Loader:
    """One load of a project's files."""

    def __init__(self, folder: Path, functions: Functions) -> None:
        self.problems: list[Problem] = []
        self.cases: list[tuple[Case, str]] = []
        """The test cases, each with its `FILE:LINE`."""
        self.stamps: dict[str, layout.Stamp | None] = {}
        """The status of every file and folder that the load used, taken before reading it."""
        self.policy: Policy | None = None
        """The parts that loaded, even if the project as a whole has errors."""
        self.error: ProjectError | None = None
        """The error that `load` raised."""
        self.contents: dict[str, bytes] = {}
        """The bytes of each YAML file, by path."""
        self.folder = folder
        self.functions = functions
        self._declared: dict[str, Any] = {"people": {}, "tools": {}, "agents": {}, "teams": {}}
        self._origins: dict[Keys, Located] = {}
        self._incomplete = False
        self._previous: Loader | None = None
        self._parsed: dict[str, YamlFile] = {}
        self._validated: dict[tuple[str, str], _Validated] = {}
        self._lint_cache: LintCache | None = None

    def load(self, previous: "Loader | None" = None) -> Policy:
        """Read and check the files. Raises ProjectError.

        `previous` is a load that had no error. Its work on all that is unchanged is reused.
        """
        self._previous = previous
        try:
            self._read_files()
            return self._compile()
        except ProjectError as error:
            self.error = error
            raise
        finally:
            self._previous = None

    def _read_files(self) -> None:
        for path in self._files():
            try:
                source = self._parse(path)
            except ProjectError as error:
                self.problems += error.problems
                self._incomplete = True
                continue
            self.problems += source.problems
            for document, position in source.documents:
                self._read_document(Located(source, document, position))
        agents = self._declared["agents"]
        for id in [id for id, agent in agents.items() if agent.preset]:
            agents[id] = with_file_preset(agents[id], self._declared["tools"], self.folder)
        self._add_agents_tool()
        if (keys := key_sets(self.folder, self._declared.get("settings") or Settings())).stamps:
            self._declared["key_sets"] = keys.files
            self.stamps |= keys.stamps

    def _parse(self, path: Path) -> YamlFile:
        key, previous = str(path), self._previous
        earlier = previous._parsed.get(key) if previous else None
        name = earlier.name if earlier else path.relative_to(self.folder).as_posix()
        content = self.contents[key] = read_file(path, name)
        if not (previous and earlier and previous.contents[key] == content):
            earlier = YamlFile(name, content)
        self._parsed[key] = earlier
        return earlier

    def _compile(self) -> Policy:
        previous, declarations = self._previous, Declarations.model_construct(**self._declared)
        policy = self.policy = Policy(declarations, previous.policy if previous else None)
        self._lint_cache = LintCache(policy, previous._lint_cache if previous else None)
        errors = 0
        for keys, message, warning, missing in lint(policy, self.folder, self._lint_cache):
            if not self._may_be_in_skipped_part(missing):
                origin = keys[:1] if keys[0] in _SINGLETONS else keys[:2]
                self._report(self._origins[origin], keys[len(origin) :], message, warning)
            errors += not warning
            if errors >= MAX_ERRORS and any(not problem.warning for problem in self.problems):
                break
        self.problems = sorted(set(self.problems))
        if any(not problem.warning for problem in self.problems):
            raise ProjectError(self.problems)
        return policy

    def positions(self) -> Iterator[tuple[str, str]]:
        """The `FILE:LINE` of all but rules that can refuse a call, after a load with no error."""
        for id, agent in self._declared["agents"].items():
            located = self._origins["agents", id]
            yield id, str(located)
            if agent.shares_with:
                yield f"{id}#shares_with", str(located.at("shares_with"))
            for index in range(len(agent.limits)):
                yield f"{id}#limit{index + 1}", str(located.at("limits").at(index))
        for name in self._declared["tools"]:
            located = self._origins["tools", name]
            for key, written in (located.value.get("operations") or {}).items():
                if "rate_limit" in (written or ()):
                    limit = located.at("operations").at(key).at("rate_limit")
                    yield f"{name}.{key}#limit", str(limit)

    def settings(self) -> Settings:
        """Read only the settings, and ignore errors in the rest of the project."""
        for path in self._files():
            name = path.relative_to(self.folder).as_posix()
            if b"settings" in (content := read_file(path, name)).replace(b"\0", b""):
                source = YamlFile(name, content)
                for document, position in source.documents:
                    if isinstance(document, dict) and document.get("settings"):
                        located = Located(source, document, position).at("settings")
                        if settings := self._parse_model(Settings, located):
                            return settings
                        raise ProjectError(self.problems)
        return Settings()

    def _files(self) -> list[Path]:
        marker = self.folder / layout.PROJECT_FILE
        self.stamps |= layout.stamps([marker])
        try:
            if not marker.is_file():
                message = (
                    "There is no project here. Make one with `reachgate init`, or name its folder "
                    "with -C."
                )
                raise ProjectError([Problem(str(marker), 1, 1, message)])
            paths = []
            for path in layout.walk(self.folder):
                self.stamps |= layout.stamps([path])
                paths.append(path)
        except OSError as error:
            raise ProjectError([Problem(error.filename, 1, 1, f"{error.strerror}.")]) from None
        return list(filter(layout.is_yaml, paths))

    def _read_document(self, document: Located) -> None:
        if document.value is None or not self._require_type(dict, document, "A document"):
            return
        for key, located in document.entries():
            if key.startswith("x-") or (located.value is None and key in Document.model_fields):
                continue  # `x-` keys are a place for anchors.
            if key in _NAMED:
                self._read_named(key, located)
            elif key in _SINGLETONS:
                if self._declare_once((key,), located, key) and (
                    spec := self._parse_model(_SINGLETONS[key], located)
                ):
                    self._declared[key] = spec
            elif key == "people" and self._require_type(dict, located, '"people"'):
                for name, person in located.entries():
                    subject = N_("The person %(name)s") % {"name": quote(name)}
                    if self._declare_once(("people", name), person, subject):
                        spec = person.value and self._parse_model(PersonSpec, person)
                        self._declared["people"][name] = spec or PersonSpec()
            elif key == "cases" and self._require_type(list, located, '"cases"'):
                checked = (
                    (self._parse_model(Case, case), str(case)) for _, case in located.entries()
                )
                self.cases += [(case, where) for case, where in checked if case]
            elif key not in Document.model_fields:
                self._report(located, (), unknown_key(key, keys_of(Document)))
                self._incomplete = True

    def _read_named(self, kind: str, located: Located) -> None:
        model, name_key, subject = _NAMED[kind]
        if not self._require_type(dict, located, f'"{kind}" (one in each --- document)'):
            self._incomplete = True
            return
        name = str(located.value.get(name_key))
        if name_key not in located.value:
            self._incomplete = True
        elif not self._declare_once((f"{kind}s", name), located, subject % {"name": quote(name)}):
            return
        known = self._previous._validated.get((kind, name)) if self._previous else None
        if (
            not known
            or known.source is not located.source
            or layout.have_changed(known.other_files)
        ):
            known = self._validate(model, located, known)
        self._validated[kind, name] = known
        self.stamps |= known.other_files
        if known.spec:
            self._declared[f"{kind}s"][name] = known.spec

    def _validate(
        self, model: type[BaseModel], located: Located, earlier: _Validated | None
    ) -> _Validated:
        other_files: dict[str, layout.Stamp | None] = {}
        spec: Any = self._parse_model(model, located)
        if isinstance(spec, AgentSpec):
            for keys, message in preset_problems(spec.preset) if spec.preset else ():
                self._report(located, keys, message)
            spec = with_preset(_with_lines(spec, located))
        if isinstance(spec, ToolSpec):
            spec = self._complete_tool(spec, located, other_files)
        # Later steps reuse their work on the same object, though its file has other edits. They
        # are compared as text, since `==` takes `true` for 1 and ignores the order of keys.
        if spec and earlier and _as_text(spec) == _as_text(earlier.spec):
            spec = earlier.spec
        return _Validated(located.source, spec, other_files)

    def _complete_tool(
        self, tool: ToolSpec, located: Located, other_files: dict[str, layout.Stamp | None]
    ) -> ToolSpec | None:
        """The tool with its adapter's operations. The files it uses are added to `other_files`."""
        try:
            adapter = find_adapter(tool.adapter)
        except (LookupError, ImportError) as error:
            self._report(located, ("adapter",), str(error))
            return None
        errors = len(self.problems)
        try:
            _ = Site(tool, self.folder).root
        except (OSError, RuntimeError, ValueError) as error:
            self._report(located, ("root",), f"{quote(tool.root)} names no folder: {error}")
        for key in ("code", "root_target"):
            if key in located.value:
                self._report(located, (key,), unknown_key(key, keys_of(ToolSpec)))
        self._parse_model(adapter.Config, located, tool.config, ("config",))
        known = [*keys_of(OperationSpec), *keys_of(adapter.Binding)]
        operations = {}
        for name, spec in tool.operations.items():
            declared = located.at("operations").at(name)
            for key in declared.value.keys() - known:
                self._report(declared, (key,), unknown_key(key, known))
            if own := {key: v for key, v in (spec.model_extra or {}).items() if key in known}:
                self._parse_model(adapter.Binding, declared, own)
            operations[name] = _with_lines(spec, declared)
        if len(self.problems) > errors:
            return None
        site = Site(tool.model_copy(update={"operations": operations}), self.folder, self.functions)
        other_files |= layout.stamps(adapter.sources(site))
        try:
            tool = tool.model_copy(update={"operations": adapter.operations(site)})
        except Unusable as error:
            self._report(located, error.at, str(error))
            return None
        if target := root_target(site):
            tool = tool.model_copy(update={"root_target": target})
        code = tool_code(Site(tool, self.folder))
        other_files |= {**code.stamps, **other_files}
        return tool.model_copy(update={"code": code.files}) if code.stamps else tool

    def _add_agents_tool(self) -> None:
        """The tool `agents` exists as soon as a rule names it."""
        for id, agent in self._declared["agents"].items():
            names = (name for rule in agent.policies for name in rule.operation)
            if ("tools", "agents") not in self._origins and any(
                name.startswith("agents.") for name in names
            ):
                admins = [name for name, person in self._declared["people"].items() if person.admin]
                owner = min(admins or self._declared["people"], default="admin")
                tool = ToolSpec(name="agents", owner=owner, adapter="agents")
                operations = find_adapter("agents").operations(Site(tool, self.folder))
                tool = tool.model_copy(update={"operations": operations})
                earlier = self._previous and self._previous._declared["tools"].get("agents")
                self._declared["tools"]["agents"] = earlier if earlier == tool else tool
                self._origins["tools", "agents"] = self._origins["agents", id]._replace(value={})

    def _parse_model(
        self, model: type[M], located: Located, value: Any = None, at: Keys = ()
    ) -> M | None:
        """Validate a value. If only some rules or limits are invalid, try again without them."""
        value = located.value if value is None else value
        try:
            return model.model_validate(value)
        except ValidationError as error:
            found = list(validation_messages(model, error))
        for keys, message in found:
            self._report(located, (*at, *keys), message)
        entries = {keys[:2] for keys, _ in found}
        if not all(
            len(e) == 2 and e[0] in _SKIPPABLE_LISTS and isinstance(e[1], int) for e in entries
        ):
            return None
        for key, index in sorted(entries, reverse=True):
            located.source.remove(value[key], index)
        return model.model_validate(value)

    def _declare_once(self, keys: Keys, located: Located, what: str) -> bool:
        first = self._origins.setdefault(keys, located)
        if first is not located:
            self._report(
                located, ("name", "id"), f"{what} is already declared at {first}. Keep one."
            )
        return first is located

    def _require_type(self, wanted: type, located: Located, what: str) -> bool:
        if not isinstance(located.value, wanted):
            form = "a list" if wanted is list else "a mapping of keys to values"
            self._report(located, (), f"{what} must be {form}, not {quote(located.value)}.")
        return isinstance(located.value, wanted)

    def _may_be_in_skipped_part(self, missing: Keys | None) -> bool:
        """Whether a name that was not found may be in a part that was skipped."""
        if missing is None:
            return False
        skipped = (
            keys
            for keys in self._origins
            if keys[-1] not in (self._declared[str(keys[0])] if keys[1:] else self._declared)
        )
        return self._incomplete or any(keys[: len(missing)] == missing for keys in skipped)

    def _report(self, located: Located, keys: Keys, message: str, warning: bool = False) -> None:
        position = located.source.locate(located.value, located.position, keys)
        self.problems.append(located.source.problem(position, message, warning))


def read_settings(folder: Path) -> Settings:
    """Read the settings, for commands that need only the store. Raises ProjectError."""
    return Loader(folder, {}).settings()


def _as_text(spec: BaseModel) -> str:
    return repr(spec) + spec.model_dump_json(exclude_unset=True)


S = TypeVar("S", AgentSpec, OperationSpec)


def _with_lines(spec: S, located: Located) -> S:
    """Copy a declaration, and give each of its rules its `FILE:LINE`."""
    if not spec.policies:
        return spec
    rules = [
        rule.model_copy(update={"where": str(located.at("policies").at(index))})
        for index, rule in enumerate(spec.policies)
    ]
    return spec.model_copy(update={"policies": rules})
