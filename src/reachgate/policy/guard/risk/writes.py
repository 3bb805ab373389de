"""Decides whether an operation reads or writes. A sign of writing outweighs any of reading."""

import re
from collections.abc import Iterator

from reachgate.base.enums import Action
from reachgate.policy.guard.risk import vocabulary as v
from reachgate.policy.guard.risk.arguments import ArgumentKind
from reachgate.policy.guard.risk.phrases import MAX_TEXT, VerbPhrase
from reachgate.policy.guard.risk.profile import Evidence
from reachgate.policy.guard.risk.signs import METHOD_VERBS, Signs, reads

READS, WRITES = "reads", "writes"
_KNOWN_ACTIONS = {"sql", "git", "knowledge", "claude_code"}
"""The adapters whose operations with `action: read` are known to change nothing."""
_READ_ONLY = re.compile(r"(?i:read[- ]?only)|\bSELECT (?:query|queries|statement)|只读")
_WEAK_VERBS = v.VAGUE_VERBS | {"generate"}
"""Verbs that reads use too, as in `run_report`."""
_OFTEN_NOUNS = {"issue", "place", "record", "log", "label", "tag", "link", "store", "schedule"}

Sign = tuple[str, str]
"""Where something was seen, and what."""


def reads_or_writes(signs: Signs) -> Evidence:
    adapter = signs.tool.adapter
    if signs.is_mcp_content or (adapter in _KNOWN_ACTIONS and not signs.name.startswith("mcp__")):
        return Evidence(READS if signs.spec.action is Action.READ else WRITES, "adapter", adapter)
    for finding, found in ((WRITES, _of_writing(signs)), (READS, _of_reading(signs))):
        if sign := next(found, None):
            return Evidence(finding, *sign)
    return Evidence(WRITES, "default", "nothing shows that it only reads")


def _of_writing(signs: Signs) -> Iterator[Sign]:
    if signs.method in ("PUT", "PATCH", "DELETE"):
        yield "method", str(signs.method)
    if not signs.is_calculation:
        yield from (("name", str(p.verb)) for p in signs.named if _name_writes(signs, p))
        described = (p for p in signs.described if _description_writes(signs, p))
        yield from (("description", str(phrase.verb)) for phrase in described)
    if verb := _unknown_verb(signs):
        yield "description", verb
    for argument, phrase in signs.choices():
        if phrase.verb in v.WRITE_VERBS and phrase.is_certain:
            yield "argument", f"{argument.path}: {phrase.verb}"
    code = [] if _is_read_only_query(signs) or signs.method == "GET" else signs.code
    yield from (("argument", a.path) for a in (*code, *signs.outgoing, *signs.output_paths))
    for hint, value in (("readOnlyHint", False), ("destructiveHint", True)):
        if signs.hints.get(hint) is value and not signs.hints.get("readOnlyHint"):
            yield "annotation", f"{hint}: {str(value).lower()}"
    if signs.spec.action is Action.EXECUTE:
        yield "action", Action.EXECUTE


def _name_writes(signs: Signs, phrase: VerbPhrase) -> bool:
    """Whether a name's verb is a write. One such as `order` or `run` yields to signs of a read."""
    if phrase.verb not in v.WRITE_VERBS:
        return False
    follows_read = phrase.words[0] in v.READ_VERBS and not signs.named[1:]  # `list_pending_delete`
    if phrase.is_certain and phrase.verb not in _WEAK_VERBS and not follows_read:
        return True
    if _is_safe_method(signs) or _is_read_only_query(signs) or _opens_url(signs):
        return False
    names_data = bool(v.READ_NOUNS.intersection(phrase.words[-1:]))
    if reads(signs.described):  # A write's description can also start with what it returns.
        is_about_result = signs.described[0].verb in v.SPEAKING_VERBS
        return is_about_result and phrase.verb == phrase.words[0] and not names_data
    is_unclear = names_data or phrase.verb in v.VAGUE_VERBS or phrase.verb in _OFTEN_NOUNS
    return not (signs.is_declared_read and is_unclear)


def _description_writes(signs: Signs, phrase: VerbPhrase) -> bool:
    if phrase.verb not in v.WRITE_VERBS:
        return False
    if phrase.is_certain and phrase.verb not in _WEAK_VERBS | {"make", "submit"}:
        return True
    is_named_read = reads(signs.named) and signs.first.is_certain
    is_read = is_named_read or signs.is_declared_read or reads(signs.described)
    return not (is_read or _is_read_only_query(signs))


def _unknown_verb(signs: Signs) -> str | None:
    """The name's word that the description uses as a verb, as in `Shuffles the list`."""
    if signs.is_declared_read or signs.first.verb not in {None, *v.ALSO_NOUNS}:
        return None
    verbs = {p.words[0] for p in signs.described[:1] if p.verb in (None, "return")}
    return next((word for word in signs.first.words if verbs & {word, f"{word}s"}), None)


def _of_reading(signs: Signs) -> Iterator[Sign]:
    if _is_safe_method(signs):
        yield "method", str(signs.method)
    for source, phrases in (("name", signs.named), ("description", signs.described)):
        if reads(phrases):
            yield source, str(phrases[0].verb)
    if signs.is_declared_read:
        yield "action", Action.READ
    if _is_read_only_query(signs):
        yield "description", "a read-only query"
    if signs.is_calculation or _opens_url(signs) or _asks_for_data(signs):
        yield "name", signs.name


def _asks_for_data(signs: Signs) -> bool:
    """Whether a name with no known verb names data, and nothing suggests an unknown verb."""
    words = signs.first.words
    if signs.first.verb or signs.method:
        return False
    takes_content = any(v.NEW_CONTENT.intersection(each.words) for each in signs.arguments)
    is_data = v.READ_NOUNS.intersection(words[-1:]) and v.PREPOSITIONS.isdisjoint(words)
    return bool(is_data or v.QUESTIONS.intersection(words[:1])) and not takes_content


def _is_safe_method(signs: Signs) -> bool:
    return signs.method is not None and signs.method not in METHOD_VERBS


def _opens_url(signs: Signs) -> bool:
    return signs.first.verb == "open" and bool(signs.of_kind(ArgumentKind.URL))


def _is_read_only_query(signs: Signs) -> bool:
    queries = [each for each in signs.arguments if each.ends_in({"sql", "query", "statement"})]
    is_all_queries = bool(queries) and all(argument in queries for argument in signs.code)
    return is_all_queries and bool(_READ_ONLY.search(signs.spec.description[:MAX_TEXT]))
