"""A generated corpus of personal and ordinary values in sentences, logs and JSON.

It is model-labelled: a model wrote the generators, and each value has its generator's label. The
held-out part has its own seed, surroundings, spellings and ordinary values. Do not tune on it.
Check digits are computed here, apart from the libraries that the finders use.
"""

import json
import random
import string
import uuid
from datetime import UTC, datetime, timedelta
from typing import NamedTuple
from urllib.parse import quote, quote_plus

KINDS = ("email", "phone", "cn_id", "card", "iban")
FULL_WIDTH = {code: code + 0xFEE0 for code in range(0x21, 0x7F)}
SURROUNDINGS = {
    "development": [
        "Please use {} from now on.",
        "{}",
        "客户留下的是{}请尽快处理",
        "2027-01-04T10:00:00Z INFO value={} status=200",
        '{{"id": 7, "note": "{}"}}',
        "Li Lei,{},active",
    ],
    "held out": [
        "Hi team - she wrote ({}) in the form, twice!",
        "备注：{}，周五前回复。",
        "<td>{}</td>",
        "| 12 | {} | open |",
        "ERROR [worker-3] lookup failed for '{}' after 3 tries",
        "first line\n{}\nlast line",
        "GET /search?q={}&page=2",
        "他说{}是新的",
    ],
}
IBAN_DIGITS = {"DE": 18, "FR": 23, "ES": 20, "BE": 12, "PL": 24, "CH": 17, "NO": 11, "SE": 20}
ABROAD = ["+44 7400 ######", "+1 415 7## ####", "+49 151 2#######", "+81 90 3### ####"]
ABROAD_HELD_OUT = ["+33 6 12 ## ## ##", "+852 91## ####", "+91 98### #####", "+55 11 96###-####"]
ABROAD_HELD_OUT += ["+61 412 ### ###", "+65 812# ####", "+7 (912) ###-##-##", "0044 20 7946 ####"]
CARD_STARTS = [("4", 16), ("53", 16), ("37", 15), ("62", 16), ("6222", 19), ("2223", 16)]


class Sample(NamedTuple):
    kind: str | None
    """None for an ordinary value."""
    shape: str
    text: str
    start: int
    end: int


def fill(rng, form):
    return "".join(rng.choice(string.digits) if c == "#" else c for c in form)


def letters(rng, count, alphabet=string.ascii_lowercase):
    return "".join(rng.choices(alphabet, k=count))


def grouped(text, sizes, separator):
    ends = [sum(sizes[: n + 1]) for n in range(len(sizes))]
    parts = (text[a:b] for a, b in zip([0, *ends], [*ends, None], strict=True))
    return separator.join(filter(None, parts))


def moment(rng):
    return datetime(2020, 1, 1, tzinfo=UTC) + timedelta(seconds=rng.uniform(0, 2.5e8))


def mobile(rng):
    return fill(rng, rng.choice(["13", "15", "18", "17", "19", "166", "147"]).ljust(11, "#"))


def cn_id(rng):
    born = datetime(1940, 1, 1, tzinfo=UTC) + timedelta(days=rng.randrange(30000))
    digits = fill(rng, f"{rng.randint(11, 65)}####{born:%Y%m%d}###")
    total = sum(int(d) * 2 ** (17 - i) for i, d in enumerate(digits))
    return digits + "10X98765432"[total % 11]


def card(rng):
    start, length = rng.choice(CARD_STARTS)
    digits = fill(rng, start.ljust(length - 1, "#"))
    total = sum(sum(divmod(int(d) * (2 - i % 2), 10)) for i, d in enumerate(digits[::-1]))
    return digits + str(-total % 10)


def iban(rng):
    country = rng.choice([*IBAN_DIGITS, "GB", "NL"])
    with_bank = {"GB": "BARC" + "#" * 14, "NL": "ABNA" + "#" * 10}
    account = fill(rng, with_bank.get(country) or "#" * IBAN_DIGITS[country])
    number = int("".join(str(int(c, 36)) for c in f"{account}{country}00"))
    return f"{country}{98 - number % 97:02}{account}"


def email(rng):
    name = rng.choice(["{}.{}", "{}_{}88", "{}+{}", "{}-{}"]).format(
        letters(rng, 4), letters(rng, 5)
    )
    return f"{name}@{rng.choice(['example.com', '163.com', 'mail.example.co.uk', 'my-firm.cn'])}"


def card_in_groups(rng, separator):
    number = card(rng)
    return grouped(number, (4, 6) if len(number) == 15 else (4, 4, 4, 4), separator)


