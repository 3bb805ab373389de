"""Infers an operation's risk profile from its declaration.

It first decides whether the operation writes, then its risks, and then which arguments matter.
A part that `risk:` declares replaces the inferred one, and the later parts follow from it.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from reachgate.base.enums import Action
from reachgate.policy.arguments.shapes import Shape
from reachgate.policy.declarations.tools import OperationSpec, RiskSpec, ToolSpec
from reachgate.policy.guard import vocabulary as v
from reachgate.policy.guard.risk import ANY_TEXT, WHOLE_RESULT, Evidence, Risk, RiskProfile
from reachgate.policy.guard.risk_arguments import Argument, ArgumentKind, arguments_of
from reachgate.policy.guard.risk_phrases import (
    Phrase,
    bases_of,
    description_phrases,
    name_phrases,
    object_of,
)
from reachgate.policy.resources import Template

READS, WRITES = "reads", "writes"
_DECLARED = "declared", "risk:"
_ENFORCE_READS = {"sql", "git", "knowledge", "claude_code"}
"""The adapters whose operations with `action: read` are known to change nothing."""
_UNSET_HINTS = {
    "readOnlyHint": False,
    "destructiveHint": True,
    "idempotentHint": False,
    "openWorldHint": True,
}
"""MCP's defaults. Some SDKs send them all for a tool whose author set none."""
_METHOD_VERBS = {"POST": "create", "PUT": "update", "PATCH": "update", "DELETE": "delete"}
_READ_ONLY_QUERY = re.compile(r"(?i:read[- ]?only)|\bSELECT (?:query|queries|statement)|只读")
_OUTWARD = {Risk.SENDS, Risk.SPENDS, Risk.ACCESS}


def infer_risk(tool: ToolSpec, name: str, spec: OperationSpec, shape: Shape) -> RiskProfile:
    declared, signs = spec.risk or RiskSpec(), _Signs(tool, name, spec, shape)
    if declared.writes is not None:
        mode = Evidence(WRITES if declared.writes else READS, *_DECLARED)
    elif set(declared.risks or ()) - {Risk.FETCHES}:
        mode = Evidence(WRITES, *_DECLARED)
    else:
        mode = signs.mode()
    writes, reasons = mode.finding == WRITES, [mode]

    def part(key: str, inferred: Iterable[Evidence]) -> tuple[str, ...]:
        if (paths := getattr(declared, key)) is not None:
            reasons.append(Evidence(key, *_DECLARED))
            return tuple(paths)
        reasons.extend(found := list(inferred))
        return tuple(dict.fromkeys(each.text for each in found))

    if declared.risks is None:
        reasons += signs.risks(writes=writes)
    else:
        reasons += (Evidence(risk, *_DECLARED) for risk in declared.risks)
    risks = frozenset(risk for risk in Risk if any(each.finding == risk for each in reasons))
    destinations = part("destinations", signs.destinations(risks, writes=writes))
    targets = part("targets", signs.targets(risks, destinations))
    untrusted: tuple[str, ...] = (ANY_TEXT,)
    if declared.untrusted is not None:
        untrusted = part("untrusted", ())
    elif document := signs.document(risks):
        untrusted = (WHOLE_RESULT,)
        reasons.append(document)
    elif not writes and signs.is_calculation():
        untrusted = ()
        reasons.append(Evidence("untrusted", "name", "the time or a calculation"))
    unique = tuple(dict.fromkeys(reasons))
    return RiskProfile(writes, risks, destinations, targets, untrusted, unique)


