"""Keeping a prompt under `context_token_limit`.

Results are cut first: each gets room in inverse proportion to its age, so the oldest and the
largest lose most. If that is not enough, the oldest rounds go, each call together with its reply.
"""

import bisect
import dataclasses
from collections.abc import Sequence
from typing import Any

from reachgate.agents.conversation import Prompt, Round
from reachgate.base.values import to_json
from reachgate.formats.turns import Json

BYTES_PER_TOKEN = 3
"""Of UTF-8. Prose, in Chinese too, has about 4; the JSON of results has fewer."""
_LEAST_BYTES = 200
_FRAME_BYTES = 40
"""What a provider puts around each message, call and tool."""


class PromptTooLarge(Exception):
    """Not even the instructions, the tools, the request and the last turn fit."""


def estimate(prompt: Prompt) -> int:
    """In tokens."""
    fixed = (prompt.instructions, prompt.first_message, *prompt.tools)
    size = sum(_size(part) + _FRAME_BYTES for part in fixed) + sum(map(_round_size, prompt.rounds))
    return -(-size // BYTES_PER_TOKEN)


def fit(prompt: Prompt, limit: int) -> Prompt:
    if estimate(prompt) <= limit:
        return prompt

    def without(oldest: int) -> Prompt:
        note = f"\n\n(Your first {oldest} turns are left out, to save room.)" if oldest else ""
        opening, rounds = prompt.opening + note, prompt.rounds[oldest:]
        return dataclasses.replace(prompt, opening=opening, rounds=rounds)

    def fits(candidate: Prompt, remaining: int) -> bool:
        return estimate(_cut_to(candidate, remaining)) <= limit

    # The newest results must stay worth reading, so old rounds go before those are cut to stubs.
    fair = limit * BYTES_PER_TOKEN // 8
    droppable = range(max(0, len(prompt.rounds) - 1))
    kept = without(bisect.bisect_left(droppable, True, key=lambda n: fits(without(n), fair)))
    if not fits(kept, 0):
        raise PromptTooLarge(estimate(_cut_to(kept, 0)))
    rooms = range(0, limit * BYTES_PER_TOKEN * (len(kept.rounds) + 1), 64)
    first_over = bisect.bisect_left(rooms, True, key=lambda remaining: not fits(kept, remaining))
    return _cut_to(kept, rooms[first_over - 1])


def cut_reply(reply: Json, remaining: int) -> Json:
    """Its status, id and message always stay."""
    return {**reply, "result": _cut(reply["result"], remaining)} if "result" in reply else reply


def _cut_to(prompt: Prompt, remaining: int) -> Prompt:
    rounds = [
        Round(round.turn, [cut_reply(reply, remaining // age) for reply in round.replies])
        for age, round in zip(range(len(prompt.rounds), 0, -1), prompt.rounds, strict=True)
    ]
    inputs = {agent: _cut(output, remaining) for agent, output in prompt.inputs.items()}
    return dataclasses.replace(prompt, inputs=inputs, rounds=rounds)


def _cut(value: Any, remaining: int) -> Any:
    text = (value if isinstance(value, str) else to_json(value)).encode(errors="replace")
    remaining = max(remaining, _LEAST_BYTES)
    if len(text) <= remaining:
        return value
    note = "… [The rest is cut, to save room. Ask for less, if you need it.]"
    return text[: remaining - len(note)].decode(errors="ignore") + note


def _round_size(round: Round) -> int:
    turn = round.turn
    calls: Sequence[Any] = [(call.name, call.arguments) for call in turn.calls]
    parts = (turn.text + turn.reasoning, *calls, *round.replies)
    return sum(_size(part) + _FRAME_BYTES for part in parts)


def _size(value: Any) -> int:
    return len((value if isinstance(value, str) else to_json(value)).encode(errors="replace"))
