"""Presets: lists of rules that ship with the package, and that loading adds to an agent's own."""

from collections.abc import Iterator
from functools import cache
from importlib.resources import files

from reachgate.base.enums import Verdict
from reachgate.base.text import did_you_mean, quote, series
from reachgate.policy.declarations.agents import AgentSpec, PresetSpec
from reachgate.policy.declarations.rules import RuleSpec
from reachgate.project.problems import Keys
from reachgate.project.reading import YamlFile


def preset_text(name: str) -> str:
    return files(__name__).joinpath(f"{name}.yaml").read_text("utf-8")


@cache
def preset_rules(name: str) -> dict[str, RuleSpec]:
    """A preset's rules, by id."""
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


def with_preset(agent: AgentSpec) -> AgentSpec:
    """The agent with its preset's rules in place of `preset`, so that a revision holds them."""
    preset = agent.preset
    if preset is None:
        return agent
    rules = list(agent.policies)
    for id, rule in preset_rules(preset.name).items():
        changes: dict[str, object] = {"id": f"{agent.id}#{id}"}
        if id in preset.except_:
            changes["except_"] = [*(rule.except_ or ()), *preset.except_[id]]
        if id not in preset.without:
            rules.append(rule.model_copy(update=changes))
    kept = {key: getattr(agent, key) for key in agent.model_fields_set - {"preset"}}
    return AgentSpec.model_validate(kept | {"policies": rules})
