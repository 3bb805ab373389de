"""A suggestion as a project file: YAML that says where each rule comes from."""

import io
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.representer import SafeRepresenter

from reachgate.base.text import count, visible
from reachgate.control.suggest.rules import Suggestion


class _Representer(SafeRepresenter):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> Any:
        """Write text in double quotes if it has a colon or a character that needs an escape."""
        style = '"' if not text.isprintable() or ":" in text else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style=style)


_Representer.add_representer(str, _Representer.represent_text)


def as_yaml(suggestion: Suggestion) -> str:
    agent = dict(suggestion.agent)
    rules = agent.pop("policies")
    lines = [
        f"# Learned from {count(suggestion.calls, 'call')} by {agent['id']}. Review it, put it in",
        "# place of the agent's declaration, and try it with `reachgate backtest`.",
    ]
    if suggestion.left_out:
        lines.append(f"# Left out: {count(suggestion.left_out, 'call')} that today's tools refuse.")
    if suggestion.unused:
        lines += ["#", "# Rules that decided no call:"]
    for rule in suggestion.unused:
        result = "kept" if rule["kept"] else "dropped"
        lines.append(visible(f"#   {rule['where']}: {rule['title']} ({result})"))
    lines += ["agent:", _block(agent, 2), "  policies:" if rules else "  policies: []"]
    for rule, note in zip(rules, suggestion.notes, strict=True):
        lines += [visible(f"    # {note}"), _block([_short(rule)], 4, inline=True)]
    if suggestion.granted:
        lines.append("    # Only a temporary grant allowed these. Uncomment a rule to keep it.")
    for rule in suggestion.granted:
        lines += [f"    # {line}" for line in _block([_short(rule)], 0, inline=True).split("\n")]
    if suggestion.cases:
        lines += ["---", "cases:", _block(suggestion.cases, 2, inline=True)]
    return "\n".join(lines) + "\n"


def _short(rule: dict[str, Any]) -> dict[str, Any]:
    """A rule in its short form, with no list of one item and no bare `in`."""
    short = {k: v[0] if isinstance(v, list) and len(v) == 1 else v for k, v in rule.items()}
    if "constraints" in rule:
        conditions = rule["constraints"].items()
        short["constraints"] = {k: v["in"] if list(v) == ["in"] else v for k, v in conditions}
    return short


def _block(value: Any, indent: int, *, inline: bool = False) -> str:
    yaml, out = YAML(typ="safe", pure=True), io.StringIO()
    yaml.Representer = _Representer
    yaml.width, yaml.default_flow_style = 2**20, None if inline else False
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.dump(value, out)
    return "\n".join(" " * indent + visible(line) for line in out.getvalue().rstrip().split("\n"))
