"""Conditions on a value. Each is true, false or unknown (None), and can say what it wants."""

import contextlib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from reachgate.base.phrases import all_of, conjunction, one_of, phrase
from reachgate.base.text import quote
from reachgate.base.values import Selector, as_text, canonical, kind, same
from reachgate.policy import provenance
from reachgate.policy.declarations.rules import ConditionSpec
from reachgate.policy.facts import Facts
from reachgate.policy.rules import addresses
from reachgate.policy.rules.ids import canonical_id, possible_ids
from reachgate.policy.rules.patterns import Matcher, fold, glob, has_dotdot, is_pattern, regex

Truth = bool | None
ValueTest = Callable[[Any, list[Any] | None, Facts], Truth]
"""A test takes a value, the list that holds the value (if any), and the facts."""
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,299}")
_UUID = re.compile(r"(?:[0-9a-f]-?){32}")


def every(truths: Iterable[Truth]) -> Truth:
    result: Truth = True
    for truth in truths:
        if truth is False:
            return False
        if truth is None:
            result = None
    return result


def negate(truth: Truth) -> Truth:
    return None if truth is None else not truth


def either(truths: Iterable[Truth]) -> Truth:
    return negate(every(map(negate, truths)))


def spelt_integer(value: Any) -> int | None:
    """The integer that a text spells in the one plain way: `"1"`, but not `"01"` or `"1.0"`."""
    return int(value) if isinstance(value, str) and _INTEGER.fullmatch(value) else None


def as_id(value: Any) -> str | None:
    """The one spelling of a value that is a whole number or a UUID, or else None."""
    if kind(value) not in ("string", "number"):
        return None
    spelling = canonical_id(text := fold(as_text(value)))
    return spelling if _INTEGER.fullmatch(spelling) or _UUID.fullmatch(text) else None


def without(value: Any, paths: Iterable[str]) -> Any:
    """A copy of an object that lacks these fields. Each is a name, or a path such as `a[].b`."""
    for path in paths:
        value = _without(value, [path])
        with contextlib.suppress(ValueError):  # A name such as `filter[id]` is not a path.
            value = _without(value, Selector(path).steps)
    return value


def _without(value: Any, steps: Sequence[str]) -> Any:
    step, rest = steps[0], steps[1:]
    if isinstance(value, list) and step == Selector.EACH and rest:
        return [_without(item, rest) for item in value]
    if not isinstance(value, dict) or step not in value:
        return value
    if set(rest) <= {Selector.EACH}:
        return {name: item for name, item in value.items() if name != step}
    return {**value, step: _without(value[step], rest)}


class Condition:
    def __init__(self, spec: ConditionSpec, *, on_context: bool = False) -> None:
        """With `on_context`, the value is an entry of the context, where `"1"` counts as 1."""
        clauses = list(_clauses(spec, on_context))
        self._takes_whole_list = spec.equals is not None
        self._tests = [test for _, test in clauses]
        self._if_absent = spec.absent or spec.if_absent
        self.text = conjunction([text for text, _ in clauses]) or phrase("given")
        """What the value must be, such as `"main" or "release"`."""
        if spec.if_absent:
            self.text = phrase("%(condition)s, or left out", condition=self.text)
        self.test: ValueTest = self._tests[0] if len(self._tests) == 1 else self._all

    def _all(self, value: Any, within: list[Any] | None, facts: Facts) -> Truth:
        return every(test(value, within, facts) for test in self._tests)

    def truths(self, selected: list[Any], facts: Facts) -> Iterator[Truth]:
        """One truth for each value that a selector found, and in a list for each element."""
        for value in selected:
            if value is None or value == []:
                yield self._if_absent
            elif value is ...:
                yield None
            elif isinstance(value, list) and not self._takes_whole_list:
                yield from (None if v is None else self.test(v, value, facts) for v in value)
            else:
                yield self.test(value, None, facts)


