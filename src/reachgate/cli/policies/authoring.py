"""The commands for writing a project: `check`, `test`, `explain`, `preset` and `schema`."""

import sys
from typing import Any

import click

from reachgate.base.text import clip, count
from reachgate.cli import common

_MAX_RULES_SHOWN = 12
"""With more rules on a call, as a preset has, `explain` shows only those that apply."""


@click.command()
@click.option("--strict", is_flag=True, help="Exit 1 on warnings.")
@common.json_option
def check(strict: bool, as_json: bool) -> None:
    """Report every problem in the project, with its file and line."""
    from reachgate.project.problems import ProjectError
    from reachgate.project.repository_rules import describe_rules_files

    notes: list[str] = []
    try:
        project = common.load_project()
        problems = project.warnings
        if project.policy.settings.personal:
            notes = describe_rules_files(project, ".")
    except ProjectError as error:
        project, problems = None, error.problems
    warnings = sum(problem.warning for problem in problems)
    if as_json:
        listed = [problem._asdict() for problem in problems]
        revision = project and project.revision
        common.print_json({"ok": project is not None, "revision": revision, "problems": listed})
    else:
        for problem in problems:
            click.secho(str(problem), fg="yellow" if problem.warning else "red")
        found = f"{count(len(problems) - warnings, 'error')}, {count(warnings, 'warning')}"
        if project:
            policy = project.policy
            sizes = [
                count(len(policy.registry.operations), "operation"),
                count(len(policy.agents), "agent"),
                count(len(list(policy.rules)), "rule"),
            ]
            found = f"The project loads: {', '.join(sizes)}, {count(warnings, 'warning')}"
        common.print_line("\n".join([*notes, f"{found}."]))
    sys.exit(
        common.EXIT_BAD_INPUT
        if project is None
        else common.EXIT_PROBLEM
        if strict and warnings
        else 0
    )


@click.command()
@common.json_option
def test(as_json: bool) -> None:
    """Run the test cases, and list the rules that no case tests."""
    from reachgate.project.cases import run_cases

    project = common.load_project()
    results = list(run_cases(project))
    failed = [result for result in results if result.failures]
    reached = {rule for result in results for rule in result.reached}
    unreached = [rule for rule in project.policy.rules if rule not in reached]
    if as_json:
        common.print_json(
            {
                "passed": len(results) - len(failed),
                "failed": len(failed),
                "cases": [
                    {"name": r.case.name, "where": r.where, "failures": r.failures} for r in results
                ],
                "unreached": [{"rule": rule.id, "where": rule.spec.where} for rule in unreached],
            }
        )
    else:
        for result in failed:
            common.print_line(f"{result.where}: {result.case.name}: {'; '.join(result.failures)}")
        if unreached:
            click.echo("No case reaches these rules:")
        for rule in unreached:
            common.print_line(f"  {rule.spec.where}: {rule.title}")
        summary = f"Cases: {len(results) - len(failed)} pass, {len(failed)} fail."
        click.echo(summary if results else "There are no cases. Write some under cases/.")
    sys.exit(common.EXIT_PROBLEM if failed else common.EXIT_OK)


@click.command()
@click.argument("agent")
@click.argument("operation")
@click.argument("arguments", metavar="[JSON]", required=False)
@common.request_option
@common.context_option
@common.user_option
@click.option("--at", metavar="TIME", help="Decide as if it were this time, in the project's zone.")
@click.option("--seen", metavar="LABEL", multiple=True, help="A label that the run has.")
@click.option("--run", "run_id", metavar="RUN", help="Decide it as the next call of this run.")
@common.live_option
@common.json_option
def explain(
    agent: str,
    operation: str,
    arguments: str | None,
    request: str | None,
    context: dict[str, Any],
    user: Any,
    at: str | None,
    seen: tuple[str, ...],
    run_id: str | None,
    live: bool,
    as_json: bool,
) -> None:
    """Show how a call would be decided, rule by rule. Nothing runs.

    It is decided as the first call of a new run, with the grants, suspensions, limits and
    approvals in force. An MCP server is asked whether its definition has changed. For SQL,
    the database's catalog is read, and the statement is never sent.

    \b
      reachgate explain helper notes.read '{"path": "welcome.md"}'
    """
    from reachgate.admin.explanations.explain import try_call

    actor = common.actor(files=not live)
    if not live and actor.policy.settings.source == "published":
        common.print_error(
            "This explains the files. Gateways follow the live revision, which can differ. "
            "To explain that, add --live."
        )
    report = try_call(
        actor,
        agent,
        operation,
        common.text_or_stdin(arguments),
        request=request,
        context=context,
        user=user,
        labels=frozenset(seen),
        at=at,
        run_id=run_id,
        folders=["."] if actor.policy.settings.personal else (),
    ).fields()
    if as_json:
        common.print_json(report)
    else:
        _print_explanation(report)
    sys.exit(
        {"allow": common.EXIT_OK, "deny": common.EXIT_PROBLEM, "ask": common.EXIT_HELD}[
            report["verdict"]
        ]
    )


def _print_explanation(report: dict[str, Any]) -> None:
    by = f" by {report['rule']}" if report["rule"] else ""
    click.echo(f"{common.coloured(report['verdict'])} ({report['reason']})", nl=False)
    common.print_line(f"{by}\n{report['message']}".rstrip())
    if report["not_checked"]:
        common.print_line(
            "\nViews, triggers, masks and what a statement reads were not checked, so the real "
            "call could still be denied. The database could not be used: " + report["not_checked"]
        )
    if report["resources"]:
        click.echo("\nArguments: ", nl=False)
        common.print_json(report["arguments"])
        touched = (f"{r['action']} {r['resource']}" for r in report["resources"])
        common.print_line(f"Touches: {', '.join(touched)}")
        click.echo("\nRules considered:" if report["rules"] else "\nNo rule concerns this call.")
    is_long = len(report["rules"]) > _MAX_RULES_SHOWN
    rules = [rule for rule in report["rules"] if rule["applies"] or not is_long]
    if not rules and report["verdict"] == "deny":  # The allows say what the call lacks.
        rules = [rule for rule in report["rules"] if rule["effect"] == "allow"]
    for rule in rules:
        yes, no = (
            ("holds", "does not hold") if rule["effect"] == "allow" else ("fires", "does not fire")
        )
        common.print_line(
            f"  {rule['where']}: {rule['effect']} {rule['id']} {yes if rule['applies'] else no}"
        )
        for step in rule["checks"]:
            answer = {True: "yes", False: "no", None: "unknown"}[step["result"]]
            common.print_line(f"    {answer:8} {clip(step['check'], 400)}")
    if others := len(report["rules"]) - len(rules):
        click.echo(f"  Not shown: {count(others, 'rule')} that did not apply. `--json` has all.")


@click.command()
@click.option("--json", is_flag=True, hidden=True, expose_value=False)
def schema() -> None:
    """Print the JSON Schema of project files, for editors.

    \b
      reachgate schema > reachgate.schema.json
    """
    from reachgate.project.documents import editor_schema

    common.print_json(editor_schema(), indent=2)


@click.command()
@click.argument("name", type=click.Choice(["coding", "files"]), default="coding")
def preset(name: str) -> None:
    """Print the rules that a `preset:` gives an agent."""
    from reachgate.project.presets import preset_text

    click.echo(preset_text(name), nl=False)


COMMANDS = [check, test, explain, preset, schema]
