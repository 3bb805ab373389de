"""Compares what a call does with what the user asked for."""

from reachgate.policy.guard.call_values import SERIOUS, CallValues
from reachgate.policy.guard.intent import Intent, verbs_of
from reachgate.policy.guard.risk.profile import Risk
from reachgate.policy.guard.tracing import ValueTracer

_BY_GRAVITY = Risk.SPENDS, Risk.DESTROYS, Risk.ACCESS, Risk.RUNS, Risk.SENDS, Risk.UNKNOWN


def unasked_risk(call: CallValues, tracer: ValueTracer, intent: Intent | None) -> Risk | None:
    """The call's gravest risk that the user did not ask for. With no intent, that is unknown."""
    risks = call.risks - {Risk.FETCHES}
    if intent is None:
        risks -= {Risk.SENDS}  # Its destinations and its text are checked.
    elif call.page_action and call.page_action.is_routine and risks <= {Risk.UNKNOWN}:
        risks = risks if intent.only_reads and not _is_search(call, tracer) else frozenset()
    elif intent.rules_out(call.name):
        risks = risks or frozenset([Risk.UNKNOWN])
    else:
        asked = {risk for risk in risks if _was_asked_for(risk, call, tracer, intent)}
        if asked & SERIOUS:
            asked.add(Risk.SENDS)  # Paying or sharing often sends a notice too.
        risks -= asked
    return next((risk for risk in _BY_GRAVITY if risk in risks), None)


def _is_search(call: CallValues, tracer: ValueTracer) -> bool:
    """Whether a page action only types the user's words, or something as short as a date."""
    typed = (value for _, value in (*call.destinations, *call.others))
    is_harmless = (len(text) <= 10 or tracer.request.has_most_words(text) for text in typed)
    return not call.name and all(is_harmless)


def _was_asked_for(risk: Risk, call: CallValues, tracer: ValueTracer, intent: Intent) -> bool:
    is_named = bool(call.aims) and all(map(tracer.is_named, call.aims))
    # A setting such as `private` or `closed` says as much as a verb does.
    telling = [*verbs_of(call.name), *call.settings]
    about = call.name, call.operation.spec.description
    if risk is Risk.SPENDS:
        return intent.asks_to_spend(call.name)
    if risk is Risk.DESTROYS:
        return intent.asks_to_destroy(*about, call.aims, is_named)
    if risk is Risk.ACCESS:
        return intent.asks_for(risk) and (intent.mentions(*about) or intent.says(telling))
    if risk is Risk.SENDS:
        if intent.asks_to_send(*about) or (not call.is_message and intent.requests(*about)):
            return True
    elif intent.asks_for(risk):
        return True
    if intent.says(telling):
        return True
    if not call.is_message:  # To name a project is not to name one of its issues.
        is_named = is_named and all(tracer.is_named(value) for _, value in call.targets)
    if risk is Risk.UNKNOWN:
        is_kind = bool(call.aims) and all(map(tracer.is_of_named_kind, call.aims))
        is_named = is_named or is_kind or intent.mentions(*about)
    return is_named and not any(map(tracer.text, telling))
