import copy
import json
import pickle

import pytest

from reachgate.base.phrases import (
    all_of,
    conjunction,
    dump_phrase,
    load_phrase,
    one_of,
    phrase,
    redact_phrase,
    translate,
)
from reachgate.base.text import series
from reachgate.base.translations import load_translations

GETTEXT = load_translations("zh").gettext


@pytest.mark.parametrize("length", [0, 1, 2, 3, 20, 21, 50])
def test_lists_read_in_english_as_series_writes_them(length):
    names = [f"n{number}" for number in range(length)]
    assert (one_of(names), all_of(names, 4)) == (series(names), series(names, "and", 4))


@pytest.mark.parametrize(
    "copied",
    [
        copy.deepcopy,
        lambda text: pickle.loads(pickle.dumps(text)),
        lambda text: load_phrase(json.loads(json.dumps(dump_phrase(text)))),
        lambda text: str(ValueError(text)),
    ],
)
def test_a_copy_is_translated_and_its_values_stay_as_they_are(copied):
    text = copied(one_of(["given", "100%(last)s %", phrase("given"), "张 三"]))
    assert text == "given, 100%(last)s %, given or 张 三"
    assert translate(text, GETTEXT) == "given、100%(last)s %、已提供或张 三"


def test_many_conditions_do_not_nest_deeply():
    assert translate(conjunction(["a"] * 5000), GETTEXT).count("且") == 4999


def test_a_redacted_phrase_keeps_no_piece_of_the_secret():
    def redact(text):
        return text.replace("pin", "***").replace("a or b", "***")

    within = redact_phrase(one_of(["my pin", "x"]), redact)
    assert translate(within, GETTEXT) == "my *** 或 x"
    assert dump_phrase(redact_phrase(one_of(["a", "b"]), redact)) == "***"
