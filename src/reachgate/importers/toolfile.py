"""Writing an imported tool to `tools/NAME.yaml`, for review. Importing again keeps the edits."""

import difflib
import io
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap
from ruamel.yaml.constructor import RoundTripConstructor
from ruamel.yaml.emitter import RoundTripEmitter
from ruamel.yaml.scalarstring import ScalarString

from reachgate.base.errors import Misuse
from reachgate.base.values import same
from reachgate.policy.declarations.tools import ToolSpec
from reachgate.project import layout
from reachgate.project.reading import YamlFile
from reachgate.project.validation import validated


class Imported(NamedTuple):
    path: Path
    is_new: bool
    """Whether this is the tool's first import."""
    added: list[str]
    changed: list[str]
    gone: list[str]
    """Operations that the source dropped. They stay, disabled, so that rules naming them load."""
    diff: str
    """The unified diff of the tool's file. Empty for a new file."""


def declared_tool(folder: Path, name: str) -> dict[str, Any] | None:
    """The tool of this name as its file has it, or None."""
    found = _find(folder, name)
    return found and found[2]


def write_tool(
    folder: Path, tool: Mapping[str, Any], source_keys: Collection[str], heading: str
) -> Imported:
    """Write a tool, or bring the one of its name up to date. Raises Misuse or ProjectError.

    Of an operation that is already there, only the `source_keys` are rewritten, and it can be
    disabled but never enabled. An operation that is new to a tool which had others is written
    disabled, because a rule such as `shop.*` would allow it before any review. A folder with no
    project gets one.
    """
    validated(ToolSpec, tool)
    path, index, before = _find(folder, tool["name"]) or (None, 0, {})
    yaml = _writer()
    old = before.get("operations") or {}
    new = tool.get("operations", {})
    changed = [name for name in new if name in old and _differs(old[name], new[name], source_keys)]
    added = [name for name in new if name not in old]
    gone = [name for name in old if name not in new and old[name].get("status") != "disabled"]

    text, out = "", io.StringIO()
    if path is None:
        path = folder / "tools" / f"{tool['name']}.yaml"
        if path.exists():
            raise Misuse(f"{path} already exists, with different content. Pick another name.")
        out.write("".join(f"# {line}".rstrip() + "\n" for line in heading.splitlines()))
        yaml.dump({"tool": dict(tool)}, out)
    else:
        if before.get("adapter") != tool["adapter"]:
            raise Misuse(f"{tool['name']} is already a tool of another kind. Pick another name.")
        try:
            text = path.read_text("utf-8-sig")
        except UnicodeDecodeError:
            raise Misuse(f"{path} is not UTF-8. Save it as UTF-8, and import again.") from None
        documents = list(yaml.load_all(text))
        written = documents[index]["tool"]
        _rewrite(written, before, tool, [key for key in tool if key != "operations"])
        operations = written["operations"] = written.get("operations") or {}
        for name in changed:
            _rewrite(operations[name], old[name], new[name], source_keys)
        for name in [*gone, *(name for name in changed if new[name].get("status") == "disabled")]:
            operations[name]["status"] = "disabled"
        held = {"status": "disabled"} if old else {}
        operations.update({name: {**new[name], **held} for name in added})
        yaml.dump_all(documents, out)

    path.parent.mkdir(parents=True, exist_ok=True)
    (folder / layout.PROJECT_FILE).open("a").close()
    draft = path.with_name(f".{path.name}.new")  # A running gateway never sees half a file.
    draft.write_text(out.getvalue(), "utf-8")
    draft.replace(path.resolve())
    lines = text.splitlines(True), out.getvalue().splitlines(True)
    diff = "".join(difflib.unified_diff(*lines, "before", "after")) if text else ""
    return Imported(path, not text or bool(added and not old), added, changed, gone, diff)


class _Emitter(RoundTripEmitter):
    def choose_scalar_style(self) -> Any:
        """Escape U+0085, which a reader would take for a line break."""
        return '"' if "\x85" in self.event.value else super().choose_scalar_style()

    def write_double_quoted(self, text: Any, split: Any = True) -> None:
        """Write a quoted text on one line. A line break after a backslash would add a space."""
        super().write_double_quoted(text, split=False)


class _AsWritten(ScalarString):
    """A number or a date that keeps its spelling. The library would write `5e-324` as `4e-324`."""

    tag: str

    @classmethod
    def read(cls, _: object, node: Any) -> "_AsWritten":
        value: _AsWritten = cls(node.value, anchor=node.anchor)
        value.tag = node.tag
        return value

    def write(self, writer: Any) -> Any:
        return writer.represent_scalar(self.tag, str(self), anchor=self.yaml_anchor(any=True))


class _Constructor(RoundTripConstructor):
    yaml_constructors = RoundTripConstructor.yaml_constructors | {
        f"tag:yaml.org,2002:{kind}": _AsWritten.read for kind in ("int", "float", "timestamp")
    }


def _writer() -> YAML:
    yaml = YAML()
    yaml.Constructor = _Constructor
    yaml.representer.add_representer(_AsWritten, lambda writer, value: value.write(writer))
    yaml.Emitter, yaml.width, yaml.preserve_quotes = _Emitter, 100, True
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.representer.ignore_aliases = lambda data: not hasattr(data, "anchor")
    yaml.representer.add_representer(
        type(None), lambda writer, _: writer.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    return yaml


def _differs(
    written: Mapping[str, Any], new: Mapping[str, Any], source_keys: Collection[str]
) -> bool:
    disables = new.get("status") == "disabled" != written.get("status")
    return disables or not all(same(written.get(key), new.get(key)) for key in source_keys)


def _rewrite(node: Any, written: Any, new: Mapping[str, Any], keys: Collection[str]) -> None:
    """Change only the parts of a YAML mapping that differ, so that its comments stay."""
    for key in keys:
        if key not in new:
            node.pop(key, None)
        elif not same(written.get(key), new[key]):
            inner = node.get(key)
            is_own = isinstance(inner, CommentedMap) and not (inner.anchor.value or inner.merge)
            if is_own and isinstance(new[key], dict):
                _rewrite(inner, written[key], new[key], written[key] | new[key])
            else:
                node[key] = new[key]


def _find(folder: Path, name: str) -> tuple[Path, int, dict[str, Any]] | None:
    for path in filter(layout.is_yaml, layout.walk(folder)):
        if path.exists():
            source = YamlFile.read(path, path.relative_to(folder).as_posix())
            for index, (document, _) in enumerate(source.documents):
                tool = document.get("tool") if isinstance(document, dict) else None
                if isinstance(tool, dict) and tool.get("name") == name:
                    return path, index, tool
    return None
