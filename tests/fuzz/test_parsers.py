"""The small parsers: each raises only its own error, and agrees with a second reading."""

import contextlib
import email.utils
import json
import math
import re
from datetime import UTC
from urllib.parse import quote, urlsplit

import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reachgate.base import units
from reachgate.base.enums import Action
from reachgate.base.errors import Refused
from reachgate.base.masking import Mask
from reachgate.base.text import MASK
from reachgate.base.values import Selector, canonical, same
from reachgate.policy import provenance
from reachgate.policy.declarations.tools import ToolSpec
from reachgate.policy.operations import Registry
from reachgate.policy.resources import Resource, ResourcePattern, Template, bounded
from reachgate.policy.rules import addresses
from reachgate.policy.rules.expressions import Expression
from reachgate.policy.rules.index import PatternIndex
from reachgate.policy.rules.links import links
from reachgate.policy.rules.patterns import glob, regex
from tests.fuzz.strategies import NAMES, VALUES, examples, text_from

AMOUNTS = text_from(
    *("0", "1", "24", "9" * 18, ".", ",", "000", "/", " per ", "每", "s", "ms", "h", "day", "月"),
    *("run", "-", ":", "09:00", "e9", "nan", "2027-01-31", "9999-12-31", "T", "Z", "+23:59"),
    maximum=5,
)
SELECTORS = text_from(
    "a", "b", ".", "[]", "[", "{", "}", "{a}", "{a[].b}", "/", "**", ":", "path:", "r:"
)
CODE = text_from(
    *("args", ".a", '["a"]', '[""]', "size(", "(", ")", ".all(x,", "x", "'", '"', "\\", "1"),
    *("==", "+", "now", "has(", "[", "]", "?", "|", "{9999}", "(?i)", "*"),
)


@examples(200)
@given(AMOUNTS | SELECTORS | CODE | st.text())
def test_a_parser_raises_only_its_own_error(text):
    for parse in (
        *(units.parse_duration, units.parse_rate, units.parse_budget, units.parse_hours),
        lambda text: units.parse_deadline(text, UTC),
        *(Selector, Template, ResourcePattern, glob, regex, addresses.host_pattern, Expression),
    ):
        try:
            parse(text)
        except ValueError as error:
            assert type(error) is ValueError
            assert str(error).startswith(('"', "A month", "This is not a CEL"))


@examples(100)
@given(st.integers(1, 10**6), st.sampled_from(["", ".1", ".7"]), st.sampled_from(["ms", "s", "分"]))
def test_a_duration_reads_back_from_a_stored_revision(whole, fraction, unit):
    seconds = units.parse_duration(f"{whole}{fraction}{unit}")
    assert math.isclose(
        seconds, float(f"{whole}{fraction}") * {"ms": 0.001, "s": 1, "分": 60}[unit]
    )
    assert units.parse_duration(json.loads(json.dumps(seconds))) == seconds


def naive_glob(pattern, name):
    """By segments, where `**` is a whole one."""
    if not pattern:
        return not name
    if pattern[0] == "**":
        skips = range(len(name) + 1)
        return any(naive_glob(pattern[1:], name[skip:]) for skip in skips)
    one = re.escape(pattern[0]).replace(r"\*", ".*").replace(r"\?", ".")
    return bool(name and re.fullmatch(one, name[0], re.S) and naive_glob(pattern[1:], name[1:]))


SEGMENTS = st.lists(
    st.sampled_from(
        ["a", "b", "ab", ".a", "中", "A", "\n", "[a]", "é", "ß", "a／b", "a ", "J\u030c"]
    ),
    max_size=4,
)
PATTERNS = st.lists(
    st.sampled_from(
        ["a", "b", "*", "**", "?", "a*", "*b", ".*", "中", "[a]", "A", "e\u0301", "J*", "a *"]
    ),
    min_size=1,
    max_size=4,
)


@examples(200)
@given(PATTERNS, SEGMENTS.filter(bool))
def test_a_glob_matches_as_a_naive_one_does(pattern, name):
    assert glob("/".join(pattern))("/".join(name)) == naive_glob(pattern, name)


@examples(100)
@given(
    st.sampled_from(["path", "column", "table", "r"]),
    st.lists(PATTERNS, min_size=9, max_size=12),
    st.lists(SEGMENTS.map("/".join) | st.sampled_from([None, ".", "../a", "a.*"]), min_size=1),
    st.booleans(),
)
def test_a_shortlist_leaves_out_nothing_that_matches(type_, texts, names, subtree):
    patterns = [ResourcePattern(f"{type_}:{'/'.join(text)}") for text in texts]
    exact, loose = (PatternIndex(patterns, lambda p: [p], loose=loose) for loose in (False, True))
    parts = tuple(Resource(type_, name, Action.READ, subtree) for name in names)
    for part in parts:
        assert {p for p in patterns if p.covers(part)} <= set(exact.candidates(part))
        touching = {p for p in patterns if p.touches(part)}
        assert touching <= set(loose.candidates(part))
        assert touching <= set(loose.candidates(Resource(type_, "z", Action.READ, parts=parts)))


@examples(200)
@given(PATTERNS, SEGMENTS.filter(bool), SEGMENTS)
def test_a_subtree_is_allowed_only_whole_and_denied_for_any_part(pattern, folder, beneath):
    pattern = ResourcePattern("bucket:" + "/".join(pattern))
    whole = Resource("bucket", "/".join(folder), Action.READ, subtree=True)
    part = Resource("bucket", "/".join(folder + beneath), Action.READ)
    assert pattern.covers(part) or not pattern.covers(whole)
    assert pattern.touches(whole) or not pattern.touches(part)
    assert pattern.touches(part) or not pattern.covers(part)


