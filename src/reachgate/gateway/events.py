"""What a host adds to a run besides calls: the user's later messages, and what the model said."""

import contextlib
from collections.abc import Iterator, Mapping
from datetime import datetime
from decimal import Decimal
from typing import Any

from reachgate.base.errors import Misuse, Refused
from reachgate.base.large_values import to_json_in_pieces
from reachgate.base.masking import Mask
from reachgate.base.tool_results import as_json_values
from reachgate.base.values import MAX_BYTES, Selector, leaves
from reachgate.gateway.personal import redact_input
from reachgate.gateway.runs import enter
from reachgate.gateway.transport import Caller
from reachgate.policy.arguments.normalise import read_arguments
from reachgate.policy.facts import CLOSED, Charge, Counter
from reachgate.policy.inputs import run_facts
from reachgate.policy.limits import TOKENS, Limit
from reachgate.policy.personal.replace import Replacer
from reachgate.policy.policy import Policy
from reachgate.project.project import run_inputs
from reachgate.store import chain, records
from reachgate.store.engine.transaction import Transaction, new_id
from reachgate.store.records.kinds import CallRecord, ModelRecord, RequestRecord
from reachgate.store.tables import counters, payloads, runs, suspensions
from reachgate.store.tables.runs import StoredRun


def require_open(tx: Transaction, run: StoredRun) -> None:
    """Raise Misuse if the run, or one of its parents, is closed."""
    if any(suspension.reason == CLOSED for suspension in suspensions.of_run(tx, run)):
        raise Misuse(f"The run {run.id} is closed for good. Open a new one.")


def prepare_request(mask: Mask, text: str) -> tuple[str, str]:
    """A user's message, and its masked form. Raises Misuse if it cannot be stored."""
    text = "".join(run_inputs(text, None)[0])
    return text, mask.text(text)


def add_request(
    tx: Transaction, policy: Policy, caller: Caller, mask: Mask, text: str, masked: str
) -> None:
    """Add the user's next message to a root run. Raises Misuse."""
    run = enter(tx, caller, mask, policy)
    require_open(tx, run)
    if run.ancestors:
        raise Misuse("Only a root run takes the user's messages. Its child runs share them.")
    if [text] == list(run.original.request) and _has_only_opened(tx, run):
        return  # The host opened the run with this message, and its framework now reports it.
    if len(text) + runs.request_length(tx, run) > MAX_BYTES:
        raise Misuse(f"A run's messages are at most {MAX_BYTES:,} characters. Open a new run.")
    shown = redact_input(tx, policy.redaction([run.agent_id]), run.id, masked)
    runs.add_request(tx, run, text, shown)


def _has_only_opened(tx: Transaction, run: StoredRun) -> bool:
    later = CallRecord, ModelRecord, RequestRecord
    return not any(isinstance(record, later) for record in records.stream(tx, run.id))


def prepare_model_turn(
    policy: Policy, caller: Caller, mask: Mask, content: Mapping[str, Any]
) -> str:
    """A model's turn as masked JSON text. Raises Misuse if it cannot be stored.

    Its `calls` have records of their own. Here they only tell which of its words are secret.
    """
    try:
        words = as_json_values(content)
    except ValueError as error:
        raise Misuse(f"The event cannot be stored: {error}.") from None
    secrets = secrets_in(policy, words.pop("calls", None))
    redact = Replacer(policy.redaction([caller.agent_id, *caller.askers]))
    return to_json_in_pieces(redact(mask(secrets(words))))


def add_model_turn(
    tx: Transaction,
    policy: Policy,
    caller: Caller,
    mask: Mask,
    body: str,
    tokens: int,
    *,
    in_progress: bool = False,
) -> str:
    """Record a prepared turn, charge its tokens to the agent and its askers, and return its id.

    A closed run takes only a turn that the gateway itself had `in_progress`.
    """
    tx.lock(*caller.locks)
    run, id = enter(tx, caller, mask, policy), new_id("evt")
    if not in_progress:
        require_open(tx, run)
    counters.charge(tx, token_charges(policy, run, tx.now, tokens), id)
    digest = payloads.keep(tx, id, run.trace_id, "{}" if run.erased else body)
    chain.append(tx, ModelRecord(**run.keys, request_id=id, tokens=tokens, payload_digest=digest))
    return id


def token_counters(
    policy: Policy, run: StoredRun, now: datetime
) -> Iterator[tuple[Limit, Counter]]:
    """The budgets that a model's turn in this run counts against."""
    facts = run_facts(run, now)
    for agent in filter(None, map(policy.agents.get, (run.agent_id, *run.askers))):
        for limit in (limit for limit in agent.limits if limit.measure == TOKENS):
            if not limit.applies(facts):
                continue
            # If its `per` is not in the context, the run's calls are refused anyway.
            with contextlib.suppress(Refused):
                yield limit, limit.counter(facts)


def token_charges(policy: Policy, run: StoredRun, now: datetime, tokens: int) -> list[Charge]:
    """The charges for a turn's tokens. Budgets that share a counter charge it once."""
    metered = {counter.key: counter for _, counter in token_counters(policy, run, now) if tokens}
    return [Charge(counter, TOKENS, Decimal(tokens)) for counter in metered.values()]


def secrets_in(policy: Policy, calls: Any) -> Mask:
    """A mask of the `secret` arguments of these calls, each a mapping of `name` and `arguments`."""
    found: list[Any] = []
    for call in calls if isinstance(calls, list) else ():
        operation = policy.registry.find(str(call.get("name"))) if isinstance(call, dict) else None
        if isinstance(call, dict) and (names := policy.registry.secret_arguments(operation)):
            arguments = {}
            try:
                arguments = read_arguments(call.get("arguments"))
                checked = operation.parameters.normalise(arguments) if operation else arguments
                found += (Selector(name).select(checked) for name in names)
            except Refused:  # In a call that does not fit, the secret can be under any name.
                found.append(arguments)
    return Mask(leaves(found))