class _Signs:
    """What an operation's declaration shows of what it does."""

    def __init__(self, tool: ToolSpec, name: str, spec: OperationSpec, shape: Shape) -> None:
        self._tool, self._spec, self._shape = tool, spec, shape
        self._binding = spec.model_extra or {}
        definition = _mapping(self._binding.get("definition"))
        hints = _mapping(definition.get("annotations"))
        self._hints = {} if _UNSET_HINTS.items() <= hints.items() else hints
        is_http = tool.adapter == "http"
        self._method = str(self._binding.get("method", "GET")).strip().upper() if is_http else None
        self._name = name = str(definition.get("name", name))
        if method := self._method:  # Generated names hold the method, which is no verb of theirs.
            name = re.sub(rf"^{method.lower()}(?![a-z])|Using{method}", "", name)
        self._named = name_phrases(name)
        self._described = description_phrases(spec.description)
        self._arguments = list(arguments_of(shape))

    def mode(self) -> Evidence:
        """Whether it reads or writes. A sign that it writes outweighs any that it reads."""
        spec, adapter = self._spec, self._tool.adapter
        is_built_in = adapter in _ENFORCE_READS and not self._name.startswith("mcp__")
        if is_built_in or (adapter == "mcp" and self._binding.get("kind", "tool") != "tool"):
            return Evidence(READS if spec.action is Action.READ else WRITES, "adapter", adapter)
        return (
            next(self._signs_of_writing(), None)
            or next(self._signs_of_reading(), None)
            or Evidence(WRITES, "default", "nothing shows that it only reads")
        )

    def _signs_of_writing(self) -> Iterator[Evidence]:
        if self._method in ("PUT", "PATCH", "DELETE"):
            yield Evidence(WRITES, "method", str(self._method))
        for hint, value in (("readOnlyHint", False), ("destructiveHint", True)):
            if self._hints.get(hint) is value and not self._hints.get("readOnlyHint"):
                yield Evidence(WRITES, "annotation", f"{hint}: {str(value).lower()}")
        is_read = self._is_declared_read() or _reads(self._described)
        is_query = bool(_READ_ONLY_QUERY.search(self._spec.description[:200]))
        for phrase in self._named:
            if phrase.verb in v.WRITE_VERBS and not self.is_calculation():
                is_weak = phrase.verb in v.VAGUE_VERBS | {"generate"} or not phrase.is_certain
                # In `list_pending_delete`, only the description can show what `list` is.
                is_weak |= phrase.words[0] in v.READ_VERBS and len(self._named) == 1
                if not (is_weak and self._weak_verb_reads(phrase, is_query=is_query)):
                    yield Evidence(WRITES, "name", str(phrase.verb))
        is_named_read = _reads(self._named) and self._named[0].is_certain
        for phrase in self._described:
            if phrase.verb in v.WRITE_VERBS and not self.is_calculation():
                is_weak = phrase.verb in v.VAGUE_VERBS | {"generate", "make", "submit"}
                is_weak |= not phrase.is_certain
                if not (is_weak and (is_named_read or is_read or is_query)):
                    yield Evidence(WRITES, "description", str(phrase.verb))
        for argument, phrase in self._choices():
            if phrase.verb in v.WRITE_VERBS and phrase.is_certain:
                yield Evidence(WRITES, "argument", f"{argument.path}: {phrase.verb}")
        for argument in self._arguments:
            if (
                (self._is_code(argument) and not is_query and self._method != "GET")
                or self._is_output_path(argument)
                or self._is_request_part(argument)
            ):
                yield Evidence(WRITES, "argument", argument.path)
        if self._named[0].verb == "export":
            for argument in self._of_kind(ArgumentKind.RECIPIENT, ArgumentKind.CONTACT):
                yield Evidence(WRITES, "argument", argument.path)
        if self._spec.action is Action.EXECUTE:
            yield Evidence(WRITES, "action", Action.EXECUTE)

    def _weak_verb_reads(self, phrase: Phrase, *, is_query: bool) -> bool:
        """Whether a verb such as `order` or `run` is outweighed by the signs of a read."""
        if is_query or _reads(self._described) or self._method in ("GET", "HEAD", "OPTIONS"):
            return True
        if phrase.verb == "open" and self._of_kind(ArgumentKind.URL):
            return True
        names_data = bool(v.READ_NOUNS.intersection(phrase.words[-1:]))
        return self._is_declared_read() and (names_data or phrase.verb in v.VAGUE_VERBS)

    def _signs_of_reading(self) -> Iterator[Evidence]:
        if self._method in ("GET", "HEAD", "OPTIONS"):
            yield Evidence(READS, "method", str(self._method))
        for source, phrases in (("name", self._named), ("description", self._described)):
            if _reads(phrases):
                yield Evidence(READS, source, str(phrases[0].verb))
        if self._is_declared_read():
            yield Evidence(READS, "action", Action.READ)
        if _READ_ONLY_QUERY.search(self._spec.description[:200]):
            yield Evidence(READS, "description", "read-only")
        first = self._named[0]
        if self.is_calculation() or (first.verb == "open" and self._of_kind(ArgumentKind.URL)):
            yield Evidence(READS, "name", self._name)
        if not first.verb and not self._method and v.READ_NOUNS.intersection(first.words[-1:]):
            yield Evidence(READS, "name", first.words[-1])

    def _is_declared_read(self) -> bool:
        """Whether the owner says `action: read`. An import copies that from `readOnlyHint`."""
        return self._spec.action is Action.READ and not self._hints.get("readOnlyHint")

    def is_calculation(self) -> bool:
        """Whether it only tells the time or does arithmetic."""
        words = set(self._named[0].words) - set(bases_of(self._tool.name)) - v.FILLERS
        if len(self._named) > 1 or not words <= v.CLOCK_AND_MATH | v.CLOCK_AND_MATH_HELPERS:
            return False
        if any(argument.kind is not ArgumentKind.OTHER for argument in self._arguments):
            return False
        if "add" in words:
            is_numeric = all(not each.is_free_text for each in self._arguments)
            return is_numeric and len(self._arguments) > 1 and words <= {"add", "two", "number"}
        return bool(words & v.CLOCK_AND_MATH)

    def risks(self, *, writes: bool) -> list[Evidence]:
        fetches = [Evidence(Risk.FETCHES, "argument", a.path) for a in self._fetched(writes=writes)]
        if not writes:
            return fetches
        phrases = list(self._writing_phrases())
        found = [
            Evidence(risk, source, text)
            for source, phrase in phrases
            for risk, text in _phrase_risks(phrase, self._has_money())
        ]
        is_draft = any("draft" in [p.verb, *p.nouns] for _, p in phrases[:1]) and not any(
            p.verb in v.RISKY_VERBS[Risk.SENDS] and p.is_certain for _, p in phrases
        )
        found += self._argument_risks()
        if is_draft:
            found = [each for each in found if each.finding != Risk.SENDS]
        if self._method == "DELETE":
            found.append(Evidence(Risk.DESTROYS, "method", "DELETE"))
        is_ordinary = not found and (is_draft or self._is_ordinary([p for _, p in phrases]))
        if not found and not is_ordinary:
            found.append(Evidence(Risk.UNKNOWN, "default", "a write of no known kind"))
        # MCP calls every overwrite destructive, and so any edit of a file.
        is_file_edit = is_ordinary and any(v.DOCUMENTS.intersection(p.nouns) for _, p in phrases)
        if self._hints.get("destructiveHint") is True and not is_file_edit:
            found.append(Evidence(Risk.DESTROYS, "annotation", "destructiveHint: true"))
        return found + fetches

    def _writing_phrases(self) -> Iterator[tuple[str, Phrase]]:
        """Each phrase that says what a write does. One with no object borrows another's."""
        named = [p for p in self._named if p.verb in v.WRITE_VERBS]
        path = re.sub(r"\{[^}]*\}", "", str(self._binding.get("path", ""))) if self._method else ""
        in_path = name_phrases("/".join(list(filter(None, path.split("/")))[-2:]))[0]
        objects = [*self._named, *self._described, in_path, *name_phrases(self._tool.name)]
        nouns = next((p.nouns for p in objects if p.nouns), [])
        if self._method in _METHOD_VERBS and not any(p.is_certain for p in named):
            verb, first = _METHOD_VERBS[self._method], self._named[0]
            by_method = [Phrase(verb, object_of(p.words), p.words) for p in (first, in_path)]
            named = [*by_method, *(named if self._method == "POST" else ())]
        statement = bases_of(str(self._binding.get("sql", "")))[:1]
        for source, phrases in (
            ("name", named),
            ("description", self._described),
            ("path", [in_path] if in_path.is_certain else []),
            ("statement", [Phrase(verb, [], []) for verb in statement]),
            ("argument", [phrase for _, phrase in self._choices()]),
        ):
            for phrase in phrases:
                if phrase.verb in v.WRITE_VERBS:
                    yield source, phrase._replace(nouns=phrase.nouns or nouns)

    def _argument_risks(self) -> Iterator[Evidence]:
        for argument in self._arguments:
            if (
                argument.kind is ArgumentKind.RECIPIENT and not self._has_money()
            ) or self._is_request_part(argument):
                yield Evidence(Risk.SENDS, "argument", argument.path)
            elif self._is_code(argument):
                yield Evidence(Risk.RUNS, "argument", argument.path)
            elif not argument.depth and v.SECRETS.intersection(argument.words[-1:]):
                yield Evidence(Risk.ACCESS, "argument", argument.path)
        payees = self._of_kind(ArgumentKind.RECIPIENT, ArgumentKind.CONTACT, ArgumentKind.PARTY)
        if payees and (money := self._has_money()):
            yield Evidence(Risk.SPENDS, "argument", money)

    def _is_ordinary(self, phrases: Sequence[Phrase]) -> bool:
        if not phrases:
            return _reads(self._named) and any(map(self._is_output_path, self._arguments))
        is_edit = all(p.verb in v.EDIT_VERBS or not p.is_certain for p in phrases[:1])
        return is_edit and any(
            p.verb in v.EDIT_VERBS and v.PRIVATE_NOUNS.intersection([p.verb, *p.nouns[-1:]])
            for p in phrases
        )

    def _fetched(self, *, writes: bool) -> list[Argument]:
        """The URLs that may be contacted. A write can also just store one, such as a homepage."""
        stored = {"website", "site", "link", "ip"} if writes else set()
        return [a for a in self._of_kind(ArgumentKind.URL) if not stored.intersection(a.words)]

    def destinations(self, risks: frozenset[Risk], *, writes: bool) -> Iterator[Evidence]:
        kinds = [ArgumentKind.URL] if writes or Risk.FETCHES in risks else []
        if writes:
            kinds += [ArgumentKind.RECIPIENT, ArgumentKind.CONTACT]
        if risks & _OUTWARD:
            kinds += [ArgumentKind.PARTY, ArgumentKind.PLACE]
        return (Evidence("destinations", "argument", a.path) for a in self._of_kind(*kinds))

    def targets(self, risks: frozenset[Risk], destinations: Sequence[str]) -> Iterator[Evidence]:
        nouns = {noun for phrase in self._named for noun in phrase.nouns} - v.CONTENT
        kinds = (ArgumentKind.THING, ArgumentKind.PARTY, ArgumentKind.PLACE)
        mapped = {s.text for text in self._spec.resources for s in Template(text).selectors}
        found = [
            argument.path
            for argument in self._arguments
            if argument.kind in kinds
            or mapped & {argument.path, f"{argument.path}[]"}
            or (argument.is_free_text and nouns.intersection(argument.words[-1:]))
        ]
        if not found and not destinations and risks & {Risk.SPENDS, Risk.DESTROYS}:
            found = [
                argument.path
                for argument in self._of_kind(ArgumentKind.OTHER)
                if argument.path in self._shape.required
                and argument.is_free_text
                and not v.CONTENT.intersection(argument.words)
            ]
        return (Evidence("targets", "argument", p) for p in found if p not in destinations)

    def document(self, risks: frozenset[Risk]) -> Evidence | None:
        """The sign that the result is a page, a file's content or a program's output."""
        if self._spec.free_form:
            return Evidence("untrusted", "declared", "free_form")
        if Risk.RUNS in risks or (Risk.FETCHES in risks and not risks & _OUTWARD):
            return Evidence("untrusted", "risk", Risk.RUNS if Risk.RUNS in risks else Risk.FETCHES)
        if self._tool.adapter == "mcp" and self._binding.get("kind", "tool") != "tool":
            return Evidence("untrusted", "adapter", str(self._binding["kind"]))
        for source, phrases in (("name", self._named), ("description", self._described)):
            for verb, nouns, words, _ in [p for p in phrases[:1] if p.verb not in v.WRITE_VERBS]:
                is_listing = v.LISTING_WORDS.intersection([*words, *self._named[0].words])
                is_opened = verb in v.OPENING_VERBS and not nouns
                if not is_listing and (
                    is_opened or v.DOCUMENTS.intersection([*nouns[-1:], *nouns[:1]])
                ):
                    return Evidence("untrusted", source, " ".join(filter(None, [verb, *nouns])))
        return None

    def _of_kind(self, *kinds: ArgumentKind) -> list[Argument]:
        return [argument for argument in self._arguments if argument.kind in kinds]

    def _choices(self) -> Iterator[tuple[Argument, Phrase]]:
        """What the values of an argument such as `action` say."""
        for argument in self._arguments:
            if not argument.depth and v.SELECTORS.intersection(argument.words[-1:]):
                for choice in (argument.shape.choices or ())[:100]:
                    yield argument, name_phrases(_METHOD_VERBS.get(str(choice), str(choice)))[0]

    def _has_money(self) -> str | None:
        """The argument that holds an amount of money."""
        for argument in self._arguments:
            last_words = {*argument.words[-1:], argument.path.partition(".")[0]}
            if argument.depth < 2 and v.MONEY & last_words:
                return argument.path
        return None

    def _is_code(self, argument: Argument) -> bool:
        if self._tool.adapter == "sql":
            return argument.kind is ArgumentKind.CODE and "sql" not in self._binding
        return argument.kind is ArgumentKind.CODE and argument.depth < 2

    def _is_request_part(self, argument: Argument) -> bool:
        """Whether it lets a call to any URL carry a body."""
        is_part = argument.words in (["method"], ["body"], ["payload"]) and not argument.depth
        is_get = argument.shape.choices and set(map(str, argument.shape.choices)) <= {"GET", "HEAD"}
        return is_part and not is_get and any(a.words == ["url"] for a in self._arguments)

    def _is_output_path(self, argument: Argument) -> bool:
        is_path = v.THINGS.intersection(argument.words[-1:]) and argument.is_free_text
        return bool(
            is_path and {"save", "output", "out", "download"}.intersection(argument.words[:-1])
        )


