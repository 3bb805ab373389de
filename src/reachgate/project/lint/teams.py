"""Checks on teams: their agents, the order of their steps, their edges and their models."""

from collections.abc import Iterator

from reachgate.base.enums import Action, Verdict
from reachgate.policy.declarations.teams import TeamSpec
from reachgate.policy.policy import Agent, Policy
from reachgate.policy.resources import Resource
from reachgate.project.lint.findings import LintProblem, under, unknown_agents


def lint_teams(policy: Policy) -> Iterator[LintProblem]:
    teams = policy.declarations.teams
    yield from under(("settings", "agents"), _model(policy, policy.settings.agents.model))
    members = {step.agent for team in teams.values() for step in team.steps}
    for id, agent in policy.agents.items():
        # Outside a team, it may be only a note of what some other program runs the agent on.
        found = (f._replace(warning=id not in members) for f in _model(policy, agent.spec.model))
        yield from under(("agents", id), found)
    for id, team in teams.items():
        yield from under(("teams", id), _team(policy, team))


def _model(policy: Policy, model: str | None) -> Iterator[LintProblem]:
    try:
        if model:
            policy.settings.agents.find_model(model)
    except ValueError as error:
        yield LintProblem(("model",), str(error))


def _team(policy: Policy, team: TeamSpec) -> Iterator[LintProblem]:
    mode, default = team.mode or policy.declarations.scheduler.mode, policy.settings.agents.model
    yield from (LintProblem(keys, message) for keys, message in team.faults(mode))
    yield from _model(policy, team.model)
    hint = "has no model, so this team runs only with --model. Give it one, or set "
    hint += "settings.agents.model."
    if mode == "router" and not (team.model or default):
        yield LintProblem(("mode",), f"The router {hint}", warning=True)
    members = {step.agent for step in team.steps}
    for position, step in enumerate(team.steps):
        yield from under(("steps", position), unknown_agents(policy, "agent", [step.agent]))
        agent = policy.agents.get(step.agent)
        if agent and not (agent.spec.model or default):
            yield LintProblem(("steps", position, "agent"), f"{agent.id} {hint}", warning=True)
        for index, need in enumerate(step.needs):
            if agent and need in members and need in policy.agents:
                for message in _edge(policy, agent, policy.agents[need]):
                    yield LintProblem(("steps", position, "needs", index), message)


def _edge(policy: Policy, reader: Agent, writer: Agent) -> Iterator[str]:
    """Check that both agents allow an output to be shared. Conditions wait for the call."""
    if reader is not writer and reader.id not in writer.spec.shares_with:
        yield (
            f"{writer.id} does not share its output with {reader.id}. "
            f"Add it to the shares_with of {writer.id}."
        )
    output = Resource("output", writer.id, Action.READ)
    operation = policy.registry.find("agents.read_output")
    reach = operation and policy.reach(reader, operation)
    own = (rule for rule in reader.rules if operation and operation.name in rule.operations)
    if not any(rule.effect is not Verdict.DENY and rule.covers(output) for rule in own):
        yield (
            f"{reader.id} may not read the output of {writer.id}. Add to its policies: "
            f'{{effect: allow, operation: agents.read_output, resource: "{output}"}}'
        )
    for deny in reach.denies if reach else ():
        if not deny.checks and deny.touched(output):
            yield f"The deny at {deny.spec.where} keeps {reader.id} from the output of {writer.id}."
