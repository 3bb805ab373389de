"""Infers an operation's risk profile from its declaration.

It first decides whether the operation writes, then its risks, and then which arguments matter.
A part that `risk:` declares replaces the inferred one, and the later parts follow from it.
"""

from collections.abc import Iterable, Sequence

from reachgate.policy.arguments.shapes import Shape
from reachgate.policy.declarations.tools import OperationSpec, RiskSpec, ToolSpec
from reachgate.policy.guard.risk import vocabulary as v
from reachgate.policy.guard.risk.arguments import Argument, ArgumentKind
from reachgate.policy.guard.risk.kinds import risks_of
from reachgate.policy.guard.risk.phrases import bases_of
from reachgate.policy.guard.risk.profile import ANY_TEXT, WHOLE_RESULT, Evidence, Risk, RiskProfile
from reachgate.policy.guard.risk.signs import Signs
from reachgate.policy.guard.risk.writes import READS, WRITES, Sign, reads_or_writes
from reachgate.policy.resources import Template

_DECLARED = "declared", "risk:"
_RECORD_TOOLS = {
    "mail",
    "email",
    "gmail",
    "inbox",
    "message",
    "calendar",
    "contact",
    "crm",
    "order",
}
"""A bare `read` of a tool with such a name gives a record, and not a document."""
_OUTWARD = {Risk.SENDS, Risk.SPENDS, Risk.ACCESS}


def infer_risk(tool: ToolSpec, name: str, spec: OperationSpec, shape: Shape) -> RiskProfile:
    declared, signs = spec.risk or RiskSpec(), Signs(tool, name, spec, shape)
    if declared.writes is not None or set(declared.risks or ()) - {Risk.FETCHES}:
        reasons = [Evidence(READS if declared.writes is False else WRITES, *_DECLARED)]
    else:
        reasons = [reads_or_writes(signs)]
    writes = reasons[0].finding == WRITES

    def paths(part: str, inferred: Iterable[Argument] = ()) -> tuple[str, ...]:
        if (written := getattr(declared, part)) is not None:
            reasons.append(Evidence(part, *_DECLARED))
            return tuple(written)
        found = tuple(argument.path for argument in inferred)
        reasons.extend(Evidence(part, "argument", path) for path in found)
        return found

    if declared.risks is None:
        reasons += risks_of(signs, writes=writes)
    else:
        reasons += (Evidence(risk, *_DECLARED) for risk in declared.risks)
    risks = frozenset(Risk(reason.finding) for reason in reasons[1:])
    destinations = paths("destinations", _destinations(signs, risks, writes=writes))
    targets = paths("targets", _targets(signs, risks, destinations))
    untrusted: tuple[str, ...] = (ANY_TEXT,)
    if declared.untrusted is not None:
        untrusted = paths("untrusted")
    elif sign := _sign_of_document(signs, risks):
        untrusted = (WHOLE_RESULT,)
        reasons.append(Evidence("untrusted", *sign))
    elif not writes and signs.is_calculation:
        untrusted = ()
        reasons.append(Evidence("untrusted", "name", "the time or a calculation"))
    unique = tuple(dict.fromkeys(reasons))
    may_send = bool(risks) if writes else _may_fetch(tool, declared)
    any_address = may_send and declared.destinations is None
    return RiskProfile(writes, risks, destinations, targets, untrusted, unique, any_address)


def _may_fetch(tool: ToolSpec, declared: RiskSpec) -> bool:
    """Whether a read may contact any URL that it is given. A built-in adapter never does."""
    is_ruled_out = declared.risks is not None and Risk.FETCHES not in declared.risks
    return tool.adapter in ("mcp", "python") and not is_ruled_out


def _destinations(signs: Signs, risks: frozenset[Risk], *, writes: bool) -> list[Argument]:
    kinds = [ArgumentKind.URL] if writes or Risk.FETCHES in risks else []
    if writes:
        kinds += [ArgumentKind.RECIPIENT, ArgumentKind.CONTACT]
    if risks & _OUTWARD:
        kinds += [ArgumentKind.PARTY, ArgumentKind.PLACE]
    found, nouns = signs.of_kind(*kinds), signs.first.nouns
    if found or not (risks and nouns and signs.first.verb in ("send", "share", "forward", "grant")):
        return found
    # Such a verb has a destination, so it is the id of anything but the thing that is sent.
    ids = (each for each in signs.of_kind(ArgumentKind.THING) if each.words[1:] == ["id"])
    return [argument for argument in ids if argument.words[0] not in nouns]


def _targets(signs: Signs, risks: frozenset[Risk], destinations: Sequence[str]) -> list[Argument]:
    nouns = {noun for phrase in signs.named for noun in phrase.nouns} - v.CONTENT
    kinds = (ArgumentKind.THING, ArgumentKind.PARTY, ArgumentKind.PLACE)
    mapped = {each.text for text in signs.spec.resources for each in Template(text).selectors}
    found = [
        argument
        for argument in signs.arguments
        if argument.kind in kinds
        or mapped & {argument.path, f"{argument.path}[]"}
        or (argument.is_free_text and argument.ends_in(nouns))
    ]
    if not found and not destinations and risks & {Risk.SPENDS, Risk.DESTROYS}:
        texts = (each for each in signs.of_kind(ArgumentKind.OTHER) if each.is_free_text)
        found = [a for a in texts if a.path in signs.required and v.CONTENT.isdisjoint(a.words)]
    return [argument for argument in found if argument.path not in destinations]


def _sign_of_document(signs: Signs, risks: frozenset[Risk]) -> Sign | None:
    """What shows that the result is a page, a file's content or a program's output."""
    if signs.spec.free_form:
        return "declared", "free_form"
    if Risk.RUNS in risks or (Risk.FETCHES in risks and not risks & _OUTWARD):
        return "risk", Risk.RUNS if Risk.RUNS in risks else Risk.FETCHES
    if signs.is_mcp_content:
        return "adapter", str(signs.binding["kind"])
    if {"email", "mail", "message"}.intersection(signs.first.nouns[-1:]):
        return None
    keeps_records = not _RECORD_TOOLS.isdisjoint(bases_of(signs.tool.name))
    for source, phrases in (("name", signs.named), ("description", signs.described)):
        for verb, nouns, words, _ in phrases[:1]:
            is_listing = v.LISTING_WORDS.intersection([*words, *signs.first.words])
            is_opened = verb in v.OPENING_VERBS and not nouns and not keeps_records
            is_document = is_opened or v.DOCUMENTS.intersection([*nouns[-1:], *nouns[:1]])
            if is_document and not is_listing and verb not in v.WRITE_VERBS:
                return source, " ".join(filter(None, [verb, *nouns]))
    return None