@examples(100)
@given(SELECTORS, st.dictionaries(NAMES, VALUES))
def test_a_template_names_something_or_refuses(text, arguments):
    with contextlib.suppress(ValueError):
        text = Template(f"r:{text}")
    if isinstance(text, Template):
        with contextlib.suppress(Refused):
            resources = bounded(text.resources(arguments, Action.READ))
            assert resources
            assert all(resource.name for resource in resources)


@examples(100)
@given(
    st.sampled_from(["a", "a.b", "a[]", "a[].b", "a[][]", "a.b.c"]), st.dictionaries(NAMES, VALUES)
)
def test_a_selector_rewrites_all_that_it_selects(text, arguments):
    selector = Selector(text)
    found = selector.select(selector.rewrite(arguments, lambda _: "changed"))
    assert found
    assert all(value in ("changed", None, ...) or type(value) in (list, dict) for value in found)


@examples(100)
@given(*[VALUES | st.sampled_from([10**22, 1e22, 10**21, 1e21, 10**23, 1e23, 1, 1.0])] * 2)
def test_values_are_spelt_alike_just_when_they_are_the_same(a, b):
    assert (canonical(a) == canonical(b)) == same(a, b)


@examples(100)
@given(
    st.lists(text_from("a", ".", "__", "-", "/", "1", "x" * 40, maximum=4), max_size=6, unique=True)
)
def test_each_operation_has_a_name_of_its_own_for_models(names):
    names = [name for name in names if re.fullmatch(r"[\w./-]{1,128}", name)]
    registries = [
        Registry([ToolSpec(name="t", owner="o", adapter="python", operations=operations)])
        for operations in ({name: {} for name in order} for order in (names, names[::-1]))
    ]
    for operation in registries[0].operations.values():
        assert re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", operation.wire_name)
        assert registries[0].find(operation.wire_name) is operation
        meant = [registry.find(operation.name.replace(".", "__")) for registry in registries]
        assert len({found and found.name for found in meant}) == 1


HOSTS = text_from(
    *("corp.example", "other.example", ".", "@", ":", "80", "/", "\\", "#", "?", "%2e", "。"),
    *("[", "]", "::1", "\t", "127.1", "<", ">", ",", "a", '"', "(", ")", "ＣＯＲＰ"),
    maximum=6,
)


@examples(300)
@given(HOSTS, HOSTS)
def test_a_host_that_is_known_is_the_one_that_other_parsers_read(before, after):
    for rest in (before, f"{before}corp.example{after}", f"{before}@corp.example"):
        if addresses.url_host(url := f"https://{rest}") == "corp.example":
            for read in (lambda: urlsplit(url).hostname, lambda: httpx2.URL(url).host):
                with contextlib.suppress(ValueError, httpx2.InvalidURL):  # Then nothing is sent.
                    assert read().encode("idna").lower().rstrip(b".") == b"corp.example"
        if addresses.email_domain(rest) == "corp.example":
            [(_, address)] = email.utils.getaddresses([rest])
            domain = address.rpartition("@")[2].encode("idna").lower().rstrip(b".")
            assert domain in (b"corp.example", b"")


@examples(200)
@given(
    text_from("[a](", "https://corp.example", "/", "<a href='", "www.", "x", "(", "?u=", "@"),
    st.sampled_from([" ", "\n", ")", "'", '"', ",", "|", "](", "，", "*", ">", ";"]),
    text_from("/", "?d=", ")", ".", "https://corp.example"),
)
def test_no_text_before_a_link_hides_it(before, between, after):
    found = list(links(f"{before}{between}https://other.example/{after}"))
    assert any(addresses.url_host(link) != "corp.example" for link in found)


WORDS = text_from(
    "bob", "@", "a.example", ".", "https://", "20", ",", "张三", "-", "/", "B", maximum=6
)


@examples(200)
@given(WORDS, WORDS)
def test_only_what_was_said_is_from_the_request_and_no_echo_is_from_a_result(value, other):
    def is_said(*request):
        return provenance.ProvenanceLookup(request, lambda mark: False).vouches("request", value)

    bare = re.sub("https?://", " ", value.lower()).strip()
    if is_said(other):
        assert bare in re.sub("https?://", " ", other.lower()).replace("１", "1") or "１" in bare
    if value and value == value.strip() and any(map(str.isalnum, bare)):
        assert is_said(other, f"see {value} now")
        for sent in ({"q": f"find {value} please"}, {"q": {value: 1}}, {"q": [other, value]}):
            assert not list(provenance.value_marks("t.op", {None}, sent, [value]))


SECRETS = st.text('ab/ "中%', min_size=8, max_size=12).map(lambda text: f"s3{text}")


@examples(60)
@given(st.lists(SECRETS, min_size=1, max_size=3), text_from("s3", "a", "/"))
@pytest.mark.parametrize("spell", [str, quote, json.dumps])
def test_no_secret_is_left_in_a_masked_value(spell, secrets, filler):
    text = filler.join(map(spell, secrets))
    [(key, [masked])] = Mask(secrets)({text: [text]}).items()
    assert key == masked == Mask(secrets).text(text)
    assert MASK in masked
    assert not any(spell(secret) in masked for secret in secrets)
