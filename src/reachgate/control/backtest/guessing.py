"""Deciding a call whose record lacks something, by trying each value that it could have had."""

import dataclasses
from collections.abc import Set

from reachgate.base.text import quote
from reachgate.control.backtest.state import RebuiltHistory, RebuiltRun
from reachgate.policy.call import Call
from reachgate.policy.decide import decide
from reachgate.policy.decision import Decision
from reachgate.policy.facts import Facts
from reachgate.policy.policy import Policy
from reachgate.policy.provenance.marks import Mark, MarkKind

MAX_GUESSES = 32
"""The most ways to fill in what one call's record lacks. With more, it is undetermined."""


def decide_with_guesses(
    policy: Policy,
    labels_read: Set[str],
    variants: list[Call],
    facts: Facts,
    history: RebuiltHistory,
    run: RebuiltRun,
) -> tuple[Decision, str | None]:
    """The first decision, and what the record lacks if another guess gives another decision.

    `labels_read` are the labels that the policy's rules read.
    """
    first, tried = None, 0
    open_labels = sorted(run.drift.possible & labels_read)
    for index, call in enumerate(variants):
        waiting: list[dict[str, bool]] = [{}]
        while waiting:
            assumed = waiting.pop()
            history.guesses = dict(assumed)
            seen = {label for label in open_labels if history.guess(_label_question(label))}
            # Facts keep what history has answered, so each guess gets its own.
            guessed = dataclasses.replace(facts, labels=run.labels | seen)
            decision = decide(policy, call, guessed)
            first, tried = first or decision, tried + 1
            differs = decision.verdict is not first.verdict or decision.cached != first.cached
            differs |= [*decision.grants] != [*first.grants]
            if differs or tried > MAX_GUESSES:
                taken = (question for question, answer in assumed.items() if answer)
                return first, _describe_missing(None if index else next(taken, None))
            for question in [asked for asked in history.guesses if asked not in assumed]:
                waiting.append({**assumed, question: True})
                assumed = {**assumed, question: False}
    assert first is not None
    return first, None


def _label_question(label: str) -> str:
    return f"the trace does not show whether its run would have had the label {quote(label)}"


def _describe_missing(question: str | None) -> str:
    if question is None:
        return "the record does not say which arguments the agent left to their defaults"
    if not isinstance(question, Mark):
        return question
    if question.kind is MarkKind.SUCCESS:
        return f"an earlier call of {question.operation} had masked arguments, or was never made"
    return f"a result of {question.operation} was masked, is no longer kept, or may have differed"
