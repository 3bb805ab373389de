"""Finds an operation's risks, from what it does to what, and from the arguments that it takes."""

import re
from collections.abc import Iterator, Sequence

from reachgate.policy.guard.risk import vocabulary as v
from reachgate.policy.guard.risk.arguments import ArgumentKind
from reachgate.policy.guard.risk.phrases import VerbPhrase, bases_of, name_phrases, object_of
from reachgate.policy.guard.risk.profile import Evidence, Risk
from reachgate.policy.guard.risk.signs import METHOD_VERBS, Signs, reads


def risks_of(signs: Signs, *, writes: bool) -> list[Evidence]:
    urls = signs.of_kind(ArgumentKind.URL)
    if writes:  # A write can also just store a URL, such as a homepage or one deep in a record.
        urls = [url for url in urls if url.depth < 2 and v.STORED_URLS.isdisjoint(url.words)]
    fetches = [Evidence(Risk.FETCHES, "argument", url.path) for url in urls]
    return [*_write_risks(signs), *fetches] if writes else fetches


def _write_risks(signs: Signs) -> list[Evidence]:
    sourced = list(_writing_phrases(signs))
    phrases = [phrase for _, phrase in sourced]
    found = [
        Evidence(risk, source, text)
        for source, phrase in sourced
        for risk, text in phrase_risks(phrase, has_amount=bool(signs.money))
    ]
    found += _argument_risks(signs)
    if is_draft := _is_draft(phrases):
        found = [each for each in found if each.finding != Risk.SENDS]
    if signs.method == "DELETE":
        found.append(Evidence(Risk.DESTROYS, "method", "DELETE"))
    is_ordinary = not found and (is_draft or _is_ordinary(signs, phrases))
    if not found and not is_ordinary:
        found.append(Evidence(Risk.UNKNOWN, "default", "a write of no known kind"))
    # MCP calls every overwrite destructive, and so any edit of a file.
    is_file_edit = is_ordinary and any(v.DOCUMENTS.intersection(p.nouns) for p in phrases)
    if signs.hints.get("destructiveHint") is True and not is_file_edit:
        found.append(Evidence(Risk.DESTROYS, "annotation", "destructiveHint: true"))
    return found


def _writing_phrases(signs: Signs) -> Iterator[tuple[str, VerbPhrase]]:
    """Each phrase that says what a write does. One with no object borrows another's."""
    named = [phrase for phrase in signs.named if phrase.verb in v.WRITE_VERBS]
    path = re.sub(r"\{[^}]*\}", "", str(signs.binding.get("path", ""))) if signs.method else ""
    in_path = name_phrases("/".join(list(filter(None, path.split("/")))[-2:]))[0]
    objects = [*signs.named, *signs.described, in_path, *name_phrases(signs.tool.name)]
    nouns = next((phrase.nouns for phrase in objects if phrase.nouns), [])
    if signs.method in METHOD_VERBS and not any(phrase.is_certain for phrase in named):
        verb = METHOD_VERBS[signs.method]
        by_method = [VerbPhrase(verb, object_of(p.words), p.words) for p in (signs.first, in_path)]
        named = [*by_method, *(named if signs.method == "POST" else ())]
    statement = bases_of(str(signs.binding.get("sql", "")))[:1]
    for source, phrases in (
        ("name", named),
        ("description", signs.described),
        ("path", [in_path] if in_path.is_certain else []),
        ("statement", [VerbPhrase(verb, [], []) for verb in statement]),
        ("argument", [phrase for _, phrase in signs.choices()]),
    ):
        for phrase in phrases:
            if phrase.verb in v.WRITE_VERBS:
                yield source, phrase._replace(nouns=phrase.nouns or nouns)


def phrase_risks(phrase: VerbPhrase, *, has_amount: bool) -> Iterator[tuple[Risk, str]]:
    """The risks of doing something, each with the words that show it."""
    verb, noun = str(phrase.verb), "".join(phrase.nouns[-1:])
    both = f"{verb} {noun}".strip()
    is_about_money = noun in v.RISKY_NOUNS[Risk.SPENDS]
    for risk, verbs in v.RISKY_VERBS.items():
        if verb in verbs and not (risk is Risk.SENDS and is_about_money and has_amount):
            yield risk, verb
    is_sent = verb in v.RISKY_VERBS[Risk.SENDS]  # A public post changes nobody's access.
    about_access = v.ACCESS_WORDS - {"public"} if is_sent else v.ACCESS_WORDS
    if word := next((word for word in phrase.words if word in about_access), None):
        yield Risk.ACCESS, f"{verb} {word}"
    if noun in v.RISKY_NOUNS[Risk.ACCESS] and not is_sent:
        yield Risk.ACCESS, both
    if verb in v.RISKY_VERBS[Risk.DESTROYS]:
        return
    if is_about_money or "cart" in phrase.words:
        yield Risk.SPENDS, both
    is_message = (
        noun in v.RISKY_NOUNS[Risk.SENDS]
        or (noun == "request" and {"pull", "merge"}.intersection(phrase.nouns))
        or (verb == "create" and noun in ("email", "mail"))
    )
    if is_message and (verb in v.EDIT_VERBS or verb == "manage") and verb not in v.FILING_VERBS:
        yield Risk.SENDS, both
    is_offer = {"coupon", "promo", "discount", "voucher", "gift"}.intersection(phrase.words)
    if verb in v.RUNNING_VERBS and v.CODE_NOUNS.intersection(phrase.nouns) and not is_offer:
        yield Risk.RUNS, both


def _argument_risks(signs: Signs) -> Iterator[Evidence]:
    recipients, contacts = map(signs.of_kind, (ArgumentKind.RECIPIENT, ArgumentKind.CONTACT))
    has_payee = recipients or contacts or signs.of_kind(ArgumentKind.PARTY)
    secrets = [each for each in signs.arguments if not each.depth and each.ends_in(v.SECRETS)]
    # An account can be taken over through its email address or its phone number.
    is_change = signs.first.verb in ("update", "change", "set")
    is_recovery = is_change and {"email", "phone", "mobile"}.intersection(signs.first.nouns)
    for risk, arguments in (
        (Risk.SENDS, [*signs.outgoing, *([] if signs.money else recipients)]),
        (Risk.SPENDS, signs.money[:1] if has_payee else []),
        (Risk.ACCESS, [*secrets, *(contacts if is_recovery else [])]),
        (Risk.RUNS, signs.code),
    ):
        yield from (Evidence(risk, "argument", argument.path) for argument in arguments)


def _is_draft(phrases: Sequence[VerbPhrase]) -> bool:
    sending = [p for p in phrases if p.verb in v.RISKY_VERBS[Risk.SENDS]]
    if not phrases or phrases[0] in sending or any(phrase.is_certain for phrase in sending):
        return False
    return phrases[0].verb in v.EDIT_VERBS and "draft" in [phrases[0].verb, *phrases[0].nouns]


def _is_ordinary(signs: Signs, phrases: Sequence[VerbPhrase]) -> bool:
    if not phrases:
        return reads(signs.named) and bool(signs.output_paths)
    return (phrases[0].verb in v.EDIT_VERBS or not phrases[0].is_certain) and any(
        p.verb in v.EDIT_VERBS and v.PRIVATE_NOUNS.intersection([p.verb, *p.nouns[-1:]])
        for p in phrases
    )