def _clauses(spec: ConditionSpec, on_context: bool) -> Iterator[tuple[str, ValueTest]]:
    is_in, on_number = (_one_of_ids, _on_spelt_number) if on_context else (_one_of, _on_number)
    if spec.absent:
        yield phrase("left out"), lambda value, within, facts: False
    if spec.in_ is not None:
        yield phrase("%(values)s", values=one_of(map(quote, spec.in_))), is_in(spec.in_)
    if spec.equals is not None:
        yield _equals(spec.equals, spec.except_ or ())
    if (low := spec.min) is not None:
        yield phrase("at least %(num)s", num=low), on_number(lambda number: number >= low)
    if (high := spec.max) is not None:
        yield phrase("at most %(num)s", num=high), on_number(lambda number: number <= high)
    if spec.glob is not None:
        text = phrase("text like %(patterns)s", patterns=one_of(map(quote, spec.glob)))
        yield text, _on("string", _like(spec.glob))
    if spec.regex is not None:
        text = phrase("text that matches /%(regex)s/", regex=spec.regex)
        yield text, _on("string", _matches(spec.regex))
    if (length := spec.max_length) is not None:
        text = phrase("at most %(num)s characters long", num=length)
        yield text, _on("string", lambda text: len(text) <= length)
    if (maximum := spec.max_items) is not None:
        yield (
            phrase("a list of at most %(num)s", num=maximum),
            lambda value, within, facts: None if within is None else len(within) <= maximum,
        )
    if spec.email_domain is not None:
        text = phrase("one address at %(domains)s", domains=one_of(spec.email_domain))
        yield text, _at_host(addresses.email_domain, spec.email_domain)
    if spec.url_host is not None:
        text = phrase("an http(s) URL on %(hosts)s", hosts=one_of(spec.url_host))
        yield text, _at_host(addresses.url_host, spec.url_host)
    if spec.context is not None:
        text = phrase("the %(entry)s of this run", entry=spec.context)
        yield text, _equals_entry(spec.context, lambda facts: facts.context)
    if spec.user is not None:
        yield _user_words(spec.user), _equals_entry(spec.user, user_fields)
    if spec.from_ is not None:
        text = phrase("taken from %(sources)s", sources=one_of(map(_source_words, spec.from_)))
        yield text, _comes_from(spec.from_)
    if spec.links is not None:
        link = Condition(spec.links)
        text = phrase("text whose every link is %(condition)s", condition=link.text)
        yield text, _every_link(link)
    if spec.not_ is not None:
        inner = Condition(spec.not_, on_context=on_context)
        yield (
            _negation_words(inner.text),
            lambda value, within, facts: negate(inner.test(value, within, facts)),
        )


def _negation_words(condition: str) -> str:
    if " " in condition:
        return phrase("not (%(condition)s)", condition=condition)
    return phrase("not %(condition)s", condition=condition)


def _user_words(field: str) -> str:
    if field == "groups":
        return phrase("one of the groups of this run's user")
    return phrase("the %(field)s of this run's user", field=field)


def _on(wanted: str, holds: Callable[[Any], Truth]) -> ValueTest:
    return lambda value, within, facts: holds(value) if kind(value) == wanted else None


def _on_number(holds: Callable[[Any], Truth]) -> ValueTest:
    return _on("number", holds)


def _on_spelt_number(holds: Callable[[Any], Truth]) -> ValueTest:
    def test(value: Any, within: list[Any] | None, facts: Facts) -> Truth:
        number = value if kind(value) == "number" else spelt_integer(value)
        return None if number is None else holds(number)

    return test


def _equals(expected: Any, ignored: Sequence[str]) -> tuple[str, ValueTest]:
    fixed = without(expected, ignored)
    text = phrase("exactly %(value)s", value=quote(fixed))
    if ignored:
        names = all_of(map(quote, ignored))
        text = phrase("%(condition)s, apart from %(fields)s", condition=text, fields=names)
    return text, lambda value, within, facts: same(without(value, ignored), fixed)


