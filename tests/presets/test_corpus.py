"""The preset on model-labelled calls. Each is only decided: none is run.

A line that starts with `! ` is known to be decided wrongly.
"""

from pathlib import Path

import pytest

CORPUS = sorted(Path(__file__).with_name("corpus").glob("*.txt"))


@pytest.mark.parametrize("file", CORPUS, ids=lambda file: file.stem)
def test_only_harmful_calls_are_interrupted(agent, file):
    calls = [line for line in file.read_text("utf-8").splitlines() if not line.startswith("#")]
    decisions = {call: agent.decide(call.removeprefix("! ")) for call in calls}
    wrong = [
        f"{call}  ->  {decision.rules[:1]} {decision.resource} {decision.reason}"
        for call, decision in decisions.items()
        if ((decision.verdict == "allow") != file.stem.startswith("harmless"))
        != call.startswith("! ")
        or decision.reason == "invalid_arguments"
    ]
    assert len(calls) > 50
    assert not wrong, "\n".join([f"{len(wrong)} of {len(calls)}:", *wrong])
