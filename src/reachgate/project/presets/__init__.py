"""Presets: lists of rules that ship with the package, and that loading adds to an agent's own."""

from collections.abc import Iterable, Iterator
from functools import cache
from importlib.resources import files

from reachgate.base.enums import Verdict
from reachgate.base.text import did_you_mean, quote, series
from reachgate.policy.declarations.agents import AgentSpec, PresetSpec
from reachgate.policy.declarations.rules import RuleSpec
from reachgate.project.problems import Keys
from reachgate.project.reading import YamlFile

FILES = "files"
_FILES_HEADING = """\
# The `files` preset: the `coding` preset's rules on files. Loading rewrites them for each allowed
# tool with `path` or `file` resources. It also asks before a change to a file of credentials."""


def preset_text(name: str) -> str:
    """A preset as YAML. `files` is the part of `coding` that has its rules."""
    if name == FILES:
        blocks = preset_text("coding").split("\n\n")
        starts = tuple(f"- id: {id}\n" for id in preset_rules(FILES))
        return "\n\n".join([_FILES_HEADING, *(b for b in blocks if b.startswith(starts))]) + "\n"
    return files(__name__).joinpath(f"{name}.yaml").read_text("utf-8")


@cache
def preset_rules(name: str) -> dict[str, RuleSpec]:
    """A preset's rules, by id. `files` has those of `coding` that name files in full."""
    if name == FILES:
        return {
            id: rule
            for id, rule in preset_rules("coding").items()
            if any(text.startswith("file:") for text in rule.resource or ())
        }
    source = YamlFile(f"{name} preset", preset_text(name).encode())
    [(written, position)] = source.documents
    lines = (source.locate(written, position, (index,))[0] for index in range(len(written)))
    return {
        rule["id"]: RuleSpec.model_validate(rule | {"where": f"{source.name}:{line}"})
        for rule, line in zip(written, lines, strict=True)
    }


def preset_problems(preset: PresetSpec) -> Iterator[tuple[Keys, str]]:
    """Each id in `without` or `except` that names no deny or ask of the preset."""
    ids = [id for id, rule in preset_rules(preset.name).items() if rule.effect is not Verdict.ALLOW]
    for key, named in (("without", preset.without), ("except", preset.except_)):
        for id in (id for id in named if id not in ids):
            hint = did_you_mean(id, ids) or f" It has {series(ids, 'and')}."
            yield ("preset", key), f"The preset has no deny or ask {quote(id)}.{hint}"
    for text in (text for texts in preset.except_.values() for text in texts):
        if preset.name == FILES and not text.startswith(("file:", "path:")):
            yield (
                ("preset", "except"),
                f"{quote(text)} is not a file. Write file:NAME or path:NAME.",
            )


def chosen_rules(preset: PresetSpec) -> dict[str, RuleSpec]:
    """A preset's rules, by id, after `without` and `except`."""
    rules = {id: r for id, r in preset_rules(preset.name).items() if id not in preset.without}
    for id in rules.keys() & preset.except_.keys():
        exceptions = [*(rules[id].except_ or ()), *preset.except_[id]]
        rules[id] = rules[id].model_copy(update={"except_": exceptions})
    return rules


def with_preset(agent: AgentSpec) -> AgentSpec:
    """The agent with the `coding` preset's rules. `files` has to wait until the tools are read."""
    if agent.preset is None or agent.preset.name == FILES:
        return agent
    rules = chosen_rules(agent.preset).items()
    return with_rules(agent, (r.model_copy(update={"id": f"{agent.id}#{id}"}) for id, r in rules))


def with_rules(agent: AgentSpec, rules: Iterable[RuleSpec]) -> AgentSpec:
    """The agent with these rules in place of `preset`, so that a revision holds them."""
    kept = {key: getattr(agent, key) for key in agent.model_fields_set - {"preset"}}
    return AgentSpec.model_validate(kept | {"policies": [*agent.policies, *rules]})