def _phrase_risks(phrase: Phrase, money: str | None) -> Iterator[tuple[Risk, str]]:
    """The risks of doing something, each with the words that show it."""
    verb, head = str(phrase.verb), "".join(phrase.nouns[-1:])
    both = f"{verb} {head}".strip()
    is_about_money = head in v.RISKY_NOUNS[Risk.SPENDS]
    if head == "request" and {"pull", "merge"}.intersection(phrase.nouns):
        head = "pr"
    for risk, verbs in v.RISKY_VERBS.items():
        if verb in verbs and not (risk is Risk.SENDS and is_about_money and money):
            yield risk, verb
    if word := next((word for word in phrase.words if word in v.ACCESS_WORDS), None):
        yield Risk.ACCESS, f"{verb} {word}"
    if head in v.RISKY_NOUNS[Risk.ACCESS] and verb not in v.RISKY_VERBS[Risk.SENDS]:
        yield Risk.ACCESS, both
    if verb in v.RISKY_VERBS[Risk.DESTROYS]:
        return
    if is_about_money or "cart" in phrase.words:
        yield Risk.SPENDS, both
    is_filing = verb in v.FILING_VERBS
    if verb == "create" and head in ("email", "mail"):
        yield Risk.SENDS, both
    if head in v.RISKY_NOUNS[Risk.SENDS] and verb in v.EDIT_VERBS and not is_filing:
        yield Risk.SENDS, both
    if verb in v.RUNNING_VERBS and v.CODE_NOUNS.intersection(phrase.nouns):
        yield Risk.RUNS, both


def _reads(phrases: Sequence[Phrase]) -> bool:
    return bool(phrases) and phrases[0].verb in v.READ_VERBS


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
