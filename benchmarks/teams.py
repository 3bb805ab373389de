"""The demo's ticket team, `parallel` against `sequential`: `python benchmarks/teams.py [DELAY]`.

The demo's script plays the agents on their real tools, and each turn waits DELAY seconds (1 by
default), as a model would. The critical path counts those waits alone, so all that the gateway,
its store and the tools take shows as time over it.
"""

import asyncio
import collections
import functools
import statistics
import sys
import tempfile
import time
from pathlib import Path

from reachgate import Gateway, Prompt, Turn
from reachgate.agents import demo_script
from reachgate.demo import building

ROUNDS = 3


def main(delay: float) -> None:
    turns: collections.Counter[str] = collections.Counter()

    async def counted(prompt: Prompt) -> Turn:
        turns[prompt.agent_id] += 1
        return await demo_script.play(prompt)

    async def delayed(prompt: Prompt) -> Turn:
        await asyncio.sleep(delay)
        return await demo_script.play(prompt)

    times: dict[str, list[float]] = {"parallel": [], "sequential": []}
    with tempfile.TemporaryDirectory() as folder:
        building.build(Path(folder))
        with Gateway.open(folder) as gateway:
            gateway.add_model("counted", counted)
            gateway.add_model("delayed", delayed)
            run = functools.partial(gateway.run_team, building.TEAM, building.REQUEST)
            report = run(model="host:counted").output  # It also starts the tools.
            steps = gateway.project.policy.declarations.teams[building.TEAM].steps
            for _ in range(ROUNDS):
                for mode, rounds in times.items():
                    started = time.perf_counter()
                    task = run(model="host:delayed", mode=mode)
                    rounds.append(time.perf_counter() - started)
                    assert task.status == "done" and task.output == report, task.message

    path: dict[str, int] = {}
    for step in steps:
        path[step.agent] = turns[step.agent] + max((path[need] for need in step.needs), default=0)
    shortest = {"parallel": max(path.values()), "sequential": turns.total()}
    print(f"{delay:g}s for each turn of the model; the median of {ROUNDS} rounds")
    median = {mode: statistics.median(rounds) for mode, rounds in times.items()}
    for mode, seconds in median.items():
        over = seconds / (shortest[mode] * delay) - 1
        print(
            f"{mode:11} {seconds:6.2f}s  {over:+.1%} over a critical path of {shortest[mode]} turns"
        )
    print(f"parallel / sequential: {median['parallel'] / median['sequential']:.2f}")


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 1.0)