PERSONAL = {
    "development": {
        "email plain": email,
        "email in a URL": lambda r: quote(email(r)),
        "phone plain": mobile,
        "phone with spaces": lambda r: grouped(mobile(r), (3, 4), " "),
        "phone with +86": lambda r: "+86 " + grouped(mobile(r), (3, 4), "-"),
        "phone with 0086": lambda r: "0086" + mobile(r),
        "phone full-width": lambda r: mobile(r).translate(FULL_WIDTH),
        "phone abroad": lambda r: fill(r, r.choice(ABROAD)),
        "phone landline": lambda r: fill(r, r.choice(["010-6#######", "0755-8#######"])),
        "phone American": lambda r: fill(r, "(212) 7##-####"),
        "cn_id plain": cn_id,
        "cn_id lower case": lambda r: grouped(cn_id(r).lower(), (6, 8), " "),
        "card plain": card,
        "card with spaces": lambda r: card_in_groups(r, " "),
        "iban plain": iban,
        "iban with spaces": lambda r: grouped(iban(r), (4,) * 8, " "),
    },
    "held out": {
        "email plain": email,
        "email in capitals": lambda r: email(r).upper(),
        "email full-width": lambda r: email(r).replace("@", "＠"),
        "email of digits": lambda r: fill(r, "#########@qq.com"),
        "phone plain": mobile,
        "phone with dots": lambda r: grouped(mobile(r), (3, 4), "."),
        "phone with (+86)": lambda r: "(+86) " + mobile(r),
        "phone in a form": lambda r: quote_plus("+86 " + grouped(mobile(r), (3, 4), " ")),
        "phone with en dashes": lambda r: grouped(mobile(r), (3, 4), "–"),
        "phone abroad": lambda r: fill(r, r.choice(ABROAD_HELD_OUT)),
        "phone in E.164": lambda r: fill(r, r.choice(ABROAD)).replace(" ", ""),
        "phone landline": lambda r: fill(r, r.choice(["(021) 5### ####", "0571 8#######"])),
        "phone American": lambda r: fill(r, r.choice(["646.3##.####", "1-312-4##-####"])),
        "cn_id plain": cn_id,
        "cn_id full-width": lambda r: cn_id(r).translate(FULL_WIDTH),
        "cn_id with dashes": lambda r: grouped(cn_id(r), (6, 8), "-"),
        "card plain": card,
        "card with dashes": lambda r: card_in_groups(r, "-"),
        "card in a URL": lambda r: quote(card_in_groups(r, " ")),
        "iban in lower case": lambda r: iban(r).lower(),
        "iban with no-break spaces": lambda r: grouped(iban(r), (4,) * 8, "\u00a0"),
    },
}
ORDINARY = {
    "development": {
        "order by date": lambda r: fill(r, f"{moment(r):%Y%m%d}########"),
        "order with letters": lambda r: fill(r, "ORD-####-######"),
        "Unix seconds": lambda r: str(int(moment(r).timestamp())),
        "Unix milliseconds": lambda r: str(int(moment(r).timestamp() * 1000)),
        "ISO time": lambda r: moment(r).isoformat(),
        "amount": lambda r: f"{r.uniform(0, 1e9):,.2f}",
        "float": lambda r: repr(r.random()),
        "SHA-256": lambda r: letters(r, 64, "0123456789abcdef"),
        "UUID": lambda r: str(uuid.UUID(int=r.getrandbits(128), version=4)),
        "IP address": lambda r: ".".join(str(r.randrange(256)) for _ in range(4)),
        "package": lambda r: fill(r, "lodash@#.##.#"),
        "16 random digits": lambda r: str(r.randrange(10**15, 10**16)),
    },
    "held out": {
        "order of 18 digits": lambda r: fill(r, f"{moment(r):%Y%m%d%H%M%S}####"),
        "order as Amazon's": lambda r: fill(r, "11#-#######-#######"),
        "order of 12 digits": lambda r: str(r.randrange(10**11, 10**12)),
        "snowflake id": lambda r: str(r.randrange(10**18, 2 * 10**18)),
        "Unix microseconds": lambda r: str(int(moment(r).timestamp() * 1e6)),
        "date and time": lambda r: f"{moment(r):%d.%m.%Y %H:%M:%S} +0800",
        "signed amount": lambda r: f"{r.uniform(-1e8, 1e8):+.2f}",
        "amount with spaces": lambda r: f"{r.randrange(10**11):,}".replace(",", " "),
        "coordinates": lambda r: f"{r.uniform(-90, 90):.7f} {r.uniform(-180, 180):.7f}",
        "commit": lambda r: letters(r, 40, "0123456789abcdef"),
        "base64": lambda r: letters(r, 88, string.ascii_letters + string.digits + "+/"),
        "ISBN": lambda r: fill(r, "978-7-###-#####-#"),
        "parcel": lambda r: fill(r, r.choice(["SF#############", "1Z999AA1##########"])),
        "version": lambda r: fill(r, "1##.0.####.###"),
        "row of numbers": lambda r: " ".join(str(r.randrange(5000)) for _ in range(6)),
        "JSON numbers": lambda r: json.dumps([r.randrange(10**9) for _ in range(3)]),
    },
}


def samples(part, each):
    """`each` samples of every shape of the part `development` or `held out`."""
    rng = random.Random(part)
    shapes = [(name.split()[0], name, make) for name, make in PERSONAL[part].items()]
    shapes += [(None, name, make) for name, make in ORDINARY[part].items()]
    for kind, name, make in shapes:
        for _ in range(each):
            value, around = make(rng), rng.choice(SURROUNDINGS[part])
            start = around.format("\0").index("\0")
            yield Sample(kind, name, around.format(value), start, start + len(value))


def is_right(sample, spans):
    """Whether all of a personal value's letters and digits are covered, or none of another's."""
    covered = {position for start, end in spans for position in range(start, end)}
    own = {n for n in range(sample.start, sample.end) if sample.text[n].isalnum()}
    return own <= covered if sample.kind else own.isdisjoint(covered)
