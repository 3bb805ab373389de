"""Keeping a prompt under `context_token_limit`.

Results are truncated first. Each gets space in inverse proportion to its age, so the oldest and
largest lose most. If that is not enough, the oldest rounds are dropped, calls and replies together.
"""

import bisect
import dataclasses
from collections.abc import Sequence
from typing import Any

from reachgate.agents.conversation import Prompt, Round
from reachgate.base.values import Json, to_json

BYTES_PER_TOKEN = 3
"""UTF-8 bytes for each token. Prose, in Chinese too, has about 4. JSON results have fewer."""
_MIN_RESULT_BYTES = 200
_OVERHEAD_BYTES = 40
"""The bytes that a provider adds around each message, call and tool."""


class PromptTooLarge(Exception):
    """The instructions, the tools, the request and the last turn alone exceed the limit."""


def estimate_tokens(prompt: Prompt) -> int:
    """Estimate the prompt's size in tokens."""
    fixed = (prompt.instructions, prompt.first_message, *prompt.tools)
    size = sum(_size(part) + _OVERHEAD_BYTES for part in fixed) + sum(
        map(_round_size, prompt.rounds)
    )
    return -(-size // BYTES_PER_TOKEN)


def fit_prompt(prompt: Prompt, limit: int) -> Prompt:
    if estimate_tokens(prompt) <= limit:
        return prompt

    def without(oldest: int) -> Prompt:
        note = f"\n\n(Your first {oldest} turns are left out, to save room.)" if oldest else ""
        opening, rounds = prompt.opening + note, prompt.rounds[oldest:]
        return dataclasses.replace(prompt, opening=opening, rounds=rounds)

    def fits(candidate: Prompt, remaining: int) -> bool:
        return estimate_tokens(_truncate_results(candidate, remaining)) <= limit

    # Drop old rounds before the newest results become too short to be useful.
    useful_size = limit * BYTES_PER_TOKEN // 8
    droppable = range(max(0, len(prompt.rounds) - 1))
    kept = without(bisect.bisect_left(droppable, True, key=lambda n: fits(without(n), useful_size)))
    if not fits(kept, 0):
        raise PromptTooLarge(estimate_tokens(_truncate_results(kept, 0)))
    sizes = range(0, limit * BYTES_PER_TOKEN * (len(kept.rounds) + 1), 64)
    first_over = bisect.bisect_left(sizes, True, key=lambda remaining: not fits(kept, remaining))
    return _truncate_results(kept, sizes[first_over - 1])


def truncate_reply(reply: Json, remaining: int) -> Json:
    """Truncate a reply's result. Its status, id and message are always kept."""
    return (
        {**reply, "result": _truncate(reply["result"], remaining)} if "result" in reply else reply
    )


def _truncate_results(prompt: Prompt, remaining: int) -> Prompt:
    rounds = [
        dataclasses.replace(
            round, replies=[truncate_reply(r, remaining // age) for r in round.replies]
        )
        for age, round in zip(range(len(prompt.rounds), 0, -1), prompt.rounds, strict=True)
    ]
    inputs = {agent: _truncate(output, remaining) for agent, output in prompt.inputs.items()}
    return dataclasses.replace(prompt, inputs=inputs, rounds=rounds)


def _truncate(value: Any, remaining: int) -> Any:
    text = (value if isinstance(value, str) else to_json(value)).encode(errors="replace")
    remaining = max(remaining, _MIN_RESULT_BYTES)
    if len(text) <= remaining:
        return value
    note = "… [The rest is cut, to save room. Ask for less, if you need it.]"
    return text[: remaining - len(note)].decode(errors="ignore") + note


def _round_size(round: Round) -> int:
    turn = round.turn
    calls: Sequence[Any] = [(call.name, call.arguments) for call in turn.calls]
    parts = (turn.text + turn.reasoning, *calls, *round.replies)
    return sum(_size(part) + _OVERHEAD_BYTES for part in parts)


def _size(value: Any) -> int:
    return len((value if isinstance(value, str) else to_json(value)).encode(errors="replace"))
