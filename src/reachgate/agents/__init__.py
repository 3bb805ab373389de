"""Agents and teams that the gateway runs itself.

A *task* is a run that the gateway executes: a team, one of its steps, a single agent, or an agent
that another has asked. Its state is stored after each turn, so any process can resume it.

    hosting      the teams part of an embedded `Gateway` (`remote`: of a connected one)
    scheduler    starts and resumes tasks, and runs each until it ends or needs an approval
    work         a task that this process is running: its lease, its progress and its result
    loop         the agent loop (`conversation`, `context_window`, `model_turn`)
    teams        a team: its steps in order, as a graph, or by a router (`plan`)
    delegation   the implementation of `agents.ask` and `agents.read_output`
    models       what a model is, and finding one by name (`providers`)
    tasks        a task as callers see it (`messages`)
    demo_script  a scripted model for the demo's agents

Nothing here decides anything: every call, and every read of another agent's output, takes the
gateway's one path.
"""