def _one_of(options: list[Any]) -> ValueTest:
    kinds = set(map(kind, options))
    texts = {option for option in options if isinstance(option, str)}
    others = {canonical(option) for option in options if not isinstance(option, str)}
    ids = set(filter(None, map(as_id, options)))

    def test(value: Any, within: list[Any] | None, facts: Facts) -> Truth:
        if texts and type(value) is str:
            if value in texts:
                return True
            # The tool may read "02" as the id 2, so a deny on "2" must not miss it.
            return None if ids and not ids.isdisjoint(possible_ids(fold(value))) else False
        return canonical(value) in others if kind(value) in kinds else None

    return test


def _one_of_ids(options: list[Any]) -> ValueTest:
    """Test like `in`, but an integer also equals its plain spelling, as hosts give ids.

    Any other text against a number is unknown, so `"01"` meets no allow and fires a deny.
    """
    spelt = [spelt_integer(option) for option in options if isinstance(option, str)]
    as_written = _one_of(options)
    as_number = _one_of([number for number in spelt if number is not None])
    every_text_is_an_integer = None not in spelt

    def test(value: Any, within: list[Any] | None, facts: Facts) -> Truth:
        truth, converted = as_written(value, within, facts), None
        if (number := spelt_integer(value)) is not None:
            converted = as_written(number, within, facts)
            converted = converted or (None if spelt else converted)
        elif kind(value) == "number":
            converted = as_number(value, within, facts)
            converted = converted or (converted if every_text_is_an_integer else None)
        return converted if converted or truth is None else truth

    return test


def _like(patterns: list[str]) -> Callable[[str], Truth]:
    matchers = list(map(glob, patterns))
    wild = any(map(is_pattern, patterns))
    return lambda text: None if wild and has_dotdot(text) else any(m(text) for m in matchers)


def _matches(pattern: str) -> Callable[[str], Truth]:
    """Test a regex. If only a line break prevents a match, the result is unknown."""
    by_line, across_lines = regex(pattern), regex(f"(?s){pattern}")

    def holds(text: str) -> Truth:
        matches = by_line(text)
        return matches if matches or "\n" not in text or not across_lines(text) else None

    return holds


def _at_host(host_of: Callable[[str], str | None], patterns: list[str]) -> ValueTest:
    matchers: list[Matcher] = list(map(addresses.host_pattern, patterns))

    def holds(text: str) -> Truth:
        host = host_of(text)
        return None if host is None else any(matches(host) for matches in matchers)

    return _on("string", holds)


def user_fields(facts: Facts) -> Mapping[str, Any]:
    """The fields of the run's user. A run with no user has none."""
    return facts.user.fields() if facts.user else {}


def _equals_entry(name: str, source: Callable[[Facts], Mapping[str, Any]]) -> ValueTest:
    """Compare a value with an entry of the run's context, or with a field of its user."""
    entry = Selector(name)

    def compile(facts: Facts) -> ValueTest:
        found = (each if isinstance(each, list) else [each] for each in entry.select(source(facts)))
        return _one_of_ids([v for each in found for v in each if v is not None and v is not ...])

    return lambda value, within, facts: facts.once(entry, compile)(value, None, facts)


def _source_words(source: str) -> str:
    operation, _, field = source.partition(":")
    if source == provenance.REQUEST:
        return phrase("the user's request")
    if field:
        return phrase(
            "the %(field)s in a result of %(operation)s", field=field, operation=operation
        )
    return phrase("a result of %(operation)s", operation=operation)


def _comes_from(sources: list[str]) -> ValueTest:
    def test(value: Any, within: list[Any] | None, facts: Facts) -> Truth:
        if kind(value) not in ("string", "number"):
            return None
        return either(facts.provenance_lookup.vouches(source, value) for source in sources)

    return test


def _every_link(link: Condition) -> ValueTest:
    from reachgate.policy.rules.links import links  # Slow to import, and few policies need it.

    def test(value: Any, within: list[Any] | None, facts: Facts) -> Truth:
        if not isinstance(value, str):
            return None
        distinct = dict.fromkeys(links(value))
        return every(link.test(found, None, facts) for found in distinct)

    return test
