"""Redaction by value, beside Presidio: `python -m benchmarks.redaction`.

It prints the share of personal values that are found and of ordinary ones that are touched, on
`tests/personal/corpus.py`, and then the time for texts of two sizes.

Presidio runs only its pattern recognizers for email, phone, card and IBAN, with no language model.
Its phone recognizer gets CN beside its default regions. It has no recognizer for Chinese IDs, so
those are left out of the figures for "four kinds". Any of its results counts, whatever the score.
"""

import time
from collections import Counter
from collections.abc import Callable

import tldextract
from presidio_analyzer import predefined_recognizers as presidio

from reachgate.policy.declarations.redact import RedactSpec
from reachgate.policy.personal.redaction import Redaction
from reachgate.policy.personal.replace import Replacer
from tests.personal.corpus import KINDS, is_right, samples

EACH = 200
SIZES = 25_000, 200_000
Finder = Callable[[str], list[tuple[int, int]]]

# Presidio's email recognizer would otherwise download the list of public suffixes.
tldextract.extract = tldextract.TLDExtract(suffix_list_urls=(), cache_dir=None)
REGIONS = (*presidio.PhoneRecognizer.DEFAULT_SUPPORTED_REGIONS, "CN")
RECOGNIZERS = [
    presidio.EmailRecognizer(),
    presidio.PhoneRecognizer(supported_regions=REGIONS),
    presidio.CreditCardRecognizer(),
    presidio.IbanRecognizer(),
]
REDACTION = Redaction.of([RedactSpec(kinds=list(KINDS))])


def ours(text: str) -> list[tuple[int, int]]:
    return [(find.start, find.end) for find, _ in Replacer(REDACTION).finds(text)]


def theirs(text: str) -> list[tuple[int, int]]:
    found = (each.analyze(text, each.supported_entities, None) for each in RECOGNIZERS)
    return [(result.start, result.end) for results in found for result in results]


def accuracy(part: str, name: str, finder: Finder) -> None:
    total, right, wrong_shapes = Counter[str](), Counter[str](), Counter[str]()
    for sample in samples(part, EACH):
        is_good = is_right(sample, finder(sample.text))
        wrong_shapes[sample.shape] += not is_good
        four = ["four kinds"] * (sample.kind != "cn_id")
        for group in [sample.kind, "all kinds", *four] if sample.kind else ["ordinary"]:
            total[group] += 1
            right[group] += is_good
    found = (f"{group} {right[group] / total[group]:.1%}" for group in total if group != "ordinary")
    touched = 1 - right["ordinary"] / total["ordinary"]
    print(f"{part}, {name}: found {', '.join(found)} of {total['all kinds']:,}")
    print(f"  touched {touched:.2%} of {total['ordinary']:,}; wrong: {dict(+wrong_shapes)}")


def speed() -> None:
    texts = {
        "prose": "The parcel left on Monday, and the customer was told of it. 包裹周一已经发出。\n",
        "the corpus": "\n".join(sample.text for sample in samples("development", 4)),
        "digits and spaces": "1 ",
        "plus and digits": "+4 1 2 3 4 5 6 7 8 9 1 2 3, ",
        "a@a@": "a@",
        "a.a.": "a.",
        "IBAN starts": "DE00 ",
    }
    for title, unit in texts.items():
        cells = []
        for finder in ours, theirs:
            for size in SIZES:
                text, began = (unit * (size // len(unit) + 1))[:size], time.process_time()
                finder(text)
                cells.append(f"{(time.process_time() - began) * 1000:,.1f}")
        print(f"{title}: ms for {SIZES} characters: ours {cells[:2]}, Presidio {cells[2:]}")


if __name__ == "__main__":
    for part in "development", "held out":
        accuracy(part, "ours", ours)
        accuracy(part, "Presidio", theirs)
    speed()
